package mqseal.activemq;

import java.util.concurrent.atomic.AtomicBoolean;

/** What the policy said of one call, before any message. */
final class Access {
    final long epoch;
    final Call call;
    final boolean permitted;
    final boolean mover;
    final boolean bounded;
    final boolean moverSomewhere;
    final boolean seals;
    /** The covering rule's name and its quarantine queue, or null. */
    final String rule;
    final String quarantine;

    private final AtomicBoolean reported = new AtomicBoolean();

    Access(Core core, Call call) {
        epoch = core.epoch();
        this.call = call;
        Reply reply = core.ask(Core.Op.COVER, call).orThrow();
        permitted = reply.bytes.get() != 0;
        mover = reply.bytes.get() != 0;
        bounded = reply.bytes.get() != 0;
        moverSomewhere = reply.bytes.get() != 0;
        seals = reply.bytes.get() != 0;
        rule = reply.nextText();
        quarantine = reply.nextText();
    }

    /** True only once, so that a message which is offered again and again is recorded once. */
    boolean firstRefusal() {
        return !reported.getAndSet(true);
    }
}
