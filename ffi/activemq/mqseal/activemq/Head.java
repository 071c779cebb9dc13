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
        if (unmarshalled == null && marshalled != null) {
            unmarshalled = MarshallingSupport.unmarshalPrimitiveMap(
                    new DataInputStream(new ByteArrayInputStream(marshalled)));
        }
        return new Opened(stored, this);
    }

    private static final class Opened extends ActiveMQMessage {
        Opened(Message stored, Head head) {
            Messages.copyHeaders(stored, this);
            properties = head.unmarshalled;
            correlationId = head.correlationId;
            type = head.type;
        }
    }
}
