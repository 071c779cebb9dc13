package mqseal.activemq;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.activemq.command.ActiveMQDestination;

/** The temporary destinations: who made each, and which sealed requests have named it. */
final class Temporaries {
    private final Map<ActiveMQDestination, Identity> owners = new ConcurrentHashMap<>();
    private final Map<ActiveMQDestination, ActiveMQDestination> sources = new ConcurrentHashMap<>();

    void add(ActiveMQDestination temporary, Identity owner) {
        owners.putIfAbsent(temporary, owner);
    }

    void remove(ActiveMQDestination temporary) {
        owners.remove(temporary);
        sources.remove(temporary);
    }

    /** Has what is sent to {@code replyTo} sealed under the rule of {@code source}. */
    void bind(ActiveMQDestination replyTo, ActiveMQDestination source) {
        if (replyTo != null && replyTo.isTemporary() && source != null && !source.isTemporary()) {
            owners.computeIfPresent(replyTo, (temporary, owner) -> {
                sources.put(temporary, source);
                return owner;
            });
        }
    }

    /** The destination whose rule applies, or null. */
    ActiveMQDestination source(ActiveMQDestination destination) {
        return destination.isTemporary() ? sources.get(destination) : null;
    }

    /** The broker lets anyone consume from a temporary destination, so the user decides. */
    boolean isOwner(ActiveMQDestination temporary, Identity who) {
        Identity owner = owners.get(temporary);
        return owner != null && owner.user.equals(who.user);
    }

    /** Whom a reply is sealed for. Null for a bridge, which cannot say whose it is on the far broker. */
    String addressee(ActiveMQDestination destination, ActiveMQDestination source) {
        Identity owner = destination.isTemporary() ? owners.get(destination) : null;
        return owner == null || owner.access(Call.Verb.GET, source).mover ? null : owner.user;
    }
}
