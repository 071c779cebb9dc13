//! The journals of KahaDB, of the scheduler and of the temp store.
//!
//! ```text
//! journal = batch* end zero*
//! batch   = u32(28) 02 "WRITE BATCH" u32(length of records) u64(Adler-32 of them, or 0) record*
//! record  = u32(length of the whole record) 01 (command | message)
//! end     = "-qMa4"
//! ```
//!
//! The temp store, and the scheduler until 5.10, hold bare messages.

use std::io::{self, BufRead};

use super::{command, openwire};
use crate::input::{Input, Part, array, malformed};
use crate::search::search;
use crate::{Change, Format, Journal, Message};

const BATCH: &[u8; 16] = b"\0\0\0\x1c\x02WRITE BATCH";
const END: &[u8] = b"-qMa4";

const DAMAGED: &str = "the journal is damaged or was being written, so its bytes were searched, \
    and whose messages they are is not known";

const UNKNOWN: &str = "a record of the journal is not understood, so its bytes were searched, \
    and whose message it holds is not known";

pub(crate) fn begins(first: &[u8]) -> bool {
    first.starts_with(BATCH)
}

/// Reads from a batch that the byte search came upon.
pub(crate) fn resume(input: &mut Input<'_>) {
    if input.offset() > 0 {
        input.doubt(0, DAMAGED);
    }
    read(input);
}

/// Reads to the end, or to something that is not understood.
pub(crate) fn read(input: &mut Input<'_>) {
    input.recognise(Format::KahaDb);
    let mut kind = None;
    input.counting_as(Part::Structure, |input| {
        loop {
            let (offset, next) = (input.offset(), input.peek(BATCH.len()));
            let understood = match next {
                [] => return,
                _ if begins(next) => batch(input, &mut kind).is_ok(),
                _ if next.starts_with(END) => input.skip_to(offset + END.len() as u64).is_ok(),
                [0, ..] => {
                    input.consume_as(Part::Padding, 1);
                    // A batch begins with three zeros.
                    input.skip_zeros(3);
                    true
                }
                _ => false,
            };
            if !understood {
                return input.doubt(offset, DAMAGED);
            }
        }
    });
}

fn batch(input: &mut Input<'_>, kind: &mut Option<Journal>) -> io::Result<()> {
    input.consume(BATCH.len());
    let len = u64::from(u32::from_be_bytes(array(input)?));
    let stored = u64::from_be_bytes(array(input)?);
    let end = input.offset() + len;
    let (read, checksum) = input.with_checksum(|input| {
        while input.offset() < end {
            record(input, end, kind)?;
        }
        Ok(())
    });
    let is_right = stored == 0 || stored == u64::from(checksum);
    read.and_then(|()| is_right.then_some(()).ok_or(malformed("checksum")))
}

fn record(input: &mut Input<'_>, batch_end: u64, kind: &mut Option<Journal>) -> io::Result<()> {
    let offset = input.offset();
    let &[a, b, c, d, 1, ..] = input.peek(5) else { return Err(malformed("record")) };
    let len = u64::from(u32::from_be_bytes([a, b, c, d]));
    if len < 5 || offset + len > batch_end {
        return Err(malformed("record"));
    }
    input.consume(5);
    input.within(len - 5, |input| {
        let is_bare = openwire::fills(input.peek(5), len - 5);
        let journal = if is_bare { Journal::Temporary } else { Journal::KahaDb };
        if kind.replace(journal) != Some(journal) {
            input.reader.change(input.place, None, &Change::Begin(journal));
        }
        let read = match is_bare {
            true => openwire::read(input, &mut Message::new(Format::KahaDb), offset).map(drop),
            false => command::read(input, len - 5, offset),
        };
        if read.is_err() || !input.peek(1).is_empty() {
            input.doubt(offset, UNKNOWN);
            input.counting_as(Part::Searched, search);
        }
    });
    input.skip_to(offset + len)
}
