package mqseal.activemq;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.Connection;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.ProducerAck;

/**
 * Gives a producer with a window the credit that it counted.
 *
 * <p>The broker credits the size of what it stored, at once or when it has room, and no plugin is
 * asked. So such a message goes down with a stand-in for its connection, which corrects the figure.
 */
final class ProducerWindow {
    private final Private stopping = new Private(ConnectionContext.class, "stopping");

    static boolean awaitsCredit(ProducerBrokerExchange exchange, Message message) {
        return !message.isResponseRequired()
                && exchange.getProducerState() != null
                && exchange.getProducerState().getInfo().getWindowSize() > 0
                && exchange.getConnectionContext().getConnection() != null;
    }

    /** Sends a message that may be stored in another size than the client {@code counted}. */
    void send(Broker next, ProducerBrokerExchange exchange, Message message, int counted) throws Exception {
        ConnectionContext own = exchange.getConnectionContext();
        ConnectionContext copy = own.copy();
        copy.setConnection(crediting(own.getConnection(), counted));
        // A send that waits for room in a store ends when its connection does.
        stopping.set(copy, own.getStopping());
        exchange.setConnectionContext(copy);
        try {
            next.send(exchange, message);
        } finally {
            exchange.setConnectionContext(own);
        }
    }

    private static Connection crediting(Connection connection, int counted) {
        InvocationHandler handler = (proxy, method, arguments) -> {
            if (arguments != null && arguments[0] instanceof ProducerAck) {
                ((ProducerAck) arguments[0]).setSize(counted);
            }
            try {
                return method.invoke(connection, arguments);
            } catch (InvocationTargetException thrown) {
                throw thrown.getCause();
            }
        };
        Class<?>[] types = {Connection.class};
        return (Connection) Proxy.newProxyInstance(Connection.class.getClassLoader(), types, handler);
    }
}
