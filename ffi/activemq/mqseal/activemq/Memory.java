package mqseal.activemq;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.Queue;
import org.apache.activemq.broker.region.cursors.FilePendingMessageCursor;
import org.apache.activemq.broker.region.cursors.PendingList;
import org.apache.activemq.broker.region.cursors.PendingNode;
import org.apache.activemq.command.Message;
import org.apache.activemq.store.PList;
import org.apache.activemq.wireformat.WireFormat;

/** The messages that a destination holds outside its store. They are what a consumer would get. */
abstract class Memory {
    static final Private LISTED = new Private(PendingNode.class, "message");

    static Memory of(Destination destination) {
        return destination instanceof Queue ? new QueueMemory((Queue) destination) : new TopicMemory(destination);
    }

    /** Each object once. Several may be copies of one message. */
    abstract Set<Message> messages() throws Exception;

    /** Puts one message in another's place, unless that is with a consumer or gone. */
    abstract boolean replace(Message old, Message fresh) throws Exception;

    /** Those that are in the temp store, and cannot be replaced. */
    abstract Tally inTempStore() throws Exception;

    static Set<Message> newSet() {
        return Collections.newSetFromMap(new IdentityHashMap<>());
    }

    /** The lists in which these cursors hold messages. The caller holds their lock, here and below. */
    static List<PendingList> lists(List<?> cursors) {
        List<PendingList> lists = new ArrayList<>();
        for (Object cursor : cursors) {
            for (String name : List.of("batchList", "memoryList", "list")) {
                Private field = Private.find(cursor, name);
                if (field != null && field.get(cursor) instanceof PendingList) {
                    lists.add((PendingList) field.get(cursor));
                }
            }
        }
        return lists;
    }

    static boolean replaceIn(List<?> cursors, Message old, Message fresh) {
        boolean found = false;
        for (PendingList list : lists(cursors)) {
            Object node = ((Map<?, ?>) Private.read(list, "map")).get(old.getMessageId());
            found |= node != null && LISTED.get(node) == old && swap(LISTED, node, old, fresh);
        }
        return found;
    }

    /** A memory limit counts a message for as long as something refers to it, so the holder's reference moves too. */
    static boolean swap(Private field, Object holder, Message old, Message fresh) {
        fresh.setMessageId(old.getMessageId());
        fresh.setRedeliveryCounter(old.getRedeliveryCounter());
        fresh.setRegionDestination(old.getRegionDestination());
        fresh.incrementReferenceCount();
        field.set(holder, fresh);
        old.decrementReferenceCount();
        return true;
    }

    static void countTempStore(List<?> cursors, Predicate<Message> counts, Tally tally) throws IOException {
        for (Object cursor : cursors) {
            PList list = cursor instanceof FilePendingMessageCursor ? (PList) Private.read(cursor, "diskList") : null;
            if (list == null) {
                continue;
            }
            WireFormat format = (WireFormat) Private.read(cursor, "wireFormat");
            PList.PListIterator entries = list.iterator();
            try {
                while (entries.hasNext()) {
                    Message message = (Message) format.unmarshal(entries.next().getByteSequence());
                    if (counts.test(message)) {
                        tally.add(message);
                    }
                }
            } finally {
                entries.release();
            }
        }
    }
}
