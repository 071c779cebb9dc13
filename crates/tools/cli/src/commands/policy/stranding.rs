//! The changes of policy after which waiting messages would not open.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use mqseal_keys::{Inventory, KeyInfo, Keyring, State};
use mqseal_policy::Policy;
use mqseal_trail::{Action, Record, Records};

use crate::context::Refused;

/// The trail has a file for each day, so nothing this recent has been archived.
const RECENT: SignedDuration = SignedDuration::from_hours(24);

/// Refuses a `draft`, whose keyring is `keyring`, that would strand messages.
/// `live` is `None` if the live policy cannot be read.
pub fn refuse(live: Option<&Policy>, draft: &Policy, keyring: &Keyring) -> Result<(), Refused> {
    live.map_or(Ok(()), |live| refuse_other_keyring(live, keyring))?;
    let owns = |policy: &Policy, key: &KeyInfo| {
        policy.rule_for_key(&key.rule, key.tenant.as_deref()).is_some()
    };
    let orphans: Vec<_> = live_keys(keyring.inventory())
        .filter(|key| live.is_none_or(|live| owns(live, key)) && !owns(draft, key))
        .collect();
    if orphans.is_empty() || are_unused(&orphans, live.unwrap_or(draft)) {
        return Ok(());
    }
    let rules: BTreeSet<_> = orphans.iter().map(|key| format!("{:?}", key.rule)).collect();
    Err(Refused(format!(
        "this removes, renames or changes the tenant of rule {}, so any message that it sealed \
         and that still waits would open for nobody; keep the rule's `name` and `tenant`, \
         or let its queues drain on every host and pass --force",
        Vec::from_iter(rules).join(", "),
    )))
}

fn refuse_other_keyring(live: &Policy, keyring: &Keyring) -> Result<(), Refused> {
    let Ok(old) = Inventory::read(&live.keys.keyring) else { return Ok(()) };
    let (path, live_path) = (keyring.path().display(), live.keys.keyring.display());
    if old.id() != keyring.id() && !old.keys().is_empty() {
        return Err(Refused(format!(
            "{path} is no copy of the live keyring {live_path}, so no waiting message would \
             open; keep `keyring` as it is, or drain the queues, pass --force and restart the \
             brokers"
        )));
    }
    let lacking = live_keys(&old).find(|key| keyring.inventory().find(&key.id).is_none());
    match lacking.filter(|_| live.keys.keyring != keyring.path()) {
        Some(key) => Err(Refused(format!(
            "{path} lacks key {} of the live keyring {live_path}, so what that key sealed would \
             not open; bring it with `mqseal --policy DRAFT key merge`, or pass --force",
            key.id.short(),
        ))),
        None => Ok(()),
    }
}

fn live_keys(keys: &Inventory) -> impl Iterator<Item = &KeyInfo> {
    keys.keys().iter().filter(|key| key.state != State::Destroyed)
}

/// Whether the keys are new and the trail shows that only admin commands have ever run, as
/// when a first policy is still being written. This command cannot look at the queues.
fn are_unused(keys: &[&KeyInfo], policy: &Policy) -> bool {
    let by_a_command = |record: Record| {
        record.is_bookkeeping()
            || [Action::Policy, Action::Key].iter().any(|action| record.action == action.name())
    };
    let mut records = Records::open(&policy.audit.dir, None);
    keys.iter().all(|key| Timestamp::now().duration_since(key.created) < RECENT)
        && records.all(by_a_command)
        && records.unread().is_empty()
}
