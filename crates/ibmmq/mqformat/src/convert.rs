//! MQGMO_CONVERT: each header in turn, then the payload.

mod distribution;
mod fields;
mod header;
mod ims;
mod link;
mod pcf;
mod reference;
mod text;
mod trigger;

use std::borrow::Cow;

use libmqm_sys as mq;

use crate::wire::Wire;
use crate::{Reason, Shape, codepage, field, format};
use link::{Link, Structure};

/// Converts characters, as MQXCNVC does: options, source CCSID, source, target CCSID and target.
/// Returns the length written, or the reason. [`codepage::convert_chars`] is one.
pub type Chars<'a> = dyn FnMut(i32, i32, &[u8], i32, &mut [u8]) -> Result<usize, Reason> + 'a;

/// Converts a payload of a format that MQ does not know, from one shape to another, as a
/// data-conversion exit does. Fails with 2110 if there is no exit for the format.
pub type Custom<'a> = dyn FnMut(Shape, Shape, &[u8]) -> Result<Vec<u8>, Reason> + 'a;

/// What a getter asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// The wanted encoding.
    pub encoding: i32,
    /// The wanted character set, with 0 already replaced by the queue manager's.
    pub ccsid: i32,
    /// The length of the getter's buffer.
    pub buffer_length: usize,
    /// The length of the whole message. If it exceeds the buffer's, truncation was accepted, and
    /// only the bytes that fit are read.
    pub data_length: usize,
}

/// What a getter receives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Converted<'a> {
    /// What the MQMD must say.
    pub shape: Shape,
    /// The bytes for the buffer, never more than it holds.
    pub data: Cow<'a, [u8]>,
    /// The DataLength to report. A truncated message keeps its unconverted length.
    pub data_length: usize,
    /// 0, or a warning: 2079, or why part of the message is left unconverted.
    pub reason: Reason,
}

/// Whether [`convert`] handles this format without a data-conversion exit.
///
/// Of a header, this says nothing about what follows it.
pub fn knows(name: [u8; 8]) -> bool {
    let name = field::normalised(name);
    Structure::of(name).is_some() || Body::of(name).is_some()
}

/// Converts a message as far as it can be. Whatever is left stays truthfully described.
pub fn convert<'a>(
    shape: Shape,
    data: &'a [u8],
    request: Request,
    chars: &mut Chars<'_>,
) -> Converted<'a> {
    convert_with(shape, data, request, chars, &mut |_, _, _| Err(mq::MQRC_FORMAT_ERROR))
}

/// The same, with `custom` for the formats that [`knows`] does not.
pub fn convert_with<'a>(
    shape: Shape,
    data: &'a [u8],
    request: Request,
    chars: &mut Chars<'_>,
    custom: &mut Custom<'_>,
) -> Converted<'a> {
    let data = &data[..data.len().min(request.buffer_length)];
    let truncated = request.data_length > request.buffer_length;
    let mut result = Converted { shape, data: data.into(), data_length: 0, reason: 0 };
    if !data.is_empty() {
        Job { request, truncated, chars }.run(&mut result, data, custom);
    }
    result.data_length = if truncated { request.data_length } else { result.data.len() };
    if truncated {
        result.reason = mq::MQRC_TRUNCATED_MSG_ACCEPTED;
    }
    result
}

/// The built-in formats that nothing follows.
#[derive(Clone, Copy)]
enum Body {
    Text,
    Pcf,
    Trigger,
    ImsStrings,
}

impl Body {
    fn of(name: [u8; 8]) -> Option<Self> {
        Some(match name {
            format::STRING | format::COMMAND_1 | format::COMMAND_2 => Self::Text,
            format::PCF | format::ADMIN | format::EVENT => Self::Pcf,
            format::TRIGGER => Self::Trigger,
            format::IMS_STRINGS => Self::ImsStrings,
            _ => return None,
        })
    }
}

struct Job<'a, 'b> {
    request: Request,
    truncated: bool,
    chars: &'a mut Chars<'b>,
}

impl Job<'_, '_> {
    fn run(&mut self, result: &mut Converted<'_>, data: &[u8], custom: &mut Custom<'_>) {
        let mut shape = result.shape.with_format(field::normalised(result.shape.format));
        let mut done: Vec<(Link, Cow<'_, [u8]>)> = Vec::new();
        let (mut rest, mut room) = (data, self.request.buffer_length);
        while let Some(link) = Link::read(shape, rest) {
            let (bytes, after) = rest.split_at(link.length);
            // A header may grow only while what follows it would still fit unconverted.
            match self.header(&link, bytes, room.saturating_sub(after.len())) {
                Ok(bytes) => {
                    (shape, rest, room) = (link.following, after, room.saturating_sub(bytes.len()));
                    done.push((link, bytes));
                }
                Err(reason) => {
                    result.reason = reason;
                    break;
                }
            }
        }
        let mut payload = None;
        let passes = shape.format == format::NONE && !done.is_empty();
        if result.reason == 0 && !passes && !self.is_wanted(shape) {
            match self.payload(shape, rest, custom).and_then(|bytes| self.within(room, bytes)) {
                Ok(bytes) => payload = Some(bytes),
                Err(reason) => result.reason = reason,
            }
        }
        // A bridge header shares its description with what follows, so both stay as they are.
        while result.reason != 0 && done.pop_if(|(link, _)| link.is_bridge()).is_some() {}
        if payload.is_none() && done.iter().all(|(link, _)| self.is_wanted(link.own)) {
            return;
        }
        let (mut out, mut read) = (Vec::with_capacity(data.len()), 0);
        for (index, (link, bytes)) in done.iter().enumerate() {
            let start = out.len();
            out.extend_from_slice(bytes);
            read += link.length;
            let converted = index + 1 < done.len() || payload.is_some();
            let following = if converted { self.wanted(link.following) } else { link.following };
            link.describe(&mut out[start..], self.wanted(link.own), following);
        }
        out.extend_from_slice(payload.as_deref().unwrap_or(&data[read..]));
        out.truncate(self.request.buffer_length);
        (result.shape, result.data) = (self.wanted(result.shape), out.into());
    }

    fn header<'d>(
        &mut self,
        link: &Link,
        bytes: &'d [u8],
        room: usize,
    ) -> Result<Cow<'d, [u8]>, Reason> {
        if self.is_wanted(link.own) {
            return Ok(bytes.into());
        }
        self.check_structure(link.own)?;
        let bytes = header::convert(self, link.structure, link.own, bytes)?;
        self.within(room, bytes).map(Cow::from)
    }

    fn payload(
        &mut self,
        shape: Shape,
        data: &[u8],
        custom: &mut Custom<'_>,
    ) -> Result<Vec<u8>, Reason> {
        match Body::of(shape.format) {
            Some(Body::Text) if self.truncated => self.cut_text(shape, data),
            Some(Body::Text) => self.text(shape, data),
            Some(Body::Pcf) => pcf::convert(self, shape, data),
            Some(Body::Trigger) => trigger::convert(self, shape, data),
            Some(Body::ImsStrings) => ims::convert(self, shape, data),
            None if shape.format == format::NONE || knows(shape.format) => {
                Err(mq::MQRC_FORMAT_ERROR)
            }
            None => custom(shape, self.wanted(shape), data),
        }
    }

    /// Refuses converted bytes that outgrow `room`, unless the message is truncated anyway.
    fn within(&self, room: usize, bytes: Vec<u8>) -> Result<Vec<u8>, Reason> {
        let fits = bytes.len() <= room || self.truncated;
        if fits { Ok(bytes) } else { Err(mq::MQRC_CONVERTED_MSG_TOO_BIG) }
    }

    fn check_integers(&self, shape: Shape) -> Result<(), Reason> {
        if !matches!(shape.encoding & 15, 1 | 2) {
            Err(mq::MQRC_SOURCE_INTEGER_ENC_ERROR)
        } else if !matches!(self.request.encoding & 15, 1 | 2) {
            Err(mq::MQRC_TARGET_INTEGER_ENC_ERROR)
        } else {
            Ok(())
        }
    }

    /// Whether a structure of integers and single-byte text can be converted.
    fn check_structure(&mut self, shape: Shape) -> Result<(), Reason> {
        self.check_integers(shape)?;
        if codepage::is_utf16(shape.ccsid) {
            Err(mq::MQRC_SOURCE_CCSID_ERROR)
        } else if codepage::is_utf16(self.request.ccsid) {
            Err(mq::MQRC_TARGET_CCSID_ERROR)
        } else {
            self.text(shape, &[Wire::of(shape).encode(b' ')]).map(drop)
        }
    }

    /// How a structure of this shape is read, and how it is written.
    fn wires(&self, shape: Shape) -> (Wire, Wire) {
        (Wire::of(shape), Wire::of(self.wanted(shape)))
    }

    fn wanted(&self, shape: Shape) -> Shape {
        Shape::new(shape.format, self.request.encoding, self.request.ccsid)
    }

    fn is_wanted(&self, shape: Shape) -> bool {
        shape == self.wanted(shape)
    }
}
