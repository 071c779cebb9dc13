package mqseal.activemq;

import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import org.apache.activemq.broker.region.IndirectMessageReference;
import org.apache.activemq.broker.region.MessageReference;
import org.apache.activemq.broker.region.Queue;
import org.apache.activemq.broker.region.cursors.PendingList;
import org.apache.activemq.broker.region.cursors.StoreQueueCursor;
import org.apache.activemq.command.Message;

/** A queue's messages that are paged in, in its cursor, or in the temp store. */
final class QueueMemory extends Memory {
    static final Private PAGED_IN = new Private(Queue.class, "pagedInMessages");
    static final Private PAGED_IN_LOCK = new Private(Queue.class, "pagedInMessagesLock");
    static final Private CURSOR_LOCK = new Private(Queue.class, "messagesLock");
    private static final Private UNDISPATCHED = new Private(Queue.class, "dispatchPendingList");
    private static final Private UNDISPATCHED_LOCK = new Private(Queue.class, "pagedInPendingDispatchLock");
    private static final Private REFERENCED = new Private(IndirectMessageReference.class, "message");

    private final Queue queue;
    private final List<?> cursors;

    QueueMemory(Queue queue) {
        this.queue = queue;
        Object cursor = queue.getMessages();
        cursors = cursor instanceof StoreQueueCursor
                ? List.of(Private.read(cursor, "persistent"), Private.read(cursor, "nonPersistent"))
                : List.of(cursor);
    }

    /** The cursor's are read first, since messages go from there to being paged in. */
    @Override
    Set<Message> messages() throws Exception {
        Set<Message> all = newSet();
        locked(CURSOR_LOCK, () -> {
            lists(cursors).forEach(list -> list.forEach(one -> all.add(one.getMessage())));
            return null;
        });
        return locked(PAGED_IN_LOCK, () -> {
            ((PendingList) PAGED_IN.get(queue)).forEach(one -> all.add(one.getMessage()));
            return all;
        });
    }

    @Override
    Tally inTempStore() throws Exception {
        Tally tally = new Tally();
        return locked(CURSOR_LOCK, () -> {
            countTempStore(cursors, message -> true, tally);
            return tally;
        });
    }

    @Override
    boolean replace(Message old, Message fresh) throws Exception {
        return locked(CURSOR_LOCK, () -> replaceIn(cursors, old, fresh)) || locked(UNDISPATCHED_LOCK, () -> {
            MessageReference reference = ((PendingList) UNDISPATCHED.get(queue)).get(old.getMessageId());
            return reference instanceof IndirectMessageReference && reference.getMessage() == old && swap(REFERENCED, reference, old, fresh);
        });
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
