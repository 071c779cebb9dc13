package mqseal.activemq;

import java.io.IOException;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import org.apache.activemq.broker.region.virtual.FilteredDestination;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.filter.BooleanExpression;
import org.apache.activemq.filter.MessageEvaluationContext;

/**
 * Shows a composite destination's filters what is inside an envelope that the broker or a mover sends
 * through them. A message that matches no filter may be dropped, so one that does not open is refused.
 */
final class RouteFilters {
    /** The envelopes that are on their way. Anyone else's must not be routed by what it hides. */
    final Set<MessageId> moving = ConcurrentHashMap.newKeySet();

    private final Session session;

    RouteFilters(Core core) {
        session = Identity.ofBroker(core).session(Session.Verb.GET, new ActiveMQQueue("filter"));
    }

    void install(FilteredDestination target) {
        BooleanExpression own = target.getFilter();
        if (own != null && !(own instanceof SelectorFilter)) {
            target.setFilter(opening(new Selector(own, target.getSelector())));
        }
    }

    private SelectorFilter opening(Selector selector) {
        return new SelectorFilter() {
            @Override
            boolean offers(MessageEvaluationContext stored, Message message, ActiveMQDestination destination)
                    throws IOException {
                if (!Messages.looksSealed(message) || !moving.contains(message.getMessageId())) {
                    return selector.matchesStored(stored);
                }
                Request request = Request.stored(message).flag(Field.NEEDS_BODY, selector.readsBody);
                Reply opened = session.perform(Op.PEEK_FOR_BROKER, request).orThrow();
                return selector.matchesOpened(Head.open(message, opened), destination);
            }
        };
    }
}
