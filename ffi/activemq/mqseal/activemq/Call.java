package mqseal.activemq;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.activemq.command.ActiveMQDestination;

/** Who does what where, in the form that {@code request.rs} reads. It is immutable. */
final class Call {
    enum Verb { PUT, GET, BROWSE }

    static final int CARRIED = 8;
    static final int DEAD_LETTER = 16;
    static final int OWNER = 32;
    static final int KEY_ONLY = 64;
    static final int BYTES = 128;

    private static final int TOPIC = 1;
    private static final int SOURCE_IS_TOPIC = 2;
    private static final int TEMPORARY = 4;

    private final byte[] bytes;

    /** The rule of {@code source}, which may be null, applies if the destination has none. */
    Call(Identity who, Verb verb, ActiveMQDestination destination, ActiveMQDestination source) {
        ByteArrayOutputStream all = new ByteArrayOutputStream(128);
        try (DataOutputStream out = new DataOutputStream(all)) {
            out.writeByte((destination.isTopic() ? TOPIC : 0)
                    | (destination.isTemporary() ? TEMPORARY : 0)
                    | (source != null && source.isTopic() ? SOURCE_IS_TOPIC : 0));
            out.writeByte(verb.ordinal());
            out.writeUTF(destination.getPhysicalName());
            out.writeUTF(source == null || source.isTemporary() ? "" : source.getPhysicalName());
            out.writeUTF(who.user);
            out.writeUTF(who.origin);
            for (String group : who.groups) {
                out.writeUTF(group);
            }
        } catch (IOException tooLong) {
            throw new UncheckedIOException("mqseal: a name is longer than 65535 bytes", tooLong);
        }
        bytes = all.toByteArray();
    }

    private Call(byte[] bytes) {
        this.bytes = bytes;
    }

    Call with(int flags) {
        if (flags == 0) {
            return this;
        }
        byte[] flagged = bytes.clone();
        flagged[0] |= (byte) flags;
        return new Call(flagged);
    }

    byte[] bytes() {
        return bytes;
    }
}
