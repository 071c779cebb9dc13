//! IBM MQ's call interface, from Rust: the pointer work that the exit and the sandbox share.
//!
//! [`raw`] reads what a C caller passes, and [`Mqi`] makes calls through an MQIEP table.

mod calls;
mod handles;
#[cfg(feature = "library")]
pub mod library;
pub mod raw;
mod target;

pub use calls::{Got, Hobj, Mqi, Status};
pub use handles::{Hmsg, sent_properties, value_bytes, value_of};
pub use mqseal_mqformat::Reason;
pub use target::{Subscription, Target};
