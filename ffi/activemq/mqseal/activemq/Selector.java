package mqseal.activemq;

import java.io.IOException;
import java.util.regex.Pattern;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;
import org.apache.activemq.filter.BooleanExpression;
import org.apache.activemq.filter.MessageEvaluationContext;
import org.apache.activemq.filter.NonCachedMessageEvaluationContext;
import org.apache.activemq.selector.SelectorParser;

/** A client's selector, evaluated by the broker's own code on what a message really holds. */
final class Selector {
    private static final Pattern READS_BODY = Pattern.compile("(?i)XPATH|XQUERY");

    /** Null if every message matches. */
    private final BooleanExpression expression;
    final boolean readsBody;

    Selector(BooleanExpression expression, String text) {
        this.expression = expression;
        readsBody = text != null && READS_BODY.matcher(text).find();
    }

    /** Throws what the broker would for a bad selector. */
    static Selector parse(String text) throws Exception {
        return new Selector(text == null ? null : SelectorParser.parse(text), text);
    }

    boolean takesAll() {
        return expression == null;
    }

    /** Behaves exactly as it would with no plugin, exceptions included. */
    boolean matchesStored(MessageEvaluationContext context) {
        try {
            return expression == null || expression.matches(context);
        } catch (Exception failure) {
            throw Selector.<RuntimeException>rethrow(failure);
        }
    }

    /** An error is no match, as in the broker. It is not logged, since it may quote a value. */
    boolean matchesOpened(Message opened, ActiveMQDestination destination) {
        MessageEvaluationContext context = new NonCachedMessageEvaluationContext();
        context.setMessageReference(opened);
        context.setDestination(destination);
        try {
            return expression == null || expression.matches(context);
        } catch (Exception failure) {
            return false;
        }
    }

    /** For a message that was sealed just now, unless the selector needs its body. */
    boolean canUse(Message message) {
        return message instanceof SealedMessage && !readsBody;
    }

    boolean matchesFresh(SealedMessage stored, ActiveMQDestination destination) throws IOException {
        return expression == null || matchesOpened(stored.head.forSelector(stored), destination);
    }

    /** Lets a JMS exception through a method that cannot name it. */
    @SuppressWarnings("unchecked")
    private static <T extends Exception> T rethrow(Exception failure) throws T {
        throw (T) failure;
    }
}
