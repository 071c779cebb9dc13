//! Checks the links of the chains in one file, and names what broke them.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::rc::Rc;

use jiff::Timestamp;

use super::anchors::Anchors;
use super::gaps::Gaps;
use super::notes::Notes;
use super::{Kind, Verification};
use crate::folder::{day_in, day_of, name_of};
use crate::line::MAC_FIELD;
use crate::mac::{ChainKey, NO_TAG, PUBLIC_ID, Tag};
use crate::reader::{FileReader, Piece, Position};
use crate::record::{CHAIN_END, CHAIN_START};
use crate::{Liveness, Record};

/// How many bytes of a file's records are kept while the record before each has not come.
const MAX_WAITING: usize = 16 << 20;

/// How many records may claim one place in a chain.
const MAX_CLAIMS: usize = 8;

/// How many bytes of a line follow the part that its tag covers.
const AFTER_COVERED: usize = MAC_FIELD.len() + 2 * NO_TAG.len() + "\"}\n".len();

/// What is left of a chain once its links are checked.
pub(super) struct Chain {
    pub(super) stream: String,
    pub(super) file: Rc<Path>,
    /// Its first record, and whether that one's process ran before the rest was read.
    pub(super) start: Option<(Record, Liveness)>,
    /// Its highest record.
    pub(super) last: Entry,
    /// Whether any of its records verifies under the audit key.
    pub(super) keyed: bool,
    /// Whether its links were checked, and hold, under the key that everyone has.
    pub(super) public: bool,
    /// Whether only checkpoints that the audit key authenticates count for it.
    pub(super) strict: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) seq: u64,
    pub(super) tag: Tag,
    pub(super) line: u64,
    pub(super) time: Timestamp,
    pub(super) closes: bool,
    /// Whether its tag is right, where that can be worked out.
    linked: Option<bool>,
}

#[derive(Default)]
struct Links<'k> {
    start: Option<(Record, Liveness)>,
    key: Option<&'k ChainKey>,
    /// The records that claim each place.
    places: BTreeMap<u64, Vec<Entry>>,
    /// Records that did not follow from any before them, by place and claim.
    waiting: Vec<(u64, usize, Vec<u8>)>,
}

pub(super) fn check(
    path: &Path,
    key: Option<&ChainKey>,
    anchors: Option<&Anchors>,
    notes: &mut Notes,
    result: &mut Verification,
) -> io::Result<Vec<Chain>> {
    let (failures, public) = (result.failures(), ChainKey::public());
    let mut reader = FileReader::open(path)?;
    let mut chains = BTreeMap::<String, Links<'_>>::new();
    let (mut room, mut shrunk, mut last_odd) = (MAX_WAITING, None, None);
    let (mut gaps, mut day) = (Gaps::default(), day_in(&name_of(path)));
    result.files += 1;
    while let Some((at, piece)) = reader.next()? {
        let (kind, detail) = match piece {
            Piece::Record(record, tag, covered) => {
                tally(&record, result);
                gaps.record(path, at, (covered.len() + AFTER_COVERED) as u64, result);
                // A chain begins in a file of its own day, though it may end there much later.
                if record.action == CHAIN_START
                    && day.take_if(|day| *day != day_of(record.time)).is_some()
                {
                    let detail = format!(
                        "a chain of {} is in a file that is named for another day",
                        day_of(record.time)
                    );
                    result.add(Kind::Renamed, path, Some(at.line), &detail);
                }
                // A chain's ends say how much the file held, which shows that another is gone.
                let lost = record.offset.and_then(|offset| offset.checked_sub(at.offset));
                shrunk = shrunk.or(lost.filter(|&lost| lost > 0).map(|lost| (at.line, lost)));
                let fresh = || Links { key, ..Links::default() };
                let links = chains.entry(record.stream.clone()).or_insert_with(fresh);
                if links.places.is_empty() && record.audit_key == PUBLIC_ID {
                    links.key = Some(&public);
                }
                let linked = links.link(record.seq, &tag, covered);
                let is_keyed = links.key.is_some_and(|key| key.id() != PUBLIC_ID);
                // Without the key nothing passes, and nothing is known to be forged.
                let authentic = key.is_none() || is_keyed && linked == Some(true);
                notes.take(&record, authentic, (path, at.line), result);
                if links.push(record, (tag, linked), covered, at, &mut room) {
                    continue;
                }
                (Kind::Inserted, "too many records claim this one's place in its chain")
            }
            Piece::Torn => (Kind::Torn, "half a record, as a crash or a full disk leaves"),
            Piece::Newer => (Kind::Unreadable, "a record in a later format: use a newer mqseal"),
            Piece::Junk => (Kind::Inserted, "this line is not a record that mqseal wrote"),
        };
        gaps.odd();
        if last_odd.replace((kind, at.line)) != Some((kind, at.line)) {
            result.add(kind, path, Some(at.line), detail);
        }
    }
    gaps.record(path, Position { line: 0, offset: reader.offset() }, 0, result);
    let (file, compared) = (Rc::<Path>::from(path), result.checkpoints);
    let finished = chains
        .into_iter()
        .filter_map(|(stream, links)| links.finish(stream, &file, anchors, key, result));
    let finished: Vec<_> = finished.collect();
    if result.checkpoints == compared {
        gaps.judge(path, result);
    }
    if let Some((line, lost)) = shrunk.filter(|_| result.failures() == failures) {
        let detail = format!("the file had {lost} more bytes before this record when it was made");
        result.add(Kind::Removed, path, Some(line), &detail);
    }
    Ok(finished)
}

fn tally(record: &Record, result: &mut Verification) {
    result.records += 1;
    result.first = Some(result.first.map_or(record.time, |first| first.min(record.time)));
    result.last = result.last.max(Some(record.time));
}

impl Links<'_> {
    /// Takes the file's next record of this chain, unless its place has too many claims.
    fn push(
        &mut self,
        record: Record,
        (tag, linked): (Tag, Option<bool>),
        covered: &[u8],
        at: Position,
        room: &mut usize,
    ) -> bool {
        let Record { seq, time, .. } = record;
        let claims = self.places.entry(seq).or_insert_with(|| Vec::with_capacity(1));
        if claims.len() == MAX_CLAIMS {
            return false;
        }
        if linked != Some(true) && covered.len() <= *room {
            *room -= covered.len();
            self.waiting.push((seq, claims.len(), covered.to_vec()));
        }
        let closes = record.action == CHAIN_END;
        claims.push(Entry { seq, tag, line: at.line, time, closes, linked });
        if record.action == CHAIN_START && seq == 0 && self.start.is_none() {
            let liveness = Liveness::of(&record);
            self.start = Some((record, liveness));
        }
        true
    }

    /// Whether a record follows from one that claims the place before it.
    fn link(&self, seq: u64, tag: &Tag, covered: &[u8]) -> Option<bool> {
        let follows = |key: &ChainKey, previous: &Tag| key.link(previous, covered) == *tag;
        let key = self.key?;
        Some(match seq.checked_sub(1) {
            None => follows(key, &NO_TAG),
            Some(before) => self.places.get(&before)?.iter().any(|claim| follows(key, &claim.tag)),
        })
    }

    fn finish(
        mut self,
        stream: String,
        file: &Rc<Path>,
        anchors: Option<&Anchors>,
        audit_key: Option<&ChainKey>,
        result: &mut Verification,
    ) -> Option<Chain> {
        for (seq, claim, covered) in std::mem::take(&mut self.waiting) {
            let linked = self.link(seq, &self.places[&seq][claim].tag, &covered);
            self.places.get_mut(&seq)?[claim].linked = linked;
        }
        let verifies = self.places.values().flatten().any(|entry| entry.linked == Some(true));
        let named = self.start.as_ref().map(|(start, _)| &*start.audit_key);
        if !verifies && named.is_some_and(|named| Some(named) != self.key.map(ChainKey::id)) {
            // Another keyring's chain, whose tags say nothing either way.
            self.places.values_mut().flatten().for_each(|entry| entry.linked = None);
        }
        let strict = self.start.as_ref().zip(audit_key).is_some_and(|((start, _), key)| {
            !start.checkpoints.is_empty() && [key.id(), PUBLIC_ID].contains(&&*start.audit_key)
        });
        let anchor = anchors.and_then(|anchors| anchors.of(&stream, strict));
        let mut add = |kind, entry: &Entry, what: &str| {
            result.add(kind, file, Some(entry.line), &format!("chain {stream}: {what}"));
        };
        let mut previous = None;
        for claims in self.places.values() {
            previous = Some(check_place(claims, previous, &mut add));
        }
        let differs = anchor.iter().flat_map(|anchor| &anchor.heads).find_map(|(seq, tag)| {
            let claims = self.places.get(seq)?;
            claims.iter().all(|entry| entry.tag != *tag).then(|| &claims[0])
        });
        if let Some(entry) = differs {
            let what = format!("record {} is not the one that was checkpointed", entry.seq);
            add(Kind::Rewritten, entry, &what);
        }
        result.chains += 1;
        result.checkpoints += anchor.map_or(0, |anchor| anchor.heads.len() as u64);
        let under = self.key.filter(|_| verifies).map(ChainKey::id);
        let (keyed, public) = (under.is_some_and(|id| id != PUBLIC_ID), under == Some(PUBLIC_ID));
        let (file, start) = (file.clone(), self.start);
        Some(Chain { stream, file, start, last: *previous?, keyed, public, strict })
    }
}

/// Judges the records that claim one place, and returns the one that has the best claim.
fn check_place<'a>(
    claims: &'a [Entry],
    previous: Option<&Entry>,
    add: &mut impl FnMut(Kind, &Entry, &str),
) -> &'a Entry {
    let best = claims.iter().find(|entry| entry.linked == Some(true)).unwrap_or(&claims[0]);
    let seq = best.seq;
    for other in claims.iter().filter(|other| !std::ptr::eq(*other, best)) {
        if other.tag != best.tag && other.linked != Some(false) {
            let what = format!(
                "two records are number {seq}: a machine was resumed twice from one snapshot, \
                 or someone who has the audit key added one"
            );
            add(Kind::Forked, other, &what);
        } else {
            add(Kind::Inserted, other, &format!("a copy or forgery of record {seq}"));
        }
    }
    let expected = previous.map_or(0, |previous| previous.seq + 1);
    if previous.is_some_and(|previous| previous.closes) {
        add(Kind::Inserted, best, &format!("record {seq} comes after the chain's end"));
    } else if seq - expected == 1 {
        add(Kind::Removed, best, &format!("record {expected} is missing"));
    } else if seq > expected {
        add(Kind::Removed, best, &format!("records {expected} to {} are missing", seq - 1));
    } else if best.linked == Some(false) {
        add(Kind::Edited, best, &format!("record {seq} was changed, or forged"));
    }
    if let Some(previous) = previous.filter(|previous| previous.line > best.line) {
        add(Kind::Reordered, best, &format!("record {seq} stands before record {}", previous.seq));
    }
    best
}
