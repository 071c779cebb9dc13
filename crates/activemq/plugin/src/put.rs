//! A send. Its texts are the message's type, correlation id and JMSType, and the owner of a
//! temporary destination.
//!
//! The reply is the envelope, the carrier's properties, the envelope's length, and a byte that
//! says what else the carrier keeps: 1 the correlation id, 2 JMSType, 4 all of the properties.

use mqseal_envelope::{Dialect, Head, MAGIC};
use mqseal_interceptor::{Call, Receipt, Refusal, Snapshot};
use mqseal_openwire::{entries, write_entries};
use mqseal_policy::Rule;
use mqseal_property::{Property, Value};

use crate::properties::{CORRELATION_ID, TYPE, stays_clear};
use crate::request::{KEY_ONLY, Request, TEMPORARY};
use crate::{Reply, Status, failed};

pub(crate) fn put(
    snapshot: &Snapshot,
    request: &Request<'_>,
    out: &mut Reply<'_>,
) -> Result<Status, Refusal> {
    let call = request.call(request.rule(snapshot));
    let Some(rule) = call.rule else { return Ok(Status::Unchanged) };
    let mut admitted = || {
        if !request.has(KEY_ONLY) {
            snapshot.permits(&call)?;
        }
        let (status, receipt) = prepare(snapshot, &call, rule, request, out)?;
        snapshot.record(&call, &receipt).map(|()| status)
    };
    admitted().map_err(|refusal| snapshot.refuse(&call, refusal))
}

fn prepare(
    snapshot: &Snapshot,
    call: &Call<'_>,
    rule: &Rule,
    request: &Request<'_>,
    out: &mut Reply<'_>,
) -> Result<(Status, Receipt), Refusal> {
    let looks_sealed = request.stored().starts_with(&MAGIC);
    if looks_sealed && call.by_mover() {
        return Ok((Status::Unchanged, snapshot.pass(request.content)?));
    } else if !rule.seal && !looks_sealed {
        snapshot.ready()?;
        return Ok((Status::Unchanged, Receipt { note: "not sealed", ..Receipt::default() }));
    }
    let format = request
        .field(0)
        .ok_or_else(|| failed("a blob message cannot be sealed: send its bytes"))?;
    let whole = rule.encrypt_rfh2_header;
    let headers = [(CORRELATION_ID, request.field(1)), (TYPE, request.field(2))];
    let named = headers
        .iter()
        .filter(|_| whole)
        .filter_map(|&(name, text)| Some(Property::new(name, Value::Text(text?.into()))));
    let head = Head {
        dialect: Dialect::ActiveMq,
        format: format.as_bytes(),
        headers: if whole { request.properties } else { &[] },
        properties: named.collect(),
        reply_to: if request.has(TEMPORARY) { call.destination } else { "" },
        reply_owner: request.field(3).unwrap_or_default(),
        ..Head::default()
    };
    let sealed = snapshot.seal(rule, call.caller, head, request.content, (out.buffer, 0))?;
    out.length = sealed.end;
    let mut kept = 7;
    if whole {
        let mut clear = entries(request.properties)
            .ok_or_else(|| failed("the message's properties are malformed"))?;
        clear.retain(|entry| stays_clear(rule, entry.name));
        let mut map = Vec::new();
        write_entries(&clear, &mut map);
        out.push(&map);
        let [correlation, kind] =
            headers.map(|(name, _)| u8::from(stays_clear(rule, name.as_bytes())));
        kept = correlation | kind << 1;
    }
    out.push(&(sealed.end as i32).to_be_bytes());
    out.push(&[kept]);
    Ok((Status::Done, sealed.receipt))
}
