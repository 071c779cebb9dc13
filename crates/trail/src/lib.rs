//! The tamper-evident audit trail: JSON lines, linked in keyed chains.
//!
//! docs/trail-format.md specifies what is stored.

#![forbid(unsafe_code)]

mod chain;
mod checkpoint;
mod event;
mod file;
mod line;
mod mac;
mod process;
mod writer;

pub use checkpoint::Checkpoints;
pub use event::{Action, Event, Outcome};
pub use writer::{Config, Trail};
