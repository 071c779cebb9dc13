//! A process that has never been able to read its policy.
//!
//! It cannot tell what is covered, so it lets only the queue manager's own traffic through. That
//! goes by the destination and never by the caller, since IBM does not say who is internal.

use libmqm_sys as mq;
use mqseal_interceptor::{Blindness, Snapshot};
use mqseal_mqi::{Reason, Subscription};

use crate::place::Place;

/// The `SYSTEM.` objects that hold applications' messages.
const FOR_APPLICATIONS: [&str; 9] =
    ["AMQP.", "BASE.", "DEFAULT.", "FTE.", "JMS.", "MANAGED.", "MQTT.", "REST.", "SAMPLE."];

/// Refuses a place that a rule may cover.
pub(crate) fn admit(snapshot: &Snapshot, place: &Place) -> Result<(), Reason> {
    match place {
        _ if snapshot.blindness().is_none() => Ok(()),
        Place::Nowhere => Ok(()),
        Place::List(all) => all.iter().try_for_each(|one| admit(snapshot, one)),
        Place::Topic { topic, .. } | Place::Subscription { filter: topic, .. } => {
            place.names().chain([topic]).try_for_each(|name| admit_name(snapshot, name))
        }
        Place::Queue { .. } => place.names().try_for_each(|name| admit_name(snapshot, name)),
    }
}

/// The same before a subscription is made, whose selector MQ would store.
pub(crate) fn admit_subscription(snapshot: &Snapshot, asked: &Subscription) -> Result<(), Reason> {
    admit_name(snapshot, if asked.object.is_empty() { &asked.topic } else { &asked.object })
}

fn admit_name(snapshot: &Snapshot, name: &str) -> Result<(), Reason> {
    let Some(blindness) = snapshot.blindness().filter(|it| !is_own(name) || is_listed(it, name))
    else {
        return Ok(());
    };
    let cause = &blindness.cause;
    snapshot
        .log()
        .warn_once(&format!("{name:?} is refused, as the policy cannot be read: {cause}"));
    Err(mq::MQRC_SECURITY_ERROR)
}

fn is_own(name: &str) -> bool {
    let is_own = |rest: &str| !FOR_APPLICATIONS.iter().any(|start| rest.starts_with(start));
    name.strip_prefix("SYSTEM.").is_some_and(is_own) || name.starts_with("$SYS/")
}

/// Whether the broken file quotes a pattern that may be meant for this name.
fn is_listed(Blindness { path, .. }: &Blindness, name: &str) -> bool {
    let bytes = path.is_file().then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let quoted = lines.flat_map(|line| line.split(['"', '\'']).skip(1));
    let mut patterns = quoted.filter(|it| it.starts_with("SYSTEM.") || it.starts_with("$SYS/"));
    patterns.any(|it| name.starts_with(it.split(['*', '?', '#', '+']).next().unwrap_or(it)))
}
