//! Tar archives, member by member.

use std::cell::Cell;
use std::io::{self, Read};

use tar::{Archive, Entry, Header};

use crate::input::{Input, Part, array, malformed};
use crate::reader::{Reader, as_file};
use crate::{Format, Place};

const BLOCK: usize = 512;

/// The most that may come between two members, and so be held: long names, and maps of holes.
const MAX_HEADERS: u64 = 4 << 20;

/// The archive's bytes. Outside a member, only `headers_left` more may be read.
struct Source<'i, 'a> {
    input: &'i mut Input<'a>,
    headers_left: &'i Cell<Option<u64>>,
}

/// A member that POSIX's format stores without its holes. The crate expands only GNU's.
struct Sparse<R> {
    source: R,
    /// Where each stored piece begins, and its length. The last is first.
    pieces: Vec<(u64, u64)>,
    offset: u64,
}

pub(crate) fn begins(first: &[u8]) -> bool {
    let Some(block) = first.get(..BLOCK) else { return false };
    let mut header = Header::from_byte_slice(block).clone();
    header.cksum().is_ok_and(|stored| {
        header.set_cksum();
        header.cksum().is_ok_and(|right| right == stored) && header.entry_size().is_ok()
    })
}

pub(crate) fn read(input: &mut Input<'_>) {
    input.recognise(Format::Tar);
    let (reader, place) = (input.reader, input.place);
    // Another archive may have been appended.
    while begins(input.peek(BLOCK)) {
        let headers_left = Cell::new(Some(MAX_HEADERS));
        let mut archive = Archive::new(Source { input, headers_left: &headers_left });
        let read = archive.entries().and_then(|mut entries| {
            entries.try_for_each(|entry| member(reader, place, entry?, &headers_left))
        });
        if read.is_err() {
            return input.doubt(input.offset(), "the tar archive is damaged or cut short");
        }
        input.skip_zeros(0);
    }
    if !input.peek(1).is_empty() {
        input.doubt(input.offset(), "something follows the end of the tar archive");
    }
}

fn member(
    reader: &Reader<'_>,
    place: &Place,
    mut entry: Entry<'_, Source<'_, '_>>,
    headers_left: &Cell<Option<u64>>,
) -> io::Result<()> {
    let mut name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
    let (mut map, mut map_is_in_data) = (Vec::new(), false);
    for extension in entry.pax_extensions()?.into_iter().flatten() {
        let extension = extension?;
        let value = String::from_utf8_lossy(extension.value_bytes());
        match extension.key_bytes().strip_prefix(b"GNU.sparse.") {
            Some(b"name") => name = value.into(),
            Some(b"major") => map_is_in_data = true,
            Some(b"map" | b"offset" | b"numbytes") => {
                value.split(',').try_for_each(|text| number(text).map(|it| map.push(it)))?;
            }
            _ => {}
        }
    }
    if map_is_in_data {
        map = read_map(&mut entry)?;
    }
    if entry.header().entry_type().as_byte() == b'M' {
        reader.gap(&place.inner(&name), "it continues a file from another volume of the archive");
    }
    headers_left.set(None);
    let place = place.inner(name);
    if map.is_empty() {
        reader.unpack(&mut entry, &place, as_file);
    } else {
        let pieces = map.as_chunks().0.iter().rev().map(|&[start, len]| (start, len)).collect();
        reader.unpack(&mut Sparse { source: &mut entry, pieces, offset: 0 }, &place, as_file);
    }
    headers_left.set(Some(MAX_HEADERS));
    Ok(())
}

/// A count of pieces, and two numbers for each, on lines that fill whole blocks.
fn read_map(source: &mut impl Read) -> io::Result<Vec<u64>> {
    let (mut numbers, mut line) = (Vec::<u64>::new(), String::new());
    loop {
        for byte in array::<BLOCK>(source)? {
            if byte != b'\n' {
                line.push(byte.into());
                continue;
            }
            numbers.push(number(&std::mem::take(&mut line))?);
            if numbers[0].checked_mul(2) == Some(numbers.len() as u64 - 1) {
                return Ok(numbers.split_off(1));
            }
        }
    }
}

fn number(text: &str) -> io::Result<u64> {
    text.parse().map_err(|_| malformed("a map of holes"))
}

impl Read for Source<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let left = self.headers_left.get();
        let part = if left.is_some() { Part::Structure } else { Part::Packed };
        let len = self.input.counting_as(part, |input| input.read(out))?;
        // A whole archive ends in a block of zeros, and nothing is read after that.
        if len == 0 && !out.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match left.map(|left| left.checked_sub(len as u64)) {
            Some(None) => return Err(malformed("the headers are too long")),
            Some(left) => self.headers_left.set(left),
            None => {}
        }
        Ok(len)
    }
}

impl<R: Read> Read for Sparse<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(&(start, len)) = self.pieces.last() {
            let read = match start.checked_sub(self.offset) {
                Some(hole @ 1..) => io::repeat(0).take(hole).read(out)?,
                _ => {
                    let left = start.saturating_add(len).saturating_sub(self.offset);
                    self.source.by_ref().take(left).read(out)?
                }
            };
            if read > 0 {
                self.offset += read as u64;
                return Ok(read);
            }
            self.pieces.pop();
        }
        // Whatever the map leaves out.
        self.source.read(out)
    }
}
