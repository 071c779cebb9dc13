//! The sealed form of a message.

#![forbid(unsafe_code)]

mod key;

pub use key::{KeyId, Suite};
