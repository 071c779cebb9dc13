package mqseal.activemq;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.Callable;
import javax.management.openmbean.CompositeData;
import javax.management.openmbean.TabularData;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.jmx.OpenTypeSupport;
import org.apache.activemq.broker.jmx.QueueView;
import org.apache.activemq.broker.region.MessageReference;
import org.apache.activemq.broker.region.MessageReferenceFilter;
import org.apache.activemq.broker.region.Queue;
import org.apache.activemq.broker.region.QueueMessageReference;
import org.apache.activemq.broker.region.cursors.PendingList;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;

/** A queue's MBean. The queue still does the work, and each covered message is recorded before its turn. */
final class JmxQueue extends QueueView {
    private interface Choice {
        boolean takes(Message message) throws Exception;
    }

    private interface Operation {
        int on(Choice choice) throws Exception;
    }

    private final Jmx jmx;
    private final Queue queue;
    private final ActiveMQDestination name;

    JmxQueue(Jmx jmx, Queue queue) {
        super(jmx.regions, queue);
        this.jmx = jmx;
        this.queue = queue;
        name = queue.getActiveMQDestination();
    }

    @Override
    public CompositeData[] browse(String selector) {
        return Jmx.unchecked(() -> JmxBrowser.view(jmx, destination, selector).browse(selector));
    }

    @Override
    public TabularData browseAsTable(String selector) {
        return Jmx.unchecked(() -> JmxBrowser.view(jmx, destination, selector).browseAsTable(selector));
    }

    @Override
    public List<Object> browseMessages(String selector) {
        return Jmx.unchecked(() -> JmxBrowser.view(jmx, destination, selector).browseMessages(selector));
    }

    @Override
    public CompositeData getMessage(String id) {
        QueueMessageReference found = queue.getMessage(id);
        Message message = found == null ? null : found.getMessage();
        return message == null ? null : Jmx.unchecked(() -> OpenTypeSupport.convert(JmxBrowser.shown(jmx, name, message)));
    }

    @Override
    public synchronized void purge() throws Exception {
        purging(Long.MAX_VALUE, () -> {
            super.purge();
            return null;
        });
    }

    /** An operation of later brokers. */
    public synchronized void purge(long count) throws Exception {
        QueueView own = new QueueView(broker, queue);
        purging(count, () -> QueueView.class.getMethod("purge", long.class).invoke(own, count));
    }

    /** A purge takes no filter, but it lists each page of messages before it removes them. */
    private void purging(long most, Callable<?> purge) throws Exception {
        Object own = QueueMemory.PAGED_IN.get(queue);
        Thread purger = Thread.currentThread();
        long[] left = {most};
        Class<?>[] type = {PendingList.class};
        QueueMemory.PAGED_IN.set(queue, Proxy.newProxyInstance(type[0].getClassLoader(), type, (proxy, method, arguments) -> {
            Object result = Jmx.invoke(own, method, arguments);
            if (Thread.currentThread() == purger && method.getName().equals("values")) {
                for (Object listed : (Collection<?>) result) {
                    Message message = ((MessageReference) listed).getMessage();
                    if (left[0]-- > 0 && message != null) {
                        jmx.record(Session.Verb.GET, name, message, "purged");
                    }
                }
            }
            return result;
        }));
        try {
            purge.call();
        } catch (InvocationTargetException thrown) {
            throw thrown.getCause() instanceof Exception ? (Exception) thrown.getCause() : thrown;
        } finally {
            QueueMemory.PAGED_IN.set(queue, own);
        }
    }

    @Override
    public synchronized boolean removeMessage(String id) throws Exception {
        return remove(withId(id), 1) > 0;
    }

    @Override
    public synchronized int removeMatchingMessages(String selector) throws Exception {
        return removeMatchingMessages(selector, -1);
    }

    @Override
    public synchronized int removeMatchingMessages(String selector, int most) throws Exception {
        return matching(Session.Verb.GET, selector, choice -> remove(choice, most));
    }

    private int remove(Choice choice, int most) throws Exception {
        return queue.removeMatchingMessages(filter(message -> {
            boolean taken = choice.takes(message);
            if (taken) {
                jmx.record(Session.Verb.GET, name, message, "removed");
            }
            return taken;
        }), most);
    }

    @Override
    public synchronized boolean copyMessageTo(String id, String to) throws Exception {
        return copy(withId(id), to, 1) > 0;
    }

    @Override
    public synchronized int copyMatchingMessagesTo(String selector, String to) throws Exception {
        return copyMatchingMessagesTo(selector, to, -1);
    }

    @Override
    public synchronized int copyMatchingMessagesTo(String selector, String to, int most) throws Exception {
        return matching(Session.Verb.BROWSE, selector, choice -> copy(choice, to, most));
    }

    private int copy(Choice choice, String to, int most) throws Exception {
        return queue.copyMatchingMessages(JmxTransfer.copying(jmx, name), filter(choice), named(to), most);
    }

    @Override
    public synchronized boolean moveMessageTo(String id, String to) throws Exception {
        return move(withId(id), to, 1) > 0;
    }

    @Override
    public synchronized int moveMatchingMessagesTo(String selector, String to) throws Exception {
        return moveMatchingMessagesTo(selector, to, Integer.MAX_VALUE);
    }

    @Override
    public synchronized int moveMatchingMessagesTo(String selector, String to, int most) throws Exception {
        return matching(Session.Verb.GET, selector, choice -> move(choice, to, most));
    }

    private int move(Choice choice, String to, int most) throws Exception {
        return queue.moveMatchingMessagesTo(JmxTransfer.moving(jmx, name), filter(choice), named(to), most);
    }

    @Override
    public synchronized int retryMessages() throws Exception {
        ConnectionContext context = JmxTransfer.moving(jmx, name);
        return name.isDLQ() || !jmx.isQuarantine(name) ? queue.retryMessages(context, Integer.MAX_VALUE) : retryQuarantined(context);
    }

    /** What is quarantined again at once joins the end of the queue, and must not go round for ever. */
    private int retryQuarantined(ConnectionContext context) throws Exception {
        long waiting = getQueueSize();
        int retried = 0;
        for (int before = -1; before < retried && retried < waiting; ) {
            before = retried;
            for (Message message : queue.browse()) {
                ActiveMQDestination origin = message.getOriginalDestination();
                boolean isDue = retried < waiting && origin != null && !origin.equals(name) && Messages.looksSealed(message);
                QueueMessageReference found = isDue ? queue.getMessage(message.getMessageId().toProducerKey()) : null;
                if (found != null && queue.moveMessageTo(context, found, origin)) {
                    retried++;
                }
            }
        }
        return retried;
    }

    @Override
    public boolean retryMessage(String id) throws Exception {
        QueueMessageReference found = queue.getMessage(id);
        Message message = found == null ? null : found.getMessage();
        if (message == null || message.getOriginalDestination() == null) {
            // For the broker's own error.
            return super.retryMessage(id);
        }
        return queue.moveMessageTo(JmxTransfer.moving(jmx, name), found, message.getOriginalDestination());
    }

    /** Where envelopes are expected, a page of messages is tried first, so that a refusal leaves nothing half done. */
    private int matching(Session.Verb verb, String text, Operation operation) throws Exception {
        JmxSelector selector = new JmxSelector(jmx, text);
        int[] taken = {0};
        try {
            if (!selector.takesAll() && (name.isDLQ() || jmx.session(name).rule != null || jmx.isQuarantine(name))) {
                selector.check(name, queue.browse());
            }
            return operation.on(message -> {
                boolean matches = selector.matches(name, message);
                taken[0] += matches ? 1 : 0;
                return matches;
            });
        } catch (JmxSelector.Unreadable refused) {
            String done = taken[0] == 0 ? "" : ". The operation stopped after " + taken[0] + " that matched";
            throw jmx.refuse(verb, name, refused.getMessage() + done);
        }
    }

    private static Choice withId(String id) {
        return message -> id.equals(message.getMessageId().toString());
    }

    private static ActiveMQDestination named(String name) {
        return ActiveMQDestination.createDestination(name, ActiveMQDestination.QUEUE_TYPE);
    }

    /** A lambda would name the JMS exception that the interface declares. */
    private static MessageReferenceFilter filter(Choice choice) {
        return new MessageReferenceFilter() {
            @Override
            public boolean evaluate(ConnectionContext context, MessageReference reference) {
                Message message = reference.getMessage();
                return message != null && !reference.isDropped() && Jmx.unchecked(() -> choice.takes(message));
            }
        };
    }
}
