//! What waits on each of a broker's destinations.

use std::collections::{BTreeMap, HashMap};

use indicatif::{ProgressBar, ProgressStyle};
use mqseal_envelope::KeyId;
use mqseal_interceptor::Destination;
use mqseal_policy::{Policy, Rule};

use crate::brokers::{QueueAccess, Stored};
use crate::context::printable;

pub struct Backlog {
    pub destination: Destination,
    pub clear: u64,
    /// The clear messages that were first sent elsewhere, by where.
    sources: HashMap<Destination, u64>,
    pub unreadable: u64,
    pub keys: BTreeMap<[u8; 32], u64>,
}

impl Backlog {
    /// Reads these destinations. One with no rule matters too: dead letters and quarantined
    /// messages keep their envelopes.
    pub fn of(
        broker: &mut dyn QueueAccess,
        mut destinations: Vec<Destination>,
    ) -> anyhow::Result<Vec<Self>> {
        destinations.sort_by(|a, b| (&a.name, a.is_topic).cmp(&(&b.name, b.is_topic)));
        let read = |destination: Destination| {
            let (mut clear, mut unreadable, mut keys) = (0, 0, BTreeMap::new());
            let mut sources = HashMap::new();
            let bar = progress(&destination.name, None);
            broker.browse(&destination, &mut |message| {
                bar.inc(1);
                message.source.into_iter().for_each(|it| *sources.entry(it).or_default() += 1);
                match message.stored {
                    Stored::Clear => clear += 1,
                    Stored::Unreadable => unreadable += 1,
                    Stored::Sealed(key) => *keys.entry(key.0).or_default() += 1,
                }
            })?;
            bar.finish_and_clear();
            Ok(Self { destination, clear, sources, unreadable, keys })
        };
        destinations.into_iter().map(read).collect()
    }

    pub fn sealed(&self) -> u64 {
        self.unreadable + self.keys.values().sum::<u64>()
    }

    pub fn under(&self, is_meant: impl Fn(&KeyId) -> bool) -> u64 {
        self.keys.iter().filter(|(key, _)| is_meant(&KeyId(**key))).map(|(_, count)| count).sum()
    }

    pub fn rule<'a>(&self, policy: &'a Policy) -> Option<&'a Rule> {
        let Destination { name, is_topic, .. } = &self.destination;
        let dynamic = || policy.find_with_dynamic(name).filter(|_| !is_topic).map(|it| it.rule);
        self.destination.rule(policy).or_else(dynamic).map(AsRef::as_ref)
    }

    /// How many of its clear messages come under a rule that `is_meant`: its own, or else that of
    /// where each was first sent.
    pub fn clear_under(&self, policy: &Policy, is_meant: impl Fn(&Rule) -> bool) -> u64 {
        if let Some(rule) = self.rule(policy) {
            return if is_meant(rule) { self.clear } else { 0 };
        }
        let is_under =
            |source: &Destination| source.rule(policy).is_some_and(|rule| is_meant(rule));
        self.sources.iter().filter(|(source, _)| is_under(source)).map(|(_, count)| count).sum()
    }

    pub fn name(&self) -> String {
        let Destination { name, is_topic, .. } = &self.destination;
        format!("{name}{}", if *is_topic { " (topic)" } else { "" })
    }
}

/// A line on a terminal that counts messages.
pub fn progress(name: &str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {pos} of {len}, {eta} left"),
        None => (ProgressBar::no_length(), "{msg}: {pos} messages"),
    };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_message(printable(name))
}
