//! IBM MQ's message formats: header chains, RFH2 and conversion.

#![forbid(unsafe_code)]
