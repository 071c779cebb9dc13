//! Tells a stream's format from its first bytes, and hands it to that format's reader.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::carve::Carver;
use crate::input::Input;
use crate::{Format, Found, Gap, Place, dump, kahadb, sandbox, tar};

/// Receives what [`read`] finds.
///
/// Besides messages it is shown *runs*: the bytes in which readable text would lie. A run is
/// a file, something unpacked from it, or a message decoded from a dump. Runs nest, and an
/// outer one is still fed while an inner one is open.
pub trait Visitor {
    /// A message or a loose envelope.
    fn found(&mut self, found: &Found<'_>);

    /// Something could not be read.
    fn gap(&mut self, gap: Gap);

    /// A run begins. Its level is the number of runs that were already open.
    fn begin_run(&mut self, _place: &Place) {}

    /// The next bytes of the open run at `level`.
    fn run_bytes(&mut self, _level: usize, _bytes: &[u8]) {}

    /// The innermost run ends.
    fn end_run(&mut self) {}
}

/// Bounds on memory and time.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest envelope whose bytes are handed over. Longer ones are still reported.
    pub hold: usize,
    /// How many bytes may be unpacked from one file, besides 200 for each byte of the file.
    pub unpacked: u64,
}

impl Default for Limits {
    /// Holds every envelope, whatever its size.
    fn default() -> Self {
        Self { hold: usize::MAX, unpacked: 1 << 30 }
    }
}

/// Reads `source`, which is the file `path` of about `len` bytes, to its end.
pub fn read(
    path: &Path,
    len: u64,
    source: &mut dyn Read,
    limits: Limits,
    visitor: &mut dyn Visitor,
) -> Format {
    let reader = Reader {
        limits,
        visitor: RefCell::new(visitor),
        allowance: Cell::new(limits.unpacked.saturating_add(len.saturating_mul(UNPACK_RATIO))),
        runs: Cell::new(0),
        depth: Cell::new(0),
    };
    let place = Place::file(path);
    let (format, result) = reader.stream(source, &place);
    if let Err(error) = result {
        reader.gap(&place, format!("cannot be read to its end: {error}"));
    } else if reader.allowance.get() == 0 {
        reader.gap(&place, TOO_MUCH);
    }
    format
}

pub(crate) const GZIP: &[u8] = b"\x1f\x8b\x08";

const UNPACK_RATIO: u64 = 200;

const TOO_MUCH: &str = "it unpacks to more than the limit: unpack it, and scan the result";

/// How many archives, compressed streams and messages may lie inside one another.
const MAX_DEPTH: usize = 8;

/// Enough to tell every format.
const SNIFF: usize = 1024;

/// The state of reading one file.
pub(crate) struct Reader<'v> {
    pub(crate) limits: Limits,
    visitor: RefCell<&'v mut dyn Visitor>,
    allowance: Cell<u64>,
    runs: Cell<usize>,
    depth: Cell<usize>,
}

impl Reader<'_> {
    pub(crate) fn found(&self, found: &Found<'_>) {
        self.visitor.borrow_mut().found(found);
    }

    pub(crate) fn gap(&self, place: &Place, reason: impl Into<String>) {
        self.visitor.borrow_mut().gap(Gap { place: place.clone(), reason: reason.into() });
    }

    /// Reads something that lies inside the current stream.
    pub(crate) fn nested(&self, source: &mut dyn Read, place: &Place) -> io::Result<()> {
        let depth = self.depth.get();
        if depth == MAX_DEPTH {
            self.gap(place, format!("it is packed more than {MAX_DEPTH} deep"));
            return Ok(());
        }
        self.depth.set(depth + 1);
        let (_, result) = self.stream(source, place);
        self.depth.set(depth);
        result
    }

    /// Reads a decompressor's output, within the file's allowance.
    pub(crate) fn unpack(&self, decoder: &mut dyn Read, place: &Place) -> io::Result<()> {
        self.nested(&mut Rationed { source: decoder, allowance: &self.allowance }, place)
    }

    pub(crate) fn unpack_or_gap(&self, decoder: &mut dyn Read, place: &Place) {
        match self.unpack(decoder, place) {
            Err(error) if self.allowance.get() > 0 => {
                self.gap(place, format!("cannot be unpacked to its end: {error}"));
            }
            // Running out is reported once, for the whole file.
            _ => {}
        }
    }

    /// Shows the visitor the rest of `input` as a run, as `read` consumes it.
    pub(crate) fn run<'a, T>(
        &'a self,
        mut input: Input<'a>,
        place: &Place,
        read: impl FnOnce(&mut Input<'a>) -> T,
    ) -> T {
        let level = self.runs.replace(self.runs.get() + 1);
        self.visitor.borrow_mut().begin_run(place);
        input.tap(move |bytes| self.visitor.borrow_mut().run_bytes(level, bytes));
        let result = read(&mut input);
        self.visitor.borrow_mut().end_run();
        self.runs.set(level);
        result
    }

    /// Looks for envelopes in the rest of `input`.
    pub(crate) fn carve(&self, input: &mut Input<'_>, place: &Place) -> io::Result<()> {
        let mut carver = Carver::new(self, place, input.offset());
        let result = input.drain(|piece| carver.feed(piece));
        carver.finish();
        result
    }

    fn stream(&self, source: &mut dyn Read, place: &Place) -> (Format, io::Result<()>) {
        let mut input = Input::new(source);
        let first = input.peek(SNIFF);
        let first = &first[..first.len().min(SNIFF)];
        if let Some(kind) = archive_kind(first) {
            self.gap(place, format!("a {kind} archive, which cannot be opened: unpack it first"));
        }
        let format = sniff(first, place);
        let result = match format {
            Format::Gzip => {
                self.unpack_or_gap(&mut MultiGzDecoder::new(&mut input), &place.inner("gzip"));
                // Anything after the last member, such as a card number that was appended.
                self.run(input, place, |input| input.drain(|_| {}))
            }
            Format::Tar => tar::read(self, input, place),
            Format::Dump => dump::read(self, &mut input, place),
            Format::KahaDb => self.run(input, place, |input| kahadb::read(self, input, place)),
            Format::Sandbox => self.run(input, place, |input| sandbox::read(self, input, place)),
            Format::Bytes => self.run(input, place, |input| self.carve(input, place)),
        };
        (format, result)
    }
}

/// The name of a packed or compressed format that hides its content from these readers.
pub(crate) fn archive_kind(first: &[u8]) -> Option<&'static str> {
    Some(match first {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 7, 8, ..] => "zip",
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => "xz",
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => "bzip2",
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => "zstd",
        [0x04, 0x22, 0x4d, 0x18, ..] => "lz4",
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => "7z",
        [b'R', b'a', b'r', b'!', 0x1a, 0x07, ..] => "rar",
        [0x1f, 0x9d, 0x89..=0x90, ..] => "compress (.Z)",
        [b'L', b'Z', b'I', b'P', 1, ..] => "lzip",
        [0x89, b'L', b'Z', b'O', 0, ..] => "lzop",
        [0x5d, 0, 0, _, _, 0xff, 0xff, 0xff, 0xff, ..] => "lzma",
        [0xff, 6, 0, 0, b's', b'N', b'a', b'P', ..] => "snappy",
        [b'h', b's', b'q', b's', ..] => "squashfs",
        [b'M', b'S', b'C', b'F', 0, 0, 0, 0, ..] => "cab",
        _ => return None,
    })
}

fn sniff(first: &[u8], place: &Place) -> Format {
    if first.starts_with(GZIP) {
        Format::Gzip
    } else if tar::begins(first) {
        Format::Tar
    } else if kahadb::begins(first) || kahadb::is_named_like(place) {
        Format::KahaDb
    } else if first.starts_with(sandbox::FIRST_LINE) {
        Format::Sandbox
    } else if dump::begins(first) {
        Format::Dump
    } else {
        Format::Bytes
    }
}

struct Rationed<'a> {
    source: &'a mut dyn Read,
    allowance: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(io::Error::other(TOO_MUCH));
        }
        let len = self.source.read(out)?;
        self.allowance.set(self.allowance.get().saturating_sub(len as u64));
        Ok(len)
    }
}
