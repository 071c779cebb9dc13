package mqseal.activemq;

import java.io.IOException;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.TransportConnection;
import org.apache.activemq.transport.TransportFilter;

/**
 * Turns down an MQTT publish.
 *
 * <p>MQTT 3 has no answer for that but to close the connection. Told of a failure, the broker's
 * connector would log the payload and acknowledge it.
 */
final class MqttPublishers {
    private final Private transport = new Private(TransportConnection.class, "transport");

    boolean includes(ConnectionContext context) {
        Object layer = context.getConnection() instanceof TransportConnection ? transport.get(context.getConnection()) : null;
        for (; layer != null; layer = layer instanceof TransportFilter ? ((TransportFilter) layer).getNext() : null) {
            // By name, since the classes are in jars that a broker need not have.
            if (layer.getClass().getSimpleName().startsWith("MQTT")) {
                return true;
            }
        }
        return false;
    }

    /** Closes the connection with the publish unanswered. */
    void disconnect(ConnectionContext context, Exception failure) {
        // Only the plugin's own words are known to quote nothing.
        String cause = isOwn(failure) ? failure.getMessage()
                : "mqseal: closing the connection, as the broker refused a publish with " + failure.getClass().getName();
        context.setDontSendReponse(true);
        context.getConnection().serviceException(new IOException(cause));
    }

    static boolean isOwn(Exception failure) {
        return String.valueOf(failure.getMessage()).startsWith("mqseal: ");
    }
}
