//! The policy file: what is protected, and who may do what.

#![forbid(unsafe_code)]

mod master;

pub use master::Master;
