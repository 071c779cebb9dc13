package mqseal.activemq;

import java.util.concurrent.Executor;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ConsumerBrokerExchange;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ConsumerId;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageAck;
import org.apache.activemq.command.MessageDispatch;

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
        Session session = reader.session(destination);
        if (Reader.isOtherTraffic(session, message)) {
            return;
        }
        reader.guarded = true;
        try {
            if (!deliver(reader, session, dispatch, destination)) {
                drop(reader, dispatch);
            }
        } catch (Exception failure) {
            core.forgetAnswers();
            String cause = failure instanceof IllegalStateException ? failure.getMessage() : failure.getClass().getName();
            throw new IllegalStateException("mqseal: a message stays where it is: " + cause);
        }
    }

    /** False if the consumer is not to have the message, and nobody needs it to stay. */
    private boolean deliver(Reader reader, Session session, MessageDispatch dispatch, ActiveMQDestination destination)
            throws Exception {
        Message message = dispatch.getMessage();
        // A durable subscription keeps what it could not judge when the message arrived.
        if (reader.info.isDurable() && !reader.selector.takesAll() && !isWanted(reader, session, message, destination)) {
            return false;
        }
        Reply reply = session.perform(Op.DELIVER, reader.request(message, destination));
        switch (reply.status) {
            case DONE:
                dispatch.setMessage(Head.open(message, reply));
                return true;
            case UNCHANGED:
                return true;
            case QUARANTINE:
                quarantine.take(session, message, destination, reply);
                return false;
            default:
                if (reply.status == Status.SKIP && destination.isTopic()) {
                    return false;
                }
                session.refuse(reply);
                if (reply.status == Status.DISCARD || reader.verb == Session.Verb.BROWSE) {
                    return false;
                }
                throw new IllegalStateException(reply.text(Field.CAUSE));
        }
    }

    private static boolean isWanted(
            Reader reader, Session session, Message message, ActiveMQDestination destination) throws Exception {
        if (!Messages.looksSealed(message)) {
            return reader.selector.matchesOpened(message, destination);
        }
        Reply reply = reader.peek(session, message, destination);
        if (reply.status == Status.UNCHANGED) {
            // A mover's selector must not probe what is sealed, nor may its backlog be dropped unseen.
            return session.mover || reader.info.isNetworkSubscription() || reader.selector.matchesOpened(message, destination);
        }
        return reply.status != Status.DONE
                || reader.selector.matchesOpened(Head.open(message, reply), destination);
    }

    /** Acknowledges a message in the consumer's place, before it can acknowledge a later one. */
    private void drop(Reader reader, MessageDispatch dispatch) throws Exception {
        MessageAck ack = new MessageAck(dispatch, MessageAck.INDIVIDUAL_ACK_TYPE, 1) {
            /** A store is given a copy. JDBC would take any other kind for all the subscriber's earlier messages. */
            @Override
            public void copy(MessageAck forStore) {
                super.copy(forStore);
                if (reader.info.isDurable()) {
                    forStore.setAckType(UNMATCHED_ACK_TYPE);
                }
            }
        };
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
                BrokerLog.LOG.warn("mqseal: {}", failure.toString());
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
