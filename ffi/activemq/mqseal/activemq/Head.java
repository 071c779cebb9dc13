package mqseal.activemq;

import java.io.DataInputStream;
import java.io.IOException;
import java.util.Map;
import mqseal.activemq.Protocol.Field;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.Message;
import org.apache.activemq.util.ByteArrayInputStream;
import org.apache.activemq.util.ByteSequence;
import org.apache.activemq.util.MarshallingSupport;

/** What an envelope hides of a message, apart from its body. */
final class Head {
    private final ByteSequence marshalled;
    private final String correlationId;
    private final String type;
    private volatile Map<String, Object> unmarshalled;

    Head(ByteSequence marshalled, String correlationId, String type) {
        this.marshalled = marshalled;
        this.correlationId = correlationId;
        this.type = type;
    }

    /** The message that was sealed, from its stored form and the reply to an operation that opens. */
    static Message open(Message stored, Reply opened) {
        Message message = Messages.like(stored, opened.text(Field.FORMAT));
        message.setContent(opened.bytes(Field.CONTENT));
        message.setMarshalledProperties(opened.bytes(Field.PROPERTIES));
        message.setCorrelationId(opened.text(Field.CORRELATION_ID));
        message.setType(opened.text(Field.JMS_TYPE));
        return message;
    }

    /** The stored message as a selector should see it. */
    Message forSelector(Message stored) throws IOException {
        Map<String, Object> properties = unmarshalled;
        if (properties == null && marshalled != null) {
            properties = MarshallingSupport.unmarshalPrimitiveMap(
                    new DataInputStream(new ByteArrayInputStream(marshalled)));
            unmarshalled = properties;
        }
        return new Opened(stored, this, properties);
    }

    /** The bytes that it keeps in memory, other than these properties of the stored message. */
    int sizeBeside(ByteSequence stored) {
        return (marshalled == null || marshalled == stored ? 0 : marshalled.length)
                + (correlationId == null ? 0 : correlationId.length())
                + (type == null ? 0 : type.length());
    }

    void clearUnmarshalled() {
        unmarshalled = null;
    }

    private static final class Opened extends ActiveMQMessage {
        Opened(Message stored, Head head, Map<String, Object> unmarshalled) {
            Messages.copyHeaders(stored, this);
            properties = unmarshalled;
            correlationId = head.correlationId;
            type = head.type;
        }
    }
}
