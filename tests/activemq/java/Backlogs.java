import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;

/** Messages for each part of a broker's store. */
final class Backlogs {
    private Backlogs() {}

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
