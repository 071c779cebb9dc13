package mqseal.activemq;

import org.apache.activemq.broker.BrokerFilter;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;
import org.apache.activemq.util.BrokerSupport;

/** Sees each message that a queue sends on for JMX. It records it, and gives a quarantined one its id back. */
final class JmxTransfer extends BrokerFilter {
    private final Jmx jmx;
    private final ActiveMQDestination from;
    private final Session.Verb verb;
    private final String done;
    private final ConnectionContext administrator;

    private JmxTransfer(Jmx jmx, ActiveMQDestination from, Session.Verb verb, String done) {
        super(jmx.regions.getContextBroker());
        this.jmx = jmx;
        this.from = from;
        this.verb = verb;
        this.done = done;
        administrator = BrokerSupport.getConnectionContext(next).copy();
        administrator.setProducerFlowControl(false);
    }

    static ConnectionContext copying(Jmx jmx, ActiveMQDestination from) {
        return new JmxTransfer(jmx, from, Session.Verb.BROWSE, "copied").context();
    }

    static ConnectionContext moving(Jmx jmx, ActiveMQDestination from) {
        return new JmxTransfer(jmx, from, Session.Verb.GET, "moved").context();
    }

    private ConnectionContext context() {
        ConnectionContext context = administrator.copy();
        context.setBroker(this);
        return context;
    }

    @Override
    public void send(ProducerBrokerExchange exchange, Message message) throws Exception {
        ActiveMQDestination to = message.getDestination();
        boolean isEnvelope = Messages.looksSealed(message);
        exchange.setConnectionContext(administrator);
        jmx.record(verb, from, message, done + " to " + to.getQualifiedName());
        try {
            // Plaintext is recorded where it is sealed.
            if (isEnvelope) {
                jmx.record(Session.Verb.PUT, to, message, done + " from " + from.getQualifiedName());
                OwnIds.restore(jmx.regions, message, to);
            }
            administrator.getBroker().send(exchange, message);
        } catch (Exception failure) {
            jmx.failed(verb, from, message, failure);
            if (isEnvelope) {
                jmx.failed(Session.Verb.PUT, to, message, failure);
            }
            throw failure;
        }
    }
}
