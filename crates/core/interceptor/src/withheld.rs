//! What becomes of a message that its reader does not get.

use std::sync::Arc;

use mqseal_policy::{Rule, Verb};

use crate::get::Obstacle;
use crate::{Cause, Refusal, RefusalKind, Session};

/// What the broker can still do with a message when it asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Custody {
    /// It is on its queue, and can stay there.
    Queued,
    /// The broker has removed it already.
    Removed,
    /// It is this subscriber's own copy of a publication.
    Subscription {
        /// The broker keeps a copy that is not delivered.
        is_durable: bool,
        /// The subscriber named the topic, and did not reach it by a wildcard.
        is_by_name: bool,
    },
}

/// What the adapter must do with a message that is withheld.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Leave it for other readers, and try the next.
    Skip,
    /// Leave it, and fail the get.
    Fail,
    /// Hand it to [`Session::quarantine`].
    Quarantine,
    /// Drop it: it is a copy for a subscriber who was never to have it.
    Discard,
}

/// A message that is not delivered.
#[derive(Clone)]
pub struct Withheld {
    /// What to do with it.
    pub fate: Fate,
    /// Why.
    pub why: Refusal,
    /// The rule that it was read under.
    pub rule: Option<Arc<Rule>>,
}

impl Session {
    /// Records that a get failed, or that a copy was dropped, and gives the reason back.
    pub fn refuse_get(&self, withheld: Withheld) -> Refusal {
        self.snapshot.refuse(&self.call_under(withheld.rule.as_deref()), withheld.why)
    }

    /// For a message that the adapter itself cannot deliver, before or without a [`Session::get`].
    pub fn withhold_own(&self, why: Refusal, custody: Custody) -> Withheld {
        self.withhold(why.into(), self.rule.as_ref(), custody)
    }

    pub(crate) fn withhold(
        &self,
        obstacle: Obstacle,
        rule: Option<&Arc<Rule>>,
        custody: Custody,
    ) -> Withheld {
        let (is_hidden, why) = match obstacle {
            Obstacle::Hidden(cause) => (true, Refusal::unopenable(Cause::NotAllowed, cause)),
            Obstacle::Refused(why) => (false, why),
        };
        let browses = self.verb == Verb::Browse;
        let fate = match (custody, why.kind) {
            (Custody::Removed, _) if browses => Fate::Fail,
            (Custody::Removed, _) => Fate::Quarantine,
            _ if is_hidden => Fate::Skip,
            _ if browses => Fate::Fail,
            (_, RefusalKind::Unopenable) => Fate::Quarantine,
            (Custody::Queued, _) => Fate::Fail,
            // A subscriber who has lost access keeps the backlog. One who did not name a covered
            // topic may never have had access, and the copy is nobody else's.
            (Custody::Subscription { is_durable, is_by_name }, RefusalKind::NotAllowed) => {
                if is_durable && is_by_name && self.rule.is_some() {
                    Fate::Fail
                } else {
                    Fate::Discard
                }
            }
            (Custody::Subscription { is_durable: false, .. }, _) if rule.is_some() => {
                Fate::Quarantine
            }
            (Custody::Subscription { .. }, _) => Fate::Fail,
        };
        Withheld { fate, why, rule: rule.cloned() }
    }
}
