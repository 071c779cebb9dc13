//! The combinations of options that a queue manager refuses before it looks at any queue.

use libmqm_sys::{self as mq, MQGMO};

use crate::Reason;

/// The get options that browse.
pub const BROWSE: i32 =
    mq::MQGMO_BROWSE_FIRST | mq::MQGMO_BROWSE_NEXT | mq::MQGMO_BROWSE_MSG_UNDER_CURSOR;

/// Those that go by the cursor, and ignore the match options.
pub const UNDER_CURSOR: i32 = mq::MQGMO_MSG_UNDER_CURSOR | mq::MQGMO_BROWSE_MSG_UNDER_CURSOR;

/// Those that set or clear a browse mark.
pub const MARKS: i32 = mq::MQGMO_MARK_BROWSE_HANDLE
    | mq::MQGMO_MARK_BROWSE_CO_OP
    | mq::MQGMO_UNMARK_BROWSE_HANDLE
    | mq::MQGMO_UNMARK_BROWSE_CO_OP;

/// Those that say where a get's properties go.
pub const PROPERTIES: i32 = mq::MQGMO_PROPERTIES_FORCE_MQRFH2
    | mq::MQGMO_NO_PROPERTIES
    | mq::MQGMO_PROPERTIES_IN_HANDLE
    | mq::MQGMO_PROPERTIES_COMPATIBILITY;

/// Those that say whether a get is in a unit of work.
pub const SYNCPOINT: i32 =
    mq::MQGMO_SYNCPOINT | mq::MQGMO_SYNCPOINT_IF_PERSISTENT | mq::MQGMO_NO_SYNCPOINT;

/// The open options for input.
pub const INPUT: i32 = mq::MQOO_INPUT_AS_Q_DEF | mq::MQOO_INPUT_SHARED | mq::MQOO_INPUT_EXCLUSIVE;

/// The call that is given get options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Getter {
    /// MQGET.
    Get,
    /// MQCB, registering a consumer.
    Consumer,
}

#[derive(Clone, Copy)]
struct Bits(i32);

/// Checks an MQGMO, beside an MQMD of this version or none.
pub fn check_get(gmo: &MQGMO, md_version: Option<i32>, by: Getter) -> Result<(), Reason> {
    let (options, matching) = (Bits(gmo.Options), Bits(gmo.MatchOptions));
    refuse(clash(options, by), mq::MQRC_OPTIONS_ERROR)?;
    let known = mq::MQMO_MATCH_MSG_ID
        | mq::MQMO_MATCH_CORREL_ID
        | mq::MQMO_MATCH_GROUP_ID
        | mq::MQMO_MATCH_MSG_SEQ_NUMBER
        | mq::MQMO_MATCH_OFFSET
        | mq::MQMO_MATCH_MSG_TOKEN;
    refuse(matching.any(!known), mq::MQRC_MATCH_OPTIONS_ERROR)?;
    let by_token = matching.any(mq::MQMO_MATCH_MSG_TOKEN);
    let in_order = options.any(mq::MQGMO_LOGICAL_ORDER);
    let too_old = by_token && gmo.Version < 3
        || options.any(mq::MQGMO_PROPERTIES_IN_HANDLE) && gmo.Version < 4
        || in_order && gmo.Version < 2;
    refuse(too_old, mq::MQRC_WRONG_GMO_VERSION)?;
    refuse(in_order && md_version == Some(1), mq::MQRC_WRONG_MD_VERSION)?;
    let unfit = mq::MQGMO_WAIT | mq::MQGMO_SET_SIGNAL | mq::MQGMO_UNLOCK;
    refuse(by_token && options.any(unfit), mq::MQRC_MSG_TOKEN_ERROR)?;
    let waits = options.any(mq::MQGMO_WAIT);
    refuse(waits && gmo.WaitInterval < mq::MQWI_UNLIMITED, mq::MQRC_WAIT_INTERVAL_ERROR)
}

fn clash(mut options: Bits, by: Getter) -> bool {
    let first_then_next = mq::MQGMO_BROWSE_FIRST | mq::MQGMO_BROWSE_NEXT;
    let marks = mq::MQGMO_MARK_BROWSE_HANDLE | mq::MQGMO_MARK_BROWSE_CO_OP;
    if by == Getter::Consumer && options.all(first_then_next) && !options.any(marks) {
        options.0 &= !mq::MQGMO_BROWSE_FIRST;
    }
    let (browses, unmarked) = (options.any(BROWSE), mq::MQGMO_UNMARKED_BROWSE_MSG);
    let beside_no_mark = mq::MQGMO_LOCK
        | mq::MQGMO_LOGICAL_ORDER
        | mq::MQGMO_COMPLETE_MSG
        | mq::MQGMO_ALL_MSGS_AVAILABLE
        | mq::MQGMO_ALL_SEGMENTS_AVAILABLE;
    let unmarks = options.any(MARKS & !marks);
    let either_property = mq::MQGMO_PROPERTIES_IN_HANDLE | mq::MQGMO_PROPERTIES_COMPATIBILITY;
    options.several(SYNCPOINT)
        || options.several(BROWSE | mq::MQGMO_MSG_UNDER_CURSOR)
        || browses && options.any(SYNCPOINT & !mq::MQGMO_NO_SYNCPOINT)
        || options.all(mq::MQGMO_SYNCPOINT_IF_PERSISTENT | mq::MQGMO_COMPLETE_MSG)
        || !browses && options.any(mq::MQGMO_LOCK | MARKS | unmarked)
        || options.any(mq::MQGMO_UNLOCK)
            && options.any(!(mq::MQGMO_UNLOCK | mq::MQGMO_NO_SYNCPOINT))
        || options.any(mq::MQGMO_MARK_SKIP_BACKOUT) && !options.any(mq::MQGMO_SYNCPOINT)
        || options.all(mq::MQGMO_WAIT | mq::MQGMO_SET_SIGNAL)
        || options.any(MARKS | unmarked) && options.any(beside_no_mark)
        || options.all(mq::MQGMO_MARK_BROWSE_HANDLE | mq::MQGMO_UNMARK_BROWSE_HANDLE)
        || options.all(mq::MQGMO_MARK_BROWSE_CO_OP | mq::MQGMO_UNMARK_BROWSE_CO_OP)
        || unmarks && options.any(unmarked)
        || options.several(PROPERTIES) && options.0 & PROPERTIES != either_property
}

/// Checks MQOPEN's options.
pub fn check_open(options: i32) -> Result<(), Reason> {
    let options = Bits(options);
    let access = INPUT | mq::MQOO_BROWSE | mq::MQOO_OUTPUT | mq::MQOO_INQUIRE | mq::MQOO_SET;
    let for_output = mq::MQOO_SET_ALL_CONTEXT
        | mq::MQOO_SET_IDENTITY_CONTEXT
        | mq::MQOO_PASS_ALL_CONTEXT
        | mq::MQOO_PASS_IDENTITY_CONTEXT
        | mq::MQOO_NO_MULTICAST;
    let clash = !options.any(access)
        || options.several(INPUT)
        || options
            .several(mq::MQOO_BIND_ON_OPEN | mq::MQOO_BIND_NOT_FIXED | mq::MQOO_BIND_ON_GROUP)
        || options.several(mq::MQOO_READ_AHEAD | mq::MQOO_NO_READ_AHEAD)
        || options.any(mq::MQOO_SAVE_ALL_CONTEXT) && !options.any(INPUT)
        || options.any(for_output) && !options.any(mq::MQOO_OUTPUT)
        || options.any(mq::MQOO_CO_OP) && !options.any(mq::MQOO_BROWSE);
    refuse(clash, mq::MQRC_OPTIONS_ERROR)
}

/// Checks the options of an MQPUT.
pub fn check_put(options: i32) -> Result<(), Reason> {
    check_either_put(Bits(options), mq::MQPMO_ALTERNATE_USER_AUTHORITY)
}

/// Checks those of an MQPUT1.
pub fn check_put1(options: i32) -> Result<(), Reason> {
    check_either_put(Bits(options), mq::MQPMO_LOGICAL_ORDER)
}

fn check_either_put(options: Bits, unfit: i32) -> Result<(), Reason> {
    let context = mq::MQPMO_NO_CONTEXT
        | mq::MQPMO_DEFAULT_CONTEXT
        | mq::MQPMO_PASS_IDENTITY_CONTEXT
        | mq::MQPMO_PASS_ALL_CONTEXT
        | mq::MQPMO_SET_IDENTITY_CONTEXT
        | mq::MQPMO_SET_ALL_CONTEXT;
    let clash = options.any(unfit)
        || options.several(mq::MQPMO_SYNCPOINT | mq::MQPMO_NO_SYNCPOINT)
        || options.several(context)
        || options.several(mq::MQPMO_ASYNC_RESPONSE | mq::MQPMO_SYNC_RESPONSE);
    refuse(clash, mq::MQRC_OPTIONS_ERROR)
}

/// Checks MQSUB's options.
pub fn check_subscribe(options: i32) -> Result<(), Reason> {
    let does = Bits(options).any(mq::MQSO_CREATE | mq::MQSO_RESUME | mq::MQSO_ALTER);
    refuse(!does, mq::MQRC_OPTIONS_ERROR)
}

fn refuse(holds: bool, reason: Reason) -> Result<(), Reason> {
    if holds { Err(reason) } else { Ok(()) }
}

impl Bits {
    fn any(self, mask: i32) -> bool {
        self.0 & mask != 0
    }

    fn all(self, mask: i32) -> bool {
        self.0 & mask == mask
    }

    fn several(self, mask: i32) -> bool {
        (self.0 & mask).count_ones() > 1
    }
}
