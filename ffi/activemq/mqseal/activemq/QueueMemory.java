package mqseal.activemq;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import org.apache.activemq.broker.region.IndirectMessageReference;
import org.apache.activemq.broker.region.MessageReference;
import org.apache.activemq.broker.region.Queue;
import org.apache.activemq.broker.region.cursors.FilePendingMessageCursor;
import org.apache.activemq.broker.region.cursors.PendingList;
import org.apache.activemq.broker.region.cursors.PendingNode;
import org.apache.activemq.broker.region.cursors.StoreQueueCursor;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.store.PList;
import org.apache.activemq.wireformat.WireFormat;

/** The messages that a queue holds outside its store: paged in, in its cursor, or in the temp store. */
final class QueueMemory {
    static final Private PAGED_IN = new Private(Queue.class, "pagedInMessages");
    static final Private PAGED_IN_LOCK = new Private(Queue.class, "pagedInMessagesLock");
    static final Private CURSOR_LOCK = new Private(Queue.class, "messagesLock");
    private static final Private UNDISPATCHED = new Private(Queue.class, "dispatchPendingList");
    private static final Private UNDISPATCHED_LOCK = new Private(Queue.class, "pagedInPendingDispatchLock");
    private static final Private REFERENCED = new Private(IndirectMessageReference.class, "message");
    private static final Private LISTED = new Private(PendingNode.class, "message");

    private final Queue queue;
    private final List<Object> cursors = new ArrayList<>();
    private final List<PendingList> lists = new ArrayList<>();

    QueueMemory(Queue queue) {
        this.queue = queue;
        Object cursor = queue.getMessages();
        cursors.addAll(cursor instanceof StoreQueueCursor
                ? List.of(Private.read(cursor, "persistent"), Private.read(cursor, "nonPersistent"))
                : List.of(cursor));
        for (Object one : cursors) {
            for (String name : List.of("batchList", "memoryList", "list")) {
                Private field = Private.find(one, name);
                if (field != null && field.get(one) instanceof PendingList) {
                    lists.add((PendingList) field.get(one));
                }
            }
        }
    }

    /** The cursor's are read first, since messages go from there to being paged in. */
    Map<MessageId, Message> messages() throws Exception {
        Map<MessageId, Message> all = new LinkedHashMap<>();
        locked(CURSOR_LOCK, () -> {
            lists.forEach(list -> list.forEach(one -> all.put(one.getMessageId(), one.getMessage())));
            return null;
        });
        return locked(PAGED_IN_LOCK, () -> {
            ((PendingList) PAGED_IN.get(queue)).forEach(one -> all.put(one.getMessageId(), one.getMessage()));
            return all;
        });
    }

    Tally inTempStore() throws Exception {
        Tally tally = new Tally();
        return locked(CURSOR_LOCK, () -> {
            for (Object cursor : cursors) {
                PList list = cursor instanceof FilePendingMessageCursor ? (PList) Private.read(cursor, "diskList") : null;
                if (list == null) {
                    continue;
                }
                WireFormat format = (WireFormat) Private.read(cursor, "wireFormat");
                PList.PListIterator entries = list.iterator();
                try {
                    while (entries.hasNext()) {
                        tally.add((Message) format.unmarshal(entries.next().getByteSequence()));
                    }
                } finally {
                    entries.release();
                }
            }
            return tally;
        });
    }

    /** Puts one message in another's place, unless that is with a consumer or gone. */
    boolean replace(Message old, Message fresh) throws Exception {
        boolean wasInCursor = locked(CURSOR_LOCK, () -> {
            for (PendingList list : lists) {
                Object node = ((Map<?, ?>) Private.read(list, "map")).get(old.getMessageId());
                if (node != null && LISTED.get(node) == old) {
                    return swap(LISTED, node, old, fresh);
                }
            }
            return false;
        });
        return wasInCursor || locked(UNDISPATCHED_LOCK, () -> {
            MessageReference reference = ((PendingList) UNDISPATCHED.get(queue)).get(old.getMessageId());
            return reference instanceof IndirectMessageReference && reference.getMessage() == old && swap(REFERENCED, reference, old, fresh);
        });
    }

    /** The queue's memory limit counts a message for as long as something refers to it. */
    private boolean swap(Private field, Object holder, Message old, Message fresh) {
        fresh.setMessageId(old.getMessageId());
        fresh.setRedeliveryCounter(old.getRedeliveryCounter());
        fresh.setRegionDestination(queue);
        synchronized (old) {
            for (int count = old.getReferenceCount(); count > 0; count--) {
                fresh.incrementReferenceCount();
                old.decrementReferenceCount();
            }
            field.set(holder, fresh);
        }
        return true;
    }

    private <T> T locked(Private field, Callable<T> work) throws Exception {
        Lock lock = ((ReadWriteLock) field.get(queue)).writeLock();
        lock.lock();
        try {
            return work.call();
        } finally {
            lock.unlock();
        }
    }
}
