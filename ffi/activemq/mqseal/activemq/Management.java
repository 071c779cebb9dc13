package mqseal.activemq;

import java.lang.reflect.Proxy;
import javax.management.JMException;
import javax.management.ObjectInstance;
import javax.management.ObjectName;
import javax.management.StandardMBean;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.BrokerFilter;
import org.apache.activemq.broker.jmx.DestinationView;
import org.apache.activemq.broker.jmx.DurableSubscriptionViewMBean;
import org.apache.activemq.broker.jmx.ManagedRegionBroker;
import org.apache.activemq.broker.jmx.ManagementContext;
import org.apache.activemq.broker.jmx.QueueView;
import org.apache.activemq.broker.jmx.SubscriptionView;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.Queue;
import org.apache.activemq.broker.region.Topic;

/**
 * What an administrator does over JMX, which reaches destinations below every plugin.
 *
 * <p>Each MBean of a destination or a subscription gets another implementation as it is registered.
 * The MBean itself stays the broker's, with its description, its audit log and its time limit.
 */
final class Management extends ManagementContext {
    private final Private suppressed = new Private(ManagementContext.class, "suppressMBeanList");
    private final Private viewed = new Private(DestinationView.class, "destination");
    private final ManagementContext own;
    private final Jmx jmx;

    private Management(ManagementContext own, Jmx jmx) {
        this.own = own;
        this.jmx = jmx;
    }

    /** Called before the broker has made any destination. */
    static void install(Core core, Broker next) {
        ManagedRegionBroker regions = (ManagedRegionBroker) next.getAdaptor(ManagedRegionBroker.class);
        if (regions != null) {
            Private context = new Private(ManagedRegionBroker.class, "managementContext");
            Jmx jmx = new Jmx(core, regions, (ConsumerBroker) next.getAdaptor(ConsumerBroker.class));
            context.set(regions, new Management((ManagementContext) context.get(regions), jmx));
            new Private(BrokerFilter.class, "next").set(jmx.consumers, new JmxDeletions(jmx, jmx.consumers.getNext()));
        }
    }

    @Override
    public ObjectInstance registerMBean(Object bean, ObjectName name) throws Exception {
        // The broker registers a subscription whose subscriber is away as a bare object.
        Object standard = bean instanceof DurableSubscriptionViewMBean
                ? new StandardMBean((DurableSubscriptionViewMBean) bean, DurableSubscriptionViewMBean.class) : bean;
        if (standard instanceof StandardMBean) {
            replace((StandardMBean) standard);
        }
        return own.registerMBean(standard, name);
    }

    private void replace(StandardMBean bean) throws JMException {
        Object view = bean.getImplementation();
        Object replacement;
        if (view instanceof DestinationView) {
            Destination destination = (Destination) viewed.get(view);
            replacement = view instanceof QueueView ? new JmxQueue(jmx, (Queue) destination) : new JmxTopic(jmx, (Topic) destination);
        } else if (view instanceof SubscriptionView) {
            Class<?> type = bean.getMBeanInterface();
            replacement = Proxy.newProxyInstance(
                    type.getClassLoader(), new Class<?>[] {type}, new JmxSubscription(jmx, (SubscriptionView) view));
        } else {
            return;
        }
        // It keeps its first description, which names the broker's class.
        bean.getMBeanInfo();
        bean.setImplementation(replacement);
        jmx.users.follow(bean);
    }

    @Override
    public void unregisterMBean(ObjectName name) throws JMException {
        own.unregisterMBean(name);
    }

    @Override
    protected boolean isAllowedToRegister(ObjectName name) {
        setSuppressMBean(own.getSuppressMBean());
        suppressed.set(this, suppressed.get(own));
        return super.isAllowedToRegister(name);
    }
}
