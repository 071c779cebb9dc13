import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.TemporaryQueue;
import javax.jms.TextMessage;
import org.apache.activemq.command.ActiveMQTextMessage;

/** Clients that last: many requesters at once, and producers that stay open. */
final class Requests {
    private static final Map<String, MessageProducer> PRODUCERS = new HashMap<>();

    private Requests() {}

    /** Returns the replies, which are the requests' own texts. A request is sent again if its reply is late. */
    static List<String> exchange(String requester, String server, String queue, String clients, String each) throws Exception {
        ExecutorService pool = Executors.newCachedThreadPool();
        try (Link serving = new Link(server)) {
            serving.consumer(queue, "").setMessageListener(request -> answer(serving, request));
            List<Callable<List<String>>> work = new ArrayList<>();
            for (int i = 0; i < Integer.parseInt(clients); i++) {
                work.add(() -> ask(requester, queue, Integer.parseInt(each)));
            }
            List<String> replies = new ArrayList<>();
            for (Future<List<String>> done : pool.invokeAll(work)) {
                replies.addAll(done.get());
            }
            return replies;
        } finally {
            pool.shutdown();
        }
    }

    /** Makes a producer with a fixed destination, or sends through the one that was made. */
    static void produce(String who, String to, String body) throws JMSException {
        if (!PRODUCERS.containsKey(to)) {
            Link link = new Link(who);
            PRODUCERS.put(to, link.session.createProducer(Link.named(to)));
        }
        TextMessage message = new ActiveMQTextMessage();
        message.setText(body);
        PRODUCERS.get(to).send(message);
    }

    static void expire(String who, String to, String body, String life) throws JMSException {
        try (Link link = new Link(who)) {
            link.send(to, link.text(body, "n=2"), DeliveryMode.PERSISTENT, 4, Long.parseLong(life));
        }
    }

    private static List<String> ask(String who, String queue, int count) throws JMSException {
        List<String> replies = new ArrayList<>();
        try (Link link = new Link(who)) {
            for (int tries = 0; replies.size() < count && tries < count + 10; tries++) {
                TemporaryQueue back = link.session.createTemporaryQueue();
                MessageConsumer consumer = link.session.createConsumer(back);
                Message request = link.text("SECRET", "");
                request.setJMSReplyTo(back);
                link.send(queue, request);
                Message reply = consumer.receive(Link.PATIENCE / 6);
                if (reply != null) {
                    replies.add(reply instanceof TextMessage ? ((TextMessage) reply).getText() : "not text");
                }
                consumer.close();
            }
        }
        return replies;
    }

    private static void answer(Link link, Message request) {
        try {
            link.send(request.getJMSReplyTo(), link.text(((TextMessage) request).getText(), ""));
        } catch (JMSException notYetKnown) {
            // The broker may not have heard of the temporary queue yet, with or without the plugin.
        }
    }
}
