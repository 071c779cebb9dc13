//! Which metrics there are. Their names and labels never change.

use jiff::Timestamp;
use mqseal_keys::{KeyInfo, State};
use mqseal_policy::Policy;

use super::format::Family;
use crate::commands::status::health::{Condition, Health};

/// These start at zero for every rule, since Prometheus sees no increase in a series's first sample.
const EXPECTED: [(&str, &[&str]); 4] = [
    ("put", &["ok", "refused", "failed"]),
    ("get", &["ok", "refused", "failed"]),
    ("browse", &["ok", "refused"]),
    ("quarantine", &["ok", "failed"]),
];

pub fn of(health: &Health) -> Vec<Family> {
    let mut build = Family::new("mqseal_build_info", &["version"], "The command's version.");
    build.add(&[env!("CARGO_PKG_VERSION")], 1);
    let mut conditions = Family::new(
        "mqseal_condition",
        &["condition"],
        "1 while somebody should act. `mqseal status --check` says how.",
    );
    Condition::ALL.iter().for_each(|&it| conditions.add(&[it.name()], health.has(it).into()));
    let mut families = vec![build, conditions];
    if let Ok(policy) = &health.policy {
        families.extend(counts(health, policy).into_iter().flatten());
        families.extend(waiting(health));
        families.extend(keys(health, policy));
    }
    families
}

/// A sum that lacked a file would look like a counter that was reset, so there is none.
fn counts(health: &Health, policy: &Policy) -> Option<[Family; 3]> {
    let totals = health.totals.as_ref()?;
    let mut messages = Family::new(
        "mqseal_messages_total",
        &["rule", "action", "outcome"],
        "What was done with messages, or tried.",
    );
    let mut quarantined = Family::new(
        "mqseal_quarantined_messages",
        &["queue"],
        "Messages on a quarantine queue, which rules may share.",
    );
    for rule in &policy.rules {
        for (action, outcomes) in EXPECTED {
            outcomes.iter().for_each(|outcome| messages.add(&[&rule.name, action, outcome], 0));
        }
        quarantined.add(&[&rule.quarantine], 0);
    }
    for (rule, action, outcome, count) in totals.counts().filter(|(.., count)| *count > 0) {
        messages.add(&[rule, action, outcome.name()], count);
    }
    totals.quarantined().for_each(|(queue, depth)| quarantined.add(&[queue], depth));
    let mut unrecorded =
        Family::new("mqseal_unrecorded_events_total", &[], "Events that the trail did not take.");
    unrecorded.add(&[], totals.unrecorded);
    Some([messages, unrecorded, quarantined])
}

fn waiting(health: &Health) -> [Family; 2] {
    let mut spooled = Family::new(
        "mqseal_spooled_messages",
        &[],
        "Messages that wait on disk for a quarantine queue to take them.",
    );
    spooled.add(&[], health.spool.values().sum::<usize>() as u64);
    let mut held_up = Family::new(
        "mqseal_waiting_for_key",
        &["rule", "destination"],
        "1 where a message waits for a key that is missing or disabled.",
    );
    health.held_up.iter().for_each(|(rule, destination)| held_up.add(&[rule, destination], 1));
    [spooled, held_up]
}

fn keys(health: &Health, policy: &Policy) -> [Family; 3] {
    let mut keys = Family::new("mqseal_keys", &["rule", "state"], "Keys in the keyring.");
    let mut ages = Family::new(
        "mqseal_key_age_seconds",
        &["rule", "key", "state"],
        "The time since a key was made, unless it is destroyed.",
    );
    let mut active = Family::new(
        "mqseal_active_key_age_seconds",
        &["rule"],
        "The time since the key was made that a rule of the policy seals with.",
    );
    let now = Timestamp::now();
    for key in health.keys.iter().flat_map(|keys| keys.keys()) {
        let KeyInfo { rule, tenant, state, .. } = key;
        let age = now.duration_since(key.created).as_secs().max(0) as u64;
        keys.add(&[rule, state.name()], 1);
        if *state != State::Destroyed {
            ages.add(&[rule, &key.id.short(), state.name()], age);
        }
        if *state == State::Active && policy.rule_for_key(rule, tenant.as_deref()).is_some() {
            active.add(&[rule], age);
        }
    }
    [keys, ages, active]
}
