package mqseal.activemq;

import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.activemq.command.Message;
import org.apache.activemq.util.ByteSequence;

/** Counts messages by their key, where there may be too many to hold. */
final class Tally {
    /** An envelope's header, and where in it the key's id ends. */
    private static final int HEADER = 76;
    private static final int KEY_END = 44;

    private final Map<ByteBuffer, Long> counts = new HashMap<>();

    /** The start of its envelope, or null if it is clear. */
    static ByteSequence header(Message message) {
        ByteSequence content = Messages.looksSealed(message) ? message.getContent() : null;
        return content == null ? null : new ByteSequence(content.data, content.offset, Math.min(content.length, HEADER));
    }

    /** Its header with nothing after the key's id, which is empty if it is clear. */
    static ByteBuffer key(Message message) {
        ByteSequence header = header(message);
        byte[] bytes = new byte[header == null ? 0 : header.length];
        if (header != null) {
            System.arraycopy(header.data, header.offset, bytes, 0, Math.min(header.length, KEY_END));
        }
        return ByteBuffer.wrap(bytes);
    }

    void add(Message message) {
        counts.merge(key(message), 1L, Long::sum);
    }

    /** Gives a header with the right key for each message, or null for a clear one. */
    void forEach(Consumer<ByteSequence> each) {
        counts.forEach((header, count) -> {
            for (long i = 0; i < count; i++) {
                each.accept(header.capacity() == 0 ? null : new ByteSequence(header.array()));
            }
        });
    }
}
