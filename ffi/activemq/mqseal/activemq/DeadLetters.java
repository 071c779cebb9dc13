package mqseal.activemq;

import java.io.IOException;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.policy.DeadLetterStrategy;
import org.apache.activemq.broker.region.policy.IndividualDeadLetterStrategy;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.broker.region.policy.SharedDeadLetterStrategy;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;

/** Tells a dead letter from a message that the broker forwarded. */
final class DeadLetters {
    private DeadLetters() {}

    /** {@code source} is where the message says that it was brought from, or null. */
    static boolean includes(BrokerService broker, Message message, ActiveMQDestination destination, ActiveMQDestination source)
            throws IOException {
        if (message.getProperty("dlqDeliveryFailureCause") != null) {
            return true;
        } else if (source == null) {
            // A mover may put envelopes on such a queue by hand, and its readers expect them to open.
            return destination.getPhysicalName().contains("DLQ");
        }
        PolicyMap policies = broker.getDestinationPolicy();
        PolicyEntry entry = policies == null ? null : policies.getEntryFor(source);
        DeadLetterStrategy strategy = entry == null ? Destination.DEFAULT_DEAD_LETTER_STRATEGY : entry.getDeadLetterStrategy();
        if (strategy instanceof SharedDeadLetterStrategy) {
            return destination.equals(((SharedDeadLetterStrategy) strategy).getDeadLetterQueue());
        } else if (strategy instanceof IndividualDeadLetterStrategy) {
            IndividualDeadLetterStrategy each = (IndividualDeadLetterStrategy) strategy;
            String prefix = source.isQueue() ? each.getQueuePrefix() : each.getTopicPrefix();
            return destination.getPhysicalName().startsWith(prefix + source.getPhysicalName());
        }
        return false;
    }
}
