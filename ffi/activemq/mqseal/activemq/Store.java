package mqseal.activemq;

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

/**
 * One destination's messages in its store, read a few at a time.
 *
 * <p>{@code MessageStore.recover} will not do: KahaDB's moves the queue's own cursor, which then takes messages
 * for duplicates, and JDBC's may bring every row into memory.
 */
abstract class Store {
    private static final int BATCH = 500;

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
        throw new IllegalStateException("mqseal reaches KahaDB and JDBC stores, and not " + store.getClass().getName());
    }

    /** Gives the ids of the messages that were there when it began, oldest first. */
    abstract void forEachId(Step<MessageId> each) throws Exception;

    /** Gives the message if it is still there. Until {@code step} returns, updating it cannot bring it back. */
    abstract void withMessage(MessageId id, Step<Message> step) throws Exception;

    /** KahaDB's own object, which all of its destinations share, or null for any other store. */
    Object kahaDb() {
        return null;
    }

    void forEach(Step<Message> each) throws Exception {
        forEachId(id -> take(id, each));
    }

    final void take(MessageId id, Step<Message> step) throws Exception {
        Message message = messages.getMessage(id);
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
            for (String priority : List.of("highPriorityIndex", "defaultPriorityIndex", "lowPriorityIndex")) {
                Object index = Private.read(order, priority);
                for (long next = 0; index != null && next < end; ) {
                    List<String> keys = new ArrayList<>();
                    lock.lock();
                    try {
                        next = read(index, next, end, keys);
                    } finally {
                        lock.unlock();
                    }
                    for (String key : keys) {
                        each.take(new Key(key));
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

        /** An update of a message that is gone adds it. Every write to the journal shares the lock that is taken here. */
        @Override
        void withMessage(MessageId id, Step<Message> step) throws Exception {
            Lock lock = writers(database);
            lock.lock();
            try {
                take(id, step);
            } finally {
                lock.unlock();
            }
        }
    }

    /** The lock that holds off all that write to a KahaDB's journal. */
    static Lock writers(Object kahaDb) {
        return ((ReadWriteLock) Private.read(kahaDb, "checkpointLock")).writeLock();
    }

    /** An id as KahaDB's index has it. */
    private static final class Key extends MessageId {
        private final String indexed;

        Key(String indexed) {
            this.indexed = indexed;
        }

        @Override
        public String toProducerKey() {
            return indexed;
        }
    }

    private static final class Jdbc extends Store {
        Jdbc(MessageStore messages) {
            super(messages);
        }

        @Override
        void forEachId(Step<MessageId> each) throws Exception {
            Object adapter = Private.read(messages, "persistenceAdapter");
            DataSource source = (DataSource) Private.call(adapter, "getDataSource");
            String rows = " FROM " + Private.call(Private.call(adapter, "getStatements"), "getFullMessageTableName") + " WHERE CONTAINER=?";
            long[] range = {-1, -1};
            query(source, "SELECT MAX(ID)" + rows, row -> range[1] = row.getLong(1));
            while (range[0] < range[1]) {
                List<MessageId> ids = new ArrayList<>();
                String next = " AND ID>" + range[0] + " AND ID<=" + range[1] + " ORDER BY ID";
                query(source, "SELECT ID, MSGID_PROD, MSGID_SEQ" + rows + next, row -> {
                    range[0] = row.getLong(1);
                    ids.add(new MessageId(row.getString(2), row.getLong(3)));
                });
                if (ids.isEmpty()) {
                    return;
                }
                for (MessageId id : ids) {
                    each.take(id);
                }
            }
        }

        private void query(DataSource source, String sql, Step<ResultSet> each) throws Exception {
            try (Connection connection = source.getConnection(); PreparedStatement statement = connection.prepareStatement(sql)) {
                statement.setMaxRows(BATCH);
                statement.setString(1, messages.getDestination().getQualifiedName());
                try (ResultSet rows = statement.executeQuery()) {
                    while (rows.next()) {
                        each.take(rows);
                    }
                }
            }
        }

        /** An update of a row that is gone changes nothing. */
        @Override
        void withMessage(MessageId id, Step<Message> step) throws Exception {
            take(id, step);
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
    }
}
