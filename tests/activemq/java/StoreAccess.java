import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.BrokerPluginSupport;
import org.apache.activemq.broker.ProducerBrokerExchange;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Message;
import org.apache.activemq.util.ByteSequence;

/**
 * A plugin for the tests' own brokers, which writes and lists a queue's messages without mqseal. It
 * saves restarting a broker without mqseal each time that a test needs a damaged message.
 *
 * <p>A message sent to {@code PLANT.name} is stored as it is on the queue {@code name}. One sent to
 * {@code LIST.name} has that queue's bodies written to the broker's file {@code listed}, in hex.
 */
public final class StoreAccess extends BrokerPluginSupport {
    @Override
    public void start() throws Exception {
        // Tests share this broker, so nothing else would stop it if their process were killed.
        ProcessHandle.current().parent().orElseThrow().onExit().thenRun(() -> Runtime.getRuntime().halt(1));
        super.start();
    }

    @Override
    public void send(ProducerBrokerExchange exchange, Message message) throws Exception {
        String[] name = message.getDestination().getPhysicalName().split("\\.", 2);
        Broker store = getBrokerService().getRegionBroker();
        if (name[0].equals("PLANT")) {
            message.setDestination(named(name[1]));
            store.send(exchange, message);
        } else if (name[0].equals("LIST")) {
            List<String> bodies = new ArrayList<>();
            for (Destination queue : store.getDestinations(named(name[1]))) {
                for (Message stored : queue.browse()) {
                    ByteSequence body = stored.getContent();
                    bodies.add(body == null ? "" : HexFormat.of().formatHex(body.data, body.offset, body.offset + body.length));
                }
            }
            Files.write(Path.of(System.getProperty("activemq.base"), "listed"), bodies);
        } else {
            super.send(exchange, message);
        }
    }

    private static ActiveMQDestination named(String name) {
        return ActiveMQDestination.createDestination(name, ActiveMQDestination.QUEUE_TYPE);
    }
}
