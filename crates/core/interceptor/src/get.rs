//! The way out: who gets what of a stored message. `docs/policy.md` has the table.

use std::sync::Arc;

use mqseal_envelope::{Dialect, Head, Header, MAGIC};
use mqseal_policy::Rule;
use mqseal_property::Lookup;

use crate::delivery::Content;
use crate::record::Receipt;
use crate::{
    Cause, Custody, Delivery, Destination, Opening, Refusal, RefusalKind, Session, Withheld,
};

/// A stored message, as its broker has it.
pub trait Incoming {
    /// The envelopes whose opaque fields this broker can read.
    const DIALECT: Dialect;

    /// Its data from where an envelope would start, or nothing if it cannot be one.
    fn body(&self) -> &[u8];

    /// The broker's own id for it, as the trail is to show it.
    fn id(&self) -> String {
        String::new()
    }

    /// Its properties for a boundary to read, or `None` if they cannot be read. `opened` is its
    /// envelope's header and head, which this broker sealed.
    fn properties(&self, opened: Option<(&Header, &Head<'_>)>) -> Option<Box<dyn Lookup + '_>>;

    /// Whether it is a report that the broker made, which may quote part of an envelope.
    fn is_report(&self) -> bool {
        false
    }

    /// Where its replies are to go.
    fn reply_to(&self) -> Option<&Destination> {
        None
    }
}

/// How a message came to be where it is read. It does not matter on a covered destination.
#[derive(Clone, Copy, Default)]
pub enum Arrival<'a> {
    /// It was put there.
    #[default]
    Direct,
    /// It is on a dead-letter queue whose readers expect to see their own messages.
    DeadLetter,
    /// The broker brought it from this destination, perhaps by way of others.
    Forwarded(&'a Destination),
    /// It is one of a subscription's messages, each under a rule of its own or none.
    Published(Option<&'a Arc<Rule>>),
    /// It may be the broker's copy of a message on a covered queue.
    Copied,
}

/// One message's get.
struct Reading<'a> {
    session: &'a Session,
    body: &'a [u8],
    arrival: Arrival<'a>,
    /// The rule that this message is read under.
    rule: Option<&'a Arc<Rule>>,
    /// The reader owns the temporary destination that it is on.
    is_own_reply: bool,
}

/// Why a message is not delivered, before it is known what can be done with it.
pub(crate) enum Obstacle {
    /// It is not for this reader, and may be for others.
    Hidden(&'static str),
    Refused(Refusal),
}

impl Session {
    /// Decides what the reader gets of a stored message. Nothing is recorded, and no payload is
    /// given out, before the [`Delivery`] is released.
    pub fn get<'a, M: Incoming>(
        &'a self,
        message: &'a M,
        arrival: Arrival<'a>,
        custody: Custody,
    ) -> Result<Delivery<'a>, Withheld> {
        let (body, rule) = (message.body(), self.rule.as_ref());
        let mut reading = Reading { session: self, body, arrival, rule, is_own_reply: false };
        let source = match arrival {
            _ if self.rule.is_some() => None,
            _ if self.destination.is_temporary => self.binding().map(|binding| binding.source),
            Arrival::Forwarded(source) => Some(source.clone()),
            _ => None,
        };
        let judged =
            reading.find_rule(source.as_ref()).and_then(|()| reading.judge(message, custody));
        let (content, receipt) = judged
            .map_err(|why| self.withhold(why, reading.rule, custody))
            .inspect_err(|withheld| self.note_withheld(withheld, body))?;
        let receipt = receipt.map(|receipt| receipt.with_id(message.id()));
        let reply_to = message.reply_to().filter(|it| it.is_temporary);
        let request = reply_to.map(|to| (to, source.unwrap_or_else(|| self.destination.clone())));
        Ok(Delivery { session: self, body, content, receipt, rule: reading.rule, custody, request })
    }
}

impl<'a> Reading<'a> {
    /// Finds the rule for a message on an uncovered destination, and holds the reader to it.
    fn find_rule(&mut self, source: Option<&Destination>) -> Result<(), Obstacle> {
        let session = self.session;
        let (snapshot, is_temporary) = (&*session.snapshot, session.destination.is_temporary);
        let permits = |rule: &Arc<Rule>| snapshot.permits(&session.call_under(Some(rule)));
        session.barred.clone().map_or(Ok(()), Err)?;
        let is_quarantine =
            || !snapshot.policy().quarantine_rules(&session.destination.name).is_empty();
        match self.arrival {
            _ if self.rule.is_some() => {}
            Arrival::Published(rule) => {
                self.rule = rule;
                let hidden =
                    |_| Obstacle::Hidden("it is under a rule that does not allow the reader");
                rule.map(permits).transpose().map_err(hidden)?;
            }
            Arrival::Copied if self.body.starts_with(&MAGIC) => {
                // One that does not open is read under any of the reader's rules, so that it stays.
                let rules = match snapshot.open(self.body) {
                    Ok(opening) => opening.sealing_rule().map_or(&[][..], std::slice::from_ref),
                    Err(_) => &snapshot.policy().rules,
                };
                self.rule = rules.iter().find(|rule| permits(rule).is_ok());
            }
            _ if is_temporary || source.is_some() && !is_quarantine() => {
                self.is_own_reply = is_temporary && session.is_owner();
                self.rule = source.and_then(|source| source.rule(snapshot.policy()));
                if self.is_own_reply {
                    return Ok(());
                }
                // The broker may have forwarded it more than once, and names only one place.
                self.rule = self.rule.map_or_else(|| self.sealing_rule(), |rule| Ok(Some(rule)))?;
                self.rule.map(permits).transpose()?;
                // Anyone may consume there, and whoever may send a request has a say in its rule.
                if is_temporary && self.rule.is_some() && !self.is_by_mover() {
                    let cause =
                        "only the user who made a temporary destination reads its sealed replies";
                    return Err(Refusal::new(RefusalKind::NotAllowed, cause).into());
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The rule that owns the message's key. It fails only for a key that may yet arrive.
    fn sealing_rule(&self) -> Result<Option<&'a Arc<Rule>>, Refusal> {
        match self.body.starts_with(&MAGIC).then(|| self.session.snapshot.open(self.body)) {
            Some(Ok(opening)) => Ok(opening.sealing_rule()),
            Some(Err(why)) if why.kind == RefusalKind::Keys => Err(why),
            _ => Ok(None),
        }
    }

    fn is_by_mover(&self) -> bool {
        match self.session.rule {
            Some(_) => self.session.is_mover(),
            None => self.session.call_under(self.rule.map(Arc::as_ref)).by_mover(),
        }
    }

    fn judge<M: Incoming>(
        &self,
        message: &M,
        custody: Custody,
    ) -> Result<(Content<'a>, Option<Receipt>), Obstacle> {
        let (is_envelope, is_report) = (self.body.starts_with(&MAGIC), message.is_report());
        let may_open = self.is_own_reply || matches!(self.arrival, Arrival::DeadLetter);
        // A mover's message is still sealed, so one that is removed need not go to quarantine.
        if self.rule.is_some() && !(custody == Custody::Removed && self.is_by_mover()) {
            self.session.snapshot.ready()?;
        }
        if self.is_by_mover() {
            return Ok((
                Content::AsStored,
                self.rule.map(|_| Receipt::of(self.body, "moved as stored")),
            ));
        } else if self.rule.is_none() && !(is_envelope && may_open) {
            return Ok((Content::AsStored, None));
        }
        let unsealed = |content, note| {
            self.check_boundaries(message, None)?;
            Ok((content, Some(Receipt { note, always: true, ..Receipt::default() })))
        };
        if !is_envelope && self.rule.is_some_and(|rule| rule.plaintext_allowed) {
            return unsealed(Content::AsStored, "not sealed");
        } else if !is_envelope && is_report {
            return unsealed(Content::AsStored, "the broker's report");
        }
        // Where a damaged message is still delivered, that must be known before anything else is.
        let opening = self.open(self.rule.is_none() || is_report);
        let moves = |rule: &Arc<Rule>| rule.is_mover(&self.session.caller.identity);
        match (opening, self.rule) {
            (Ok(opening), None)
                if !self.is_own_reply && opening.sealing_rule().is_some_and(moves) =>
            {
                Ok((Content::AsStored, None))
            }
            (Ok(opening), _) => {
                self.check_boundaries(message, Some(&opening))?;
                let receipt = opening.receipt();
                Ok((Content::Opened(opening), Some(receipt)))
            }
            (Err(why), _) if why.code == Cause::KeyDisabled && self.would_be_opened() => {
                Err(why.into())
            }
            (Err(_), None) => Ok((Content::AsStored, None)),
            (Err(_), Some(_)) if is_report => unsealed(
                Content::WithoutEnvelope,
                "the broker's report, without the envelope that it quoted",
            ),
            (Err(why), Some(_)) => Err(why.into()),
        }
    }

    /// Whether the reader would get plaintext if the message's key were enabled.
    fn would_be_opened(&self) -> bool {
        let Session { snapshot, caller, verb, .. } = self.session;
        let who = &caller.identity;
        let reads = |rule: &Arc<Rule>| rule.refusal(who, *verb).is_none() && !rule.is_mover(who);
        self.rule.is_some()
            || self.is_own_reply
            || snapshot.rule_named_by(self.body).is_some_and(reads)
    }

    /// Access follows the key, or moving a message to another queue would decrypt it.
    fn open(&self, verifies_payload: bool) -> Result<Opening<'a>, Refusal> {
        let Session { snapshot, caller, verb, .. } = self.session;
        let opening = snapshot.open(self.body)?;
        if !(self.is_own_reply && self.is_sealed_for_reader(&opening.head()?)) {
            let id = opening.header().key;
            let cause = match opening.sealing_rule() {
                None => Some(format!("the rule that owns key {id:?} is no longer in the policy")),
                // The session has checked its own rule already.
                Some(rule)
                    if self.session.rule.as_ref().is_some_and(|own| Arc::ptr_eq(own, rule)) =>
                {
                    None
                }
                Some(rule) => (rule.refusal(&caller.identity, *verb))
                    .map(|cause| format!("sealed by rule {:?}: {cause}", rule.name)),
            };
            cause.map_or(Ok(()), |cause| Err(Refusal::unopenable(Cause::NotAllowed, cause)))?;
        }
        if verifies_payload {
            opening.head().and(opening.payload())?;
        }
        Ok(opening)
    }

    /// Anyone can make a temporary destination, and send it an envelope that they have come by.
    fn is_sealed_for_reader(&self, head: &Head<'_>) -> bool {
        let Session { destination, caller, .. } = self.session;
        !head.reply_to.is_empty()
            && head.reply_to == destination.name
            && (head.reply_owner.is_empty() || head.reply_owner == caller.identity.user)
    }

    /// A message must match every boundary that names the reader, in the rule that it is read
    /// under and in the rule that sealed it. Properties that cannot be read match none.
    fn check_boundaries<M: Incoming>(
        &self,
        message: &M,
        opening: Option<&Opening<'_>>,
    ) -> Result<(), Obstacle> {
        if !self.session.is_bounded() {
            return Ok(());
        }
        let opened = opening.map(|it| it.head().map(|head| (it.header(), head))).transpose()?;
        let properties: Option<Box<dyn Lookup>> = match &opened {
            None => message.properties(None),
            Some((header, head)) if head.dialect == M::DIALECT => {
                message.properties(Some((header, head)))
            }
            Some((header, head))
                if head.dialect == Dialect::Generic && !header.clear_properties =>
            {
                Some(Box::new(head.properties.to_vec()))
            }
            // Another broker's properties are in a form of its own, or were left behind there.
            Some(_) => None,
        };
        let rules = self.rule.into_iter().chain(opening.and_then(Opening::sealing_rule));
        let mut boundaries =
            rules.flat_map(|rule| rule.boundaries_for(&self.session.caller.identity));
        match boundaries.all(|it| properties.as_deref().is_some_and(|all| it.selector.matches(all)))
        {
            true => Ok(()),
            false => Err(Obstacle::Hidden("it is outside the reader's boundary")),
        }
    }
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}
