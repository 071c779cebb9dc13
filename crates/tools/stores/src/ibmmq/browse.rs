//! The listings of IBM's sample program `amqsbcg`.
//!
//! ```text
//!  MQOPEN - 'PAY.IN'
//! ****Message descriptor****
//!   Encoding : 546  CodedCharSetId : 1208
//!   Format : 'MQSTR   '
//! ****   Message      ****
//!  length - 5 of 5 bytes
//! 00000000:  4865 6C6C 6F                            'Hello           '
//! ```

use std::io::{self, BufRead, Read};

use super::data::{Descriptor, on_named_queue};
use crate::encoded::decode_hex;
use crate::input::{Input, Part};
use crate::search::search_line;
use crate::{Destination, Format};

pub(crate) const OPEN: &[u8] = b"MQOPEN - '";
pub(crate) const DESCRIPTOR: &[u8] = b"****Message descriptor****";
pub(crate) const DATA: &[u8] = b"****   Message      ****";

/// The fields that matter, and their names in a dump.
const FIELDS: [(&str, &[u8]); 9] = [
    ("Format", b"FMT"),
    ("MsgId", b"MSI"),
    ("GroupId", b"GRP"),
    ("Encoding", b"ENC"),
    ("CodedCharSetId", b"CCS"),
    ("MsgType", b"MST"),
    ("MsgFlags", b"MSF"),
    ("MsgSeqNumber", b"MSQ"),
    ("Offset", b"OFF"),
];

const CUT: &str = "an amqsbcg listing shows only part of a message: scan a dump by dmpmqmsg";

/// One message's lines of hex, decoded.
struct Data<'i, 'a> {
    input: &'i mut Input<'a>,
    decoded: Vec<u8>,
    taken: usize,
    /// How many bytes the lines so far hold.
    len: u64,
    ended: bool,
}

pub(crate) fn note_queue(input: &mut Input<'_>) {
    let name =
        input.peek(64)[OPEN.len()..].iter().take(48).take_while(|byte| !b"'\r\n".contains(byte));
    let name: String = name.map(|&byte| char::from(byte)).collect();
    input.queue = Destination::queue(name.trim());
}

/// Reads one message.
pub(crate) fn read(input: &mut Input<'_>) {
    let (reader, place, offset) = (input.reader, input.place, input.offset());
    input.recognise(Format::Listing);
    let Some((md, shown, len)) = input.counting_as(Part::Structure, descriptor) else {
        return input.doubt(offset, CUT);
    };
    let mut message = on_named_queue(input, Format::Listing);
    message.may_be_cut = shown < len;
    let read = input.counting_as(Part::Packed, |input| {
        let mut data = Data { input, decoded: Vec::new(), taken: 0, len: 0, ended: false };
        md.read_decoded(reader, &mut data, message, place, offset);
        data.len
    });
    if read != len {
        input.doubt(offset, CUT);
    }
}

/// Reads to the line that gives the lengths that are shown and that there are.
fn descriptor(input: &mut Input<'_>) -> Option<(Descriptor, u64, u64)> {
    let (mut md, mut in_properties) = (Descriptor::default(), false);
    search_line(input);
    loop {
        let (line, len) = input.peek_line();
        let text = String::from_utf8_lossy(line.trim_ascii()).into_owned();
        if len == 0 || text.as_bytes() == DESCRIPTOR || text.starts_with("00000000:") {
            return None;
        }
        in_properties |= text.starts_with("****");
        let words: Vec<_> = text.split_whitespace().collect();
        for (name, code) in FIELDS.into_iter().filter(|_| !in_properties) {
            let value = words.windows(3).find(|words| words[..2] == [name, ":"]).map(|it| it[2]);
            let value = value.map(|it| it.strip_prefix("X'").unwrap_or(it).trim_matches('\''));
            value.inspect(|value| md.set(code, value.as_bytes()));
        }
        if text.as_bytes() == DATA {
            input.consume(len);
        } else {
            search_line(input);
        }
        if let ["length", "-", shown, .., "bytes"] = words[..] {
            return Some((md, shown.parse().ok()?, words[words.len() - 2].parse().ok()?));
        }
    }
}

impl Read for Data<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.decoded.drain(..self.taken);
        while self.decoded.len() < out.len() && !self.ended {
            let (before, (line, len)) = (self.decoded.len(), self.input.peek_line());
            self.ended =
                len == 0 || decode(line.trim_ascii(), self.len, &mut self.decoded).is_none();
            self.input.consume(if self.ended { 0 } else { len });
            self.len += (self.decoded.len() - before) as u64;
        }
        self.taken = self.decoded.as_slice().read(out)?;
        Ok(self.taken)
    }
}

/// Decodes the line for `offset`, or an empty one. In a UTF-8 locale groups are of any length.
fn decode(line: &[u8], offset: u64, out: &mut Vec<u8>) -> Option<()> {
    if line.is_empty() {
        return Some(());
    }
    let (label, rest) = line.split_at_checked(9)?;
    let label = str::from_utf8(label.strip_suffix(b":")?).ok()?;
    let hex = rest.split(|&byte| byte == b'\'').next()?;
    let hex: Vec<_> = hex.iter().copied().filter(|&byte| byte != b' ').collect();
    let is_hex = hex.len() % 2 == 0 && hex.iter().all(u8::is_ascii_hexdigit);
    let is_next = u64::from_str_radix(label, 16) == Ok(offset) && line.len() < 128;
    (is_hex && is_next).then(|| decode_hex(&hex, out))
}
