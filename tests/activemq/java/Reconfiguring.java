import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.BrokerFilter;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.DestinationInterceptor;
import org.apache.activemq.broker.region.RegionBroker;
import org.apache.activemq.broker.region.virtual.CompositeQueue;
import org.apache.activemq.broker.region.virtual.VirtualDestination;
import org.apache.activemq.broker.region.virtual.VirtualDestinationInterceptor;
import org.apache.activemq.broker.region.virtual.VirtualTopic;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.Message;

/**
 * Stands in for runtimeConfigurationPlugin, which Debian does not package. Like it, it replaces the
 * virtual destinations when the broker next makes a destination.
 *
 * <p>A message to RECONFIGURE with the properties {@code from} and {@code to} asks for one composite queue
 * or, if {@code to} ends in a dot, for a virtual topic with that prefix.
 */
public final class Reconfiguring implements BrokerPlugin {
    /** Makes the bean. */
    public Reconfiguring() {}

    @Override
    public Broker installPlugin(Broker broker) {
        AtomicReference<VirtualDestination> pending = new AtomicReference<>();
        return new BrokerFilter(broker) {
            @Override
            public void send(ProducerBrokerExchange exchange, Message message) throws Exception {
                super.send(exchange, message);
                if (message.getDestination().getPhysicalName().equals("RECONFIGURE")) {
                    CompositeQueue queue = new CompositeQueue();
                    queue.setName(message.getProperty("from").toString());
                    queue.setForwardTo(List.of(new ActiveMQQueue(message.getProperty("to").toString())));
                    VirtualTopic topic = new VirtualTopic();
                    topic.setName(queue.getName());
                    topic.setPrefix(message.getProperty("to").toString());
                    pending.set(topic.getPrefix().endsWith(".") ? topic : queue);
                }
            }

            @Override
            public Destination addDestination(ConnectionContext context, ActiveMQDestination name, boolean temporary)
                    throws Exception {
                VirtualDestination asked = pending.getAndSet(null);
                for (DestinationInterceptor interceptor : getBrokerService().getDestinationInterceptors()) {
                    if (asked != null && interceptor instanceof VirtualDestinationInterceptor) {
                        ((VirtualDestinationInterceptor) interceptor).setVirtualDestinations(new VirtualDestination[] {asked});
                        ((RegionBroker) getAdaptor(RegionBroker.class)).reapplyInterceptor();
                    }
                }
                return super.addDestination(context, name, temporary);
            }
        };
    }
}
