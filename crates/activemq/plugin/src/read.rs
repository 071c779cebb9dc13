//! What a reader gets of a stored message. Its texts are the stored correlation id and JMSType.
//!
//! The reply is the payload, then the properties, type, correlation id and JMSType as fields,
//! then the payload's length.

use std::sync::Arc;

use mqseal_envelope::{Dialect, Head, MAGIC};
use mqseal_interceptor::{
    Arrival, Call, Opening, Receipt, Refusal, RefusalKind, Snapshot, Verdict,
};
use mqseal_openwire::{entries, write_entries};
use mqseal_policy::Rule;
use mqseal_property::{Lookup, Property, Value};

use crate::properties::{CORRELATION_ID, TYPE, overlay};
use crate::request::{CARRIED, DEAD_LETTER, KEY_ONLY, OWNER, Request, TEMPORARY};
use crate::{Op, Reply, Status};

pub(crate) fn read(
    snapshot: &Snapshot,
    op: Op,
    request: &Request<'_>,
    out: &mut Reply<'_>,
) -> Result<Status, Refusal> {
    let stored = request.stored();
    // A durable subscription's selector is evaluated whether or not anyone is reading.
    if request.has(KEY_ONLY) {
        return write(op, request, &snapshot.open(stored)?, out).map(|()| Status::Done);
    }
    let call = request.call(rule(snapshot, request)?);
    let arrival = match () {
        () if request.has(OWNER) => Arrival::OwnReply,
        () if request.has(DEAD_LETTER) => Arrival::DeadLetter,
        () => Arrival::Put,
    };
    if arrival != Arrival::OwnReply {
        snapshot.permits(&call)?;
        // Anyone may consume there, and whoever may send a request has a say in its rule.
        if request.has(TEMPORARY) && call.rule.is_some() && !call.by_mover() {
            let cause = "only the user who made a temporary destination reads its sealed replies";
            return Err(Refusal::new(RefusalKind::NotAllowed, cause));
        }
    }
    if call.rule.is_some() {
        snapshot.ready()?;
    }
    let record = |receipt: &Receipt| match op {
        Op::Deliver => snapshot.ready().and_then(|()| snapshot.record(&call, receipt)),
        _ => Ok(()),
    };
    let mut verdict = snapshot.judge(&call, stored, arrival);
    loop {
        let opening = match verdict {
            Verdict::AsStored(receipt) => {
                return receipt.iter().try_for_each(record).map(|()| Status::Unchanged);
            }
            Verdict::Clear(_) if !is_within(snapshot, &call, None, request) => {
                return Ok(Status::Hidden);
            }
            Verdict::Clear(receipt) | Verdict::Report(receipt) => {
                return record(&receipt).map(|()| Status::Unchanged);
            }
            Verdict::Keep(why) => return Err(why),
            Verdict::Quarantine(why) => {
                out.length = 0;
                out.push(
                    format!("{}\0{why}", call.rule.map_or("", |rule| &rule.quarantine)).as_bytes(),
                );
                return Ok(Status::Quarantine);
            }
            Verdict::Open(opening) => opening,
        };
        if !is_within(snapshot, &call, Some(&opening), request) {
            return Ok(Status::Hidden);
        }
        match write(op, request, &opening, out) {
            Ok(()) => return record(&opening.receipt()).map(|()| Status::Done),
            Err(why) => verdict = snapshot.unopenable(&call, why, arrival),
        }
    }
}

/// The covering rule or, for a message that the broker forwarded more than once, the sealing one.
fn rule<'a>(
    snapshot: &'a Snapshot,
    request: &'a Request<'_>,
) -> Result<Option<&'a Arc<Rule>>, Refusal> {
    let is_held = || !snapshot.policy().quarantine_rules(&request.destination).is_empty();
    match request.rule(snapshot) {
        _ if request.has(CARRIED) && is_held() => Ok(None),
        None if request.has(CARRIED) && request.stored().starts_with(&MAGIC) => {
            match snapshot.open(request.stored()) {
                Ok(opening) => Ok(opening.sealing_rule()),
                Err(why) if why.kind == RefusalKind::Keys => Err(why),
                Err(_) => Ok(None),
            }
        }
        rule => Ok(rule),
    }
}

fn is_within(
    snapshot: &Snapshot,
    call: &Call<'_>,
    opening: Option<&Opening<'_>>,
    request: &Request<'_>,
) -> bool {
    if !snapshot.is_bounded(&call.caller.identity) {
        return true;
    }
    let stored = || {
        let texts = [(CORRELATION_ID, request.field(0)), (TYPE, request.field(1))];
        let named = texts
            .into_iter()
            .filter_map(|(name, text)| Some(Property::new(name, Value::Text(text?.into()))));
        Some(named.chain(mqseal_openwire::properties(request.properties)?).collect::<Vec<_>>())
    };
    let properties = match opening.filter(|opening| !opening.header().clear_properties) {
        None => stored(),
        Some(opening) => opening.head().ok().and_then(|head| {
            let marshalled = if head.dialect == Dialect::ActiveMq { head.headers } else { &[] };
            let own = mqseal_openwire::properties(marshalled)
                .filter(|_| head.dialect != Dialect::IbmMq)?;
            Some([head.properties.into_owned(), own].concat())
        }),
    };
    snapshot.within_boundaries(call, opening, properties.as_ref().map(|all| all as &dyn Lookup))
}

fn write(
    op: Op,
    request: &Request<'_>,
    opening: &Opening<'_>,
    out: &mut Reply<'_>,
) -> Result<(), Refusal> {
    let head = opening.head()?;
    let is_own = head.dialect == Dialect::ActiveMq;
    if op != Op::Peek {
        // IBM MQ's headers are part of a message's data.
        out.push(if head.dialect == Dialect::IbmMq { head.headers } else { &[] });
        opening.payload_into(out.grow(opening.header().body_len))?;
    }
    let payload = out.length as i32;
    let foreign = if is_own { Vec::new() } else { mqseal_openwire::marshal(&head.properties) };
    let parse = |bytes| {
        entries(bytes)
            .ok_or_else(|| Refusal::new(RefusalKind::Unopenable, "its properties are malformed"))
    };
    let mut map = Vec::new();
    write_entries(
        &overlay(parse(if is_own { head.headers } else { &foreign })?, parse(request.properties)?),
        &mut map,
    );
    out.push_field(Some(&map));
    out.push_field(Some(if is_own { head.format } else { b"bytes" }));
    for (index, name) in [CORRELATION_ID, TYPE].into_iter().enumerate() {
        let text = if opening.header().clear_properties {
            request.field(index)
        } else {
            text(&head, name)
        };
        out.push_field(text.map(str::as_bytes));
    }
    out.push(&payload.to_be_bytes());
    Ok(())
}

fn text<'a>(head: &'a Head<'_>, name: &str) -> Option<&'a str> {
    match &head.properties.iter().find(|property| property.name == name)?.value {
        Value::Text(text) => Some(text),
        _ => None,
    }
}
