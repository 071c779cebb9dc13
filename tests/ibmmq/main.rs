//! End-to-end tests: ibmmq.
