package mqseal.activemq;

import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.BrokerFilter;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.DurableTopicSubscription;
import org.apache.activemq.broker.region.TopicRegion;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.command.RemoveSubscriptionInfo;
import org.apache.activemq.store.MessageRecoveryListener;
import org.apache.activemq.store.MessageStore;
import org.apache.activemq.util.SubscriptionKey;

/** Records how many covered messages go with a destination or a durable subscription that an administrator deletes. */
final class JmxDeletions extends BrokerFilter {
    private final Jmx jmx;

    JmxDeletions(Jmx jmx, Broker next) {
        super(next);
        this.jmx = jmx;
    }

    @Override
    public void removeDestination(ConnectionContext context, ActiveMQDestination name, long timeout) throws Exception {
        Destination destination = isClient(context) || name.isTemporary() ? null : jmx.regions.getDestinationMap(name).get(name);
        if (destination != null) {
            MessageStore store = destination.getMessageStore();
            long count = name.isQueue() ? destination.getDestinationStatistics().getMessages().getCount()
                    : store == null ? 0 : store.getMessageCount();
            if (count > 0 && (jmx.session(name).rule != null || store != null && new FirstPage(store).hasEnvelope)) {
                jmx.record(name, count, name.isQueue() ? "deleted with the queue" : "deleted with the topic");
            }
        }
        super.removeDestination(context, name, timeout);
    }

    @Override
    public void removeSubscription(ConnectionContext context, RemoveSubscriptionInfo info) throws Exception {
        SubscriptionKey key = new SubscriptionKey(info.getClientId(), info.getSubscriptionName());
        DurableTopicSubscription subscription = ((TopicRegion) jmx.regions.getTopicRegion()).getDurableSubscriptions().get(key);
        // The broker deletes only one whose subscriber is away.
        if (!isClient(context) && subscription != null && !subscription.isActive()) {
            ActiveMQDestination topic = subscription.getConsumerInfo().getDestination();
            if (jmx.reachesARule(topic)) {
                String which = info.getSubscriptionName() + " of " + info.getClientId();
                jmx.record(topic, subscription.getPendingQueueSize(), "deleted with the subscription " + which);
            }
        }
        super.removeSubscription(context, info);
    }

    private static boolean isClient(ConnectionContext context) {
        return context.getConnection() != null;
    }

    /** Looks for an envelope among a store's first messages, since reading them all could take minutes. */
    private static final class FirstPage implements MessageRecoveryListener {
        private int left = 400;
        boolean hasEnvelope;

        FirstPage(MessageStore store) throws Exception {
            store.recover(this);
        }

        @Override
        public boolean recoverMessage(Message message) {
            hasEnvelope |= Messages.looksSealed(message);
            left--;
            return hasSpace();
        }

        @Override
        public boolean recoverMessageReference(MessageId id) {
            return hasSpace();
        }

        @Override
        public boolean hasSpace() {
            return left > 0 && !hasEnvelope;
        }

        @Override
        public boolean isDuplicate(MessageId id) {
            return false;
        }
    }
}
