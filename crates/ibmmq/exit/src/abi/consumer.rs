//! A consumer's registration with MQ, and changing it.
//!
//! No call of the exit's own may make MQ call the application. What the callback did then would be
//! done from within the exit, where MQ calls no exit, so its puts would be stored in clear.

use libmqm_sys::{self as mq, MQCBD};
use mqseal_mqi::{Hobj, Mqi, Reason};

use crate::connection::Connection;
use crate::read::{Ask, Query, Seat};

/// The calls that making a registration may bring.
const FIRST_CALLS: i32 = mq::MQCBDO_REGISTER_CALL | mq::MQCBDO_START_CALL;

/// The calls that ending one may bring.
const LAST_CALLS: i32 = mq::MQCBDO_STOP_CALL | mq::MQCBDO_DEREGISTER_CALL;

/// A consumer as the application registered it.
#[derive(Clone, Copy)]
pub(crate) struct Consumer {
    pub(super) cbd: MQCBD,
    pub(super) ask: Ask,
    /// How MQ has it registered, unless that is as the application asked.
    pub(super) seat: Option<Seat>,
    /// The application has suspended it, or must resume it.
    pub(super) suspended: bool,
    /// How its last call ended.
    pub(super) last_reason: Reason,
}

impl Consumer {
    /// The handle that MQ has it on, given the application's.
    pub(super) fn handle(&self, own: Hobj) -> Hobj {
        self.seat.map_or(own, |seat| seat.hobj)
    }

    pub(super) fn is_bell(&self) -> bool {
        self.seat.is_some_and(|seat| seat.is_bell)
    }

    /// MQCB to suspend or resume it.
    pub(super) fn control(&self, mqi: Mqi, operation: i32, hobj: Hobj) -> Result<(), Reason> {
        self.manage(mqi, operation, self.idle(hobj), 0)
    }

    /// Ends its registration on a handle, with no last call.
    pub(super) fn retire(&self, mqi: Mqi, hobj: Hobj) -> Result<(), Reason> {
        self.control(mqi, mq::MQOP_REGISTER | mq::MQOP_SUSPEND, hobj)?;
        self.control(mqi, mq::MQOP_DEREGISTER, hobj)
    }

    /// A seat on either handle, for a registration that will never run.
    fn idle(&self, hobj: Hobj) -> Seat {
        let is_own = self.seat.is_some_and(|seat| seat.is_bell && seat.hobj == hobj);
        let browse = if is_own || self.ask.browses() { mq::MQGMO_BROWSE_NEXT } else { 0 };
        Seat { hobj, room: 0, query: Query::new(browse), is_bell: false }
    }

    /// MQCB, asking for no more than `calls` of the control calls that the application wants.
    fn manage(&self, mqi: Mqi, operation: i32, seat: Seat, calls: i32) -> Result<(), Reason> {
        let mut cbd = MQCBD { MaxMsgLength: seat.room, ..self.cbd };
        cbd.Options &= !(FIRST_CALLS | LAST_CALLS | mq::MQCBDO_FAIL_IF_QUIESCING) | calls;
        // SAFETY: the function and its area are the application's own, as it registered them.
        unsafe { mqi.callback(operation, &cbd, seat.hobj, seat.query.md, &seat.query.gmo) }
    }
}

impl Connection {
    /// The application's handle and its consumer, for the handle that MQ names in a callback.
    pub(super) fn consumer_on(&self, named: Hobj) -> Option<(Hobj, Consumer)> {
        let own = self.objects.get(&named).and_then(|object| Some((named, object.consumer?)));
        let mut all =
            self.objects.iter().filter_map(|(hobj, object)| Some((*hobj, object.consumer?)));
        own.or_else(|| all.find(|(hobj, consumer)| consumer.handle(*hobj) == named))
    }

    pub(super) fn keep_consumer(&mut self, hobj: Hobj, consumer: Option<Consumer>) {
        self.objects.entry(hobj).and_modify(|object| object.consumer = consumer);
    }

    /// Keeps a consumer's record, and registers it again if it needs another seat by now.
    pub(super) fn reseat(&mut self, hobj: Hobj, consumer: Consumer) -> Result<(), Reason> {
        self.keep_consumer(hobj, Some(consumer));
        let (mqi, old) = (self.site.mqi, consumer.handle(hobj));
        let seat = self.reading(hobj, &consumer.ask)?.seat(consumer.cbd.MaxMsgLength);
        let is_same = |had: Seat| {
            (had.is_bell, had.room, had.query.gmo.MatchOptions)
                == (seat.is_bell, seat.room, seat.query.gmo.MatchOptions)
        };
        if consumer.seat.is_some_and(is_same) {
            return Ok(());
        }
        let suspend = if consumer.suspended { mq::MQOP_SUSPEND } else { 0 };
        consumer.manage(mqi, mq::MQOP_REGISTER | suspend, seat, LAST_CALLS)?;
        self.keep_consumer(hobj, Some(Consumer { seat: Some(seat), ..consumer }));
        if seat.hobj != old && consumer.retire(mqi, old).is_err() {
            // Left running where it is, it would drain the queue unchecked.
            consumer.control(mqi, mq::MQOP_SUSPEND, old)?;
        }
        Ok(())
    }

    /// Before a close: has the application's own call end a consumer that is on the exit's
    /// handle, and make its last calls. Returns it, to be seated again if the close fails.
    pub(super) fn leave_bell(&mut self, hobj: Hobj) -> Result<Option<Consumer>, Reason> {
        let mqi = self.site.mqi;
        let consumer = self.objects.get_mut(&hobj).and_then(|object| object.consumer.as_mut());
        let Some(consumer) = consumer.filter(|it| it.handle(hobj) != hobj) else { return Ok(None) };
        let bell = consumer.handle(hobj);
        if consumer.cbd.Options & LAST_CALLS != 0 {
            let idle = consumer.idle(hobj);
            consumer.manage(mqi, mq::MQOP_REGISTER | mq::MQOP_SUSPEND, idle, LAST_CALLS)?;
            consumer.retire(mqi, bell)?;
        } else if consumer.control(mqi, mq::MQOP_SUSPEND, bell) == Err(mq::MQRC_HCONN_ASYNC_ACTIVE)
        {
            // This thread may not close the handle either, so the consumer must keep its bell.
            return Err(mq::MQRC_HCONN_ASYNC_ACTIVE);
        }
        consumer.seat = None;
        Ok(Some(*consumer))
    }
}
