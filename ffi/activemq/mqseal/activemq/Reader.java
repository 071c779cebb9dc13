package mqseal.activemq;

import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessagePull;
import org.apache.activemq.filter.MessageEvaluationContext;

/** One consumer or browser: which messages it is offered, and under which rule it reads each. */
final class Reader {
    final ConnectionContext context;
    final ConsumerInfo info;
    final Identity who;
    final Call.Verb verb;
    final String selectorText;
    final Selector selector;
    final Gate gate = new Gate() {
        @Override
        boolean offers(MessageEvaluationContext stored, Message message, ActiveMQDestination destination)
                throws IOException {
            return isOffered(stored, message, destination);
        }
    };
    /** It reads, or has read, messages under some rule. */
    volatile boolean guarded;
    /** It may open all that its rules cover, so that what its selector passes over tells it nothing. */
    boolean opensAll = true;
    volatile MessagePull lastPull;

    private final Core core;
    private final Temporaries temporaries;
    /** It passed over a message that it may get later. */
    private final AtomicBoolean waiting = new AtomicBoolean();

    Reader(Core core, Temporaries temporaries, ConnectionContext context, ConsumerInfo info) throws Exception {
        this.core = core;
        this.temporaries = temporaries;
        this.context = context;
        this.info = info;
        who = new Identity(core, context);
        verb = info.isBrowser() ? Call.Verb.BROWSE : Call.Verb.GET;
        selectorText = info.getSelector();
        selector = Selector.parse(selectorText);
    }

    boolean takeWaiting() {
        return waiting.getAndSet(false);
    }

    Access access(ActiveMQDestination destination) {
        return who.access(verb, destination);
    }

    /** Whether no rule has anything to say about it. */
    static boolean isOtherTraffic(Access access, Message message) {
        return access.rule == null && access.permitted && !Messages.looksSealed(message);
    }

    /** Where a message counts as being from, if that is not where it is. */
    ActiveMQDestination source(Message message, ActiveMQDestination destination) throws IOException {
        if (destination.isTemporary()) {
            return temporaries.source(destination);
        } else if (isDeadLetter(message, destination)) {
            return null;
        } else if (!destination.equals(message.getDestination())) {
            return message.getDestination();
        }
        ActiveMQDestination original = message.getOriginalDestination();
        return original == null || original.isComposite() ? null : original;
    }

    /** The call for one message. */
    Call call(Access access, Message message, ActiveMQDestination destination) throws IOException {
        int flags = Messages.isBytes(message) ? Call.BYTES : 0;
        if (access.rule != null) {
            return access.call.with(flags);
        }
        ActiveMQDestination source = source(message, destination);
        if (destination.isTemporary()) {
            flags |= temporaries.isOwner(destination, who) ? Call.OWNER : Call.CARRIED;
        } else if (isDeadLetter(message, destination)) {
            flags |= Call.DEAD_LETTER;
        } else if (source != null) {
            flags |= Call.CARRIED;
        }
        return (source == null ? access.call : new Call(who, verb, destination, source)).with(flags);
    }

    Reply read(Core.Op op, Call call, Message message) throws IOException {
        return read(core, op, call, message);
    }

    static Reply read(Core core, Core.Op op, Call call, Message message) throws IOException {
        return core.perform(
                op, call, Messages.properties(message),
                Messages.looksSealed(message) ? message.getContent() : null,
                message.getCorrelationId(), message.getType());
    }

    /** The reply to a request that this reader was given is sealed as the request was. */
    void bindReplies(Access access, Message request, ActiveMQDestination destination) throws IOException {
        if (request.getReplyTo() != null) {
            ActiveMQDestination source = access.rule == null ? source(request, destination) : destination;
            if (source != null && access(source).rule != null) {
                temporaries.bind(request.getReplyTo(), source, null);
            }
        }
    }

    private boolean isOffered(MessageEvaluationContext stored, Message message, ActiveMQDestination destination)
            throws IOException {
        Access access = access(destination);
        if (isOtherTraffic(access, message)) {
            return selector.matchesStored(stored);
        }
        if (access.permitted && access.rule != null && !access.mover && !access.bounded && selector.canUse(message)) {
            Access sealer = ((Carrier) message).sealedUnder;
            if (sealer.epoch == access.epoch && access.rule.equals(sealer.rule)) {
                return selector.matchesFresh((Carrier) message, destination);
            }
        }
        Call call = call(access, message, destination);
        Reply reply = read(selector.peek, call, message);
        switch (reply.status) {
            case DONE:
                return selector.takesAll() || selector.matchesOpened(Head.open(message, reply), destination);
            case UNCHANGED:
                if (!Messages.looksSealed(message)) {
                    return selector.matchesOpened(message, destination);
                }
                // A mover's selector must not probe what is sealed. The far broker applies a bridge's.
                return info.isNetworkSubscription() || selector.matchesStored(stored);
            case QUARANTINE:
                return true;
            case HIDDEN:
                return false;
            default:
                if (access.firstRefusal()) {
                    core.report(call, null, "refused", reply.text());
                }
                boolean later = reply.status != Reply.Status.NOT_ALLOWED;
                waiting.compareAndSet(false, later);
                // A topic keeps nothing for later, so its dispatch must find the message a place.
                return later && destination.isTopic();
        }
    }

    private static boolean isDeadLetter(Message message, ActiveMQDestination destination) throws IOException {
        return destination.getPhysicalName().contains("DLQ")
                || message.getProperty("dlqDeliveryFailureCause") != null;
    }
}
