//! What a reader gets of one stored message. Nothing here changes the queue.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use libmqm_sys::{self as mq, MQMD};
use mqseal_interceptor::{Arrival, Call, Opening, Receipt, Refusal, RefusalKind, Verdict};
use mqseal_mqformat::lookup::{Fields, Stored, stored_name};
use mqseal_mqformat::{MqProperty, field};
use mqseal_policy::Rule;
use mqseal_property::{Lookup, Value};

use super::fit::Payload;
use super::{Answer, Found, Out, Reading};
use crate::cover::Place;
use crate::stored::Parts;

#[allow(clippy::large_enum_variant, reason = "boxing would cost an allocation for each message")]
pub(super) enum Decision {
    /// It is in the buffer, and not yet recorded.
    Deliver(Answer),
    /// It does not match the selector.
    Unwanted,
    /// It is not for this reader, and stays for others.
    Hidden,
    Keep(Refusal),
    Quarantine(Refusal),
}

/// Properties as a boundary reads them, which is the same on every broker.
struct Named<'a>(&'a [MqProperty]);

impl<'a> Reading<'a> {
    /// The call for one message, whose queue, topic or key may choose the rule.
    pub(super) fn call_for(&self, found: &Found<'_>) -> Call<'a> {
        let (mut call, policy) = (self.call(), self.snapshot.policy());
        let by_queue = || match self.place {
            Place::Subscription { managed: false, .. } => {
                policy.rule_for_queue(&field::text(&found.gmo.ResolvedQName))
            }
            _ => None,
        };
        let by_topic = || match Stored(&found.message.properties()).value("mqps.Top").as_deref() {
            Some(Value::Text(topic)) => policy.rule_for_topic(topic),
            _ => None,
        };
        if self.cover.by_topic {
            call.rule = by_queue().or_else(by_topic).map(|rule| &**rule);
        }
        if self.cover.streamed && call.rule.is_none() && found.message.looks_sealed() {
            let allows =
                |rule: &&Rule| self.snapshot.permits(&Call { rule: Some(rule), ..call }).is_ok();
            // One that does not open is judged under any of the reader's rules, so that it stays.
            let opening = self.snapshot.open(found.message.payload()).ok();
            let is_its = |rule: &&Arc<Rule>| {
                opening
                    .as_ref()
                    .is_none_or(|it| it.sealing_rule().is_some_and(|own| Arc::ptr_eq(own, rule)))
            };
            call.rule = policy.rules.iter().filter(is_its).map(Arc::as_ref).find(allows);
        }
        call
    }

    /// With `converts` false, the data is left for MQ to convert.
    pub(super) fn decide(
        &mut self,
        found: &Found<'_>,
        out: &mut Out<'_>,
        converts: bool,
    ) -> Decision {
        // A message that trips a bug must not block the queue, or be lost with the call.
        let decision = catch_unwind(AssertUnwindSafe(|| self.judge(found, out, converts)));
        decision.unwrap_or_else(|_| {
            Decision::Quarantine(Refusal::new(
                RefusalKind::Unopenable,
                "mqseal failed on this message",
            ))
        })
    }

    fn judge(&mut self, found: &Found<'_>, out: &mut Out<'_>, converts: bool) -> Decision {
        let (snapshot, call, stored) = (self.snapshot, self.call_for(found), &found.message);
        if self.cover.rule.is_none() && call.rule.is_some() {
            if snapshot.permits(&call).is_err() {
                return Decision::Hidden;
            } else if let Err(refusal) = snapshot.ready() {
                return Decision::Keep(refusal);
            }
        }
        let is_report =
            found.md.MsgType == mq::MQMT_REPORT && found.md.PutApplType == mq::MQAT_QMGR;
        let arrival = if is_report { Arrival::Report } else { Arrival::Put };
        let mut verdict = snapshot.judge(&call, stored.payload(), arrival);
        loop {
            let (front, payload, receipt) = match verdict {
                Verdict::Keep(why) => return Decision::Keep(why),
                Verdict::Quarantine(why) => return Decision::Quarantine(why),
                Verdict::AsStored(receipt) => (stored.headers(), stored.payload(), receipt),
                Verdict::Clear(receipt) => (stored.headers(), stored.payload(), Some(receipt)),
                Verdict::Report(receipt) => (stored.without_envelope(), &[][..], Some(receipt)),
                Verdict::Open(opening) => match self.open(&call, found, &opening, out, converts) {
                    Ok(decision) => return decision,
                    Err(why) => {
                        verdict = snapshot.unopenable(&call, why, arrival);
                        continue;
                    }
                },
            };
            if !self.is_within_boundaries(&call, None, &front) {
                return Decision::Hidden;
            } else if !self.is_wanted(&found.md, &front) {
                return Decision::Unwanted;
            }
            let fitted = self.fit(found, &front, Payload::Clear(payload), out, converts);
            return fitted.map_or_else(Decision::Quarantine, |answer| deliver(answer, receipt));
        }
    }

    fn open(
        &mut self,
        call: &Call<'_>,
        found: &Found<'_>,
        opening: &Opening<'_>,
        out: &mut Out<'_>,
        converts: bool,
    ) -> Result<Decision, Refusal> {
        let mut front = found.message.restore(opening.header(), &opening.head()?);
        if !self.is_within_boundaries(call, Some(opening), &front) {
            return Ok(Decision::Hidden);
        }
        if !opening.header().clear_properties {
            add(&mut front, found.message.added());
        }
        if !self.is_wanted(&found.md, &front) {
            return Ok(Decision::Unwanted);
        }
        let answer = self.fit(found, &front, Payload::Sealed(opening), out, converts)?;
        Ok(deliver(answer, Some(opening.receipt())))
    }

    fn is_within_boundaries(
        &self,
        call: &Call<'_>,
        opening: Option<&Opening<'_>>,
        front: &Parts<'_>,
    ) -> bool {
        !self.snapshot.is_bounded(&call.caller.identity) || {
            // Sealed headers may inherit a CCSID from outside, and one that is wrong hides them.
            let properties = front.payload().is_empty().then(|| front.properties());
            let named = properties.as_deref().map(Named);
            self.snapshot.within_boundaries(
                call,
                opening,
                named.as_ref().map(|it| it as &dyn Lookup),
            )
        }
    }

    fn is_wanted(&self, md: &MQMD, front: &Parts<'_>) -> bool {
        self.selection.filter.as_ref().is_none_or(|filter| {
            let mut md = *md;
            front.shape.apply(&mut md);
            filter.matches(&Fields { md: &md, properties: &Stored(&front.properties()) })
        })
    }
}

fn deliver(answer: Answer, receipt: Option<Receipt>) -> Decision {
    Decision::Deliver(Answer { receipt, ..answer })
}

/// Adds the queue manager's properties. Only those about publishing replace the sender's.
fn add(front: &mut Parts<'_>, mut added: Vec<MqProperty>) {
    if added.is_empty() {
        return;
    }
    let sent = front.properties();
    added.retain(|new| new.name.starts_with("mqps.") || !sent.iter().any(|it| it.name == new.name));
    let attached = front.attached.to_mut();
    attached.retain(|old| !added.iter().any(|new| new.name == old.name));
    attached.extend(added);
}

impl Lookup for Named<'_> {
    fn value(&self, name: &str) -> Option<Cow<'_, Value>> {
        let name = stored_name(name);
        self.0.iter().find(|property| property.name == name).map(|it| Cow::Borrowed(&it.value))
    }
}
