//! Which of a message's properties the broker sees.

use mqseal_interceptor::{RECORD_PROPERTIES, Reads};
use mqseal_openwire::Entry;
use mqseal_policy::Rule;
use mqseal_property::{Property, Value};

use crate::protocol::{Field, Request};

pub(crate) const CORRELATION_ID: &str = "JMSCorrelationID";
pub(crate) const TYPE: &str = "JMSType";

/// The two JMS headers that are sealed with the properties, under the names that selectors use.
pub(crate) fn headers<'a>(request: &'a Request<'_>) -> impl Iterator<Item = Property> + 'a {
    let named = [(CORRELATION_ID, Field::CorrelationId), (TYPE, Field::JmsType)].into_iter();
    named.filter_map(|(name, field)| {
        Some(Property::new(name, Value::Text(request.text(field)?.into())))
    })
}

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

/// Whether a property is the broker's or the plugin's own, and so is only ever meant as stored.
pub(crate) fn is_brokers(name: &str) -> bool {
    routes(name.as_bytes()) || is_added(name.as_bytes()) || RECORD_PROPERTIES.contains(&name)
}

pub(crate) fn stays_clear(rule: &Rule, name: &[u8]) -> bool {
    routes(name) || rule.clear.iter().any(|clear| clear.as_bytes() == name)
}

/// What a reader gets: the sealed properties, and what the broker has made of the stored ones.
pub(crate) fn overlay<'a>(
    mut sealed: Vec<Entry<'a>>,
    mut stored: Vec<Entry<'a>>,
) -> Vec<Entry<'a>> {
    let has = |all: &[Entry<'_>], name| all.iter().any(|entry| entry.name == name);
    sealed
        .retain(|entry| !(routes(entry.name) || is_added(entry.name) && has(&stored, entry.name)));
    let names: std::collections::HashSet<_> = match stored.is_empty() {
        true => return sealed,
        false => sealed.iter().map(|entry| entry.name).collect(),
    };
    let is_record = |name| RECORD_PROPERTIES.iter().any(|it| it.as_bytes() == name);
    stored.retain(|entry| !is_record(entry.name) && !names.contains(entry.name));
    sealed.extend(stored);
    sealed
}
