package mqseal.activemq;

import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;
import org.apache.activemq.filter.BooleanExpression;
import org.apache.activemq.filter.MessageEvaluationContext;

/** What a subscription asks in place of its selector. */
abstract class SelectorFilter implements BooleanExpression {
    /** Whether the subscription is to be offered a message that is stored on {@code destination}. */
    abstract boolean offers(MessageEvaluationContext context, Message message, ActiveMQDestination destination)
            throws IOException;

    @Override
    public final boolean matches(MessageEvaluationContext context) {
        try {
            Message message = context.isDropped() ? null : context.getMessage();
            if (message == null) {
                return false;
            }
            ActiveMQDestination destination = context.getDestination();
            return offers(context, message, destination == null ? message.getDestination() : destination);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    @Override
    public final Object evaluate(MessageEvaluationContext context) {
        return matches(context);
    }
}
