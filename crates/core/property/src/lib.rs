//! Typed message properties, the same on every broker.

#![forbid(unsafe_code)]

/// The value of a message property: the types that JMS and IBM MQ share.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A property that is present and has no value.
    Null,
    /// A boolean.
    Bool(bool),
    /// A JMS `byte`.
    I8(i8),
    /// A JMS `short`.
    I16(i16),
    /// A JMS `int`.
    I32(i32),
    /// A JMS `long`.
    I64(i64),
    /// A JMS `float`.
    F32(f32),
    /// A JMS `double`.
    F64(f64),
    /// A string.
    Text(String),
    /// A byte string.
    Bytes(Vec<u8>),
}

/// A named value.
///
/// An application's own properties have a bare name (`amount`). Those in one of
/// IBM MQ's other folders are qualified by it (`jms.Dst`).
#[derive(Clone, Debug, PartialEq)]
pub struct Property {
    /// The name, case-sensitive.
    pub name: String,
    /// The value.
    pub value: Value,
}

impl Property {
    /// Pairs a name with a value.
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        Self { name: name.into(), value }
    }
}

/// Something whose properties can be read by name, as a selector reads them.
pub trait Lookup {
    /// The value of `name`, or `None` if there is no such property.
    fn value(&self, name: &str) -> Option<std::borrow::Cow<'_, Value>>;
}

impl Lookup for Vec<Property> {
    fn value(&self, name: &str) -> Option<std::borrow::Cow<'_, Value>> {
        let found = self.iter().find(|property| property.name == name)?;
        Some(std::borrow::Cow::Borrowed(&found.value))
    }
}
