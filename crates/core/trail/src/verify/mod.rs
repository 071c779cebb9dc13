//! Checks that a trail is whole.
//!
//! Each file's chains are checked link by link (`links`). What is known from outside a chain,
//! from its successor and from checkpoints, then judges its end (`ends`).

mod anchors;
mod ends;
mod finding;
mod links;

use std::io::{self, BufRead};
use std::path::Path;

use jiff::civil::Date;

use self::anchors::Anchors;
pub use self::finding::{Finding, Kind, Verdict, Verification};
use crate::mac::ChainKey;
use crate::reader;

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
    /// The first day that is kept. Earlier files are neither read nor missed.
    pub since: Option<Date>,
}

/// Verifies a trail, which may be growing meanwhile. Fails only if the checkpoints cannot be read.
pub fn verify(mut scope: Scope<'_>) -> io::Result<Verification> {
    let mut result = Verification::default();
    let key = scope.key.map(ChainKey::new);
    // What names a record is read before that record: first the checkpoints, and then the
    // newest files. So a record that is written meanwhile is never missed.
    let source = scope.checkpoints.take();
    let anchors = source.map(|source| Anchors::read(source, &scope)).transpose()?;
    let mut unread = Vec::new();
    let mut chains = Vec::new();
    for path in reader::list(scope.dir, scope.since, &mut unread).iter().rev() {
        match links::check(path, key.as_ref(), anchors.as_ref(), &mut result) {
            Ok(found) => chains.extend(found),
            Err(error) => unread.push(reader::Unread::new(path, &error)),
        }
    }
    for unread in &unread {
        result.add(Kind::Unreadable, &unread.path, None, &unread.cause);
    }
    let outside = ends::Outside { scope: &scope, key: key.as_ref(), anchors: anchors.as_ref() };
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
