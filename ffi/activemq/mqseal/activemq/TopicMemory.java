package mqseal.activemq;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.DurableTopicSubscription;
import org.apache.activemq.broker.region.MessageReference;
import org.apache.activemq.broker.region.Topic;
import org.apache.activemq.broker.region.cursors.StoreDurableSubscriberCursor;
import org.apache.activemq.command.Message;

/** The messages of a topic that its durable subscriptions hold, even while their subscribers are away. */
final class TopicMemory extends Memory {
    private final Destination topic;
    private final List<DurableTopicSubscription> subscriptions;

    /** Work on one subscription's cursors, under its locks. */
    private interface Step {
        void take(List<?> cursors) throws Exception;
    }

    TopicMemory(Destination topic) {
        this.topic = topic;
        subscriptions = topic instanceof Topic ? new ArrayList<>(((Topic) topic).getDurableTopicSubs().values()) : List.of();
    }

    @Override
    Set<Message> messages() throws Exception {
        Set<Message> all = newSet();
        forEach(cursors -> lists(cursors).forEach(list -> list.forEach(one -> all.add(one.getMessage()))));
        for (DurableTopicSubscription subscription : subscriptions) {
            synchronized (Private.read(subscription, "dispatchLock")) {
                ((List<?>) Private.read(subscription, "dispatched")).forEach(one -> all.add(((MessageReference) one).getMessage()));
            }
        }
        // A subscription to a wildcard holds other topics' messages too.
        all.removeIf(message -> !isOwn(message));
        return all;
    }

    @Override
    Tally inTempStore() throws Exception {
        Tally tally = new Tally();
        forEach(cursors -> countTempStore(cursors, this::isOwn, tally));
        return tally;
    }

    @Override
    boolean replace(Message old, Message fresh) throws Exception {
        boolean[] found = {false};
        forEach(cursors -> found[0] |= replaceIn(cursors, old, fresh));
        return found[0];
    }

    private boolean isOwn(Message message) {
        return topic.getActiveMQDestination().equals(message.getDestination());
    }

    private void forEach(Step step) throws Exception {
        for (DurableTopicSubscription subscription : subscriptions) {
            synchronized (Private.read(subscription, "pendingLock")) {
                Object pending = subscription.getPending();
                synchronized (pending) {
                    step.take(pending instanceof StoreDurableSubscriberCursor
                            ? new ArrayList<>((List<?>) Private.read(pending, "storePrefetches"))
                            : List.of(pending));
                }
            }
        }
    }
}
