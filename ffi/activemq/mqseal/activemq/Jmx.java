package mqseal.activemq;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.concurrent.Callable;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.broker.jmx.ManagedRegionBroker;
import org.apache.activemq.broker.jmx.SubscriptionView;
import org.apache.activemq.broker.region.AbstractSubscription;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;

/** What the MBeans share: the broker's parts, and the records of what is done to covered messages. */
final class Jmx {
    final Private expression = new Private(AbstractSubscription.class, "selectorExpression");
    final Private subscription = new Private(SubscriptionView.class, "subscription");
    final JmxUsers users = new JmxUsers();
    final ManagedRegionBroker regions;
    final ConsumerBroker consumers;

    private final Identity broker;

    Jmx(Core core, ManagedRegionBroker regions, ConsumerBroker consumers) {
        this.regions = regions;
        this.consumers = consumers;
        broker = Identity.ofBroker(core);
    }

    Session session(ActiveMQDestination destination) {
        return broker.session(Session.Verb.GET, destination);
    }

    /** An envelope is covered wherever it is. */
    boolean covers(ActiveMQDestination destination, Message message) {
        return Messages.looksSealed(message) || session(destination).rule != null;
    }

    boolean isQuarantine(ActiveMQDestination destination) {
        return session(destination).perform(Op.IS_QUARANTINE).orThrow().status == Status.DONE;
    }

    /** Whether a rule covers any destination that the name may match. */
    boolean reachesARule(ActiveMQDestination name) {
        for (ActiveMQDestination one : name.isComposite() ? name.getCompositeDestinations() : new ActiveMQDestination[] {name}) {
            Request request = new Request().flag(Field.IS_WILDCARD, one.isPattern());
            if (session(one).perform(Op.REACHES_A_RULE, request).orThrow().status == Status.DONE) {
                return true;
            }
        }
        return false;
    }

    /** Records what is about to be done to a message, if it is covered. If this throws, it must not be done. */
    void record(Session.Verb verb, ActiveMQDestination destination, Message message, String what) {
        if (covers(destination, message)) {
            write(verb, destination, about(message), what).orThrow();
        }
    }

    /** The same for messages that cannot be named. */
    void record(ActiveMQDestination destination, long count, String what) {
        write(Session.Verb.GET, destination, new Request().text(Field.COUNT, Long.toString(count)), what).orThrow();
    }

    /** Records that what was recorded did not happen. */
    void failed(Session.Verb verb, ActiveMQDestination destination, Message message, Exception failure) {
        if (covers(destination, message)) {
            write(verb, destination, about(message).flag(Field.FAILURE, true), "the broker threw " + failure.getClass().getName());
        }
    }

    /** Records a refusal, and gives what to throw, which is of a class that every JMX client has. */
    RuntimeException refuse(Session.Verb verb, ActiveMQDestination destination, String why) {
        write(verb, destination, new Request().flag(Field.CODE, true), why);
        return new IllegalArgumentException("mqseal: " + why);
    }

    private static Request about(Message message) {
        return new Request().content(Messages.looksSealed(message) ? message.getContent() : null);
    }

    private Reply write(Session.Verb verb, ActiveMQDestination destination, Request request, String cause) {
        request.text(Field.USER, users.current()).text(Field.CAUSE, cause);
        return broker.session(verb, destination).perform(Op.JMX_RECORD, request);
    }

    /** Calls a method for a proxy, and throws what it throws. */
    static Object invoke(Object target, Method method, Object... arguments) throws Throwable {
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException thrown) {
            throw thrown.getCause();
        }
    }

    /** Lets a JMS exception through a method that cannot name it. */
    static <T> T unchecked(Callable<T> action) {
        return Jmx.<T, RuntimeException>call(action);
    }

    @SuppressWarnings("unchecked")
    private static <T, E extends Exception> T call(Callable<T> action) throws E {
        try {
            return action.call();
        } catch (Exception failure) {
            throw (E) failure;
        }
    }
}
