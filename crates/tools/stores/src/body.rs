//! A message's payload: an envelope, or clear bytes that may be compressed.

use std::io::{self, BufRead};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use mqseal_envelope::{Header, MAGIC};

use crate::carve::Gathered;
use crate::input::Input;
use crate::reader::{GZIP, Reader, archive_kind};
use crate::{Content, Place};

pub(crate) enum Body {
    Envelope(Gathered),
    Clear { len: u64, inflated: bool },
}

impl Body {
    /// Reads the rest of `input` as the payload of the message at `offset` in `place`.
    pub(crate) fn read(
        reader: &Reader<'_>,
        input: &mut Input<'_>,
        place: &Place,
        offset: u64,
    ) -> io::Result<Self> {
        let start = input.offset();
        let first = input.peek(Header::LEN);
        if first.starts_with(&MAGIC) {
            let mut envelope = Gathered::new(first, reader.limits.hold);
            input.drain(|piece| envelope.push(piece))?;
            return Ok(Self::Envelope(envelope));
        }
        let inside = place.inner(format!("message at {offset}"));
        let mut inflated = false;
        if first.starts_with(GZIP) {
            let mut decoder = MultiGzDecoder::new(&mut *input);
            inflated = true;
            reader.unpack_or_gap(&mut decoder, &inside.inner("gzip"));
        } else if let Some(prefix) = zlib_start(first) {
            // OpenWire says that a body is compressed only after the body, so this is a guess.
            input.consume(prefix);
            let mut decoder = ZlibDecoder::new(&mut *input);
            inflated = reader.unpack(&mut decoder, &inside.inner("inflated")).is_ok();
        } else if let Some(kind) = archive_kind(first) {
            reader.gap(&inside, format!("its body is a {kind} archive, which cannot be opened"));
        }
        reader.carve(input, &inside)?;
        Ok(Self::Clear { len: input.offset() - start, inflated })
    }

    pub(crate) fn content(&self) -> Content<'_> {
        match self {
            Self::Envelope(envelope) => envelope.content(),
            Self::Clear { len, .. } => Content::Clear { len: *len },
        }
    }
}

/// A JMS BytesMessage puts its length before the zlib stream; the other types do not.
fn zlib_start(bytes: &[u8]) -> Option<usize> {
    let is_zlib =
        |at: &usize| matches!(bytes.get(*at..), Some([0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]));
    [0, 4].into_iter().find(is_zlib)
}
