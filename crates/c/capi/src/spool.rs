//! Messages that wait on disk for their quarantine queue.
//!
//! One is stored as the length of a head, in four bytes with the highest first, that head, and the
//! sealed payload. The head has the format and the readable properties, and `attached` is the
//! routing in JSON.

use std::ffi::{c_char, c_void};

use mqseal_envelope::Head;
use mqseal_interceptor::Caller;

use crate::arguments::{object, text};
use crate::buffer::Payload;
use crate::error::{Failure, MQSEAL_INTERNAL, c_text, guard};
use crate::message::{Kept, Message};
use crate::sealing::Purpose;
use crate::{mqseal_message, mqseal_policy, mqseal_sealed};

/// Stores a message on a quarantine queue, and returns true once it is safe there. Its arguments
/// last only until it returns. It must not throw, or leave by longjmp.
pub type mqseal_store = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        queue: *const c_char,
        message: *const mqseal_message,
    ) -> bool,
>;

/// Syncs to disk a message that its quarantine queue did not take, and records that. On MQSEAL_OK
/// you may let go of the original. `broker` is your broker's name, the same after a restart.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_spool(sealed: *const mqseal_sealed, broker: *const c_char) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        let mqseal_sealed { session, message, purpose } = object(sealed, "sealed")?;
        let (Purpose::Quarantine(quarantine, _), Payload::Owned(payload)) =
            (purpose, &message.payload)
        else {
            return Err(Failure::argument("sealed", "is not bound for a quarantine queue"));
        };
        Ok(session.spool(quarantine, &spool_name(broker)?, &encode(message, payload)?)?)
    })
}

/// Offers each of `broker`'s spooled messages to `store`, and removes those that it takes. Call it
/// at start, and from time to time. A queue that declines one is offered no more in this call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_spool_drain(
    policy: *const mqseal_policy,
    broker: *const c_char,
    store: mqseal_store,
    context: *mut c_void,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        let snapshot = object(policy, "policy")?.interceptor.snapshot();
        let store = store.ok_or_else(|| Failure::argument("store", "is NULL"))?;
        let caller = Caller { origin: spool_name(broker)?, is_broker: true, ..Caller::default() };
        snapshot.spool().drain(&caller.origin, |spooled| {
            // A damaged file goes to quarantine whole, so that it holds up no other.
            let whole = || Message { payload: &spooled.message, ..Message::default() };
            let message = decode(&spooled.message).unwrap_or_else(whole);
            let kept = message.kept(Payload::Callers(message.payload));
            let is_stored = store(context, c_text(&spooled.queue).as_ptr(), &kept.describe());
            if is_stored {
                snapshot.unspooled(&caller, &spooled.queue, message.payload);
            }
            is_stored
        });
        Ok(())
    })
}

/// The plugins' messages share the folder, in forms of their own.
unsafe fn spool_name(broker: *const c_char) -> Result<String, Failure> {
    // SAFETY: by the header's contract.
    match unsafe { text(broker, "broker") }? {
        name if (1..=255).contains(&name.len()) => Ok(format!("c-abi:{name}")),
        _ => Err(Failure::argument("broker", "must be 1 to 255 bytes long")),
    }
}

fn encode(message: &Kept, payload: &[u8]) -> Result<Vec<u8>, Failure> {
    let routing = serde_json::to_vec(&message.routing);
    let attached = &routing.map_err(|error| Failure::new(MQSEAL_INTERNAL, error))?;
    let (format, properties) = (message.format.to_bytes(), message.properties.as_slice().into());
    let mut head = Vec::new();
    Head { format, properties, attached, ..Head::default() }.encode(&mut head);
    let length = u32::try_from(head.len());
    let length = length.map_err(|_| Failure::argument("message.properties", "is too long"))?;
    Ok([&length.to_be_bytes(), &head[..], payload].concat())
}

fn decode(bytes: &[u8]) -> Option<Message<'_>> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (head, payload) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    let head = Head::decode(head).ok()?;
    Some(Message {
        format: str::from_utf8(head.format).ok()?,
        routing: serde_json::from_slice(head.attached).ok()?,
        properties: head.properties.into(),
        payload,
    })
}
