//! The trail's files, and the records in one of them.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use memchr::memmem;
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

use crate::Record;
use crate::folder::is_gzip;
use crate::line::{MAC_FIELD, OPENING};
use crate::mac::{self, Tag};

/// Above the longest record, whose every text is full and escaped.
pub(crate) const MAX_LINE: u64 = 1 << 20;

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

/// Opens a file without waiting for a FIFO's writer.
pub(crate) fn open_plain(path: &Path) -> io::Result<File> {
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    let not_plain = || io::Error::other("it is not a plain file");
    let file = File::options().read(true).custom_flags(flags.bits() as i32).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(not_plain()) }
}

/// A trail file's bytes as they were written, unpacked if its name ends in `.gz`.
pub fn contents(path: &Path) -> io::Result<Box<dyn BufRead + Send>> {
    let file = BufReader::new(open_plain(path)?);
    if is_gzip(path) {
        Ok(Box::new(BufReader::new(MultiGzDecoder::new(file))))
    } else {
        Ok(Box::new(file))
    }
}

/// The SHA-256 of its [`contents`].
pub fn digest(path: &Path) -> io::Result<[u8; 32]> {
    let (mut source, mut hash) = (contents(path)?, Sha256::new());
    loop {
        let bytes = source.fill_buf()?;
        let len = bytes.len();
        if len == 0 {
            return Ok(hash.finalize().into());
        }
        hash.update(bytes);
        source.consume(len);
    }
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
    source: Box<dyn BufRead + Send>,
    line: Vec<u8>,
    /// How much of `line` has been handed out.
    taken: usize,
    at: Position,
    opening: memmem::Finder<'static>,
    waits: bool,
}

impl FileReader {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Self::resume(path, 0, false)
    }

    /// Reads from `offset`, which is 0 in a compressed file. If it `waits`, it stops before a
    /// last line that has no end yet.
    pub(crate) fn resume(path: &Path, offset: u64, waits: bool) -> io::Result<Self> {
        let source = if offset == 0 {
            contents(path)?
        } else {
            let mut file = open_plain(path)?;
            file.seek(SeekFrom::Start(offset))?;
            Box::new(BufReader::new(file))
        };
        let (at, opening) = (Position { line: 0, offset }, memmem::Finder::new(OPENING));
        Ok(Self { source, line: Vec::new(), taken: 0, at, opening, waits: waits && !is_gzip(path) })
    }

    /// After the last piece, how much has been read.
    pub(crate) fn offset(&self) -> u64 {
        self.at.offset
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<(Position, Piece<'_>)>> {
        while self.line[self.taken..].trim_ascii_end().is_empty() {
            self.at.line += u64::from(self.line.last().is_none_or(|&last| last == b'\n'));
            self.at.offset += self.line.len() as u64;
            self.line.clear();
            self.taken = 0;
            let len = self.source.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.line)?;
            if len == 0 || self.waits && (len as u64) < MAX_LINE && !self.line.ends_with(b"\n") {
                self.line.clear();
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
