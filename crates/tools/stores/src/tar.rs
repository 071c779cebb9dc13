//! Tar archives, so that a backup's journals are read message by message too.

use std::io::{self, BufRead, Read};

use crate::Place;
use crate::input::{Input, bytes};
use crate::reader::Reader;

const BLOCK: usize = 512;

/// The most that is kept of a long name or an extended header.
const MAX_EXTENDED: usize = 64 << 10;

pub(crate) fn begins(first: &[u8]) -> bool {
    header(first).is_some_and(|header| header[257..].starts_with(b"ustar"))
}

pub(crate) fn read<'a>(
    reader: &'a Reader<'_>,
    mut input: Input<'a>,
    place: &Place,
) -> io::Result<()> {
    let (mut long_name, mut long_len) = (None, None);
    loop {
        let next = input.peek(BLOCK);
        if next.len() >= BLOCK && next[..BLOCK] == [0; BLOCK] {
            // The end, unless another archive was appended.
            input.consume(BLOCK);
            continue;
        }
        let Some((header, len)) = header(next).and_then(|h| Some((*h, number(&h[124..136])?)))
        else {
            break;
        };
        input.consume(BLOCK);
        let kind = header[156];
        let extended = matches!(kind, b'L' | b'K' | b'x' | b'g');
        let len = if extended { len } else { long_len.take().unwrap_or(len) };
        let end = input.offset().saturating_add(len);
        if extended {
            let text = bytes(&mut input, len, MAX_EXTENDED)?;
            if kind == b'L' {
                long_name = Some(string(&text));
            } else if kind == b'x' {
                let text = String::from_utf8_lossy(&text);
                let value = |key| text.lines().find_map(|l| l.split_once(' ')?.1.strip_prefix(key));
                long_name = value("path=").map(String::from);
                long_len = value("size=").and_then(|len| len.parse().ok());
            }
        } else {
            let member = place.inner(long_name.take().unwrap_or_else(|| name(&header)));
            reader.nested(&mut input.by_ref().take(len), &member)?;
        }
        input.skip_to(end.checked_next_multiple_of(BLOCK as u64).unwrap_or(end))?;
    }
    if input.fill_buf()?.is_empty() {
        return Ok(());
    }
    let offset = input.offset();
    reader.gap(place, format!("the tar archive is damaged at offset {offset}"));
    let rest = place.inner(format!("from offset {offset}"));
    reader.run(input, &rest, |input| reader.carve(input, place))
}

/// The block at the start of `bytes`, if its checksum is right.
fn header(bytes: &[u8]) -> Option<&[u8; BLOCK]> {
    let block = bytes.first_chunk::<BLOCK>()?;
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>();
    let stored = &block[148..156];
    (number(stored)? == sum(block) - sum(stored) + sum(&[b' '; 8])).then_some(block)
}

/// Octal, or GNU's binary form for members of 8 GiB and more.
fn number(field: &[u8]) -> Option<u64> {
    if field[0] == 0x80 {
        return field.last_chunk().copied().map(u64::from_be_bytes);
    }
    u64::from_str_radix(string(field).trim(), 8).ok()
}

fn name(header: &[u8; BLOCK]) -> String {
    let (folder, name) = (string(&header[345..500]), string(&header[..100]));
    // GNU's format keeps other things where POSIX has the folder.
    if folder.is_empty() || header[262] != 0 { name } else { format!("{folder}/{name}") }
}

fn string(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}
