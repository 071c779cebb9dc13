//! A stored ActiveMQ message: OpenWire with no cache, in its loose encoding or its tight one.

use std::io::{self, BufRead, Read};

use crate::body::Body;
use crate::input::{Input, Part, array, bytes, malformed};
use crate::search::search;
use crate::{Content, Destination, Format, Message};

/// The most that is kept of a message's properties.
const MAX_PROPERTIES: usize = 1 << 20;

const TYPES: std::ops::RangeInclusive<u8> = 23..=29;

const PRODUCER_ID: u8 = 123;

const CUT: &str = "an ActiveMQ message is cut, or split by the pages of its file, so its bytes \
    were searched, and what it holds is not known";

/// The fields of one message.
struct Wire<'s, R> {
    source: &'s mut R,
    /// In the tight encoding, the flags that are still to be read, of which the next is last.
    flags: Option<Vec<bool>>,
}

/// Whether a message begins here, as far as its producer and destination can show.
pub(crate) fn begins(first: &[u8]) -> bool {
    let Some(([_, _, _, _, kind], mut rest)) = first.split_first_chunk() else { return false };
    let mut wire = Wire { source: &mut rest, flags: None };
    TYPES.contains(kind) && wire.destination().is_ok_and(|named| named.is_some())
}

/// Whether `first` begins a message of just `len` bytes.
pub(crate) fn fills(first: &[u8], len: u64) -> bool {
    let &[a, b, c, d, kind, ..] = first else { return false };
    TYPES.contains(&kind) && u64::from(u32::from_be_bytes([a, b, c, d])) + 4 == len
}

/// Reads a message that the byte search came upon.
pub(crate) fn read_loose(input: &mut Input<'_>) {
    let (offset, row) = (input.offset(), input.row.take());
    let mut message = Message::new(if row.is_some() { Format::Jdbc } else { Format::OpenWire });
    message.destination = row.map(|(_, container)| container).unwrap_or_default();
    // Nothing says that the file keeps a message in one piece.
    message.may_be_cut = message.format == Format::OpenWire;
    input.recognise(message.format);
    if input.counting_as(Part::Structure, |input| read(input, &mut message, offset)).is_err() {
        input.doubt(offset, CUT);
    }
}

/// Reads one message, reports it, and says whether it is clear. `message` holds what the store
/// said about it.
pub(crate) fn read(input: &mut Input<'_>, message: &mut Message, offset: u64) -> io::Result<bool> {
    framed(input, |input| fields(input, None, message, offset))
}

/// The same in the tight encoding, which puts every flag before the first field.
pub(crate) fn read_tight(
    input: &mut Input<'_>,
    message: &mut Message,
    offset: u64,
) -> io::Result<bool> {
    framed(input, |input| {
        let len = match array(input)? {
            [0xc0] => array::<1>(input)?[0].into(),
            [0x80] => u16::from_be_bytes(array(input)?),
            [len] => len.into(),
        };
        let flags = bytes(input, len.into(), usize::MAX)?;
        let flags = flags.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1 == 1));
        fields(input, Some(flags.rev().collect()), message, offset)
    })
}

fn framed(
    input: &mut Input<'_>,
    read: impl FnOnce(&mut Input<'_>) -> io::Result<bool>,
) -> io::Result<bool> {
    let len = u64::from(u32::from_be_bytes(array(input)?));
    let end = input.offset() + len;
    input.within(len, |input| {
        TYPES.contains(&array::<1>(input)?[0]).then_some(()).ok_or(malformed("message type"))?;
        let clear = read(input)?;
        // The brokers that it passed, the user, and times.
        search(input);
        input.skip_to(end).map(|()| clear)
    })
}

fn fields(
    input: &mut Input<'_>,
    flags: Option<Vec<bool>>,
    message: &mut Message,
    offset: u64,
) -> io::Result<bool> {
    let mut wire = Wire { source: input, flags };
    let len = wire.headers(message)?;
    let unpacked = wire.source.unpacked;
    let body = wire.source.within(len, Body::read);
    let was_unpacked = wire.source.unpacked > unpacked;
    // The payload is reported even if what follows it is damaged.
    let rest = wire.rest(message);
    message.may_be_cut |= rest.is_err() && message.format != Format::KahaDb;
    let is_empty = matches!(body.content(), Content::Clear { len: 0 });
    if !(message.report && is_empty) {
        body.report(input, message, input.place, offset);
    }
    match rest? {
        Rest::Compressed if body.is_clear() && !is_empty && !was_unpacked => {
            input.doubt(offset, "a compressed message cannot be unpacked");
        }
        Rest::Quotes if !message.report => {
            let mut quoted = Message { report: true, ..Message::new(message.format) };
            fields(input, None, &mut quoted, offset)?;
        }
        _ => {}
    }
    Ok(body.is_clear())
}

enum Rest {
    Plain,
    Compressed,
    /// An advisory, and the message that it is about comes next.
    Quotes,
}

impl Wire<'_, Input<'_>> {
    /// Reads from the content to the flag that says whether it is compressed.
    fn rest(&mut self, message: &mut Message) -> io::Result<Rest> {
        let len = self.sequence_len()?;
        let kept = (len as usize).min(MAX_PROPERTIES);
        let properties = self.source.peek(kept);
        message.headers = properties[..kept.min(properties.len())].into();
        self.source.within(len, search);
        if self.flag()? {
            let quotes = matches!(self.source.peek(1), [kind, ..] if TYPES.contains(kind));
            if !quotes || self.flags.is_some() {
                return Ok(Rest::Plain);
            }
            self.source.consume(1);
            return Ok(Rest::Quotes);
        }
        self.object()?; // targetConsumerId
        Ok(if self.flag()? { Rest::Compressed } else { Rest::Plain })
    }
}

impl<R: Read> Wire<'_, R> {
    fn destination(&mut self) -> io::Result<Option<Destination>> {
        self.skip(4)?; // commandId
        self.flag()?; // responseRequired
        self.object()?; // producerId
        self.object()
    }

    /// Reads as far as the content, and gives its length.
    fn headers(&mut self, message: &mut Message) -> io::Result<u64> {
        match self.destination()? {
            Some(named) if message.destination.name.is_empty() => message.destination = named,
            // Under setOriginalDestination="false", a virtual topic's copy still names the topic.
            named => message.bound_for.extend(named.filter(|it| *it != message.destination)),
        }
        self.object()?; // transactionId
        // originalDestination. What is sent to a list does not pass through its other members.
        message.bound_for.extend(self.object()?.filter(|original| !original.name.contains(',')));
        if self.flag()? {
            self.skip(1)?;
            let id = self.message_id()?;
            if message.id.is_empty() {
                message.id = id;
            }
        }
        self.object()?; // originalTransactionId
        self.string()?; // groupID
        self.skip(4)?; // groupSequence
        self.string()?; // correlationId
        self.flag()?; // persistent
        self.long()?; // expiration
        self.skip(1)?; // priority
        self.object()?; // replyTo
        self.long()?; // timestamp
        self.string()?; // type
        self.sequence_len()
    }

    /// Passes over an id, or reads a destination.
    fn object(&mut self) -> io::Result<Option<Destination>> {
        if !self.flag()? {
            return Ok(None);
        }
        let [kind] = array(self.source)?;
        match kind {
            100..=103 => {
                let name = self.string()?;
                return Ok(Some(Destination { name, topic: kind % 2 == 1 }));
            }
            111 => {
                self.long()?;
                if self.flag()? {
                    self.skip(1)?;
                    self.string()?;
                }
            }
            112 => {
                self.skip(4)?;
                for _ in 0..2 {
                    let len = self.sequence_len()?;
                    self.skip(len)?;
                }
            }
            122 => drop((self.producer()?, self.long()?)),
            PRODUCER_ID => drop(self.producer()?),
            _ => return Err(malformed("object type")),
        }
        Ok(None)
    }

    /// A store does not say which OpenWire version it holds, and from version 10 this begins with
    /// a text. The first two bytes tell: a producer's id begins 01 7B, and no text is as long as
    /// 0x7B00. The one store with the tight encoding is older than that version.
    fn message_id(&mut self) -> io::Result<String> {
        let mut text = String::new();
        let has_producer = match self.flags {
            Some(_) => self.flag()? && array(self.source)? == [PRODUCER_ID],
            None => match array(self.source)? {
                [1, PRODUCER_ID] => true,
                [1, high] => {
                    let [low] = array(self.source)?;
                    text = self.text(u16::from_be_bytes([high, low]))?;
                    self.flag()? && array(self.source)? == [PRODUCER_ID]
                }
                [_, producer] => producer != 0 && array(self.source)? == [PRODUCER_ID],
            },
        };
        let (connection, value, session) =
            if has_producer { self.producer()? } else { Default::default() };
        let (sequence, _) = (self.long()?, self.long()?);
        Ok(if text.is_empty() {
            format!("{connection}:{session}:{value}:{sequence}")
        } else {
            text
        })
    }

    fn producer(&mut self) -> io::Result<(String, i64, i64)> {
        Ok((self.string()?, self.long()?, self.long()?))
    }

    fn string(&mut self) -> io::Result<String> {
        if !self.flag()? {
            return Ok(String::new());
        } else if self.flags.is_some() {
            self.flag()?; // whether it is ASCII
        }
        let len = u16::from_be_bytes(array(self.source)?);
        self.text(len)
    }

    fn text(&mut self, len: u16) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&bytes(self.source, len.into(), len.into())?).into())
    }

    fn long(&mut self) -> io::Result<i64> {
        let len = match self.flags {
            Some(_) => [0, 2, 4, 8][2 * usize::from(self.flag()?) + usize::from(self.flag()?)],
            None => 8,
        };
        let mut bytes = [0; 8];
        self.source.read_exact(&mut bytes[8 - len..])?;
        Ok(i64::from_be_bytes(bytes))
    }

    fn sequence_len(&mut self) -> io::Result<u64> {
        Ok(if self.flag()? { u32::from_be_bytes(array(self.source)?).into() } else { 0 })
    }

    fn flag(&mut self) -> io::Result<bool> {
        match &mut self.flags {
            Some(flags) => flags.pop().ok_or_else(|| malformed("flags")),
            None => match array(self.source)? {
                [flag @ (0 | 1)] => Ok(flag == 1),
                _ => Err(malformed("flag")),
            },
        }
    }

    fn skip(&mut self, len: u64) -> io::Result<()> {
        match [0; 32].get_mut(..len as usize) {
            Some(small) => self.source.read_exact(small),
            None => bytes(self.source, len, 0).map(drop),
        }
    }
}
