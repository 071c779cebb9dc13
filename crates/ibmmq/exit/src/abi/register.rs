//! The exit functions for MQCB.

use libmqm_sys::exits::{MQAXC, MQAXP};
use libmqm_sys::{self as mq, MQCBD, MQGMO, MQMD};
use mqseal_mqformat::defaults;
use mqseal_mqi::{Hobj, raw};

use super::{Common, Long, Pending, enter};
use crate::consumer::Consumer;
use crate::read::{GetCall, GetRequest};

pub(super) struct Registering {
    given: (*mut MQCBD, Hobj, *mut MQMD, *mut MQGMO),
    cbd: MQCBD,
    call: GetCall,
    /// The consumer that the handle had before.
    previous: Option<Consumer>,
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
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let (connection, given) = (entry.begin(), (*cbd, *hobj, *md, *gmo));
            let (own, described) = (given.1, raw::read(given.0));
            let is_consumer =
                described.is_none_or(|cbd| cbd.CallbackType == mq::MQCBT_MESSAGE_CONSUMER);
            let Some((_, _, object)) = connection.object(own).filter(|_| is_consumer) else {
                return Ok(());
            };
            let (previous, registers) = (object.consumer, *operation & mq::MQOP_REGISTER != 0);
            let mut consumer = previous;
            if registers {
                let gmo = raw::read(given.3).or(given.3.is_null().then_some(defaults::GMO));
                let request = gmo.map(|gmo| GetRequest::new(raw::read(given.2), gmo));
                let admitted = connection.admit_consumer(own, described, request);
                consumer = Some(
                    admitted.inspect_err(|&why| connection.drop_consumer(own, previous, why))?,
                );
            }
            let Some(mut consumer) = consumer else { return Ok(()) };
            consumer.suspended = *operation & mq::MQOP_SUSPEND != 0;
            connection.keep_consumer(own, Some(consumer));
            let mut copy =
                Box::new(Registering { given, cbd: consumer.cbd, call: GetCall::new(0), previous });
            if let Some(registration) = consumer.registration {
                (copy.cbd.MaxMsgLength, copy.call, *hobj) =
                    (registration.room, registration.call, registration.hobj);
                if registers {
                    (*cbd, *md, *gmo) =
                        (&raw mut copy.cbd, &raw mut copy.call.md, &raw mut copy.call.gmo);
                }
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
    md: *mut *mut MQMD,
    gmo: *mut *mut MQGMO,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract.
    unsafe {
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let Some(Pending::Register(copy)) = entry.take() else { return Ok(()) };
            (*cbd, *hobj, *md, *gmo) = copy.given;
            let result = entry.status().check();
            entry.state.connection.after_register(copy.given.1, *operation, copy.previous, result)
        });
    }
}
