package mqseal.activemq;

import java.io.File;
import java.io.IOException;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.concurrent.locks.Lock;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;

/** {@code mqseal queue reseal}. Each message is replaced in its store by one write, so a kill loses and doubles nothing. */
final class Resealing {
    /** An update heeds no limit, so it stops this far short of the store's, and of a full disk. */
    private static final int FULL_PERCENT = 90;
    private static final long SPARE_BYTES = 128L << 20;

    private final Commands commands;
    private final BrokerService broker;
    private final Identity who;

    Resealing(Commands commands, BrokerService broker, Identity who) {
        this.broker = broker;
        this.commands = commands;
        this.who = who;
    }

    void reseal(Destination destination) throws Exception {
        Store store = Store.of(destination);
        ActiveMQDestination name = destination.getActiveMQDestination();
        store.forEachId(id -> {
            checkRoom(store);
            // Nothing is sent to the command while the store is held.
            String[] told = new String[3];
            store.withMessage(id, message -> {
                Reply reply = ask(name, message);
                if (reply.status == Status.DONE) {
                    store.update(message, resealed(name, message, reply));
                }
                told[0] = message.getMessageId().toString();
                told[1] = outcome(reply);
                told[2] = reply.text(Field.CAUSE);
            });
            if (told[0] != null) {
                commands.tell(told[0], told[1], told[2]);
            }
        });
        resealMemory(name, Memory.of(destination), store);
    }

    /**
     * Begins a new file in each KahaDB, and writes every waiting message there as it is. Then no message keeps an
     * earlier file, and the broker deletes those.
     */
    void freeJournals(List<Destination> destinations) throws Exception {
        Set<Object> databases = Collections.newSetFromMap(new IdentityHashMap<>());
        for (Destination destination : destinations) {
            Store store = Store.of(destination);
            if (store.kahaDb() == null) {
                continue;
            } else if (databases.add(store.kahaDb())) {
                beginFile(store.kahaDb());
            }
            store.forEachId(id -> {
                checkRoom(store);
                store.withMessage(id, message -> store.update(message, message));
                commands.tell("", "changed", null);
            });
        }
        Object scheduler = broker.isSchedulerSupport() ? broker.getJobSchedulerStore() : null;
        if (scheduler != null && Private.find(scheduler, "journal") != null) {
            Private.call(Private.read(scheduler, "journal"), "rotateWriteFile");
        }
        // Each clean-up can move on a subscription's record or an acknowledgement that kept a file from the last.
        for (int i = 0; i < 3; i++) {
            broker.getPersistenceAdapter().checkpoint(true);
        }
        commands.tell("", databases.isEmpty() ? "no journal" : "freed", null);
    }

    private void checkRoom(Store store) throws Exception {
        commands.checkRunning();
        File folder = store.kahaDb() == null ? null : (File) Private.read(store.kahaDb(), "directory");
        if (folder != null && (broker.getSystemUsage().getStoreUsage().isFull(FULL_PERCENT) || folder.getUsableSpace() < SPARE_BYTES)) {
            throw new IllegalStateException("the store is nearly at its storeUsage limit, or its disk is nearly full: make room");
        }
    }

    private static void beginFile(Object kahaDb) throws Exception {
        Lock lock = Store.writers(kahaDb);
        lock.lock();
        try {
            Private.call(Private.call(kahaDb, "getJournal"), "rotateWriteFile");
        } finally {
            lock.unlock();
        }
    }

    /** What a consumer gets is the destination's own copy, which the broker may also write to the store again. */
    private void resealMemory(ActiveMQDestination name, Memory memory, Store store) throws Exception {
        for (Message held : memory.messages()) {
            commands.checkRunning();
            Message fresh = held.isPersistent() ? store.get(held.getMessageId()) : null;
            Reply reply = fresh == null ? ask(name, held) : null;
            if (reply != null && reply.status == Status.DONE) {
                fresh = resealed(name, held, reply);
            }
            boolean isDone = fresh != null && Messages.looksSealed(fresh);
            if (isDone && Messages.looksSealed(held)) {
                held.setContent(fresh.getContent());
            } else if (isDone) {
                isDone = memory.replace(held, fresh);
            }
            if (reply != null && (isDone || reply.status != Status.DONE)) {
                commands.tell(held.getMessageId().toString(), outcome(reply), reply.text(Field.CAUSE));
            }
        }
    }

    private Reply ask(ActiveMQDestination name, Message message) throws IOException {
        long time = message.getBrokerInTime() > 0 ? message.getBrokerInTime() : message.getTimestamp();
        Request request = Request.whole(message).text(Field.USER, message.getUserID()).text(Field.TIME, Long.toString(time));
        return covering(who, name, message.getOriginalDestination()).perform(Op.RESEAL, request);
    }

    /** A dead letter, or a forwarded message, is under the rule of where it was first sent, if its own place has none. */
    static Session covering(Identity who, ActiveMQDestination name, ActiveMQDestination source) {
        Session own = who.session(Session.Verb.PUT, name);
        return own.rule != null || source == null || source.isComposite() ? own : who.session(Session.Verb.PUT, source);
    }

    private Message resealed(ActiveMQDestination name, Message message, Reply reply) throws IOException {
        if (!reply.has(Field.IS_REKEYED)) {
            return new SealedMessage(message, Request.whole(message), reply, who.session(Session.Verb.PUT, name).epoch).copy();
        }
        Message copy = message.copy();
        copy.setContent(reply.bytes(Field.CONTENT));
        return copy;
    }

    private static String outcome(Reply reply) {
        return reply.status == Status.DONE ? "changed" : reply.status == Status.UNCHANGED ? "passed" : "left";
    }
}
