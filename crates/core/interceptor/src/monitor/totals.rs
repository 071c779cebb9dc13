//! What is counted.

use std::borrow::Cow;
use std::collections::BTreeMap;

use mqseal_trail::Outcome;
use serde::{Deserialize, Serialize};

const OUTCOMES: [Outcome; 3] = [Outcome::Ok, Outcome::Refused, Outcome::Failed];

/// The counts of one process, one file, or a whole audit folder.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Totals {
    /// By rule and action, in the order of [`OUTCOMES`].
    rules: BTreeMap<String, BTreeMap<Cow<'static, str>, [u64; 3]>>,
    /// How many of those the trail did not take.
    pub unrecorded: u64,
    /// By quarantine queue and broker. The broker is empty where an adapter did not name it.
    quarantine: BTreeMap<String, BTreeMap<String, Depth>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Depth {
    /// Those counted in, less those counted out.
    net: i64,
    seen: Seen,
}

/// A look at the real queue. Of several, the one with the highest serial number holds.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Seen {
    serial: u64,
    /// What the real depth was above the sum of every file's `net`.
    excess: i64,
}

impl Totals {
    /// Each rule, action and outcome, with its count.
    pub fn counts(&self) -> impl Iterator<Item = (&str, &str, Outcome, u64)> {
        self.rules.iter().flat_map(|(rule, actions)| {
            actions.iter().flat_map(move |(action, counts)| {
                let counts = OUTCOMES.into_iter().zip(*counts);
                counts.map(move |(outcome, count)| (&**rule, &**action, outcome, count))
            })
        })
    }

    /// Each quarantine queue that has been heard of, with the messages on it on all brokers.
    pub fn quarantined(&self) -> impl Iterator<Item = (&str, u64)> {
        self.quarantine.iter().map(|(queue, brokers)| {
            let depth = brokers.values().map(Depth::now).fold(0, i64::saturating_add);
            (&**queue, depth.max(0) as u64)
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.unrecorded == 0 && self.quarantine.is_empty()
    }

    /// Allocates only for a rule's first count.
    pub(super) fn count(&mut self, rule: &str, action: &'static str, outcome: Outcome, more: u64) {
        let actions = match self.rules.get_mut(rule) {
            Some(actions) => actions,
            None => self.rules.entry(rule.into()).or_default(),
        };
        let place = OUTCOMES.iter().position(|it| *it == outcome).unwrap_or(0);
        let count = &mut actions.entry(action.into()).or_default()[place];
        *count = count.saturating_add(more);
    }

    pub(super) fn count_quarantined(&mut self, broker: &str, queue: &str, more: i64) {
        let depth = self.depth(broker, queue);
        depth.net = depth.net.saturating_add(more);
    }

    /// What to add to these, a whole folder's totals, to give a queue its real depth. Whatever no
    /// broker was named for is taken to have been this broker's.
    pub(super) fn correction(mut self, broker: &str, queue: &str, real: u64) -> Self {
        let mut correction = Self::default();
        let real = i64::try_from(real).unwrap_or(i64::MAX);
        for (broker, real) in BTreeMap::from_iter([("", 0), (broker, real)]) {
            let counted = *self.depth(broker, queue);
            if counted.now() != real {
                correction.depth(broker, queue).seen = Seen {
                    serial: counted.seen.serial.saturating_add(1),
                    excess: real.saturating_sub(counted.net),
                };
            }
        }
        correction
    }

    pub(super) fn add(&mut self, other: &Self) {
        for (rule, actions) in &other.rules {
            let own = self.rules.entry(rule.clone()).or_default();
            for (action, counts) in actions {
                let own = own.entry(action.clone()).or_default().iter_mut();
                own.zip(counts).for_each(|(own, more)| *own = own.saturating_add(*more));
            }
        }
        self.unrecorded = self.unrecorded.saturating_add(other.unrecorded);
        for (queue, brokers) in &other.quarantine {
            for (broker, depth) in brokers {
                let own = self.depth(broker, queue);
                (own.net, own.seen) = (own.net.saturating_add(depth.net), own.seen.max(depth.seen));
            }
        }
    }

    fn depth(&mut self, broker: &str, queue: &str) -> &mut Depth {
        self.quarantine.entry(queue.into()).or_default().entry(broker.into()).or_default()
    }
}

impl Depth {
    fn now(&self) -> i64 {
        self.net.saturating_add(self.seen.excess)
    }
}
