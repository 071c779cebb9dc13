//! Message consumers: MQCB, MQCTL, and the calls to them.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::time::{Duration, Instant};

use libmqm_sys::exits as x;
use libmqm_sys::{self as mq, MQCBC, MQCBD, MQCTLO, MQGMO, MQMD};
use mqseal_mqformat::defaults;
use mqseal_mqformat::options::Getter;
use mqseal_mqi::{Hobj, Mqi, Reason, Status, raw};

use super::connection::{Connection, with};
use super::exit::enter;
use super::get::{Arguments, POLL, get};
use super::{Long, answer, handles};

type Callback = unsafe extern "C" fn(i32, *mut MQMD, *mut MQGMO, *mut c_void, *mut MQCBC);

/// A connection's consumers.
#[derive(Default)]
pub(super) struct Consumers {
    all: BTreeMap<Hobj, Registration>,
    started: bool,
    /// How many callbacks are under way. They hold the connection, so they are this thread's.
    calling: usize,
    area: usize,
}

#[derive(Clone, Copy)]
struct Registration {
    cbd: MQCBD,
    md: MQMD,
    gmo: MQGMO,
    suspended: bool,
    /// When it was last called, from which its wait interval runs.
    called: Instant,
}

// SAFETY: the pointers are the application's, and are only handed back to it.
unsafe impl Send for Registration {}

impl Consumers {
    pub fn shut_out_this_call(&self) -> bool {
        self.started && self.calling == 0
    }

    pub fn check_disconnect(&self) -> Result<(), Reason> {
        if self.calling > 0 { Err(mq::MQRC_CALL_IN_PROGRESS) } else { Ok(()) }
    }

    /// The handle that has the consumer with this CallbackArea.
    pub fn find(&self, area: *mut c_void) -> Option<Hobj> {
        self.all.iter().find(|(_, it)| it.cbd.CallbackArea == area).map(|(hobj, _)| *hobj)
    }

    /// Drops the consumer with this CallbackArea, wherever an exit has left it.
    pub fn forget(&mut self, area: *mut c_void) {
        self.all.retain(|_, it| it.cbd.CallbackArea != area);
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}

/// MQCB. Event handlers are accepted, and the sandbox has no event to give them.
pub unsafe extern "C" fn MQCB(
    hconn: i32,
    operation: i32,
    cbd: *mut MQCBD,
    hobj: Hobj,
    md: *mut MQMD,
    gmo: *mut MQGMO,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract, which an exit keeps for the pointers that it changes.
    unsafe {
        let status = with(hconn, |connection| {
            connection.around(
                x::MQXF_CB,
                &mut (hconn, operation, cbd, hobj, md, gmo),
                |point, (hconn, operation, cbd, hobj, md, gmo), code, reason| {
                    enter!(point, hconn, operation, cbd, hobj, md, gmo, code, reason);
                },
                |&mut (_, operation, cbd, moved, md, gmo)| {
                    if moved != hobj && connection.manager.config().turns_down.moved_consumers {
                        return Status::failed(mq::MQRC_HOBJ_ERROR);
                    }
                    let (cbd, md, gmo) = (raw::read(cbd), raw::read(md), raw::read(gmo));
                    manage(connection, hconn, operation, moved, cbd, md, gmo).into()
                },
            )
        });
        answer(status, code, reason);
    }
}

fn manage(
    connection: &Connection,
    hconn: i32,
    operation: i32,
    hobj: Hobj,
    cbd: Option<MQCBD>,
    md: Option<MQMD>,
    gmo: Option<MQGMO>,
) -> Result<(), Reason> {
    if cbd.is_some_and(|cbd| cbd.CallbackType == mq::MQCBT_EVENT_HANDLER) {
        return Ok(());
    }
    if operation & mq::MQOP_REGISTER != 0 {
        let checked = || {
            let cbd = cbd.filter(|it| !it.CallbackFunction.is_null()).ok_or(mq::MQRC_CBD_ERROR)?;
            let mut gmo = gmo.unwrap_or(defaults::GMO);
            connection.session.borrow().check_get(hobj, md.as_ref(), &gmo, Getter::Consumer)?;
            // The consumer is given a copy of the handle, so the program may delete its own.
            if gmo.MsgHandle != mq::MQHM_NONE {
                gmo.MsgHandle = handles::content(gmo.MsgHandle).map(|_| handles::create(hconn))?;
            }
            // A consumer is given the latest MQGMO, whose ReturnedLength says what is in its buffer.
            let (md, gmo) = (md.unwrap_or(defaults::MD), MQGMO { Version: 4, ..gmo });
            Ok(Registration { cbd, md, gmo, suspended: false, called: Instant::now() })
        };
        let new = checked().inspect_err(|_: &Reason| deregister(connection, hconn, hobj))?;
        connection.consumers.borrow_mut().all.insert(hobj, new);
        notify(connection, hconn, hobj, &new, mq::MQCBDO_REGISTER_CALL, mq::MQCBCT_REGISTER_CALL);
    }
    let mut consumers = connection.consumers.borrow_mut();
    let consumer = consumers.all.get_mut(&hobj).ok_or(mq::MQRC_CALLBACK_NOT_REGISTERED)?;
    consumer.suspended = operation & mq::MQOP_SUSPEND != 0;
    drop(consumers);
    if operation & mq::MQOP_DEREGISTER != 0 {
        deregister(connection, hconn, hobj);
    }
    Ok(())
}

pub(super) fn deregister(connection: &Connection, hconn: i32, hobj: Hobj) {
    let removed = connection.consumers.borrow_mut().all.remove(&hobj);
    if let Some(old) = removed {
        notify(
            connection,
            hconn,
            hobj,
            &old,
            mq::MQCBDO_DEREGISTER_CALL,
            mq::MQCBCT_DEREGISTER_CALL,
        );
    }
}

/// MQCTL.
pub unsafe extern "C" fn MQCTL(
    hconn: i32,
    operation: i32,
    options: *const MQCTLO,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract.
    let area = unsafe { raw::read(options) }.map_or(0, |options| options.ConnectionArea as usize);
    let starts = operation & (mq::MQOP_START | mq::MQOP_START_WAIT | mq::MQOP_RESUME) != 0;
    let mut was_started = true;
    let status = with(hconn, |connection| {
        let mut consumers = connection.consumers.borrow_mut();
        was_started = std::mem::replace(&mut consumers.started, starts);
        if operation & (mq::MQOP_START | mq::MQOP_START_WAIT) != 0 {
            consumers.area = area;
        }
        Ok(())
    });
    if operation == mq::MQOP_START_WAIT {
        serve(hconn);
    } else if starts && !was_started {
        std::thread::spawn(move || serve(hconn));
    }
    // SAFETY: by the verb's contract.
    unsafe { answer(status, code, reason) }
}

fn serve(hconn: i32) {
    let turn = |connection: &Connection| {
        let started = connection.consumers.borrow().started;
        started.then(|| round(connection, hconn)).map(drop).ok_or(mq::MQRC_NONE)
    };
    while with(hconn, turn) == Status::OK {
        // Lets the application's other threads have the connection.
        std::thread::sleep(POLL / 10);
    }
}

/// Gives each consumer one turn on this thread, without MQCTL. Says whether any had a message.
pub fn dispatch(mqi: Mqi) -> bool {
    let mut calls = 0;
    with(mqi.hconn, |connection| {
        calls = round(connection, mqi.hconn);
        Ok(())
    });
    calls > 0
}

fn round(connection: &Connection, hconn: i32) -> usize {
    let all: Vec<_> = connection.consumers.borrow().all.keys().copied().collect();
    all.into_iter().filter(|&hobj| offer(connection, hconn, hobj)).count()
}

/// Gets a message for one consumer, and calls it.
pub(super) fn offer(connection: &Connection, hconn: i32, hobj: Hobj) -> bool {
    let consumer = connection.consumers.borrow().all.get(&hobj).copied();
    let Some(consumer) = consumer.filter(|consumer| !consumer.suspended) else { return false };
    let limit = usize::try_from(consumer.cbd.MaxMsgLength).ok();
    let (mut buffer, mut length) = (vec![0; limit.unwrap_or(0)], 0);
    let (mut md, mut gmo, status) = loop {
        let (mut md, mut gmo) = (consumer.md, consumer.gmo);
        gmo.Options &= !mq::MQGMO_WAIT;
        if gmo.Options & mq::MQGMO_BROWSE_FIRST != 0 {
            gmo.Options &= !mq::MQGMO_BROWSE_NEXT;
        }
        if limit.is_none() {
            gmo.Options &= !mq::MQGMO_ACCEPT_TRUNCATED_MSG;
        }
        let (room, data) = (buffer.len() as i32, buffer.as_mut_ptr().cast());
        let mut arguments = Arguments {
            hconn,
            hobj,
            md: &mut md,
            gmo: &mut gmo,
            room,
            buffer: data,
            length: &mut length,
        };
        // SAFETY: every pointer is to a local of the right size.
        let status = unsafe { get(connection, &mut arguments) }.unwrap_or_else(Status::failed);
        if limit.is_some() || status.reason != mq::MQRC_TRUNCATED_MSG_FAILED {
            break (md, gmo, status);
        }
        // Conversion may triple it.
        buffer.resize(length as usize * 3, 0);
    };
    gmo.Options = consumer.gmo.Options;
    if let Some(consumer) = connection.consumers.borrow_mut().all.get_mut(&hobj)
        && consumer.gmo.Options & mq::MQGMO_BROWSE_NEXT != 0
    {
        consumer.gmo.Options &= !mq::MQGMO_BROWSE_FIRST;
    }
    let empty = status.reason == mq::MQRC_NO_MSG_AVAILABLE;
    let patience = u64::try_from(consumer.gmo.WaitInterval).map(Duration::from_millis);
    let waits = consumer.gmo.Options & mq::MQGMO_WAIT != 0;
    if empty && !(waits && patience.is_ok_and(|patience| consumer.called.elapsed() >= patience)) {
        return false;
    }
    let stays = status.reason == mq::MQRC_TRUNCATED_MSG_FAILED;
    let browses = gmo.Options & (mq::MQGMO_BROWSE_FIRST | mq::MQGMO_BROWSE_NEXT) != 0;
    let suspends = stays || status.check().is_err() && !empty;
    if let Some(consumer) = connection.consumers.borrow_mut().all.get_mut(&hobj) {
        (consumer.suspended, consumer.called) = (suspends, Instant::now());
    }
    let mut cbc = MQCBC {
        CallType: match status.check() {
            Err(_) => mq::MQCBCT_EVENT_CALL,
            Ok(()) if stays || browses => mq::MQCBCT_MSG_NOT_REMOVED,
            Ok(()) => mq::MQCBCT_MSG_REMOVED,
        },
        Hobj: hobj,
        CompCode: status.code,
        Reason: status.reason,
        State: if suspends { mq::MQCS_SUSPENDED_USER_ACTION } else { mq::MQCS_NONE },
        DataLength: length,
        BufferLength: buffer.len() as i32,
        ..defaults::CBC
    };
    let (md, gmo, data) = (&raw mut md, &raw mut gmo, buffer.as_mut_ptr().cast());
    call(connection, hconn, &consumer, md, gmo, data, &mut cbc);
    !empty
}

fn notify(
    connection: &Connection,
    hconn: i32,
    hobj: Hobj,
    to: &Registration,
    option: i32,
    kind: i32,
) {
    if to.cbd.Options & option != 0 {
        let (md, gmo, data) = (std::ptr::null_mut(), std::ptr::null_mut(), std::ptr::null_mut());
        call(
            connection,
            hconn,
            to,
            md,
            gmo,
            data,
            &mut MQCBC { CallType: kind, Hobj: hobj, ..defaults::CBC },
        );
    }
}

fn call(
    connection: &Connection,
    mut hconn: i32,
    consumer: &Registration,
    mut md: *mut MQMD,
    mut gmo: *mut MQGMO,
    mut buffer: *mut c_void,
    cbc: &mut MQCBC,
) {
    cbc.CallbackArea = consumer.cbd.CallbackArea;
    cbc.ConnectionArea = connection.consumers.borrow().area as *mut c_void;
    let mut cbc = std::ptr::from_mut(cbc);
    let insists = connection.manager.config().switches.callback_cannot_be_suppressed;
    connection.consumers.borrow_mut().calling += 1;
    // SAFETY: these are MQ_CALLBACK_EXIT's parameters, and MQ_CALLBACK's, which is what the
    // application registered.
    unsafe {
        macro_rules! exit {
            ($reason:expr) => {
                connection.exit().map_or(x::MQXCC_OK, |exit| {
                    exit.run($reason, x::MQXF_CALLBACK, |point| {
                        enter!(point, &mut hconn, &mut md, &mut gmo, &mut buffer, &mut cbc);
                    })
                })
            };
        }
        if exit!(x::MQXR_BEFORE) == x::MQXCC_OK || insists {
            let function: Callback = std::mem::transmute(consumer.cbd.CallbackFunction);
            function(hconn, md, gmo, buffer, cbc);
        }
        let _ = exit!(x::MQXR_AFTER);
    }
    connection.consumers.borrow_mut().calling -= 1;
}
