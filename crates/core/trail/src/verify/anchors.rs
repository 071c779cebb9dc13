//! The checkpoints, gathered by chain.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

use super::Scope;
use crate::checkpoint::{Checkpoint, host_word};
use crate::mac::Tag;
use crate::reader::{MAX_LINE, is_before};

pub(super) struct Anchors(pub(super) BTreeMap<String, Anchor>);

/// What the checkpoints say of one chain.
pub(super) struct Anchor {
    /// The checkpoint of the highest record.
    pub(super) latest: Checkpoint,
    /// Every one, as a key's holder could send new checkpoints for a chain that they rewrote.
    pub(super) heads: Vec<(u64, Tag)>,
}

impl Anchors {
    pub(super) fn read(source: &mut dyn BufRead, scope: &Scope<'_>) -> io::Result<Self> {
        let hosts: Vec<_> = scope.hosts.iter().map(|host| host_word(host)).collect();
        let mut anchors = BTreeMap::new();
        let mut line = Vec::new();
        while source.take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
            let found = Checkpoint::find(&String::from_utf8_lossy(&line))
                .filter(|found| hosts.is_empty() || hosts.contains(&found.host))
                .filter(|found| !is_before(&found.file, scope.since));
            if let Some(found) = found {
                let first = || Anchor { latest: found.clone(), heads: Vec::new() };
                let anchor = anchors.entry(found.stream.clone()).or_insert_with(first);
                anchor.heads.push((found.seq, found.mac));
                if found.seq > anchor.latest.seq {
                    anchor.latest = found;
                }
            }
            line.clear();
        }
        Ok(Self(anchors))
    }
}
