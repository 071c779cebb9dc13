//! A consumer's registration with MQ, and moving it between the application's handle and the bell.
//!
//! No call of the exit's own may make MQ call the application. What the callback did then would be
//! done from within the exit, where MQ calls no exit, so its puts would be stored in clear.

use libmqm_sys::{self as mq, MQCBD, MQGMO};
use mqseal_mqformat::defaults;
use mqseal_mqi::{Hobj, Mqi, Reason};

use crate::connection::Connection;
use crate::read::Ask;

/// The calls that making a registration may bring.
const FIRST_CALLS: i32 = mq::MQCBDO_REGISTER_CALL | mq::MQCBDO_START_CALL;

/// The calls that ending one may bring.
const LAST_CALLS: i32 = mq::MQCBDO_STOP_CALL | mq::MQCBDO_DEREGISTER_CALL;

/// A consumer as the application registered it.
#[derive(Clone, Copy)]
pub(crate) struct Consumer {
    pub(super) cbd: MQCBD,
    pub(super) ask: Ask,
    /// The exit's own handle, if that is where MQ has it registered.
    pub(super) bell: Option<Hobj>,
    /// The application's last word on it was to suspend it.
    pub(super) suspended: bool,
}

impl Consumer {
    /// The registration of its bell.
    pub(super) fn ringing(&self) -> (MQCBD, MQGMO) {
        let kept = self.ask.gmo.Options & (mq::MQGMO_WAIT | mq::MQGMO_FAIL_IF_QUIESCING);
        let options = mq::MQGMO_BROWSE_FIRST
            | mq::MQGMO_UNMARKED_BROWSE_MSG
            | mq::MQGMO_ACCEPT_TRUNCATED_MSG
            | mq::MQGMO_COMPLETE_MSG
            | mq::MQGMO_NO_PROPERTIES;
        let gmo =
            MQGMO { Version: 4, Options: options | kept, MsgHandle: mq::MQHM_NONE, ..self.ask.gmo };
        (MQCBD { MaxMsgLength: 0, ..self.cbd }, gmo)
    }

    pub(super) fn suspend(&self, mqi: Mqi, hobj: Hobj) -> Result<(), Reason> {
        self.manage(mqi, mq::MQOP_SUSPEND, hobj, 0)
    }

    /// Ends its registration on a handle, with no last call.
    pub(super) fn retire(&self, mqi: Mqi, hobj: Hobj) -> Result<(), Reason> {
        self.manage(mqi, mq::MQOP_REGISTER | mq::MQOP_SUSPEND, hobj, 0)?;
        self.manage(mqi, mq::MQOP_DEREGISTER, hobj, 0)
    }

    /// MQCB, asking for no more than `calls` of the control calls that the application wants.
    fn manage(&self, mqi: Mqi, operation: i32, hobj: Hobj, calls: i32) -> Result<(), Reason> {
        // On the application's handle it never runs, and its message handle may be gone by now.
        let browse = if self.ask.browses() { mq::MQGMO_BROWSE_NEXT } else { 0 };
        let idle = MQGMO { Options: browse, ..defaults::GMO };
        let (mut cbd, gmo) =
            if self.bell == Some(hobj) { self.ringing() } else { (self.cbd, idle) };
        cbd.Options &= !(FIRST_CALLS | LAST_CALLS | mq::MQCBDO_FAIL_IF_QUIESCING) | calls;
        // SAFETY: the function and its area are the application's own, as it registered them.
        unsafe { mqi.callback(operation, &cbd, hobj, self.ask.md, &gmo) }
    }
}

impl Connection {
    /// The application's handle and its consumer, for the handle that MQ names in a callback.
    pub(super) fn consumer_on(&self, named: Hobj) -> Option<(Hobj, Consumer)> {
        let mut all =
            self.objects.iter().filter_map(|(hobj, object)| Some((*hobj, object.consumer?)));
        all.find(|(hobj, consumer)| *hobj == named || consumer.bell == Some(named))
    }

    /// Moves a consumer from the application's handle to the bell, and says whether it is there.
    pub(super) fn move_to_bell(&mut self, hobj: Hobj, consumer: Consumer) -> bool {
        let mqi = self.site.mqi;
        let bell = self.reading(hobj, &consumer.ask).map(|reading| reading.reader.own);
        let operation = mq::MQOP_REGISTER | if consumer.suspended { mq::MQOP_SUSPEND } else { 0 };
        let moved = bell.and_then(|bell| {
            let moved = Consumer { bell: Some(bell), ..consumer };
            moved.manage(mqi, operation, bell, LAST_CALLS).map(|()| moved)
        });
        if let Ok(moved) = moved {
            self.objects.entry(hobj).and_modify(|object| object.consumer = Some(moved));
        }
        // Left running where it is, it would drain the queue unchecked.
        if moved.and_then(|moved| moved.retire(mqi, hobj)).is_err() {
            let _ = consumer.suspend(mqi, hobj);
        }
        moved.is_ok()
    }

    /// Before a close: has the application's own call end the consumer, and make its last calls.
    /// Returns the consumer if it had a bell, for [`Connection::move_to_bell`] if the close fails.
    pub(super) fn leave_bell(&mut self, hobj: Hobj) -> Result<Option<Consumer>, Reason> {
        let mqi = self.site.mqi;
        let consumer = self.objects.get_mut(&hobj).and_then(|object| object.consumer.as_mut());
        let Some((bell, consumer)) = consumer.and_then(|it| Some((it.bell?, it))) else {
            return Ok(None);
        };
        if consumer.cbd.Options & LAST_CALLS != 0 {
            consumer.manage(mqi, mq::MQOP_REGISTER | mq::MQOP_SUSPEND, hobj, LAST_CALLS)?;
            consumer.retire(mqi, bell)?;
        } else if consumer.suspend(mqi, bell) == Err(mq::MQRC_HCONN_ASYNC_ACTIVE) {
            // This thread may not close the handle either, so the consumer must keep its bell.
            return Err(mq::MQRC_HCONN_ASYNC_ACTIVE);
        }
        consumer.bell = None;
        Ok(Some(*consumer))
    }
}
