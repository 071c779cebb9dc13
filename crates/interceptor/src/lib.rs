//! The broker-neutral decisions on every put and get.

#![forbid(unsafe_code)]
