package mqseal.activemq;

import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.activemq.command.ActiveMQDestination;

/**
 * The temporary destinations: who made each, and which sealed requests have named it.
 *
 * <p>The broker lets anyone remove one, make it again under the same name, and consume from it. So
 * one that was named stays its first owner's, and sealed, after it has gone.
 */
final class Temporaries {
    private static final int REMEMBERED = 20_000;

    private final Map<ActiveMQDestination, Identity> makers = new HashMap<>();
    private final Map<ActiveMQDestination, Binding> bound = new HashMap<>();
    /** Oldest first. */
    private final Map<ActiveMQDestination, Binding> gone = new LinkedHashMap<>();

    /** The destination whose rule seals replies, and whose they are. */
    private static final class Binding {
        final ActiveMQDestination source;
        final String owner;
        /** The owner is a mover, such as a bridge, which cannot say whose it is on the far broker. */
        final boolean moved;
        final boolean bridged;

        Binding(ActiveMQDestination source, Identity owner) {
            this.source = source;
            this.owner = owner.user;
            moved = owner.access(Call.Verb.GET, source).mover;
            bridged = owner.isBridge;
        }
    }

    synchronized void add(ActiveMQDestination temporary, Identity maker) {
        if (makers.putIfAbsent(temporary, maker) != null) {
            return;
        }
        Binding earlier = gone.remove(temporary);
        if (earlier != null) {
            // When a client fails over, it changes places with a bridge that stands in for it.
            boolean swapped = earlier.bridged || maker.isBridge && maker.access(Call.Verb.GET, earlier.source).permitted;
            bound.put(temporary, swapped ? new Binding(earlier.source, maker) : earlier);
        }
    }

    synchronized void remove(ActiveMQDestination temporary) {
        makers.remove(temporary);
        Binding binding = bound.remove(temporary);
        if (binding != null && gone.put(temporary, binding) == null && gone.size() > REMEMBERED) {
            gone.remove(gone.keySet().iterator().next());
        }
    }

    /**
     * Has what is sent to {@code replyTo} sealed under the rule of {@code source}, which has one.
     * Only the owner changes an earlier choice.
     */
    void bind(ActiveMQDestination replyTo, ActiveMQDestination source, Identity by) {
        if (replyTo == null || !replyTo.isTemporary() || source.isTemporary()) {
            return;
        }
        synchronized (this) {
            Identity maker = makers.get(replyTo);
            Binding earlier = bound.get(replyTo);
            boolean may = earlier == null || by != null && by.user.equals(earlier.owner)
                    && maker.user.equals(earlier.owner) && !source.equals(earlier.source);
            if (maker != null && may) {
                bound.put(replyTo, new Binding(source, maker));
            }
        }
    }

    /** The destination whose rule applies, or null. */
    ActiveMQDestination source(ActiveMQDestination destination) {
        Binding binding = binding(destination);
        return binding == null ? null : binding.source;
    }

    /** Whom a reply is sealed for, or null. */
    String addressee(ActiveMQDestination destination) {
        Binding binding = binding(destination);
        return binding == null || binding.moved ? null : binding.owner;
    }

    synchronized boolean isOwner(ActiveMQDestination temporary, Identity who) {
        Binding binding = binding(temporary);
        Identity maker = makers.get(temporary);
        return binding != null ? binding.owner.equals(who.user) : maker != null && maker.user.equals(who.user);
    }

    private Binding binding(ActiveMQDestination destination) {
        if (!destination.isTemporary()) {
            return null;
        }
        synchronized (this) {
            return bound.getOrDefault(destination, gone.get(destination));
        }
    }
}
