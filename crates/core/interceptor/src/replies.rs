//! Temporary destinations: who made each, and which rule seals the replies that are sent to it.
//!
//! A broker may let anyone remove one, make it again under the same name, and consume from it. So
//! one that a covered request has named stays its first owner's, and sealed, after it has gone.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mqseal_policy::{Rule, Verb};

use crate::{Call, Caller, Destination, Session, Snapshot};

/// How many are remembered after they have gone.
const REMEMBERED: usize = 20_000;

/// One broker's register of its temporary destinations.
#[derive(Default)]
pub struct Replies(Mutex<Register>);

#[derive(Default)]
struct Register {
    makers: HashMap<Destination, Maker>,
    /// Each with its place in `gone`, if it has gone.
    bindings: HashMap<Destination, (Binding, Option<u64>)>,
    gone: BTreeMap<u64, Destination>,
}

#[derive(Clone)]
struct Maker {
    caller: Arc<Caller>,
    /// The client says so itself, so this never stands in for a check of the policy.
    is_bridge: bool,
}

/// Whose replies a temporary destination gets, and under whose rule.
#[derive(Clone)]
pub(crate) struct Binding {
    /// Where the request went.
    pub source: Destination,
    /// A request can cross a bridge ahead of the news of who made its reply destination.
    owner: Option<Maker>,
    /// The owner is a mover, such as a bridge, which cannot say whose it is on the far broker.
    is_moved: bool,
}

impl Register {
    /// Counts a binding among those that have gone, of which the oldest is forgotten.
    fn forget_in_time(&mut self, name: &Destination) {
        let Self { bindings, gone, .. } = self;
        if let Some((_, place @ None)) = bindings.get_mut(name) {
            let next = gone.last_key_value().map_or(0, |(last, _)| last + 1);
            gone.insert(*place.insert(next), name.clone());
        }
        if gone.len() > REMEMBERED {
            gone.pop_first().map(|(_, oldest)| bindings.remove(&oldest));
        }
    }
}

impl Binding {
    fn new(snapshot: &Snapshot, source: Destination, owner: Option<Maker>) -> Self {
        let is_moved = owner.as_ref().is_some_and(|it| it.reading(snapshot, &source).by_mover());
        Self { source, owner, is_moved }
    }

    /// The user whom a reply is sealed for, or nothing.
    pub fn addressee(&self) -> &str {
        self.owner.as_ref().filter(|_| !self.is_moved).map_or("", Maker::user)
    }
}

impl Maker {
    fn user(&self) -> &str {
        &self.caller.identity.user
    }

    fn reading<'a>(&'a self, snapshot: &'a Snapshot, source: &'a Destination) -> Call<'a> {
        let rule = source.rule(snapshot.policy()).map(Arc::as_ref);
        Call { caller: &self.caller, verb: Verb::Get, destination: &source.name, rule }
    }
}

impl Session {
    /// Says that this session's caller has made its temporary destination.
    pub fn add_temporary(&self, is_bridge: bool) {
        let Some(mut register) = self.register() else { return };
        let (name, maker) = (&self.destination, Maker { caller: self.caller.clone(), is_bridge });
        if register.makers.contains_key(name) {
            return;
        }
        register.makers.insert(name.clone(), maker.clone());
        let Some((mut earlier, place)) = register.bindings.remove(name) else { return };
        place.map(|place| register.gone.remove(&place));
        // When a client fails over, it changes places with a bridge that stands in for it.
        let may_read =
            self.snapshot.permits(&maker.reading(&self.snapshot, &earlier.source)).is_ok();
        if earlier.owner.as_ref().is_none_or(|owner| owner.is_bridge) || is_bridge && may_read {
            earlier = Binding::new(&self.snapshot, earlier.source, Some(maker));
        }
        register.bindings.insert(name.clone(), (earlier, None));
    }

    /// Says that this session's temporary destination has gone.
    pub fn remove_temporary(&self) {
        let Some(mut register) = self.register() else { return };
        register.makers.remove(&self.destination);
        register.forget_in_time(&self.destination);
    }

    /// Whether its destination is a temporary one that a covered request has named.
    pub fn awaits_sealed_replies(&self) -> bool {
        self.binding().is_some()
    }

    /// The rule that seals what is sent to another destination, which may be a temporary one.
    pub fn rule_for(&self, destination: &Destination) -> Option<&Arc<Rule>> {
        let register = destination.is_temporary.then(|| self.register()).flatten();
        let bound = register.as_ref().and_then(|register| register.bindings.get(destination));
        bound.map_or(destination, |(binding, _)| &binding.source).rule(self.snapshot.policy())
    }

    /// Has what is sent to `reply_to` sealed under the rule of `source`. Only the owner changes an
    /// earlier choice, and only by sending a request.
    pub(crate) fn bind_replies(&self, reply_to: &Destination, source: &Destination) {
        let is_wanted = reply_to.is_temporary && source.rule(self.snapshot.policy()).is_some();
        let Some(mut register) = is_wanted.then(|| self.register()).flatten() else { return };
        let maker = register.makers.get(reply_to).cloned();
        let may = register.bindings.get(reply_to).is_none_or(|(earlier, _)| {
            let is_caller = |it: &Option<Maker>| {
                it.as_ref().is_some_and(|it| it.user() == self.caller.identity.user)
            };
            self.verb == Verb::Put
                && is_caller(&maker)
                && is_caller(&earlier.owner)
                && earlier.source != *source
        });
        if may {
            let is_awaited = maker.is_none();
            let binding = Binding::new(&self.snapshot, source.clone(), maker);
            register.bindings.insert(reply_to.clone(), (binding, None));
            if is_awaited {
                register.forget_in_time(reply_to);
            }
        }
    }

    pub(crate) fn binding(&self) -> Option<Binding> {
        let register = self.destination.is_temporary.then(|| self.register()).flatten()?;
        register.bindings.get(&self.destination).map(|(binding, _)| binding.clone())
    }

    /// Whether the caller owns this session's temporary destination.
    pub(crate) fn is_owner(&self) -> bool {
        self.register().is_some_and(|register| {
            let bound =
                register.bindings.get(&self.destination).and_then(|(it, _)| it.owner.as_ref());
            let owner = bound.or_else(|| register.makers.get(&self.destination));
            owner.is_some_and(|owner| owner.user() == self.caller.identity.user)
        })
    }

    fn register(&self) -> Option<MutexGuard<'_, Register>> {
        Some(self.replies.as_ref()?.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
