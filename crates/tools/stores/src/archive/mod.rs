//! The forms that backups come in.

pub mod compressed;
pub mod postgres;
pub mod tar;
pub mod unicode;
pub mod zip;
