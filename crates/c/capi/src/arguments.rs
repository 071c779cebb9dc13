//! Reading what C passes, and keeping what it is given.

use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ::mqseal_policy::{Identity, Verb};
use ::mqseal_property::{Property, Value};
use mqseal_interceptor::{Call, Caller, Snapshot};

use crate::error::{Failure, c_text};
use crate::types::*;

/// The most properties, or groups, in one call.
const MOST: usize = 100_000;

/// An `mqseal_call`.
pub(crate) struct Asked {
    caller: Caller,
    pub verb: Verb,
    is_topic: bool,
    destination: String,
}

/// An `mqseal_message` that C passed.
pub(crate) struct Message<'a> {
    pub format: &'a str,
    pub properties: Vec<Property>,
    pub payload: &'a [u8],
}

/// A message that C is given, with everything that it points to.
pub(crate) struct Kept {
    pub properties: Vec<Property>,
    format: CString,
    payload: Vec<u8>,
    described: Vec<mqseal_property>,
    _names: Vec<CString>,
}

impl Asked {
    pub unsafe fn read(call: *const mqseal_call) -> Result<Self, Failure> {
        // SAFETY: by the header's contract.
        unsafe {
            let call = sized(call, "call")?;
            let verb = match call.verb {
                MQSEAL_PUT => Verb::Put,
                MQSEAL_GET => Verb::Get,
                MQSEAL_BROWSE => Verb::Browse,
                _ => return Err(Failure::argument("call.verb", "is not a verb")),
            };
            let groups = slice(call.groups, call.group_count, MOST, "call.groups")?.iter();
            let groups = groups
                .map(|&group| text(group, "a group").map(String::from))
                .collect::<Result<_, _>>()?;
            let identity = Identity {
                user: optional(call.user, "call.user")?.into(),
                groups,
                may_be_cut: false,
            };
            let caller = Caller {
                identity,
                origin: optional(call.origin, "call.origin")?.into(),
                channel: false,
            };
            let destination = text(call.destination, "call.destination")?.into();
            Ok(Self { caller, verb, is_topic: call.is_topic != 0, destination })
        }
    }

    pub fn call<'a>(&'a self, snapshot: &'a Snapshot) -> Call<'a> {
        let (policy, destination) = (snapshot.policy(), &self.destination);
        let rule = if self.is_topic {
            policy.rule_for_topic(destination)
        } else {
            policy.rule_for_queue(destination)
        };
        Call { caller: &self.caller, verb: self.verb, destination, rule: rule.map(|rule| &**rule) }
    }
}

impl Message<'_> {
    pub unsafe fn read(message: *const mqseal_message) -> Result<Self, Failure> {
        // SAFETY: by the header's contract; each property's size says where the next one is.
        unsafe {
            let message = sized(message, "message")?;
            if message.property_count > MOST {
                return Err(Failure::argument("message.properties", "is too long"));
            }
            let (mut next, mut properties) = (message.properties, Vec::new());
            for _ in 0..message.property_count {
                let property = sized(next, "a property")?;
                properties.push(Property::new(
                    text(property.name, "a property's name")?,
                    value(&property)?,
                ));
                next = next.wrapping_byte_add(property.size);
            }
            let payload = slice(
                message.payload,
                message.payload_length,
                u32::MAX as usize,
                "message.payload",
            )?;
            Ok(Self { format: optional(message.format, "message.format")?, properties, payload })
        }
    }
}

impl Kept {
    pub fn new(format: &str, properties: Vec<Property>, payload: Vec<u8>) -> Self {
        let names: Vec<_> = properties.iter().map(|property| c_text(&property.name)).collect();
        let described =
            properties.iter().zip(&names).map(|(it, name)| describe(name, &it.value)).collect();
        Self { properties, format: c_text(format), payload, described, _names: names }
    }

    /// Fills in the caller's structure, and leaves its size.
    pub unsafe fn write(&self, to: *mut mqseal_message) -> Result<(), Failure> {
        // SAFETY: `sized` has checked that it is at least as long as ours.
        unsafe {
            let message = mqseal_message {
                size: sized(to, "message")?.size,
                format: self.format.as_ptr(),
                properties: self.described.as_ptr(),
                property_count: self.described.len(),
                payload: self.payload.as_ptr(),
                payload_length: self.payload.len(),
            };
            out(to, message)
        }
    }
}

unsafe fn value(property: &mqseal_property) -> Result<Value, Failure> {
    let (number, wrong) =
        (property.integer, || Failure::argument("a property's value", "does not fit its kind"));
    // SAFETY: by the header's contract.
    let bytes = || unsafe {
        slice(property.bytes, property.length, u32::MAX as usize, "a property's value")
    };
    Ok(match property.kind {
        MQSEAL_NULL => Value::Null,
        MQSEAL_BOOL => Value::Bool(number != 0),
        MQSEAL_INT8 => Value::I8(number.try_into().map_err(|_| wrong())?),
        MQSEAL_INT16 => Value::I16(number.try_into().map_err(|_| wrong())?),
        MQSEAL_INT32 => Value::I32(number.try_into().map_err(|_| wrong())?),
        MQSEAL_INT64 => Value::I64(number),
        MQSEAL_FLOAT => Value::F32(property.real as f32),
        MQSEAL_DOUBLE => Value::F64(property.real),
        MQSEAL_TEXT => Value::Text(str::from_utf8(bytes()?).map_err(|_| wrong())?.into()),
        MQSEAL_BYTES => Value::Bytes(bytes()?.into()),
        _ => return Err(wrong()),
    })
}

fn describe(name: &CStr, value: &Value) -> mqseal_property {
    let (kind, integer, real, bytes): (_, _, _, &[u8]) = match value {
        Value::Null => (MQSEAL_NULL, 0, 0.0, b""),
        Value::Bool(value) => (MQSEAL_BOOL, i64::from(*value), 0.0, b""),
        Value::I8(value) => (MQSEAL_INT8, i64::from(*value), 0.0, b""),
        Value::I16(value) => (MQSEAL_INT16, i64::from(*value), 0.0, b""),
        Value::I32(value) => (MQSEAL_INT32, i64::from(*value), 0.0, b""),
        Value::I64(value) => (MQSEAL_INT64, *value, 0.0, b""),
        Value::F32(value) => (MQSEAL_FLOAT, 0, f64::from(*value), b""),
        Value::F64(value) => (MQSEAL_DOUBLE, 0, *value, b""),
        Value::Text(value) => (MQSEAL_TEXT, 0, 0.0, value.as_bytes()),
        Value::Bytes(value) => (MQSEAL_BYTES, 0, 0.0, value),
    };
    let (size, name) = (size_of::<mqseal_property>(), name.as_ptr());
    mqseal_property { size, name, kind, integer, real, bytes: bytes.as_ptr(), length: bytes.len() }
}

/// A structure that starts with its size. A later header's may be longer.
pub(crate) unsafe fn sized<T: Copy>(from: *const T, name: &str) -> Result<T, Failure> {
    // SAFETY: it is not null, so it has its size, and as many bytes as that says.
    unsafe {
        match from.is_null() {
            true => Err(Failure::argument(name, "is NULL")),
            false if from.cast::<usize>().read_unaligned() < size_of::<T>() => {
                Err(Failure::argument(name, "has too small a size: set it to sizeof"))
            }
            false => Ok(from.read_unaligned()),
        }
    }
}

pub(crate) unsafe fn object<'a, T>(from: *const T, name: &str) -> Result<&'a T, Failure> {
    // SAFETY: it is null, or an object that `boxed` made and that has not been freed.
    unsafe { from.as_ref() }.ok_or_else(|| Failure::argument(name, "is NULL"))
}

pub(crate) unsafe fn text<'a>(from: *const c_char, name: &str) -> Result<&'a str, Failure> {
    // SAFETY: it is not null, so it ends in a NUL.
    let text = (!from.is_null()).then(|| unsafe { CStr::from_ptr(from) });
    text.ok_or_else(|| Failure::argument(name, "is NULL"))?
        .to_str()
        .map_err(|_| Failure::argument(name, "is not UTF-8"))
}

unsafe fn optional<'a>(from: *const c_char, name: &str) -> Result<&'a str, Failure> {
    // SAFETY: as for `text`.
    if from.is_null() { Ok("") } else { unsafe { text(from, name) } }
}

unsafe fn slice<'a, T>(
    from: *const T,
    length: usize,
    most: usize,
    name: &str,
) -> Result<&'a [T], Failure> {
    match length {
        0 => Ok(&[]),
        _ if length > most => Err(Failure::argument(name, "is too long")),
        _ if from.is_null() || !from.is_aligned() => {
            Err(Failure::argument(name, "is NULL or misaligned"))
        }
        // SAFETY: it is not null, so it has that many items.
        _ => Ok(unsafe { std::slice::from_raw_parts(from, length) }),
    }
}

pub(crate) unsafe fn out<T>(to: *mut T, value: T) -> Result<(), Failure> {
    if to.is_null() {
        return Err(Failure::argument("the place for the result", "is NULL"));
    }
    // SAFETY: it is not null, so it is writable.
    unsafe { to.write_unaligned(value) };
    Ok(())
}

/// Gives C a new object, or NULL with a failure.
pub(crate) unsafe fn boxed<T>(
    to: *mut *mut T,
    make: impl FnOnce() -> Result<T, Failure>,
) -> Result<(), Failure> {
    // SAFETY: as for `out`.
    unsafe {
        out(to, std::ptr::null_mut())?;
        out(to, Box::into_raw(Box::new(make()?)))
    }
}

pub(crate) unsafe fn free<T>(object: *mut T) {
    if !object.is_null() {
        // SAFETY: `boxed` made it, and C frees it once.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(object) })));
    }
}
