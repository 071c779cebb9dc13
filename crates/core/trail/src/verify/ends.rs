//! Judges where each chain stops, and which chains are missing.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::anchors::Anchors;
use super::links::Chain;
use super::{Kind, Scope, Verification};
use crate::chain::cause;
use crate::checkpoint::host_word;
use crate::file::Spent;
use crate::mac::{self, ChainKey, PUBLIC_ID, Tag};
use crate::reader::is_before;
use crate::{Liveness, Record};

/// What is known beside the chains themselves.
pub(super) struct Outside<'a, 's> {
    pub(super) scope: &'a Scope<'s>,
    pub(super) key: Option<&'a ChainKey>,
    pub(super) anchors: Option<&'a Anchors>,
}

/// What a chain's successor says about it.
#[derive(Clone, Copy, Default)]
struct Succession {
    /// Whether it ends as its successor says, if it has one.
    whole: Option<bool>,
    /// A keyed record names its last tag, directly or through other chains.
    vouched: bool,
}

impl Outside<'_, '_> {
    /// A chain can be called deleted only if `all_read`.
    pub(super) fn judge(&self, mut chains: Vec<Chain>, all_read: bool, result: &mut Verification) {
        // Successors come first, so that they can vouch in turn.
        chains.sort_by_key(|chain| std::cmp::Reverse((chain.last.time, chain.last.line)));
        let mut by_stream = HashMap::new();
        for (index, chain) in chains.iter().enumerate() {
            let first = &chains[*by_stream.entry(&*chain.stream).or_insert(index)];
            if !std::ptr::eq(first, chain) {
                let detail = format!("chain {} is also in {}", chain.stream, first.file.display());
                result.add(Kind::Inserted, &chain.file, None, &detail);
            }
        }
        let mut successions = vec![Succession::default(); chains.len()];
        let mut missing = HashSet::new();
        for (index, chain) in chains.iter().enumerate() {
            let Some((start, _)) = &chain.start else { continue };
            let Some((stream, seq, tag)) = predecessor(start) else { continue };
            match by_stream.get(stream) {
                _ if is_before(&start.after_file, self.scope.since) => {}
                None if all_read => {
                    missing.insert(stream);
                    self.deleted(&start.after_file, stream, "its successor", result);
                }
                None => {}
                Some(&before) => {
                    let whole = check_succession(&chains[before], start, seq, tag, result);
                    let vouched = whole && (chain.keyed || successions[index].vouched);
                    successions[before] = Succession { whole: Some(whole), vouched };
                }
            }
        }
        for (chain, succession) in chains.iter().zip(successions) {
            self.judge_end(chain, succession, result);
        }
        if let Some(anchors) = self.anchors.filter(|_| all_read) {
            let is_known =
                |stream: &str| by_stream.contains_key(stream) || missing.contains(stream);
            self.judge_strays(anchors, &chains, is_known, result);
        }
    }

    fn judge_end(&self, chain: &Chain, succession: Succession, result: &mut Verification) {
        let Chain { stream, last, .. } = chain;
        let mut add = |kind, what: &str| {
            result.add(kind, &chain.file, Some(last.line), &format!("chain {stream}: {what}"));
        };
        let latest = self.anchors.and_then(|anchors| Some(&anchors.0.get(stream)?.latest));
        let (seq, checkpointed) = (last.seq, latest.map(|latest| latest.seq));
        if self.key.is_some() && !chain.keyed && !(chain.public && succession.vouched) {
            let what = if chain.public {
                "it was written while the keys could not be had, so anyone could have written it"
            } else {
                "it does not verify under this keyring's audit key"
            };
            add(Kind::Unauthenticated, what);
        }
        if succession.whole == Some(false) {
            return;
        }
        let liveness = chain.start.as_ref().map_or(Liveness::Unknown, |start| start.1);
        let unseen = |from: u64| format!("records after number {from} could be cut off unseen");
        match (checkpointed, liveness) {
            (Some(known), _) if known > seq => {
                add(Kind::Cut, &format!("it stops at record {seq}, yet {known} was checkpointed"));
            }
            _ if last.closes || succession.whole.is_some() => {}
            (_, Liveness::Running) => {
                add(
                    Kind::Open,
                    &format!("its process runs; {}", unseen(checkpointed.unwrap_or(0))),
                );
            }
            (Some(known), Liveness::Ended) => add(
                Kind::Crashed,
                &format!(
                    "its process died: the checkpoints show no closing record either; {}",
                    unseen(known)
                ),
            ),
            (Some(known), Liveness::Unknown) => {
                add(Kind::Open, &format!("its process runs elsewhere, or died; {}", unseen(known)));
            }
            (None, _) => add(
                Kind::CrashedOrCut,
                &format!(
                    "it stops at {} with no closing record. Its process {}, or its tail was cut; \
                     only checkpoints can tell which",
                    last.time,
                    if liveness == Liveness::Ended { "died" } else { "runs elsewhere, or died" },
                ),
            ),
        }
    }

    /// Checkpoints whose chain is not in the trail.
    fn judge_strays(
        &self,
        anchors: &Anchors,
        chains: &[Chain],
        is_known: impl Fn(&str) -> bool,
        result: &mut Verification,
    ) {
        let starts = || chains.iter().filter_map(|chain| Some(&chain.start.as_ref()?.0));
        let hosts: HashSet<_> = starts().map(|start| host_word(&start.host)).collect();
        let keys = starts().map(|start| &*start.audit_key).chain(self.key.map(ChainKey::id));
        let keys: HashSet<_> = keys.collect();
        let mut doubts = BTreeSet::new();
        for (stream, anchor) in anchors.0.iter().filter(|(stream, _)| !is_known(stream)) {
            let (latest, host) = (&anchor.latest, &anchor.latest.host);
            let keyless = latest.audit_key == PUBLIC_ID;
            if !keyless && !keys.contains(&*latest.audit_key) {
                // Another installation's.
                continue;
            }
            if !(hosts.contains(host) || hosts.is_empty() || !self.scope.hosts.is_empty()) {
                doubts.insert(format!(
                    "host {host} sent checkpoints and has no record here: its files were \
                     deleted, or it has a folder of its own. Name this folder's hosts with --host"
                ));
            } else if keyless {
                doubts.insert(format!(
                    "chain {stream} of {} is not here: it was deleted, or, as it had no key, \
                     belongs to another installation",
                    latest.file
                ));
            } else {
                self.deleted(&latest.file, stream, "a checkpoint", result);
            }
        }
        if result.checkpoints == 0 {
            doubts.insert("none of the checkpoints is of a chain in this trail".into());
        }
        for doubt in doubts {
            result.add(Kind::Unmatched, self.scope.dir, None, &doubt);
        }
    }

    fn deleted(&self, file: &str, stream: &str, witness: &str, result: &mut Verification) {
        let detail = format!(
            "chain {stream} is gone, yet {witness} names it. If old files were archived, give \
             the first day that is kept with --since"
        );
        result.add(Kind::Deleted, &self.scope.dir.join(file), None, &detail);
    }
}

/// The stream, number and tag of the last record of the chain before this one.
fn predecessor(start: &Record) -> Option<(&str, u64, Tag)> {
    let mut parts = start.after.split(':');
    Some((parts.next()?, parts.next()?.parse().ok()?, mac::parse_tag(parts.next()?)?))
}

/// Whether `chain` ends as its successor's first record says.
fn check_succession(
    chain: &Chain,
    next: &Record,
    seq: u64,
    tag: Tag,
    result: &mut Verification,
) -> bool {
    let last = &chain.last;
    let (kind, what) = if last.seq < seq {
        (Kind::Cut, format!("it stops at record {}, yet its successor names {seq}", last.seq))
    } else if last.tag != tag {
        (Kind::Rewritten, "its last record is not the one that its successor names".into())
    } else if next.cause == cause(Spent::Cut) {
        (Kind::Cut, format!("its writer saw the file shrink, at {}", next.time))
    } else {
        return true;
    };
    result.add(kind, &chain.file, Some(last.line), &format!("chain {}: {what}", chain.stream));
    false
}
