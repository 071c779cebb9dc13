//! The archives of `pg_dump -Fc`, whose blocks hold each table's rows as a plain dump has them.
//!
//! ```text
//! archive = header u(count) entry* block*
//! block   = 01 int(id) chunks | 03 int(id) (int(large object) chunks)* int(0)
//! chunks  = (int(length) bytes)* int(0)
//! int     = u8(sign) and little-endian bytes
//! ```

use std::io::{self, Read};

use crate::Format;
use crate::input::{Input, Part, array, malformed};
use crate::reader::as_file;
use crate::search::search;

const TABLE: u8 = 1;
const LARGE_OBJECTS: u8 = 3;

struct Chunks<'i, 'a> {
    input: &'i mut Input<'a>,
    /// Of the current chunk, or `None` after the last.
    left: Option<u64>,
}

/// The other formats keep their rows in files of their own.
pub(crate) fn begins(first: &[u8]) -> bool {
    matches!(first, [b'P', b'G', b'D', b'M', b'P', 1, _, _, _, _, 1, ..])
}

pub(crate) fn read(input: &mut Input<'_>) {
    input.recognise(Format::PgDump);
    if input.counting_as(Part::Structure, archive).is_err() {
        let reason = "a pg_dump archive that is damaged, or of a later version: \
            scan what `pg_restore -f FILE` makes of it";
        input.doubt(input.offset(), reason);
    }
}

fn archive(input: &mut Input<'_>) -> io::Result<()> {
    let [_, _, _, _, _, _, version @ 12..=16, _, 4, offset_len, _] = array(input)? else {
        return Err(malformed("version"));
    };
    let compressed = if version < 15 { int(input)? != 0 } else { array(input)? != [0] };
    (0..7).try_for_each(|_| int(input).map(drop))?; // when it was made
    texts(input, 3)?;
    for _ in 0..int(input)? {
        (0..2).try_for_each(|_| int(input).map(drop))?;
        texts(input, 4)?;
        int(input)?;
        texts(input, if version < 14 { 5 } else { 6 })?;
        if version >= 16 {
            int(input)?;
        }
        texts(input, 2)?;
        while text(input)? {} // what it depends on
        input.skip_to(input.offset() + 1 + u64::from(offset_len))?;
    }
    while !input.peek(1).is_empty() {
        match (array(input)?, int(input)?) {
            ([TABLE], id) => block(input, &format!("table {id}"), compressed)?,
            ([LARGE_OBJECTS], _) => {
                while let id @ 1.. = int(input)? {
                    block(input, &format!("large object {id}"), compressed)?;
                }
            }
            _ => return Err(malformed("block")),
        }
    }
    Ok(())
}

fn block(input: &mut Input<'_>, name: &str, compressed: bool) -> io::Result<()> {
    let (reader, place) = (input.reader, input.place.inner(name));
    let format = input.counting_as(Part::Packed, |input| {
        reader.unpack(&mut Chunks { input, left: Some(0) }, &place, as_file)
    });
    match format {
        Some(Format::Zlib | Format::Zstd) => Ok(()),
        Some(_) if !compressed => Ok(()),
        _ => Err(malformed("block")),
    }
}

fn texts(input: &mut Input<'_>, count: usize) -> io::Result<()> {
    (0..count).try_for_each(|_| text(input).map(drop))
}

/// Searches a text, and says whether there was one.
fn text(input: &mut Input<'_>) -> io::Result<bool> {
    let Ok(len) = u64::try_from(int(input)?) else { return Ok(false) };
    input.within(len, search);
    Ok(true)
}

fn int(source: &mut impl Read) -> io::Result<i64> {
    let [sign @ (0 | 1), bytes @ ..] = array::<5>(source)? else { return Err(malformed("sign")) };
    Ok(i64::from(u32::from_le_bytes(bytes)) * if sign == 1 { -1 } else { 1 })
}

impl Read for Chunks<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.left == Some(0) {
            self.left = Some(int(self.input)?.unsigned_abs()).filter(|&len| len > 0);
        }
        let Some(left) = &mut self.left else { return Ok(0) };
        let len = self.input.take(*left).read(out)?;
        *left -= len as u64;
        if len == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(len) }
    }
}
