//! The exit functions for MQCB.

use libmqm_sys::exits::{MQAXC, MQAXP};
use libmqm_sys::{self as mq, MQCBD, MQGMO, MQMD};
use mqseal_mqi::{Hobj, Reason, raw};

use super::{Consumer, Long, Pending, enter};
use crate::connection::Connection;
use crate::read::{Ask, Query};

pub(super) struct Registering {
    given: (*mut MQCBD, Hobj, *mut MQMD, *mut MQGMO),
    cbd: MQCBD,
    query: Query,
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
        enter((parameters, context, hconn), (code, reason), |entry| {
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
                let ask = raw::read(given.3).map(|gmo| Ask::new(raw::read(given.2), gmo));
                let admitted = connection.admit_consumer(own, described, ask);
                consumer = Some(
                    admitted.inspect_err(|&why| connection.drop_consumer(own, previous, why))?,
                );
            }
            let Some(mut consumer) = consumer else { return Ok(()) };
            consumer.suspended = *operation & mq::MQOP_SUSPEND != 0;
            connection.keep_consumer(own, Some(consumer));
            let mut copy =
                Box::new(Registering { given, cbd: consumer.cbd, query: Query::new(0), previous });
            if let Some(seat) = consumer.seat {
                (copy.cbd.MaxMsgLength, copy.query, *hobj) = (seat.room, seat.query, seat.hobj);
                if registers {
                    (*cbd, *md, *gmo) =
                        (&raw mut copy.cbd, &raw mut copy.query.md, &raw mut copy.query.gmo);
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
        enter((parameters, context, hconn), (code, reason), |entry| {
            let Some(Pending::Register(copy)) = entry.take() else { return Ok(()) };
            (*cbd, *hobj, *md, *gmo) = copy.given;
            let result = entry.status().check();
            entry.state.connection.after_register(copy.given.1, *operation, copy.previous, result)
        });
    }
}

impl Connection {
    fn admit_consumer(
        &mut self,
        hobj: Hobj,
        cbd: Option<MQCBD>,
        ask: Option<Ask>,
    ) -> Result<Consumer, Reason> {
        let (cbd, ask) = (cbd.ok_or(mq::MQRC_CBD_ERROR)?, ask.ok_or(mq::MQRC_GMO_ERROR)?);
        let mut seat = None;
        if self.objects.get(&hobj).is_some_and(|object| !object.gets_pass) {
            seat = Some(self.reading(hobj, &ask)?.seat_anew(cbd.MaxMsgLength)?);
        }
        Ok(Consumer { cbd, ask, seat, suspended: false, last_reason: mq::MQRC_NONE })
    }

    /// A failed registration ends the one before it, wherever MQ has that. A call from the wrong
    /// thread changes nothing.
    fn drop_consumer(&mut self, hobj: Hobj, previous: Option<Consumer>, why: Reason) {
        let mqi = self.site.mqi;
        let stays = |old: &Consumer| {
            why == mq::MQRC_HCONN_ASYNC_ACTIVE
                || old.retire(mqi, old.handle(hobj)) == Err(mq::MQRC_HCONN_ASYNC_ACTIVE)
        };
        self.keep_consumer(hobj, previous.filter(stays));
    }

    fn after_register(
        &mut self,
        hobj: Hobj,
        operation: i32,
        previous: Option<Consumer>,
        result: Result<(), Reason>,
    ) -> Result<(), Reason> {
        let Some(new) = self.objects.get(&hobj).and_then(|it| it.consumer) else { return Ok(()) };
        match result {
            Err(reason) if operation & mq::MQOP_REGISTER != 0 => {
                self.drop_consumer(hobj, previous, reason);
                if new.handle(hobj) != hobj && reason != mq::MQRC_HCONN_ASYNC_ACTIVE {
                    return Err(self.cannot_move(hobj, reason));
                }
            }
            Err(_) => self.keep_consumer(hobj, previous),
            Ok(()) if operation & mq::MQOP_DEREGISTER != 0 => {
                self.keep_consumer(hobj, None);
                if let Some(Ok(mut reading)) = new.is_bell().then(|| self.reading(hobj, &new.ask)) {
                    reading.leave_seat(new.last_reason == mq::MQRC_TRUNCATED_MSG_FAILED);
                }
            }
            // On another handle, the new registration has not replaced the old.
            Ok(()) => {
                if let Some(old) = previous.filter(|old| old.handle(hobj) != new.handle(hobj)) {
                    let _ = old.retire(self.site.mqi, old.handle(hobj));
                }
            }
        }
        Ok(())
    }

    /// Says that MQ would not have a consumer on the exit's handle, and gives the reason for that.
    pub(super) fn cannot_move(&self, hobj: Hobj, reason: Reason) -> Reason {
        let queue = self.objects.get(&hobj).map_or("", |object| &object.cover.destination);
        self.snapshot.log().error(format_args!(
            "MQ would not move a consumer of {queue:?} to the exit's handle ({reason}), which its \
             selector or boundary needs: read with MQGET, or make the selector's properties \
             searchable or clear"
        ));
        mq::MQRC_SELECTION_NOT_AVAILABLE
    }
}
