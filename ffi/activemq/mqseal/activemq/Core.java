package mqseal.activemq;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URISyntaxException;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.activemq.util.ByteSequence;

/** The policy, keys and trail, which are all in Rust. */
final class Core {
    /** The operations, in the order of {@code Op} in the Rust library, which describes them. */
    enum Op {
        PUT, PEEK, PEEK_WHOLE, DELIVER, COVER, AUTHORIZE, SUBSCRIBE, CHECK_REPLY, REPORT,
        SEAL_SELECTOR, OPEN_SELECTOR, SPOOL, NEXT_SPOOLED, UNSPOOL
    }

    private static final ByteSequence NOTHING = new ByteSequence(new byte[0]);

    private final long host;
    private final AtomicLong epoch = new AtomicLong();
    private final AtomicLong generation = new AtomicLong();
    private long watched;

    Core(String policy) throws URISyntaxException {
        Native.link();
        host = Native.load(policy.getBytes(UTF_8));
        watched = Native.generation(host);
        generation.set(watched);
    }

    /** Changes whenever a remembered answer may no longer hold. */
    long epoch() {
        return epoch.get();
    }

    void forgetAnswers() {
        epoch.incrementAndGet();
    }

    /** Looks for a changed policy or keyring, and says whether one came since the watcher last asked. */
    boolean refresh() {
        follow(Native.generation(host));
        long before = watched;
        watched = generation.get();
        return watched != before;
    }

    /** No remembered answer outlives the first call that was made under a later policy. */
    private void follow(long seen) {
        if (seen > generation.get()) {
            forgetAnswers();
            generation.accumulateAndGet(seen, Math::max);
        }
    }

    void closeTrail() {
        Native.closeTrail(host);
    }

    Reply ask(Op op, Call call, String... texts) {
        return perform(op, call, null, null, texts);
    }

    Reply perform(Op op, Call call, ByteSequence properties, ByteSequence content, String... texts) {
        ByteSequence first = properties == null ? NOTHING : properties;
        ByteSequence second = content == null ? NOTHING : content;
        byte[] reply = Native.call(
                host, op.ordinal(), call.bytes(), fields(texts),
                first.data, first.offset, first.length,
                second.data, second.offset, second.length);
        if (reply == null) {
            throw new IllegalStateException("mqseal: the native library could not take the message");
        }
        Reply result = new Reply(reply);
        follow(result.generation);
        return result;
    }

    /** Records and logs what became of a message, which may be null. */
    void report(Call call, ByteSequence envelope, String what, String why) {
        perform(Op.REPORT, call, null, envelope, what, why);
    }

    /** Each text after its length, which is -1 for null. */
    private static byte[] fields(String[] texts) {
        byte[][] encoded = new byte[texts.length][];
        int length = 4 * texts.length;
        for (int i = 0; i < texts.length; i++) {
            if (texts[i] != null) {
                encoded[i] = texts[i].getBytes(UTF_8);
                length += encoded[i].length;
            }
        }
        ByteBuffer all = ByteBuffer.allocate(length);
        for (byte[] text : encoded) {
            all.putInt(text == null ? -1 : text.length);
            if (text != null) {
                all.put(text);
            }
        }
        return all.array();
    }
}
