package mqseal.activemq;

import java.util.concurrent.Executor;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ConsumerBrokerExchange;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ConsumerId;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageAck;
import org.apache.activemq.command.MessageDispatch;
import org.slf4j.LoggerFactory;

/**
 * The way out: the last look at a message before it goes to its consumer.
 *
 * <p>A dispatch cannot be called off. One that throws drops the connection, and the message stays.
 * One that is withheld goes out empty, to a consumer that does not exist.
 */
final class Dispatcher {
    private final Core core;
    private final Broker next;
    private final Quarantine quarantine;
    private final Executor later;

    Dispatcher(Core core, Broker next, Quarantine quarantine, Executor later) {
        this.core = core;
        this.next = next;
        this.quarantine = quarantine;
        this.later = later;
    }

    void dispatch(Reader reader, MessageDispatch dispatch) {
        Message message = dispatch.getMessage();
        if (reader == null) {
            if (Messages.looksSealed(message)) {
                withhold(dispatch);
            }
            return;
        }
        ActiveMQDestination destination =
                dispatch.getDestination() == null ? message.getDestination() : dispatch.getDestination();
        Access access = reader.access(destination);
        if (Reader.isOtherTraffic(access, message)) {
            return;
        }
        reader.guarded = true;
        try {
            if (!deliver(reader, access, dispatch, destination)) {
                drop(reader, dispatch);
            }
        } catch (Exception failure) {
            core.forgetAnswers();
            String cause = failure instanceof IllegalStateException ? failure.getMessage() : failure.getClass().getName();
            throw new IllegalStateException("mqseal: a message stays where it is: " + cause);
        }
    }

    /** False if the consumer is not to have the message, and nobody needs it to stay. */
    private boolean deliver(Reader reader, Access access, MessageDispatch dispatch, ActiveMQDestination destination)
            throws Exception {
        Message message = dispatch.getMessage();
        Call call = reader.call(access, message, destination);
        boolean durable = reader.info.isDurable();
        // A durable subscription keeps what it could not judge when the message arrived.
        if (durable && !reader.selector.takesAll() && !isWanted(reader, access, call, message, destination)) {
            return false;
        }
        Reply reply = reader.read(Core.Op.DELIVER, call, message);
        if (reply.status == Reply.Status.DONE) {
            dispatch.setMessage(Head.open(message, reply));
        }
        if (reply.status == Reply.Status.DONE || reply.status == Reply.Status.UNCHANGED) {
            reader.bindReplies(access, message, destination);
            return true;
        }
        String[] parts = reply.text().split("\0", 2);
        String why = reply.status == Reply.Status.HIDDEN ? "it is outside the reader's boundary" : parts[parts.length - 1];
        boolean browses = reader.verb == Call.Verb.BROWSE;
        if (reply.status == Reply.Status.QUARANTINE && !browses) {
            quarantine.take(call, message, destination, parts[0], why);
            return false;
        } else if (reply.status == Reply.Status.HIDDEN && destination.isTopic()) {
            return false;
        }
        core.report(call, null, "refused", why);
        if (browses) {
            return false;
        } else if (reply.status == Reply.Status.NOT_ALLOWED && destination.isTopic()) {
            // A subscriber who has lost access keeps the backlog. One who did not ask for the covered
            // topic by name may never have had access, and the copy is nobody else's.
            if (!durable || access.rule == null || reader.info.getDestination().isPattern()) {
                return false;
            }
        } else if (destination.isTopic() && !durable && access.quarantine != null) {
            quarantine.take(call, message, destination, access.quarantine, why);
            return false;
        }
        throw new IllegalStateException(why);
    }

    private static boolean isWanted(
            Reader reader, Access access, Call call, Message message, ActiveMQDestination destination) throws Exception {
        if (!Messages.looksSealed(message)) {
            return reader.selector.matchesOpened(message, destination);
        }
        Reply reply = reader.read(reader.selector.peek, call, message);
        if (reply.status == Reply.Status.UNCHANGED) {
            // A mover's selector must not probe what is sealed, nor may its backlog be dropped unseen.
            return access.mover || reader.info.isNetworkSubscription() || reader.selector.matchesOpened(message, destination);
        }
        return reply.status != Reply.Status.DONE
                || reader.selector.matchesOpened(Head.open(message, reply), destination);
    }

    /** Acknowledges a message in the consumer's place, before it can acknowledge a later one. */
    private void drop(Reader reader, MessageDispatch dispatch) throws Exception {
        MessageAck ack = new MessageAck(dispatch, MessageAck.INDIVIDUAL_ACK_TYPE, 1);
        ack.setFirstMessageId(ack.getLastMessageId());
        withhold(dispatch);
        if (reader.info.isDispatchAsync()) {
            acknowledge(reader, ack);
            return;
        }
        later.execute(() -> {
            try {
                acknowledge(reader, ack);
            } catch (Exception failure) {
                LoggerFactory.getLogger(MqsealPlugin.class).warn("mqseal: {}", failure.toString());
            }
        });
    }

    private void acknowledge(Reader reader, MessageAck ack) throws Exception {
        ConnectionContext context = reader.context.copy();
        context.setTransaction(null);
        ConsumerBrokerExchange exchange = new ConsumerBrokerExchange();
        exchange.setConnectionContext(context);
        next.acknowledge(exchange, ack);
        // A consumer without prefetch asked for one message, and has not had it.
        if (reader.lastPull != null) {
            next.messagePull(context, reader.lastPull);
        }
    }

    private static void withhold(MessageDispatch dispatch) {
        ConsumerId nobody = new ConsumerId(dispatch.getConsumerId());
        nobody.setValue(Long.MIN_VALUE);
        dispatch.setConsumerId(nobody);
        dispatch.setMessage(null);
    }
}
