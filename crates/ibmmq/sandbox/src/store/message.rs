//! A stored message, and its place in a queue.

use std::sync::OnceLock;

use libmqm_sys::MQMD;
use mqseal_mqformat::lookup::{Fields, Stored};
use mqseal_mqformat::{MqProperty, Shape, defaults, properties};
use mqseal_selector::Selector;
use serde::{Deserialize, Serialize};

/// A message as it was put.
pub(crate) struct Message {
    pub md: MQMD,
    /// The properties that came in a message handle, and those that the queue manager added.
    pub attached: Vec<MqProperty>,
    pub data: Vec<u8>,
    properties: OnceLock<Vec<MqProperty>>,
}

/// Sorts in the order of delivery: by priority, then by arrival.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct Key(u8, pub u64);

impl Message {
    pub fn new(md: MQMD, attached: Vec<MqProperty>, data: Vec<u8>) -> Self {
        Self { md: MQMD { Version: 2, ..md }, attached, data, properties: OnceLock::new() }
    }

    /// Whether it matches, given its descriptor as it is now.
    pub fn matches(&self, md: &MQMD, selector: &Selector) -> bool {
        let read = || properties::read(Shape::of(&self.md), &self.data, &self.attached);
        selector.matches(&Fields { md, properties: &Stored(self.properties.get_or_init(read)) })
    }
}

impl Default for Message {
    fn default() -> Self {
        Self::new(defaults::MD, Vec::new(), Vec::new())
    }
}

impl Key {
    pub fn new(priority: i32, sequence: u64) -> Self {
        Self(9 - priority.clamp(0, 9) as u8, sequence)
    }

    pub fn token(self) -> [u8; 16] {
        (u128::from(self.0) << 64 | u128::from(self.1)).to_be_bytes()
    }

    pub fn of_token(token: [u8; 16]) -> Self {
        let token = u128::from_be_bytes(token);
        Self((token >> 64) as u8, token as u64)
    }

    /// The least key after this one.
    pub fn next(self) -> Self {
        Self(self.0, self.1.saturating_add(1))
    }
}
