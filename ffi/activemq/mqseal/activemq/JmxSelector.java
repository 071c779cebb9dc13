package mqseal.activemq;

import java.io.IOException;
import java.util.regex.Pattern;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.Message;
import org.apache.activemq.filter.BooleanExpression;
import org.apache.activemq.filter.MessageEvaluationContext;
import org.apache.activemq.filter.NonCachedMessageEvaluationContext;
import org.apache.activemq.selector.SelectorParser;

/**
 * A selector that was given over JMX. It is shown only what is stored, and is stopped as soon as it
 * asks for something that is sealed, where any answer would be either wrong or a disclosure.
 */
final class JmxSelector {
    private static final Pattern LITERAL = Pattern.compile("'[^']*'");
    private static final Pattern READS_BODY = Pattern.compile("(?i)\\b(XPATH|XQUERY)\\b");

    /** The selector cannot be judged on a message. */
    static final class Unreadable extends RuntimeException {
        private static final long serialVersionUID = 1;

        Unreadable(String why) {
            super(why, null, false, false);
        }
    }

    private final Jmx jmx;
    /** Null if every message matches. */
    private final BooleanExpression expression;
    private final boolean readsBody;

    /** Throws what the broker would for a bad selector. */
    JmxSelector(Jmx jmx, String text) throws Exception {
        this.jmx = jmx;
        expression = text == null || text.isEmpty() ? null : SelectorParser.parse(text);
        readsBody = expression != null && READS_BODY.matcher(LITERAL.matcher(text).replaceAll("''")).find();
    }

    boolean takesAll() {
        return expression == null;
    }

    boolean matches(ActiveMQDestination destination, Message message) throws Exception {
        if (expression == null) {
            return true;
        }
        Message shown = message;
        if (jmx.covers(destination, message)) {
            Session session = jmx.session(destination);
            if (readsBody) {
                require(session, message, null);
            } else {
                shown = new Watched(session, message);
            }
        }
        MessageEvaluationContext context = new NonCachedMessageEvaluationContext();
        context.setMessageReference(shown);
        context.setDestination(destination);
        return expression.matches(context);
    }

    /** Throws {@link Unreadable} unless it can be judged on all of these. */
    void check(ActiveMQDestination destination, Message[] messages) {
        for (Message message : messages) {
            try {
                if (jmx.covers(destination, message)) {
                    matches(destination, message);
                }
            } catch (Unreadable refused) {
                throw refused;
            } catch (Exception ownFault) {
                // The operation itself meets it again, and does what the broker does.
                continue;
            }
        }
    }

    /** Asks about a property, or with no name about the body. */
    static Reply mayRead(Session session, Message message, String name) throws IOException {
        return session.perform(Op.JMX_MAY_READ, Request.stored(message).text(Field.PROPERTY_NAME, name));
    }

    private static void require(Session session, Message message, String name) {
        Reply reply = Jmx.unchecked(() -> mayRead(session, message, name));
        if (reply.status != Status.DONE) {
            throw new Unreadable(reply.text(Field.CAUSE));
        }
    }

    /** A stored message that asks the session before it answers. */
    private static final class Watched extends ActiveMQMessage {
        private final Session session;
        private final Message stored;

        Watched(Session session, Message stored) {
            this.session = session;
            this.stored = stored;
            Messages.copyHeaders(stored, this);
        }

        @Override
        public Object getProperty(String name) throws IOException {
            require(session, stored, name);
            return stored.getProperty(name);
        }

        @Override
        public String getCorrelationId() {
            require(session, stored, "JMSCorrelationID");
            return stored.getCorrelationId();
        }

        @Override
        public String getType() {
            require(session, stored, "JMSType");
            return stored.getType();
        }
    }
}
