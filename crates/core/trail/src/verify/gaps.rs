//! The bytes between a file's records, which may stand where records were.

use std::path::Path;

use super::{Kind, Verification};
use crate::reader::Position;

/// More blank bytes in a row than writers leave, which is one when two of them meet.
const MAX_BLANK: u64 = 16;

/// No chain that records anything is shorter.
const SHORTEST_CHAIN: u64 = 400;

#[derive(Default)]
pub(super) struct Gaps {
    /// Where the last record ended, and its line.
    after: Position,
    /// Whether something other than blanks has come since.
    odd: bool,
    total: u64,
    first_line: Option<u64>,
}

impl Gaps {
    /// Notes a piece that is not a record.
    pub(super) fn odd(&mut self) {
        self.odd = true;
    }

    /// Notes a record of `len` bytes, or with none the file's end.
    pub(super) fn record(
        &mut self,
        path: &Path,
        at: Position,
        len: u64,
        result: &mut Verification,
    ) {
        let (gap, line) = (at.offset.saturating_sub(self.after.offset), self.after.line + 1);
        if gap > MAX_BLANK && !self.odd {
            let detail = format!("{gap} blank bytes, which no writer leaves: records were wiped");
            result.add(Kind::Removed, path, Some(line), &detail);
        } else if gap > 0 {
            self.total += gap;
            self.first_line.get_or_insert(line);
        }
        (self.after, self.odd) = (Position { offset: at.offset + len, ..at }, false);
    }

    /// For a file that no checkpoints speak for.
    pub(super) fn judge(&self, path: &Path, result: &mut Verification) {
        if self.total >= SHORTEST_CHAIN {
            let detail = format!(
                "{} bytes are not records. A crash or a full disk left them, or they stand where \
                 a chain was; only checkpoints can tell which",
                self.total
            );
            result.add(Kind::Padded, path, self.first_line, &detail);
        }
    }
}
