//! What the trail itself says is not in it: archived files, and events that were not written.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::civil::Date;

use super::anchors::Anchors;
use super::{Kind, Scope, Verification};
use crate::folder::{self, day_in, is_before};
use crate::mac::{ChainKey, PUBLIC_ID};
use crate::record::{ARCHIVE, UNRECORDED};
use crate::unrecorded::Tally;
use crate::{Record, reader};

#[derive(Default)]
pub(super) struct Notes {
    /// By a file's name: where it went, and its SHA-256 each time.
    archived: BTreeMap<String, (String, Vec<String>)>,
    /// The ids of the runs of unrecorded events that have been reported.
    reported: HashSet<String>,
}

/// The archived files that were not given.
#[derive(Default)]
pub(super) struct Absent {
    names: HashSet<String>,
    last_day: Option<Date>,
}

impl Absent {
    /// Whether a file was archived, or the record that says so may have been.
    pub(super) fn may_include(&self, name: &str) -> bool {
        self.names.contains(name) || is_before(name, self.last_day)
    }
}

impl Notes {
    /// Only a record that is `authentic` can excuse a missing file.
    pub(super) fn take(
        &mut self,
        record: &Record,
        authentic: bool,
        (path, line): (&Path, u64),
        result: &mut Verification,
    ) {
        if record.action == UNRECORDED {
            let count = record.count.unwrap_or(0);
            if record.detail.is_empty() || self.reported.insert(record.detail.clone()) {
                result.unrecorded = result.unrecorded.saturating_add(count);
                let detail = format!("{count} event(s) before this one could not be written");
                result.add(Kind::Unrecorded, path, Some(line), &detail);
            }
        } else if record.action == ARCHIVE && record.outcome == "ok" && authentic {
            let (place, digests) = self.archived.entry(record.detail.clone()).or_default();
            place.clone_from(&record.origin);
            digests.push(record.message.clone());
        }
    }

    /// Holds the files that were read to the `archive` records, and reports those not given.
    pub(super) fn judge_archives(
        &self,
        files: &[PathBuf],
        scope: &Scope<'_>,
        result: &mut Verification,
    ) -> Absent {
        let mut given = HashSet::new();
        for path in files {
            let name = folder::name_of(path);
            if let Some((_, digests)) = self.archived.get(&name)
                && folder::is_gzip(path)
                && reader::digest(path).is_ok_and(|it| !digests.contains(&hex::encode(it)))
            {
                result.add(Kind::Rewritten, path, None, "it is not the file that was archived");
            }
            given.insert(name);
        }
        let (mut absent, mut places) = (Absent::default(), HashMap::<_, BTreeSet<_>>::new());
        for (name, (place, _)) in &self.archived {
            if !given.contains(name) && !is_before(name, scope.since) {
                absent.names.insert(name.clone());
                absent.last_day = absent.last_day.max(day_in(name));
                places.entry(place).or_default().extend(day_in(name));
            }
        }
        for (place, days) in places {
            let Some((first, last)) = days.first().zip(days.last()) else { continue };
            let detail = format!(
                "{} day(s) from {first} to {last} were archived here, and were not given. Add \
                 --archive with this folder, or leave them out with --since {}",
                days.len(),
                last.tomorrow().unwrap_or(*last)
            );
            result.add(Kind::Archived, Path::new(place), None, &detail);
        }
        absent
    }

    /// Reports the unrecorded events that no record has counted yet.
    pub(super) fn judge_unrecorded(
        mut self,
        mut tallies: Vec<(PathBuf, Tally)>,
        anchors: Option<&Anchors>,
        (scope, key): (&Scope<'_>, Option<&ChainKey>),
        result: &mut Verification,
    ) {
        tallies.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.count));
        for (path, Tally { day, uid, pid, id, count }) in tallies {
            if Some(day) >= scope.since && self.reported.insert(id) {
                result.unrecorded = result.unrecorded.saturating_add(count);
                let detail = format!(
                    "process {pid} of user {uid} could not write {count} event(s) on {day}"
                );
                result.add(Kind::Unrecorded, &path, None, &detail);
            }
        }
        let is_ours = |named: &str| named == PUBLIC_ID || key.is_none_or(|key| key.id() == named);
        for notice in anchors.iter().flat_map(|anchors| anchors.notices.values()) {
            if is_ours(&notice.audit_key) && self.reported.insert(notice.id.clone()) {
                result.unrecorded = result.unrecorded.saturating_add(notice.count);
                let detail = format!(
                    "the checkpoints say that a process on {} could not write {} event(s), by {:.0}",
                    notice.host, notice.count, notice.time
                );
                result.add(Kind::Unrecorded, scope.dir, None, &detail);
            }
        }
    }
}
