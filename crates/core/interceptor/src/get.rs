//! The way out: who gets what of a stored message.

use std::sync::Arc;

use mqseal_envelope::{Head, MAGIC};
use mqseal_policy::Rule;
use mqseal_property::Lookup;

use crate::{Call, Cause, Opening, Receipt, Refusal, RefusalKind, Snapshot};

/// What the adapter knows of how a message came to be where it is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Arrival {
    /// Nothing special. If the broker carried it from a covered destination, the call
    /// has that destination's rule.
    #[default]
    Put,
    /// It is a report that the broker made, which may quote part of an envelope.
    Report,
    /// It is on a dead-letter queue whose readers expect to see their own messages.
    DeadLetter,
    /// It is on a temporary destination that the reader owns.
    OwnReply,
}

/// What is to be done with a stored message.
#[allow(clippy::large_enum_variant, reason = "boxing would cost an allocation for each message")]
pub enum Verdict<'a> {
    /// Deliver it untouched to a mover, or from a destination that is not covered.
    /// Record the receipt, if there is one.
    AsStored(Option<Receipt>),
    /// It is unsealed, and may be delivered if it is [within the boundaries](Snapshot::within_boundaries).
    Clear(Receipt),
    /// The same, for a report that must first lose the envelope that it quotes.
    Report(Receipt),
    /// Its head verifies. Check [the boundaries](Snapshot::within_boundaries), open the payload,
    /// and record. If the payload fails, ask [`Snapshot::unopenable`].
    Open(Opening<'a>),
    /// Fail the get and leave the message, or quarantine it if it is already removed.
    Keep(Refusal),
    /// Quarantine it, or only fail if this is a browse.
    Quarantine(Refusal),
}

impl Snapshot {
    /// Decides what a reader gets of `stored`, which starts where an envelope would. The
    /// reader has passed [`Snapshot::authorize`]. Nothing is recorded.
    pub fn judge<'a>(&'a self, call: &Call<'_>, stored: &'a [u8], arrival: Arrival) -> Verdict<'a> {
        let covered = call.rule.is_some();
        if call.by_mover() {
            return Verdict::AsStored(covered.then(|| Receipt::of(stored, "moved as stored")));
        }
        let sealed = stored.starts_with(&MAGIC);
        if !(covered || sealed && matches!(arrival, Arrival::DeadLetter | Arrival::OwnReply)) {
            return Verdict::AsStored(None);
        }
        let plaintext_allowed = call.rule.is_some_and(|rule| rule.plaintext_allowed);
        if !sealed && (plaintext_allowed || arrival == Arrival::Report) {
            let note = if plaintext_allowed { "not sealed" } else { "the broker's report" };
            return Verdict::Clear(Receipt { header: None, note, always: true });
        }
        let opening = self.open(stored).and_then(|opening| {
            if !(arrival == Arrival::OwnReply && opening.is_reply_for(call)) {
                opening.admit(call)?;
            }
            Ok(opening)
        });
        let moves = |rule: &Arc<Rule>| {
            arrival == Arrival::DeadLetter && !covered && rule.is_mover(&call.caller.identity)
        };
        match opening {
            Ok(opening) if opening.sealing_rule().is_some_and(moves) => Verdict::AsStored(None),
            Ok(opening) => Verdict::Open(opening),
            Err(refusal) => self.unopenable(call, refusal, arrival),
        }
    }

    /// What becomes of a message that did not open.
    pub fn unopenable<'a>(&self, call: &Call<'_>, why: Refusal, arrival: Arrival) -> Verdict<'a> {
        match (call.rule, arrival, why.kind) {
            (None, ..) => Verdict::AsStored(None),
            (_, Arrival::Report, _) => Verdict::Report(Receipt {
                header: None,
                note: "the broker's report, without the envelope that it quoted",
                always: true,
            }),
            (_, _, RefusalKind::Keys) => Verdict::Keep(why),
            _ => Verdict::Quarantine(why),
        }
    }

    /// Whether a message matches every boundary that names the reader, in the covering
    /// rule and in the rule that sealed it. If not, it is left for others.
    ///
    /// Give `None` for properties that cannot be read, which no boundary admits.
    pub fn within_boundaries(
        &self,
        call: &Call<'_>,
        opening: Option<&Opening<'_>>,
        properties: Option<&dyn Lookup>,
    ) -> bool {
        let sealing = opening.and_then(Opening::sealing_rule).map(|rule| &**rule);
        let rules = call.rule.into_iter().chain(sealing);
        rules
            .flat_map(|rule| rule.boundaries_for(&call.caller.identity))
            .all(|boundary| properties.is_some_and(|found| boundary.selector.matches(found)))
    }
}

impl Opening<'_> {
    /// Whether it was sealed for this reader's temporary destination. Anyone can make such a
    /// destination, and send it an envelope that they have come by.
    fn is_reply_for(&self, call: &Call<'_>) -> bool {
        self.head().is_ok_and(|Head { reply_to, reply_owner, .. }| {
            !reply_to.is_empty()
                && reply_to == call.destination
                && (reply_owner.is_empty() || reply_owner == call.caller.identity.user)
        })
    }

    /// Access follows the key, or moving a message to another queue would decrypt it.
    fn admit(&self, call: &Call<'_>) -> Result<(), Refusal> {
        let id = self.header().key;
        let rule = self.sealing_rule().ok_or_else(|| {
            unopenable(format_args!("the rule that owns key {id:?} is no longer in the policy"))
        })?;
        match rule.refusal(&call.caller.identity, call.verb) {
            None => Ok(()),
            Some(cause) => Err(unopenable(format_args!("sealed by rule {:?}: {cause}", rule.name))),
        }
    }
}

fn unopenable(cause: impl std::fmt::Display) -> Refusal {
    Refusal::unopenable(Cause::NotAllowed, cause)
}
