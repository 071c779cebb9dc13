package mqseal.activemq;

import org.apache.activemq.broker.region.Topic;
import org.apache.activemq.broker.region.policy.RetainedMessageSubscriptionRecoveryPolicy;
import org.apache.activemq.command.Message;

/** Retaining an empty body clears a topic's retained message, but no envelope is empty. */
final class RetainedMessages {
    static final String RETAIN = RetainedMessageSubscriptionRecoveryPolicy.RETAIN_PROPERTY;

    private final Private retained = new Private(RetainedMessageSubscriptionRecoveryPolicy.class, "retainedMessage");

    /** Clears what is retained on the topic that holds this message. */
    void clear(Message message) {
        if (message.getRegionDestination() instanceof Topic) {
            Object policy = ((Topic) message.getRegionDestination()).getSubscriptionRecoveryPolicy();
            if (policy instanceof RetainedMessageSubscriptionRecoveryPolicy) {
                retained.set(policy, null);
            }
        }
    }
}
