package mqseal.activemq;

import java.io.IOException;
import java.util.Map;
import java.util.Objects;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.region.AbstractSubscription;
import org.apache.activemq.broker.region.DurableTopicSubscription;
import org.apache.activemq.broker.region.RegionBroker;
import org.apache.activemq.broker.region.Subscription;
import org.apache.activemq.broker.region.TopicRegion;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.command.RemoveSubscriptionInfo;
import org.apache.activemq.command.SubscriptionInfo;
import org.apache.activemq.filter.BooleanExpression;
import org.apache.activemq.filter.LogicExpression;
import org.apache.activemq.filter.MessageEvaluationContext;
import org.apache.activemq.filter.NonCachedMessageEvaluationContext;
import org.apache.activemq.selector.SelectorParser;
import org.apache.activemq.store.MessageRecoveryListener;
import org.apache.activemq.store.PersistenceAdapter;
import org.apache.activemq.store.TopicMessageStore;
import org.apache.activemq.util.SubscriptionKey;

/**
 * Durable subscriptions, whose selectors the broker stores and evaluates while nobody is reading.
 *
 * <p>A new one on a covered topic is stored with a selector that is always true and carries the
 * client's own, sealed. One that was made earlier keeps its stored selector, since the broker
 * deletes the backlog of a subscription whose selector changes.
 *
 * <p>Nobody's rights are known while nobody is reading, and which messages arrive would tell a
 * subscriber what they hold. So envelopes are opened here only on a covered topic, and only for a
 * subscriber who could open them all. For any other, they are kept and judged at dispatch.
 */
final class Durables {
    private static final String BEFORE = "mqsealSelector IS NULL OR mqsealSelector <> '";
    private static final String AFTER = "'";
    /** Starts the sealed text of a selector that may not be shown what is sealed. */
    private static final String BLIND = "?";

    private final Broker broker;
    private final boolean uninstall;
    private final Identity nobody;
    private final Session session;
    private final Private expression = new Private(AbstractSubscription.class, "selectorExpression");
    private volatile boolean started;

    Durables(Core core, Broker broker, boolean uninstall) {
        this.broker = broker;
        this.uninstall = uninstall;
        nobody = new Identity(core, new ConnectionContext());
        session = nobody.session(Session.Verb.GET, new ActiveMQTopic("durable"));
    }

    Subscription add(Broker regions, Reader reader, ConsumerInfo info) throws Exception {
        String clientId = reader.context.getClientId();
        DurableTopicSubscription existing = all().get(new SubscriptionKey(clientId, info.getSubscriptionName()));
        String own = info.getSelector();
        boolean resumes = existing != null && existing.getConsumerInfo().getDestination().equals(info.getDestination());
        String stored = resumes ? existing.getSelector() : null;
        ConsumerInfo given = info;
        if (own != null && !own.equals(stored) && (reader.guarded && !uninstall || isSealed(stored))) {
            given = info.copy();
            String sighted = seal(own);
            String blind = seal(BLIND + own);
            given.setSelector(sighted.equals(stored) || reader.opensAll && !blind.equals(stored) ? sighted : blind);
        }
        if (existing != null && !existing.isActive() && differs(existing.getConsumerInfo(), given)) {
            // The broker would do this itself, but not on a topic that is wrapped.
            RemoveSubscriptionInfo old = new RemoveSubscriptionInfo();
            old.setClientId(clientId);
            old.setSubscriptionName(info.getSubscriptionName());
            regions.removeSubscription(reader.context, old);
        }
        Subscription subscription = regions.addConsumer(reader.context, given);
        filter(subscription);
        return subscription;
    }

    private static boolean differs(ConsumerInfo one, ConsumerInfo other) {
        return !Objects.equals(one.getSelector(), other.getSelector())
                || !one.getDestination().equals(other.getDestination());
    }

    void filterAtStart() {
        if (!started) {
            filterEach();
        }
    }

    /** Puts a filter on each that the broker has restored by itself. */
    void filterAll() {
        filterEach();
        started = true;
    }

    private void filterEach() {
        for (Subscription subscription : all().values()) {
            filter(subscription);
        }
    }

    private synchronized void filter(Subscription subscription) {
        Object parsed = expression.get(subscription);
        if (subscription.getSelector() != null && !(parsed instanceof SelectorFilter)) {
            expression.set(subscription, new DurableFilter((BooleanExpression) parsed, subscription.getSelector()));
        }
    }

    /** With {@code uninstall}, stores each subscription's own selector again. */
    void beforeStart() throws Exception {
        if (!uninstall) {
            return;
        }
        PersistenceAdapter adapter = broker.getBrokerService().getPersistenceAdapter();
        for (ActiveMQDestination destination : adapter.getDestinations()) {
            if (destination instanceof ActiveMQTopic) {
                restore(adapter, adapter.createTopicMessageStore((ActiveMQTopic) destination));
            }
        }
    }

    private void restore(PersistenceAdapter adapter, TopicMessageStore store) throws Exception {
        boolean isKahaDb = adapter.getClass().getSimpleName().contains("KahaDB");
        for (SubscriptionInfo info : store.getAllSubscriptions()) {
            if (!isSealed(info.getSelector())) {
                continue;
            }
            // A store starts a subscription that is added again after the last message.
            if (hasBacklog(store, info, isKahaDb)) {
                throw new IllegalStateException("mqseal: the durable subscription "
                        + info.getSubscriptionName() + " of " + info.getClientId()
                        + " has a backlog: start without uninstall, and let it be read");
            }
            info.setSelector(own(open(info.getSelector())));
            // KahaDB replaces one in a single step, which no crash can split.
            if (!isKahaDb) {
                store.deleteSubscription(info.getClientId(), info.getSubscriptionName());
            }
            store.addSubscription(info, false);
        }
    }

    /** A JDBC store counts all that follows the last acknowledgement, even what the selector passed over. */
    private boolean hasBacklog(TopicMessageStore store, SubscriptionInfo info, boolean countsExactly) throws Exception {
        int count = store.getMessageCount(info.getClientId(), info.getSubscriptionName());
        if (count == 0 || countsExactly) {
            return count > 0;
        }
        Search search = new Search(new DurableFilter(SelectorParser.parse(info.getSelector()), info.getSelector()));
        store.recoverSubscription(info.getClientId(), info.getSubscriptionName(), search);
        return search.found || !search.looked;
    }

    /** Looks for a stored message that a filter keeps. */
    private static final class Search implements MessageRecoveryListener {
        private final SelectorFilter filter;
        boolean looked;
        boolean found;

        Search(SelectorFilter filter) {
            this.filter = filter;
        }

        @Override
        public boolean recoverMessage(Message message) {
            MessageEvaluationContext context = new NonCachedMessageEvaluationContext();
            context.setMessageReference(message);
            looked = true;
            found = found || filter.matches(context);
            return !found;
        }

        @Override
        public boolean recoverMessageReference(MessageId unread) {
            found = true;
            return false;
        }

        @Override
        public boolean hasSpace() {
            return !found;
        }

        @Override
        public boolean isDuplicate(MessageId id) {
            return false;
        }
    }

    private Map<SubscriptionKey, DurableTopicSubscription> all() {
        RegionBroker regions = (RegionBroker) broker.getAdaptor(RegionBroker.class);
        return ((TopicRegion) regions.getTopicRegion()).getDurableSubscriptions();
    }

    private static boolean isSealed(String stored) {
        return stored != null && stored.startsWith(BEFORE) && stored.endsWith(AFTER) && stored.length() > BEFORE.length();
    }

    private String seal(String text) {
        return BEFORE + change(Op.SEAL_SELECTOR, text) + AFTER;
    }

    private String change(Op op, String selector) {
        return session.perform(op, new Request().text(Field.SELECTOR, selector)).orThrow().text(Field.SELECTOR);
    }

    private static String own(String opened) {
        return opened.startsWith(BLIND) ? opened.substring(BLIND.length()) : opened;
    }

    private String open(String stored) {
        String sealed = stored.substring(BEFORE.length(), stored.length() - AFTER.length());
        return change(Op.OPEN_SELECTOR, sealed);
    }

    /** What cannot be judged now is kept, and judged again when it is dispatched. */
    private final class DurableFilter extends SelectorFilter {
        private final BooleanExpression parsed;
        private final String stored;
        private volatile boolean blind;
        private volatile Selector selector;

        DurableFilter(BooleanExpression parsed, String stored) {
            this.parsed = parsed;
            this.stored = stored;
            selector = isSealed(stored) ? null : new Selector(parsed, stored);
        }

        @Override
        boolean offers(MessageEvaluationContext context, Message message, ActiveMQDestination destination)
                throws IOException {
            if (selector == null) {
                try {
                    String opened = open(stored);
                    String own = own(opened);
                    blind = opened.startsWith(BLIND);
                    selector = new Selector(LogicExpression.createAND(parsed, SelectorParser.parse(own)), own);
                } catch (Exception withoutKeys) {
                    return true;
                }
            }
            if (!Messages.looksSealed(message)) {
                return isSealed(stored) ? selector.matchesOpened(message, destination) : selector.matchesStored(context);
            } else if (blind || nobody.session(Session.Verb.GET, destination).rule == null) {
                return true;
            } else if (selector.canUse(message)) {
                return selector.matchesFresh((SealedMessage) message, destination);
            }
            Reply reply = session.perform(Op.PEEK_FOR_BROKER, Request.stored(message).flag(Field.NEEDS_BODY, selector.readsBody));
            return reply.status != Status.DONE || selector.matchesOpened(Head.open(message, reply), destination);
        }
    }
}
