//! A message, as far as every broker has the same idea of one.

use std::collections::BTreeMap;
use std::fmt;

use mqseal_property::Value;

#[derive(Clone, Default, PartialEq)]
pub struct Message {
    /// Whether the broker is told that the body is text in UTF-8.
    pub is_text: bool,
    pub body: Vec<u8>,
    pub properties: BTreeMap<String, Value>,
}

impl Message {
    pub fn text(body: &str) -> Self {
        Self { is_text: true, ..Self::bytes(body) }
    }

    pub fn bytes(body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().into(), ..Self::default() }
    }

    pub fn with(mut self, name: &str, value: Value) -> Self {
        self.properties.insert(name.into(), value);
        self
    }

    pub fn with_amount(self, amount: i32) -> Self {
        self.with("amount", Value::I32(amount))
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_text { "text" } else { "bytes" };
        let start = self.body[..self.body.len().min(48)].escape_ascii();
        write!(out, "{kind}[{}] \"{start}\" {:?}", self.body.len(), self.properties)
    }
}
