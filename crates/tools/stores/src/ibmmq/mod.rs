//! IBM MQ's messages, as its tools write them and as the sandbox logs them.

pub mod browse;
mod data;
pub mod dump;
pub mod sandbox;
