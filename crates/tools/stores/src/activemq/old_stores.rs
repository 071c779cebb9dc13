//! The Kaha store, which ActiveMQ had until 5.7, and the LevelDB store, which it had until 5.16.
//! Neither has a signature, so their files are known by name.
//!
//! ```text
//! Kaha's item      = u8(type) u32(length) data     a message's is u32(length) and a tight message
//! LevelDB's record = "*" u8(type) u32(CRC) u32(length) data
//! ```

use std::io::{self, BufRead};

use super::openwire;
use crate::input::{Input, Part, array, malformed};
use crate::search::search;
use crate::{Format, Message, Place};

const LEVELDB_MESSAGE: u8 = 5;

pub(crate) fn format(place: &Place) -> Option<Format> {
    let name = place.name();
    let is_position = |stem: &str| stem.len() == 16 && u64::from_str_radix(stem, 16).is_ok();
    if name.starts_with("data-queue-data-") || name.starts_with("data-topic-data-") {
        return Some(Format::Kaha);
    }
    name.strip_suffix(".log").is_some_and(is_position).then_some(Format::LevelDb)
}

pub(crate) fn read(input: &mut Input<'_>, format: Format) {
    input.recognise(format);
    while input.peek(1).first().is_some_and(|&byte| byte != 0) {
        let offset = input.offset();
        if input.counting_as(Part::Structure, |input| record(input, format)).is_err() {
            let reason = "a record is damaged, or compressed by logCompression, so its bytes were \
                searched, and whose message it holds is not known";
            return input.doubt(offset, reason);
        }
    }
    input.skip_zeros(0);
    if !input.peek(1).is_empty() {
        input.doubt(input.offset(), "something follows the store's last record");
    }
}

fn record(input: &mut Input<'_>, format: Format) -> io::Result<()> {
    let (offset, mut message) = (input.offset(), Message::new(format));
    let kind = match (format, array(input)?) {
        (Format::LevelDb, [b'*']) => array::<5>(input)?[0],
        (Format::Kaha, [kind @ 1..=2]) => kind,
        _ => return Err(malformed("record")),
    };
    let len = u64::from(u32::from_be_bytes(array(input)?));
    let end = input.offset() + len;
    input.within(len, |input| {
        let first = input.peek(9);
        if format == Format::Kaha && first.len() >= 9 && openwire::fills(&first[4..], len - 4) {
            input.consume(4);
            openwire::read_tight(input, &mut message, offset)?;
        } else if format == Format::LevelDb && kind == LEVELDB_MESSAGE {
            openwire::fills(first, len).then_some(()).ok_or(malformed("message"))?;
            openwire::read(input, &mut message, offset)?;
        }
        search(input);
        input.skip_to(end)
    })
}
