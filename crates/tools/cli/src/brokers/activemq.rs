//! Queue access.

use super::QueueAccess;
use crate::commands::key::session::Session;

pub fn connect(_: &Session, _: Option<&str>) -> anyhow::Result<Box<dyn QueueAccess>> {
    anyhow::bail!("this broker cannot be reached")
}
