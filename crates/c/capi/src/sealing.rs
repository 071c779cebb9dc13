//! The way in.

use std::ffi::{CString, c_char};
use std::sync::Arc;

use ::mqseal_policy::Verb;
use mqseal_envelope::{Dialect, Head, Header};
use mqseal_interceptor::{
    self as core, Destination, Outgoing, Quarantine, Route, Sealer, Session, Ticket,
};

use crate::arguments::{boxed, free, object, text};
use crate::buffer::{Buffer, Payload};
use crate::error::{Failure, guard};
use crate::message::{Kept, Message};
use crate::session::resolve;
use crate::types::*;
use crate::{mqseal_policy, mqseal_session};

/// A message in the form in which it is to be stored.
pub struct mqseal_sealed {
    pub(crate) session: Arc<Session>,
    pub(crate) message: Kept,
    pub(crate) purpose: Purpose,
}

/// Why a message is to be stored.
pub(crate) enum Purpose {
    /// It has a ticket if a rule had to do with it.
    Put(Option<Ticket>),
    /// With its queue's name.
    Quarantine(Quarantine, CString),
}

/// A message that may have to be sealed, and the place for its envelope.
pub(crate) struct Sending<'a> {
    pub message: &'a Message<'a>,
    pub buffer: Buffer,
}

/// Authorises a put, seals its message and records it. Store what mqseal_sealed_message gives.
///
/// That is the message itself if no rule seals it. On any failure, store nothing.
///
/// `buffer` may be NULL. If it is not, the payload to store is in `buffer` when this call sealed
/// it, and may otherwise be the very one that you passed: keep both until it is stored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_session_put(
    session: *const mqseal_session,
    message: *const mqseal_message,
    buffer: *mut mqseal_buffer,
    sealed: *mut *mut mqseal_sealed,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        boxed(sealed, || {
            let (session, message) = (object(session, "session")?, Message::read(message)?);
            put(session.current(), &message, Buffer::read(buffer, message.payload)?)
        })
    })
}

/// The same as mqseal_session_put, with no session to keep and no buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_seal(
    policy: *const mqseal_policy,
    call: *const mqseal_call,
    message: *const mqseal_message,
    sealed: *mut *mut mqseal_sealed,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        boxed(sealed, || put(resolve(policy, call)?, &Message::read(message)?, Buffer::default()))
    })
}

/// Records how the store went. `failure` is NULL, or your broker's reason, with no content in it.
///
/// After a put, only a failure needs reporting. After MQSEAL_FATE_QUARANTINE, report either.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_report_store(
    sealed: *const mqseal_sealed,
    failure: *const c_char,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        let mqseal_sealed { session, purpose, .. } = object(sealed, "sealed")?;
        let stored = if failure.is_null() { Ok(()) } else { Err(text(failure, "failure")?) };
        match (purpose, stored) {
            (Purpose::Quarantine(quarantine, _), _) => session.quarantined(quarantine, stored),
            (Purpose::Put(Some(ticket)), Err(cause)) => session.put_failed(ticket, cause),
            (Purpose::Put(_), _) => {}
        }
        Ok(())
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

/// The quarantine queue's name, for a message that is bound for one. Otherwise it is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_sealed_queue(sealed: *const mqseal_sealed) -> *const c_char {
    // SAFETY: by the header's contract.
    match unsafe { sealed.as_ref() }.map(|sealed| &sealed.purpose) {
        Some(Purpose::Quarantine(_, queue)) => queue.as_ptr(),
        _ => c"".as_ptr(),
    }
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_sealed_free(sealed: *mut mqseal_sealed) {
    // SAFETY: by the header's contract.
    unsafe { free(sealed) }
}

fn put(
    session: Arc<Session>,
    message: &Message<'_>,
    buffer: Buffer,
) -> Result<mqseal_sealed, Failure> {
    if session.call().verb != Verb::Put {
        return Err(Failure::argument("call.verb", "is not MQSEAL_PUT"));
    }
    let source = &message.routing.source;
    let route = match message.routing.route {
        MQSEAL_DEAD_LETTER => Some(Route::Undelivered(&source.name, session.rule_for(source))),
        MQSEAL_FORWARDED => Some(Route::Forwarded(source)),
        _ => None,
    };
    let mut sending = Sending { message, buffer };
    let put = session.put(&mut sending, route.as_slice())?;
    let (stored, ticket) = put.map_or((None, None), |put| (put.stored, Some(put.ticket)));
    let message = stored.unwrap_or_else(|| sending.unchanged());
    Ok(mqseal_sealed { session, message, purpose: Purpose::Put(ticket) })
}

impl Sending<'_> {
    pub fn unchanged(&self) -> Kept {
        self.message.kept(self.buffer.unchanged(self.message.payload))
    }
}

impl Outgoing for Sending<'_> {
    type Stored = Kept;
    type Error = Failure;

    fn body(&self) -> &[u8] {
        self.message.payload
    }

    fn seal(&mut self, sealer: &mut Sealer<'_>) -> Result<Kept, core::Failure<Failure>> {
        let (Message { format, properties, payload, routing }, rule) =
            (self.message, sealer.rule());
        let hidden = if rule.encrypt_rfh2_header { &properties[..] } else { &[] };
        let head = Head { format: format.as_bytes(), properties: hidden.into(), ..Head::default() };
        let sealed = sealer.seal(head, payload, &mut self.buffer);
        // A short buffer is no refusal, and must leave no record.
        self.buffer.check_length().map_err(core::Failure::Broker)?;
        sealed?;
        let shown =
            properties.iter().filter(|it| hidden.is_empty() || rule.clear.contains(&it.name));
        Ok(Kept::new("", shown.cloned().collect(), self.buffer.take(), routing))
    }

    fn reply_to(&self) -> Option<&Destination> {
        self.message.routing.reply_to()
    }

    fn unwrap(&mut self, header: &Header, head: &Head<'_>, inner: &[u8]) -> Option<Kept> {
        // An envelope that holds no properties needs those that were sealed along with it.
        let were_hidden = Header::parse(inner).ok()?.clear_properties && !header.clear_properties;
        let properties = match head.properties.split_last() {
            Some((_wrapper_mark, own)) if were_hidden => own,
            _ => &self.message.properties,
        };
        let (payload, routing) = (Payload::Owned(inner.into()), &self.message.routing);
        (head.dialect == Dialect::Generic)
            .then(|| Kept::new("", properties.into(), payload, routing))
    }
}
