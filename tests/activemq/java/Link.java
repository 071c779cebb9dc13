import java.util.ArrayList;
import java.util.List;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;

/** A started connection with one session. */
final class Link implements AutoCloseable {
    /** How long an expected message may take, and how long to look for one more. */
    static final long PATIENCE = 30_000;
    static final long GLANCE = 250;

    final ActiveMQConnection connection;
    final Session session;
    private final MessageProducer producer;

    /** {@code who} is a user, an @ and the broker's URL. */
    Link(String who, String clientId, int mode) throws JMSException {
        String[] parts = who.split("@", 2);
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory(parts[0], parts[0], parts[1]);
        factory.setTrustAllPackages(true);
        factory.getRedeliveryPolicy().setMaximumRedeliveries(2);
        factory.getRedeliveryPolicy().setInitialRedeliveryDelay(0);
        factory.getRedeliveryPolicy().setRedeliveryDelay(0);
        connection = (ActiveMQConnection) factory.createConnection();
        if (!clientId.isEmpty()) {
            connection.setClientID(clientId);
        }
        connection.start();
        session = connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
        producer = session.createProducer(null);
    }

    Link(String who) throws JMSException {
        this(who, "", Session.AUTO_ACKNOWLEDGE);
    }

    /** A queue, unless the name starts with topic://. */
    static ActiveMQDestination named(String name) {
        return ActiveMQDestination.createDestination(name, ActiveMQDestination.QUEUE_TYPE);
    }

    /** A text message with properties such as {@code amount=5,payee=x}. */
    Message text(String body, String properties) throws JMSException {
        Message message = session.createTextMessage(body);
        for (String property : properties.isEmpty() ? new String[0] : properties.split(",")) {
            String[] pair = property.split("=", 2);
            message.setObjectProperty(pair[0], pair[1].matches("\\d{1,9}") ? Integer.valueOf(pair[1]) : pair[1]);
        }
        return message;
    }

    void send(String to, Message message) throws JMSException {
        send(named(to), message);
    }

    void send(Destination to, Message message) throws JMSException {
        producer.send(to, message);
    }

    void send(String to, Message message, int mode, int priority, long life) throws JMSException {
        producer.send(named(to), message, mode, priority, life);
    }

    MessageConsumer consumer(String from, String selector) throws JMSException {
        return session.createConsumer(named(from), selector);
    }

    /** {@code count} messages, and then any more that come at once. */
    static List<Message> take(MessageConsumer consumer, int count) throws JMSException {
        List<Message> all = new ArrayList<>();
        for (Message next; (next = consumer.receive(all.size() < count ? PATIENCE : GLANCE)) != null; ) {
            all.add(next);
        }
        return all;
    }

    @Override
    public void close() throws JMSException {
        connection.close();
    }
}
