package mqseal.activemq;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.ConnectionContext;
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
    private static final int SPOOL_WIRE_VERSION = 12;
    private static final long DRAIN_NANOSECONDS = 2_000_000_000L;
    private static final int REMEMBERED = 10_000;

    private final Core core;
    private final Broker next;
    private final Sender sender;
    /** A copy gets a new id, or the queue would take a second visit for a duplicate. */
    private final ProducerId producer = new ProducerId("ID:mqseal-" + UUID.randomUUID() + ":1:1");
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

    Quarantine(Core core, Broker next, Sender sender) {
        this.core = core;
        this.next = next;
        this.sender = sender;
    }

    /** Returns once the copy is safe, and throws if it cannot be made so. */
    synchronized void take(Call call, Message message, ActiveMQDestination from, String queue, String why)
            throws Exception {
        if (from.isTopic() && copied.contains(message.getMessageId())) {
            return;
        }
        Message copy = (Messages.looksSealed(message) ? message : sender.sealForBroker(message, from)).copy();
        copy.setProperty("mqsealCause", why);
        copy.setDestination(from);
        copy.setProducerId(producer);
        copy.setMessageId(new MessageId(producer, sequence.incrementAndGet()));
        copy.setTargetConsumerId(null);
        copy.setExpiration(0);
        copy.setPersistent(true);
        copy.setResponseRequired(false);
        try {
            send(copy, queue);
            core.report(call, copy.getContent(), "quarantined", "moved to " + queue + ": " + why);
        } catch (Exception failure) {
            core.report(call, copy.getContent(), "not quarantined", queue + " threw " + failure + ". The cause was: " + why);
            spool(call, copy, queue);
        }
        if (from.isTopic()) {
            copied.add(message.getMessageId());
        }
    }

    private void spool(Call call, Message copy, String queue) throws Exception {
        ByteSequence bytes = new OpenWireFormat(SPOOL_WIRE_VERSION).marshal(copy);
        Reply reply = core.perform(Core.Op.SPOOL, call, null, bytes, next.getBrokerName(), queue);
        boolean kept = reply.status == Reply.Status.DONE;
        core.report(call, copy.getContent(), kept ? "spooled" : "not spooled", kept ? "waits for " + queue : reply.text());
        reply.orThrow();
    }

    /** Moves what waits in the spool, if it is time to look. Only the watcher calls it. */
    void drainSpool() throws Exception {
        if (System.nanoTime() - drained < DRAIN_NANOSECONDS) {
            return;
        }
        drained = System.nanoTime();
        Identity broker = new Identity(core, context());
        String name = next.getBrokerName();
        for (boolean moved = true; moved; ) {
            moved = false;
            Reply waiting = core.ask(Core.Op.NEXT_SPOOLED, broker.access(Call.Verb.PUT, new ActiveMQQueue("spool")).call, name);
            while (waiting.orThrow().bytes.hasRemaining()) {
                String queue = waiting.nextText();
                ByteSequence bytes = waiting.nextBytes();
                Message message = (Message) new OpenWireFormat(SPOOL_WIRE_VERSION)
                        .unmarshal(new ByteSequence(bytes.data, bytes.offset, bytes.length));
                try {
                    send(message, queue);
                } catch (Exception stillFailing) {
                    continue;
                }
                Call call = new Call(broker, Call.Verb.PUT, new ActiveMQQueue(queue), null);
                core.perform(Core.Op.UNSPOOL, call, null, bytes, name, queue).orThrow();
                core.report(call, message.getContent(), "spooled", "moved from the spool");
                moved = true;
            }
        }
    }

    private void send(Message copy, String queue) throws Exception {
        BrokerSupport.resend(context(), copy, new ActiveMQQueue(queue));
    }

    private ConnectionContext context() throws Exception {
        return BrokerSupport.getConnectionContext(next.getBrokerService().getBroker());
    }
}
