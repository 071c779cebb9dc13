//! A buffered stream that can look ahead, knows its offset, and shows every byte to a tap.

use std::io::{self, BufRead, ErrorKind, Read};

/// The buffer doubles up to this as a stream proves long, so a small message costs little.
const FULL_BUFFER: usize = 256 << 10;

const FIRST_BUFFER: usize = 2 << 10;

type Tap<'a> = Box<dyn FnMut(&[u8]) + 'a>;

pub(crate) struct Input<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    offset: u64,
    ended: bool,
    /// Held back until the bytes before it have been consumed.
    error: Option<io::Error>,
    tap: Option<Tap<'a>>,
}

impl<'a> Input<'a> {
    pub(crate) fn new(source: &'a mut dyn Read) -> Self {
        let buffer = vec![0; FIRST_BUFFER];
        Self { source, buffer, start: 0, end: 0, offset: 0, ended: false, error: None, tap: None }
    }

    /// Shows `tap` every byte that is not yet consumed, as it is read.
    pub(crate) fn tap(&mut self, mut tap: impl FnMut(&[u8]) + 'a) {
        tap(&self.buffer[self.start..self.end]);
        self.tap = Some(Box::new(tap));
    }

    /// How many bytes have been consumed.
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    /// What comes next: at least `len` bytes, unless the stream ends or fails sooner.
    pub(crate) fn peek(&mut self, len: usize) -> &[u8] {
        while self.end - self.start < len && !self.ended {
            self.refill(len);
        }
        &self.buffer[self.start..self.end]
    }

    /// Consumes the rest of the stream, a piece at a time.
    pub(crate) fn drain(&mut self, mut each: impl FnMut(&[u8])) -> io::Result<()> {
        loop {
            let piece = self.fill_buf()?;
            if piece.is_empty() {
                return Ok(());
            }
            each(piece);
            let len = piece.len();
            self.consume(len);
        }
    }

    /// Consumes up to `offset`, and fails if the stream ends first.
    pub(crate) fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        while self.offset < offset {
            let len = self.fill_buf()?.len() as u64;
            if len == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.consume(len.min(offset - self.offset) as usize);
        }
        Ok(())
    }

    fn refill(&mut self, wanted: usize) {
        let was_full = self.end == self.buffer.len();
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if was_full && self.buffer.len() < FULL_BUFFER.max(wanted) {
            self.buffer.resize(self.buffer.len() * 2, 0);
        }
        match self.source.read(&mut self.buffer[self.end..]) {
            Ok(0) => self.ended = true,
            Ok(len) => {
                if let Some(tap) = &mut self.tap {
                    tap(&self.buffer[self.end..][..len]);
                }
                self.end += len;
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => (self.ended, self.error) = (true, Some(error)),
        }
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.peek(1).is_empty()
            && let Some(error) = &self.error
        {
            // Repeated to every caller, so that no layer can swallow it.
            return Err(io::Error::new(error.kind(), error.to_string()));
        }
        Ok(&self.buffer[self.start..self.end])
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
