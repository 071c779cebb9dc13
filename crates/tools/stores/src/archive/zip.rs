//! Zip archives, read from the front. The directory at the end is left to the byte search.

use std::io::{self, BufRead, Read};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::CompressionMethod;

use super::compressed::in_turn;
use crate::Format;
use crate::input::{Input, Part, array, bytes, malformed};
use crate::reader::as_file;

const HEADER_LEN: usize = 30;

const DESCRIPTOR: &[u8] = b"PK\x07\x08";

const ENCRYPTED: u8 = 1;
const SIZES_FOLLOW: u8 = 8;

const STORED: u8 = 0;
const DEFLATED: u8 = 8;

pub(crate) fn begins(first: &[u8]) -> bool {
    matches!(first, [b'P', b'K', 3, 4, ..100, ..20, _, _, ..100, 0, ..])
}

/// Reads one member.
pub(crate) fn read(input: &mut Input<'_>) {
    let offset = input.offset();
    if offset == 0 {
        input.recognise(Format::Zip);
    }
    let &[_, _, _, _, _, _, flags, _, method, ..] = input.peek(HEADER_LEN) else { return };
    let read = match method {
        _ if flags & ENCRYPTED != 0 => {
            return input.doubt(offset, "a zip archive with a password: unpack it first");
        }
        STORED | DEFLATED if flags & SIZES_FOLLOW != 0 => streamed_member(input, method),
        _ => member(input),
    };
    let goes_on = matches!(input.peek(4), [b'P', b'K', 1, 2, ..]) || begins(input.peek(HEADER_LEN));
    if read.is_err() || !goes_on {
        input.doubt(offset, "a zip archive is damaged, cut short, or packed in a rare way");
    }
}

fn member(input: &mut Input<'_>) -> io::Result<()> {
    let (reader, place) = (input.reader, input.place);
    input.counting_as(Part::Packed, |input| {
        let mut member = zip::read::read_zipfile_from_stream(input)?.ok_or(malformed("zip"))?;
        let place = place.inner(String::from_utf8_lossy(member.name_raw()));
        let needs_turn =
            matches!(member.compression(), CompressionMethod::Xz | CompressionMethod::Zstd);
        let mut unpack = || _ = reader.unpack(&mut member, &place, as_file);
        if needs_turn {
            in_turn(reader, unpack)
        } else {
            unpack()
        }
        Ok(())
    })
}

/// Java and pipes write a member's size after it, which the crate can only seek to.
fn streamed_member(input: &mut Input<'_>, method: u8) -> io::Result<()> {
    let name = input.counting_as(Part::Structure, |input| {
        let [.., a, b, c, d] = array::<HEADER_LEN>(input)?;
        let name = bytes(input, u16::from_le_bytes([a, b]).into(), usize::MAX)?;
        bytes(input, u16::from_le_bytes([c, d]).into(), 0).map(|_| name)
    })?;
    let (reader, place) = (input.reader, input.place.inner(String::from_utf8_lossy(&name)));
    let (checksum, len) = input.counting_as(Part::Packed, |input| {
        let start = input.offset();
        let source: &mut dyn Read = match method {
            STORED => &mut Stored { input, start },
            _ => &mut DeflateDecoder::new(input),
        };
        let mut member = CrcReader::new(source);
        reader.unpack(&mut member, &place, as_file);
        (member.crc().sum(), member.crc().amount())
    });
    if input.peek(4).starts_with(DESCRIPTOR) {
        input.consume(4);
    }
    let stored = u32::from_le_bytes(array(input)?);
    // The two sizes take 4 bytes each, or 8.
    let is_short = matches!(input.peek(10).get(4..10), Some([size @ .., b'P', b'K']) if *size == len.to_le_bytes());
    input.skip_to(input.offset() + if is_short { 8 } else { 16 })?;
    (stored == checksum).then_some(()).ok_or(malformed("checksum"))
}

/// A member that is not compressed, and ends at a descriptor that gives its length.
struct Stored<'i, 'a> {
    input: &'i mut Input<'a>,
    start: u64,
}

impl Read for Stored<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let so_far = self.input.offset() - self.start;
        let next = self.input.peek(out.len() + 12);
        let next = &next[..next.len().min(out.len() + 12)];
        let ends = |at: &usize| {
            next[at + 4..].get(4..8) == Some(&((so_far + *at as u64) as u32).to_le_bytes())
        };
        let len = memchr::memmem::find_iter(next, DESCRIPTOR).find(ends).unwrap_or(next.len());
        self.input.take(len as u64).read(out)
    }
}
