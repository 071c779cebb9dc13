//! IBM MQ's message formats: header chains, RFH2 properties and data conversion.
//!
//! Everything here is a pure function of its input and never panics on it. Failures are MQ
//! reason codes. A function that takes a message's `data` reads only its headers, so it may be
//! given either the whole message or the headers alone.

#![forbid(unsafe_code)]

pub mod chain;
pub mod codepage;
pub mod convert;
pub mod defaults;
pub mod descriptor;
pub mod field;
mod folder;
pub mod in_handle;
pub mod lookup;
pub mod options;
pub mod pcf;
pub mod properties;
pub mod rfh2;
pub mod routing;
mod shape;
mod wire;

pub use chain::{Chain, Header, Kind, Payload};
pub use properties::{Attributes, MqProperty};
pub use shape::{Shape, format};

/// An `MQRC_*` value.
pub type Reason = i32;
