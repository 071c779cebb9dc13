//! Message handles and the properties in them.

use libmqm_sys::{self as mq, MQIMPO, MQMD, MQPMO};
use mqseal_mqformat::properties::MAX_NAME;
use mqseal_mqformat::{Attributes, MqProperty, codepage, defaults, in_handle, lookup};
use mqseal_property::Value;

use crate::calls::call;
use crate::{Mqi, Reason, Status, raw};

/// A message handle.
pub type Hmsg = i64;

impl Mqi {
    /// MQCRTMH.
    pub fn create_handle(self) -> Result<Hmsg, Reason> {
        let mut hmsg = mq::MQHM_NONE;
        // SAFETY: every argument is a value or a live reference.
        unsafe { call!(self, MQCRTMH_Call(self.hconn, &defaults::CMHO, &mut hmsg)) }.check()?;
        Ok(hmsg)
    }

    /// MQDLTMH.
    pub fn delete_handle(self, mut hmsg: Hmsg) -> Result<(), Reason> {
        // SAFETY: every argument is a value or a live reference.
        unsafe { call!(self, MQDLTMH_Call(self.hconn, &mut hmsg, &defaults::DMHO)) }.check()
    }

    /// Every property in a handle, under its stored name.
    pub fn properties(self, hmsg: Hmsg) -> Result<Vec<MqProperty>, Reason> {
        self.named(hmsg, "%")
    }

    /// The descriptor that MQ composes for a put which leaves it to its message handles.
    pub fn composed_descriptor(self, pmo: &MQPMO) -> Result<MQMD, Reason> {
        let fields = |hmsg| {
            let names = in_handle::names().filter(|_| hmsg != mq::MQHM_NONE);
            let each = names.map(|name| self.named(hmsg, &name));
            each.collect::<Result<Vec<_>, _>>().map(|all| all.concat())
        };
        in_handle::compose(pmo.Action, &fields(pmo.OriginalMsgHandle)?, &fields(pmo.NewMsgHandle)?)
    }

    /// Makes a handle describe a message, as far as MQ lets a program set each field.
    pub fn set_descriptor(self, hmsg: Hmsg, md: &MQMD) {
        for field in in_handle::properties(md) {
            let _ = self.set_property(hmsg, &field);
        }
    }

    /// The properties with a name, which may end in `%`.
    fn named(self, hmsg: Hmsg, pattern: &str) -> Result<Vec<MqProperty>, Reason> {
        let (mut name, mut value) = (vec![0; MAX_NAME], vec![0u8; 256]);
        let (mut all, mut step) = (Vec::new(), mq::MQIMPO_INQ_FIRST);
        loop {
            let mut impo =
                MQIMPO { Options: step, ReturnedName: raw::output(&mut name), ..defaults::IMPO };
            let (mut pd, mut kind, mut length) = (defaults::PD, mq::MQTYPE_AS_SET, 0);
            let (any, room, out) =
                (raw::input(pattern), value.len() as i32, value.as_mut_ptr().cast());
            // SAFETY: `name` and `value` outlive the call, and have the lengths given.
            let status = self.as_owner(|hconn| unsafe {
                call!(
                    self,
                    MQINQMP_Call(
                        hconn,
                        hmsg,
                        &mut impo,
                        &any,
                        &mut pd,
                        &mut kind,
                        room,
                        out,
                        &mut length
                    )
                )
            });
            let length = usize::try_from(length).unwrap_or(0);
            match status.reason {
                mq::MQRC_PROPERTY_NOT_AVAILABLE => return Ok(all),
                mq::MQRC_PROPERTY_VALUE_TOO_BIG if length > value.len() => {
                    value.resize(length, 0);
                    step = mq::MQIMPO_INQ_PROP_UNDER_CURSOR;
                    continue;
                }
                _ => status.check()?,
            }
            let bytes = value.get(..length).ok_or(mq::MQRC_PROPERTY_VALUE_TOO_BIG)?;
            all.push(MqProperty {
                name: lookup::stored_name(&raw::written(&impo.ReturnedName, &name)).into(),
                value: value_of(kind, impo.ReturnedCCSID, bytes)?,
                attributes: Attributes::of(&pd),
            });
            if !pattern.ends_with('%') {
                all[0].name = pattern.into();
                return Ok(all);
            }
            step = mq::MQIMPO_INQ_NEXT;
        }
    }

    /// MQSETMP.
    pub fn set_property(self, hmsg: Hmsg, property: &MqProperty) -> Result<(), Reason> {
        let (kind, mut bytes) = value_bytes(&property.value);
        let smpo = mq::MQSMPO { ValueCCSID: 1208, ..defaults::SMPO };
        let (name, mut pd) = (raw::input(&property.name), property.attributes.descriptor());
        let (length, value) = (bytes.len() as i32, bytes.as_mut_ptr().cast());
        // SAFETY: the name and the value outlive the call, and have the lengths given.
        self.as_owner(|hconn| unsafe {
            call!(self, MQSETMP_Call(hconn, hmsg, &smpo, &name, &mut pd, kind, length, value))
        })
        .check()
    }

    /// Makes `properties` the whole content of a handle. It sets as many as it can.
    pub fn replace_properties(self, hmsg: Hmsg, properties: &[MqProperty]) -> Result<(), Reason> {
        let mut result = Ok(());
        for old in self.properties(hmsg)? {
            let name = raw::input(&old.name);
            // SAFETY: the name outlives the call.
            let status = self.as_owner(|hconn| unsafe {
                call!(self, MQDLTMP_Call(hconn, hmsg, &defaults::DMPO, &name))
            });
            result = result.and(status.check());
        }
        properties.iter().map(|new| self.set_property(hmsg, new)).fold(result, Result::and)
    }

    /// A handle belongs to this connection or to none, and only a call can tell which.
    fn as_owner(self, mut call: impl FnMut(i32) -> Status) -> Status {
        match call(self.hconn) {
            Status { reason: mq::MQRC_HCONN_ERROR, .. } => call(mq::MQHC_UNASSOCIATED_HCONN),
            status => status,
        }
    }
}

/// The properties that a put sends, given its MQPMO's Action and the content of its two handles.
pub fn sent_properties(
    action: i32,
    mut original: Vec<MqProperty>,
    new: Vec<MqProperty>,
) -> Result<Vec<MqProperty>, Reason> {
    let copied = match action {
        mq::MQACTP_NEW => None,
        mq::MQACTP_FORWARD => Some(mq::MQCOPY_FORWARD),
        mq::MQACTP_REPLY => Some(mq::MQCOPY_REPLY),
        mq::MQACTP_REPORT => Some(mq::MQCOPY_REPORT),
        _ => return Err(mq::MQRC_ACTION_ERROR),
    };
    let replaced: std::collections::HashSet<_> = new.iter().map(|new| &new.name).collect();
    original.retain(|old| {
        copied.is_none_or(|bit| old.attributes.copy & (bit | mq::MQCOPY_ALL) != 0)
            && !replaced.contains(&old.name)
    });
    original.extend(new);
    Ok(original)
}

/// A value as its `MQTYPE_*` and its bytes on this machine, with text in UTF-8.
pub fn value_bytes(value: &Value) -> (i32, Vec<u8>) {
    match value {
        Value::Null => (mq::MQTYPE_NULL, Vec::new()),
        Value::Bool(value) => (mq::MQTYPE_BOOLEAN, i32::from(*value).to_ne_bytes().into()),
        Value::I8(value) => (mq::MQTYPE_INT8, value.to_ne_bytes().into()),
        Value::I16(value) => (mq::MQTYPE_INT16, value.to_ne_bytes().into()),
        Value::I32(value) => (mq::MQTYPE_INT32, value.to_ne_bytes().into()),
        Value::I64(value) => (mq::MQTYPE_INT64, value.to_ne_bytes().into()),
        Value::F32(value) => (mq::MQTYPE_FLOAT32, value.to_ne_bytes().into()),
        Value::F64(value) => (mq::MQTYPE_FLOAT64, value.to_ne_bytes().into()),
        Value::Text(value) => (mq::MQTYPE_STRING, value.clone().into_bytes()),
        Value::Bytes(value) => (mq::MQTYPE_BYTE_STRING, value.clone()),
    }
}

/// The reverse of [`value_bytes`], for text in any known character set.
pub fn value_of(kind: i32, ccsid: i32, bytes: &[u8]) -> Result<Value, Reason> {
    fn sized<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Reason> {
        bytes.try_into().map_err(|_| mq::MQRC_BUFFER_LENGTH_ERROR)
    }
    Ok(match kind {
        mq::MQTYPE_NULL => Value::Null,
        mq::MQTYPE_BOOLEAN => Value::Bool(sized(bytes)? != [0; 4]),
        mq::MQTYPE_INT8 => Value::I8(i8::from_ne_bytes(sized(bytes)?)),
        mq::MQTYPE_INT16 => Value::I16(i16::from_ne_bytes(sized(bytes)?)),
        mq::MQTYPE_INT32 => Value::I32(i32::from_ne_bytes(sized(bytes)?)),
        mq::MQTYPE_INT64 => Value::I64(i64::from_ne_bytes(sized(bytes)?)),
        mq::MQTYPE_FLOAT32 => Value::F32(f32::from_ne_bytes(sized(bytes)?)),
        mq::MQTYPE_FLOAT64 => Value::F64(f64::from_ne_bytes(sized(bytes)?)),
        mq::MQTYPE_BYTE_STRING => Value::Bytes(bytes.into()),
        mq::MQTYPE_STRING => {
            let ccsid = if ccsid > 0 { ccsid } else { 1208 };
            let text = codepage::decode(ccsid, cfg!(target_endian = "big"), bytes);
            Value::Text(text.ok_or(mq::MQRC_SOURCE_CCSID_ERROR)?)
        }
        _ => return Err(mq::MQRC_PROPERTY_TYPE_ERROR),
    })
}
