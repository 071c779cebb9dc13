package mqseal.activemq;

import java.util.Arrays;

/** The names that {@code protocol.rs} describes. The library refuses to start if its own differ. */
final class Protocol {
    enum Op {
        OPEN, CLOSE, AUTHORIZE, SUBSCRIBE, REACHES_A_RULE,
        REFUSE, PUT, PUT_FAILED, PEEK, PEEK_FOR_BROKER, DELIVER,
        QUARANTINE, QUARANTINED, SPOOL, NEXT_SPOOLED, UNSPOOL, ADD_TEMPORARY, REMOVE_TEMPORARY,
        AWAITS_SEALED_REPLIES, SEAL_SELECTOR, OPEN_SELECTOR
    }

    enum Status { UNCHANGED, DONE, SKIP, FAIL, QUARANTINE, DISCARD, NOT_ALLOWED, ERROR }

    enum Field {
        STATUS, GENERATION, SESSION, VERB, USER, GROUP, ORIGIN, IS_BROKER, IS_BRIDGE, DESTINATION,
        SOURCE, REPLY_TO, IS_PERMITTED, IS_MOVER, IS_MOVER_SOMEWHERE, IS_BOUNDED, RULE, IS_WILDCARD,
        SELECTOR, OPENS_ALL, HAS_ONE_RULE, FORMAT, IS_BYTES, MESSAGE_ID, CORRELATION_ID, JMS_TYPE,
        PROPERTIES, CONTENT, KEEPS_CORRELATION_ID, KEEPS_JMS_TYPE, KEEPS_PROPERTIES, IS_DEAD_LETTER,
        IS_DURABLE, NEEDS_BODY, CODE, CAUSE, MAY_WORK_LATER, FAILURE, RECORD_NAME, RECORD_VALUE, QUEUE,
        BROKER_NAME, ENVELOPE
    }

    private Protocol() {}

    static String names() {
        return Arrays.deepToString(new Object[] {Op.values(), Status.values(), Field.values()});
    }
}
