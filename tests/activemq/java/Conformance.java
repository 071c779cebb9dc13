import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import javax.jms.BytesMessage;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.command.ActiveMQDestination;

/**
 * The steps of the conformance suite, which passes whole messages. One is written as {@code text}
 * or {@code bytes}, its body in hex, and properties such as {@code amount:Integer:5,x:String:6869},
 * with a | between the three. A string is in hex too.
 */
final class Conformance {
    private static final HexFormat HEX = HexFormat.of();
    private static final long PATIENCE = 10_000;
    /** The connection that made each temporary queue. */
    private static final Map<String, Link> OWNERS = new HashMap<>();

    private Conformance() {}

    /** Gives the message's id. */
    static List<String> putWhole(String who, String to, String written) throws JMSException {
        try (Link link = new Link(who)) {
            Message message = parse(link, written);
            link.send(to, message);
            return List.of(message.getJMSMessageID());
        }
    }

    /** If the broker drops the connection, "dropped" follows the messages that came before that. */
    static List<String> getWhole(String who, String from, String selector, String count) throws JMSException {
        List<String> all = new ArrayList<>();
        try (Link link = new Link(who)) {
            take(link.consumer(from, selector), Integer.parseInt(count), all);
        } catch (JMSException failed) {
            if (!(failed.getCause() instanceof IOException)) {
                throw failed;
            }
            all.add("dropped");
        }
        return all;
    }

    static List<String> browseWhole(String who, String queue, String selector) throws JMSException {
        try (Link link = new Link(who)) {
            return write(Verbs.browsed(link, queue, selector));
        }
    }

    /** Rolls a message back until the broker gives up on it. */
    static void rejectUntilDead(String who, String queue) throws JMSException {
        try (Link link = new Link(who, "", Session.SESSION_TRANSACTED)) {
            MessageConsumer consumer = link.consumer(queue, "");
            for (int i = 0; i <= link.connection.getRedeliveryPolicy().getMaximumRedeliveries(); i++) {
                consumer.receive(PATIENCE);
                link.session.rollback();
            }
        }
    }

    /** Sends a request, and gives the name of the temporary queue for its replies. */
    static List<String> putRequest(String who, String to, String written) throws JMSException {
        Link link = new Link(who);
        ActiveMQDestination replies = (ActiveMQDestination) link.session.createTemporaryQueue();
        OWNERS.put(replies.getQualifiedName(), link);
        Message request = parse(link, written);
        request.setJMSReplyTo(replies);
        link.send(to, request);
        return List.of(replies.getQualifiedName());
    }

    /** Reads a temporary queue as its owner, who then disconnects. */
    static List<String> getReplies(String queue, String count) throws JMSException {
        List<String> all = new ArrayList<>();
        try (Link link = OWNERS.remove(queue)) {
            take(link.consumer(queue, ""), Integer.parseInt(count), all);
        }
        return all;
    }

    /** Adds {@code count} messages to {@code all}, and then any more that come at once. */
    private static void take(MessageConsumer consumer, int count, List<String> all) throws JMSException {
        for (Message next; (next = consumer.receive(all.size() < count ? PATIENCE : Link.GLANCE)) != null; ) {
            all.addAll(write(List.of(next)));
        }
    }

    private static Message parse(Link link, String written) throws JMSException {
        String[] parts = written.split("\\|", -1);
        Message message;
        if (parts[0].equals("text")) {
            message = link.session.createTextMessage(new String(HEX.parseHex(parts[1]), UTF_8));
        } else {
            BytesMessage bytes = link.session.createBytesMessage();
            bytes.writeBytes(HEX.parseHex(parts[1]));
            message = bytes;
        }
        for (String property : parts[2].isEmpty() ? new String[0] : parts[2].split(",")) {
            String[] fields = property.split(":", 3);
            message.setObjectProperty(fields[0], switch (fields[1]) {
                case "Boolean" -> Boolean.valueOf(fields[2]);
                case "Integer" -> Integer.valueOf(fields[2]);
                case "Long" -> Long.valueOf(fields[2]);
                case "Double" -> Double.valueOf(fields[2]);
                default -> new String(HEX.parseHex(fields[2]), UTF_8);
            });
        }
        return message;
    }

    /** Each message as above, then a | and the headers that do not differ between two sends. */
    private static List<String> write(List<Message> messages) throws JMSException {
        List<String> all = new ArrayList<>();
        for (Message message : messages) {
            List<String> properties = new ArrayList<>();
            Enumeration<?> names = message.getPropertyNames();
            for (Object name : Collections.list(names)) {
                Object value = message.getObjectProperty((String) name);
                Object shown = value instanceof String text ? HEX.formatHex(text.getBytes(UTF_8)) : value;
                properties.add(name + ":" + value.getClass().getSimpleName() + ":" + shown);
            }
            String body = message instanceof TextMessage text
                    ? "text|" + HEX.formatHex(text.getText().getBytes(UTF_8))
                    : "bytes|" + Verbs.hex((BytesMessage) message);
            List<Object> headers = List.of(
                    "" + message.getJMSType(), "" + message.getJMSCorrelationID(), "" + message.getJMSReplyTo(),
                    message.getJMSPriority(), message.getJMSDeliveryMode(), message.getJMSExpiration(),
                    message.getJMSRedelivered());
            all.add(body + "|" + String.join(",", properties) + "|" + headers);
        }
        return all;
    }
}
