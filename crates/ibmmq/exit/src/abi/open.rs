//! The exit functions for MQOPEN, MQCLOSE and MQSUB.

use std::sync::Arc;

use libmqm_sys::exits::{MQAXC, MQAXP};
use libmqm_sys::{self as mq, MQCHARV, MQOD, MQSD};
use mqseal_mqformat::field;
use mqseal_mqi::{Hobj, Subscription, Target, raw};

use super::{Common, Long, Pending, enter};
use crate::as_stored;
use crate::connection::Object;
use crate::identity::Principal;

/// The longest topic string or selector, in bytes.
const LONGEST: usize = 10_240;

/// An open through an MQOD of the latest version, whose outputs say where it leads.
pub(super) struct Opening {
    given: *mut MQOD,
    od: MQOD,
    /// The application's own ResObjectString.
    resolved: MQCHARV,
    topic: Vec<u8>,
    object: Object,
}

pub(super) struct Subscribing {
    given: *mut MQSD,
    sd: MQSD,
    /// The application's own MQSD, anchored.
    own: MQSD,
    topic: Vec<u8>,
    selector: Vec<u8>,
    asked: Subscription,
    /// The queue handle that the application gave.
    queue: Hobj,
    principal: Arc<Principal>,
}

pub(super) unsafe extern "C" fn before_open(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    od: *mut *mut MQOD,
    options: Long,
    _hobj: *mut Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract. The copy points only into its own box and into
    // the application's memory, which both last until the after exit.
    unsafe {
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let (reported, given, options) = (entry.reported(), *od, *options);
            let connection = entry.begin();
            let (mut copy, target) = Target::read(given)?;
            let asked = as_stored::answer(&connection.snapshot, &target, (*context).Environment);
            if let Some((agrees, reason)) = asked {
                entry.state.stands_aside = agrees;
                return Err(reason);
            }
            if let Some(name) = connection.dynamic_name(&target)? {
                copy.DynamicQName = field::padded(&name);
            }
            let principal = connection.principal(reported, options, &target.alternate_user);
            let object = connection.before_open(principal, target, options)?;
            let (resolved, topic) = (copy.ResObjectString, vec![0; LONGEST]);
            let mut opening = Box::new(Opening { given, od: copy, resolved, topic, object });
            (opening.od.Version, opening.od.ResObjectString) = (4, raw::output(&mut opening.topic));
            if !opening.object.selection.unplanned && !opening.object.target.selector.is_empty() {
                opening.od.SelectionString = raw::input(&opening.object.selection.given);
            }
            *od = &raw mut opening.od;
            entry.hold(Pending::Open(opening));
            Ok(())
        });
    }
}

pub(super) unsafe extern "C" fn after_open(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    od: *mut *mut MQOD,
    _options: Long,
    hobj: *mut Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract; `given` is the MQOD that the before exit read.
    unsafe {
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let Some(Pending::Open(opening)) = entry.take() else { return Ok(()) };
            let Opening { given, od: copy, mut resolved, topic, object } = *opening;
            *od = given;
            let mut opened = object.target.clone();
            opened.take_outputs(&copy, &topic);
            let succeeded = entry.status().check().is_ok();
            if succeeded {
                raw::set_text(&mut resolved, opened.resolved_topic.as_deref().unwrap_or_default());
            }
            if let Some(own) = raw::read(given) {
                let MQOD {
                    ObjectRecOffset, ResponseRecOffset, ObjectRecPtr, ResponseRecPtr, ..
                } = own;
                let outputs = MQOD {
                    ObjectRecOffset,
                    ResponseRecOffset,
                    ObjectRecPtr,
                    ResponseRecPtr,
                    ..copy
                };
                let MQOD {
                    DynamicQName, ObjectString, SelectionString, mut ResObjectString, ..
                } = own;
                ResObjectString.VSLength = resolved.VSLength;
                raw::write(
                    given,
                    &MQOD {
                        DynamicQName,
                        ObjectString,
                        SelectionString,
                        ResObjectString,
                        ..outputs
                    },
                );
            }
            let Some(handle) = raw::load(*hobj).filter(|_| succeeded) else { return Ok(()) };
            let kept = entry.state.connection.after_open(handle, object, opened);
            kept.inspect_err(|_| raw::store(*hobj, mq::MQHO_UNUSABLE_HOBJ))
        });
    }
}

pub(super) unsafe extern "C" fn before_close(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    hobj: *mut Long,
    _options: Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract.
    unsafe {
        let mut own = None;
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let connection = entry.begin();
            let Some(closing) = raw::load(*hobj) else { return Ok(()) };
            let consumer = connection.leave_trigger(closing)?;
            own = connection.before_close(closing).map(|it| (connection.qmgr.mqi, closing, it));
            entry.hold(Pending::Close(closing, consumer.map(Box::new)));
            Ok(())
        });
        // Not under the lock: closing waits for a callback that may be entering the exit.
        if let Some((mqi, closing, reader)) = own
            && mqi.close(reader.own, mq::MQCO_NONE).is_err()
        {
            enter(Common { parameters, context, hconn, code, reason }, |entry| {
                let object = entry.state.connection.objects.entry(closing);
                object.and_modify(|object| object.reader = Some(reader));
                Ok(())
            });
        }
    }
}

pub(super) unsafe extern "C" fn after_close(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    _hobj: *mut Long,
    _options: Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract.
    unsafe {
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let Some(Pending::Close(hobj, consumer)) = entry.take() else { return Ok(()) };
            if entry.status().check().is_ok() {
                entry.state.connection.objects.remove(&hobj);
            } else if let Some(consumer) = consumer {
                let _ = entry.state.connection.reregister(hobj, *consumer);
            }
            Ok(())
        });
    }
}

pub(super) unsafe extern "C" fn before_subscribe(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    sd: *mut *mut MQSD,
    hobj: *mut Long,
    _hsub: *mut Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: as for `before_open`.
    unsafe {
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let (reported, given) = (entry.reported(), *sd);
            let connection = entry.begin();
            let (own, asked) = Subscription::read(given)?;
            let principal = connection.principal(reported, 0, "");
            let queue = raw::load(*hobj).unwrap_or(mq::MQHO_NONE);
            let mut selector = connection.before_subscribe(&principal, &asked, queue)?.into_bytes();
            let length = selector.len();
            selector.resize(length.max(LONGEST), 0);
            let topic = vec![0; LONGEST];
            let mut copy = Box::new(Subscribing {
                given,
                sd: own,
                own,
                topic,
                selector,
                asked,
                queue,
                principal,
            });
            copy.sd.ResObjectString = raw::output(&mut copy.topic);
            copy.sd.SelectionString =
                MQCHARV { VSLength: length as i32, ..raw::output(&mut copy.selector) };
            *sd = &raw mut copy.sd;
            entry.hold(Pending::Subscribe(copy));
            Ok(())
        });
    }
}

pub(super) unsafe extern "C" fn after_subscribe(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    sd: *mut *mut MQSD,
    hobj: *mut Long,
    hsub: *mut Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract; `given` is the MQSD that the before exit read.
    unsafe {
        enter(Common { parameters, context, hconn, code, reason }, |entry| {
            let Some(Pending::Subscribe(copy)) = entry.take() else { return Ok(()) };
            let Subscribing {
                given,
                sd: result,
                mut own,
                topic,
                selector,
                asked,
                queue,
                principal,
            } = *copy;
            *sd = given;
            let Some(subscription) = raw::load(*hsub).filter(|_| entry.status().check().is_ok())
            else {
                return Ok(());
            };
            let made = Subscription {
                options: result.Options,
                topic: raw::written(&result.ResObjectString, &topic),
                selector: raw::written(&result.SelectionString, &selector),
                ..asked
            };
            let handle = raw::load(*hobj).unwrap_or(mq::MQHO_NONE);
            let kept = entry.state.connection.after_subscribe(
                principal,
                &made,
                queue,
                handle,
                subscription,
            );
            let selector = kept.inspect_err(|_| raw::store(*hsub, mq::MQHO_UNUSABLE_HOBJ))?;

            raw::set_text(&mut own.ResObjectString, &made.topic);
            if made.options & mq::MQSO_RESUME != 0 && own.SelectionString.VSBufSize > 0 {
                raw::set_text(&mut own.SelectionString, &selector);
            }
            let Some(first) = raw::read(given) else { return Ok(()) };
            let with_length = |text, of: MQCHARV| MQCHARV { VSLength: of.VSLength, ..text };
            let outputs = MQSD {
                ObjectString: with_length(first.ObjectString, result.ObjectString),
                SubName: first.SubName,
                SubUserData: with_length(first.SubUserData, result.SubUserData),
                SelectionString: with_length(first.SelectionString, own.SelectionString),
                ResObjectString: with_length(first.ResObjectString, own.ResObjectString),
                ..result
            };
            raw::write(given, &outputs);
            Ok(())
        });
    }
}
