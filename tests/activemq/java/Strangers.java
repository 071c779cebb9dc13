import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.jms.BytesMessage;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ConsumerId;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.DestinationInfo;
import org.apache.activemq.command.MessageDispatch;
import org.apache.activemq.command.SessionInfo;

/** What a user who is allowed nothing can do with the headers and ids that a client chooses. */
final class Strangers {
    private static final String SYNC = "?jms.alwaysSyncSend=true&jms.watchTopicAdvisories=false";

    private Strangers() {}

    /** What comes back of bytes sent to one's own temporary queue, which a request may then name. */
    static List<String> echo(String who, String hex, String asking) throws JMSException {
        try (Link link = new Link(who + SYNC)) {
            Destination own = link.session.createTemporaryQueue();
            link.send(own, bytes(link, hex));
            if (!asking.isEmpty()) {
                ask(link, asking, own);
            }
            link.send(own, link.text("last", ""));
            return Verbs.bodies(Link.take(link.session.createConsumer(own), asking.isEmpty() ? 2 : 1));
        }
    }

    /** Sends bytes that claim to have been forwarded from {@code original}. */
    static void sendAsForwarded(String who, String to, String hex, String original) throws JMSException {
        try (Link link = new Link(who + SYNC)) {
            Message message = bytes(link, hex);
            ((ActiveMQMessage) message).setOriginalDestination(Link.named(original));
            link.send(to, message);
        }
    }

    static void browseSchedule(String who, String replyTo) throws JMSException {
        try (Link link = new Link(who + SYNC)) {
            Message request = link.text("", "AMQ_SCHEDULER_ACTION=BROWSE");
            request.setJMSReplyTo(Link.named(replyTo));
            link.send("topic://ActiveMQ.Scheduler.Management", request);
        }
    }

    /** Subscribes under the id of another's consumer. */
    static void borrowConsumerId(String who, String victim, String queue, String to) throws JMSException {
        try (Link link = new Link(who); Link other = new Link(victim)) {
            ConsumerId id = ((ActiveMQMessageConsumer) other.consumer(queue, "")).getConsumerId();
            ConsumerInfo info = new ConsumerInfo(id);
            info.setDestination(Link.named(to));
            link.connection.syncSendPacket(new SessionInfo(id.getParentId()));
            link.connection.syncSendPacket(info);
        }
    }

    /**
     * Meddles with another's reply queue while the server works: names it in requests of its own,
     * or makes it again. Gives what the owner reads, if the stranger does not.
     */
    static List<String> meddle(String who, String victim, String queue, String how) throws Exception {
        try (Link link = new Link(who + SYNC); Link client = new Link(victim + SYNC); Link server = new Link(victim + SYNC)) {
            ActiveMQDestination replies = (ActiveMQDestination) client.session.createTemporaryQueue();
            ask(client, queue, replies);
            Link.take(server.consumer(queue, ""), 1);
            if (how.equals("remake")) {
                for (byte operation : new byte[] {DestinationInfo.REMOVE_OPERATION_TYPE, DestinationInfo.ADD_OPERATION_TYPE}) {
                    link.connection.syncSendPacket(
                            new DestinationInfo(link.connection.getConnectionInfo().getConnectionId(), operation, replies));
                }
            } else {
                Message forged = bytes(link, "894d515345414c00");
                ((ActiveMQMessage) forged).setOriginalDestination(Link.named("ELSEWHERE"));
                forged.setJMSReplyTo(replies);
                link.send(how, forged);
                Link.take(link.consumer(how, ""), 1);
            }
            server.send(replies, server.text("SECRET reply", ""));
            // Only the client library keeps others away, so the stranger asks the broker itself.
            SessionInfo session = new SessionInfo(link.connection.getConnectionInfo(), 99);
            ConsumerInfo info = new ConsumerInfo(session, 1);
            info.setDestination(replies);
            info.setPrefetchSize(10);
            BlockingQueue<MessageDispatch> taken = new LinkedBlockingQueue<>();
            link.connection.addDispatcher(info.getConsumerId(), taken::add);
            link.connection.syncSendPacket(session);
            try {
                link.connection.syncSendPacket(info);
            } catch (JMSException refused) {
                // From ActiveMQ 5.19 the broker itself keeps other connections away.
                if (refused.toString().contains("mqseal")) {
                    throw refused;
                }
            }
            boolean read = taken.poll(4 * Link.GLANCE, TimeUnit.MILLISECONDS) != null;
            return read ? List.of("the stranger got it") : Verbs.bodies(Link.take(client.session.createConsumer(replies), 1));
        }
    }

    private static void ask(Link link, String queue, Destination replyTo) throws JMSException {
        Message request = link.text("request", "");
        request.setJMSReplyTo(replyTo);
        link.send(queue, request);
    }

    private static Message bytes(Link link, String hex) throws JMSException {
        BytesMessage message = link.session.createBytesMessage();
        message.writeBytes(HexFormat.of().parseHex(hex));
        return message;
    }
}
