package mqseal.activemq;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.advisory.AdvisorySupport;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.BrokerFilter;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.RegionBroker;
import org.apache.activemq.broker.region.Subscription;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ConnectionId;
import org.apache.activemq.command.ConsumerId;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.Message;
import org.apache.activemq.filter.BooleanExpression;
import org.apache.activemq.filter.LogicExpression;

/**
 * Authorises each consumer, and puts a {@link SelectorFilter} in place of its selector.
 *
 * <p>It is the last filter before the regions, so that advisories, and the bridges that live on
 * them, see each consumer as its client described it.
 */
final class ConsumerBroker extends BrokerFilter {
    private final Core core;
    private final Durables durables;
    private final Forwarding forwarding;
    private final Sender sender;
    private final Map<ConsumerId, Reader> readers = new ConcurrentHashMap<>();

    private ConsumerBroker(Broker regions, Core core, Durables durables, Forwarding forwarding, Sender sender) {
        super(regions);
        this.core = core;
        this.durables = durables;
        this.forwarding = forwarding;
        this.sender = sender;
    }

    static ConsumerBroker install(Broker chain, Core core, Durables durables, Forwarding forwarding, Sender sender) {
        BrokerFilter last = null;
        for (Broker broker = chain; broker instanceof BrokerFilter; broker = last.getNext()) {
            last = (BrokerFilter) broker;
        }
        if (last == null || !(last.getNext() instanceof RegionBroker)) {
            throw new IllegalStateException("mqseal: list its bean first among the plugins");
        }
        ConsumerBroker consumers = new ConsumerBroker(last.getNext(), core, durables, forwarding, sender);
        new Private(BrokerFilter.class, "next").set(last, consumers);
        return consumers;
    }

    /** Null for an advisory consumer, or one that has gone. */
    Reader reader(ConsumerId id) {
        return id == null ? null : readers.get(id);
    }

    @Override
    public Subscription addConsumer(ConnectionContext context, ConsumerInfo info) throws Exception {
        Reader reader = new Reader(core, sender, context, info);
        checkId(reader);
        ActiveMQDestination named = info.getDestination();
        for (ActiveMQDestination one : Forwarding.parts(named)) {
            Request request = new Request()
                    .destination(Field.SOURCE, forwarding.topicBehind(one))
                    .text(Field.SELECTOR, reader.selectorText)
                    .flag(Field.IS_WILDCARD, one.isPattern());
            Reply reply = reader.session(one).perform(Op.SUBSCRIBE, request).orThrow();
            reader.guarded |= reply.status == Status.DONE;
            reader.opensAll &= reply.has(Field.OPENS_ALL);
        }
        if (!reader.guarded && !named.isPattern() && AdvisorySupport.isAdvisoryTopic(named)) {
            return super.addConsumer(context, info);
        }
        if (reader.guarded) {
            // A message can be withheld only where the dispatching thread holds no lock.
            info.setDispatchAsync(true);
        }
        Reader before = readers.put(info.getConsumerId(), reader);
        try {
            return info.isDurable() ? durables.add(next, reader, info) : addFiltered(context, reader, info);
        } catch (Exception failure) {
            readers.compute(info.getConsumerId(), (id, own) -> before);
            throw failure;
        }
    }

    /** A dispatch is judged for whoever holds its consumer's id, which a client chooses freely. */
    private void checkId(Reader reader) {
        ConsumerId id = reader.info.getConsumerId();
        ConnectionId own = reader.context.getConnection() == null ? null : reader.context.getConnectionId();
        Reader holder = readers.get(id);
        if (own != null && !own.getValue().equals(id.getConnectionId())
                || holder != null && !holder.who.user.equals(reader.who.user) && !reader.who.isBroker()) {
            String why = "the consumer's id is another connection's";
            reader.session(reader.info.getDestination()).refuse(why);
            throw new SecurityException("mqseal: " + why);
        }
    }

    /** The subscription reads the selector and the predicate once, when it is made. */
    private Subscription addFiltered(ConnectionContext context, Reader reader, ConsumerInfo info) throws Exception {
        String selector = info.getSelector();
        BooleanExpression predicate = info.getAdditionalPredicate();
        info.setSelector(null);
        info.setAdditionalPredicate(
                predicate == null ? reader.filter : LogicExpression.createAND(predicate, reader.filter));
        try {
            return super.addConsumer(context, info);
        } finally {
            info.setSelector(selector);
            info.setAdditionalPredicate(predicate);
        }
    }

    @Override
    public void removeConsumer(ConnectionContext context, ConsumerInfo info) throws Exception {
        try {
            super.removeConsumer(context, info);
        } finally {
            // A client that has reconnected may have taken the id over already.
            readers.computeIfPresent(info.getConsumerId(), (id, it) -> it.context == context ? null : it);
        }
    }

    /** A message that is being forwarded may make a destination, and so change where it goes on to. */
    @Override
    public Destination addDestination(ConnectionContext context, ActiveMQDestination name, boolean createIfTemporary)
            throws Exception {
        Destination destination = super.addDestination(context, name, createIfTemporary);
        if (forwarding.forwardsFrom(name)) {
            sender.arrivals.settle();
        }
        return destination;
    }

    /** The scheduler may send before the broker has finished starting. */
    @Override
    public void send(ProducerBrokerExchange exchange, Message message) throws Exception {
        durables.filterAtStart();
        super.send(exchange, message);
    }

    /** Has queues offer again what their readers passed over, if that may now be delivered. */
    void offerAgain(boolean policyChanged) {
        for (Reader reader : readers.values()) {
            if (reader.takeWaiting() || policyChanged) {
                for (ActiveMQDestination one : Forwarding.parts(reader.info.getDestination())) {
                    if (one.isQueue()) {
                        getDestinations(one).forEach(Destination::wakeup);
                    }
                }
            }
        }
    }
}
