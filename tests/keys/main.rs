//! End-to-end tests: keys.
