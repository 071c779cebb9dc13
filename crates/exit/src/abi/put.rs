//! The exit functions for MQPUT and MQPUT1.

use std::ffi::c_void;
use std::sync::Arc;

use libmqm_sys::exits::{MQAXC, MQAXP};
use libmqm_sys::{self as mq, MQMD, MQOD, MQPMO};
use mqseal_interceptor::View;
use mqseal_mqformat::{Kind, defaults, field};
use mqseal_mqi::{Hobj, Reason, Target, raw};
use mqseal_policy::Verb;

use super::{Long, Pending, enter, is_awaited};
use crate::connection::{Object, Site};
use crate::cover::Place;
use crate::put::{Admitted, Put, note_failure};

/// The addresses of a put's parameters.
#[derive(Clone, Copy)]
struct Slots {
    md: *mut *mut MQMD,
    pmo: *mut *mut MQPMO,
    length: Long,
    data: *mut *mut c_void,
}

pub(super) struct Putting {
    given: (*mut MQMD, *mut MQPMO, i32, *mut c_void),
    md: MQMD,
    pmo: MQPMO,
    admitted: Admitted,
    /// The handle, or for MQPUT1 the record that stands for one.
    through: Result<Hobj, Box<Object>>,
}

pub(super) unsafe extern "C" fn before_put(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    hobj: Long,
    md: *mut *mut MQMD,
    pmo: *mut *mut MQPMO,
    length: Long,
    data: *mut *mut c_void,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract.
    unsafe {
        enter((parameters, context, hconn), (code, reason), |entry| {
            // Nothing says where a handle leads that was opened out of the exit's sight.
            let (view, site, object) = entry.begin().object(*hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
            if object.puts_pass && !may_name_a_queue(*md, *pmo) {
                return Ok(());
            }
            if let Some(putting) =
                prepare(view, site, object, Slots { md, pmo, length, data }, *hobj)?
            {
                entry.hold(Pending::Put(putting));
            }
            Ok(())
        });
    }
}

pub(super) unsafe extern "C" fn before_put1(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    od: *mut *mut MQOD,
    md: *mut *mut MQMD,
    pmo: *mut *mut MQPMO,
    length: Long,
    data: *mut *mut c_void,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract.
    unsafe {
        enter((parameters, context, hconn), (code, reason), |entry| {
            let claim = entry.claim();
            let connection = entry.begin();
            let (_, target) = Target::read(*od)?;
            // MQPMO and MQOO have the same bit for an alternate user.
            let options = Place::for_output(raw::read(*pmo).ok_or(mq::MQRC_PMO_ERROR)?.Options);
            let who = connection.who(claim, options, &target.alternate_user);
            let (view, site): (&Arc<View>, _) = (&connection.view, &mut connection.site);
            let place = Place::probe(site.mqi, &site.manager, &target, options)?;
            let mut object = Box::new(Object { place, who, ..Object::default() });
            object.review(view, site);
            if object.puts_pass && !may_name_a_queue(*md, *pmo) {
                return Ok(());
            }
            if let Some(mut putting) =
                prepare(view, site, &object, Slots { md, pmo, length, data }, 0)?
            {
                putting.through = Err(object);
                entry.hold(Pending::Put(putting));
            }
            Ok(())
        });
    }
}

/// Whether the data may start with a header that names another queue.
#[inline]
unsafe fn may_name_a_queue(md: *const MQMD, pmo: *const MQPMO) -> bool {
    // SAFETY: each is null, or a structure whose every version has the field.
    md.is_null()
        || pmo.is_null()
        || unsafe {
            let format = field::bytes((&raw const (*md).Format).read_unaligned());
            (&raw const (*pmo).Options).read_unaligned() & mq::MQPMO_MD_FOR_OUTPUT_ONLY != 0
                || matches!(format, [b'M', b'Q', b'D' | b'X' | b'H', ..])
                    && Kind::of(field::normalised(format)).is_some_and(Kind::is_routing)
        }
}

/// Decides a put, and points its parameters at what is to be stored.
#[inline(never)]
unsafe fn prepare(
    view: &View,
    site: &mut Site,
    object: &Object,
    slots: Slots,
    hobj: Hobj,
) -> Result<Option<Box<Putting>>, Reason> {
    // SAFETY: the slots are valid, and hold the application's parameters. The copies point only
    // into their own box and into the application's memory, which last until the after exit.
    unsafe {
        let given = (*slots.md, *slots.pmo, *slots.length, *slots.data);
        let pmo = raw::read(given.1).ok_or(mq::MQRC_PMO_ERROR)?;
        // With a message handle there need be no MQMD.
        let has_handle = (pmo.OriginalMsgHandle | pmo.NewMsgHandle) != mq::MQHM_NONE;
        let implied = given.0.is_null() && has_handle;
        let md = raw::read(given.0).or(implied.then_some(defaults::MD)).ok_or(mq::MQRC_MD_ERROR)?;
        let md_in_handles = implied || pmo.Options & mq::MQPMO_MD_FOR_OUTPUT_ONLY != 0;
        let put = Put { view, site, who: &object.who, md: &md, pmo: &pmo, md_in_handles };
        let Some(admitted) =
            put.admit(&object.place, &object.cover, raw::bytes(given.3, given.2)?)?
        else {
            return Ok(None);
        };
        let mut putting = Box::new(Putting { given, md, pmo, admitted, through: Ok(hobj) });
        let Putting { md, pmo, admitted, .. } = &mut *putting;
        if let Some(replacement) = &mut admitted.replacement {
            let length =
                i32::try_from(replacement.length).map_err(|_| mq::MQRC_MSG_TOO_BIG_FOR_Q_MGR)?;
            replacement.shape.apply(md);
            (*slots.md, *slots.length, *slots.data) =
                (md, length, replacement.buffer.as_mut_ptr().cast());
            if replacement.without_handles && has_handle {
                (pmo.OriginalMsgHandle, pmo.NewMsgHandle) = (mq::MQHM_NONE, mq::MQHM_NONE);
                pmo.PutMsgRecPtr =
                    raw::locate(given.1.cast(), pmo.PutMsgRecPtr, pmo.PutMsgRecOffset);
                pmo.ResponseRecPtr =
                    raw::locate(given.1.cast(), pmo.ResponseRecPtr, pmo.ResponseRecOffset);
                (pmo.PutMsgRecOffset, pmo.ResponseRecOffset, pmo.Action) = (0, 0, mq::MQACTP_NEW);
                *slots.pmo = pmo;
            }
        }
        Ok(Some(putting))
    }
}

/// After both verbs, whose parameters differ only in `_target`.
pub(super) unsafe extern "C" fn after_put(
    parameters: *mut MQAXP,
    context: *mut MQAXC,
    hconn: Long,
    _target: *mut c_void,
    md: *mut *mut MQMD,
    pmo: *mut *mut MQPMO,
    length: Long,
    data: *mut *mut c_void,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the exit function's contract.
    unsafe {
        if !is_awaited(parameters) {
            return;
        }
        enter((parameters, context, hconn), (code, reason), |entry| {
            if let Some(Pending::Put(putting)) = entry.take() {
                finish(entry, putting, Slots { md, pmo, length, data });
            }
            Ok(())
        });
    }
}

#[inline(never)]
unsafe fn finish(entry: &mut super::Entry<'_>, mut putting: Box<Putting>, slots: Slots) {
    let (md, pmo, ..) = putting.given;
    // SAFETY: the slots are valid, and `given` holds the pointers that the before exit read.
    unsafe {
        let copied_pmo = *slots.pmo != pmo;
        (*slots.md, *slots.pmo, *slots.length, *slots.data) = putting.given;
        if putting.admitted.replacement.is_some()
            && let Some(MQMD { Format, Encoding, CodedCharSetId, .. }) = raw::read(md)
        {
            raw::write(md, &MQMD { Format, Encoding, CodedCharSetId, ..putting.md });
        }
        if copied_pmo && let Some(own) = raw::read(pmo) {
            let MQPMO { KnownDestCount, UnknownDestCount, InvalidDestCount, .. } = putting.pmo;
            let counted = MQPMO { KnownDestCount, UnknownDestCount, InvalidDestCount, ..own };
            let MQPMO { ResolvedQName, ResolvedQMgrName, .. } = putting.pmo;
            raw::write(pmo, &MQPMO { ResolvedQName, ResolvedQMgrName, ..counted });
        }
    }
    let (status, connection) = (entry.status(), &mut entry.state.connection);
    let object = putting.through.as_ref().map_or_else(Some, |hobj| connection.objects.get(hobj));
    if let (Err(reason), Some(object)) = (status.check(), object) {
        let cover = putting.admitted.elsewhere.as_ref().unwrap_or(&object.cover);
        note_failure(
            &connection.view,
            &cover.call(object.who.caller(), Verb::Put),
            &putting.admitted,
            reason,
        );
    }
    if let Some(replacement) = putting.admitted.replacement.take() {
        connection.site.keep_buffer(replacement.buffer);
    }
}
