import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.DatagramSocket;
import java.net.InetAddress;
import javax.jms.MessageListener;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.region.policy.MessageQuery;
import org.apache.activemq.broker.util.UDPTraceBrokerPlugin;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQTextMessage;
import org.apache.activemq.command.Message;
import org.apache.activemq.security.MessageAuthorizationPolicy;

/** What an administrator would write for the broker's features that need a class. */
public final class FeatureBeans {
    private FeatureBeans() {}

    /** Refuses messages that have the property {@code barred}. */
    public static final class Authorization implements MessageAuthorizationPolicy {
        @Override
        public boolean isAllowedToConsume(ConnectionContext context, Message message) {
            try {
                return message.getProperty("barred") == null;
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
        }
    }

    /** Gives each new subscriber message 7. */
    public static final class Query implements MessageQuery {
        @Override
        public void execute(ActiveMQDestination destination, MessageListener listener) throws Exception {
            ActiveMQTextMessage message = new ActiveMQTextMessage();
            message.setText("from the query");
            message.setIntProperty("n", 7);
            listener.onMessage(message);
        }

        @Override
        public boolean validateUpdate(Message message) {
            return true;
        }
    }

    /** The broker's own plugin, whose socket would otherwise be bound to every address. */
    public static final class LoopbackTrace extends UDPTraceBrokerPlugin {
        @Override
        protected DatagramSocket createSocket() throws IOException {
            return new DatagramSocket(0, InetAddress.getLoopbackAddress());
        }
    }
}
