//! A stored ActiveMQ message: OpenWire in its loose encoding, with no cache.

use std::io::{self, Read};

use crate::body::Body;
use crate::input::{Input, array, bytes, malformed};
use crate::reader::Reader;
use crate::{Destination, Found, Message, Place};

/// The most that is kept of a message's properties.
const MAX_PROPERTIES: usize = 1 << 20;

/// Reads one message and reports it. `message` holds what the journal said about it.
pub(crate) fn read(
    reader: &Reader<'_>,
    source: &mut impl Read,
    mut message: Message,
    place: &Place,
    offset: u64,
) -> io::Result<()> {
    let mut wire = Wire { source };
    // The frame's length, then one of the seven message types.
    let [_, _, _, _, 23..=29] = array(wire.source)? else { return Err(malformed("message type")) };
    wire.skip(4 + 1)?; // commandId, responseRequired
    wire.object()?; // producerId
    let destination = wire.object()?;
    if message.destination.name.is_empty() {
        message.destination = destination.clone().unwrap_or_default();
    }
    // Under setOriginalDestination="false", a virtual topic's copy still names the topic.
    let forwarded_from = destination.filter(|named| *named != message.destination);
    wire.object()?; // transactionId
    // originalDestination. What is sent to a list does not pass through its other members.
    let original = wire.object()?.filter(|original| !original.name.contains(','));
    message.bound_for = forwarded_from.or(original);
    wire.object()?; // messageId
    wire.object()?; // originalTransactionId
    wire.string()?; // groupID
    wire.skip(4)?; // groupSequence
    wire.string()?; // correlationId
    wire.skip(1 + 8 + 1)?; // persistent, expiration, priority
    wire.object()?; // replyTo
    wire.skip(8)?; // timestamp
    wire.string()?; // type

    let len = wire.sequence_len()?;
    let body = Body::read(reader, &mut Input::new(&mut wire.source.take(len)), place, offset)?;
    // The payload is reported even if what follows it is damaged.
    let compressed = wire.rest(&mut message);
    reader.found(&Found { place, offset, message: Some(&message), content: body.content() });
    if compressed? && matches!(body, Body::Clear { len: 1.., inflated: false }) {
        reader.gap(place, format!("the compressed message at {offset} cannot be unpacked"));
    }
    Ok(())
}

struct Wire<'a, R> {
    source: &'a mut R,
}

impl<R: Read> Wire<'_, R> {
    /// Reads from the content to the flag that says whether it is compressed.
    fn rest(&mut self, message: &mut Message) -> io::Result<bool> {
        let len = self.sequence_len()?;
        message.headers = bytes(self.source, len, MAX_PROPERTIES)?;
        if self.flag()? {
            // An advisory, which holds a whole command here and is never compressed.
            return Ok(false);
        }
        self.object()?; // targetConsumerId
        self.flag()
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
            110 => self.message_id()?,
            111 => {
                self.skip(8)?;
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
            122 => self.id(3)?,
            123 => self.id(2)?,
            _ => return Err(malformed("object type")),
        }
        Ok(None)
    }

    /// A journal does not say which OpenWire version it holds, and from version 10 this begins
    /// with a text. The first two bytes tell: a producer's id begins 01 7B, and no text is as
    /// long as 0x7B00.
    fn message_id(&mut self) -> io::Result<()> {
        const PRODUCER: u8 = 123;
        let has_producer = match array(self.source)? {
            [1, PRODUCER] => return self.id(2).and_then(|()| self.skip(16)),
            [1, high] => {
                let [low] = array(self.source)?;
                self.skip(u16::from_be_bytes([high, low]).into())?;
                self.flag()?
            }
            [_, producer] => producer != 0,
        };
        if has_producer {
            self.skip(1)?;
            self.id(2)?;
        }
        self.skip(16)
    }

    /// A connection's name and some numbers.
    fn id(&mut self, numbers: u64) -> io::Result<()> {
        self.string()?;
        self.skip(8 * numbers)
    }

    fn string(&mut self) -> io::Result<String> {
        let len = if self.flag()? { u16::from_be_bytes(array(self.source)?) } else { 0 };
        Ok(String::from_utf8_lossy(&bytes(self.source, len.into(), len.into())?).into())
    }

    fn sequence_len(&mut self) -> io::Result<u64> {
        Ok(if self.flag()? { u32::from_be_bytes(array(self.source)?).into() } else { 0 })
    }

    fn flag(&mut self) -> io::Result<bool> {
        match array(self.source)? {
            [flag @ (0 | 1)] => Ok(flag == 1),
            _ => Err(malformed("flag")),
        }
    }

    fn skip(&mut self, len: u64) -> io::Result<()> {
        match [0; 32].get_mut(..len as usize) {
            Some(small) => self.source.read_exact(small),
            None => bytes(self.source, len, 0).map(drop),
        }
    }
}
