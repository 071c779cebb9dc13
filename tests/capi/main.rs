//! End-to-end tests: capi.
