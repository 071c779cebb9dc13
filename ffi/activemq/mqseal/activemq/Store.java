package mqseal.activemq;

import java.io.IOException;
import java.lang.reflect.Method;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import javax.sql.DataSource;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.store.MessageStore;
import org.apache.activemq.store.ProxyMessageStore;
import org.apache.activemq.store.ProxyTopicMessageStore;
import org.apache.activemq.store.memory.MemoryMessageStore;
import org.apache.activemq.util.ByteSequence;
import org.apache.activemq.wireformat.WireFormat;

/**
 * One destination's messages in its store, read a few at a time.
 *
 * <p>{@code MessageStore.recover} will not do: KahaDB's moves the queue's own cursor, which then takes messages
 * for duplicates, and JDBC's may bring every row into memory.
 */
abstract class Store {
    private static final int BATCH = 500;
    private static final int DEFAULT_PRIORITY = 4;

    /** Work on one message. */
    interface Step<T> {
        void take(T value) throws Exception;
    }

    final MessageStore messages;

    private Store(MessageStore messages) {
        this.messages = messages;
    }

    static Store of(Destination destination) {
        MessageStore store = destination.getMessageStore();
        while (store instanceof ProxyMessageStore || store instanceof ProxyTopicMessageStore) {
            store = store instanceof ProxyTopicMessageStore
                    ? ((ProxyTopicMessageStore) store).getDelegate()
                    : ((ProxyMessageStore) store).getDelegate();
        }
        if (store == null || store instanceof MemoryMessageStore) {
            return new InMemory(store);
        } else if (store.getClass().getName().contains(".kahadb.KahaDBStore$")) {
            return new KahaDb(store);
        } else if (store.getClass().getName().contains(".store.jdbc.")) {
            return new Jdbc(store);
        }
        return new Other(store);
    }

    /** Gives the ids of the messages that were there when it began, oldest first. */
    abstract void forEachId(Step<MessageId> each) throws Exception;

    /** The destination's own copy, or null. */
    Message get(MessageId id) throws Exception {
        return messages == null ? null : messages.getMessage(id);
    }

    /** Gives the message if it is still there, and can be updated. Until {@code step} returns, that cannot bring it back. */
    void withMessage(MessageId id, Step<Message> step) throws Exception {
        take(id, step);
    }

    /** Stores one message in the place of another that {@link #withMessage} gave. */
    void update(Message old, Message fresh) throws Exception {
        messages.updateMessage(fresh);
    }

    /** KahaDB's own object, which all of its destinations share, or null for any other store. */
    Object kahaDb() {
        return null;
    }

    void forEach(Step<Message> each) throws Exception {
        forEachId(id -> take(id, each));
    }

    final void take(MessageId id, Step<Message> step) throws Exception {
        Message message = get(id);
        if (message != null) {
            step.take(message);
        }
    }

    private static final class KahaDb extends Store {
        private final Object database;

        KahaDb(MessageStore messages) {
            super(messages);
            database = Private.read(messages, "this$0");
        }

        @Override
        Object kahaDb() {
            return database;
        }

        @Override
        void forEachId(Step<MessageId> each) throws Exception {
            Lock lock = ((ReadWriteLock) Private.read(database, "indexLock")).writeLock();
            ActiveMQDestination name = messages.getDestination();
            Object order;
            long end;
            lock.lock();
            try {
                Object stored = ((Map<?, ?>) Private.read(database, "storedDestinations")).get((name.isTopic() ? "1:" : "0:") + name.getPhysicalName());
                if (stored == null) {
                    return;
                }
                order = Private.read(stored, "orderIndex");
                end = (Long) Private.read(order, "nextMessageId");
            } finally {
                lock.unlock();
            }
            for (int priority = 1; priority >= -1; priority--) {
                Object index = Private.read(order, List.of("low", "default", "high").get(priority + 1) + "PriorityIndex");
                for (long next = 0; index != null && next < end; ) {
                    List<String> keys = new ArrayList<>();
                    lock.lock();
                    try {
                        next = read(index, next, end, keys);
                    } finally {
                        lock.unlock();
                    }
                    for (String key : keys) {
                        each.take(new Key(key, priority));
                    }
                }
            }
        }

        /** Adds the next keys, and gives the sequence number to go on from. */
        private long read(Object index, long from, long end, List<String> keys) throws Exception {
            Object transaction = Private.call(Private.call(database, "getPageFile"), "tx");
            Iterator<?> entries = (Iterator<?>) Private.call(index, "iterator", transaction, from);
            Private id = null;
            while (entries.hasNext()) {
                Map.Entry<?, ?> entry = (Map.Entry<?, ?>) entries.next();
                if ((Long) entry.getKey() >= end || keys.size() == BATCH) {
                    return (Long) entry.getKey();
                }
                id = id == null ? Private.find(entry.getValue(), "messageId") : id;
                keys.add((String) id.get(entry.getValue()));
            }
            return end;
        }

        /** A clean-up between finding a message and reading it would stop the broker. */
        @Override
        Message get(MessageId id) throws Exception {
            Lock lock = ((ReadWriteLock) Private.read(database, "checkpointLock")).readLock();
            lock.lock();
            try {
                return super.get(id);
            } finally {
                lock.unlock();
            }
        }

        /**
         * An update of a message that is gone adds it, and so does replaying one that a transaction was removing.
         * Every write to the journal shares the lock that is taken here.
         */
        @Override
        void withMessage(MessageId id, Step<Message> step) throws Exception {
            Lock lock = writers(database);
            lock.lock();
            try {
                Message message = isInTransaction(id.toProducerKey()) ? null : get(id);
                // If prioritizedMessages has changed, an update would put it in a second index.
                if (message != null && ((Key) id).priority == (messages.isPrioritizedMessages() ? Integer.signum(message.getPriority() - DEFAULT_PRIORITY) : 0)) {
                    step.take(message);
                }
            } finally {
                lock.unlock();
            }
        }

        private boolean isInTransaction(String key) throws Exception {
            Map<?, ?> open = (Map<?, ?>) Private.read(database, "inflightTransactions");
            List<Object> operations = new ArrayList<>();
            synchronized (open) {
                for (Map<?, ?> transactions : List.of(open, (Map<?, ?>) Private.read(database, "preparedTransactions"))) {
                    transactions.values().forEach(list -> operations.addAll((List<?>) list));
                }
            }
            operations.removeIf(operation -> !operation.getClass().getName().endsWith("RemoveOperation"));
            if (operations.isEmpty()) {
                return false;
            }
            Private command = Private.find(operations.get(0), "command");
            Method id = command.get(operations.get(0)).getClass().getMethod("getMessageId");
            id.setAccessible(true);
            for (Object operation : operations) {
                if (key.equals(id.invoke(command.get(operation)))) {
                    return true;
                }
            }
            return false;
        }
    }

    /** The lock that holds off all that write to a KahaDB's journal. */
    static Lock writers(Object kahaDb) {
        return ((ReadWriteLock) Private.read(kahaDb, "checkpointLock")).writeLock();
    }

    /** An id as KahaDB's index has it. */
    private static final class Key extends MessageId {
        /** Whether its index is for priorities below the default, at it, or above it: -1, 0 or 1. */
        final int priority;
        private final String indexed;

        Key(String indexed, int priority) {
            this.priority = priority;
            this.indexed = indexed;
        }

        @Override
        public String toProducerKey() {
            return indexed;
        }
    }

    private static final class Jdbc extends Store {
        private Object adapter;
        private String rows;

        Jdbc(MessageStore messages) {
            super(messages);
        }

        @Override
        void forEachId(Step<MessageId> each) throws Exception {
            long[] range = {-1, -1};
            query("MAX(ID)", "", row -> range[1] = row.getLong(1));
            while (range[0] < range[1]) {
                List<MessageId> ids = new ArrayList<>();
                query("ID, MSGID_PROD, MSGID_SEQ", " AND ID>? AND ID<=? ORDER BY ID", row -> {
                    range[0] = row.getLong(1);
                    ids.add(new MessageId(row.getString(2), row.getLong(3)));
                }, range[0], range[1]);
                if (ids.isEmpty()) {
                    return;
                }
                for (MessageId id : ids) {
                    each.take(id);
                }
            }
        }

        /** The broker's own query ignores the destination, and the copies that a virtual destination makes share an id. */
        @Override
        Message get(MessageId id) throws Exception {
            byte[][] bytes = {null};
            query("MSG", " AND MSGID_PROD=? AND MSGID_SEQ=?", row -> bytes[0] = row.getBytes(1),
                    id.getProducerId().toString(), id.getProducerSequenceId());
            return bytes[0] == null ? null : (Message) ((WireFormat) Private.read(messages, "wireFormat")).unmarshal(new ByteSequence(bytes[0]));
        }

        /** It throws for a row that a consumer has just removed, which is no failure. */
        @Override
        void update(Message old, Message fresh) throws Exception {
            try {
                super.update(old, fresh);
            } catch (IOException failure) {
                if (get(old.getMessageId()) != null) {
                    throw failure;
                }
            }
        }

        private void query(String columns, String condition, Step<ResultSet> each, Object... values) throws Exception {
            if (adapter == null) {
                adapter = Private.read(messages, "persistenceAdapter");
                rows = " FROM " + Private.call(Private.call(adapter, "getStatements"), "getFullMessageTableName") + " WHERE CONTAINER=?";
            }
            try (Connection connection = ((DataSource) Private.call(adapter, "getDataSource")).getConnection();
                    PreparedStatement statement = connection.prepareStatement("SELECT " + columns + rows + condition)) {
                statement.setMaxRows(BATCH);
                statement.setString(1, messages.getDestination().getQualifiedName());
                for (int i = 0; i < values.length; i++) {
                    statement.setObject(i + 2, values[i]);
                }
                try (ResultSet results = statement.executeQuery()) {
                    while (results.next()) {
                        each.take(results);
                    }
                }
            }
        }
    }

    private static final class InMemory extends Store {
        InMemory(MessageStore messages) {
            super(messages);
        }

        @Override
        void forEachId(Step<MessageId> each) throws Exception {
            if (messages == null) {
                return;
            }
            Map<?, ?> table = (Map<?, ?>) Private.read(messages, "messageTable");
            Object[] ids;
            synchronized (table) {
                ids = table.keySet().toArray();
            }
            for (Object id : ids) {
                each.take((MessageId) id);
            }
        }

        @Override
        void withMessage(MessageId id, Step<Message> step) throws Exception {
            synchronized (Private.read(messages, "messageTable")) {
                take(id, step);
            }
        }

        /** It holds the destination's own objects, each of which counts against the memory limit. */
        @Override
        void update(Message old, Message fresh) throws Exception {
            if (Messages.looksSealed(old)) {
                old.setContent(fresh.getContent());
                return;
            }
            fresh.setMessageId(old.getMessageId());
            fresh.incrementReferenceCount();
            super.update(old, fresh);
            old.decrementReferenceCount();
        }
    }

    private static final class Other extends Store {
        Other(MessageStore messages) {
            super(messages);
        }

        @Override
        void forEachId(Step<MessageId> each) {
            throw new IllegalStateException("mqseal reaches KahaDB and JDBC stores, and not " + messages.getClass().getName());
        }
    }
}
