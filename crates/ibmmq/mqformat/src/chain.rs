//! The chain of headers at the start of a message.

use std::ops::Range;

use crate::wire::Wire;
use crate::{Shape, field, format};

/// The headers that can be walked past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// MQXQH, on a transmission queue.
    Xqh,
    /// MQDLH, on a dead-letter queue.
    Dlh,
    /// MQMDE, the version 2 fields of an MQMD.
    Mde,
    /// MQRFH.
    Rfh,
    /// MQRFH2.
    Rfh2,
    /// MQCIH, for the CICS bridge.
    Cih,
    /// MQIIH, for the IMS bridge.
    Iih,
}

/// A well-formed header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// Which header it is.
    pub kind: Kind,
    /// Where it lies in the message.
    pub range: Range<usize>,
    /// Its own format, byte order and character set.
    pub own: Shape,
    /// What follows it, with the format normalised and inheritance resolved.
    pub following: Shape,
}

/// What is left after the last well-formed header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload {
    /// Where it starts.
    pub offset: usize,
    /// How it is described.
    pub shape: Shape,
    /// It is described as a header of this kind, and is not one.
    pub malformed: Option<Kind>,
}

/// An iterator over a message's headers. It never allocates.
#[derive(Clone, Debug)]
pub struct Chain<'a> {
    data: &'a [u8],
    offset: usize,
    shape: Shape,
}

impl<'a> Chain<'a> {
    /// Starts at `data`, which `shape` describes.
    #[inline]
    pub fn new(shape: Shape, data: &'a [u8]) -> Self {
        Self { data, offset: 0, shape: shape.with_format(field::normalised(shape.format)) }
    }

    /// Walks past the remaining headers.
    #[inline]
    pub fn payload(mut self) -> Payload {
        self.by_ref().for_each(drop);
        Payload { offset: self.offset, shape: self.shape, malformed: Kind::of(self.shape.format) }
    }
}

impl Iterator for Chain<'_> {
    type Item = Header;

    #[inline]
    fn next(&mut self) -> Option<Header> {
        self.step(Kind::of(self.shape.format)?)
    }
}

impl Chain<'_> {
    fn step(&mut self, kind: Kind) -> Option<Header> {
        let length = kind.measure(Wire::of(self.shape), self.data.get(self.offset..)?)?;
        let range = self.offset..self.offset + length;
        let mut header = Header { kind, range, own: self.shape, following: self.shape };
        let declared = header.declared(self.data);
        let format = field::normalised(declared.format);
        header.following = match kind.describes_encoding() {
            true => declared.with_format(format).inheriting(self.shape.ccsid),
            false => self.shape.with_format(format),
        };
        (self.offset, self.shape) = (header.range.end, header.following);
        Some(header)
    }
}

impl Header {
    /// The Format, Encoding and CodedCharSetId fields as written, nothing resolved.
    ///
    /// `data` is the message in which the header was found.
    pub fn declared(&self, data: &[u8]) -> Shape {
        let (wire, at) = (Wire::of(self.own), self.range.start + self.kind.shape_offset());
        let read = || {
            Some(Shape::new(
                wire.chars(data, at + 8)?,
                wire.int(data, at)?,
                wire.int(data, at + 4)?,
            ))
        };
        read().unwrap_or(self.following)
    }

    /// Rewrites what the header says follows it. Writing [`Self::declared`] changes nothing.
    ///
    /// An MQCIH or MQIIH takes only the format, since its other two fields are reserved.
    pub fn declare(&self, data: &mut [u8], following: Shape) {
        let (wire, at) = (Wire::of(self.own), self.range.start + self.kind.shape_offset());
        if self.kind.describes_encoding() {
            wire.set_int(data, at, following.encoding);
            wire.set_int(data, at + 4, following.ccsid);
        }
        wire.set_chars(data, at + 8, &following.format);
    }

    /// The header's own bytes within `data`.
    pub fn bytes<'a>(&self, data: &'a [u8]) -> &'a [u8] {
        data.get(self.range.clone()).unwrap_or_default()
    }
}

/// Replaces each header's inherited character set with the real one, as MQ does on a put.
pub fn resolve_inherited(shape: Shape, data: &mut [u8]) {
    for header in Chain::new(shape, data).collect::<Vec<_>>() {
        let declared = header.declared(data);
        header.declare(data, declared.inheriting(header.own.ccsid));
    }
}

impl Kind {
    /// The header that a normalised format name announces.
    #[inline]
    pub fn of(name: [u8; 8]) -> Option<Self> {
        Some(match name {
            format::XQH => Self::Xqh,
            format::DLH => Self::Dlh,
            format::MDE => Self::Mde,
            format::RFH => Self::Rfh,
            format::RFH2 => Self::Rfh2,
            format::CIH => Self::Cih,
            format::IIH => Self::Iih,
            _ => return None,
        })
    }

    /// Whether the queue manager itself needs the header: MQXQH, MQDLH and MQMDE.
    pub fn is_routing(self) -> bool {
        matches!(self, Self::Xqh | Self::Dlh | Self::Mde)
    }

    /// False for the bridge headers, whose data shares their encoding and character set.
    /// An RFH2 behind one of those holds no properties.
    pub fn describes_encoding(self) -> bool {
        !matches!(self, Self::Cih | Self::Iih)
    }

    fn shape_offset(self) -> usize {
        match self {
            Self::Xqh => 128,
            Self::Dlh => 108,
            _ => 12,
        }
    }

    /// The length of the header at the start of `data`, if it is whole and well-formed.
    fn measure(self, wire: Wire, data: &[u8]) -> Option<usize> {
        let stated = wire.length(data, 8);
        let length = match (self, &wire.chars(data, 0)?, wire.int(data, 4)?) {
            (Self::Xqh, b"XQH ", 1) => 428,
            (Self::Dlh, b"DLH ", 1) => 172,
            (Self::Mde, b"MDE ", 2) => stated.filter(|&length| length == 72)?,
            (Self::Rfh, b"RFH ", 1) => stated.filter(|&length| length >= 32)?,
            (Self::Rfh2, b"RFH ", 2) => stated.filter(|&length| length >= 36)?,
            (Self::Cih, b"CIH ", 1) => stated.filter(|&length| length == 164)?,
            (Self::Cih, b"CIH ", 2) => stated.filter(|&length| length == 180)?,
            (Self::Iih, b"IIH ", 1) => stated.filter(|&length| length == 84)?,
            _ => return None,
        };
        let header = data.get(..length)?;
        (self != Self::Rfh2 || crate::rfh2::is_framed(wire, header)).then_some(length)
    }
}
