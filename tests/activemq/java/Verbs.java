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
import javax.jms.Topic;

/** Single steps, from which the tests build their stories. */
final class Verbs {
    private static final Map<String, Link> LINKS = new HashMap<>();
    private static final Map<String, MessageConsumer> CONSUMERS = new HashMap<>();

    private Verbs() {}

    /** A # in the body or the properties becomes the message's number. */
    static void send(String who, String to, String body, String properties, String count) throws JMSException {
        try (Link link = new Link(who)) {
            for (int i = 0; i < Integer.parseInt(count); i++) {
                link.send(to, link.text(body.replace("#", "" + i), properties.replace("#", "" + i)));
            }
        }
    }

    static void sendBytes(String who, String to, String hex, String count) throws JMSException {
        try (Link link = new Link(who)) {
            for (int i = 0; i < Integer.parseInt(count); i++) {
                BytesMessage message = link.session.createBytesMessage();
                message.writeBytes(HexFormat.of().parseHex(hex));
                link.send(to, message);
            }
        }
    }

    /** With a subscription's name, it is durable. */
    static void open(String name, String who, String from, String selector, String durable) throws JMSException {
        Link link = new Link(who, durable, Session.AUTO_ACKNOWLEDGE);
        try {
            CONSUMERS.put(name, durable.isEmpty()
                    ? link.consumer(from, selector)
                    : link.session.createDurableSubscriber((Topic) Link.named(from), durable, selector, false));
        } catch (JMSException refused) {
            link.close();
            throw refused;
        }
        LINKS.put(name, link);
    }

    static List<String> next(String name, String count) throws JMSException {
        return bodies(Link.take(CONSUMERS.get(name), Integer.parseInt(count)));
    }

    static void close(String name) throws JMSException {
        CONSUMERS.remove(name);
        LINKS.remove(name).close();
    }

    static List<String> browse(String who, String queue, String selector) throws JMSException {
        try (Link link = new Link(who)) {
            return bodies(browsed(link, queue, selector));
        }
    }

    static List<Message> browsed(Link link, String queue, String selector) throws JMSException {
        Enumeration<?> all = link.session.createBrowser(link.session.createQueue(queue), selector).getEnumeration();
        List<Message> messages = new ArrayList<>();
        Collections.list(all).forEach(message -> messages.add((Message) message));
        return messages;
    }

    /** A property of each message on a queue. */
    static List<String> property(String who, String queue, String name) throws JMSException {
        try (Link link = new Link(who)) {
            List<String> values = new ArrayList<>();
            for (Message message : browsed(link, queue, "")) {
                values.add(message.getStringProperty(name));
            }
            return values;
        }
    }

    /** Moves messages as a dead-letter tool would, in one transaction. */
    static void move(String who, String from, String to, String count) throws JMSException {
        try (Link link = new Link(who, "", Session.SESSION_TRANSACTED)) {
            for (Message message : Link.take(link.consumer(from, ""), Integer.parseInt(count))) {
                link.send(to, message);
            }
            link.session.commit();
        }
    }

    /** Text as it is, and bytes in hex. */
    static List<String> bodies(List<Message> messages) throws JMSException {
        List<String> all = new ArrayList<>();
        for (Message message : messages) {
            all.add(message instanceof TextMessage ? ((TextMessage) message).getText() : hex((BytesMessage) message));
        }
        return all;
    }

    static String hex(BytesMessage message) throws JMSException {
        byte[] bytes = new byte[(int) message.getBodyLength()];
        message.readBytes(bytes);
        return HexFormat.of().formatHex(bytes);
    }
}
