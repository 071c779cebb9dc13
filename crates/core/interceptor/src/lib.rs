//! The broker-neutral decisions on every put and get.
//!
//! An adapter loads one [`Interceptor`] for its process and takes a [`Snapshot`] of it for
//! each call. It describes the call as a [`Call`], and then:
//!
//! - at an open, subscribe or send: [`Snapshot::authorize`];
//! - on a put: [`Snapshot::seal`] (or [`Snapshot::pass`] for a mover's envelope), then [`Snapshot::record`];
//! - on a get: [`Snapshot::judge`], and [`Snapshot::record`] before the message is handed over.
//!
//! Nothing here starts a thread. A changed policy or keyring is noticed by the calls.

#![forbid(unsafe_code)]

mod call;
mod cause;
mod exposure;
mod get;
mod interceptor;
mod key_cache;
mod key_source;
mod log;
mod output;
mod policy_change;
mod policy_history;
mod put;
mod record;
mod snapshot;
mod spool;
mod watch;

pub use call::{Call, Caller, Refusal, RefusalKind};
pub use cause::Cause;
pub use exposure::{COPY_FOLDER, Naming, Reads, SEALED_MARKER};
pub use get::{Arrival, Verdict};
pub use interceptor::Interceptor;
pub use key_source::Opening;
pub use log::Log;
pub use output::{Appended, Output};
pub use policy_history::{PolicyHistory, applied_copy, record_losses};
pub use put::Sealed;
pub use record::{Receipt, trail_config};
pub use snapshot::{Blindness, Snapshot};
pub use spool::{Spool, Spooled};
