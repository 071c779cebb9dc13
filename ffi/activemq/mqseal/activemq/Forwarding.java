package mqseal.activemq;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.broker.region.CompositeDestinationInterceptor;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.DestinationFilter;
import org.apache.activemq.broker.region.DestinationInterceptor;
import org.apache.activemq.broker.region.RegionBroker;
import org.apache.activemq.broker.region.virtual.CompositeDestination;
import org.apache.activemq.broker.region.virtual.FilteredDestination;
import org.apache.activemq.broker.region.virtual.MirroredQueue;
import org.apache.activemq.broker.region.virtual.VirtualDestination;
import org.apache.activemq.broker.region.virtual.VirtualDestinationInterceptor;
import org.apache.activemq.broker.region.virtual.VirtualTopic;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.Message;
import org.apache.activemq.filter.MessageEvaluationContext;
import org.apache.activemq.filter.NonCachedMessageEvaluationContext;

/**
 * Virtual and composite destinations, which forward below every plugin.
 *
 * <p>Each destination that takes part is wrapped, nearest of all to its store. No other is, since
 * some of the broker's code treats a wrapped destination differently.
 */
final class Forwarding implements DestinationInterceptor {
    private final RegionBroker regions;
    private final CompositeDestinationInterceptor interceptors;
    /** The broker's own interceptors, as they were when it started. */
    private final DestinationInterceptor[] configured;
    private final List<Route> routes = new ArrayList<>();
    private final List<String> mirrors = new ArrayList<>();
    /** Whether one virtual destination forwards to another. */
    private final boolean chained;
    private DestinationInterceptor[] installed;
    private Sender sender;

    /** One virtual destination. */
    private static final class Route {
        final VirtualDestination definition;
        final org.apache.activemq.filter.DestinationFilter from;
        final List<ActiveMQDestination> to = new ArrayList<>();
        /** Those of {@code to} that are behind a selector. */
        final List<FilteredDestination> filtered = new ArrayList<>();

        Route(VirtualDestination definition) {
            this.definition = definition;
            from = pattern(definition.getVirtualDestination());
            if (definition instanceof CompositeDestination) {
                for (Object target : ((CompositeDestination) definition).getForwardTo()) {
                    if (target instanceof FilteredDestination) {
                        filtered.add((FilteredDestination) target);
                        to.add(((FilteredDestination) target).getDestination());
                    } else {
                        to.add((ActiveMQDestination) target);
                    }
                }
            } else if (definition instanceof VirtualTopic) {
                VirtualTopic topic = (VirtualTopic) definition;
                to.add(new ActiveMQQueue(topic.getPrefix() + topic.getName() + topic.getPostfix()));
            } else {
                to.add(definition.getMappedDestinations());
            }
        }

        /** Where it forwards a message, or may forward any if that is null. */
        List<ActiveMQDestination> takes(Message message) {
            if (message == null) {
                return to;
            }
            List<ActiveMQDestination> taken = new ArrayList<>(to);
            MessageEvaluationContext context = new NonCachedMessageEvaluationContext();
            context.setMessageReference(message);
            context.setDestination(definition.getVirtualDestination());
            for (FilteredDestination filter : filtered) {
                try {
                    if (!filter.matches(context)) {
                        taken.remove(filter.getDestination());
                    }
                } catch (Exception failure) {
                    // The broker meets the same failure, and reports it.
                    return to;
                }
            }
            return taken;
        }

        boolean leadsTo(ActiveMQDestination destination) {
            return to.stream().anyMatch(target -> pattern(target).matches(destination));
        }
    }

    Forwarding(Broker broker) {
        regions = (RegionBroker) broker.getAdaptor(RegionBroker.class);
        interceptors = (CompositeDestinationInterceptor) regions.getDestinationInterceptor();
        configured = interceptors.getInterceptors();
        for (DestinationInterceptor interceptor : configured) {
            if (interceptor instanceof VirtualDestinationInterceptor) {
                for (VirtualDestination one : ((VirtualDestinationInterceptor) interceptor).getVirtualDestinations()) {
                    routes.add(new Route(one));
                }
            } else if (interceptor instanceof MirroredQueue) {
                mirrors.add(((MirroredQueue) interceptor).getPrefix());
            }
        }
        chained = routes.stream().anyMatch(one -> routes.stream().anyMatch(other ->
                one.leadsTo(other.definition.getVirtualDestination()) || one.to.stream().anyMatch(other.from::matches)));
    }

    void install(Sender sealer) {
        sender = sealer;
        List<DestinationInterceptor> all = new ArrayList<>(List.of(this));
        all.addAll(Arrays.asList(configured));
        installed = all.toArray(new DestinationInterceptor[0]);
        interceptors.setInterceptors(installed);
    }

    /** Whether the broker forwards what is sent here. */
    boolean forwardsFrom(ActiveMQDestination destination) {
        boolean forwards = false;
        for (Route route : routes) {
            forwards |= route.from.matches(destination);
        }
        if (interceptors.getInterceptors() == installed) {
            return forwards;
        }
        // Something has changed the virtual destinations, and unwrapped what they forward to.
        for (DestinationInterceptor interceptor : interceptors.getInterceptors()) {
            if (interceptor instanceof VirtualDestinationInterceptor) {
                for (VirtualDestination one : ((VirtualDestinationInterceptor) interceptor).getVirtualDestinations()) {
                    forwards |= pattern(one.getVirtualDestination()).matches(destination);
                }
            }
        }
        if (forwards) {
            throw new IllegalStateException(
                    "mqseal: virtual destinations were changed while the broker ran: restart it");
        }
        return false;
    }

    /** Whether some of what is sent here goes through a selector on its way. */
    boolean filters(ActiveMQDestination destination) {
        Set<ActiveMQDestination> all = targets(destination);
        return routes.stream().anyMatch(route -> !route.filtered.isEmpty() && all.stream().anyMatch(route.from::matches));
    }

    /** Every destination that a message sent here would now reach, itself included. */
    Set<ActiveMQDestination> targets(ActiveMQDestination destination) {
        return targets(destination, null);
    }

    private Set<ActiveMQDestination> targets(ActiveMQDestination destination, Message message) {
        Set<ActiveMQDestination> all = new HashSet<>();
        Deque<ActiveMQDestination> open = new ArrayDeque<>(List.of(destination));
        for (ActiveMQDestination from = open.poll(); from != null; from = open.poll()) {
            if (!all.add(from)) {
                continue;
            }
            for (Route route : routes) {
                if (route.from.matches(from) && route.definition instanceof VirtualTopic) {
                    VirtualTopic topic = (VirtualTopic) route.definition;
                    String queues = topic.getPrefix() + from.getPhysicalName() + topic.getPostfix();
                    regions.getDestinations(new ActiveMQQueue(queues))
                            .forEach(queue -> open.add(queue.getActiveMQDestination()));
                } else if (route.from.matches(from)) {
                    open.addAll(route.takes(message));
                }
            }
        }
        return all;
    }

    /** The destinations that a message will be forwarded to, and that forward it further. */
    List<ActiveMQDestination> hops(Message message) {
        if (!chained) {
            return List.of();
        }
        ActiveMQDestination destination = message.getDestination();
        List<ActiveMQDestination> hops = new ArrayList<>(targets(destination, message));
        hops.removeIf(hop -> hop.equals(destination) || !forwardsFrom(hop));
        return hops;
    }

    /** The {@link #targets} of a name, and of the virtual destinations that its wildcards match. */
    Set<ActiveMQDestination> reach(ActiveMQDestination name) {
        Set<ActiveMQDestination> all = targets(name);
        for (Route route : routes) {
            if (pattern(name).matches(route.definition.getVirtualDestination())) {
                all.addAll(targets(route.definition.getVirtualDestination()));
            }
        }
        return all;
    }

    static ActiveMQDestination[] parts(ActiveMQDestination list) {
        return list.isComposite() ? list.getCompositeDestinations() : new ActiveMQDestination[] {list};
    }

    /** The virtual topic that a consumer's queue takes its messages from, or null. */
    ActiveMQDestination topicBehind(ActiveMQDestination queue) {
        for (Route route : routes) {
            if (route.definition instanceof VirtualTopic && !queue.isPattern() && route.leadsTo(queue)) {
                VirtualTopic topic = (VirtualTopic) route.definition;
                List<String> path = Arrays.asList(queue.getDestinationPaths());
                int end = path.size() - dots(topic.getPostfix());
                if (dots(topic.getPrefix()) < end) {
                    return new ActiveMQTopic(String.join(".", path.subList(dots(topic.getPrefix()), end)));
                }
            }
        }
        return null;
    }

    @Override
    public Destination intercept(Destination destination) {
        ActiveMQDestination name = destination.getActiveMQDestination();
        boolean takesPart = routes.stream().anyMatch(route -> route.from.matches(name) || route.leadsTo(name))
                || mirrors.stream().anyMatch(name.getPhysicalName()::startsWith);
        return !takesPart ? destination : new DestinationFilter(destination) {
            @Override
            public void send(ProducerBrokerExchange exchange, Message message) throws Exception {
                super.send(exchange, sender.arriving(message, name));
            }
        };
    }

    @Override
    public void remove(Destination destination) {
        // Nothing is kept for a destination.
    }

    @Override
    public void create(Broker broker, ConnectionContext context, ActiveMQDestination destination) {
        // It makes no destination of its own.
    }

    private static org.apache.activemq.filter.DestinationFilter pattern(ActiveMQDestination destination) {
        return org.apache.activemq.filter.DestinationFilter.parseFilter(destination);
    }

    private static int dots(String text) {
        return (int) text.chars().filter(c -> c == '.').count();
    }
}
