//! The way in.

use std::ffi::{CString, c_char};

use ::mqseal_policy::{Rule, Verb};
use mqseal_envelope::{Head, MAGIC};
use mqseal_interceptor::{Call, Receipt, Refusal, Snapshot};
use mqseal_trail::{Action, Outcome};

use crate::arguments::{Asked, Kept, Message, boxed, free, object, text};
use crate::error::{Failure, c_text, guard};
use crate::{mqseal_call, mqseal_message, mqseal_policy};

/// A message in the form in which it is to be stored.
pub struct mqseal_sealed {
    message: Kept,
    quarantine: CString,
}

/// Authorises a put, seals its message and records it. Store what mqseal_sealed_message gives.
///
/// That is the message itself if no rule seals it. On any failure, store nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_seal(
    policy: *const mqseal_policy,
    call: *const mqseal_call,
    message: *const mqseal_message,
    sealed: *mut *mut mqseal_sealed,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        boxed(sealed, || {
            let (snapshot, asked) = (object(policy, "policy")?.0.snapshot(), Asked::read(call)?);
            if asked.verb != Verb::Put {
                return Err(Failure::argument("call.verb", "is not MQSEAL_PUT"));
            }
            let call = asked.call(&snapshot);
            let message = put(&snapshot, &call, Message::read(message)?)
                .map_err(|why| snapshot.refuse(&call, why))?;
            Ok(mqseal_sealed { message, quarantine: CString::default() })
        })
    })
}

/// Prepares a stored message for quarantine, sealing it if it is plaintext, and records `cause`.
///
/// Put the result on the queue that mqseal_sealed_queue names, and only then remove the original.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_quarantine(
    policy: *const mqseal_policy,
    call: *const mqseal_call,
    stored: *const mqseal_message,
    cause: *const c_char,
    sealed: *mut *mut mqseal_sealed,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        boxed(sealed, || {
            let (snapshot, asked) = (object(policy, "policy")?.0.snapshot(), Asked::read(call)?);
            let (call, stored, cause) =
                (asked.call(&snapshot), Message::read(stored)?, text(cause, "cause")?);
            let rule =
                call.rule.ok_or_else(|| Failure::argument("call.destination", "is not covered"))?;
            let (message, receipt) = match stored.payload.starts_with(&MAGIC) {
                true => {
                    let receipt = Receipt::of(stored.payload, "");
                    (unchanged(stored), receipt)
                }
                false => seal(&snapshot, &call, rule, stored)?,
            };
            let cause = format!("bound for {}: {cause}", rule.quarantine);
            snapshot.report(&call, Action::Quarantine, Outcome::Ok, &receipt, &cause);
            Ok(mqseal_sealed { message, quarantine: c_text(&rule.quarantine) })
        })
    })
}

/// Fills in `message` with what to store. Its properties are those that the broker may see.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_sealed_message(
    sealed: *const mqseal_sealed,
    message: *mut mqseal_message,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe { object(sealed, "sealed")?.message.write(message) })
}

/// The quarantine queue's name, for what mqseal_quarantine gave. Otherwise it is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_sealed_queue(sealed: *const mqseal_sealed) -> *const c_char {
    // SAFETY: by the header's contract.
    unsafe { sealed.as_ref() }.map_or(c"".as_ptr(), |sealed| sealed.quarantine.as_ptr())
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_sealed_free(sealed: *mut mqseal_sealed) {
    // SAFETY: by the header's contract.
    unsafe { free(sealed) }
}

fn put(snapshot: &Snapshot, call: &Call<'_>, message: Message<'_>) -> Result<Kept, Refusal> {
    let Some(rule) = call.rule else { return Ok(unchanged(message)) };
    snapshot.permits(call).and_then(|()| snapshot.ready())?;
    let (kept, receipt) = match message.payload.starts_with(&MAGIC) {
        true if call.by_mover() => {
            let receipt = snapshot.pass(message.payload)?;
            (unchanged(message), receipt)
        }
        false if !rule.seal => {
            (unchanged(message), Receipt { note: "not sealed", ..Receipt::default() })
        }
        _ => seal(snapshot, call, rule, message)?,
    };
    snapshot.record(call, &receipt).map(|()| kept)
}

fn seal(
    snapshot: &Snapshot,
    call: &Call<'_>,
    rule: &Rule,
    message: Message<'_>,
) -> Result<(Kept, Receipt), Refusal> {
    let Message { format, mut properties, payload } = message;
    let (whole, mut envelope) = (rule.encrypt_rfh2_header, Vec::new());
    let hidden = if whole { &properties[..] } else { &[] };
    let head = Head { format: format.as_bytes(), properties: hidden.into(), ..Head::default() };
    let receipt = snapshot.seal(rule, call.caller, head, payload, (&mut envelope, 0))?.receipt;
    properties.retain(|property| !whole || rule.clear.contains(&property.name));
    Ok((Kept::new("", properties, envelope), receipt))
}

pub(crate) fn unchanged(message: Message<'_>) -> Kept {
    Kept::new(message.format, message.properties, message.payload.into())
}
