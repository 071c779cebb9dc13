import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.TemporaryQueue;
import javax.jms.TextMessage;

/** Many clients at once, each with a new temporary queue for each request. */
final class Requests {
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
