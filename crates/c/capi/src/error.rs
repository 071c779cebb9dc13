//! Numbered errors, and their messages.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use mqseal_interceptor::{Refusal, RefusalKind};

/// It worked.
pub const MQSEAL_OK: i32 = 0;
/// An argument is NULL, too small, not UTF-8 or out of range.
pub const MQSEAL_BAD_ARGUMENT: i32 = 1;
/// The policy file cannot be read, or has a mistake.
pub const MQSEAL_BAD_POLICY: i32 = 2;
/// The policy does not allow the caller.
pub const MQSEAL_NOT_ALLOWED: i32 = 3;
/// The keys cannot be had now. Fail the call, and leave any message where it is.
pub const MQSEAL_NO_KEYS: i32 = 4;
/// The trail cannot be written now. Do the same.
pub const MQSEAL_NO_TRAIL: i32 = 5;
/// The message is outside this reader's boundary. Leave it for others.
pub const MQSEAL_HIDDEN: i32 = 6;
/// The message will never open for this reader. Quarantine it, unless this is a browse.
pub const MQSEAL_UNOPENABLE: i32 = 7;
/// The message cannot be sealed as it is.
pub const MQSEAL_UNSEALABLE: i32 = 8;
/// The selector is not valid.
pub const MQSEAL_BAD_SELECTOR: i32 = 9;
/// A fault in mqseal. Nothing was released.
pub const MQSEAL_INTERNAL: i32 = 10;
/// The buffer is too small, and its `needed` is set. Nothing was recorded, so call again.
pub const MQSEAL_TOO_SMALL: i32 = 11;
/// The message does not match the selector. Leave it for others.
pub const MQSEAL_NO_MATCH: i32 = 12;

thread_local! {
    static LAST: RefCell<CString> = RefCell::default();
}

pub(crate) struct Failure(i32, String);

/// The cause of this thread's last failure, valid until its next. It never holds content.
#[unsafe(no_mangle)]
pub extern "C" fn mqseal_last_error() -> *const c_char {
    LAST.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs a function's body, and turns its failure or its panic into a number.
pub(crate) fn guard(body: impl FnOnce() -> Result<(), Failure>) -> i32 {
    let internal = |_| Err(Failure::new(MQSEAL_INTERNAL, "an internal error"));
    let Err(Failure(status, cause)) = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(internal)
    else {
        return MQSEAL_OK;
    };
    let _ = LAST.try_with(|last| last.replace(c_text(&cause)));
    status
}

pub(crate) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

impl Failure {
    pub fn new(status: i32, cause: impl std::fmt::Display) -> Self {
        Self(status, cause.to_string())
    }

    pub fn argument(name: &str, fault: &str) -> Self {
        Self(MQSEAL_BAD_ARGUMENT, format!("{name} {fault}"))
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.kind {
            RefusalKind::NotAllowed => MQSEAL_NOT_ALLOWED,
            RefusalKind::Keys => MQSEAL_NO_KEYS,
            RefusalKind::Unopenable => MQSEAL_UNOPENABLE,
            RefusalKind::Selector => MQSEAL_BAD_SELECTOR,
            RefusalKind::Audit => MQSEAL_NO_TRAIL,
            RefusalKind::Unsealable => MQSEAL_UNSEALABLE,
        };
        Self(status, refusal.cause)
    }
}

impl From<mqseal_interceptor::Failure<Self>> for Failure {
    fn from(failure: mqseal_interceptor::Failure<Self>) -> Self {
        match failure {
            mqseal_interceptor::Failure::Refused(refusal) => refusal.into(),
            mqseal_interceptor::Failure::Broker(own) => own,
        }
    }
}
