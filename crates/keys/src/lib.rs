//! The keyring and the master keys that guard it.

#![forbid(unsafe_code)]
