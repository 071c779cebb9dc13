//! What a scan comes to.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use jiff::Timestamp;
use mqseal_envelope::{Header, KeyId};
use mqseal_stores::Destination;
use serde::{Serialize, Serializer};

use crate::Scan;

/// How many findings and doubts are listed. The rest are counted.
const MAX_LISTED: usize = 1000;

/// How many destinations and keys get a row. The rest share one.
const MAX_ROWS: usize = 50_000;

/// The result of a scan.
#[derive(Debug, Serialize)]
pub struct Report {
    /// What it comes to.
    pub verdict: Verdict,
    /// When it ended.
    pub time: Timestamp,
    /// The paths that were given.
    pub paths: Vec<String>,
    /// The policy that said what is covered.
    pub policy: Option<String>,
    /// What was searched for.
    pub searched: Vec<String>,
    /// How many bytes were read.
    pub bytes: u64,
    /// The totals.
    #[serde(flatten)]
    pub counts: Counts,
    /// What makes it fail.
    pub findings: Vec<Finding>,
    /// How many findings there are beyond those listed.
    pub unlisted: u64,
    /// What keeps it from passing.
    pub doubts: Vec<String>,
    /// What holds no data at rest, and was passed over.
    pub skipped: Vec<String>,
    /// The messages in known formats.
    pub destinations: Vec<DestinationRow>,
    /// The keyring's keys, and any others that an envelope names.
    pub keys: Vec<KeyRow>,
    /// Each file that was read.
    pub files: Vec<FileRow>,
}

/// What a scan comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Everything was read, there are envelopes, and nothing was found.
    Pass,
    /// Something was found.
    Fail,
    /// Nothing was found, but something may have been missed.
    Inconclusive,
}

/// Messages and envelopes, by what they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Whole envelopes.
    pub sealed: u64,
    /// Those of them whose tags were checked.
    pub verified: u64,
    /// Pieces of envelopes, where a piece is to be expected.
    pub partial: u64,
    /// Messages whose envelope is cut or does not verify.
    pub damaged: u64,
    /// Messages that are not sealed.
    pub clear: u64,
}

/// Something that should not be there. It never holds what was found.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// The file, and the way into it.
    pub file: String,
    /// Where in that.
    pub offset: Option<u64>,
    /// `clear-message`, `damaged`, `card`, `text`, `master-key` or `key-permissions`.
    pub kind: &'static str,
    /// The queue or topic, for a message.
    pub destination: Option<String>,
    /// A sentence for people.
    pub detail: String,
}

/// One queue or topic.
#[allow(missing_docs)]
#[derive(Debug, Serialize)]
pub struct DestinationRow {
    pub name: String,
    pub topic: bool,
    pub rule: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
}

/// One key.
#[allow(missing_docs)]
#[derive(Debug, Serialize)]
pub struct KeyRow {
    pub id: String,
    pub rule: Option<String>,
    pub tenant: Option<String>,
    /// `unknown` if the keyring lacks it.
    pub state: &'static str,
    pub created: Option<Timestamp>,
    #[serde(flatten)]
    pub counts: Counts,
}

/// One file.
#[allow(missing_docs)]
#[derive(Debug, Serialize)]
pub struct FileRow {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub format: &'static str,
    pub bytes: u64,
    pub sha256: String,
    pub sealed: u64,
}

/// What has been seen so far.
#[derive(Default)]
pub(crate) struct Tally {
    pub counts: Counts,
    pub files: Vec<FileRow>,
    /// Clear messages of which it is not known whether a rule covers them.
    pub unjudged: u64,
    destinations: BTreeMap<Destination, Counts>,
    keys: HashMap<KeyId, Counts>,
    findings: Vec<Finding>,
    unlisted: u64,
    doubts: Vec<String>,
}

impl Tally {
    pub fn count(
        &mut self,
        destination: Option<&Destination>,
        header: Option<&Header>,
        counts: Counts,
    ) {
        self.counts.add(counts);
        destination.inspect(|destination| self.count_destination(destination, counts));
        header.inspect(|header| self.count_key(header.key, counts));
    }

    fn count_destination(&mut self, destination: &Destination, counts: Counts) {
        if let Some(row) = self.destinations.get_mut(destination) {
            return row.add(counts);
        }
        let others = || Destination { name: "(others)".into(), topic: false };
        let name = if self.destinations.len() < MAX_ROWS { destination.clone() } else { others() };
        self.destinations.entry(name).or_default().add(counts);
    }

    fn count_key(&mut self, key: KeyId, counts: Counts) {
        let has_row = self.keys.len() < MAX_ROWS || self.keys.contains_key(&key);
        self.keys.entry(if has_row { key } else { KeyId([0; _]) }).or_default().add(counts);
    }

    pub fn find(&mut self, finding: Finding) {
        if self.findings.len() < MAX_LISTED {
            self.findings.push(finding)
        } else {
            self.unlisted += 1
        }
    }

    pub fn doubt(&mut self, doubt: String) {
        if self.doubts.len() < MAX_LISTED {
            self.doubts.push(doubt);
        }
    }

    pub fn add(&mut self, other: Self) {
        self.counts.add(other.counts);
        self.files.extend(other.files);
        self.unjudged += other.unjudged;
        self.unlisted += other.unlisted;
        other.destinations.iter().for_each(|(name, counts)| self.count_destination(name, *counts));
        other.keys.into_iter().for_each(|(key, counts)| self.count_key(key, counts));
        other.findings.into_iter().for_each(|finding| self.find(finding));
        other.doubts.into_iter().for_each(|doubt| self.doubt(doubt));
    }

    pub fn conclude(mut self, scan: &Scan<'_>) -> Report {
        self.add_doubts(scan);
        self.findings.sort();
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        let verdict = match (self.findings.is_empty(), self.doubts.is_empty()) {
            (false, _) => Verdict::Fail,
            (true, false) => Verdict::Inconclusive,
            (true, true) => Verdict::Pass,
        };
        let mut searched = vec!["card numbers".to_owned(), "master keys".into()];
        searched.extend(scan.policy.map(|_| "clear messages on covered destinations".into()));
        searched.extend(scan.needles.shown.iter().cloned());
        let row = |(destination, counts): (Destination, Counts)| {
            let rule = scan.policy.and_then(|policy| crate::file::rule_of(policy, &destination));
            DestinationRow {
                rule: rule.map(Into::into),
                name: destination.name,
                topic: destination.topic,
                counts,
            }
        };
        Report {
            verdict,
            time: Timestamp::now(),
            paths: scan.paths.iter().map(|path| path.display().to_string()).collect(),
            policy: scan.policy.map(|policy| policy.path.display().to_string()),
            searched,
            bytes: self.files.iter().map(|file| file.bytes).sum(),
            counts: self.counts,
            keys: key_rows(scan, self.keys),
            findings: self.findings,
            unlisted: self.unlisted,
            doubts: self.doubts,
            skipped: scan.listing.skipped.iter().map(ToString::to_string).collect(),
            destinations: self.destinations.into_iter().map(row).collect(),
            files: self.files,
        }
    }

    fn add_doubts(&mut self, scan: &Scan<'_>) {
        scan.listing.gaps.iter().for_each(|gap| self.doubt(gap.to_string()));
        self.doubts.sort();
        for path in scan.paths {
            let own = path.is_dir() || self.counts.sealed == 0;
            if own && !self.files.iter().any(|file| file.sealed > 0 && file.path.starts_with(path))
            {
                self.doubt(format!(
                    "{}: no envelope is there, so nothing shows that it is sealed",
                    path.display()
                ));
            }
        }
        if self.unjudged > 0 {
            let lacking = if scan.policy.is_some() {
                "name no destination"
            } else {
                "were not judged: give --policy"
            };
            self.doubt(format!("{} clear messages {lacking}", self.unjudged));
        }
    }
}

fn key_rows(scan: &Scan<'_>, mut seen: HashMap<KeyId, Counts>) -> Vec<KeyRow> {
    let known = scan.inventory.iter().flat_map(|inventory| inventory.keys()).map(|key| KeyRow {
        id: key.id.short(),
        rule: Some(key.rule.clone()),
        tenant: key.tenant.clone(),
        state: key.state.name(),
        created: Some(key.created),
        counts: seen.remove(&key.id).unwrap_or_default(),
    });
    let mut rows: Vec<_> = known.collect();
    let unknown: BTreeMap<_, _> =
        seen.into_iter().map(|(id, counts)| (id.short(), counts)).collect();
    let row = |(id, counts)| KeyRow {
        id,
        rule: None,
        tenant: None,
        state: "unknown",
        created: None,
        counts,
    };
    rows.extend(unknown.into_iter().map(row));
    rows
}

impl Counts {
    fn add(&mut self, other: Self) {
        self.sealed += other.sealed;
        self.verified += other.verified;
        self.partial += other.partial;
        self.damaged += other.damaged;
        self.clear += other.clear;
    }
}

impl Verdict {
    /// The word in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Inconclusive => "inconclusive",
        }
    }

    /// What it means, and no more.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Pass => "Every file was read, and nothing that was searched for is in them.",
            Self::Fail => "Something that should not be on disk was found.",
            Self::Inconclusive => "Nothing was found, but the scan cannot vouch for everything.",
        }
    }
}

fn lossy<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
