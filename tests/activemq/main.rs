//! End-to-end tests: activemq.
