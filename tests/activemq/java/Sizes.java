import java.lang.reflect.Field;
import java.util.List;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.usage.MemoryUsage;

/** Traffic that presses on the broker's memory, and on a producer's window. */
final class Sizes {
    private static final String WINDOW = "?jms.producerWindowSize=65536";
    private static final String VALUE = "v".repeat(2000);

    private Sizes() {}

    /** Sends messages with large properties while nobody reads, and returns how many then arrive whole. */
    static List<Integer> backlog(String who, String queue, String count) throws JMSException {
        try (Link link = new Link(who + "?jms.alwaysSyncSend=true&jms.sendTimeout=60000&jms.prefetchPolicy.all=50")) {
            int all = Integer.parseInt(count);
            for (int i = 0; i < all; i++) {
                Message message = link.text("" + i, "");
                for (int property = 0; property < 8; property++) {
                    message.setStringProperty("p" + property, VALUE);
                }
                link.send(queue, message, DeliveryMode.NON_PERSISTENT, 4, 0);
            }
            MessageConsumer consumer = link.consumer(queue, "");
            int whole = 0;
            for (Message next; whole < all && (next = consumer.receive(Link.PATIENCE)) != null; whole++) {
                if (!VALUE.equals(next.getStringProperty("p7"))) {
                    break;
                }
            }
            return List.of(whole);
        }
    }

    /** How much of its window a producer has in use once the broker has taken 20 messages. */
    static List<Long> credit(String who, String to) throws Exception {
        try (Link link = new Link(who + WINDOW)) {
            MessageProducer producer = producer(link, to);
            for (int i = 0; i < 20; i++) {
                producer.send(link.text("body".repeat(i), "amount=" + i));
            }
            awaitCredit(link);
            return List.of(window(producer).getUsage());
        }
    }

    /**
     * Fills a queue whose consumer has read some and left. Returns how many more could be sent, and how
     * much of the window is in use once they have been read too.
     */
    static List<Long> fill(String who, String queue) throws Exception {
        try (Link link = new Link(who + WINDOW)) {
            MessageProducer producer = producer(link, queue);
            MessageConsumer consumer = link.consumer(queue, "");
            for (int i = 0; i < 1000; i++) {
                producer.send(link.text("body", "amount=1"));
                consumer.receive(Link.PATIENCE).acknowledge();
            }
            consumer.close();
            long sent = 0;
            for (awaitCredit(link); !window(producer).isFull(); awaitCredit(link)) {
                for (; !window(producer).isFull(); sent++) {
                    producer.send(link.text("body", "amount=1"));
                }
            }
            Link.take(link.consumer(queue, ""), (int) sent);
            // The broker credits a message that waited for room only after it has offered it.
            long deadline = System.currentTimeMillis() + Link.PATIENCE;
            do {
                awaitCredit(link);
            } while (window(producer).getUsage() > 0 && System.currentTimeMillis() < deadline);
            return List.of(sent, window(producer).getUsage());
        }
    }

    private static MessageProducer producer(Link link, String to) throws JMSException {
        MessageProducer producer = link.session.createProducer(Link.named(to));
        producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        return producer;
    }

    /** Credit and messages reach a connection in the order in which the broker gave them. */
    private static void awaitCredit(Link link) throws JMSException {
        MessageConsumer consumer = link.consumer("topic://ECHO", "");
        link.send("topic://ECHO", link.text("", ""));
        consumer.receive(Link.PATIENCE).acknowledge();
        consumer.close();
    }

    private static MemoryUsage window(MessageProducer producer) throws ReflectiveOperationException {
        Field field = ActiveMQMessageProducer.class.getDeclaredField("producerWindow");
        field.setAccessible(true);
        return (MemoryUsage) field.get(producer);
    }
}
