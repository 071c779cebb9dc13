//! What Java says about a call. `Call.java` writes it.

use std::sync::Arc;

use mqseal_interceptor::{Call, Caller, Snapshot};
use mqseal_openwire::short_text;
use mqseal_policy::{Identity, Rule, Verb};

pub(crate) const TOPIC: u8 = 1;
const SOURCE_IS_TOPIC: u8 = 2;
/// Its name is the broker's invention, and no pattern is meant for it.
pub(crate) const TEMPORARY: u8 = 4;
/// The broker carried the message here from another destination.
pub(crate) const CARRIED: u8 = 8;
pub(crate) const DEAD_LETTER: u8 = 16;
/// The reader owns the temporary destination.
pub(crate) const OWNER: u8 = 32;
/// The rule only gives the key, and the caller needs no authority.
pub(crate) const KEY_ONLY: u8 = 64;
/// A bytes message, which may be a carrier.
pub(crate) const BYTES: u8 = 128;

pub(crate) struct Request<'a> {
    flags: u8,
    verb: Verb,
    pub caller: Caller,
    pub destination: String,
    /// The destination whose rule applies if this one has none, or empty.
    source: String,
    /// The operation's own texts.
    fields: &'a [u8],
    pub properties: &'a [u8],
    pub content: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn parse(
        mut call: &[u8],
        fields: &'a [u8],
        properties: &'a [u8],
        content: &'a [u8],
    ) -> Option<Self> {
        let (flags, verb) = (*call.split_off_first()?, *call.split_off_first()?);
        let verb = *[Verb::Put, Verb::Get, Verb::Browse].get(usize::from(verb))?;
        let mut text = || short_text(&mut call);
        let (destination, source, user, origin) = (text()?, text()?, text()?, text()?);
        let identity =
            Identity { user, groups: std::iter::from_fn(text).collect(), may_be_cut: false };
        let caller = Caller { identity, origin, channel: false };
        Some(Self { flags, verb, caller, destination, source, fields, properties, content })
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The operation's text at `index`, if it is not null.
    pub fn field(&self, index: usize) -> Option<&'a str> {
        let mut rest = self.fields;
        let mut all = std::iter::from_fn(|| {
            let length = i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
            Some(usize::try_from(length).ok().and_then(|length| rest.split_off(..length)))
        });
        str::from_utf8(all.nth(index)??).ok()
    }

    /// The covering rule.
    pub fn rule<'v>(&self, snapshot: &'v Snapshot) -> Option<&'v Arc<Rule>> {
        let find = |name: &str, is_topic| match is_topic {
            _ if name.is_empty() => None,
            true => snapshot.policy().rule_for_topic(name),
            false => snapshot.policy().rule_for_queue(name),
        };
        let own = find(&self.destination, self.has(TOPIC)).filter(|_| !self.has(TEMPORARY));
        own.or_else(|| find(&self.source, self.has(SOURCE_IS_TOPIC)))
    }

    pub fn call<'v>(&'v self, rule: Option<&'v Arc<Rule>>) -> Call<'v> {
        let rule = rule.map(|rule| &**rule);
        Call { caller: &self.caller, verb: self.verb, destination: &self.destination, rule }
    }

    /// The content if it may be an envelope, and else nothing.
    pub fn stored(&self) -> &'a [u8] {
        if self.has(BYTES) { self.content } else { &[] }
    }
}
