package mqseal.activemq;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.activemq.ScheduledMessage;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.security.SecurityContext;
import org.apache.activemq.util.ByteSequence;

/**
 * The way in.
 *
 * <p>A message is sealed here, above the scheduler. The exception is one that the broker will
 * forward: it goes down as it is, so that filters see it, and is sealed for each place it reaches.
 */
final class Sender {
    /** The last message that this thread recorded and let pass unsealed. */
    private static final ThreadLocal<MessageId> PASSING = new ThreadLocal<>();

    private static final String SCHEDULER = ScheduledMessage.AMQ_SCHEDULER_MANAGEMENT_DESTINATION;

    private final Core core;
    private final Broker next;
    private final Forwarding forwarding;
    private final Temporaries temporaries;
    private final Identity broker;
    private final Map<ConnectionContext, Identity> clients = new ConcurrentHashMap<>();
    private final Map<MessageId, Origin> beingForwarded = new ConcurrentHashMap<>();

    /** Who sent a message that is being forwarded, where to, and the covered places that it passes. */
    private static final class Origin {
        final Identity who;
        final ActiveMQDestination destination;
        final List<ActiveMQDestination> through = new ArrayList<>();

        Origin(Identity who, ActiveMQDestination destination) {
            this.who = who;
            this.destination = destination;
        }
    }

    Sender(Core core, Broker next, Forwarding forwarding, Temporaries temporaries) {
        this.core = core;
        this.next = next;
        this.forwarding = forwarding;
        this.temporaries = temporaries;
        ConnectionContext own = new ConnectionContext();
        own.setSecurityContext(SecurityContext.BROKER_SECURITY_CONTEXT);
        broker = new Identity(core, own);
    }

    void forget(ConnectionContext context) {
        clients.remove(context);
    }

    void send(ProducerBrokerExchange exchange, Message message) throws Exception {
        Identity who = identity(exchange.getConnectionContext());
        ActiveMQDestination list = message.getDestination();
        if (!list.isComposite()) {
            sendOne(who, exchange, message);
            return;
        }
        ActiveMQDestination[] all = list.getCompositeDestinations();
        for (ActiveMQDestination destination : all) {
            authorize(who, destination);
        }
        // As the broker would do further down.
        for (int i = 0; i < all.length; i++) {
            Message one = i + 1 < all.length ? message.copy() : message;
            one.setMemoryUsage(null);
            one.setOriginalDestination(list);
            one.setDestination(all[i]);
            sendOne(who, exchange, one);
        }
    }

    private void sendOne(Identity who, ProducerBrokerExchange exchange, Message message) throws Exception {
        ActiveMQDestination destination = message.getDestination();
        // Only a message that the broker holds has a region destination, which no client can send.
        boolean resent = who.isBroker() || message.getRegionDestination() != null;
        if (!resent) {
            vet(who, message);
        }
        if (resent && Messages.looksSealed(message)) {
            next.send(exchange, message);
        } else if (!forwarding.forwardsFrom(destination)) {
            ActiveMQDestination source = who.isBroker() ? message.getOriginalDestination() : null;
            store(who, exchange, message, source);
        } else if (isScheduled(message)) {
            checkSchedule(who, destination);
            store(who, exchange, message, null);
        } else {
            authorize(who, destination);
            Origin origin = new Origin(who, destination);
            for (ActiveMQDestination hop : forwarding.hops(message)) {
                authorize(who, hop);
                if (who.access(Call.Verb.PUT, hop).rule != null) {
                    origin.through.add(hop);
                }
            }
            MessageId id = message.getMessageId();
            if (beingForwarded.putIfAbsent(id, origin) != null) {
                throw new IllegalStateException("mqseal: a message with this id is being forwarded");
            }
            try {
                next.send(exchange, message);
            } finally {
                beingForwarded.remove(id);
            }
        }
    }

    /** Closes the ways to a covered destination that do not name it. */
    private void vet(Identity who, Message message) {
        ActiveMQDestination destination = message.getDestination();
        if (destination.isPattern() && !isOwnName(who, destination)) {
            refuseIfCovered(who, destination, "consumers of a covered destination would get what is sent to this "
                    + "wildcard: send it to each destination");
        }
        String name = destination.getPhysicalName();
        if (message.getReplyTo() != null && name.regionMatches(true, 0, SCHEDULER, 0, SCHEDULER.length())) {
            for (ActiveMQDestination one : Forwarding.parts(message.getReplyTo())) {
                refuseIfCovered(who, one, "the scheduler would put its jobs on a covered destination: "
                        + "have it reply to a temporary one");
            }
        }
        // Readers take an envelope with this header to be under the rule of where it has been.
        if (message.getOriginalDestination() != null && Messages.looksSealed(message)) {
            Access access = who.access(Call.Verb.PUT, destination);
            if (access.rule == null && !access.moverSomewhere) {
                message.setOriginalDestination(null);
            }
        }
    }

    /**
     * Whether a wildcard may be taken as a destination's own name. A virtual topic makes queues with
     * such names, and a bridge sends to them.
     */
    private boolean isOwnName(Identity who, ActiveMQDestination name) {
        Access access = who.access(Call.Verb.PUT, name);
        if (access.moverSomewhere) {
            return true;
        } else if (access.rule == null || forwarding.reach(name).size() > 1) {
            return false;
        }
        Reply reply = core.ask(Core.Op.SUBSCRIBE, access.call, null, "").orThrow();
        return reply.bytes.get(reply.bytes.position() + 1) != 0;
    }

    private void refuseIfCovered(Identity who, ActiveMQDestination name, String why) {
        for (ActiveMQDestination one : forwarding.reach(name)) {
            Call call = new Call(who, Call.Verb.PUT, one, null);
            if (core.ask(Core.Op.SUBSCRIBE, call, null, one.isPattern() ? "" : null).orThrow().status == Reply.Status.DONE) {
                core.report(call, null, "refused", why);
                throw new SecurityException("mqseal: " + why);
            }
        }
    }

    private void store(Identity who, ProducerBrokerExchange exchange, Message message, ActiveMQDestination source)
            throws Exception {
        Message stored = seal(who, message, message.getDestination(), source);
        PASSING.set(stored == message ? message.getMessageId() : null);
        try {
            next.send(exchange, stored);
        } catch (Exception failure) {
            if (stored instanceof Carrier) {
                String why = "the broker threw " + failure.getClass().getName();
                core.report(((Carrier) stored).sealedUnder.call, stored.getContent(), "failed", why);
            }
            throw failure;
        }
    }

    /** What a destination is to store of a message that the broker may have forwarded to it. */
    Message arriving(Message message, ActiveMQDestination destination) throws IOException {
        Origin origin = beingForwarded.get(message.getMessageId());
        if (origin != null) {
            ActiveMQDestination source = origin.destination;
            for (ActiveMQDestination hop : origin.through) {
                // A rule that does not seal yet must not undo one that does.
                boolean undoes = origin.who.access(Call.Verb.PUT, source).seals
                        && !origin.who.access(Call.Verb.PUT, hop).seals;
                if (!undoes && forwarding.targets(hop).contains(destination)) {
                    source = hop;
                }
            }
            return seal(origin.who, message, destination, source);
        }
        boolean done = Messages.looksSealed(message)
                || destination.equals(message.getDestination()) && message.getMessageId() == PASSING.get();
        return done ? message : sealForBroker(message, destination);
    }

    /** Seals a message that the broker moves, under the rule of where it goes or has been. */
    Message sealForBroker(Message message, ActiveMQDestination destination) throws IOException {
        return seal(broker, message, destination, message.getOriginalDestination());
    }

    /** The message to store, which is the same one if no rule seals it. */
    private Message seal(Identity who, Message message, ActiveMQDestination destination, ActiveMQDestination from)
            throws IOException {
        Access access = who.access(Call.Verb.PUT, destination);
        boolean keyOnly = who.isBroker();
        ActiveMQDestination ruled = destination;
        if (access.rule == null) {
            ruled = destination.isTemporary() ? temporaries.source(destination) : from;
            if (ruled == null || ruled.equals(destination)) {
                return message;
            }
            access = who.access(Call.Verb.PUT, destination, ruled);
            keyOnly = true;
        }
        if (access.rule == null) {
            return message;
        }
        message.storeContent();
        ByteSequence properties = Messages.properties(message);
        int flags = (keyOnly ? Call.KEY_ONLY : 0) | (Messages.isBytes(message) ? Call.BYTES : 0);
        Reply reply = core.perform(
                Core.Op.PUT, access.call.with(flags), properties, message.getContent(),
                Messages.format(message), message.getCorrelationId(), message.getType(),
                temporaries.addressee(destination)).orThrow();
        ActiveMQDestination replyTo = message.getReplyTo();
        temporaries.bind(replyTo, ruled, who);
        if (reply.status == Reply.Status.UNCHANGED) {
            return message;
        }
        if (replyTo != null && !replyTo.isTemporary()) {
            Access back = who.access(Call.Verb.PUT, replyTo);
            if (back.rule == null && back.firstRefusal()) {
                core.ask(Core.Op.CHECK_REPLY, access.call, replyTo.getPhysicalName());
            }
        }
        return new Carrier(message, properties, reply, access);
    }

    private void authorize(Identity who, ActiveMQDestination destination) {
        Access access = who.access(Call.Verb.PUT, destination);
        if (!access.permitted && !who.isBroker()) {
            core.ask(Core.Op.AUTHORIZE, access.call).orThrow();
        }
    }

    /** The scheduler stores one copy, so one rule must fit every place that it will reach. */
    private void checkSchedule(Identity who, ActiveMQDestination destination) {
        Access own = who.access(Call.Verb.PUT, destination);
        boolean fits = own.rule == null || !forwarding.filters(destination);
        for (ActiveMQDestination target : forwarding.targets(destination)) {
            String rule = who.access(Call.Verb.PUT, target).rule;
            fits &= rule == null || rule.equals(own.rule);
        }
        if (!fits) {
            String why = "a scheduled message cannot be forwarded through a filter, or to a destination "
                    + "under another rule: send it to each destination";
            core.report(own.call, null, "refused", why);
            throw new IllegalStateException("mqseal: " + why);
        }
    }

    private static boolean isScheduled(Message message) throws IOException {
        return message.getProperty(ScheduledMessage.AMQ_SCHEDULED_DELAY) != null
                || message.getProperty(ScheduledMessage.AMQ_SCHEDULED_PERIOD) != null
                || message.getProperty(ScheduledMessage.AMQ_SCHEDULED_CRON) != null;
    }

    private Identity identity(ConnectionContext context) {
        if (context.getSecurityContext() != null && context.getSecurityContext().isBrokerContext()) {
            return broker;
        }
        Identity who = clients.get(context);
        if (who == null || who.security != context.getSecurityContext()) {
            who = new Identity(core, context);
            // Only a connection's own context is seen to go away.
            if (context.getConnectionState() != null && context.getConnection() != null) {
                clients.put(context, who);
            }
        }
        return who;
    }
}
