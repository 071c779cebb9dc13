import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import javax.management.Attribute;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanException;
import javax.management.MBeanInfo;
import javax.management.MBeanOperationInfo;
import javax.management.MBeanParameterInfo;
import javax.management.MBeanServerConnection;
import javax.management.ObjectName;
import javax.management.openmbean.CompositeData;
import javax.management.openmbean.TabularData;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXServiceURL;
import org.apache.activemq.command.ActiveMQBytesMessage;

/** An administrator's JMX client, for a broker with {@link LoopbackJmx}. An MBean is named by some of its keys. */
final class Console {
    private static MBeanServerConnection server;

    private Console() {}

    static void connect(String addressFile) throws Exception {
        server = JMXConnectorFactory.connect(new JMXServiceURL(Files.readString(Path.of(addressFile)))).getMBeanServerConnection();
    }

    /** The arguments have | between them. Each message of the result is an item. */
    static List<String> call(String keys, String operation, String arguments) throws Exception {
        ObjectName name = find(keys);
        if (operation.equals("browseMessages")) {
            String[] types = {Object.class.getName()};
            return shown(server.invoke(new ObjectName("test:type=BrowseMessages"), "apply", new Object[] {name}, types));
        }
        String[] words = arguments.isEmpty() ? new String[0] : arguments.split("\\|", -1);
        String[] types = Arrays.stream(server.getMBeanInfo(name).getOperations())
                .filter(it -> it.getName().equals(operation) && it.getSignature().length == words.length)
                .map(it -> Arrays.stream(it.getSignature()).map(MBeanParameterInfo::getType).toArray(String[]::new))
                .findFirst()
                .orElseThrow();
        Object[] values = new Object[words.length];
        for (int i = 0; i < words.length; i++) {
            values[i] = types[i].equals("int") ? Integer.valueOf(words[i]) : types[i].endsWith("Map") ? Map.of("payId", words[i]) : words[i];
        }
        try {
            return shown(server.invoke(name, operation, values, types));
        } catch (MBeanException wrapped) {
            throw wrapped.getTargetException();
        }
    }

    static List<String> get(String keys, String attribute) throws Exception {
        return shown(server.getAttribute(find(keys), attribute));
    }

    static void set(String keys, String attribute, String value) throws Exception {
        server.setAttribute(find(keys), new Attribute(attribute, value));
    }

    static List<String> operations(String keys) throws Exception {
        return List.copyOf(new TreeSet<>(Arrays.stream(server.getMBeanInfo(find(keys)).getOperations()).map(MBeanOperationInfo::getName).toList()));
    }

    /** Its class, and the name of each attribute that can be read. */
    static List<String> describe(String keys) throws Exception {
        ObjectName name = find(keys);
        MBeanInfo info = server.getMBeanInfo(name);
        TreeSet<String> all = new TreeSet<>(List.of(info.getClassName()));
        String[] attributes = Arrays.stream(info.getAttributes()).map(MBeanAttributeInfo::getName).toArray(String[]::new);
        server.getAttributes(name, attributes).asList().forEach(attribute -> all.add(attribute.getName()));
        return List.copyOf(all);
    }

    /** Sends an envelope as version 1 quarantined it: with only a cause, and the queue that it came from. */
    static void sendAsVersion1(String who, String to, String hex, String from) throws Exception {
        try (Link link = new Link(who)) {
            ActiveMQBytesMessage message = (ActiveMQBytesMessage) link.session.createBytesMessage();
            message.writeBytes(HexFormat.of().parseHex(hex));
            message.setStringProperty("mqsealCause", "it is not sealed");
            message.setOriginalDestination(Link.named(from));
            link.send(to, message);
        }
    }

    /** The one with the fewest other keys. */
    private static ObjectName find(String keys) throws Exception {
        return server.queryNames(new ObjectName("org.apache.activemq:" + keys + ",*"), null).stream()
                .min((one, other) -> one.getKeyPropertyList().size() - other.getKeyPropertyList().size())
                .orElseThrow();
    }

    private static List<String> shown(Object result) {
        List<?> items = result == null ? List.of()
                : result instanceof Object[] ? Arrays.asList((Object[]) result)
                : result instanceof TabularData ? List.copyOf(((TabularData) result).values())
                : result instanceof List ? (List<?>) result
                : List.of(result);
        return items.stream().map(item -> item instanceof CompositeData ? row((CompositeData) item) : item.toString()).toList();
    }

    /** Its id, and then all that it holds. */
    private static String row(CompositeData row) {
        List<String> parts = new ArrayList<>(List.of(row.get("JMSMessageID").toString()));
        for (Object value : row.values()) {
            StringBuilder text = new StringBuilder();
            if (value instanceof Byte[]) {
                Arrays.stream((Byte[]) value).forEach(it -> text.append(it >= ' ' ? (char) it.byteValue() : '.'));
            } else {
                text.append(value);
            }
            parts.add(text.toString());
        }
        return String.join(" ", parts);
    }
}
