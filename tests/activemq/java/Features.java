import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.TextMessage;
import javax.jms.Topic;
import org.apache.activemq.command.ActiveMQMessage;

/**
 * A scenario for each kind of broker feature, on one destination. Each gives the numbers of the
 * messages that came, a bar, and all that a client can see of them.
 */
final class Features implements AutoCloseable {
    /** The number of the message that ends a stream, so that nothing waits for silence. */
    private static final int LAST = 99;
    private static final Set<String> VARYING = Set.of("scheduledJobId", "dlqDeliveryFailureCause", "originalExpiration");

    private final String who;
    private final String to;
    private final String name;
    private final String secret;
    private final Link link;
    private final List<String> numbers = new ArrayList<>();
    private final List<String> details = new ArrayList<>();

    private Features(String who, String to) throws JMSException {
        this.who = who;
        this.to = to;
        name = Link.named(to).getPhysicalName();
        secret = "SECRET-" + name;
        link = new Link(who, name, Session.AUTO_ACKNOWLEDGE);
    }

    /** Runs several at once. They are given as {@code scenario destination}, between commas. */
    static List<String> run(String who, String scenarios) throws InterruptedException {
        ExecutorService pool = Executors.newFixedThreadPool(8);
        ReadWriteLock turns = new ReentrantReadWriteLock();
        List<Future<String>> running = new ArrayList<>();
        for (String scenario : scenarios.split(",")) {
            String[] words = scenario.split(" ");
            running.add(pool.submit(() -> {
                // The broker cannot list subscriptions while they come and go.
                Lock turn = words[0].equals("listed") ? turns.writeLock() : turns.readLock();
                turn.lock();
                try (Features features = new Features(who, words[1])) {
                    Features.class.getDeclaredMethod(words[0]).invoke(features);
                    return String.join(" ", features.numbers) + "|" + features.details;
                } finally {
                    turn.unlock();
                }
            }));
        }
        pool.shutdown();
        List<String> seen = new ArrayList<>();
        for (Future<String> one : running) {
            try {
                seen.add(one.get());
            } catch (ExecutionException thrown) {
                seen.add("threw " + thrown.getCause() + " " + thrown.getCause().getCause());
            }
        }
        return seen;
    }

    /** What a durable subscriber gets, who leaves without acknowledging it. */
    static List<String> unacknowledged(String who, String topic, String selector, String count) throws JMSException {
        try (Link link = new Link(who, "looker", Session.CLIENT_ACKNOWLEDGE)) {
            MessageConsumer consumer = link.session.createDurableSubscriber((Topic) Link.named(topic), "looker", selector, false);
            return Verbs.bodies(Link.take(consumer, Integer.parseInt(count)));
        }
    }

    void queue() throws JMSException {
        sendSome(4);
        MessageConsumer some = link.consumer(to, "n >= 2 AND n < 4 AND " + hasSecret());
        note(some.receive(Link.PATIENCE));
        note(some.receive(Link.PATIENCE));
        some.close();
        MessageConsumer rest = link.consumer(to, "");
        note(rest.receive(Link.PATIENCE));
        note(rest.receive(Link.PATIENCE));
    }

    void topic() throws JMSException {
        List<MessageConsumer> both = List.of(link.consumer(to, odd()), link.consumer(to, ""));
        sendSome(4);
        end(to);
        for (MessageConsumer consumer : both) {
            drain(consumer);
        }
    }

    /** Leaves a backlog for {@link #resume}. */
    void leave() throws JMSException {
        durableSubscriber().close();
        sendSome(4);
        end(to);
    }

    void resume() throws JMSException {
        drain(durableSubscriber());
    }

    void durable() throws JMSException {
        leave();
        resume();
    }

    void late() throws JMSException {
        sendSome(6);
        recover();
    }

    void retained() throws JMSException {
        send(1, "ActiveMQ.Retain=true");
        send(3, "");
        recover();
    }

    /** A subscriber who reads nothing until all is sent. Message 1 has a key of its own, and a high priority. */
    void behind() throws Exception {
        MessageConsumer slow = link.consumer(to + "?consumer.prefetchSize=1", "");
        for (int n : new int[] {0, 1, 2, 3, 4, 5, LAST}) {
            Message message = message(n, "key=" + (n == 1 || n == LAST ? n : 0));
            link.send(to, message, DeliveryMode.PERSISTENT, n == 1 || n == LAST ? 9 : 4, 0);
            // An eviction strategy may tell the later of two by its timestamp.
            Thread.sleep(2);
        }
        drain(slow);
    }

    void groups() throws JMSException {
        MessageConsumer owner = link.consumer(to, "");
        send(0, "JMSXGroupID=g");
        note(owner.receive(Link.PATIENCE));
        link.consumer(to, "");
        for (int n : new int[] {1, 2, LAST}) {
            send(n, "JMSXGroupID=g");
        }
        drain(owner);
    }

    void aborted() throws Exception {
        MessageConsumer idle = link.consumer(to + "?consumer.prefetchSize=2", "");
        sendSome(8);
        try {
            for (long waited = 0; waited < Link.PATIENCE; waited += 20) {
                idle.getMessageSelector();
                Thread.sleep(20);
            }
        } catch (javax.jms.IllegalStateException closed) {
            numbers.add("aborted");
        }
    }

    void poison() throws JMSException {
        poisonInto("DEAD." + name);
    }

    void poisonByDefault() throws JMSException {
        poisonInto("ActiveMQ.DLQ");
    }

    void redelivered() throws JMSException {
        send(1, "");
        try (Link failing = new Link(who, "", Session.SESSION_TRANSACTED)) {
            note(reject(failing).receive(Link.PATIENCE));
            failing.session.commit();
        }
    }

    void expired() throws JMSException {
        link.send(to, message(1, ""), DeliveryMode.NON_PERSISTENT, 4, 1);
        note(link.consumer("DEAD." + name, hasSecret()).receive(Link.PATIENCE));
    }

    void stamped() throws JMSException {
        send(1, "");
        Message message = link.consumer(to, "").receive(Link.PATIENCE);
        note(message);
        numbers.add("lives " + (message.getJMSExpiration() - message.getJMSTimestamp()));
    }

    void forced() throws JMSException {
        link.send(to, message(1, ""), DeliveryMode.NON_PERSISTENT, 4, 0);
        Message message = link.consumer(to, "").receive(Link.PATIENCE);
        note(message);
        numbers.add("mode " + message.getJMSDeliveryMode());
    }

    void slashes() throws JMSException {
        link.send(name.replace('.', '/'), link.text("RENAMED-" + name, "n=1"));
        end(to);
        drain(link.consumer(to, ""));
    }

    void path() throws JMSException {
        send(1, "BrokerPath=earlier");
        numbers.add(link.consumer(to, "").receive(Link.PATIENCE).getStringProperty("BrokerPath"));
    }

    void addressed() throws JMSException {
        MessageConsumer consumer = link.consumer(to, "");
        send(1, "PTP_CLIENTID=" + name);
        send(2, "PTP_CLIENTID=another");
        end(to);
        drain(consumer);
    }

    void barred() throws JMSException {
        MessageConsumer consumer = link.consumer(to, "");
        send(1, "");
        send(2, "barred=yes");
        end(to);
        drain(consumer);
    }

    void mirrored() throws JMSException {
        MessageConsumer mirror = link.consumer("topic://Mirror." + name, "");
        send(1, "");
        note(mirror.receive(Link.PATIENCE));
        note(link.consumer(to, "").receive(Link.PATIENCE));
    }

    void delivered() throws JMSException {
        advised("MessageDelivered.Queue.");
    }

    void consumed() throws JMSException {
        advised("MessageConsumed.Queue.");
    }

    void discarded() throws Exception {
        MessageConsumer advisories = advisories("MessageDiscarded.Topic.");
        behind();
        noteInside(advisories);
    }

    void unheard() throws JMSException {
        MessageConsumer advisories = advisories("NoConsumer.Topic.");
        link.send(to, message(1, ""), DeliveryMode.NON_PERSISTENT, 4, 0);
        link.send("topic://ActiveMQ.Advisory.NoConsumer.Topic." + name, link.text("end", "n=" + LAST));
        drain(advisories);
    }

    void counted() throws JMSException {
        sendSome(3);
        MapMessage counts = (MapMessage) statistics("Destination." + name).receive(Link.PATIENCE);
        numbers.add(counts.getLong("enqueueCount") + " " + counts.getLong("size"));
    }

    void listed() throws JMSException {
        link.consumer(to, odd());
        MessageConsumer replies = statistics("Subscription");
        for (Message reply; (reply = replies.receive(Link.PATIENCE)) != null; ) {
            if (name.equals(((MapMessage) reply).getString("destinationName"))) {
                numbers.add(odd().equals(((MapMessage) reply).getString("selector")) ? "own" : "another");
                return;
            }
        }
    }

    private MessageConsumer statistics(String of) throws JMSException {
        TemporaryQueue replies = link.session.createTemporaryQueue();
        Message request = link.session.createMessage();
        request.setJMSReplyTo(replies);
        link.send("ActiveMQ.Statistics." + of, request);
        return link.session.createConsumer(replies);
    }

    private MessageConsumer advisories(String kind) throws JMSException {
        return link.consumer("topic://ActiveMQ.Advisory." + kind + name, "");
    }

    private void advised(String kind) throws JMSException {
        MessageConsumer advisories = advisories(kind);
        send(1, "");
        note(link.consumer(to, "").receive(Link.PATIENCE));
        noteInside(advisories);
    }

    private void noteInside(MessageConsumer advisories) throws JMSException {
        note((Message) ((ActiveMQMessage) advisories.receive(Link.PATIENCE)).getDataStructure());
    }

    private void poisonInto(String deadLetters) throws JMSException {
        send(1, "");
        try (Link failing = new Link(who, "", Session.SESSION_TRANSACTED)) {
            reject(failing);
            // On the same connection, so that it follows the dead letter.
            failing.send(deadLetters, failing.text("end", "n=" + LAST + ",of=" + name));
            failing.session.commit();
        }
        drain(link.consumer(deadLetters, "of = '" + name + "'"));
    }

    private MessageConsumer reject(Link failing) throws JMSException {
        MessageConsumer consumer = failing.consumer(to, "");
        for (int attempt = 0; attempt < 3; attempt++) {
            consumer.receive(Link.PATIENCE);
            failing.session.rollback();
        }
        return consumer;
    }

    private void recover() throws JMSException {
        MessageConsumer consumer = link.consumer(to + "?consumer.retroactive=true", "n % 2 = 1");
        end(to);
        drain(consumer);
    }

    private MessageConsumer durableSubscriber() throws JMSException {
        return link.session.createDurableSubscriber((Topic) Link.named(to), "durable", odd(), false);
    }

    private String hasSecret() {
        return "secret = '" + secret + "'";
    }

    private String odd() {
        return "n % 2 = 1 AND " + hasSecret();
    }

    private Message message(int n, String more) throws JMSException {
        Message message = link.text(secret, "n=" + n + ",of=" + name + ",secret=" + secret + (more.isEmpty() ? "" : "," + more));
        message.setJMSCorrelationID(secret);
        message.setJMSType(secret);
        return message;
    }

    private void send(int n, String more) throws JMSException {
        link.send(to, message(n, more));
    }

    private void sendSome(int count) throws JMSException {
        for (int n = 0; n < count; n++) {
            link.send(to, message(n, ""), DeliveryMode.PERSISTENT, n, 0);
        }
    }

    private void end(String where) throws JMSException {
        link.send(where, message(LAST, ""), DeliveryMode.PERSISTENT, 0, 0);
    }

    private void drain(MessageConsumer consumer) throws JMSException {
        Message message;
        do {
            message = consumer.receive(Link.PATIENCE);
            note(message);
        } while (message != null && !Integer.valueOf(LAST).equals(message.getObjectProperty("n")));
    }

    private void note(Message message) throws JMSException {
        if (message == null) {
            numbers.add("nothing");
            return;
        }
        Map<String, Object> properties = new TreeMap<>();
        for (Object key : Collections.list((Enumeration<?>) message.getPropertyNames())) {
            if (!key.toString().startsWith("originBroker")) {
                properties.put(key.toString(), VARYING.contains(key) ? "set" : message.getObjectProperty(key.toString()));
            }
        }
        numbers.add(String.valueOf(properties.getOrDefault("n", "sealed")));
        details.add(String.join(" ", message instanceof TextMessage ? ((TextMessage) message).getText() : "bytes",
                properties.toString(), message.getJMSCorrelationID(), message.getJMSType(), "" + message.getJMSDestination(),
                "" + message.getJMSPriority(), "" + message.getJMSDeliveryMode(), message.getStringProperty("JMSXGroupID"),
                message.getStringProperty("JMSXGroupFirstForConsumer"), message.getStringProperty("JMSXUserID")));
    }

    @Override
    public void close() throws JMSException {
        link.close();
    }
}
