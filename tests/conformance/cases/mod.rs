//! The cases. None of them knows which broker it runs on.

mod boundaries;
mod crossing;
mod gets;
mod promises;
mod puts;
mod quarantine;
