//! The exit functions around a callback. [`crate::read::Registration`] says how a consumer is registered.

use std::ffi::c_void;

use libmqm_sys::exits::{self as x, MQAXC, MQAXP};
use libmqm_sys::{self as mq, MQCBC, MQGMO, MQMD};
use mqseal_mqformat::defaults;
use mqseal_mqi::{Hobj, Reason, Status, raw};

use super::{Common, Long, enter};
use crate::connection::Connection;
use crate::consumer::Consumer;
use crate::read::{Buffer, GetResult};
use crate::stored::StoredMessage;

/// The reasons after which MQ waits for the application to resume a consumer.
const SUSPENDING: [Reason; 7] = [
    mq::MQRC_TRUNCATED_MSG_FAILED,
    mq::MQRC_NO_MSG_UNDER_CURSOR,
    mq::MQRC_UOW_NOT_AVAILABLE,
    mq::MQRC_INCONSISTENT_BROWSE,
    mq::MQRC_MATCH_OPTIONS_ERROR,
    mq::MQRC_HCONN_ASYNC_ACTIVE,
    mq::MQRC_SELECTION_NOT_AVAILABLE,
];

/// What a consumer is given in place of MQ's own arguments.
pub(super) struct Delivered {
    given: (*mut MQMD, *mut MQGMO, *mut c_void, *mut MQCBC),
    cbc: MQCBC,
    message: Option<GetResult>,
    buffer: Vec<u8>,
    /// MQ was told not to make the call, and may then skip the after exit too.
    suppressed: bool,
}

pub(super) unsafe extern "C" fn before_callback(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    md: *mut *mut MQMD,
    gmo: *mut *mut MQGMO,
    buffer: *mut *mut c_void,
    cbc: *mut *mut MQCBC,
) {
    let (code, reason) = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: by the exit function's contract. What the consumer is given lasts until the after exit.
    unsafe {
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let given = (*md, *gmo, *buffer, *cbc);
            let Some(context) = raw::read(given.3) else { return Ok(()) };
            let has_message =
                matches!(context.CallType, mq::MQCBCT_MSG_REMOVED | mq::MQCBCT_MSG_NOT_REMOVED);
            if has_message {
                entry.state.delivered.retain(|earlier| !earlier.suppressed);
            } else if is_within_a_verb(&context) {
                entry.shelve();
            }
            let connection = &mut entry.state.connection;
            connection.refresh();
            let Some((hobj, consumer)) = connection.consumer_on(context.Hobj) else {
                return Ok(());
            };
            let cbc_copy = MQCBC { Hobj: hobj, ..context };
            let mut delivered = Box::new(Delivered {
                given,
                cbc: cbc_copy,
                message: None,
                buffer: Vec::new(),
                suppressed: false,
            });
            if has_message {
                let Some(result) = delivered.read(connection, &consumer, context.Hobj) else {
                    return Ok(());
                };
                delivered.describe(&consumer, result);
                delivered.settle(connection, consumer, &context);
                if delivered.cbc.Reason == mq::MQRC_NO_MSG_AVAILABLE {
                    delivered.suppressed = true;
                    entry.respond(x::MQXCC_SUPPRESS_FUNCTION);
                }
                *buffer = if delivered.buffer.is_empty() {
                    std::ptr::null_mut()
                } else {
                    delivered.buffer.as_mut_ptr().cast()
                };
                if let Some(answer) = &mut delivered.message {
                    answer.gmo.Version = raw::read(given.1).map_or(4, |own| own.Version);
                    (*md, *gmo) = (&raw mut answer.md, &raw mut answer.gmo);
                }
            }
            *cbc = &raw mut delivered.cbc;
            entry.state.delivered.push(delivered);
            Ok(())
        });
    }
}

pub(super) unsafe extern "C" fn after_callback(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    md: *mut *mut MQMD,
    gmo: *mut *mut MQGMO,
    buffer: *mut *mut c_void,
    cbc: *mut *mut MQCBC,
) {
    let (code, reason) = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: by the exit function's contract.
    unsafe {
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let all = &mut entry.state.delivered;
            if let Some(at) =
                all.iter().rposition(|it| std::ptr::eq(&it.cbc, *cbc) || it.given.3 == *cbc)
            {
                let delivered = all.remove(at);
                (*md, *gmo, *buffer, *cbc) = delivered.given;
                if let Some(own) = raw::read(*cbc) {
                    let MQCBC { CallbackArea, ConnectionArea, .. } = delivered.cbc;
                    raw::write(*cbc, &MQCBC { CallbackArea, ConnectionArea, ..own });
                }
            }
            if raw::read(*cbc).is_some_and(|context| is_within_a_verb(&context)) {
                entry.unshelve();
            }
            Ok(())
        });
    }
}

/// Whether MQ may make this call between the before and after exits of an MQCB or MQCLOSE.
fn is_within_a_verb(context: &MQCBC) -> bool {
    use mq::{MQCBCT_DEREGISTER_CALL, MQCBCT_REGISTER_CALL, MQCBCT_START_CALL, MQCBCT_STOP_CALL};
    [MQCBCT_REGISTER_CALL, MQCBCT_START_CALL, MQCBCT_STOP_CALL, MQCBCT_DEREGISTER_CALL]
        .contains(&context.CallType)
}

impl Delivered {
    /// What the consumer is to get. `None` leaves MQ's call as it is.
    unsafe fn read(
        &mut self,
        connection: &mut Connection,
        consumer: &Consumer,
        called_on: Hobj,
    ) -> Option<Result<GetResult, Reason>> {
        let ((md, gmo, data, _), cbc) = (self.given, self.cbc);
        // SAFETY: these are MQ's arguments for the callback, and its buffer has that many bytes.
        let mut found = unsafe {
            let gmo = raw::read(gmo).unwrap_or(defaults::GMO);
            let most = cbc.DataLength.min(cbc.BufferLength);
            let length = if gmo.ReturnedLength < 0 { most } else { gmo.ReturnedLength.min(most) };
            let md = MQMD { Version: 2, ..raw::read(md).unwrap_or(defaults::MD) };
            StoredMessage::new(md, gmo, raw::bytes(data, length).unwrap_or_default())
        };
        let limit = usize::try_from(consumer.cbd.MaxMsgLength).unwrap_or(i32::MAX as usize);
        let (hobj, mut request, mut out) =
            (cbc.Hobj, consumer.request, Buffer::Own(&mut self.buffer, limit));
        let stayed = cbc.Reason == mq::MQRC_TRUNCATED_MSG_FAILED;
        if consumer.registration.is_none() {
            // Its queue had no rule when it was registered, or it is a mover.
            let passes = match stayed {
                true => connection.object(hobj)?.2.gets_pass,
                false => connection.lets_pass(hobj, &request, &found),
            };
            (!passes).then_some(())?;
            if found.gmo.MsgHandle != mq::MQHM_NONE {
                let attached = connection.qmgr.mqi.properties(found.gmo.MsgHandle);
                found.message.attached = attached.unwrap_or_default().into();
            }
        }
        if request.gmo.MsgHandle != mq::MQHM_NONE {
            // Without a handle of the exit's, the one that was registered may still serve.
            request.gmo.MsgHandle =
                connection.qmgr.consumer_handle().unwrap_or(request.gmo.MsgHandle);
        }
        // A message that MQ has removed is never dropped, whatever registration it came by.
        let is_trigger = consumer.is_trigger() && cbc.CallType != mq::MQCBCT_MSG_REMOVED;
        Some(if is_trigger && consumer.handle(hobj) != called_on {
            Err(connection.cannot_move(hobj, mq::MQRC_NONE))
        } else if is_trigger || stayed {
            let is_failing = consumer.last_reason != mq::MQRC_NONE;
            connection.read_for_consumer(hobj, &request, &found, is_trigger, is_failing, &mut out)
        } else {
            let mut result = connection.adopt(hobj, &request.once(), &found, &mut out);
            if let Ok(answer) = &mut result {
                answer.note_get(Status::warning(cbc.Reason), &found.gmo);
            }
            result
        })
    }

    fn describe(&mut self, consumer: &Consumer, result: Result<GetResult, Reason>) {
        let status =
            result.as_ref().map_or_else(|reason| Status::failed(*reason), |answer| answer.status);
        self.message = result.ok();
        let cbc = &mut self.cbc;
        (cbc.CompCode, cbc.Reason) = (status.code, status.reason);
        cbc.CallType = match &self.message {
            None => mq::MQCBCT_EVENT_CALL,
            Some(answer) if answer.is_too_long() || consumer.request.browses() => {
                mq::MQCBCT_MSG_NOT_REMOVED
            }
            Some(_) => mq::MQCBCT_MSG_REMOVED,
        };
        self.buffer.truncate(self.message.as_ref().map_or(0, GetResult::returned));
        cbc.DataLength = self.message.as_ref().map_or(0, |answer| answer.length as i32);
        cbc.BufferLength = self.buffer.len() as i32;
    }

    /// Leaves the consumer running or suspended as its own message would have, registered as it
    /// needs to be now, and tells it which.
    fn settle(&mut self, connection: &mut Connection, mut consumer: Consumer, given: &MQCBC) {
        let (mqi, hobj, reason) = (connection.qmgr.mqi, self.cbc.Hobj, self.cbc.Reason);
        if consumer.request.has(mq::MQGMO_BROWSE_NEXT) {
            consumer.request.gmo.Options &= !mq::MQGMO_BROWSE_FIRST;
        }
        let is_astray = consumer.handle(hobj) != given.Hobj;
        let was_suspended = given.State == mq::MQCS_SUSPENDED_USER_ACTION;
        consumer.suspended = is_astray || SUSPENDING.contains(&reason);
        consumer.last_reason = if reason == mq::MQRC_NO_MSG_AVAILABLE { 0 } else { reason };
        let mut result = match (was_suspended, consumer.suspended) {
            (true, false) => consumer.control(mqi, mq::MQOP_RESUME, given.Hobj),
            (false, true) => consumer.control(mqi, mq::MQOP_SUSPEND, given.Hobj),
            _ => Ok(()),
        };
        consumer.suspended = if result.is_ok() { consumer.suspended } else { was_suspended };
        if let Err(reason) = connection.reregister(hobj, consumer) {
            // Registered as it is, it would empty the queue into quarantine.
            consumer.suspended |= consumer.control(mqi, mq::MQOP_SUSPEND, given.Hobj).is_ok();
            result = Err(reason);
        }
        if let Err(reason) = result {
            connection.snapshot.log().warn_once(&format!(
                "MQ refused the exit's MQCB within a callback ({reason}): restart a consumer that \
                 has stopped. A client's MQGET may be served as a callback too: give it a larger \
                 buffer, or connect it in bindings mode"
            ));
        }
        self.cbc.State = match given.State {
            _ if consumer.suspended => mq::MQCS_SUSPENDED_USER_ACTION,
            mq::MQCS_SUSPENDED_USER_ACTION => mq::MQCS_NONE,
            state => state,
        };
    }
}
