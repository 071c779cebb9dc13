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
//! A message is its `A` lines or `N`, then its data lines. Hex would look like card numbers,
//! so the visitor is shown only what has been decoded.

use std::io::{self, BufRead, Read};

use mqseal_mqformat::Shape;

use crate::ibmmq::{self, DEFAULT_SHAPE};
use crate::input::Input;
use crate::reader::Reader;
use crate::{Destination, Format, Message, Place};

/// The longest line. The tool's own are under 100 bytes unless it is told otherwise.
const MAX_LINE: u64 = 8 << 20;

/// How much text from outside the messages' data is gathered before it is shown.
const MAX_ASIDE: usize = 64 << 10;

pub(crate) fn begins(first: &[u8]) -> bool {
    let mut lines = first.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
    let mut meant = lines.clone().filter(|line| !matches!(line, [] | [b'*', ..]));
    lines
        .any(|line| line.starts_with(b"* DMPMQMSG Version") || line.starts_with(b"* QLOAD Version"))
        && first.starts_with(b"*")
        || match (meant.next(), meant.next()) {
            (Some(b"N"), Some([b'X' | b'S' | b'T', b' ', ..])) => true,
            (Some(one), Some([b'A', b' ', ..])) => one.starts_with(b"A VER "),
            _ => false,
        }
}

pub(crate) fn read(reader: &Reader<'_>, input: &mut Input<'_>, place: &Place) -> io::Result<()> {
    let mut lines = Lines::new(input)?;
    let mut message = Message { format: Format::Dump, ..Message::default() };
    let mut shape = DEFAULT_SHAPE;
    let mut start = None;
    while !lines.line.is_empty() {
        match lines.text() {
            [b'X' | b'S' | b'T'] | [b'X' | b'S' | b'T', b' ', ..] => {
                let offset = start.take().unwrap_or(lines.offset);
                lines.show_aside(reader, place);
                let inside = place.inner(format!("message at {offset}"));
                let mut data = Data { lines: &mut lines, decoded: Vec::new(), taken: 0 };
                reader.run(Input::new(&mut data), &inside, |input| {
                    ibmmq::read(reader, input, shape, message.clone(), place, offset)
                })?;
                shape = DEFAULT_SHAPE;
                (message.id, message.report) = (String::new(), false);
                continue;
            }
            [b'A', b' ', rest @ ..] if rest.len() >= 3 => {
                let (name, value) = (&rest[..3], rest[3..].trim_ascii());
                let shown = attribute(name, value, &mut shape, &mut message);
                start.get_or_insert(lines.offset);
                lines.aside.extend(shown);
            }
            b"N" => start = Some(lines.offset),
            _ => {
                if let Some(queue) = queue_name(lines.text()) {
                    message.destination = Destination::queue(&queue);
                }
                lines.set_aside();
            }
        }
        if lines.aside.len() > MAX_ASIDE {
            lines.show_aside(reader, place);
        }
        lines.advance()?;
    }
    lines.show_aside(reader, place);
    if let Some(offset) = lines.first_odd {
        reader.gap(
            place,
            format!("the dump has lines that are not understood, from offset {offset}"),
        );
    }
    Ok(())
}

/// Takes in one field of the MQMD, and returns it as text to be searched.
fn attribute(name: &[u8], value: &[u8], md: &mut Shape, message: &mut Message) -> Vec<u8> {
    let text = String::from_utf8_lossy(value);
    match name {
        b"FMT" => md.format = std::array::from_fn(|i| value.get(i).copied().unwrap_or(b' ')),
        b"ENC" => md.encoding = text.parse().unwrap_or(md.encoding),
        b"CCS" => md.ccsid = text.parse().unwrap_or(md.ccsid),
        b"MST" => message.report = text == "4",
        b"MSI" => message.id = text.to_ascii_lowercase(),
        _ => {}
    }
    let in_hex = matches!(name, b"MSI" | b"COI" | b"ACC" | b"AIX" | b"AOX" | b"GRP");
    let mut shown = hex::decode(value).ok().filter(|_| in_hex).unwrap_or_else(|| value.into());
    shown.push(b'\n');
    shown
}

fn queue_name(line: &[u8]) -> Option<String> {
    let name = line.strip_prefix(b"* Queue")?.trim_ascii().strip_prefix(b"=")?;
    Some(String::from_utf8_lossy(name.trim_ascii()).into())
}

struct Lines<'a, 'i> {
    input: &'a mut Input<'i>,
    /// The current line with its ending, which is empty at the end of the file.
    line: Vec<u8>,
    offset: u64,
    /// Comments, descriptors and odd lines, since `aside_offset`.
    aside: Vec<u8>,
    aside_offset: u64,
    first_odd: Option<u64>,
}

impl<'a, 'i> Lines<'a, 'i> {
    fn new(input: &'a mut Input<'i>) -> io::Result<Self> {
        let (line, aside) = (Vec::new(), Vec::new());
        let mut lines = Self { input, line, offset: 0, aside, aside_offset: 0, first_odd: None };
        lines.advance()?;
        Ok(lines)
    }

    fn advance(&mut self) -> io::Result<()> {
        self.line.clear();
        self.offset = self.input.offset();
        if self.aside.is_empty() {
            self.aside_offset = self.offset;
        }
        if self.input.take(MAX_LINE).read_until(b'\n', &mut self.line)? as u64 == MAX_LINE {
            self.first_odd.get_or_insert(self.offset);
        }
        Ok(())
    }

    fn text(&self) -> &[u8] {
        let text = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
        text.strip_suffix(b"\r").unwrap_or(text)
    }

    fn set_aside(&mut self) {
        if !matches!(self.line.trim_ascii(), [] | [b'*', ..]) {
            self.first_odd.get_or_insert(self.offset);
        }
        self.aside.extend_from_slice(&self.line);
    }

    fn show_aside(&mut self, reader: &Reader<'_>, place: &Place) {
        let place = place.inner(format!("lines at {}", self.aside_offset));
        // Reading a slice cannot fail.
        let _ = reader.run(Input::new(&mut &self.aside[..]), &place, |input| input.drain(|_| {}));
        self.aside.clear();
    }
}

/// One message's data lines, decoded.
struct Data<'l, 'a, 'i> {
    lines: &'l mut Lines<'a, 'i>,
    decoded: Vec<u8>,
    taken: usize,
}

impl Read for Data<'_, '_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.decoded.drain(..self.taken);
        self.taken = 0;
        while self.decoded.len() < out.len() {
            let understood = match self.lines.text() {
                [b'X' | b'S'] => true,
                [b'X', b' ', rest @ ..] => decode_hex(rest.trim_ascii_start(), &mut self.decoded),
                [b'S', b' ', rest @ ..] => decode_text(rest.trim_ascii(), &mut self.decoded),
                [b'T', b' ', rest @ ..] | [b'T', rest @ ..] => {
                    self.decoded.extend(rest.iter().chain(b"\n"));
                    true
                }
                // The tool's own loader passes over these within a message.
                [] if !self.lines.line.is_empty() => true,
                _ => break,
            };
            if !understood {
                // Still searched, as it stands.
                self.decoded.extend_from_slice(&self.lines.line);
                self.lines.first_odd.get_or_insert(self.lines.offset);
            }
            self.lines.advance()?;
        }
        self.taken = self.decoded.as_slice().read(out)?;
        Ok(self.taken)
    }
}

fn decode_hex(line: &[u8], out: &mut Vec<u8>) -> bool {
    let digits = &line[..memchr::memchr(b' ', line).unwrap_or(line.len())];
    let start = out.len();
    out.resize(start + digits.len() / 2, 0);
    hex::decode_to_slice(digits, &mut out[start..]).inspect_err(|_| out.truncate(start)).is_ok()
}

fn decode_text(line: &[u8], out: &mut Vec<u8>) -> bool {
    let Some(quoted) = line.strip_prefix(b"\"") else {
        out.extend_from_slice(line);
        return true;
    };
    let mut bytes = quoted.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => return true,
            b'~' => out.extend(bytes.next()),
            _ => out.push(byte),
        }
    }
    false
}
