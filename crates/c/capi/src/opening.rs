//! The way out, in two steps.

use std::ffi::c_char;
use std::sync::Arc;

use ::mqseal_policy::Verb;
use ::mqseal_selector::Selector;
use mqseal_envelope::Dialect;
use mqseal_interceptor::{Arrival, Call, Opening, Receipt, Refusal, Snapshot, Verdict};

use crate::arguments::{Asked, Kept, Message, boxed, free, object, out, sized, text};
use crate::error::{Failure, MQSEAL_BAD_SELECTOR, MQSEAL_HIDDEN, guard};
use crate::sealing::unchanged;
use crate::{mqseal_call, mqseal_message, mqseal_policy};

/// A message that has verified, and has not yet been released.
pub struct mqseal_opened {
    snapshot: Arc<Snapshot>,
    asked: Asked,
    message: Kept,
    receipt: Option<Receipt>,
}

/// A selector in the JMS language.
pub struct mqseal_selector(Selector);

/// Step one: authorises a get or browse, and verifies a stored message. Call it before you
/// remove the message, and see each error's number for what to do with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_open(
    policy: *const mqseal_policy,
    call: *const mqseal_call,
    stored: *const mqseal_message,
    opened: *mut *mut mqseal_opened,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        boxed(opened, || {
            let (snapshot, asked) = (object(policy, "policy")?.0.snapshot(), Asked::read(call)?);
            if asked.verb == Verb::Put {
                return Err(Failure::argument("call.verb", "is MQSEAL_PUT"));
            }
            let call = asked.call(&snapshot);
            let found = open(&snapshot, &call, Message::read(stored)?)
                .map_err(|why| snapshot.refuse(&call, why))?;
            let hidden =
                || Failure::new(MQSEAL_HIDDEN, "the message is outside the reader's boundary");
            let (message, receipt) = found.ok_or_else(hidden)?;
            Ok(mqseal_opened { snapshot, asked, message, receipt })
        })
    })
}

/// Step two: records the read, and only then fills in `message`. On a failure nothing is released,
/// so if you have removed the message, put it back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_deliver(
    opened: *const mqseal_opened,
    message: *mut mqseal_message,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        let mqseal_opened { snapshot, asked, message: kept, receipt } = object(opened, "opened")?;
        sized(message, "message")?;
        receipt.iter().try_for_each(|receipt| snapshot.record(&asked.call(snapshot), receipt))?;
        kept.write(message)
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_opened_free(opened: *mut mqseal_opened) {
    // SAFETY: by the header's contract.
    unsafe { free(opened) }
}

/// Parses a selector.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_selector_parse(
    source: *const c_char,
    selector: *mut *mut mqseal_selector,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        boxed(selector, || {
            let parsed = Selector::parse(text(source, "source")?);
            parsed.map(mqseal_selector).map_err(|error| Failure::new(MQSEAL_BAD_SELECTOR, error))
        })
    })
}

/// Between the two steps: says whether the message's properties match. Nothing is recorded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_matches(
    opened: *const mqseal_opened,
    selector: *const mqseal_selector,
    matches: *mut bool,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        out(
            matches,
            object(selector, "selector")?.0.matches(&object(opened, "opened")?.message.properties),
        )
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_selector_free(selector: *mut mqseal_selector) {
    // SAFETY: by the header's contract.
    unsafe { free(selector) }
}

/// `None` if it is outside the reader's boundaries.
fn open(
    snapshot: &Snapshot,
    call: &Call<'_>,
    stored: Message<'_>,
) -> Result<Option<(Kept, Option<Receipt>)>, Refusal> {
    snapshot.permits(call)?;
    if call.rule.is_some() {
        snapshot.ready()?;
    }
    match snapshot.judge(call, stored.payload, Arrival::Put) {
        Verdict::Keep(why) | Verdict::Quarantine(why) => Err(why),
        Verdict::AsStored(receipt) => Ok(Some((unchanged(stored), receipt))),
        Verdict::Clear(receipt) | Verdict::Report(receipt) => {
            let within = snapshot.within_boundaries(call, None, Some(&stored.properties));
            Ok(within.then(|| (unchanged(stored), Some(receipt))))
        }
        Verdict::Open(opening) => open_sealed(snapshot, call, &opening, stored),
    }
}

fn open_sealed(
    snapshot: &Snapshot,
    call: &Call<'_>,
    opening: &Opening<'_>,
    stored: Message<'_>,
) -> Result<Option<(Kept, Option<Receipt>)>, Refusal> {
    let head = opening.head()?;
    let properties = if opening.header().clear_properties {
        stored.properties
    } else {
        head.properties.to_vec()
    };
    // Another broker's properties are in a form of its own, which no boundary can read here.
    let readable = (head.dialect == Dialect::Generic).then_some(&properties as _);
    if !snapshot.within_boundaries(call, Some(opening), readable) {
        return Ok(None);
    }
    let mut payload = opening.payload()?;
    if head.dialect == Dialect::IbmMq && !head.headers.is_empty() {
        payload = [head.headers, &payload].concat();
    }
    let format = String::from_utf8_lossy(head.format);
    Ok(Some((Kept::new(&format, properties, payload), Some(opening.receipt()))))
}
