//! Queue access.

use super::QueueAccess;
use crate::commands::key::session::Session;

pub fn connect(_: &Session, _: &str) -> anyhow::Result<Box<dyn QueueAccess>> {
    anyhow::bail!("this broker cannot be reached")
}

pub fn connect_sandbox(_: &Session, _: &std::path::Path) -> anyhow::Result<Box<dyn QueueAccess>> {
    anyhow::bail!("this broker cannot be reached")
}
