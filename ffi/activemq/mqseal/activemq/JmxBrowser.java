package mqseal.activemq;

import java.io.IOException;
import java.util.Map;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.broker.jmx.DestinationView;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.DestinationFilter;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;

/** What JMX shows of a destination's messages. */
final class JmxBrowser {
    private JmxBrowser() {}

    /** The broker's own view, of the messages as they may be shown. It throws if the selector cannot be judged. */
    static DestinationView view(Jmx jmx, Destination destination, String selector) throws Exception {
        ActiveMQDestination name = destination.getActiveMQDestination();
        Message[] messages = destination.browse();
        try {
            new JmxSelector(jmx, selector).check(name, messages);
        } catch (JmxSelector.Unreadable refused) {
            throw jmx.refuse(Session.Verb.BROWSE, name, refused.getMessage());
        }
        for (int i = 0; i < messages.length; i++) {
            messages[i] = shown(jmx, name, messages[i]);
        }
        return new DestinationView(jmx.regions, new DestinationFilter(destination) {
            @Override
            public Message[] browse() {
                return messages;
            }
        });
    }

    /** An envelope as it is stored, and covered plaintext without what its rule would have sealed. */
    static Message shown(Jmx jmx, ActiveMQDestination destination, Message message) throws IOException {
        if (!jmx.covers(destination, message)) {
            return message;
        } else if (Messages.looksSealed(message)) {
            // A copy is of a class that JMX knows, and does not remember what it hides.
            return message.copy();
        }
        Session session = jmx.session(destination);
        if (mayRead(session, message, null)) {
            return message;
        }
        Message bare = Messages.like(message, "message");
        for (Map.Entry<String, Object> property : message.getProperties().entrySet()) {
            if (mayRead(session, message, property.getKey())) {
                bare.setProperty(property.getKey(), property.getValue());
            }
        }
        bare.setCorrelationId(mayRead(session, message, "JMSCorrelationID") ? message.getCorrelationId() : null);
        bare.setType(mayRead(session, message, "JMSType") ? message.getType() : null);
        return bare;
    }

    private static boolean mayRead(Session session, Message message, String name) throws IOException {
        return JmxSelector.mayRead(session, message, name).status == Status.DONE;
    }
}
