//! The tamper-evident audit trail.

#![forbid(unsafe_code)]
