//! Message properties as JSON.

use mqseal_property::{Property, Value};
use serde_json::{Map, json};

/// An object of plain values, in which a byte string is given in hex.
pub fn properties_json(properties: &[Property]) -> Map<String, serde_json::Value> {
    properties.iter().map(|property| (property.name.clone(), typed(&property.value).1)).collect()
}

/// An object that names each property's type.
pub fn types_json(properties: &[Property]) -> Map<String, serde_json::Value> {
    properties
        .iter()
        .map(|property| (property.name.clone(), typed(&property.value).0.into()))
        .collect()
}

fn typed(value: &Value) -> (&'static str, serde_json::Value) {
    // JSON has no infinity and no NaN.
    let float =
        |value: f64| if value.is_finite() { json!(value) } else { json!(value.to_string()) };
    match value {
        Value::Null => ("null", json!(null)),
        Value::Bool(value) => ("boolean", json!(value)),
        Value::I8(value) => ("byte", json!(value)),
        Value::I16(value) => ("short", json!(value)),
        Value::I32(value) => ("int", json!(value)),
        Value::I64(value) => ("long", json!(value)),
        Value::F32(value) => ("float", float(f64::from(*value))),
        Value::F64(value) => ("double", float(*value)),
        Value::Text(value) => ("string", json!(value)),
        Value::Bytes(value) => ("bytes", json!(hex::encode(value))),
    }
}
