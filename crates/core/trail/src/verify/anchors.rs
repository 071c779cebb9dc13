//! The checkpoints, gathered by chain.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

use super::Scope;
use crate::checkpoint::{self, Checkpoint, Notice, host_word};
use crate::folder::{day_of, is_before};
use crate::mac::{ChainKey, Tag};
use crate::reader::MAX_LINE;

#[derive(Default)]
pub(super) struct Anchors {
    /// From the lines that the audit key authenticates.
    pub(super) proven: BTreeMap<String, Anchor>,
    /// From those that anyone could have written: the first release's, those of a process with
    /// no key or another, and all of them if there is no key here.
    pub(super) claimed: BTreeMap<String, Anchor>,
    /// The numbers of the lines that name the audit key and do not verify under it.
    pub(super) forged: Vec<u64>,
    /// The highest count of each run of unrecorded events.
    pub(super) notices: BTreeMap<(String, String), Notice>,
}

/// What the checkpoints say of one chain.
pub(super) struct Anchor {
    /// The checkpoint of the highest record, and its line.
    pub(super) latest: Checkpoint,
    pub(super) line: u64,
    /// Every one, as a key's holder could send new checkpoints for a chain that they rewrote.
    pub(super) heads: Vec<(u64, Tag)>,
}

impl Anchors {
    pub(super) fn read(
        source: &mut dyn BufRead,
        scope: &Scope<'_>,
        key: Option<&ChainKey>,
    ) -> io::Result<Self> {
        let hosts: Vec<_> = scope.hosts.iter().map(|host| host_word(host)).collect();
        let is_wanted = |host: &String| hosts.is_empty() || hosts.contains(host);
        let (mut anchors, mut bytes, mut number) = (Self::default(), Vec::new(), 0);
        while source.take(MAX_LINE).read_until(b'\n', &mut bytes)? > 0 {
            number += 1;
            let line = String::from_utf8_lossy(&bytes);
            let own = |named: &str| key.filter(|key| key.id() == named);
            for part in checkpoint::parts(&line) {
                if let Some(found) = Checkpoint::find(part)
                    && is_wanted(&found.host)
                    && !is_before(&found.file, scope.since)
                {
                    let key = own(&found.audit_key);
                    match key.and_then(|key| checkpoint::is_authentic(part, key)) {
                        Some(true) => add(&mut anchors.proven, found, number),
                        Some(false) => anchors.forged.push(number),
                        None => add(&mut anchors.claimed, found, number),
                    }
                } else if let Some(found) = Notice::find(part)
                    && is_wanted(&found.host)
                    && Some(day_of(found.time)) >= scope.since
                {
                    let key = own(&found.audit_key);
                    // A line under another key must not take an authentic one's place.
                    let name = (found.audit_key.clone(), found.id.clone());
                    if key.is_some_and(|key| checkpoint::is_authentic(part, key) != Some(true)) {
                        anchors.forged.push(number);
                    } else if anchors.notices.get(&name).is_none_or(|it| it.count < found.count) {
                        anchors.notices.insert(name, found);
                    }
                }
            }
            bytes.clear();
        }
        Ok(anchors)
    }

    /// The checkpoints that a chain is held to. If `strict`, its writer authenticated all of them.
    pub(super) fn of(&self, stream: &str, strict: bool) -> Option<&Anchor> {
        self.proven.get(stream).or_else(|| self.claimed.get(stream).filter(|_| !strict))
    }
}

fn add(anchors: &mut BTreeMap<String, Anchor>, found: Checkpoint, line: u64) {
    let first = || Anchor { latest: found.clone(), line, heads: Vec::new() };
    let anchor = anchors.entry(found.stream.clone()).or_insert_with(first);
    anchor.heads.push((found.seq, found.mac));
    if (found.seq, found.idle) > (anchor.latest.seq, anchor.latest.idle) {
        (anchor.latest, anchor.line) = (found, line);
    }
}
