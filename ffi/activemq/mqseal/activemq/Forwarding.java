package mqseal.activemq;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.activemq.broker.region.CompositeDestinationInterceptor;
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
import org.apache.activemq.filter.DestinationFilter;
import org.apache.activemq.filter.MessageEvaluationContext;
import org.apache.activemq.filter.NonCachedMessageEvaluationContext;

/**
 * Where virtual and composite destinations forward to, which they do below every plugin.
 *
 * <p>A destination may go on forwarding as it did when it was made. So a definition that is changed
 * or removed while the broker runs is remembered beside the new ones.
 */
final class Forwarding {
    final RouteFilters filters;

    private final RegionBroker regions;
    private final CompositeDestinationInterceptor interceptors;
    private final List<Route> routes = new CopyOnWriteArrayList<>();
    private final List<MirroredQueue> mirrors = new CopyOnWriteArrayList<>();
    /** The arrays of definitions that have been read. The broker replaces one to change it. */
    private final Set<VirtualDestination[]> seen = ConcurrentHashMap.newKeySet();
    /** Whether one virtual destination forwards to another. */
    private volatile boolean chained;

    /** One virtual destination. */
    private static final class Route {
        final VirtualDestination definition;
        final DestinationFilter from;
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
            // A wildcard consumer makes a queue of that very name, which a virtual topic feeds too.
            return definition instanceof VirtualTopic && destination.isQueue() && destination.isPattern()
                    || to.stream().anyMatch(target -> pattern(target).matches(destination));
        }

        boolean feeds(Route other) {
            return leadsTo(other.definition.getVirtualDestination()) || to.stream().anyMatch(other.from::matches);
        }

        /** A filter's selector may have changed, so one with filters is never the same. */
        boolean isSame(Route other) {
            return definition == other.definition || filtered.isEmpty() && definition.equals(other.definition) && to.equals(other.to);
        }

        ActiveMQDestination topicBehind(ActiveMQDestination queue) {
            if (!(definition instanceof VirtualTopic) || queue.isPattern() || !leadsTo(queue)) {
                return null;
            }
            VirtualTopic topic = (VirtualTopic) definition;
            List<String> path = Arrays.asList(queue.getDestinationPaths());
            int start = dots(topic.getPrefix());
            int end = path.size() - dots(topic.getPostfix());
            return start < end ? new ActiveMQTopic(String.join(".", path.subList(start, end))) : null;
        }
    }

    Forwarding(Core core, RegionBroker regions) {
        filters = new RouteFilters(core);
        this.regions = regions;
        interceptors = (CompositeDestinationInterceptor) regions.getDestinationInterceptor();
        for (DestinationInterceptor interceptor : interceptors.getInterceptors()) {
            if (interceptor instanceof MirroredQueue) {
                mirrors.add((MirroredQueue) interceptor);
            }
        }
        version();
    }

    /** Reads any new definitions, and returns a number that grows with each change. */
    int version() {
        for (DestinationInterceptor interceptor : interceptors.getInterceptors()) {
            if (interceptor instanceof VirtualDestinationInterceptor) {
                VirtualDestination[] all = ((VirtualDestinationInterceptor) interceptor).getVirtualDestinations();
                if (all != null && !seen.contains(all)) {
                    add(all);
                }
            }
        }
        return routes.size();
    }

    private synchronized void add(VirtualDestination[] definitions) {
        for (VirtualDestination definition : definitions) {
            Route added = new Route(definition);
            added.filtered.forEach(filters::install);
            if (routes.stream().noneMatch(added::isSame)) {
                chained |= added.feeds(added) || routes.stream().anyMatch(other -> other.feeds(added) || added.feeds(other));
                routes.add(added);
            }
        }
        seen.add(definitions);
    }

    /** Whether the broker forwards what is sent here. */
    boolean forwardsFrom(ActiveMQDestination destination) {
        for (Route route : routes) {
            if (route.from.matches(destination)) {
                return true;
            }
        }
        return false;
    }

    /** Whether it forwards, or is forwarded to. */
    boolean takesPart(ActiveMQDestination name) {
        return forwardsFrom(name)
                || routes.stream().anyMatch(route -> route.leadsTo(name))
                || mirrored(name) != null;
    }

    /** The queue that a topic mirrors, or null. */
    ActiveMQDestination mirrored(ActiveMQDestination topic) {
        for (MirroredQueue mirror : mirrors) {
            String name = topic == null || !topic.isTopic() ? "" : topic.getPhysicalName();
            int start = mirror.getPrefix().length();
            int end = name.length() - mirror.getPostfix().length();
            if (start < end && name.startsWith(mirror.getPrefix()) && name.endsWith(mirror.getPostfix())) {
                return new ActiveMQQueue(name.substring(start, end));
            }
        }
        return null;
    }

    /** Whether a name is a mirror, or a wildcard that may match one. */
    boolean mayMirror(ActiveMQDestination name) {
        return mirrored(name) != null || name.isTopic() && name.isPattern() && !mirrors.isEmpty();
    }

    /** A destination, and all that forward to it by any way. Some may be wildcards. */
    Set<ActiveMQDestination> sources(ActiveMQDestination destination) {
        Set<ActiveMQDestination> all = new HashSet<>();
        Deque<ActiveMQDestination> open = new ArrayDeque<>(List.of(destination));
        for (ActiveMQDestination to = open.poll(); to != null; to = open.poll()) {
            if (!all.add(to)) {
                continue;
            }
            for (Route route : routes) {
                if (route.leadsTo(to) || to.isPattern() && route.to.stream().anyMatch(pattern(to)::matches)) {
                    ActiveMQDestination topic = route.topicBehind(to);
                    open.add(topic == null ? route.definition.getVirtualDestination() : topic);
                }
            }
        }
        return all;
    }

    /** The latest virtual topic that a name matches, or null. */
    VirtualTopic virtualTopic(ActiveMQDestination name) {
        return routes.stream()
                .filter(route -> route.definition instanceof VirtualTopic && route.from.matches(name))
                .map(route -> (VirtualTopic) route.definition)
                .reduce(null, (earlier, later) -> later);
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
        return routes.stream().map(route -> route.topicBehind(queue)).filter(Objects::nonNull).findFirst().orElse(null);
    }

    private static DestinationFilter pattern(ActiveMQDestination destination) {
        return DestinationFilter.parseFilter(destination);
    }

    private static int dots(String text) {
        return (int) text.chars().filter(c -> c == '.').count();
    }
}
