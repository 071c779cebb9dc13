//! The interceptor as an adapter uses it.

mod key_manager;
mod readers;
mod reload;
mod sealing;
mod site;
mod spool;
mod trail;
mod transit;
