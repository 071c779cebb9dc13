//! ActiveMQ's stores. Those that have no reader here hold whole messages, which the byte search
//! notices: the AMQ store, the journal before a JDBC store, and a database's rows.

mod command;
pub mod journal;
pub mod old_stores;
pub mod openwire;
pub mod rows;
