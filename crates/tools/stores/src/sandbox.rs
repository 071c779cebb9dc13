//! The sandbox's log: lines of JSON, of which some are followed by a message.

use std::io::{self, BufRead, Read};

use libmqm_sys::{MQMD_LENGTH_2, MQMF_SEGMENT, MQMT_REPORT};
use mqseal_mqformat::descriptor::{self, LITTLE_ENDIAN};
use mqseal_mqformat::{Shape, rfh2};
use mqseal_property::Value;
use serde::Deserialize;

use crate::input::{self, Input};
use crate::reader::Reader;
use crate::{Destination, Format, Message, Place, ibmmq};

pub(crate) const FIRST_LINE: &[u8] = b"mqseal sandbox log 1\n";

const LONGEST_LINE: u64 = 1 << 20;

#[derive(Deserialize)]
struct Line {
    /// A queue's name in a put, and its definition elsewhere.
    queue: Option<serde_json::Value>,
    topic: Option<String>,
    lengths: Option<(u64, u64)>,
}

pub(crate) fn read(reader: &Reader<'_>, input: &mut Input<'_>, place: &Place) -> io::Result<()> {
    input.consume(FIRST_LINE.len());
    loop {
        let (offset, mut text) = (input.offset(), Vec::new());
        input.take(LONGEST_LINE).read_until(b'\n', &mut text)?;
        match serde_json::from_slice(&text) {
            Ok(line) => record(reader, input, &line, place, offset)?,
            // The last record may be unfinished.
            Err(_) if input.peek(1).is_empty() => return Ok(()),
            Err(_) => {
                reader.gap(place, format!("the record at {offset} is damaged"));
                return reader.carve(input, place);
            }
        }
    }
}

fn record(
    reader: &Reader<'_>,
    input: &mut Input<'_>,
    line: &Line,
    place: &Place,
    offset: u64,
) -> io::Result<()> {
    let Some((attached, length)) = line.lengths else { return Ok(()) };
    let md = descriptor::from_bytes(&input::array::<MQMD_LENGTH_2>(input)?, LITTLE_ENDIAN);
    let md = md.ok_or_else(|| input::malformed("a message's descriptor"))?;
    let attached = rfh2::decode(&input::bytes(input, attached, LONGEST_LINE as usize)?);
    let topic = |name: &String| Destination { name: name.clone(), topic: true };
    let published = attached.into_iter().flatten().find_map(|property| match &property.value {
        Value::Text(name) if property.name == "mqps.Top" => Some(topic(name)),
        _ => None,
    });
    let queue = line.queue.as_ref().and_then(serde_json::Value::as_str).map(Destination::queue);
    let message = Message {
        format: Format::Sandbox,
        destination: queue.or(line.topic.as_ref().map(topic)).unwrap_or_default(),
        bound_for: published,
        id: hex::encode(md.MsgId),
        report: md.MsgType == MQMT_REPORT,
        ..Message::default()
    };
    let mut data = input.take(length);
    let mut data = Input::new(&mut data);
    // A segment is a piece of a message, which says nothing of whether the whole is sealed.
    if md.MsgFlags & MQMF_SEGMENT != 0 {
        return reader.carve(&mut data, &place.inner(format!("segment at {offset}")));
    }
    ibmmq::read(reader, &mut data, Shape::of(&md), message, place, offset)
}
