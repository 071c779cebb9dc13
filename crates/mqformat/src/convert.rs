//! MQGMO_CONVERT: each header in turn, then a payload of text or PCF.

mod header;
mod pcf;

use std::borrow::Cow;

use libmqm_sys as mq;

use crate::{Chain, Header, Kind, Reason, Shape, codepage, field, format};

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
pub fn knows(name: [u8; 8]) -> bool {
    let name = field::normalised(name);
    Kind::of(name).is_some()
        || matches!(name, format::STRING | format::PCF | format::ADMIN | format::EVENT)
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

struct Job<'a, 'b> {
    request: Request,
    truncated: bool,
    chars: &'a mut Chars<'b>,
}

impl Job<'_, '_> {
    fn run(&mut self, result: &mut Converted<'_>, data: &[u8], custom: &mut Custom<'_>) {
        let mut chain = Chain::new(result.shape, data);
        let mut done: Vec<(Header, Cow<'_, [u8]>)> = Vec::new();
        for header in chain.by_ref() {
            match self.header(&header, header.bytes(data)) {
                Ok(bytes) => done.push((header, bytes)),
                Err(reason) => {
                    result.reason = reason;
                    break;
                }
            }
        }
        let rest = chain.payload();
        let mut payload = None;
        let passes = rest.shape.format == format::NONE && !done.is_empty();
        if result.reason == 0 && !passes && !self.is_wanted(rest.shape) {
            let room = self.request.buffer_length - rest.offset;
            match self.payload(rest.shape, &data[rest.offset..], room, custom) {
                Ok(bytes) => payload = Some(bytes),
                Err(reason) => result.reason = reason,
            }
        }
        // A bridge header shares its description with what follows, so both stay as they are.
        while result.reason != 0 && done.pop_if(|(h, _)| !h.kind.describes_encoding()).is_some() {}
        if payload.is_none() && done.iter().all(|(header, _)| self.is_wanted(header.own)) {
            return;
        }
        let mut out = Vec::new();
        for (index, (header, bytes)) in done.iter().enumerate() {
            out.extend_from_slice(bytes);
            let converted = index + 1 < done.len() || payload.is_some();
            let following =
                if converted { self.wanted(header.following) } else { header.following };
            let header = Header { own: self.wanted(header.own), ..header.clone() };
            let format = header.declared(&out).format;
            header.declare(&mut out, following.with_format(format));
        }
        out.extend_from_slice(payload.as_deref().unwrap_or(&data[out.len()..]));
        (result.shape, result.data) = (self.wanted(result.shape), out.into());
    }

    fn header<'d>(&mut self, header: &Header, bytes: &'d [u8]) -> Result<Cow<'d, [u8]>, Reason> {
        if self.is_wanted(header.own) {
            return Ok(bytes.into());
        }
        let target = self.wanted(header.own);
        self.check_structure(header.own)?;
        Ok(header::convert(header.kind, bytes, header.own, target).into())
    }

    fn payload(
        &mut self,
        shape: Shape,
        data: &[u8],
        room: usize,
        custom: &mut Custom<'_>,
    ) -> Result<Vec<u8>, Reason> {
        let mut bytes = match shape.format {
            format::STRING if self.truncated => self.cut_text(shape, data)?,
            format::STRING => self.text(shape, data)?,
            format::PCF | format::ADMIN | format::EVENT => {
                self.check_structure(shape)?;
                pcf::convert(self, shape, data)?
            }
            name if name == format::NONE || knows(name) => return Err(mq::MQRC_FORMAT_ERROR),
            _ => custom(shape, self.wanted(shape), data)?,
        };
        if bytes.len() > room && !self.truncated {
            return Err(mq::MQRC_CONVERTED_MSG_TOO_BIG);
        }
        bytes.truncate(room);
        Ok(bytes)
    }

    /// Whether a structure of integers and single-byte text can be converted.
    fn check_structure(&mut self, shape: Shape) -> Result<(), Reason> {
        if !matches!(shape.encoding & 15, 1 | 2) {
            Err(mq::MQRC_SOURCE_INTEGER_ENC_ERROR)
        } else if !matches!(self.request.encoding & 15, 1 | 2) {
            Err(mq::MQRC_TARGET_INTEGER_ENC_ERROR)
        } else if codepage::is_utf16(shape.ccsid) {
            Err(mq::MQRC_SOURCE_CCSID_ERROR)
        } else if codepage::is_utf16(self.request.ccsid) {
            Err(mq::MQRC_TARGET_CCSID_ERROR)
        } else {
            self.text(shape, &[crate::wire::Wire::of(shape).encode(b' ')]).map(drop)
        }
    }

    fn text(&mut self, shape: Shape, source: &[u8]) -> Result<Vec<u8>, Reason> {
        let target = self.wanted(shape);
        let same_order = shape.is_big_endian() == target.is_big_endian();
        let same = shape.ccsid == target.ccsid && (same_order || !codepage::is_utf16(shape.ccsid));
        if same || source.is_empty() {
            return Ok(source.to_vec());
        }
        // No character takes more than three times as many bytes in another character set.
        let mut out = vec![0; source.len() * 3];
        let options = codepage::options(shape.is_big_endian(), target.is_big_endian());
        let length = (self.chars)(options, shape.ccsid, source, target.ccsid, &mut out)?;
        out.truncate(length);
        Ok(out)
    }

    /// Text that may end in the first one to three bytes of a character.
    fn cut_text(&mut self, shape: Shape, source: &[u8]) -> Result<Vec<u8>, Reason> {
        let mut result = self.text(shape, source);
        for end in (source.len().saturating_sub(3)..source.len()).rev() {
            if matches!(result, Err(mq::MQRC_NOT_CONVERTED | mq::MQRC_DBCS_ERROR)) {
                result = self.text(shape, &source[..end]);
            }
        }
        result
    }

    fn wanted(&self, shape: Shape) -> Shape {
        Shape::new(shape.format, self.request.encoding, self.request.ccsid)
    }

    fn is_wanted(&self, shape: Shape) -> bool {
        shape == self.wanted(shape)
    }
}
