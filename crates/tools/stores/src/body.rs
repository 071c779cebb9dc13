//! Envelopes, as a message's payload or loose among other bytes.

use std::io::BufRead;

use memchr::memmem;
use mqseal_envelope::{Header, MAGIC};

use crate::input::{Input, Part};
use crate::search::search;
use crate::{Content, Found, Message, Place};

/// A message's payload.
pub(crate) enum Body {
    Envelope(Envelope),
    Clear { len: u64 },
}

pub(crate) struct Envelope {
    offset: u64,
    header: Option<Header>,
    /// Whether it has the length that its header gives. `None` if it is too long to look at.
    whole: Option<bool>,
    verified: Option<bool>,
    bytes: Option<Vec<u8>>,
}

/// The loose envelopes of one byte search.
#[derive(Default)]
pub(crate) struct LooseEnvelopes {
    /// One that is too long to hold, and whose end has not been seen yet.
    open: Option<Envelope>,
}

impl Body {
    /// Reads the rest of `input`.
    pub fn read(input: &mut Input<'_>) -> Self {
        input.counting_as(Part::Searched, |input| {
            let start = input.offset();
            let envelope = input.peek(MAGIC.len()).starts_with(&MAGIC).then(|| begin(input));
            search(input);
            let len = input.offset() - start;
            let Some(mut envelope) = envelope else { return Self::Clear { len } };
            input.expect_random(0);
            envelope.whole = Some(envelope.whole != Some(false) && envelope.len() == Some(len));
            Self::Envelope(envelope)
        })
    }

    pub fn is_clear(&self) -> bool {
        matches!(self, Self::Clear { .. })
    }

    pub fn content(&self) -> Content<'_> {
        match self {
            Self::Envelope(envelope) => envelope.content(),
            Self::Clear { len } => Content::Clear { len: *len },
        }
    }

    /// Reports it as the payload of `message`, whose record is at `offset` in `place`.
    pub fn report(&self, input: &Input<'_>, message: &Message, place: &Place, offset: u64) {
        let found = Found { place, offset, message: Some(message), content: self.content() };
        input.reader.visit(|visitor| visitor.found(&found));
    }
}

impl LooseEnvelopes {
    pub fn read(&mut self, input: &mut Input<'_>) {
        self.finish(input);
        let envelope = begin(input);
        match envelope.whole {
            Some(_) => envelope.report(input),
            None => self.open = Some(envelope),
        }
    }

    pub fn finish(&mut self, input: &Input<'_>) {
        if let Some(mut envelope) = self.open.take() {
            envelope.whole = envelope.len().map(|len| input.offset() - envelope.offset >= len);
            envelope.report(input);
        }
    }
}

impl Envelope {
    fn len(&self) -> Option<u64> {
        self.header.map(|header| header.envelope_len() as u64)
    }

    fn content(&self) -> Content<'_> {
        match self.header {
            Some(header) if self.whole == Some(true) => {
                Content::Sealed { header, bytes: self.bytes.as_deref(), verified: self.verified }
            }
            header => Content::Broken { header },
        }
    }

    fn report(&self, input: &Input<'_>) {
        let (place, offset) = (input.place, self.offset);
        let found = Found { place, offset, message: None, content: self.content() };
        input.reader.visit(|visitor| visitor.found(&found));
    }
}

/// Consumes the envelope that comes next if it verifies. Of any other only the magic is consumed,
/// since anything could follow that.
fn begin(input: &mut Input<'_>) -> Envelope {
    let (reader, offset) = (input.reader, input.offset());
    let header = Header::parse(input.peek(Header::LEN)).ok();
    let mut envelope = Envelope { offset, header, whole: Some(false), verified: None, bytes: None };
    if let Some(header) = header {
        let len = header.envelope_len();
        if len > reader.limits.hold {
            envelope.whole = None;
        } else if let Some(bytes) = uncut(input, len) {
            reader.visit(|visitor| envelope.verified = visitor.verify(&header, bytes));
            envelope.whole = Some(true);
            envelope.bytes = envelope.verified.is_none().then(|| bytes.into());
        }
        if envelope.verified == Some(true) {
            input.consume_as(Part::Verified, len);
            input.expect_random(0);
            return envelope;
        }
    }
    input.expect_random(envelope.len().unwrap_or(0));
    input.consume(MAGIC.len());
    envelope
}

/// The next `len` bytes. Ciphertext never holds the magic, so an envelope that does was cut short.
fn uncut<'i>(input: &'i mut Input<'_>, len: usize) -> Option<&'i [u8]> {
    static FINDER: std::sync::LazyLock<memmem::Finder<'static>> =
        std::sync::LazyLock::new(|| memmem::Finder::new(&MAGIC));
    input.peek(len).get(..len).filter(|bytes| FINDER.find(&bytes[1..]).is_none())
}
