package mqseal.activemq;

import org.apache.activemq.command.ActiveMQBytesMessage;
import org.apache.activemq.command.Message;
import org.apache.activemq.util.ByteSequence;

/**
 * A sealed message: a bytes message with the routing headers, whose content is the envelope.
 *
 * <p>A copy, or one read from a store, is a plain bytes message. Only the object that was just
 * sealed remembers what it hides, which spares selectors a decryption.
 */
final class Carrier extends ActiveMQBytesMessage {
    private static final int KEEPS_CORRELATION_ID = 1;
    private static final int KEEPS_TYPE = 2;
    private static final int KEEPS_PROPERTIES = 4;

    /** The rule that sealed it, as it was then. */
    final Access sealedUnder;
    final Head head;

    /** From the reply to {@link Core.Op#PUT}. */
    Carrier(Message original, ByteSequence ownProperties, Reply sealed, Access access) {
        sealedUnder = access;
        head = new Head(ownProperties, original.getCorrelationId(), original.getType());
        int end = sealed.bytes.limit() - 5;
        int envelope = sealed.bytes.getInt(end);
        int kept = sealed.bytes.get(end + 4);
        Messages.copyHeaders(original, this);
        size = 0;
        compressed = false;
        content = sealed.part(0, envelope);
        marshalledProperties =
                (kept & KEEPS_PROPERTIES) != 0 ? ownProperties : sealed.part(envelope, end - envelope);
        if ((kept & KEEPS_CORRELATION_ID) == 0) {
            correlationId = null;
        }
        if ((kept & KEEPS_TYPE) == 0) {
            type = null;
        }
    }
}
