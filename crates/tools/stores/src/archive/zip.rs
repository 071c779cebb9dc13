//! Zip archives, read from the front. The directory at the end is left to the byte search.

use std::io::{self, BufRead};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::CompressionMethod;

use super::compressed::in_turn;
use crate::Format;
use crate::input::{Input, Part, array, bytes, malformed};
use crate::reader::as_file;

const HEADER_LEN: usize = 30;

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
        // Its bytes are there as they are, for the byte search.
        STORED if flags & SIZES_FOLLOW != 0 => return,
        DEFLATED if flags & SIZES_FOLLOW != 0 => streamed_member(input),
        _ => member(input),
    };
    if read.is_err() {
        input.doubt(offset, "a member of a zip archive is damaged, or packed in a rare way");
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
fn streamed_member(input: &mut Input<'_>) -> io::Result<()> {
    let name = input.counting_as(Part::Structure, |input| {
        let [.., a, b, c, d] = array::<HEADER_LEN>(input)?;
        let name = bytes(input, u16::from_le_bytes([a, b]).into(), usize::MAX)?;
        bytes(input, u16::from_le_bytes([c, d]).into(), 0).map(|_| name)
    })?;
    let (reader, place) = (input.reader, input.place.inner(String::from_utf8_lossy(&name)));
    let checksum = input.counting_as(Part::Packed, |input| {
        let mut member = CrcReader::new(DeflateDecoder::new(input));
        reader.unpack(&mut member, &place, as_file);
        member.crc().sum()
    });
    if input.peek(4).starts_with(b"PK\x07\x08") {
        input.consume(4);
    }
    (u32::from_le_bytes(array(input)?) == checksum).then_some(()).ok_or(malformed("checksum"))
}
