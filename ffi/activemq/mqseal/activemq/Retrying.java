package mqseal.activemq;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.MessageReference;
import org.apache.activemq.broker.region.MessageReferenceFilter;
import org.apache.activemq.broker.region.Queue;
import org.apache.activemq.broker.region.RegionBroker;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.command.ProducerInfo;
import org.apache.activemq.state.ProducerState;
import org.apache.activemq.util.BrokerSupport;
import org.apache.activemq.util.ByteSequence;

/** {@code mqseal quarantine retry} and {@code discard}. A message is stored on its own queue before it leaves quarantine. */
final class Retrying {
    /** The properties of a quarantine record. */
    static final List<String> RECORD = List.of("mqsealCode", "mqsealCause", "mqsealFrom", "mqsealId", "mqsealKey", Quarantine.SOURCE);

    private final Commands commands;
    private final RegionBroker regions;
    private final Identity who;
    private final String command;

    Retrying(Commands commands, RegionBroker regions, Identity who, String command) {
        this.commands = commands;
        this.regions = regions;
        this.who = who;
        this.command = command;
    }

    static boolean isQuarantined(Message message) {
        return message.getMessageId().toString().startsWith(Quarantine.ID_PREFIX) && message.getOriginalDestination() != null;
    }

    void release(Queue quarantine, Set<String> ids) throws Exception {
        if (quarantine.getConsumers().stream().anyMatch(consumer -> !consumer.isBrowser())) {
            throw new IllegalStateException(quarantine.getName() + " has a consumer, which may hold its messages: stop that first");
        }
        // A message that goes back may be quarantined again before this has ended.
        Set<String> seen = new HashSet<>();
        Set<String> unseen = new HashSet<>(ids);
        Exception[] failure = new Exception[1];
        // A message is told of when the next is looked at, by when it has been removed.
        List<String> removed = new ArrayList<>();
        // A lambda would name JMSException.
        quarantine.removeMatchingMessages(new MessageReferenceFilter() {
            @Override
            public boolean evaluate(ConnectionContext context, MessageReference reference) {
                Message message = reference.getMessage();
                try {
                    removed.forEach(id -> commands.tell(id, "changed", null));
                    removed.clear();
                    String id = failure[0] == null && isQuarantined(message) ? ownId(message) : null;
                    if (!ids.contains(id) || !seen.add(id + " " + message.getOriginalDestination())) {
                        return false;
                    }
                    unseen.remove(id);
                    String why = command.equals("retry") ? putBack(message) : record(message);
                    if (why != null) {
                        commands.tell(id, "left", why);
                    }
                    return why == null && removed.add(id);
                } catch (Exception thrown) {
                    failure[0] = thrown;
                    return false;
                }
            }
        }, -1);
        removed.forEach(id -> commands.tell(id, "changed", null));
        if (failure[0] != null) {
            throw failure[0];
        }
        unseen.forEach(id -> commands.tell(id, "left", "it is gone, or behind more messages than the queue's memoryLimit holds"));
    }

    private static String ownId(Message message) throws IOException {
        Object id = message.getProperty("mqsealId");
        return String.valueOf(id == null ? message.getMessageId() : id);
    }

    /** Null once it is on its own queue, or else why not. */
    private String putBack(Message quarantined) throws Exception {
        ActiveMQDestination from = quarantined.getOriginalDestination();
        Object first = quarantined.getProperty(Quarantine.SOURCE);
        ActiveMQDestination source = first == null ? null : ActiveMQDestination.createDestination(first.toString(), ActiveMQDestination.QUEUE_TYPE);
        Session session = Resealing.covering(who, from, source);
        Reply checked = session.perform(Op.CHECK_RETRY, Request.stored(quarantined));
        if (checked.status != Status.DONE) {
            return checked.text(Field.CAUSE);
        } else if (from.isTopic() || from.isTemporary()) {
            return "it came from a topic or a temporary queue, and cannot be given to just the reader who missed it";
        }
        ConnectionContext context = BrokerSupport.getConnectionContext(regions.getBrokerService().getBroker()).copy();
        context.setProducerFlowControl(false);
        context.getBroker().addDestination(context, from, false);
        Destination queue = Commands.find(regions, from);
        if (queue == null) {
            return from.getPhysicalName() + " is no longer a queue that holds messages";
        }
        Message message = quarantined.copy();
        if (!OwnIds.restore(regions, message, from) && message.getProperty("mqsealId") != null) {
            // An earlier retry may have been killed between its two steps.
            Message there = Store.of(queue).get(new MessageId(ownId(message)));
            boolean isSame = there != null && Messages.looksSealed(there) && Arrays.equals(bytes(there), bytes(message));
            return isSame ? record(quarantined) : "another message on " + from.getPhysicalName() + " has its id";
        }
        for (String property : RECORD) {
            message.removeProperty(property);
        }
        message.setDestination(from);
        message.setOriginalDestination(source);
        message.setMemoryUsage(null);
        message.setResponseRequired(true);
        String unrecorded = record(quarantined);
        if (unrecorded == null) {
            ProducerBrokerExchange exchange = new ProducerBrokerExchange();
            exchange.setProducerState(new ProducerState(new ProducerInfo()));
            exchange.setConnectionContext(context);
            // Straight to the queue, or a virtual destination would forward it a second time.
            queue.send(exchange, message);
        }
        return unrecorded;
    }

    /** Null once it is recorded, or else why not. */
    private String record(Message message) throws IOException {
        Request request = new Request().text(Field.MESSAGE_ID, ownId(message)).text(Field.COMMAND, command)
                .flag(Field.IS_BYTES, true).content(Messages.looksSealed(message) ? message.getContent() : null);
        return who.session(Session.Verb.PUT, message.getOriginalDestination()).perform(Op.RELEASE, request).text(Field.CAUSE);
    }

    private static byte[] bytes(Message message) {
        ByteSequence content = message.getContent();
        return Arrays.copyOfRange(content.data, content.offset, content.offset + content.length);
    }
}
