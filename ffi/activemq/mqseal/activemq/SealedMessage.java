package mqseal.activemq;

import java.io.IOException;
import mqseal.activemq.Protocol.Field;
import org.apache.activemq.command.ActiveMQBytesMessage;
import org.apache.activemq.command.Message;
import org.apache.activemq.util.ByteSequence;

/**
 * A sealed message: a bytes message with the routing headers, whose content is the envelope.
 *
 * <p>A copy, or one read from a store, is a plain bytes message. Only the object that was just
 * sealed remembers what it hides, which spares selectors a decryption.
 */
final class SealedMessage extends ActiveMQBytesMessage {
    /** The rule that sealed it, and {@link Core#epoch} from before then. */
    final String rule;
    final long epoch;
    final Head head;
    /** Set if the body that it hides is empty. */
    RetainedMessages clears;

    /** From an operation that sealed {@code original}. */
    SealedMessage(Message original, Request request, Reply sealed, long epoch) {
        this.epoch = epoch;
        rule = sealed.text(Field.RULE);
        ByteSequence own = request.properties.length == 0 ? null : request.properties;
        head = new Head(own, original.getCorrelationId(), original.getType());
        Messages.copyHeaders(original, this);
        size = 0;
        compressed = false;
        content = sealed.bytes(Field.CONTENT);
        marshalledProperties = sealed.has(Field.KEEPS_PROPERTIES) ? own : sealed.bytes(Field.PROPERTIES);
        if (!sealed.has(Field.KEEPS_CORRELATION_ID)) {
            correlationId = null;
        }
        if (!sealed.has(Field.KEEPS_JMS_TYPE)) {
            type = null;
        }
    }

    /** The broker's limits must count the head, which is in memory for as long as this is. */
    @Override
    public int getSize() {
        if (size == 0 || size < getMinimumMessageSize()) {
            size = getMinimumMessageSize() + length(content) + length(marshalledProperties)
                    + head.sizeBeside(marshalledProperties);
        }
        return size;
    }

    /** For {@code reduceMemoryFootprint}. */
    @Override
    public void clearUnMarshalledState() {
        properties = null;
        head.clearUnmarshalled();
    }

    /** A topic removes the mark as soon as it has retained a copy, before anyone can subscribe. */
    @Override
    public void removeProperty(String name) throws IOException {
        super.removeProperty(name);
        if (clears != null && name.equals(RetainedMessages.RETAIN)) {
            clears.clear(this);
        }
    }

    private static int length(ByteSequence bytes) {
        return bytes == null ? 0 : bytes.length;
    }
}
