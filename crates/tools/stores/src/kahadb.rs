//! ActiveMQ's KahaDB journals.
//!
//! ```text
//! journal = batch* end zero*
//! batch   = u32(28) 02 "WRITE BATCH" u32(length of records) u64(checksum) record*
//! record  = u32(length of the whole record) 01 u8(command) varint(length) protobuf
//! end     = "-qMa4"
//! ```

use std::io::{self, BufRead, Read, Take};

use memchr::memmem;

use crate::carve::Carver;
use crate::input::{Input, array, bytes, malformed};
use crate::reader::Reader;
use crate::{Destination, Format, Message, Place, openwire};

const BATCH: &[u8; 16] = b"\0\0\0\x1c\x02WRITE BATCH";
const BATCH_LEN: u64 = 28;
const END: &[u8] = b"-qMa4";

const ADD_MESSAGE: u8 = 1;
const UPDATE_MESSAGE: u8 = 10;
const ADD_SCHEDULED_JOB: u8 = 11;

const MAX_NAME: usize = 64 << 10;

pub(crate) fn begins(first: &[u8]) -> bool {
    first.starts_with(BATCH)
}

/// `db-N.log` is read as a journal even if its first batch is damaged.
pub(crate) fn is_named_like(place: &Place) -> bool {
    let name = place.path.file_name().and_then(|name| name.to_str());
    let number = name.and_then(|name| name.strip_prefix("db-")?.strip_suffix(".log"));
    place.within.is_empty() && number.is_some_and(|number| number.parse::<u32>().is_ok())
}

pub(crate) fn read(reader: &Reader<'_>, input: &mut Input<'_>, place: &Place) -> io::Result<()> {
    let mut damage = Damage::default();
    while !input.fill_buf()?.is_empty() {
        let offset = input.offset();
        let whole = if begins(input.peek(BATCH.len())) {
            batch(reader, input, place, &mut damage).is_ok()
        } else {
            skip_to_batch(reader, input, place)?
        };
        if !whole {
            damage.note(offset);
        }
    }
    if let Some(first) = damage.first {
        let count = damage.count;
        let reason = format!(
            "the journal is damaged, or was being written, in {count} place(s) from offset {first}"
        );
        reader.gap(place, reason);
    }
    Ok(())
}

#[derive(Default)]
struct Damage {
    first: Option<u64>,
    count: u64,
}

impl Damage {
    fn note(&mut self, offset: u64) {
        self.first.get_or_insert(offset);
        self.count += 1;
    }
}

fn batch(
    reader: &Reader<'_>,
    input: &mut Input<'_>,
    place: &Place,
    damage: &mut Damage,
) -> io::Result<()> {
    let start = input.offset();
    input.consume(BATCH.len());
    let end = start + BATCH_LEN + u64::from(u32::from_be_bytes(array(input)?));
    input.skip_to(start + BATCH_LEN)?;
    while input.offset() < end {
        let offset = input.offset();
        let &[a, b, c, d, 1, command, ..] = input.peek(6) else { return Err(malformed("record")) };
        let len = u64::from(u32::from_be_bytes([a, b, c, d]));
        if len < 6 || offset + len > end {
            return Err(malformed("record"));
        }
        input.consume(6);
        let mut record = input.by_ref().take(len - 6);
        if matches!(command, ADD_MESSAGE | UPDATE_MESSAGE | ADD_SCHEDULED_JOB)
            && stored_message(reader, &mut record, command, place, offset).is_err()
        {
            damage.note(offset);
            reader
                .carve(&mut Input::new(&mut record), &place.inner(format!("record at {offset}")))?;
        }
        input.skip_to(offset + len)?;
    }
    Ok(())
}

/// Reads a command that holds a message, as far as the message's end.
fn stored_message(
    reader: &Reader<'_>,
    record: &mut Take<impl Read>,
    command: u8,
    place: &Place,
    offset: u64,
) -> io::Result<()> {
    varint(record)?;
    if command == UPDATE_MESSAGE {
        // Its only field is an add command.
        field(record)?;
    }
    let mut message = Message { format: Format::KahaDb, ..Message::default() };
    loop {
        match (command == ADD_SCHEDULED_JOB, field(record)?) {
            (false, Field::Bytes(2, len)) => {
                message.destination = destination(&bytes(record, len, MAX_NAME)?)?;
            }
            (false, Field::Bytes(3, len)) | (true, Field::Bytes(2, len)) => {
                message.id = String::from_utf8_lossy(&bytes(record, len, MAX_NAME)?).into();
            }
            (false, Field::Bytes(4, len)) | (true, Field::Bytes(8, len)) => {
                return openwire::read(reader, &mut record.take(len), message, place, offset);
            }
            (_, Field::Bytes(_, len)) => drop(bytes(record, len, 0)?),
            (_, Field::Number(..)) => {}
        }
    }
}

fn destination(mut fields: &[u8]) -> io::Result<Destination> {
    let mut destination = Destination::default();
    while !fields.is_empty() {
        match field(&mut fields)? {
            // 0 to 3: queue, topic, temporary queue, temporary topic.
            Field::Number(kind) => destination.topic = kind % 2 == 1,
            Field::Bytes(_, len) => {
                let name = bytes(&mut fields, len, MAX_NAME)?;
                destination.name = String::from_utf8_lossy(&name).into();
            }
        }
    }
    Ok(destination)
}

enum Field {
    Number(u64),
    /// The field's number, and the length of what follows.
    Bytes(u64, u64),
}

fn field(source: &mut impl Read) -> io::Result<Field> {
    let tag = varint(source)?;
    match tag & 7 {
        0 => Ok(Field::Number(varint(source)?)),
        2 => Ok(Field::Bytes(tag >> 3, varint(source)?)),
        _ => Err(malformed("field")),
    }
}

fn varint(source: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = array(source)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(malformed("number"))
}

/// Passes over what is not a batch, and says whether that was only unused space.
fn skip_to_batch(reader: &Reader<'_>, input: &mut Input<'_>, place: &Place) -> io::Result<bool> {
    let mut carver = Carver::new(reader, place, input.offset());
    let mut unused = true;
    loop {
        let next = input.peek(2 * BATCH.len());
        let (len, last) = match memmem::find(next, BATCH) {
            Some(start) => (start, true),
            None if next.len() < 2 * BATCH.len() => (next.len(), true),
            None => (next.len() - BATCH.len(), false),
        };
        let piece = &next[..len];
        let blank = piece.iter().fold(0, |any, byte| any | byte) == 0;
        unused &= blank || piece.iter().all(|byte| *byte == 0 || END.contains(byte));
        carver.feed(piece);
        input.consume(len);
        if last {
            carver.finish();
            return Ok(unused);
        }
    }
}
