//! A consumer's registration with MQ, and changing it.
//!
//! No call of the exit's own may make MQ call the application. What the callback did then would be
//! done from within the exit, where MQ calls no exit, so its puts would be stored in clear.

use libmqm_sys::{self as mq, MQCBD};
use mqseal_mqi::{Hobj, Mqi, Reason};

use crate::connection::Connection;
use crate::read::{GetCall, GetRequest, Registration};

/// The calls that making a registration may bring.
const FIRST_CALLS: i32 = mq::MQCBDO_REGISTER_CALL | mq::MQCBDO_START_CALL;

/// The calls that ending one may bring.
const LAST_CALLS: i32 = mq::MQCBDO_STOP_CALL | mq::MQCBDO_DEREGISTER_CALL;

/// A consumer as the application registered it.
#[derive(Clone, Copy)]
pub(crate) struct Consumer {
    pub cbd: MQCBD,
    pub request: GetRequest,
    /// How MQ has it registered, unless that is as the application asked.
    pub registration: Option<Registration>,
    /// The application has suspended it, or must resume it.
    pub suspended: bool,
    /// How its last call ended.
    pub last_reason: Reason,
}

impl Consumer {
    /// The handle that MQ has it on, given the application's.
    pub fn handle(&self, own: Hobj) -> Hobj {
        self.registration.map_or(own, |registration| registration.hobj)
    }

    pub fn is_trigger(&self) -> bool {
        self.registration.is_some_and(|registration| registration.is_trigger)
    }

    /// MQCB to suspend or resume it.
    pub fn control(&self, mqi: Mqi, operation: i32, hobj: Hobj) -> Result<(), Reason> {
        self.manage(mqi, operation, self.idle(hobj), 0)
    }

    /// Ends its registration on a handle, with no last call.
    pub fn retire(&self, mqi: Mqi, hobj: Hobj) -> Result<(), Reason> {
        self.control(mqi, mq::MQOP_REGISTER | mq::MQOP_SUSPEND, hobj)?;
        self.control(mqi, mq::MQOP_DEREGISTER, hobj)
    }

    /// A registration on either handle that will never run.
    fn idle(&self, hobj: Hobj) -> Registration {
        let is_own = self
            .registration
            .is_some_and(|registration| registration.is_trigger && registration.hobj == hobj);
        let browse = if is_own || self.request.browses() { mq::MQGMO_BROWSE_NEXT } else { 0 };
        Registration { hobj, room: 0, call: GetCall::new(browse), is_trigger: false }
    }

    /// MQCB, asking for no more than `calls` of the control calls that the application wants.
    #[allow(unsafe_code, reason = "MQ is given the application's function")]
    fn manage(
        &self,
        mqi: Mqi,
        operation: i32,
        registration: Registration,
        calls: i32,
    ) -> Result<(), Reason> {
        let mut cbd = MQCBD { MaxMsgLength: registration.room, ..self.cbd };
        cbd.Options &= !(FIRST_CALLS | LAST_CALLS | mq::MQCBDO_FAIL_IF_QUIESCING) | calls;
        // SAFETY: the function and its area are the application's own, as it registered them.
        unsafe {
            mqi.callback(
                operation,
                &cbd,
                registration.hobj,
                registration.call.md,
                &registration.call.gmo,
            )
        }
    }
}

impl Connection {
    /// The application's handle and its consumer, for the handle that MQ names in a callback.
    pub fn consumer_on(&self, named: Hobj) -> Option<(Hobj, Consumer)> {
        let own = self.objects.get(&named).and_then(|object| Some((named, object.consumer?)));
        let mut all =
            self.objects.iter().filter_map(|(hobj, object)| Some((*hobj, object.consumer?)));
        own.or_else(|| all.find(|(hobj, consumer)| consumer.handle(*hobj) == named))
    }

    pub fn keep_consumer(&mut self, hobj: Hobj, consumer: Option<Consumer>) {
        self.objects.entry(hobj).and_modify(|object| object.consumer = consumer);
    }

    /// Keeps a consumer's record, and registers it again if it must be registered otherwise by now.
    pub fn reregister(&mut self, hobj: Hobj, consumer: Consumer) -> Result<(), Reason> {
        self.keep_consumer(hobj, Some(consumer));
        let (mqi, old) = (self.qmgr.mqi, consumer.handle(hobj));
        let registration =
            self.reading(hobj, &consumer.request)?.registration(consumer.cbd.MaxMsgLength);
        let is_same = |had: Registration| {
            (had.is_trigger, had.room, had.call.gmo.MatchOptions)
                == (registration.is_trigger, registration.room, registration.call.gmo.MatchOptions)
        };
        if consumer.registration.is_some_and(is_same) {
            return Ok(());
        }
        let suspend = if consumer.suspended { mq::MQOP_SUSPEND } else { 0 };
        consumer.manage(mqi, mq::MQOP_REGISTER | suspend, registration, LAST_CALLS)?;
        self.keep_consumer(hobj, Some(Consumer { registration: Some(registration), ..consumer }));
        if registration.hobj != old && consumer.retire(mqi, old).is_err() {
            // Left running where it is, it would drain the queue unchecked.
            consumer.control(mqi, mq::MQOP_SUSPEND, old)?;
        }
        Ok(())
    }

    /// Before a close: has the application's own call end a consumer that is on the exit's
    /// handle, and make its last calls. Returns it, to be registered again if the close fails.
    pub fn leave_trigger(&mut self, hobj: Hobj) -> Result<Option<Consumer>, Reason> {
        let mqi = self.qmgr.mqi;
        let consumer = self.objects.get_mut(&hobj).and_then(|object| object.consumer.as_mut());
        let Some(consumer) = consumer.filter(|it| it.handle(hobj) != hobj) else { return Ok(None) };
        let trigger = consumer.handle(hobj);
        if consumer.cbd.Options & LAST_CALLS != 0 {
            let idle = consumer.idle(hobj);
            consumer.manage(mqi, mq::MQOP_REGISTER | mq::MQOP_SUSPEND, idle, LAST_CALLS)?;
            consumer.retire(mqi, trigger)?;
        } else if consumer.control(mqi, mq::MQOP_SUSPEND, trigger)
            == Err(mq::MQRC_HCONN_ASYNC_ACTIVE)
        {
            // This thread may not close the handle either, so the consumer must stay as it is.
            return Err(mq::MQRC_HCONN_ASYNC_ACTIVE);
        }
        consumer.registration = None;
        Ok(Some(*consumer))
    }

    pub fn admit_consumer(
        &mut self,
        hobj: Hobj,
        cbd: Option<MQCBD>,
        request: Option<GetRequest>,
    ) -> Result<Consumer, Reason> {
        let (cbd, request) = (cbd.ok_or(mq::MQRC_CBD_ERROR)?, request.ok_or(mq::MQRC_GMO_ERROR)?);
        let mut registration = None;
        if self.objects.get(&hobj).is_some_and(|object| !object.gets_pass) {
            registration =
                Some(self.reading(hobj, &request)?.first_registration(cbd.MaxMsgLength)?);
        }
        Ok(Consumer { cbd, request, registration, suspended: false, last_reason: mq::MQRC_NONE })
    }

    /// A failed registration ends the one before it, wherever MQ has that. A call from the wrong
    /// thread changes nothing.
    pub fn drop_consumer(&mut self, hobj: Hobj, previous: Option<Consumer>, why: Reason) {
        let mqi = self.qmgr.mqi;
        let stays = |old: &Consumer| {
            why == mq::MQRC_HCONN_ASYNC_ACTIVE
                || old.retire(mqi, old.handle(hobj)) == Err(mq::MQRC_HCONN_ASYNC_ACTIVE)
        };
        self.keep_consumer(hobj, previous.filter(stays));
    }

    pub fn after_register(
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
                if let Some(Ok(mut reading)) =
                    new.is_trigger().then(|| self.reading(hobj, &new.request))
                {
                    reading.end_trigger(new.last_reason == mq::MQRC_TRUNCATED_MSG_FAILED);
                }
            }
            // On another handle, the new registration has not replaced the old.
            Ok(()) => {
                if let Some(old) = previous.filter(|old| old.handle(hobj) != new.handle(hobj)) {
                    let (mqi, handle) = (self.qmgr.mqi, old.handle(hobj));
                    // Left running where it is, it would drain the queue unchecked.
                    let _ = old
                        .retire(mqi, handle)
                        .or_else(|_| old.control(mqi, mq::MQOP_SUSPEND, handle));
                }
            }
        }
        Ok(())
    }

    /// Says that MQ would not have a consumer on the exit's handle, and gives the reason for that.
    pub fn cannot_move(&self, hobj: Hobj, reason: Reason) -> Reason {
        let queue = self.objects.get(&hobj).map_or("", |object| &object.resolved.destination);
        self.snapshot.log().error(format_args!(
            "MQ would not move a consumer of {queue:?} to the exit's handle ({reason}), which its \
             selector or boundary needs: make the selector's properties searchable or clear, or \
             read with MQGET in bindings mode"
        ));
        mq::MQRC_SELECTION_NOT_AVAILABLE
    }
}
