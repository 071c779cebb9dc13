//! The installed plugin, in real brokers, with real clients.

mod access;
mod crashes;
mod damage;
mod features;
mod forwarding;
mod installing;
mod jdbc;
mod jmx;
mod mqtt;
mod network;
mod oracle;
mod production;
mod resealing;
mod retrying;
mod sizes;
mod strangers;
mod transparency;

/// How an envelope starts, in the hex in which clients give bytes.
const ENVELOPE: &str = "894d515345414c00";

/// Ends a test that needs ActiveMQ where it cannot be installed.
macro_rules! clients {
    () => {
        match mqseal_tests::activemq::Clients::start() {
            Some(clients) => clients,
            None => return,
        }
    };
}
use clients;

/// A rule on the queues and topics under `SEALED`, with more of its settings.
fn rule(settings: &str) -> String {
    format!(
        "[[protect]]\nname = 'sealed'\nqueues = ['SEALED.*']\ntopics = ['SEALED/#', 'VirtualTopic.SEALED']\n\
         allow.get = ['user:app', 'group:readers', 'user:trainee']\nallow.move = ['user:mover']\n{settings}\n"
    )
}

#[track_caller]
fn assert_refused(result: Result<Vec<String>, String>) {
    let thrown = result.unwrap_err();
    assert!(thrown.contains("JMSSecurityException") && thrown.contains("mqseal"), "{thrown}");
}
