//! The exit functions for MQCB and its callbacks.
//!
//! MQ removes a message before it calls a consumer, which is too late to leave it on the queue.
//! So a guarded consumer is registered as a browser of the exit's own handle, with no buffer.
//! Each call is then only a bell: the exit reads the careful way, as for an MQGET, and hands the
//! consumer what it finds.

use std::ffi::c_void;

use libmqm_sys::exits::{self as x, MQAXC, MQAXP};
use libmqm_sys::{self as mq, MQCBC, MQCBD, MQGMO, MQMD};
use mqseal_mqformat::defaults;
use mqseal_mqi::{Hobj, Reason, Status, raw};

use super::{Consumer, Long, Pending, enter};
use crate::connection::Connection;
use crate::read::{Answer, Ask, Found, Out};

pub(super) struct Registering {
    given: (*mut MQCBD, Hobj, *mut MQGMO),
    cbd: MQCBD,
    gmo: MQGMO,
    /// The consumer that the handle had before.
    previous: Option<Consumer>,
}

/// What a consumer is given in place of MQ's own arguments.
pub(super) struct Delivered {
    given: (*mut MQMD, *mut MQGMO, *mut c_void, *mut MQCBC),
    cbc: MQCBC,
    message: Option<Answer>,
    buffer: Vec<u8>,
    /// MQ was told not to make the call, and may then skip the after exit too.
    suppressed: bool,
}

pub(super) unsafe extern "C" fn before_register(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    operation: Long,
    cbd: *mut *mut MQCBD,
    hobj: Long,
    md: *mut *mut MQMD,
    gmo: *mut *mut MQGMO,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract. The copies last until the after exit.
    unsafe {
        enter((parameters, context, hconn), (code, reason), |entry| {
            let (connection, given, described) =
                (entry.begin(), (*cbd, *hobj, *gmo), raw::read(*cbd));
            let is_consumer =
                described.is_none_or(|cbd| cbd.CallbackType == mq::MQCBT_MESSAGE_CONSUMER);
            let Some((_, _, object)) = connection.object(given.1).filter(|_| is_consumer) else {
                return Ok(());
            };
            let (previous, guarded) = (object.consumer, !object.gets_pass);
            let mut consumer = previous;
            if *operation & mq::MQOP_REGISTER != 0 {
                let gmo = raw::read(*gmo).ok_or(mq::MQRC_GMO_ERROR)?;
                let ask = Ask { md: raw::read(*md).unwrap_or(defaults::MD), gmo };
                let mut bell = previous.and_then(|previous| previous.bell);
                if guarded {
                    bell = Some(connection.prepare_bell(given.1, &ask)?);
                }
                let cbd = described.ok_or(mq::MQRC_CBD_ERROR)?;
                consumer = Some(Consumer { cbd, ask, bell, suspended: false });
            }
            let Some(mut consumer) = consumer else { return Ok(()) };
            consumer.suspended = *operation & mq::MQOP_SUSPEND != 0;
            connection.objects.entry(given.1).and_modify(|object| object.consumer = Some(consumer));
            let ringing = consumer.ringing();
            let mut copy =
                Box::new(Registering { given, cbd: ringing.0, gmo: ringing.1, previous });
            if let Some(bell) = consumer.bell {
                (*cbd, *hobj, *gmo) = (&raw mut copy.cbd, bell, &raw mut copy.gmo);
            }
            entry.hold(Pending::Register(copy));
            Ok(())
        });
    }
}

pub(super) unsafe extern "C" fn after_register(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    operation: Long,
    cbd: *mut *mut MQCBD,
    hobj: Long,
    _md: *mut *mut MQMD,
    gmo: *mut *mut MQGMO,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract.
    unsafe {
        enter((parameters, context, hconn), (code, reason), |entry| {
            let Some(Pending::Register(copy)) = entry.take() else { return Ok(()) };
            (*cbd, *hobj, *gmo) = copy.given;
            let failed = entry.status().check().is_err();
            let Connection { objects, site, .. } = &mut entry.state.connection;
            let Some(object) = objects.get_mut(&copy.given.1) else { return Ok(()) };
            if failed {
                object.consumer = copy.previous;
                return Ok(());
            }
            // The new registration is on the bell, so it has not replaced one from before the rule.
            if object.consumer.is_some_and(|new| new.bell.is_some())
                && let Some(old) = copy.previous.filter(|old| old.bell.is_none())
            {
                let _ = old.retire(site.mqi, copy.given.1);
            }
            if *operation & mq::MQOP_DEREGISTER != 0 {
                object.consumer = None;
            }
            Ok(())
        });
    }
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
    let no_status = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: by the exit function's contract. What the consumer is given lasts until the after exit.
    unsafe {
        enter((parameters, context, hconn), no_status, |entry| {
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
                let rang = consumer.bell == Some(context.Hobj);
                let Some(result) = delivered.read(connection, hobj, &consumer, rang) else {
                    return Ok(());
                };
                if result.as_ref().err() == Some(&mq::MQRC_NO_MSG_AVAILABLE) {
                    delivered.suppressed = true;
                    entry.respond(x::MQXCC_SUPPRESS_FUNCTION);
                }
                delivered.describe(&entry.state.connection, &consumer, result);
                *buffer = if delivered.buffer.is_empty() {
                    std::ptr::null_mut()
                } else {
                    delivered.buffer.as_mut_ptr().cast()
                };
                if let Some(answer) = &mut delivered.message {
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
    // SAFETY: by the exit function's contract.
    unsafe {
        enter(
            (parameters, context, hconn),
            (std::ptr::null_mut(), std::ptr::null_mut()),
            |entry| {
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
            },
        );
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
        hobj: Hobj,
        consumer: &Consumer,
        rang: bool,
    ) -> Option<Result<Answer, Reason>> {
        let (md, gmo, data, _) = self.given;
        // SAFETY: these are MQ's arguments for the callback, and its buffer has that many bytes.
        let (md, gmo, data) = unsafe {
            let data = raw::bytes(data, self.cbc.DataLength.min(self.cbc.BufferLength));
            (raw::read(md).unwrap_or(defaults::MD), raw::read(gmo)?, data.unwrap_or_default())
        };
        let limit = usize::try_from(consumer.cbd.MaxMsgLength).unwrap_or(i32::MAX as usize);
        let (ask, mut out) = (&consumer.ask, Out::Own(&mut self.buffer, limit));
        if rang {
            return Some(connection.answer_bell(hobj, ask, gmo.MsgToken, &mut out));
        }
        // The queue had no rule when the consumer was registered.
        let (_, site, object) = connection.object(hobj)?;
        if object.gets_pass {
            return None;
        } else if self.cbc.Reason == mq::MQRC_TRUNCATED_MSG_FAILED {
            // The message is still on the queue, and may fit once it is opened.
            return connection
                .move_to_bell(hobj, *consumer)
                .then_some(Err(mq::MQRC_NO_MSG_AVAILABLE));
        }
        let (mqi, mut found) = (site.mqi, Found::new(MQMD { Version: 2, ..md }, gmo, data));
        if gmo.MsgHandle != mq::MQHM_NONE {
            found.message.attached = mqi.properties(gmo.MsgHandle).unwrap_or_default().into();
        }
        let result = connection.adopt_late(hobj, ask, &found, &mut out);
        connection.move_to_bell(hobj, *consumer);
        Some(result)
    }

    fn describe(
        &mut self,
        connection: &Connection,
        consumer: &Consumer,
        result: Result<Answer, Reason>,
    ) {
        let status =
            result.as_ref().map_or_else(|reason| Status::failed(*reason), |answer| answer.status);
        self.message = result.ok();
        let cbc = &mut self.cbc;
        (cbc.CompCode, cbc.Reason) = (status.code, status.reason);
        cbc.CallType = match &self.message {
            None => mq::MQCBCT_EVENT_CALL,
            Some(answer) if answer.is_too_long() || consumer.ask.browses() => {
                mq::MQCBCT_MSG_NOT_REMOVED
            }
            Some(_) => mq::MQCBCT_MSG_REMOVED,
        };
        self.buffer.truncate(self.message.as_ref().map_or(0, Answer::returned));
        cbc.DataLength = self.message.as_ref().map_or(0, |answer| answer.length as i32);
        cbc.BufferLength = self.buffer.len() as i32;
        if let Some(bell) = consumer.bell.filter(|_| status.reason == mq::MQRC_TRUNCATED_MSG_FAILED)
        {
            let _ = consumer.suspend(connection.site.mqi, bell);
            cbc.State = mq::MQCS_SUSPENDED_USER_ACTION;
        }
    }
}
