//! Readers for brokers' files.

#![forbid(unsafe_code)]
