//! The steps of `Quarantine.java` that need the session.

use std::collections::BTreeSet;

use mqseal_interceptor::{Quarantine, Refusal, Session};
use mqseal_property::Value;

use crate::failed;
use crate::get::withheld;
use crate::protocol::{Field, Reply, Request, Status};
use crate::put::Sending;

/// Gives the queue and the record, and for plaintext its stored form, as a put does.
pub(crate) fn prepare(
    session: &Session,
    request: &Request<'_>,
    reply: &mut Reply<'_>,
) -> Result<Status, Refusal> {
    let (quarantine, sealed) =
        session.quarantine(&withheld(session, request), &mut Sending::new(request, reply))?;
    reply.add(Field::Queue, quarantine.queue());
    let id = request.or_empty(Field::MessageId);
    for property in quarantine.properties(&session.destination().name, id) {
        if let Value::Text(text) = property.value {
            reply.add(Field::RecordName, property.name);
            reply.add(Field::RecordValue, text);
        }
    }
    Ok(if sealed.is_some() { Status::Done } else { Status::Unchanged })
}

pub(crate) fn report(session: &Session, request: &Request<'_>) -> Result<(), Refusal> {
    session.quarantined(
        &prepared(session, request)?,
        request.text(Field::Failure).map_or(Ok(()), Err),
    );
    Ok(())
}

pub(crate) fn spool(session: &Session, request: &Request<'_>) -> Result<(), Refusal> {
    session.spool(
        &prepared(session, request)?,
        request.or_empty(Field::BrokerName),
        request.content,
    )
}

pub(crate) fn next_spooled(session: &Session, request: &Request<'_>, reply: &mut Reply<'_>) {
    session.snapshot().spool().drain(request.or_empty(Field::BrokerName), |waiting| {
        reply.add(Field::Queue, &waiting.queue);
        reply.add(Field::Content, &waiting.message);
        false
    });
}

pub(crate) fn unspool(session: &Session, request: &Request<'_>) -> Result<(), Refusal> {
    let (snapshot, queue) = (session.snapshot(), request.or_empty(Field::Queue));
    snapshot
        .spool()
        .remove(request.or_empty(Field::BrokerName), queue, request.content)
        .map_err(failed)?;
    snapshot.unspooled(session.call().caller, queue, envelope(request));
    Ok(())
}

pub(crate) fn note_depths(session: &Session, request: &Request<'_>, reply: &mut Reply<'_>) {
    let (snapshot, broker) = (session.snapshot(), request.or_empty(Field::BrokerName));
    for (queue, depth) in request.texts(Field::Queue).zip(request.texts(Field::Count)) {
        snapshot.note_quarantine_depth(broker, queue, depth.parse().unwrap_or_default());
    }
    let queues: BTreeSet<_> = snapshot.policy().rules.iter().map(|rule| &rule.quarantine).collect();
    queues.into_iter().for_each(|queue| reply.add(Field::Queue, queue));
}

pub(crate) fn is_quarantine(session: &Session) -> Status {
    let queue = session.destination();
    let rules = session.snapshot().policy().quarantine_rules(&queue.name);
    if queue.is_topic || rules.is_empty() { Status::Unchanged } else { Status::Done }
}

fn prepared(session: &Session, request: &Request<'_>) -> Result<Quarantine, Refusal> {
    let withheld = withheld(session, request);
    let rule = withheld.rule.ok_or_else(|| failed("its rule has left the policy"))?;
    Ok(Quarantine::of(rule, withheld.why, envelope(request))
        .with_id(request.or_empty(Field::MessageId))
        .with_broker(request.or_empty(Field::BrokerName)))
}

fn envelope<'a>(request: &Request<'a>) -> &'a [u8] {
    request.all(Field::Envelope).next().unwrap_or_default()
}
