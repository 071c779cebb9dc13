//! Message handles: MQCRTMH, MQDLTMH, MQSETMP, MQINQMP and MQDLTMP.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicI64, Ordering};

use libmqm_sys::{self as mq, MQCHARV, MQIMPO, MQMD, MQPD, MQSMPO};
use mqseal_mqformat::{Attributes, MqProperty, defaults, in_handle, lookup, properties};
use mqseal_mqi::{Hmsg, Reason, raw, value_bytes, value_of};
use parking_lot::Mutex;

use super::{Long, answer};

static HANDLES: Mutex<BTreeMap<Hmsg, Handle>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Handle {
    /// The connection that made it, which may be `MQHC_UNASSOCIATED_HCONN`.
    hconn: i32,
    properties: Vec<MqProperty>,
    /// The descriptor of the message that was last got or put with it.
    md: Option<MQMD>,
    /// The descriptor's fields that were set since.
    fields: Vec<MqProperty>,
    cursor: Option<usize>,
}

/// The properties in a handle that a put or get names, if it names one.
pub(super) fn content(hmsg: Hmsg) -> Result<Vec<MqProperty>, Reason> {
    if hmsg == mq::MQHM_NONE {
        return Ok(Vec::new());
    }
    Ok(HANDLES.lock().get(&hmsg).ok_or(mq::MQRC_HMSG_ERROR)?.properties.clone())
}

pub(super) fn replace(hmsg: Hmsg, properties: Vec<MqProperty>) {
    if hmsg != mq::MQHM_NONE
        && let Some(handle) = HANDLES.lock().get_mut(&hmsg)
    {
        (handle.properties, handle.cursor) = (properties, None);
    }
}

/// The fields of a descriptor that a handle has, of which the later replace the earlier.
pub(super) fn fields(hmsg: Hmsg) -> Vec<MqProperty> {
    HANDLES.lock().get(&hmsg).map(Handle::all_fields).unwrap_or_default()
}

pub(super) fn describe(hmsg: Hmsg, md: &MQMD) {
    if hmsg != mq::MQHM_NONE
        && let Some(handle) = HANDLES.lock().get_mut(&hmsg)
    {
        (handle.md, handle.fields) = (Some(*md), Vec::new());
    }
}

pub(super) fn create(hconn: i32) -> Hmsg {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let hmsg = LAST.fetch_add(1, Ordering::Relaxed) + 1;
    HANDLES.lock().insert(hmsg, Handle { hconn, ..Handle::default() });
    hmsg
}

pub(super) fn delete(hmsg: Hmsg) -> bool {
    HANDLES.lock().remove(&hmsg).is_some()
}

impl Handle {
    fn all_fields(&self) -> Vec<MqProperty> {
        self.md.iter().flat_map(in_handle::properties).chain(self.fields.clone()).collect()
    }
}

fn with(
    hconn: i32,
    hmsg: Hmsg,
    verb: impl FnOnce(&mut Handle) -> Result<(), Reason>,
) -> Result<(), Reason> {
    match HANDLES.lock().get_mut(&hmsg) {
        Some(handle) if handle.hconn == hconn => verb(handle),
        Some(_) => Err(mq::MQRC_HCONN_ERROR),
        None => Err(mq::MQRC_HMSG_ERROR),
    }
}

unsafe fn stored_name(name: *const MQCHARV) -> Result<String, Reason> {
    // SAFETY: by the verb's contract.
    let text = unsafe {
        raw::load(name).and_then(|mut text| {
            raw::anchor(name.cast(), &mut text);
            raw::text(&text)
        })
    };
    Ok(lookup::stored_name(&text.ok_or(mq::MQRC_PROPERTY_NAME_ERROR)?).into())
}

/// MQCRTMH.
pub unsafe extern "C" fn MQCRTMH(
    hconn: i32,
    _options: *mut c_void,
    out: *mut Hmsg,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract.
    unsafe {
        raw::store(out, create(hconn));
        answer(Ok(()), code, reason);
    }
}

/// MQDLTMH.
pub unsafe extern "C" fn MQDLTMH(
    _hconn: i32,
    hmsg: *mut Hmsg,
    _options: *mut c_void,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract.
    unsafe {
        let removed = raw::load(hmsg).filter(|&hmsg| delete(hmsg));
        raw::store(hmsg, mq::MQHM_UNUSABLE_HMSG);
        answer(removed.map(drop).ok_or(mq::MQRC_HMSG_ERROR), code, reason);
    }
}

/// MQSETMP.
pub unsafe extern "C" fn MQSETMP(
    hconn: i32,
    hmsg: Hmsg,
    options: *const MQSMPO,
    name: *const MQCHARV,
    pd: *mut MQPD,
    kind: i32,
    length: i32,
    value: *mut c_void,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract.
    unsafe {
        let result = with(hconn, hmsg, |handle| {
            let ccsid = raw::read(options).ok_or(mq::MQRC_SMPO_ERROR)?.ValueCCSID;
            let bytes = match length {
                mq::MQVL_NULL_TERMINATED if !value.is_null() => {
                    std::ffi::CStr::from_ptr(value.cast()).to_bytes()
                }
                _ => raw::bytes(value, length)?,
            };
            let property = MqProperty {
                name: stored_name(name)?,
                value: value_of(kind, ccsid, bytes)?,
                attributes: Attributes::of(&raw::read(pd).ok_or(mq::MQRC_PD_ERROR)?),
            };
            if !properties::is_valid_name(&property.name) {
                return Err(mq::MQRC_PROPERTY_NAME_ERROR);
            }
            let mut all = &mut handle.properties;
            if property.name.starts_with(in_handle::PREFIX) {
                in_handle::set(&mut defaults::MD.clone(), &property)?;
                all = &mut handle.fields;
            }
            match all.iter_mut().find(|old| old.name == property.name) {
                Some(old) => *old = property,
                None => all.push(property),
            }
            Ok(())
        });
        answer(result, code, reason);
    }
}

/// MQINQMP. Values come as they were set, with text in UTF-8.
pub unsafe extern "C" fn MQINQMP(
    hconn: i32,
    hmsg: Hmsg,
    options: *mut MQIMPO,
    name: *const MQCHARV,
    pd: *mut MQPD,
    kind: Long,
    room: i32,
    value: *mut c_void,
    length: Long,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract.
    unsafe {
        let result = with(hconn, hmsg, |handle| {
            let mut impo = raw::read(options).ok_or(mq::MQRC_IMPO_ERROR)?;
            let (name, out) = (stored_name(name)?, raw::bytes_mut(value, room)?);
            let fits = |property: &MqProperty| match name.strip_suffix('%') {
                Some(start) => property.name.starts_with(start),
                None => property.name == name,
            };
            let from = match handle.cursor {
                Some(at) if impo.Options & mq::MQIMPO_INQ_NEXT != 0 => at + 1,
                Some(at) if impo.Options & mq::MQIMPO_INQ_PROP_UNDER_CURSOR != 0 => at,
                _ => 0,
            };
            // A wildcard matches none of the descriptor's fields.
            let fields = name.starts_with(in_handle::PREFIX).then(|| handle.all_fields());
            let found = match &fields {
                Some(fields) => fields.iter().enumerate().rfind(|(_, it)| it.name == name),
                None => handle.properties.iter().enumerate().skip(from).find(|(_, it)| fits(it)),
            };
            let (at, property) = found.ok_or(mq::MQRC_PROPERTY_NOT_AVAILABLE)?;
            handle.cursor = Some(at);

            let mut returned = impo.ReturnedName;
            raw::anchor(options.cast(), &mut returned);
            raw::set_text(&mut returned, &property.name);
            (impo.ReturnedName.VSLength, impo.ReturnedName.VSCCSID) = (returned.VSLength, 1208);
            (impo.ReturnedEncoding, impo.ReturnedCCSID) = (mq::MQENC_NATIVE, 1208);
            let (found_kind, bytes) = value_bytes(&property.value);
            raw::write(options, &impo);
            raw::write(pd, &property.attributes.descriptor());
            raw::store(kind, found_kind);
            raw::store(length, bytes.len() as i32);
            let out = out.get_mut(..bytes.len()).ok_or(mq::MQRC_PROPERTY_VALUE_TOO_BIG)?;
            out.copy_from_slice(&bytes);
            Ok(())
        });
        answer(result, code, reason);
    }
}

/// MQDLTMP.
pub unsafe extern "C" fn MQDLTMP(
    hconn: i32,
    hmsg: Hmsg,
    _options: *mut c_void,
    name: *const MQCHARV,
    code: Long,
    reason: Long,
) {
    // SAFETY: by the verb's contract.
    unsafe {
        let result = with(hconn, hmsg, |handle| {
            let name = stored_name(name)?;
            let at = handle.properties.iter().position(|property| property.name == name);
            handle.properties.remove(at.ok_or(mq::MQRC_PROPERTY_NOT_AVAILABLE)?);
            Ok(())
        });
        answer(result, code, reason);
    }
}
