//! The IBM MQ API exit.
