//! Finds envelopes among bytes of no known format.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use memchr::memmem::Finder;
use mqseal_envelope::{Header, MAGIC};

use crate::reader::Reader;
use crate::{Content, Found, Place};

/// An envelope above this size is held by one thread at a time, so that memory does not grow
/// with the number of cores.
const LARGE: usize = 512 << 10;

static LARGE_TURN: Mutex<()> = Mutex::new(());

static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(&MAGIC));

/// Takes a stream in pieces of any size.
pub(crate) struct Carver<'a, 'v> {
    reader: &'a Reader<'v>,
    place: &'a Place,
    /// Bytes not yet dealt with, which begin at `offset`.
    window: Vec<u8>,
    offset: u64,
    current: Option<(u64, Gathered)>,
}

/// An envelope that arrives in pieces. A thread must drop one before it begins another.
pub(crate) struct Gathered {
    header: Option<Header>,
    len: usize,
    held: Option<Vec<u8>>,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl<'a, 'v> Carver<'a, 'v> {
    pub(crate) fn new(reader: &'a Reader<'v>, place: &'a Place, offset: u64) -> Self {
        Self { reader, place, window: Vec::new(), offset, current: None }
    }

    pub(crate) fn feed(&mut self, piece: &[u8]) {
        self.window.extend_from_slice(piece);
        self.advance(self.window.len().saturating_sub(Header::LEN));
    }

    pub(crate) fn finish(mut self) {
        self.advance(self.window.len());
        self.report();
    }

    /// Deals with the window's first `len` bytes, looking beyond them only for a header.
    fn advance(&mut self, len: usize) {
        let mut window = std::mem::take(&mut self.window);
        let mut done = 0;
        for start in FINDER.find_iter(&window).take_while(|&start| start < len) {
            // Ciphertext never holds the magic, so an envelope that does was cut short.
            self.gather(&window[done..start]);
            self.report();
            let gathered = Gathered::new(&window[start..], self.reader.limits.hold);
            self.current = Some((self.offset + start as u64, gathered));
            done = start;
        }
        self.gather(&window[done..len]);
        window.drain(..len);
        self.window = window;
        self.offset += len as u64;
    }

    fn gather(&mut self, bytes: &[u8]) {
        if let Some((_, envelope)) = &mut self.current {
            envelope.push(&bytes[..bytes.len().min(envelope.lacks())]);
            if envelope.lacks() == 0 {
                self.report();
            }
        }
    }

    fn report(&mut self) {
        if let Some((offset, envelope)) = self.current.take() {
            let content = envelope.content();
            self.reader.found(&Found { place: self.place, offset, message: None, content });
        }
    }
}

impl Gathered {
    /// Reads the header at the start of `bytes`. They are still to be pushed.
    pub(crate) fn new(bytes: &[u8], hold: usize) -> Self {
        let header = Header::parse(bytes).ok();
        let len = header.map(|header| header.envelope_len()).filter(|&len| len <= hold);
        let large = len.is_some_and(|len| len > LARGE);
        let turn = large.then(|| LARGE_TURN.lock().unwrap_or_else(PoisonError::into_inner));
        Self { header, len: 0, held: len.map(Vec::with_capacity), _turn: turn }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let fits = bytes.len().min(self.lacks());
        if let Some(held) = &mut self.held {
            held.extend_from_slice(&bytes[..fits]);
        }
        self.len += bytes.len();
    }

    pub(crate) fn content(&self) -> Content<'_> {
        match self.header {
            Some(header) if header.envelope_len() == self.len => {
                Content::Sealed { header, bytes: self.held.as_deref() }
            }
            header => Content::Broken { header },
        }
    }

    fn lacks(&self) -> usize {
        self.header.map_or(0, |header| header.envelope_len().saturating_sub(self.len))
    }
}
