//! MQOPEN, MQCLOSE, MQINQ and MQSUB.

use std::ffi::c_char;

use libmqm_sys::exits as x;
use libmqm_sys::{self as mq, MQOD, MQSD};
use mqseal_mqformat::field;
use mqseal_mqi::{Hobj, Reason, Status, Subscription, Target, raw};

use super::connection::{Connection, with};
use super::exit::enter;
use super::{Long, answer, respond};
use crate::session::Attribute;

/// MQOPEN.
pub unsafe extern "C" fn MQOPEN(
    hconn: i32,
    od: *mut MQOD,
    options: i32,
    hobj: Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract, which an exit keeps for the pointers that it changes.
    unsafe {
        let status = with(hconn, |connection| {
            connection.around(
                x::MQXF_OPEN,
                &mut (hconn, od, options, hobj),
                |point, (hconn, od, options, hobj), code, reason| {
                    enter!(point, hconn, od, options, hobj, code, reason);
                },
                |&mut (_, od, options, hobj)| {
                    let opened = open(connection, od, options);
                    raw::store(hobj, opened.map_or(mq::MQHO_UNUSABLE_HOBJ, |opened| opened.0));
                    opened.map_or_else(Status::failed, |opened| opened.1)
                },
            )
        });
        answer(status, code, reason);
    }
}

pub(super) unsafe fn open(
    connection: &Connection,
    from: *mut MQOD,
    options: i32,
) -> Result<(Hobj, Status), Reason> {
    // SAFETY: by the verb's contract.
    unsafe {
        let (mut anchored, mut target) = Target::read(from)?;
        let (hobj, responses) = connection.session.borrow_mut().open(&mut target, options)?;
        let topic = target.resolved_topic.as_deref();
        raw::set_text(&mut anchored.ResObjectString, topic.unwrap_or_default());
        let mut od = raw::read(from).ok_or(mq::MQRC_OD_ERROR)?;
        od.ObjectName = field::padded(&target.name);
        od.ResolvedQName = field::padded(&target.resolved.queue);
        od.ResolvedQMgrName = field::padded(&target.resolved.queue_manager);
        od.ResObjectString.VSLength = anchored.ResObjectString.VSLength;
        od.ResolvedType = if topic.is_some() { mq::MQOT_TOPIC } else { target.kind };
        raw::write(from, &od);
        Ok((hobj, respond(&responses, anchored.ResponseRecPtr)))
    }
}

/// MQCLOSE.
pub unsafe extern "C" fn MQCLOSE(hconn: i32, hobj: Long, options: i32, code: Long, reason: Long) {
    // SAFETY: by the verb's contract, which an exit keeps for the pointers that it changes.
    unsafe {
        let status = with(hconn, |connection| {
            connection.around(
                x::MQXF_CLOSE,
                &mut (hconn, hobj, options),
                |point, (hconn, hobj, options), code, reason| {
                    enter!(point, hconn, hobj, options, code, reason);
                },
                |&mut (_, hobj, options)| {
                    let closing = raw::load(hobj).unwrap_or(mq::MQHO_UNUSABLE_HOBJ);
                    if let Err(reason) = connection.session.borrow().check_close(closing, options) {
                        return Status::failed(reason);
                    }
                    super::callbacks::deregister(connection, hconn, closing);
                    let closed = connection.session.borrow_mut().close(closing, options);
                    closed.map(|()| raw::store(hobj, mq::MQHO_UNUSABLE_HOBJ)).into()
                },
            )
        });
        answer(status, code, reason);
    }
}

/// MQINQ, for attributes that are integers or names.
pub unsafe extern "C" fn MQINQ(
    hconn: i32,
    hobj: Hobj,
    count: i32,
    attributes: Long,
    number_count: i32,
    numbers: Long,
    text_length: i32,
    text: *mut c_char,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract; each write is checked against the room that was given.
    unsafe {
        let inquire = |connection: &Connection| {
            connection.admit()?;
            let (mut next_number, mut text) = (0, raw::bytes_mut(text.cast(), text_length)?);
            let mut status = Status::OK;
            for index in 0..count.max(0) as usize {
                let selector = raw::load(attributes.add(index)).ok_or(mq::MQRC_SELECTOR_ERROR)?;
                let mut attribute = connection.session.borrow().inquire(hobj, selector)?;
                if matches!(attribute, Attribute::Unfit) {
                    status = Status::warning(mq::MQRC_SELECTOR_NOT_FOR_TYPE);
                    attribute = match selector >= mq::MQCA_FIRST {
                        true => Attribute::Name("*".repeat(48)),
                        false => Attribute::Number(mq::MQIAV_NOT_APPLICABLE),
                    };
                }
                match attribute {
                    Attribute::Name(name) => text
                        .split_off_mut(..48)
                        .ok_or(mq::MQRC_CHAR_ATTRS_TOO_SHORT)?
                        .copy_from_slice(&field::bytes(field::padded::<48>(&name))),
                    Attribute::Number(number)
                        if next_number < number_count && !numbers.is_null() =>
                    {
                        raw::store(numbers.add(next_number as usize), number);
                        next_number += 1;
                    }
                    _ => return Err(mq::MQRC_INT_ATTR_COUNT_TOO_SMALL),
                }
            }
            Ok(status)
        };
        let status = with(hconn, |connection| inquire(connection).unwrap_or_else(Status::failed));
        answer(status, code, reason);
    }
}

/// MQSUB.
pub unsafe extern "C" fn MQSUB(
    hconn: i32,
    sd: *mut MQSD,
    hobj: Long,
    hsub: Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract, which an exit keeps for the pointers that it changes.
    unsafe {
        let status = with(hconn, |connection| {
            connection.around(
                x::MQXF_SUB,
                &mut (hconn, sd, hobj, hsub),
                |point, (hconn, sd, hobj, hsub), code, reason| {
                    enter!(point, hconn, sd, hobj, hsub, code, reason);
                },
                |&mut (_, sd, hobj, hsub)| subscribe(connection, sd, hobj, hsub).into(),
            )
        });
        answer(status, code, reason);
    }
}

unsafe fn subscribe(
    connection: &Connection,
    from: *mut MQSD,
    hobj: Long,
    hsub: Long,
) -> Result<(), Reason> {
    // SAFETY: by the verb's contract.
    unsafe {
        let (mut anchored, mut to) = Subscription::read(from)?;
        let given = raw::load(hobj).unwrap_or(mq::MQHO_NONE);
        let (queue, subscription) = connection.session.borrow_mut().subscribe(&mut to, given)?;
        let mut sd = raw::read(from).ok_or(mq::MQRC_SD_ERROR)?;
        raw::set_text(&mut anchored.ResObjectString, &to.topic);
        sd.ResObjectString.VSLength = anchored.ResObjectString.VSLength;
        if to.options & mq::MQSO_RESUME != 0 && sd.SelectionString.VSBufSize > 0 {
            raw::set_text(&mut anchored.SelectionString, &to.selector);
            sd.SelectionString.VSLength = anchored.SelectionString.VSLength;
        }
        raw::write(from, &sd);
        raw::store(hobj, queue);
        raw::store(hsub, subscription);
    }
    Ok(())
}
