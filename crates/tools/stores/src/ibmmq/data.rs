//! An IBM MQ message's data: a chain of clear headers, then the payload.

use std::io::Read;

use libmqm_sys::{MQMD, MQMF_SEGMENT, MQMT_REPORT};
use mqseal_mqformat::{Chain, Shape, format, routing};

use crate::body::Body;
use crate::input::{Input, Part};
use crate::search::search;
use crate::{Destination, Format, Message, Place, hash};

/// The longest header chain that is walked. An envelope behind a longer one is found loose.
const MAX_HEADERS: usize = 4 << 20;

/// How many messages in segments are followed at a time.
const MAX_SEGMENTED: usize = 100_000;

/// What an MQMD says.
pub(super) struct Descriptor {
    pub shape: Shape,
    pub id: String,
    pub kind: i32,
    pub flags: i32,
    /// A hash of its group's id, its place in the group, and its segment's place in it.
    pub group: u64,
    pub sequence: i32,
    pub offset: i32,
}

impl Default for Descriptor {
    /// Bytes, from a little-endian host, in UTF-8.
    fn default() -> Self {
        let (shape, id) = (Shape::new(format::NONE, 546, 1208), String::new());
        Self { shape, id, kind: 0, flags: 0, group: 0, sequence: 0, offset: 0 }
    }
}

impl From<&MQMD> for Descriptor {
    fn from(md: &MQMD) -> Self {
        Self {
            shape: Shape::of(md),
            id: const_hex::encode(md.MsgId),
            kind: md.MsgType,
            flags: md.MsgFlags,
            group: hash(&md.GroupId),
            sequence: md.MsgSeqNumber,
            offset: md.Offset,
        }
    }
}

impl Descriptor {
    /// Takes in a field as a tool prints it, under its name in `dmpmqmsg`'s files.
    pub fn set(&mut self, name: &[u8], value: &[u8]) {
        let number = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
        let field = match name {
            b"FMT" => {
                let padded = std::array::from_fn(|at| value.get(at).copied().unwrap_or(b' '));
                return self.shape.format = padded;
            }
            b"MSI" => return self.id = String::from_utf8_lossy(value).to_ascii_lowercase(),
            b"GRP" => return self.group = hash(value),
            b"ENC" => &mut self.shape.encoding,
            b"CCS" => &mut self.shape.ccsid,
            b"MST" => &mut self.kind,
            b"MSF" => &mut self.flags,
            b"MSQ" => &mut self.sequence,
            b"OFF" => &mut self.offset,
            _ => return,
        };
        *field = number.unwrap_or(*field);
    }

    /// Reads data that a tool wrote as text, for the message at `offset` in `place`.
    pub fn read_decoded(
        self,
        reader: &crate::reader::Reader<'_>,
        data: &mut dyn Read,
        message: Message,
        place: &Place,
        offset: u64,
    ) {
        let inside = place.inner(format!("message at {offset}"));
        reader.unpack(data, &inside, |input| _ = self.read(input, message, place, offset));
    }

    /// Reads the rest of `input` as the data, reports the message, and says whether it is clear.
    /// The later segments of an envelope are no message of their own.
    pub fn read(
        self,
        input: &mut Input<'_>,
        mut message: Message,
        place: &Place,
        offset: u64,
    ) -> Option<bool> {
        let (reader, start) = (input.reader, input.offset());
        let is_segment = self.flags & MQMF_SEGMENT != 0;
        let whole = self.group ^ self.sequence as u64;
        let sealed_len = reader.segmented.borrow().get(&whole).copied();
        if is_segment && (1..sealed_len.unwrap_or(0)).contains(&(self.offset as u64)) {
            input.expect_random(u64::MAX);
            input.counting_as(Part::Searched, search);
            input.expect_random(0);
            return None;
        }
        let headers = self.headers(input, &mut message);
        input.counting_as(Part::Structure, |input| input.within(headers, search));
        let payload = input.offset() - start;
        let body = Body::read(input);
        if let Some(header) = body.content().header().filter(|_| is_segment && self.offset == 0) {
            let mut segmented = reader.segmented.borrow_mut();
            if segmented.len() < MAX_SEGMENTED {
                segmented.insert(whole, payload + header.envelope_len() as u64);
            }
        }
        (message.shape, message.id) = (Some(self.shape), self.id);
        message.report = self.kind == MQMT_REPORT;
        message.may_be_cut |= message.report || is_segment;
        body.report(input, &message, place, offset);
        Some(body.is_clear())
    }

    /// Notes what the headers say, and gives their length.
    fn headers(&self, input: &mut Input<'_>, message: &mut Message) -> u64 {
        let mut wanted = 1024;
        loop {
            let data = input.peek(wanted);
            let payload = Chain::new(self.shape, data).payload();
            if payload.malformed.is_none() || data.len() < wanted || wanted >= MAX_HEADERS {
                let named = Chain::new(self.shape, data);
                let named = named.filter_map(|header| routing::Destination::read(&header, data));
                message.bound_for.extend(named.last().map(|to| Destination::queue(&to.queue)));
                message.headers = data[..payload.offset].to_vec();
                return payload.offset as u64;
            }
            wanted *= 4;
        }
    }
}

/// A message on the queue that `input` last named.
pub(super) fn on_named_queue(input: &Input<'_>, format: Format) -> Message {
    Message { destination: input.queue.clone(), ..Message::new(format) }
}
