//! Checks that a trail is whole.
//!
//! Each file's chains are checked link by link (`links`). What is known from outside a chain,
//! from its successor and from checkpoints, then judges its end (`ends`). `gaps` looks at what
//! stands between records, and `notes` at what the trail itself says is missing.

mod anchors;
mod ends;
mod finding;
mod gaps;
mod links;
mod notes;

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use jiff::SignedDuration;
use jiff::civil::Date;

use self::anchors::Anchors;
pub use self::finding::{Finding, Kind, Uncovered, Verdict, Verification};
use self::notes::Notes;
use crate::folder::{Listing, day_of};
use crate::mac::ChainKey;
use crate::record::{CHAIN_END, CHAIN_START, UNRECORDED};
use crate::{Record, Unread};

/// What to verify, and against what.
pub struct Scope<'a> {
    /// The audit folder.
    pub dir: &'a Path,
    /// The keyring's audit key. Without it, nothing passes.
    pub key: Option<&'a [u8; 32]>,
    /// Lines that hold checkpoints, among any others.
    pub checkpoints: Option<&'a mut dyn BufRead>,
    /// The hosts whose checkpoints belong to this folder. Empty stands for all.
    pub hosts: &'a [String],
    /// The first day that is kept. Earlier files are neither checked nor missed.
    pub since: Option<Date>,
}

/// Verifies a trail, which may be growing meanwhile. Fails only if the checkpoints cannot be read.
pub fn verify(scope: Scope<'_>) -> io::Result<Verification> {
    verify_with_archives(scope, &[], |_, _| {})
}

/// Verifies a trail together with folders that `audit archive` filled. `progress` is told how
/// many files are done, of how many.
pub fn verify_with_archives(
    mut scope: Scope<'_>,
    archives: &[PathBuf],
    progress: impl Fn(u64, u64),
) -> io::Result<Verification> {
    let mut result = Verification::default();
    let key = scope.key.map(ChainKey::new);
    // What names a record is read before that record: first the checkpoints, and then the
    // newest files. So a record that is written meanwhile is never missed.
    let source = scope.checkpoints.take();
    let anchors = source.map(|source| Anchors::read(source, &scope, key.as_ref())).transpose()?;
    result.uncovered = anchors.as_ref().map(|_| Uncovered::default());
    let mut listing = Listing::of(scope.dir, archives);
    listing.keep_since(scope.since, |record| belongs_since(record, scope.since));
    listing.drop_copies();
    let Listing { files, mut unread, foreign, tallies } = listing;
    let (mut chains, mut notes) = (Vec::new(), Notes::default());
    for (done, path) in files.iter().rev().enumerate() {
        progress(done as u64, files.len() as u64);
        match links::check(path, key.as_ref(), anchors.as_ref(), &mut notes, &mut result) {
            Ok(found) => chains.extend(found),
            Err(error) => unread.push(Unread::new(path, &error)),
        }
    }
    for unread in &unread {
        result.add(Kind::Unreadable, &unread.path, None, &unread.cause);
    }
    for path in &foreign {
        result.add(Kind::Foreign, path, None, "it is no part of the trail");
    }
    let (key, anchors) = (key.as_ref(), anchors.as_ref());
    let absent = notes.judge_archives(&files, &scope, &mut result);
    notes.judge_unrecorded(tallies, anchors, (&scope, key), &mut result);
    let outside = ends::Outside { scope: &scope, key, anchors, absent: &absent };
    outside.judge(chains, unread.is_empty(), &mut result);
    if key.is_none() {
        let detail = "without the audit key, an edited or forged record goes unseen";
        result.add(Kind::Unauthenticated, scope.dir, None, detail);
    }
    if result.records == 0 {
        result.add(Kind::Empty, scope.dir, None, "there is no record here");
    }
    result.sort();
    Ok(result)
}

/// Whether a record has no business in a file from before `since`. A writer finishes with an
/// earlier day's file whenever it next wakes, and may be a moment late to see midnight.
fn belongs_since(record: &Record, since: Option<Date>) -> bool {
    let lateness = match &*record.action {
        CHAIN_END | UNRECORDED | "checkpoint" => return false,
        CHAIN_START => SignedDuration::ZERO,
        _ => SignedDuration::from_mins(1),
    };
    record.time.checked_sub(lateness).ok().map(day_of) >= since
}
