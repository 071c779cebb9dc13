//! The text files of IBM's `dmpmqmsg`, and of `qload` before it.
//!
//! ```text
//! * Queue = PAY.IN        a comment; this one names the queue
//! A FMT MQSTR             a field of the MQMD; a lone N stands for an MQMD left out
//! X 48656C6C6F  <Hello>   data in hex, perhaps with a column of text
//! S "say ~"hello~""       data as text, where ~ escapes a quote or itself
//! T a line                data as text, ending in a line feed
//! ```
//!
//! A message is its `A` lines or `N`, then its data lines. Any other line, such as a banner or a
//! summary, goes back to the byte search, which hands over again at the next line of these kinds.

use std::io::{self, BufRead, Read};

use super::data::{Descriptor, on_named_queue};
use crate::encoded::decode_hex;
use crate::input::{Input, MAX_LINE, Part, first_line};
use crate::search::search_line;
use crate::{Destination, Format};

const CHANGED: &str = "a dmpmqmsg dump with something before each line: scan the dump itself";

const ODD: &str = "a message in the dump has a line that is not understood, so the rest of it was \
    searched as it stands";

/// One message's data lines, decoded.
struct Data<'i, 'a> {
    input: &'i mut Input<'a>,
    decoded: Vec<u8>,
    taken: usize,
    ended: bool,
}

pub(crate) fn read(input: &mut Input<'_>) {
    let before = input.line_so_far();
    let is_first = before.iter().all(u8::is_ascii_whitespace) || before == "\u{feff}".as_bytes();
    let next = input.peek(256);
    let (line, len) = first_line(&next[..next.len().min(256)]);
    let is_certain = match line.trim_ascii_end() {
        [b'A', b' ', b'V', b'E', b'R', b' ', b'1' | b'2'] => true,
        [b'A', b' ', b'R', b'P', b'T', b' ', number @ ..] => number.iter().all(u8::is_ascii_digit),
        [b'N'] if is_first => matches!(next[len..], [b'X' | b'S' | b'T', b' ', ..]),
        [b'X', b' ', rest @ ..] if is_first => hex_of(rest).is_some_and(|hex| hex.len() >= 32),
        [b'*', ..] => is_first && (!line.starts_with(b"* Queue") || queue_name(line).is_some()),
        _ => false,
    };
    if is_certain && !is_first {
        input.doubt(input.offset(), CHANGED);
    } else if is_certain {
        input.recognise(Format::Dump);
        input.counting_as(Part::Structure, lines);
    }
}

fn lines(input: &mut Input<'_>) {
    let (mut md, mut start) = (Descriptor::default(), None);
    loop {
        let offset = input.offset();
        let (line, len) = input.peek_line();
        let indent = line.len() - line.trim_ascii_start().len();
        match line.trim_ascii() {
            [] if len == 0 => return,
            [] => {}
            [b'N'] => start = Some(offset),
            comment @ [b'*', ..] => {
                // A dump that was appended to another may name no queue.
                let is_title =
                    comment.starts_with(b"* DMPMQMSG") || comment.starts_with(b"* QLOAD");
                if let Some(queue) = queue_name(line).or(is_title.then(Destination::default)) {
                    input.queue = queue;
                }
            }
            [b'A', b' ', rest @ ..] if rest.len() >= 3 => {
                md.set(&rest[..3], rest[3..].trim_ascii());
                start.get_or_insert(offset);
            }
            [b'X' | b'S' | b'T'] | [b'X' | b'S' | b'T', b' ', ..] => {
                if !message(input, std::mem::take(&mut md), start.take().unwrap_or(offset)) {
                    return input.doubt(input.offset(), ODD);
                }
                continue;
            }
            _ if start.is_some() => return input.doubt(offset, ODD),
            _ => return,
        }
        input.consume(indent);
        search_line(input);
    }
}

/// Says whether it ended as a message does.
fn message(input: &mut Input<'_>, md: Descriptor, offset: u64) -> bool {
    let (reader, place) = (input.reader, input.place);
    let (message, start) = (on_named_queue(input, Format::Dump), input.offset());
    input.counting_as(Part::Packed, |input| {
        let mut data = Data { input, decoded: Vec::new(), taken: 0, ended: false };
        md.read_decoded(reader, &mut data, message, place, offset);
    });
    let moved = input.offset() > start;
    moved && !matches!(input.peek_line().0.trim_ascii_start(), [b'X' | b'S', b' ', ..])
}

fn queue_name(line: &[u8]) -> Option<Destination> {
    let name = line.trim_ascii().strip_prefix(b"* Queue")?.trim_ascii().strip_prefix(b"=")?;
    Some(Destination::queue(&String::from_utf8_lossy(name.trim_ascii())))
}

impl Read for Data<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.decoded.drain(..self.taken);
        while self.decoded.len() < out.len() && !self.ended {
            let (line, len) = self.input.peek_line();
            self.ended = len == 0 || len >= MAX_LINE || !decode(line, &mut self.decoded);
            self.input.consume(if self.ended { 0 } else { len });
        }
        self.taken = self.decoded.as_slice().read(out)?;
        Ok(self.taken)
    }
}

/// Says whether it is a data line, or an empty one, which the tool's own loader passes over.
fn decode(line: &[u8], out: &mut Vec<u8>) -> bool {
    match line.trim_ascii_start() {
        [] | [b'X' | b'S'] => true,
        [b'X', b' ', rest @ ..] => hex_of(rest).map(|hex| decode_hex(hex, out)).is_some(),
        [b'S', b' ', rest @ ..] => {
            text_of(rest.trim_ascii()).map(|text| out.extend(text)).is_some()
        }
        text @ ([b'T'] | [b'T', b' ', ..]) => {
            out.extend(text.iter().skip(2).chain(b"\n"));
            true
        }
        _ => false,
    }
}

/// The digits of a line of hex, which only its column of text may follow.
fn hex_of(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii();
    let (hex, rest) =
        line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
    let column = rest.trim_ascii_start();
    let is_column = matches!(column, [b'<', .., b'>']) && column.len() <= 2 + hex.len() * 2;
    (hex.len() % 2 == 0 && (rest.is_empty() || is_column)).then_some(hex)
}

fn text_of(line: &[u8]) -> Option<Vec<u8>> {
    let Some(quoted) = line.strip_prefix(b"\"") else { return Some(line.into()) };
    let (mut text, mut bytes) = (Vec::new(), quoted.iter().copied());
    loop {
        match bytes.next()? {
            b'"' => return bytes.next().is_none().then_some(text),
            b'~' => text.extend(bytes.next()),
            byte => text.push(byte),
        }
    }
}
