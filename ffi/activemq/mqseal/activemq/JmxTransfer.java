package mqseal.activemq;

import java.io.IOException;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.regex.Pattern;
import org.apache.activemq.broker.BrokerFilter;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.DestinationFilter;
import org.apache.activemq.broker.region.Queue;
import org.apache.activemq.broker.region.cursors.PendingList;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.util.BrokerSupport;

/** Sees each message that a queue sends on for JMX. It records it, and gives a quarantined one its id back. */
final class JmxTransfer extends BrokerFilter {
    /** A connection, a session, a producer and a sequence number. Any other id is a text of the sender's. */
    private static final Pattern OWN_FORM = Pattern.compile(".+(:-?\\d{1,18}){3}");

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
                restoreId(message, to);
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

    /**
     * The id stays as it is wherever the old one could have the message dropped as a duplicate: on a
     * topic, whose other subscribers may still hold it, and on a queue that holds it.
     */
    private void restoreId(Message message, ActiveMQDestination to) throws IOException {
        Object text = message.getProperty("mqsealId");
        Object origin = message.getProperty("mqsealFrom");
        if (text == null || origin == null || !message.getMessageId().toString().startsWith(Quarantine.ID_PREFIX)
                || !to.isQueue() || to.isComposite() || to.isPattern()) {
            return;
        } else if (!OWN_FORM.matcher(text.toString()).matches()) {
            MessageId id = new MessageId(message.getMessageId().getProducerId(), message.getMessageId().getProducerSequenceId());
            id.setTextView(text.toString());
            message.setMessageId(id);
            return;
        }
        MessageId id = new MessageId(text.toString());
        // The target may forward it to where it came from.
        Set<Queue> queues = queues(to, new ActiveMQQueue(origin.toString()));
        for (Queue queue : queues) {
            if (holds(queue, id)) {
                return;
            }
        }
        queues.forEach(queue -> forget(queue, id));
        message.setMessageId(id);
        message.setProducerId(id.getProducerId());
        // The queue then waits for its store, where the next message's id is looked for.
        message.setResponseRequired(true);
    }

    private Set<Queue> queues(ActiveMQDestination... names) {
        Set<Queue> queues = new HashSet<>();
        for (ActiveMQDestination name : names) {
            Destination destination = jmx.regions.getDestinationMap(name).get(name);
            while (destination instanceof DestinationFilter) {
                destination = ((DestinationFilter) destination).getNext();
            }
            if (destination instanceof Queue) {
                queues.add((Queue) destination);
            }
        }
        return queues;
    }

    private boolean holds(Queue queue, MessageId id) throws IOException {
        Lock lock = ((ReadWriteLock) jmx.pagedInLock.get(queue)).readLock();
        lock.lock();
        try {
            if (((PendingList) jmx.pagedIn.get(queue)).get(id) != null) {
                return true;
            }
        } finally {
            lock.unlock();
        }
        return queue.getMessageStore() != null && queue.getMessageStore().getMessage(id) != null;
    }

    /** A queue remembers the ids that it has seen. */
    private void forget(Queue queue, MessageId id) {
        Lock lock = ((ReadWriteLock) jmx.cursorLock.get(queue)).writeLock();
        lock.lock();
        try {
            queue.getMessages().rollback(id);
        } finally {
            lock.unlock();
        }
    }
}
