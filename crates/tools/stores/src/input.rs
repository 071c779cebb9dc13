//! One stream being read: a file, or something unpacked or decoded from it.
//!
//! Every byte that is consumed counts as the current [`Part`]. So no reader can pass over a byte
//! without its being accounted for, and searched unless its part says otherwise.

use std::io::{self, BufRead, ErrorKind, Read};

use simd_adler32::Adler32;

use crate::reader::Reader;
use crate::{Destination, Format, Place, Span};

/// The buffer doubles up to this as a stream proves long, so a small message costs little.
const FULL_BUFFER: usize = 512 << 10;

const FIRST_BUFFER: usize = 4 << 10;

/// How many consumed bytes can still be looked at.
const HISTORY: usize = 128;

/// How much of each end of padding is searched: text in UTF-16 begins or ends with a zero.
const PADDING_EDGE: usize = 8;

/// The longest line that is looked at whole.
pub(crate) const MAX_LINE: usize = 8 << 20;

/// What bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// Of no known format, or a clear payload.
    Searched,
    /// A known format's own fields, which are searched too.
    Structure,
    /// A random id of mqseal's own.
    Id,
    Verified,
    Padding,
    /// Compressed or encoded. What comes out of it is accounted for in its place.
    Packed,
    /// Packed, and searched as it stands too.
    PackedText,
}

pub(crate) struct Input<'a> {
    pub reader: &'a Reader<'a>,
    pub place: &'a Place,
    /// The first format that was recognised in it.
    pub format: Format,
    /// The queue that a dump or a listing last named.
    pub queue: Destination,
    /// A database row whose message is still to come: its offset and its destination.
    pub row: Option<(u64, Destination)>,
    /// How many compressed streams in it were read to their end.
    pub unpacked: u64,
    level: usize,
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// In the buffer: the first byte not accounted for, the first not consumed, and the end.
    settled: usize,
    start: usize,
    end: usize,
    offset: u64,
    limit: u64,
    part: Part,
    random_until: u64,
    checksums: Vec<Adler32>,
    reported: Vec<&'static str>,
    ended: bool,
    /// Held back until the bytes before it have been consumed.
    error: Option<io::Error>,
}

impl<'a> Input<'a> {
    pub fn new(
        reader: &'a Reader<'a>,
        place: &'a Place,
        level: usize,
        source: &'a mut dyn Read,
    ) -> Self {
        Self {
            reader,
            place,
            format: Format::Bytes,
            queue: Destination::default(),
            row: None,
            unpacked: 0,
            level,
            source,
            buffer: vec![0; FIRST_BUFFER],
            settled: 0,
            start: 0,
            end: 0,
            offset: 0,
            limit: u64::MAX,
            part: Part::Searched,
            random_until: 0,
            checksums: Vec::new(),
            reported: Vec::new(),
            ended: false,
            error: None,
        }
    }

    /// How many bytes have been consumed.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// What comes next: at least `len` bytes, unless the stream ends or fails sooner.
    pub fn peek(&mut self, len: usize) -> &[u8] {
        let left = usize::try_from(self.limit - self.offset).unwrap_or(usize::MAX);
        while self.end - self.start < len.min(left) && !self.ended {
            self.refill(len);
        }
        &self.buffer[self.start..][..left.min(self.end - self.start)]
    }

    /// The next line, and its length with the LF, CR or both that end it.
    pub fn peek_line(&mut self) -> (&[u8], usize) {
        let mut wanted = 256;
        loop {
            let next = self.peek(wanted);
            let (line, len) = first_line(next);
            if len < next.len() || next.len() < wanted || wanted >= MAX_LINE {
                let line = line.len();
                return (&self.peek(0)[..line], len);
            }
            wanted = 2 * next.len();
        }
    }

    /// The consumed part of the current line, or the end of it.
    pub fn line_so_far(&self) -> &[u8] {
        let behind = &self.buffer[self.start.saturating_sub(HISTORY)..self.start];
        &behind[memchr::memrchr2(b'\n', b'\r', behind).map_or(0, |at| at + 1)..]
    }

    /// Whatever `read` consumes counts as `part`.
    pub fn counting_as<T>(&mut self, part: Part, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.switch(part);
        let result = read(self);
        self.switch(outer);
        result
    }

    /// Consumes `len` bytes that have been peeked at.
    pub fn consume_as(&mut self, part: Part, len: usize) {
        self.counting_as(part, |input| input.consume(len));
    }

    /// Lets `read` see only the next `len` bytes.
    pub fn within<T>(&mut self, len: u64, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.limit;
        self.limit = outer.min(self.offset.saturating_add(len));
        let result = read(self);
        self.limit = outer;
        result
    }

    /// Gives the Adler-32 of what `read` consumes.
    pub fn with_checksum<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> (T, u32) {
        self.settle();
        self.checksums.push(Adler32::new());
        let result = read(self);
        self.settle();
        (result, self.checksums.pop().map_or(0, |sum| sum.finish()))
    }

    /// Says that the next `len` bytes should be ciphertext, or some other noise.
    pub fn expect_random(&mut self, len: u64) {
        self.settle();
        self.random_until = self.offset.saturating_add(len);
    }

    pub fn expects_random(&self) -> bool {
        self.offset < self.random_until
    }

    /// Consumes up to `offset`, and fails if the stream ends first.
    pub fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        while self.offset < offset {
            let len = self.fill_buf()?.len() as u64;
            if len == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.consume(len.min(offset - self.offset) as usize);
        }
        Ok(())
    }

    /// Consumes a run of zeros as padding, apart from its last `keep`.
    pub fn skip_zeros(&mut self, keep: usize) {
        loop {
            let next = self.peek(2 * keep + 1);
            let blocks = next.as_chunks::<64>().0.iter();
            let whole = 64 * blocks.take_while(|block| **block == [0; 64]).count();
            let zeros = whole + next[whole..].iter().take_while(|&&byte| byte == 0).count();
            let len = if next.len() <= 2 * keep && zeros == next.len() {
                zeros
            } else {
                zeros.saturating_sub(keep)
            };
            if len == 0 {
                return;
            }
            self.consume_as(Part::Padding, len);
        }
    }

    pub fn recognise(&mut self, format: Format) {
        if self.format == Format::Bytes {
            self.format = format;
        }
    }

    /// Reports that something at `offset` was not understood, once for each `cause` in a stream.
    pub fn doubt(&mut self, offset: u64, cause: &'static str) {
        if !self.reported.contains(&cause) {
            self.reported.push(cause);
            self.reader.gap_at(self.place, Some(offset), cause);
        }
    }

    /// Accounts for the last bytes, and gives the error that ended the stream, if one did.
    pub fn finish(mut self) -> io::Result<()> {
        self.settle();
        self.error.map_or(Ok(()), Err)
    }

    fn switch(&mut self, part: Part) -> Part {
        if part != self.part {
            self.settle();
        }
        std::mem::replace(&mut self.part, part)
    }

    fn settle(&mut self) {
        let bytes = &self.buffer[self.settled..self.start];
        if bytes.is_empty() {
            return;
        }
        self.settled = self.start;
        self.checksums.iter_mut().for_each(|sum| sum.write(bytes));
        self.reader.count(self.part, self.level, bytes.len() as u64);
        let first = self.offset - bytes.len() as u64;
        let show = |range: std::ops::Range<usize>, random| {
            let (offset, bytes) = (first + range.start as u64, &bytes[range]);
            if !bytes.is_empty() {
                self.reader.visit(|it| it.search(self.level, &Span { offset, bytes, random }));
            }
        };
        let len = bytes.len();
        match self.part {
            Part::Searched | Part::Structure | Part::PackedText => {
                let random = self.random_until.saturating_sub(first).min(len as u64) as usize;
                show(0..random, true);
                show(random..len, false);
            }
            Part::Padding => {
                let edge = PADDING_EDGE.min(len);
                show(0..edge, false);
                show(edge.max(len - edge)..len, false);
            }
            Part::Id | Part::Verified | Part::Packed => {}
        }
    }

    fn refill(&mut self, wanted: usize) {
        self.settle();
        if self.end == self.buffer.len() {
            let dropped = self.start.saturating_sub(HISTORY);
            self.buffer.copy_within(dropped..self.end, 0);
            (self.start, self.end) = (self.start - dropped, self.end - dropped);
            self.settled = self.start;
            let full = wanted.saturating_add(FULL_BUFFER).max(self.buffer.len());
            let len = full.min(2 * self.buffer.len());
            self.buffer.reserve_exact(len - self.buffer.len());
            self.buffer.resize(len, 0);
        }
        match self.source.read(&mut self.buffer[self.end..]) {
            Ok(0) => self.ended = true,
            Ok(len) => self.end += len,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => (self.ended, self.error) = (true, Some(error)),
        }
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.peek(1).is_empty()
            && self.offset < self.limit
            && let Some(error) = &self.error
        {
            // Repeated to every caller, so that no layer can swallow it.
            return Err(io::Error::new(error.kind(), error.to_string()));
        }
        Ok(self.peek(0))
    }

    fn consume(&mut self, len: usize) {
        self.start += len;
        self.offset += len as u64;
    }
}

impl Read for Input<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}

/// The first line of `text`, and its length with its ending.
pub(crate) fn first_line(text: &[u8]) -> (&[u8], usize) {
    let line = &text[..memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())];
    let ending = match text[line.len()..] {
        [b'\r', b'\r', b'\n', ..] => 3,
        [b'\r', b'\n', ..] => 2,
        [] => 0,
        _ => 1,
    };
    (line, line.len() + ending)
}

pub(crate) fn array<const N: usize>(source: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Reads `len` bytes and keeps at most `keep` of them.
pub(crate) fn bytes(source: &mut impl Read, len: u64, keep: usize) -> io::Result<Vec<u8>> {
    let mut kept = vec![0; len.min(keep as u64) as usize];
    source.read_exact(&mut kept)?;
    let rest = len - kept.len() as u64;
    if rest > 0 && io::copy(&mut source.take(rest), &mut io::sink())? < rest {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(kept)
}

pub(crate) fn malformed(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}
