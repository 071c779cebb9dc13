package mqseal.activemq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import org.apache.activemq.util.ByteSequence;

/** What an operation gave: some bytes, its status, and the generation of the policy that it used. */
final class Reply {
    /** In the order of {@code Status} in the Rust library. */
    enum Status { UNCHANGED, DONE, HIDDEN, NOT_ALLOWED, KEEP, QUARANTINE, FAILED }

    private static final Status[] STATUSES = Status.values();

    final Status status;
    final long generation;
    final ByteBuffer bytes;

    Reply(byte[] reply) {
        int end = reply.length - 1 - Long.BYTES;
        status = STATUSES[reply[end]];
        bytes = ByteBuffer.wrap(reply);
        generation = bytes.getLong(end + 1);
        bytes.limit(end);
    }

    /** This reply, unless it is a refusal. */
    Reply orThrow() {
        if (status == Status.NOT_ALLOWED) {
            throw new SecurityException("mqseal: " + text());
        } else if (status != Status.UNCHANGED && status != Status.DONE) {
            throw new IllegalStateException("mqseal: " + text());
        }
        return this;
    }

    /** All of the bytes as text, which for a refusal is its cause. */
    String text() {
        return new String(bytes.array(), 0, bytes.limit(), UTF_8);
    }

    /** A part of the bytes, or null if it is empty. */
    ByteSequence part(int offset, int length) {
        return length == 0 ? null : new ByteSequence(bytes.array(), offset, length);
    }

    ByteSequence nextBytes() {
        int length = bytes.getInt();
        int offset = bytes.position();
        bytes.position(offset + length);
        return part(offset, length);
    }

    String nextText() {
        int length = bytes.getInt();
        if (length < 0) {
            return null;
        }
        int offset = bytes.position();
        bytes.position(offset + length);
        return new String(bytes.array(), offset, length, UTF_8);
    }
}
