package mqseal.activemq;

import java.security.Principal;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.activemq.broker.Connection;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.security.SecurityContext;

/** A user as the broker authenticated them, with what the policy last said of them. */
final class Identity {
    /** How many destinations' answers are remembered for each verb. */
    private static final int REMEMBERED = 1024;

    final String user;
    final String origin;
    final List<String> groups = new ArrayList<>();
    final SecurityContext security;
    /** The client says so itself, so it never stands in for a check of the policy. */
    final boolean isBridge;

    private final Core core;
    private final List<Map<ActiveMQDestination, Access>> answers =
            List.of(new ConcurrentHashMap<>(), new ConcurrentHashMap<>(), new ConcurrentHashMap<>());

    /** The name that a client merely claims is never used. */
    Identity(Core core, ConnectionContext context) {
        this.core = core;
        security = context.getSecurityContext();
        user = security == null || security.getUserName() == null ? "" : security.getUserName();
        isBridge = context.isNetworkConnection();
        Connection connection = context.getConnection();
        String address = connection == null ? null : connection.getRemoteAddress();
        origin = address == null ? "the broker" : address;
        if (security != null && security.getPrincipals() != null) {
            for (Principal principal : security.getPrincipals()) {
                // By name, since the class is in a jar that a broker need not have.
                if (principal.getClass().getSimpleName().equals("GroupPrincipal")) {
                    groups.add(principal.getName());
                }
            }
        }
    }

    boolean isBroker() {
        return security != null && security.isBrokerContext();
    }

    /** What the destination's own rule says. */
    Access access(Call.Verb verb, ActiveMQDestination destination) {
        Map<ActiveMQDestination, Access> known = answers.get(verb.ordinal());
        Access access = known.get(destination);
        if (access == null || access.epoch != core.epoch()) {
            access = access(verb, destination, null);
            if (known.size() >= REMEMBERED) {
                known.clear();
            }
            known.put(destination, access);
        }
        return access;
    }

    /** What that rule says or, if there is none, the rule of {@code source}. */
    Access access(Call.Verb verb, ActiveMQDestination destination, ActiveMQDestination source) {
        return new Access(core, new Call(this, verb, destination, source));
    }
}
