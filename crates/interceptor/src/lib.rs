//! The broker-neutral decisions on every put and get.
//!
//! An adapter loads one [`Interceptor`] for its process and takes a [`View`] of it for
//! each call. It describes the call as a [`Call`], and then:
//!
//! - at an open, subscribe or send: [`View::authorize`];
//! - on a put: [`View::seal`] (or [`View::pass`] for a mover's envelope), then [`View::record`];
//! - on a get: [`View::judge`], and [`View::record`] before the message is handed over.
//!
//! Nothing here starts a thread. A changed policy or keyring is noticed by the calls.

#![forbid(unsafe_code)]

mod call;
mod exposure;
mod get;
mod interceptor;
mod key_cache;
mod log;
mod put;
mod record;
mod spool;
mod view;
mod watch;

pub use call::{Call, Caller, Refusal, RefusalKind};
pub use exposure::{COPY_FOLDER, Naming, Reads, SEALED_MARKER};
pub use get::{Arrival, Opening, Verdict};
pub use interceptor::Interceptor;
pub use log::Log;
pub use put::Sealed;
pub use record::{Receipt, trail_config};
pub use spool::{Spool, Spooled};
pub use view::{Blindness, View};
