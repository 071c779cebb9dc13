package mqseal.activemq;

import java.io.DataInputStream;
import java.io.IOException;
import java.util.Map;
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

    /** The message that was sealed, from its carrier and the reply to an operation that opens. */
    static Message open(Message carrier, Reply opened) {
        int payload = opened.bytes.getInt(opened.bytes.limit() - 4);
        opened.bytes.position(payload);
        ByteSequence properties = opened.nextBytes();
        Message message = Messages.like(carrier, opened.nextText());
        message.setContent(opened.part(0, payload));
        message.setMarshalledProperties(properties);
        message.setCorrelationId(opened.nextText());
        message.setType(opened.nextText());
        return message;
    }

    /** The carrier as a selector should see it. */
    Message view(Message carrier) throws IOException {
        if (unmarshalled == null && marshalled != null) {
            unmarshalled = MarshallingSupport.unmarshalPrimitiveMap(
                    new DataInputStream(new ByteArrayInputStream(marshalled)));
        }
        return new View(carrier, this);
    }

    private static final class View extends ActiveMQMessage {
        View(Message carrier, Head head) {
            Messages.copyHeaders(carrier, this);
            properties = head.unmarshalled;
            correlationId = head.correlationId;
            type = head.type;
        }
    }
}
