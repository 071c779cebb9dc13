//! Which message a get or browse is for.

use std::collections::HashMap;

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_mqformat::options::{BROWSE, UNDER_CURSOR};
use mqseal_mqi::Reason;
use mqseal_selector::Selector;

use crate::store::{Access, Change, Entry, Hold, Key, StoredQueue};

const IN_GROUP: i32 = mq::MQMF_MSG_IN_GROUP | mq::MQMF_LAST_MSG_IN_GROUP;

/// What a handle remembers of its queue.
#[derive(Default)]
pub(super) struct Position {
    pub cursor: Option<Key>,
    pub locked: Option<Key>,
    /// Marked messages, each with its backout count: a get that is backed out clears a mark.
    pub marks: HashMap<Key, i32>,
    /// For gets and for browses: the group being read in logical order, and the last number.
    pub groups: [Option<([u8; 24], i32)>; 2],
    /// Of the last get: whether its message was persistent, and whether it was in a unit of work.
    pub last_get: (bool, bool),
    /// Whether the last browse was in logical order.
    pub in_order: Option<bool>,
    /// With and without regard to marks: no message before this key was wanted when the queue
    /// had had that many arrivals. It spares each get a walk past the same messages.
    pub passed: [(Key, usize); 2],
}

/// One get's criteria.
pub(super) struct Search<'a> {
    pub queue: &'a StoredQueue,
    pub selector: Option<&'a Selector>,
    pub md: &'a MQMD,
    pub gmo: &'a MQGMO,
    /// The handle heeds the marks of co-operating handles.
    pub co_operates: bool,
}

impl Position {
    pub fn unlock(&mut self, store: &mut Access<'_>, queue: &str) -> Result<(), Reason> {
        let Some(key) = self.locked.take() else { return Ok(()) };
        store.change(Change::Lock { queue: queue.into(), key, owner: None })
    }

    /// Notes that a message was read, for logical order.
    pub fn follow_group(&mut self, md: &MQMD, browsing: bool) {
        let goes_on = md.MsgFlags & IN_GROUP == mq::MQMF_MSG_IN_GROUP;
        self.groups[usize::from(browsing)] = goes_on.then_some((md.GroupId, md.MsgSeqNumber));
    }
}

impl Search<'_> {
    /// The message's key, or its segments' keys in order.
    pub fn run(&self, position: &mut Position) -> Result<Vec<Key>, Reason> {
        let entries = &self.queue.entries;
        if self.has(UNDER_CURSOR) {
            let found = position.cursor.and_then(|key| entries.get_key_value(&key));
            let found = found.filter(|(key, entry)| is_available(position, key, entry));
            let keys = found.and_then(|(key, entry)| self.whole(*key, entry));
            return keys.ok_or(mq::MQRC_NO_MSG_UNDER_CURSOR);
        }
        let group = position.groups[usize::from(self.has(BROWSE))];
        let group = group.filter(|_| self.has(mq::MQGMO_LOGICAL_ORDER));
        group.map_or(Ok(()), |group| self.check_next(position, group))?;
        let start = match position.cursor {
            Some(cursor) if self.has(mq::MQGMO_BROWSE_NEXT) && group.is_none() => cursor.next(),
            _ => Key::default(),
        };
        let unmarked = self.has(mq::MQGMO_UNMARKED_BROWSE_MSG);
        let offered = |position: &Position, key: &Key, entry: &Entry| {
            is_available(position, key, entry)
                && !(unmarked && position.marks.get(key) == Some(&entry.backouts))
                && !(unmarked && self.co_operates && entry.marked)
                && self.selector.is_none_or(|it| entry.message.matches(&entry.descriptor(), it))
        };
        let range = if self.matching(mq::MQMO_MATCH_MSG_TOKEN) && self.gmo.MsgToken != [0; 16] {
            let key = Key::of_token(self.gmo.MsgToken);
            entries.range(key.max(start).min(key.next())..key.next())
        } else {
            let (passed, arrived) = position.passed[usize::from(unmarked)];
            let from = self.queue.earliest_since(arrived).map_or(passed, |key| key.min(passed));
            let first = entries.range(from..).find(|(key, entry)| offered(position, key, entry));
            let last = entries.last_key_value().map(|(key, _)| key.next());
            let first = first.map(|(key, _)| *key).or(last).unwrap_or(from);
            position.passed[usize::from(unmarked)] = (first, self.queue.arrived);
            entries.range(first.max(start)..)
        };
        let mut wanted = range.filter(|(key, entry)| {
            self.is_wanted(&entry.message.md, group) && offered(position, key, entry)
        });
        wanted.find_map(|(key, entry)| self.whole(*key, entry)).ok_or(mq::MQRC_NO_MSG_AVAILABLE)
    }

    /// Inside a group, the match options may only describe the message that is next.
    fn check_next(&self, position: &Position, (id, last): ([u8; 24], i32)) -> Result<(), Reason> {
        let place = MQMD { GroupId: id, MsgSeqNumber: last + 1, Offset: 0, ..*self.md };
        let next = self.queue.entries.iter().filter(|(key, entry)| {
            let md = &entry.message.md;
            (md.GroupId, md.MsgSeqNumber) == (id, last + 1) && is_available(position, key, entry)
        });
        let by_token = self.matching(mq::MQMO_MATCH_MSG_TOKEN) && self.gmo.MsgToken != [0; 16];
        let fitting = next.map(|(key, entry)| {
            self.matches(&entry.message.md) && (!by_token || key.token() == self.gmo.MsgToken)
        });
        let fits = self.matches(&place) && fitting.reduce(|a, b| a || b) != Some(false);
        if fits { Ok(()) } else { Err(mq::MQRC_MATCH_OPTIONS_ERROR) }
    }

    fn is_wanted(&self, md: &MQMD, group: Option<([u8; 24], i32)>) -> bool {
        let in_order = match group {
            Some((id, last)) => md.GroupId == id && md.MsgSeqNumber == last + 1,
            None => !self.has(mq::MQGMO_LOGICAL_ORDER) || (md.MsgSeqNumber, md.Offset) == (1, 0),
        };
        in_order
            && self.matches(md)
            && (group.is_some() || !self.has(mq::MQGMO_ALL_MSGS_AVAILABLE) || self.has_all(md))
    }

    fn matches(&self, md: &MQMD) -> bool {
        let same = |option, wanted: [u8; 24], found| {
            !self.matching(option) || wanted == [0; 24] || wanted == found
        };
        same(mq::MQMO_MATCH_MSG_ID, self.md.MsgId, md.MsgId)
            && same(mq::MQMO_MATCH_CORREL_ID, self.md.CorrelId, md.CorrelId)
            && same(mq::MQMO_MATCH_GROUP_ID, self.md.GroupId, md.GroupId)
            && (!self.matching(mq::MQMO_MATCH_MSG_SEQ_NUMBER)
                || self.md.MsgSeqNumber == md.MsgSeqNumber)
            && (!self.matching(mq::MQMO_MATCH_OFFSET) || self.md.Offset == md.Offset)
    }

    fn has_all(&self, md: &MQMD) -> bool {
        let members = || self.members(md).map(|(_, entry)| &entry.message.md);
        md.MsgFlags & IN_GROUP == 0
            || members().any(|last| {
                last.MsgFlags & mq::MQMF_LAST_MSG_IN_GROUP != 0
                    && members().filter(|md| md.Offset == 0).count() >= last.MsgSeqNumber as usize
            })
    }

    /// The keys to return. `None` if a complete message is asked for and this does not start one.
    fn whole(&self, key: Key, entry: &Entry) -> Option<Vec<Key>> {
        let md = &entry.message.md;
        if !self.has(mq::MQGMO_COMPLETE_MSG) || md.MsgFlags & mq::MQMF_SEGMENT == 0 {
            return Some(vec![key]);
        }
        let (mut keys, mut last) = (vec![key], Some(entry).filter(|_| md.Offset == 0)?);
        while last.message.md.MsgFlags & mq::MQMF_LAST_SEGMENT == 0 {
            let place = (md.MsgSeqNumber, last.message.md.Offset + last.message.data.len() as i32);
            let (key, next) = self.members(md).find(|(key, Entry { message, .. })| {
                (message.md.MsgSeqNumber, message.md.Offset) == place && !keys.contains(key)
            })?;
            keys.push(*key);
            last = next;
        }
        Some(keys)
    }

    fn members(&self, md: &MQMD) -> impl Iterator<Item = (&Key, &Entry)> {
        let group = md.GroupId;
        let entries = self.queue.entries.iter();
        entries.filter(move |(_, entry)| entry.hold.is_none() && entry.message.md.GroupId == group)
    }

    fn has(&self, options: i32) -> bool {
        self.gmo.Options & options != 0
    }

    fn matching(&self, option: i32) -> bool {
        self.gmo.MatchOptions & option != 0
    }
}

fn is_available(position: &Position, key: &Key, entry: &Entry) -> bool {
    entry.hold.is_none_or(|hold| matches!(hold, Hold::Locked(_)) && position.locked == Some(*key))
}
