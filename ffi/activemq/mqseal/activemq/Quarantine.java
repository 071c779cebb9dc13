package mqseal.activemq;

import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.RegionBroker;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.command.ProducerId;
import org.apache.activemq.openwire.OpenWireFormat;
import org.apache.activemq.util.BrokerSupport;
import org.apache.activemq.util.ByteSequence;

/** Copies a message that cannot be delivered to its rule's quarantine queue, or else to the spool. */
final class Quarantine {
    /** How the id of each copy starts. */
    static final String ID_PREFIX = "ID:mqseal-";

    /** The property that keeps where a forwarded message or a dead letter was first sent. */
    static final String SOURCE = "mqsealSource";

    private static final int SPOOL_WIRE_VERSION = 12;
    private static final long DRAIN_NANOSECONDS = 2_000_000_000L;
    private static final int REMEMBERED = 10_000;

    private final Identity broker;
    private final Broker next;
    /** A copy gets a new id, or the queue would take a second visit for a duplicate. */
    private final ProducerId producer = new ProducerId(ID_PREFIX + UUID.randomUUID() + ":1:1");
    private final AtomicLong sequence = new AtomicLong();
    /** Publications that were copied lately, which every subscriber would copy again. */
    private final Set<MessageId> copied = Collections.newSetFromMap(new LinkedHashMap<>() {
        private static final long serialVersionUID = 1;

        @Override
        protected boolean removeEldestEntry(Map.Entry<MessageId, Boolean> eldest) {
            return size() > REMEMBERED;
        }
    });
    private long drained = System.nanoTime() - DRAIN_NANOSECONDS;

    Quarantine(Core core, Broker next) {
        this.next = next;
        broker = Identity.ofBroker(core);
    }

    /** Returns once the copy is safe, and throws if it cannot be made so. */
    synchronized void take(Session session, Message message, ActiveMQDestination from, Reply withheld) throws Exception {
        if (from.isTopic() && copied.contains(message.getMessageId())) {
            return;
        }
        Request request = Request.whole(message).withheld(withheld);
        Reply prepared = session.perform(Op.QUARANTINE, request).orThrow();
        String queue = prepared.text(Field.QUEUE);
        Message copy = (prepared.status == Status.DONE ? new SealedMessage(message, request, prepared, session.epoch) : message).copy();
        List<ByteSequence> names = prepared.all(Field.RECORD_NAME);
        List<ByteSequence> values = prepared.all(Field.RECORD_VALUE);
        for (int i = 0; i < names.size(); i++) {
            copy.setProperty(Reply.text(names.get(i)), Reply.text(values.get(i)));
        }
        if (message.getOriginalDestination() != null) {
            copy.setProperty(SOURCE, message.getOriginalDestination().getQualifiedName());
        }
        copy.setDestination(from);
        copy.setProducerId(producer);
        copy.setMessageId(new MessageId(producer, sequence.incrementAndGet()));
        copy.setTargetConsumerId(null);
        copy.setExpiration(0);
        copy.setPersistent(true);
        Request report = new Request().withheld(withheld).bytes(Field.ENVELOPE, copy.getContent())
                .text(Field.MESSAGE_ID, message.getMessageId().toString()).text(Field.BROKER_NAME, next.getBrokerName());
        try {
            send(copy, queue);
            session.perform(Op.QUARANTINED, report);
        } catch (Exception failure) {
            session.perform(Op.QUARANTINED, report.text(Field.FAILURE, "threw " + failure));
            report.content(new OpenWireFormat(SPOOL_WIRE_VERSION).marshal(copy));
            session.perform(Op.SPOOL, report).orThrow();
        }
        if (from.isTopic()) {
            copied.add(message.getMessageId());
        }
    }

    /** Moves what waits in the spool, if it is time to look. Only the watcher calls it. */
    void drainSpool() throws Exception {
        if (System.nanoTime() - drained < DRAIN_NANOSECONDS) {
            return;
        }
        drained = System.nanoTime();
        Session session = broker.session(Session.Verb.PUT, new ActiveMQQueue("spool"));
        String name = next.getBrokerName();
        noteDepths(session);
        for (boolean moved = true; moved; ) {
            moved = false;
            Reply waiting = session.perform(Op.NEXT_SPOOLED, new Request().text(Field.BROKER_NAME, name)).orThrow();
            Iterator<ByteSequence> queues = waiting.all(Field.QUEUE).iterator();
            for (ByteSequence bytes : waiting.all(Field.CONTENT)) {
                String queue = Reply.text(queues.next());
                Message message = (Message) new OpenWireFormat(SPOOL_WIRE_VERSION)
                        .unmarshal(new ByteSequence(bytes.data, bytes.offset, bytes.length));
                try {
                    send(message, queue);
                } catch (Exception stillFailing) {
                    continue;
                }
                Request request = new Request().content(bytes).text(Field.BROKER_NAME, name).text(Field.QUEUE, queue);
                session.perform(Op.UNSPOOL, request.bytes(Field.ENVELOPE, message.getContent())).orThrow();
                moved = true;
            }
        }
    }

    /** People also empty a quarantine queue with the broker's own tools. */
    private void noteDepths(Session session) {
        RegionBroker regions = (RegionBroker) next.getAdaptor(RegionBroker.class);
        Request depths = new Request().text(Field.BROKER_NAME, next.getBrokerName());
        for (ByteSequence name : session.perform(Op.NOTE_QUARANTINE).orThrow().all(Field.QUEUE)) {
            Destination queue = Commands.find(regions, new ActiveMQQueue(Reply.text(name)));
            long depth = queue == null ? 0 : queue.getDestinationStatistics().getMessages().getCount();
            depths.bytes(Field.QUEUE, name).text(Field.COUNT, Long.toString(depth));
        }
        session.perform(Op.NOTE_QUARANTINE, depths);
    }

    private void send(Message copy, String queue) throws Exception {
        // Only then does a queue wait for its store.
        copy.setResponseRequired(true);
        BrokerSupport.resend(context(), copy, new ActiveMQQueue(queue));
    }

    private ConnectionContext context() throws Exception {
        return BrokerSupport.getConnectionContext(next.getBrokerService().getBroker());
    }
}
