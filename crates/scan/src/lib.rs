//! The search of a disk for sealed and readable data.

#![forbid(unsafe_code)]
