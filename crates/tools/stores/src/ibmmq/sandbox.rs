//! The sandbox's log: lines of JSON, of which some are followed by a message.

use std::collections::HashMap;
use std::io::{self, BufRead};

use libmqm_sys::MQMD_LENGTH_2;
use mqseal_mqformat::descriptor::{self, LITTLE_ENDIAN};
use mqseal_mqformat::rfh2;
use mqseal_property::Value;
use serde::Deserialize;
use serde_json::Value as Json;

use super::data::Descriptor;
use crate::input::{Input, Part, malformed};
use crate::search::search;
use crate::{Change, Destination, Format, Journal, Kept, Message, hash};

pub(crate) const FIRST_LINE: &[u8] = b"mqseal sandbox log 1\n";

const MAX_PROPERTIES: usize = 1 << 20;

const DAMAGED: &str = "the sandbox's log is damaged or was being written, so the rest was \
    searched, and whose messages it holds is not known";

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "do")]
    action: String,
    /// A queue's name, or its definition.
    #[serde(default)]
    queue: Json,
    topic: Option<String>,
    #[serde(default)]
    key: Json,
    /// The connection whose unit of work, or whose temporary queue, it is.
    owner: Option<(u32, i32)>,
    lengths: Option<(u64, u64)>,
}

/// The queues that there are, and the owners of temporary ones.
type Queues = HashMap<String, Option<u64>>;

pub(crate) fn read(input: &mut Input<'_>) {
    input.recognise(Format::Sandbox);
    input.reader.change(input.place, None, &Change::Begin(Journal::Sandbox));
    input.consume_as(Part::Structure, FIRST_LINE.len());
    let mut queues = Queues::new();
    while !input.peek(1).is_empty() {
        let offset = input.offset();
        if input.counting_as(Part::Structure, |input| record(input, &mut queues)).is_err() {
            return input.doubt(offset, DAMAGED);
        }
    }
}

fn record(input: &mut Input<'_>, queues: &mut Queues) -> io::Result<()> {
    let (reader, place, offset) = (input.reader, input.place, input.offset());
    let text = input.peek_line().0;
    let (line, len): (Line, _) = (serde_json::from_slice(text)?, text.len());
    input.skip_to(offset + len as u64 + 1)?;
    let name = line.queue.as_str().or(line.queue["name"].as_str()).unwrap_or_default();
    let unit = line.owner.map(|(process, handle)| u64::from(process) << 32 | handle as u32 as u64);
    let (queue, id) = (Destination::queue(name), hash(line.key.to_string().as_bytes()));
    let tell = |unit, change: Change<'_>| reader.change(place, unit, &change);
    match (line.action.as_str(), line.lengths, line.topic) {
        ("put", Some(lengths), _) if queues.contains_key(name) => {
            if let Some(clear) = message(input, &queue, lengths, offset)? {
                tell(
                    unit,
                    Change::Add {
                        destination: &queue,
                        id,
                        clear,
                        replaces: true,
                        kept: Kept::Queued,
                    },
                );
            }
        }
        ("retain", Some(lengths), Some(name)) => {
            let topic = Destination { name, topic: true };
            if let Some(clear) = message(input, &topic, lengths, offset)? {
                tell(
                    None,
                    Change::Add {
                        destination: &topic,
                        id,
                        clear,
                        replaces: true,
                        kept: Kept::Queued,
                    },
                );
            }
        }
        ("put" | "retain", ..) | (_, Some(_), _) => return Err(malformed("a message's record")),
        ("get", ..) => {
            tell(unit, Change::Remove { destination: Some(&queue), id, subscriber: None })
        }
        ("define", ..) => drop(queues.insert(name.into(), unit)),
        ("delete", ..) => tell(None, Change::RemoveDestination(&queue)),
        ("commit", ..) => tell(unit, Change::Commit),
        ("back", ..) => tell(unit, Change::Rollback),
        ("end", ..) => {
            tell(unit, Change::Rollback);
            for (name, _) in queues.extract_if(|_, owner| unit.is_some() && *owner == unit) {
                tell(None, Change::RemoveDestination(&Destination::queue(&name)));
            }
        }
        _ => {}
    }
    Ok(())
}

fn message(
    input: &mut Input<'_>,
    destination: &Destination,
    (attached, length): (u64, u64),
    offset: u64,
) -> io::Result<Option<bool>> {
    let md = input.peek(MQMD_LENGTH_2).get(..MQMD_LENGTH_2);
    let md = md.and_then(|md| descriptor::from_bytes(md, LITTLE_ENDIAN));
    let md = md.ok_or_else(|| malformed("a message's descriptor"))?;
    input.consume(MQMD_LENGTH_2);
    let end = input.offset().saturating_add(attached).saturating_add(length);
    let published = input.within(attached, |input| {
        let properties = rfh2::decode(input.peek(MAX_PROPERTIES)).into_iter().flatten();
        let published = properties.filter_map(|property| match property.value {
            Value::Text(name) if property.name == "mqps.Top" => {
                Some(Destination { name, topic: true })
            }
            _ => None,
        });
        let published = published.collect();
        search(input);
        published
    });
    let destination = destination.clone();
    let message = Message { destination, bound_for: published, ..Message::new(Format::Sandbox) };
    let place = input.place;
    let clear =
        input.within(length, |input| Descriptor::from(&md).read(input, message, place, offset));
    input.skip_to(end).map(|()| clear)
}
