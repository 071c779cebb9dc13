//! End-to-end tests: policy.
