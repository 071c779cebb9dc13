//! The trail's files, and the records in one of them.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use memchr::memmem;
use rustix::fs::OFlags;

use crate::Record;
use crate::line::{MAC_FIELD, OPENING};
use crate::mac::{self, Tag};

/// Above the longest record, whose every text is full and escaped.
pub(crate) const MAX_LINE: u64 = 1 << 20;

/// How many folders deep files are looked for.
const MAX_DEPTH: usize = 8;

/// A file or folder, or some lines of a file, that could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unread {
    /// Where.
    pub path: PathBuf,
    /// Why.
    pub cause: String,
}

impl Unread {
    pub(crate) fn new(path: &Path, error: &io::Error) -> Self {
        Self { path: path.into(), cause: format!("cannot be read: {error}") }
    }
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.cause)
    }
}

/// Every `*.jsonl` under `dir`, by name, but for those begun before the day `since`.
pub(crate) fn list(dir: &Path, since: Option<Date>, unread: &mut Vec<Unread>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut folders = vec![(dir.to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        let entries = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.inspect_err(|error| unread.push(Unread::new(&folder, error)));
        for entry in entries.into_iter().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if depth < MAX_DEPTH && !matches!(&*name, "spool" | "lost+found") {
                    folders.push((entry.path(), depth + 1));
                }
            } else if name.ends_with(".jsonl") && !is_before(&name, since) {
                files.push(entry.path());
            }
        }
    }
    files.sort_by(|a, b| (a.file_name(), a).cmp(&(b.file_name(), b)));
    files
}

/// Whether a trail file's name has a day before `since`.
pub(crate) fn is_before(name: &str, since: Option<Date>) -> bool {
    since.is_some_and(|since| {
        name.get(..10).and_then(|day| day.parse::<Date>().ok()).is_some_and(|day| day < since)
    })
}

/// Part of a line. A line has several when a write was cut short and another followed it.
#[allow(clippy::large_enum_variant, reason = "nearly every piece is a record")]
pub(crate) enum Piece<'a> {
    /// A record, its tag, and the bytes that the tag covers.
    Record(Record, Tag, &'a [u8]),
    /// The beginning of a record, or the zeros that a power failure leaves.
    Torn,
    /// A record in a later format.
    Newer,
    /// Nothing that a writer leaves.
    Junk,
}

/// Where a piece is in its file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub(crate) line: u64,
    pub(crate) offset: u64,
}

pub(crate) struct FileReader {
    source: BufReader<File>,
    line: Vec<u8>,
    /// How much of `line` has been handed out.
    taken: usize,
    at: Position,
    opening: memmem::Finder<'static>,
}

impl FileReader {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::options().read(true).custom_flags(flags.bits() as i32).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a plain file"));
        }
        let (source, opening) = (BufReader::new(file), memmem::Finder::new(OPENING));
        Ok(Self { source, line: Vec::new(), taken: 0, at: Position::default(), opening })
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<(Position, Piece<'_>)>> {
        while self.line[self.taken..].trim_ascii_end().is_empty() {
            self.at.line += u64::from(self.line.last().is_none_or(|&last| last == b'\n'));
            self.at.offset += self.line.len() as u64;
            self.line.clear();
            self.taken = 0;
            if self.source.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.line)? == 0 {
                return Ok(None);
            }
        }
        let (start, rest) = (self.taken, &self.line[self.taken..]);
        let len = self.opening.find(&rest[1..]).map_or(rest.len(), |next| next + 1);
        self.taken += len;
        let at = Position { offset: self.at.offset + start as u64, ..self.at };
        Ok(Some((at, parse(rest[..len].trim_ascii_end()))))
    }
}

fn parse(piece: &[u8]) -> Piece<'_> {
    let written = piece.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let piece = piece[..written].trim_ascii_end();
    if !piece.starts_with(OPENING.as_bytes()) {
        return match piece.strip_prefix(br#"{"v":"#) {
            _ if OPENING.as_bytes().starts_with(piece) => Piece::Torn,
            Some([b'2'..=b'9', ..]) => Piece::Newer,
            _ => Piece::Junk,
        };
    }
    match serde_json::from_slice::<Record>(piece) {
        Ok(record) => {
            let end = format!("{MAC_FIELD}{}\"}}", record.mac);
            match (mac::parse_tag(&record.mac), piece.strip_suffix(end.as_bytes())) {
                (Some(tag), Some(covered)) => Piece::Record(record, tag, covered),
                _ => Piece::Junk,
            }
        }
        Err(error) if error.is_eof() => Piece::Torn,
        Err(_) => Piece::Junk,
    }
}
