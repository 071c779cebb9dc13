//! MQPUT and MQPUT1.

use std::ffi::c_void;

use libmqm_sys::exits as x;
use libmqm_sys::{self as mq, MQMD, MQOD, MQPMO};
use mqseal_mqformat::{MqProperty, Shape, in_handle, options, properties};
use mqseal_mqi::{Hobj, Reason, Status, raw, sent_properties};

use super::connection::{Connection, with};
use super::exit::enter;
use super::{Long, answer, handles, objects, respond};

/// The options about authority and context, which have the same bits for a put and an open.
const AUTHORITIES: i32 = mq::MQPMO_ALTERNATE_USER_AUTHORITY
    | mq::MQPMO_SET_ALL_CONTEXT
    | mq::MQPMO_SET_IDENTITY_CONTEXT
    | mq::MQPMO_PASS_ALL_CONTEXT
    | mq::MQPMO_PASS_IDENTITY_CONTEXT;

/// The arguments that both verbs have.
#[derive(Clone, Copy)]
struct Arguments {
    md: *mut MQMD,
    pmo: *mut MQPMO,
    length: i32,
    data: *mut c_void,
}

/// MQPUT.
pub unsafe extern "C" fn MQPUT(
    hconn: i32,
    hobj: Hobj,
    md: *mut MQMD,
    pmo: *mut MQPMO,
    length: i32,
    data: *mut c_void,
    code: Long,
    reason: Long,
) {
    let arguments = Arguments { md, pmo, length, data };
    // SAFETY: by the verb's contract.
    unsafe {
        let put = |connection: &_, hobj, arguments: Arguments| {
            options::check_put(raw::read(arguments.pmo).ok_or(mq::MQRC_PMO_ERROR)?.Options)?;
            put(connection, hobj, arguments)
        };
        answer(drive(hconn, x::MQXF_PUT, hobj, arguments, put), code, reason);
    }
}

/// MQPUT1.
pub unsafe extern "C" fn MQPUT1(
    hconn: i32,
    od: *mut MQOD,
    md: *mut MQMD,
    pmo: *mut MQPMO,
    length: i32,
    data: *mut c_void,
    code: Long,
    reason: Long,
) {
    let arguments = Arguments { md, pmo, length, data };
    // SAFETY: by the verb's contract.
    unsafe {
        let put1 = |connection: &_, od, arguments: Arguments| {
            let asked = raw::read(arguments.pmo).ok_or(mq::MQRC_PMO_ERROR)?.Options;
            options::check_put1(asked)?;
            let (hobj, _) = objects::open(connection, od, mq::MQOO_OUTPUT | asked & AUTHORITIES)?;
            let status = put(connection, hobj, arguments);
            connection.session.borrow_mut().close(hobj, 0).and(status)
        };
        answer(drive(hconn, x::MQXF_PUT1, od, arguments, put1), code, reason);
    }
}

/// Calls the exits around a put to `target`, which is a handle or a pointer to an MQOD.
unsafe fn drive<T: Copy>(
    hconn: i32,
    function: i32,
    target: T,
    given: Arguments,
    put: impl FnOnce(&Connection, T, Arguments) -> Result<Status, Reason>,
) -> Status {
    // SAFETY: by the verb's contract, which an exit keeps for the pointers that it changes.
    with(hconn, |connection| unsafe {
        let around = |arguments| {
            connection.around(
                function,
                &mut (hconn, target, arguments),
                |point, (hconn, target, Arguments { md, pmo, length, data }), code, reason| {
                    enter!(point, hconn, target, md, pmo, length, data, code, reason);
                },
                |&mut (_, target, arguments)| {
                    put(connection, target, arguments).unwrap_or_else(Status::failed)
                },
            )
        };
        let merges = connection.manager.config().switches.handles_arrive_as_rfh2;
        match merges.then(|| merged(given)).flatten() {
            None => around(given),
            Some((mut md, mut pmo, mut data)) => {
                let (length, data) = (data.len() as i32, data.as_mut_ptr().cast());
                let status = around(Arguments { md: &mut md, pmo: &mut pmo, length, data });
                if let Some(MQMD { Format, Encoding, CodedCharSetId, .. }) = raw::read(given.md) {
                    raw::write(given.md, &MQMD { Format, Encoding, CodedCharSetId, ..md });
                }
                if let Some(MQPMO { OriginalMsgHandle, NewMsgHandle, .. }) = raw::read(given.pmo) {
                    raw::write(given.pmo, &MQPMO { OriginalMsgHandle, NewMsgHandle, ..pmo });
                }
                status
            }
        }
    })
}

/// The put with its handles' properties moved into an RFH2, if it has any.
unsafe fn merged(given: Arguments) -> Option<(MQMD, MQPMO, Vec<u8>)> {
    // SAFETY: by the verb's contract.
    let (mut md, pmo, data) = unsafe {
        (raw::read(given.md)?, raw::read(given.pmo)?, raw::bytes(given.data, given.length).ok()?)
    };
    let attached = attached(&pmo).ok().filter(|attached| !attached.is_empty())?;
    (pmo.Options & mq::MQPMO_MD_FOR_OUTPUT_ONLY == 0).then_some(())?;
    let merged = properties::merge(Shape::of(&md), data, &attached).ok()?;
    merged.shape.apply(&mut md);
    let pmo = MQPMO { OriginalMsgHandle: mq::MQHM_NONE, NewMsgHandle: mq::MQHM_NONE, ..pmo };
    Some((md, pmo, merged.join(data)))
}

fn attached(pmo: &MQPMO) -> Result<Vec<MqProperty>, Reason> {
    let (original, new) = (pmo.OriginalMsgHandle, pmo.NewMsgHandle);
    sent_properties(pmo.Action, handles::content(original)?, handles::content(new)?)
}

unsafe fn put(connection: &Connection, hobj: Hobj, given: Arguments) -> Result<Status, Reason> {
    // SAFETY: by the verb's contract.
    unsafe {
        let mut pmo = raw::read(given.pmo).ok_or(mq::MQRC_PMO_ERROR)?;
        let (original, new) = (pmo.OriginalMsgHandle, pmo.NewMsgHandle);
        let absent = given.md.is_null() && (original | new) != mq::MQHM_NONE;
        let own = raw::read(given.md).map(Some).or(absent.then_some(None));
        let own = own.ok_or(mq::MQRC_MD_ERROR)?;
        let own = own.filter(|_| pmo.Options & mq::MQPMO_MD_FOR_OUTPUT_ONLY == 0);
        let compose =
            || in_handle::compose(pmo.Action, &handles::fields(original), &handles::fields(new));
        let mut md = own.map_or_else(compose, Ok)?;
        let (data, mut attached) = (raw::bytes(given.data, given.length)?, attached(&pmo)?);
        if let Some((_, hmsg)) = connection.exit().and_then(|exit| exit.properties()) {
            attached.extend(handles::content(hmsg)?);
            handles::replace(hmsg, Vec::new());
        }
        let mut session = connection.session.borrow_mut();
        let responses = session.put(hobj, &mut md, &mut pmo, attached, data)?;
        if own.is_none() {
            handles::describe(new, &md);
        }
        raw::write(given.md, &md);
        raw::write(given.pmo, &pmo);
        let records = raw::locate(given.pmo.cast(), pmo.ResponseRecPtr, pmo.ResponseRecOffset);
        let enough = pmo.RecsPresent as usize == responses.len();
        Ok(respond(&responses, if enough { records } else { std::ptr::null_mut() }))
    }
}
