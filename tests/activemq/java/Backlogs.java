import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQMessageConsumer;

/** Messages for each part of a broker's store. */
final class Backlogs {
    private static final Map<String, Link> OPEN = new HashMap<>();

    private Backlogs() {}

    /** Takes some messages and sends one, in a transaction that stays open. */
    static void begin(String name, String who, String from, String count, String to) throws JMSException {
        Link link = new Link(who + "?jms.prefetchPolicy.all=0&jms.alwaysSyncSend=true", "", Session.SESSION_TRANSACTED);
        OPEN.put(name, link);
        MessageConsumer consumer = link.consumer(from, "");
        for (int i = 0; i < Integer.parseInt(count); i++) {
            consumer.receive();
        }
        // Or the acknowledgements would reach the store only with the commit.
        ((ActiveMQMessageConsumer) consumer).acknowledge();
        link.send(to, link.text("BODY-" + name, ""));
    }

    static void commit(String name) throws JMSException {
        try (Link link = OPEN.remove(name)) {
            link.session.commit();
        }
    }

    /** They reach the temp store once the queue's memory is full. */
    static void sendTransient(String who, String to, String body, String count) throws JMSException {
        try (Link link = new Link(who + "?jms.alwaysSyncSend=true")) {
            MessageProducer producer = link.session.createProducer(Link.named(to));
            producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
            for (int i = 0; i < Integer.parseInt(count); i++) {
                producer.send(link.text(body, ""));
            }
        }
    }

    /** Sends, and takes as many, in one transaction that is rolled back. */
    static void rollBack(String who, String queue, String body, String count) throws JMSException {
        try (Link link = new Link(who + "?jms.prefetchPolicy.all=0", "", Session.SESSION_TRANSACTED)) {
            MessageConsumer consumer = link.consumer(queue, "");
            for (int i = 0; i < Integer.parseInt(count); i++) {
                link.send(queue, link.text(body, ""));
                consumer.receive();
            }
            link.session.rollback();
        }
    }

    /** Numbered messages of several types and priorities, a thousand in each transaction. */
    static void sendMany(String who, String to, String body, String count) throws JMSException {
        try (Link link = new Link(who, "", Session.SESSION_TRANSACTED)) {
            for (int i = 0; i < Integer.parseInt(count); i++) {
                Message message = link.text(body + i, "n=" + i);
                if (i % 5 == 4) {
                    BytesMessage bytes = link.session.createBytesMessage();
                    bytes.writeUTF(body + i);
                    message = bytes;
                }
                message.setJMSCorrelationID("c" + i);
                link.send(to, message, DeliveryMode.PERSISTENT, 4 + i % 2, i % 3 * 86_400_000L);
                if (i % 1000 == 999) {
                    link.session.commit();
                }
            }
            link.session.commit();
        }
    }

    /** All that an application can tell of each message, which is browsed or else taken. */
    static List<String> describe(String who, String queue, String taken) throws JMSException {
        try (Link link = new Link(who, "", Session.DUPS_OK_ACKNOWLEDGE)) {
            int count = Integer.parseInt(taken);
            List<String> all = new ArrayList<>();
            for (Message it : count == 0 ? Verbs.browsed(link, queue, "") : Link.take(link.consumer(queue, ""), count)) {
                all.add(List.of(
                        it.getJMSMessageID(), it.getJMSTimestamp(), it.getJMSExpiration(), it.getJMSPriority(),
                        "" + it.getJMSCorrelationID(), it.getIntProperty("JMSXDeliveryCount"), "" + it.getStringProperty("n"),
                        Collections.list((Enumeration<?>) it.getPropertyNames()).size(), Verbs.bodies(List.of(it))).toString());
            }
            return all;
        }
    }

    /** Rolls the first message back until it is a dead letter. */
    static void poison(String who, String queue) throws JMSException {
        try (Link link = new Link(who, "", Session.SESSION_TRANSACTED)) {
            MessageConsumer consumer = link.consumer(queue, "");
            for (long wait = Link.PATIENCE; consumer.receive(wait) != null; wait = 4 * Link.GLANCE) {
                link.session.rollback();
            }
        }
    }

    /** Takes just so many, in one transaction. */
    static void take(String who, String queue, String count) throws JMSException {
        try (Link link = new Link(who + "?jms.prefetchPolicy.all=0", "", Session.SESSION_TRANSACTED)) {
            MessageConsumer consumer = link.consumer(queue, "");
            for (int i = 0; i < Integer.parseInt(count); i++) {
                consumer.receive();
            }
            link.session.commit();
        }
    }
}
