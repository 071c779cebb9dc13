//! What a client's library and its channel do with an MQGET, before any exit sees it.

use std::collections::HashMap;
use std::sync::OnceLock;

use libmqm_sys::{self as mq, MQCBC, MQGMO, MQMD};
use mqseal_mqformat::options::{self, Getter, UNDER_CURSOR};
use mqseal_mqi::{Hobj, Reason, Status, raw};

use super::callbacks::{MQCB, offer};
use super::connection::Connection;
use super::consumer::{Consumer, describe};
use super::get::{Arguments, Waiting};

/// The options that need the queue manager's own cursor.
const DIRECT: i32 = UNDER_CURSOR | mq::MQGMO_LOCK | mq::MQGMO_UNLOCK;

/// Those that may differ from one get to the next while a handle reads ahead.
const FREE: i32 = mq::MQGMO_WAIT
    | mq::MQGMO_FAIL_IF_QUIESCING
    | mq::MQGMO_BROWSE_FIRST
    | mq::MQGMO_BROWSE_NEXT
    | mq::MQGMO_ACCEPT_TRUNCATED_MSG;

/// For each handle that asked to read ahead: what its first get fixed, if that allowed it.
#[derive(Default)]
pub(super) struct Remote(HashMap<Hobj, Option<[i32; 4]>>);

impl Remote {
    /// Whether this get reads ahead.
    fn reads_ahead(&mut self, hobj: Hobj, md: &MQMD, gmo: &MQGMO) -> Result<bool, Reason> {
        let rules_out = gmo.Options & (DIRECT | mq::MQGMO_SYNCPOINT) != 0;
        let asked = [gmo.Options & !FREE, gmo.Version, md.Encoding, md.CodedCharSetId];
        match *self.0.entry(hobj).or_insert((!rules_out).then_some(asked)) {
            None => Ok(false),
            Some(_) if rules_out => Err(mq::MQRC_OPTIONS_ERROR),
            Some(fixed) if fixed != asked => Err(mq::MQRC_OPTIONS_CHANGED),
            Some(_) => Ok(true),
        }
    }
}

/// How a client's get ended, unless it goes on to the queue manager as an MQGET.
pub(super) unsafe fn get(connection: &Connection, given: Arguments) -> Option<Status> {
    let mut remote = connection.remote.as_ref()?.try_borrow_mut().ok()?;
    if connection.is_in_exit() || !connection.consumers.borrow().is_empty() {
        return None;
    }
    let asked_to = connection.session.borrow().options(given.hobj) & mq::MQOO_READ_AHEAD != 0;
    let always = connection.manager.config().switches.client_gets_arrive_as_callbacks;
    (asked_to || always).then_some(())?;
    // SAFETY: by the verb's contract.
    let (md, gmo) = unsafe {
        raw::bytes(given.buffer, given.room).ok().zip(raw::load(given.length))?;
        (raw::read(given.md)?, raw::read(given.gmo)?)
    };
    options::check_get(&gmo, Some(md.Version), Getter::Get).ok()?;
    let reads_ahead = match asked_to.then(|| remote.reads_ahead(given.hobj, &md, &gmo)) {
        Some(Err(reason)) => return Some(Status::failed(reason)),
        answer => answer == Some(Ok(true)),
    };
    // SAFETY: by the verb's contract.
    (reads_ahead || always && gmo.Options & DIRECT == 0)
        .then(|| unsafe { by_callback(connection, given, md, gmo) })
}

/// Registers a consumer with the get's options and buffer length, for one message.
unsafe fn by_callback(
    connection: &Connection,
    given: Arguments,
    mut md: MQMD,
    mut gmo: MQGMO,
) -> Status {
    let (heard, waiting) = (OnceLock::new(), Waiting::of(&gmo));
    let mut consumer: Box<Consumer<'_>> = Box::new(|cbc: &MQCBC, message| {
        if cbc.Reason != mq::MQRC_NO_MSG_AVAILABLE {
            let status = Status { code: cbc.CompCode, reason: cbc.Reason };
            let message = message.filter(|_| status.check().is_ok());
            let message = message.map(|(md, gmo, data)| (md, gmo, data.to_vec()));
            let _ = heard.set((status, cbc.DataLength, message));
        }
    });
    let mut cbd = describe(&raw mut consumer, given.room);
    let area = cbd.CallbackArea;
    let mut manage = |operation| {
        let mut status = Status::OK;
        let Status { code, reason } = &mut status;
        // SAFETY: every pointer is to a local, and the consumer is deregistered below.
        unsafe {
            MQCB(given.hconn, operation, &mut cbd, given.hobj, &mut md, &mut gmo, code, reason)
        };
        status
    };
    let registered = manage(mq::MQOP_REGISTER);
    if registered.check().is_err() {
        return registered;
    }
    let offered = || {
        let hobj = connection.consumers.borrow().find(area);
        hobj.is_some_and(|hobj| offer(connection, given.hconn, hobj))
    };
    while heard.get().is_none() && (offered() || waiting.pause()) {}
    manage(mq::MQOP_DEREGISTER);
    connection.consumers.borrow_mut().forget(area);
    let Some((status, length, message)) = heard.get() else {
        return Status::failed(mq::MQRC_NO_MSG_AVAILABLE);
    };
    if let Some((md, gmo, data)) = message {
        // SAFETY: by the verb's contract.
        unsafe {
            let buffer = raw::bytes_mut(given.buffer, given.room).unwrap_or_default();
            buffer.iter_mut().zip(data).for_each(|(to, byte)| *to = *byte);
            raw::write(given.md, md);
            raw::write(given.gmo, gmo);
            raw::store(given.length, *length);
        }
    }
    *status
}
