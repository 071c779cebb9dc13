//! Properties, from and to their form in C.

use std::ffi::CStr;

use ::mqseal_property::{Property, Value};

use crate::arguments::{MOST, sized, slice, text};
use crate::error::Failure;
use crate::types::*;

pub(crate) unsafe fn read(message: &mqseal_message) -> Result<Vec<Property>, Failure> {
    if message.property_count > MOST {
        return Err(Failure::argument("message.properties", "is too long"));
    }
    let (mut next, mut properties) = (message.properties, Vec::new());
    for _ in 0..message.property_count {
        // SAFETY: by the header's contract; each property's size says where the next one is.
        unsafe {
            let property = sized(next, "a property")?;
            let name = text(property.name, "a property's name")?;
            properties.push(Property::new(name, value(&property)?));
            next = next.wrapping_byte_add(property.size);
        }
    }
    Ok(properties)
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

pub(crate) fn describe(name: &CStr, value: &Value) -> mqseal_property {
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
