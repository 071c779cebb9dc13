//! MQGET and data conversion.

use std::ffi::c_void;
use std::time::{Duration, Instant};

use libmqm_sys::exits as x;
use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_mqformat::options::Getter;
use mqseal_mqformat::{Shape, codepage, convert, format, in_handle};
use mqseal_mqi::{Hobj, Reason, Status, raw};

use super::connection::{Connection, with};
use super::exit::{Point, enter};
use super::{Long, answer, handles, remote};
use crate::session::{Fetched, Getting};

/// How often a waiting get looks again.
pub(super) const POLL: Duration = Duration::from_millis(2);

/// MQGET's arguments, which an exit may change.
#[derive(Clone, Copy)]
pub(super) struct Arguments {
    pub hconn: i32,
    pub hobj: Hobj,
    pub md: *mut MQMD,
    pub gmo: *mut MQGMO,
    pub room: i32,
    pub buffer: *mut c_void,
    pub length: Long,
}

/// A get's wait for a message.
pub(super) struct Waiting(Option<Instant>, Duration);

impl Waiting {
    pub fn of(gmo: &MQGMO) -> Self {
        let patience = u64::try_from(gmo.WaitInterval).map_or(Duration::MAX, Duration::from_millis);
        Self((gmo.Options & mq::MQGMO_WAIT != 0).then(Instant::now), patience)
    }

    /// Sleeps until the next look, unless the time is up.
    pub fn pause(&self) -> bool {
        let goes_on = self.0.is_some_and(|started| started.elapsed() < self.1);
        goes_on.then(|| std::thread::sleep(POLL)).is_some()
    }
}

/// MQGET.
pub unsafe extern "C" fn MQGET(
    hconn: i32,
    hobj: Hobj,
    md: *mut MQMD,
    gmo: *mut MQGMO,
    room: i32,
    buffer: *mut c_void,
    length: Long,
    code: Long,
    reason: Long,
) {
    let mut arguments = Arguments { hconn, hobj, md, gmo, room, buffer, length };
    // SAFETY: by the verb's contract, which an exit keeps for the pointers that it changes.
    unsafe {
        let status = with(hconn, |connection| {
            if let Some(status) = remote::get(connection, arguments) {
                return status;
            }
            connection.around(
                x::MQXF_GET,
                &mut arguments,
                |point, arguments, code, reason| enter_get(point, arguments, code, reason),
                |arguments| get(connection, arguments).unwrap_or_else(Status::failed),
            )
        });
        answer(status, code, reason);
    }
}

unsafe fn enter_get(point: Point, arguments: &mut Arguments, code: Long, reason: Long) {
    let Arguments { hconn, hobj, md, gmo, room, buffer, length } = arguments;
    // SAFETY: these are MQ_GET_EXIT's parameters.
    unsafe { enter!(point, hconn, hobj, md, gmo, room, buffer, length, code, reason) }
}

/// Everything between the before and after exits.
pub(super) unsafe fn get(connection: &Connection, given: &mut Arguments) -> Result<Status, Reason> {
    // SAFETY: by the verb's contract.
    let (mut gmo, own, buffer) = unsafe {
        let gmo = raw::read(given.gmo).ok_or(mq::MQRC_GMO_ERROR)?;
        let absent = given.md.is_null() && gmo.MsgHandle != mq::MQHM_NONE;
        let md = raw::read(given.md).map(Some).or(absent.then_some(None));
        (gmo, md.ok_or(mq::MQRC_MD_ERROR)?, raw::bytes_mut(given.buffer, given.room)?)
    };
    if given.length.is_null() {
        return Err(mq::MQRC_DATA_LENGTH_ERROR);
    }
    connection.session.borrow().check_get(given.hobj, own.as_ref(), &gmo, Getter::Get)?;
    handles::content(gmo.MsgHandle)?;
    if gmo.Options & mq::MQGMO_UNLOCK != 0 {
        return connection.session.borrow_mut().unlock(given.hobj);
    }
    let in_handle = || in_handle::compose(mq::MQACTP_NEW, &[], &handles::fields(gmo.MsgHandle));
    let (asked, exits) = (own.map_or_else(in_handle, Ok)?, connection.exit());
    let (exit_properties, exits_handle) = exits.and_then(|exit| exit.properties()).unzip();
    let (mut md, waiting) = (asked, Waiting::of(&gmo));
    let Fetched { mut status, length, properties, hidden } = loop {
        let getting = Getting { md: &mut md, gmo: &mut gmo, exit_properties };
        let fetched = connection.session.borrow_mut().fetch(given.hobj, getting, buffer);
        if !matches!(fetched, Err(mq::MQRC_NO_MSG_AVAILABLE)) || !waiting.pause() {
            break fetched?;
        }
    };
    handles::replace(gmo.MsgHandle, properties);
    handles::replace(exits_handle.unwrap_or(mq::MQHM_NONE), hidden);
    // SAFETY: by the verb's contract. Conversion needs a descriptor, so one is lent to it.
    unsafe {
        raw::write(given.md, &md);
        raw::write(given.gmo, &gmo);
        raw::store(given.length, length as i32);
        let wanted = Shape::of(&asked).inheriting(connection.manager.config().ccsid);
        let converts = gmo.Options & mq::MQGMO_CONVERT != 0;
        let goes_on = conversion_exit(connection, given, converts.then_some(wanted), &mut status);
        if converts && goes_on && status.reason != mq::MQRC_TRUNCATED_MSG_FAILED {
            let lent = if given.md.is_null() { &raw mut md } else { given.md };
            let converted = convert(connection, &Arguments { md: lent, ..*given }, wanted)?;
            if status.reason != mq::MQRC_INCONSISTENT_UOW {
                status = converted;
            }
        }
        handles::describe(gmo.MsgHandle, &raw::read(given.md).unwrap_or(md));
    }
    Ok(status)
}

/// Runs DATA_CONV_ON_GET if the switches say so, and says whether conversion goes ahead.
unsafe fn conversion_exit(
    connection: &Connection,
    given: &mut Arguments,
    wanted: Option<Shape>,
    status: &mut Status,
) -> bool {
    let switches = connection.manager.config().switches;
    // SAFETY: by the verb's contract.
    let found = unsafe { raw::read(given.md) }.map(|md| Shape::of(&md));
    let needless = found.is_some_and(|found| {
        found.format == format::NONE
            || wanted.is_some_and(|to| to.with_format(found.format) == found)
    });
    let runs = (wanted.is_some() || switches.conversion_exit_without_convert)
        && (*status == Status::OK && given.room > 0 || switches.conversion_exit_on_truncation)
        && !(needless && switches.conversion_exit_only_if_needed);
    let Some(exit) = connection.exit().filter(|_| runs) else { return true };
    let mut changed = *given;
    let response = exit.run(x::MQXR_BEFORE, x::MQXF_DATA_CONV_ON_GET, |point| {
        // SAFETY: by the verb's contract.
        unsafe { enter_get(point, &mut changed, &mut status.code, &mut status.reason) }
    });
    if !switches.conversion_exit_cannot_swap {
        *given = changed;
    }
    response == x::MQXCC_OK
}

unsafe fn convert(connection: &Connection, given: &Arguments, to: Shape) -> Result<Status, Reason> {
    // SAFETY: by the verb's contract.
    unsafe {
        let (Some(mut md), Some(mut gmo)) = (raw::read(given.md), raw::read(given.gmo)) else {
            return Ok(Status::OK);
        };
        let buffer = raw::bytes_mut(given.buffer, given.room)?;
        let (buffer_length, data_length) = (buffer.len(), given.length.read_unaligned() as usize);
        let request =
            convert::Request { encoding: to.encoding, ccsid: to.ccsid, buffer_length, data_length };
        let custom = *connection.manager.0.conversion_exit.lock();
        let converted = convert::convert_with(
            Shape::of(&md),
            &buffer[..data_length.min(buffer_length)],
            request,
            &mut codepage::convert_chars,
            &mut |from, to, data| custom.ok_or(mq::MQRC_FORMAT_ERROR)?(from, to, data),
        );
        converted.shape.apply(&mut md);
        gmo.ReturnedLength = converted.data.len() as i32;
        raw::write(given.md, &md);
        raw::write(given.gmo, &gmo);
        raw::store(given.length, converted.data_length as i32);
        let status = Status::warning(converted.reason);
        if let std::borrow::Cow::Owned(data) = converted.data {
            buffer[..data.len()].copy_from_slice(&data);
        }
        Ok(status)
    }
}

/// MQXCNVC.
pub unsafe extern "C" fn MQXCNVC(
    _hconn: i32,
    options: i32,
    from: i32,
    given: i32,
    source: *mut c_void,
    to: i32,
    room: i32,
    target: *mut c_void,
    length: Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract.
    unsafe {
        let convert = || {
            let (source, target) = (raw::bytes(source, given)?, raw::bytes_mut(target, room)?);
            codepage::convert_chars(options, from, source, to, target)
        };
        answer(convert().map(|written| raw::store(length, written as i32)), code, reason);
    }
}
