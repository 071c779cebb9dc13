//! Which of a message's properties the broker sees.

use mqseal_interceptor::Reads;
use mqseal_openwire::Entry;
use mqseal_policy::Rule;

pub(crate) const CORRELATION_ID: &str = "JMSCorrelationID";
pub(crate) const TYPE: &str = "JMSType";

/// Why a message is in quarantine. `Quarantine.java` sets it.
const CAUSE: &[u8] = b"mqsealCause";

/// What a name in a selector reads on ActiveMQ.
pub(crate) fn naming(name: &str) -> Reads<'_> {
    const HEADERS: [&str; 14] = [
        "JMSDestination",
        "JMSReplyTo",
        "JMSDeliveryMode",
        "JMSPriority",
        "JMSMessageID",
        "JMSTimestamp",
        "JMSExpiration",
        "JMSRedelivered",
        "JMSXDeliveryCount",
        "JMSXGroupID",
        "JMSXGroupSeq",
        "JMSXProducerTXID",
        "JMSXUserID",
        "JMSActiveMQBrokerInTime",
    ];
    if HEADERS.contains(&name) || routes(name.as_bytes()) {
        Reads::Routing
    } else {
        Reads::Property(name.into())
    }
}

/// Whether the broker acts on a property, and may change or remove it.
fn routes(name: &[u8]) -> bool {
    name.starts_with(b"AMQ_SCHEDULED_")
        || name.starts_with(b"ActiveMQ.Retain")
        || name == b"scheduledJobId"
}

/// Whether the broker sets a property on a message that it moves.
fn is_added(name: &[u8]) -> bool {
    matches!(name, b"dlqDeliveryFailureCause" | b"originalExpiration" | b"redeliveryDelay")
}

pub(crate) fn stays_clear(rule: &Rule, name: &[u8]) -> bool {
    routes(name) || rule.clear.iter().any(|clear| clear.as_bytes() == name)
}

/// What a reader gets: the sealed properties, and what the broker has made of the carrier's.
pub(crate) fn overlay<'a>(
    mut sealed: Vec<Entry<'a>>,
    mut carried: Vec<Entry<'a>>,
) -> Vec<Entry<'a>> {
    let has = |all: &[Entry<'_>], name| all.iter().any(|entry| entry.name == name);
    sealed
        .retain(|entry| !(routes(entry.name) || is_added(entry.name) && has(&carried, entry.name)));
    let names: std::collections::HashSet<_> = match carried.is_empty() {
        true => return sealed,
        false => sealed.iter().map(|entry| entry.name).collect(),
    };
    carried.retain(|entry| entry.name != CAUSE && !names.contains(entry.name));
    sealed.extend(carried);
    sealed
}
