package mqseal.activemq;

import java.lang.reflect.Field;
import java.util.List;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.broker.region.AbstractRegion;
import org.apache.activemq.broker.region.CompositeDestinationInterceptor;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.DestinationFilter;
import org.apache.activemq.broker.region.DestinationInterceptor;
import org.apache.activemq.broker.region.Region;
import org.apache.activemq.broker.region.RegionBroker;
import org.apache.activemq.broker.region.Topic;
import org.apache.activemq.broker.region.virtual.SelectorAwareVirtualTopicInterceptor;
import org.apache.activemq.broker.region.virtual.VirtualTopic;
import org.apache.activemq.broker.region.virtual.VirtualTopicInterceptor;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;
import org.apache.activemq.filter.DestinationMap;

/**
 * Seals what the broker forwards, just before a destination stores it.
 *
 * <p>That takes a wrapper around the destination, which some of the broker's code treats differently.
 * So only one that takes part in forwarding, and that a rule can reach, gets one: when it is made, or
 * when the policy or the virtual destinations change. A mirror always gets one, since its queue keeps
 * hold of it as it was made.
 */
final class Arrivals extends CompositeDestinationInterceptor {
    private final Private next = new Private(DestinationFilter.class, "next");
    private final Private lock = new Private(AbstractRegion.class, "destinationsLock");
    private final Private index = new Private(AbstractRegion.class, "destinationMap");

    private final Core core;
    private final RegionBroker regions;
    private final Forwarding forwarding;
    private final Sender sender;
    private final Identity broker;
    /** The broker's own interceptors, which its other plugins add to and replace. */
    private final CompositeDestinationInterceptor own;
    /** The sum of the versions of the policy and the routes, when every destination was last looked at. */
    private volatile long settled = -1;

    Arrivals(Core core, RegionBroker regions, Forwarding forwarding, Sender sender) {
        super(new DestinationInterceptor[0]);
        this.core = core;
        this.regions = regions;
        this.forwarding = forwarding;
        this.sender = sender;
        broker = Identity.ofBroker(core);
        own = (CompositeDestinationInterceptor) regions.getDestinationInterceptor();
    }

    void install() {
        new Private(RegionBroker.class, "destinationInterceptor").set(regions, this);
    }

    /** Wraps the destinations that a change has brought within a rule's reach. */
    void settle() {
        long version = core.epoch() + forwarding.version();
        if (version == settled) {
            return;
        }
        for (Region region : List.of(regions.getQueueRegion(), regions.getTopicRegion())) {
            ReentrantReadWriteLock locks = (ReentrantReadWriteLock) lock.get(region);
            if (locks.getReadHoldCount() > 0) {
                throw new IllegalStateException("mqseal: the policy has just changed: send again");
            }
            locks.writeLock().lock();
            try {
                region.getDestinationMap().replaceAll((name, before) -> {
                    Destination after = protect(before);
                    if (isWrapped(after)) {
                        reindex((DestinationMap) index.get(region), name, after);
                    }
                    return after;
                });
            } finally {
                locks.writeLock().unlock();
            }
        }
        settled = version;
    }

    /** Virtual topics find their queues in the index, which the broker does not keep in step. */
    private static void reindex(DestinationMap index, ActiveMQDestination name, Destination wrapped) {
        for (Object entry : index.get(name).toArray()) {
            if (((Destination) entry).getActiveMQDestination().equals(name) && !isWrapped((Destination) entry)) {
                index.put(name, wrapped);
                index.remove(name, entry);
            }
        }
    }

    @Override
    public Destination intercept(Destination destination) {
        Destination intercepted = own.intercept(destination);
        forwarding.version();
        return protect(intercepted);
    }

    private Destination protect(Destination outer) {
        ActiveMQDestination name = outer.getActiveMQDestination();
        if (!forwarding.takesPart(name) || isWrapped(outer) || forwarding.sources(name).stream().noneMatch(this::isCovered)) {
            return outer;
        }
        return wrap(withOwnTopic(outer));
    }

    private static boolean isWrapped(Destination outer) {
        return outer instanceof Sealing || outer instanceof DestinationFilter && isWrapped(((DestinationFilter) outer).getNext());
    }

    private boolean isCovered(ActiveMQDestination name) {
        Request request = new Request().flag(Protocol.Field.IS_WILDCARD, name.isPattern());
        return forwarding.mayMirror(name)
                || broker.session(Session.Verb.PUT, name).perform(Op.REACHES_A_RULE, request).orThrow().status == Status.DONE;
    }

    /** Puts the wrapper inside the broker's own, which must see the plaintext to forward it. */
    private Destination wrap(Destination destination) {
        if (destination instanceof Sealing) {
            return destination;
        } else if (!(destination instanceof DestinationFilter)) {
            return new Sealing(destination);
        }
        next.set(destination, wrap(((DestinationFilter) destination).getNext()));
        // Where several virtual destinations match, a filter with no name holds a list of one for each.
        for (Field field : destination.getClass().getDeclaredFields()) {
            if (field.getType() == List.class) {
                for (Object one : (List<?>) new Private(destination.getClass(), field.getName()).get(destination)) {
                    if (one instanceof DestinationFilter) {
                        wrap((Destination) one);
                    }
                }
            }
        }
        return destination;
    }

    /** MQTT asks a virtual topic for its topic, which the broker's class takes to be directly inside it. */
    private Destination withOwnTopic(Destination outer) {
        VirtualTopic definition = forwarding.virtualTopic(outer.getActiveMQDestination());
        if (definition == null || !(outer instanceof VirtualTopicInterceptor)
                || !(((DestinationFilter) outer).getNext() instanceof Topic)) {
            return outer;
        }
        Topic topic = ((VirtualTopicInterceptor) outer).getTopic();
        if (outer instanceof SelectorAwareVirtualTopicInterceptor) {
            return new SelectorAwareVirtualTopicInterceptor(topic, definition) {
                @Override
                public Topic getTopic() {
                    return topic;
                }
            };
        }
        return new VirtualTopicInterceptor(topic, definition) {
            @Override
            public Topic getTopic() {
                return topic;
            }
        };
    }

    @Override
    public void remove(Destination destination) {
        own.remove(destination);
    }

    @Override
    public void create(Broker chain, ConnectionContext context, ActiveMQDestination destination) throws Exception {
        own.create(chain, context, destination);
    }

    @Override
    public void setInterceptors(DestinationInterceptor[] interceptors) {
        own.setInterceptors(interceptors);
    }

    @Override
    public DestinationInterceptor[] getInterceptors() {
        return own.getInterceptors();
    }

    private final class Sealing extends DestinationFilter {
        Sealing(Destination destination) {
            super(destination);
        }

        @Override
        public void send(ProducerBrokerExchange exchange, Message message) throws Exception {
            super.send(exchange, sender.arriving(message, getActiveMQDestination()));
        }
    }
}
