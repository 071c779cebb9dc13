package mqseal.activemq;

import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.regex.Pattern;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.Queue;
import org.apache.activemq.broker.region.RegionBroker;
import org.apache.activemq.broker.region.cursors.PendingList;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;

/** Gives a quarantined message its own id back. */
final class OwnIds {
    /** A connection, a session, a producer and a sequence number. Any other id is a text of the sender's. */
    private static final Pattern OWN_FORM = Pattern.compile(".+(:(0|-?[1-9]\\d{0,17})){3}");

    private OwnIds() {}

    /**
     * The id stays as it is wherever the old one could have the message dropped as a duplicate: on a
     * topic, whose other subscribers may still hold it, and on a queue that holds it.
     */
    static boolean restore(RegionBroker regions, Message message, ActiveMQDestination to) throws Exception {
        Object text = message.getProperty("mqsealId");
        Object origin = message.getProperty("mqsealFrom");
        if (text == null || origin == null || !message.getMessageId().toString().startsWith(Quarantine.ID_PREFIX)
                || !to.isQueue() || to.isComposite() || to.isPattern()) {
            return false;
        } else if (!OWN_FORM.matcher(text.toString()).matches()) {
            MessageId id = new MessageId(message.getMessageId().getProducerId(), message.getMessageId().getProducerSequenceId());
            id.setTextView(text.toString());
            message.setMessageId(id);
            return true;
        }
        MessageId id = new MessageId(text.toString());
        // The target may forward it to where it came from.
        Set<Queue> queues = queues(regions, to, new ActiveMQQueue(origin.toString()));
        for (Queue queue : queues) {
            if (holds(queue, id)) {
                return false;
            }
        }
        queues.forEach(queue -> forget(queue, id));
        message.setMessageId(id);
        message.setProducerId(id.getProducerId());
        // The queue then waits for its store, where the next message's id is looked for.
        message.setResponseRequired(true);
        return true;
    }

    private static Set<Queue> queues(RegionBroker regions, ActiveMQDestination... names) {
        Set<Queue> queues = new HashSet<>();
        for (ActiveMQDestination name : names) {
            Destination destination = Commands.find(regions, name);
            if (destination instanceof Queue) {
                queues.add((Queue) destination);
            }
        }
        return queues;
    }

    private static boolean holds(Queue queue, MessageId id) throws Exception {
        Lock lock = ((ReadWriteLock) QueueMemory.PAGED_IN_LOCK.get(queue)).readLock();
        lock.lock();
        try {
            if (((PendingList) QueueMemory.PAGED_IN.get(queue)).get(id) != null) {
                return true;
            }
        } finally {
            lock.unlock();
        }
        return Store.of(queue).get(id) != null;
    }

    /** A queue remembers the ids that it has seen. */
    private static void forget(Queue queue, MessageId id) {
        Lock lock = ((ReadWriteLock) QueueMemory.CURSOR_LOCK.get(queue)).writeLock();
        lock.lock();
        try {
            queue.getMessages().rollback(id);
        } finally {
            lock.unlock();
        }
    }
}
