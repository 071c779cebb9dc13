//! What verifying a trail comes to.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

/// How many findings of each kind are listed. The rest are counted.
const MAX_LISTED: u64 = 100;

/// The result of [`verify`](crate::verify()).
#[derive(Debug, Default, Serialize)]
pub struct Verification {
    /// The worst of the findings.
    pub verdict: Verdict,
    /// How many files were read.
    pub files: u64,
    /// How many chains they hold.
    pub chains: u64,
    /// How many records they hold.
    pub records: u64,
    /// The time of the earliest record.
    pub first: Option<Timestamp>,
    /// The time of the latest.
    pub last: Option<Timestamp>,
    /// How many checkpoints were compared with a chain.
    pub checkpoints: u64,
    /// The worst come first.
    pub findings: Vec<Finding>,
    /// How many more there are than are listed.
    pub unlisted: u64,
    #[serde(skip)]
    counts: [u64; Kind::Unrecorded as usize + 1],
}

/// Whether a trail is whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Nothing was changed, as far as can be known.
    #[default]
    Pass,
    /// Something cannot be told from tampering.
    Inconclusive,
    /// It was changed.
    Fail,
}

/// One thing that was noticed.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What sort of thing.
    pub kind: Kind,
    /// What it alone would make the verdict.
    pub verdict: Verdict,
    /// The file.
    pub file: String,
    /// The line, counted from 1.
    pub line: Option<u64>,
    /// A sentence for people.
    pub detail: String,
}

/// The sorts of finding, from the worst down. docs/auditing.md explains each.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Edited,
    Removed,
    Inserted,
    Reordered,
    Rewritten,
    Cut,
    Deleted,
    Forked,
    CrashedOrCut,
    Unauthenticated,
    Unreadable,
    Unmatched,
    Empty,
    Crashed,
    Open,
    Torn,
    Unrecorded,
}

impl Kind {
    /// The word in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Edited => "edited",
            Self::Removed => "removed",
            Self::Inserted => "inserted",
            Self::Reordered => "reordered",
            Self::Rewritten => "rewritten",
            Self::Cut => "cut",
            Self::Deleted => "deleted",
            Self::Forked => "forked",
            Self::CrashedOrCut => "crashed-or-cut",
            Self::Unauthenticated => "unauthenticated",
            Self::Unreadable => "unreadable",
            Self::Unmatched => "unmatched",
            Self::Empty => "empty",
            Self::Crashed => "crashed",
            Self::Open => "open",
            Self::Torn => "torn",
            Self::Unrecorded => "unrecorded",
        }
    }

    fn verdict(self) -> Verdict {
        if self <= Self::Deleted {
            Verdict::Fail
        } else if self <= Self::Empty {
            Verdict::Inconclusive
        } else {
            Verdict::Pass
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Verification {
    pub(super) fn add(&mut self, kind: Kind, file: &Path, line: Option<u64>, detail: &str) {
        let verdict = kind.verdict();
        self.verdict = self.verdict.max(verdict);
        self.counts[kind as usize] += 1;
        if self.counts[kind as usize] > MAX_LISTED {
            self.unlisted += 1;
            return;
        }
        let (file, detail) = (file.to_string_lossy().into(), detail.into());
        self.findings.push(Finding { kind, verdict, file, line, detail });
    }

    /// How many findings so far prove tampering.
    pub(super) fn failures(&self) -> u64 {
        self.counts[..=Kind::Deleted as usize].iter().sum()
    }

    pub(super) fn sort(&mut self) {
        self.findings.sort_by(|a, b| (a.kind, &a.file, a.line).cmp(&(b.kind, &b.file, b.line)));
    }
}
