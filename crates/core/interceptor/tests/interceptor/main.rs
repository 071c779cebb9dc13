//! The interceptor as an adapter uses it.

mod custody;
mod key_manager;
mod monitor;
mod readers;
mod reload;
mod replies;
mod routes;
mod sealing;
mod site;
mod spool;
mod trail;
mod transit;
