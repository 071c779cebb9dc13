package mqseal.activemq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.util.ByteSequence;

/** What an operation gave. */
final class Reply {
    private static final Status[] STATUSES = Status.values();
    /** A field's number and its length, which follow its bytes. */
    private static final int TRAILER = 5;

    final Status status;

    private final ByteBuffer bytes;

    Reply(byte[] reply) {
        bytes = ByteBuffer.wrap(reply);
        status = STATUSES[reply[find(Field.STATUS) - 1]];
    }

    /** This reply, unless it is a refusal. */
    Reply orThrow() {
        if (status == Status.NOT_ALLOWED) {
            throw new SecurityException("mqseal: " + text(Field.CAUSE));
        } else if (status != Status.UNCHANGED && status != Status.DONE) {
            throw new IllegalStateException("mqseal: " + text(Field.CAUSE));
        }
        return this;
    }

    boolean has(Field field) {
        return find(field) >= 0;
    }

    long number(Field field) {
        return bytes.getLong(find(field) - Long.BYTES);
    }

    /** Null if the field is missing or empty. */
    ByteSequence bytes(Field field) {
        int at = find(field);
        return at < 0 || length(at) == 0 ? null : part(at);
    }

    /** Null if the field is missing. */
    String text(Field field) {
        int at = find(field);
        return at < 0 ? null : text(part(at));
    }

    static String text(ByteSequence part) {
        return new String(part.data, part.offset, part.length, UTF_8);
    }

    List<ByteSequence> all(Field field) {
        List<ByteSequence> all = new ArrayList<>();
        for (int at = find(field); at >= 0; at = find(field, at - length(at))) {
            all.add(part(at));
        }
        Collections.reverse(all);
        return all;
    }

    private int find(Field field) {
        return find(field, bytes.limit());
    }

    /** Where the bytes end of the last such field before {@code end}, or -1. */
    private int find(Field field, int end) {
        for (int at = end - TRAILER; at >= 0; at -= length(at) + TRAILER) {
            if (bytes.get(at) == field.ordinal()) {
                return at;
            }
        }
        return -1;
    }

    private int length(int at) {
        return bytes.getInt(at + 1);
    }

    private ByteSequence part(int at) {
        return new ByteSequence(bytes.array(), at - length(at), length(at));
    }
}
