import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.rmi.server.RMIServerSocketFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import javax.management.StandardMBean;
import javax.management.remote.JMXAuthenticator;
import javax.management.remote.JMXConnectorServer;
import javax.management.remote.JMXConnectorServerFactory;
import javax.management.remote.JMXPrincipal;
import javax.management.remote.JMXServiceURL;
import javax.management.remote.rmi.RMIConnectorServer;
import javax.security.auth.Subject;
import org.apache.activemq.broker.BrokerPluginSupport;

/**
 * A plugin for the tests' own brokers: a JMX connector on loopback, whose address is written to the
 * broker's file {@code jmx}. Every caller is the user {@code operator}.
 */
public final class LoopbackJmx extends BrokerPluginSupport {
    private JMXConnectorServer connector;

    @Override
    public void start() throws Exception {
        super.start();
        System.setProperty("java.rmi.server.hostname", "127.0.0.1");
        RMIServerSocketFactory sockets = port -> new ServerSocket(port, 0, InetAddress.getByName("127.0.0.1"));
        JMXAuthenticator users = credentials -> new Subject(true, Set.of(new JMXPrincipal("operator")), Set.of(), Set.of());
        MBeanServer server = ManagementFactory.getPlatformMBeanServer();
        Function<Object, Object> inProcess = name -> browseMessages(server, (ObjectName) name);
        server.registerMBean(new StandardMBean(inProcess, Function.class), new ObjectName("test:type=BrowseMessages"));
        connector = JMXConnectorServerFactory.newJMXConnectorServer(
                new JMXServiceURL("service:jmx:rmi://127.0.0.1"),
                Map.of(RMIConnectorServer.RMI_SERVER_SOCKET_FACTORY_ATTRIBUTE, sockets, JMXConnectorServer.AUTHENTICATOR, users),
                server);
        connector.start();
        Files.writeString(Path.of(System.getProperty("activemq.base"), "jmx"), connector.getAddress().toString());
    }

    @Override
    public void stop() throws Exception {
        connector.stop();
        super.stop();
    }

    /** Its result cannot cross a connector, so only a console in the broker's JVM can call it. */
    private static List<String> browseMessages(MBeanServer server, ObjectName name) {
        try {
            List<String> all = new ArrayList<>();
            for (Object message : (List<?>) server.invoke(name, "browseMessages", null, null)) {
                all.add(message.getClass().getName() + " " + message);
            }
            return all;
        } catch (JMException failure) {
            throw new IllegalStateException(failure);
        }
    }
}
