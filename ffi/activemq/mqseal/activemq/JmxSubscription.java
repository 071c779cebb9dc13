package mqseal.activemq;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import org.apache.activemq.broker.jmx.DestinationView;
import org.apache.activemq.broker.jmx.DurableSubscriptionView;
import org.apache.activemq.broker.jmx.InactiveDurableSubscriptionView;
import org.apache.activemq.broker.jmx.SubscriptionView;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.Subscription;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.filter.BooleanExpression;
import org.apache.activemq.filter.MessageEvaluationContext;

/** A subscription's MBean, of any kind. What is not named here is the broker's own. */
final class JmxSubscription implements InvocationHandler {
    private final Jmx jmx;
    private final SubscriptionView view;

    JmxSubscription(Jmx jmx, SubscriptionView view) {
        this.jmx = jmx;
        this.view = view;
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
        switch (method.getName()) {
            case "browse":
            case "browseAsTable":
                if (topic() != null) {
                    DestinationView shown = JmxBrowser.view(jmx, topic(), null);
                    return method.getName().equals("browse") ? shown.browse() : shown.browseAsTable();
                }
                break;
            case "removeMessage":
                recordRemoval((String) arguments[0]);
                break;
            case "setSelector":
                setSelector(method, (String) arguments[0]);
                return null;
            default:
                break;
        }
        return Jmx.invoke(view, method, arguments);
    }

    private ActiveMQTopic topicName() {
        return new ActiveMQTopic(view.getDestinationName());
    }

    private Destination topic() {
        return jmx.regions.getTopicRegion().getDestinationMap().get(topicName());
    }

    /** The broker removes it from the topic's store, and only for a subscriber who is away. */
    private void recordRemoval(String id) throws Exception {
        Destination topic = topic();
        if (view instanceof InactiveDurableSubscriptionView && topic != null && topic.getMessageStore() != null) {
            Message message = topic.getMessageStore().getMessage(new MessageId(id));
            if (message != null) {
                jmx.record(Session.Verb.GET, topicName(), message, "removed through " + described());
            }
        }
    }

    private String described() {
        return "the subscription " + ((DurableSubscriptionView) view).getSubscriptionName() + " of " + view.getClientId();
    }

    /** The broker puts the new selector in place of the plugin's filter, where it would test envelopes. */
    private void setSelector(Method method, String text) throws Throwable {
        Subscription subscription = (Subscription) jmx.subscription.get(view);
        if (subscription == null) {
            Jmx.invoke(view, method, text);
            return;
        }
        ActiveMQDestination name = subscription.getConsumerInfo().getDestination();
        Reader reader = jmx.consumers.reader(subscription.getConsumerInfo().getConsumerId());
        if (reader != null && reader.guarded || jmx.reachesARule(name)) {
            throw jmx.refuse(Session.Verb.GET, name,
                    "the selector of a consumer of sealed messages cannot be changed over JMX: have it subscribe again");
        }
        Object before = jmx.expression.get(subscription);
        Jmx.invoke(view, method, text);
        if (view instanceof DurableSubscriptionView) {
            // The broker keeps a durable subscription's selector, and only parses it again.
            jmx.expression.set(subscription, before);
        } else if (jmx.expression.get(subscription) != null) {
            BooleanExpression parsed = (BooleanExpression) jmx.expression.get(subscription);
            jmx.expression.set(subscription, new Changed(new JmxSelector(jmx, text), parsed));
        }
    }

    /** Envelopes may yet arrive. One that the new selector cannot judge is left for other consumers. */
    private final class Changed extends SelectorFilter {
        private final JmxSelector selector;
        private final BooleanExpression parsed;

        Changed(JmxSelector selector, BooleanExpression parsed) {
            this.selector = selector;
            this.parsed = parsed;
        }

        @Override
        boolean offers(MessageEvaluationContext context, Message message, ActiveMQDestination destination) {
            try {
                selector.check(destination, new Message[] {message});
            } catch (JmxSelector.Unreadable sealed) {
                return false;
            }
            return Jmx.unchecked(() -> parsed.matches(context));
        }
    }
}
