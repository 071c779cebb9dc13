//! Finding the headers that conversion passes: a [`Chain`]'s, and four that are payload to it.

use crate::wire::Wire;
use crate::{Chain, Header, Kind, Shape, field, format};

/// Where those four keep Encoding, CodedCharSetId and Format.
const SHAPE_AT: usize = 12;

#[derive(Clone, Copy)]
pub enum Structure {
    Chained(Kind),
    Dh,
    Rmh,
    Wih,
    Eph,
}

impl Structure {
    /// The header that a normalised format name announces.
    pub fn of(name: [u8; 8]) -> Option<Self> {
        Some(match name {
            format::DH => Self::Dh,
            format::RMH => Self::Rmh,
            format::WIH => Self::Wih,
            format::EPH => Self::Eph,
            _ => Self::Chained(Kind::of(name)?),
        })
    }
}

/// A header that is whole, and no shorter than its fixed part.
pub struct Link {
    pub structure: Structure,
    pub length: usize,
    pub own: Shape,
    /// With the format normalised and inheritance resolved.
    pub following: Shape,
}

impl Link {
    /// The header at the start of `data`, which `own` describes.
    pub fn read(own: Shape, data: &[u8]) -> Option<Self> {
        let structure = Structure::of(own.format)?;
        let (id, lengths) = match structure {
            Structure::Chained(_) => {
                let Header { range, following, .. } = Chain::new(own, data).next()?;
                return Some(Self { structure, length: range.end, own, following });
            }
            Structure::Dh => (b"DH  ", 48..=usize::MAX),
            Structure::Rmh => (b"RMH ", 108..=usize::MAX),
            Structure::Wih => (b"WIH ", 120..=120),
            Structure::Eph => (b"EPH ", 68..=usize::MAX),
        };
        let wire = Wire::of(own);
        let length = wire.length(data, 8).filter(|n| lengths.contains(n) && *n <= data.len())?;
        let name = field::normalised(wire.chars(data, SHAPE_AT + 8)?);
        let declared = Shape::new(name, wire.int(data, SHAPE_AT)?, wire.int(data, SHAPE_AT + 4)?);
        let link = Self { structure, length, own, following: declared.inheriting(own.ccsid) };
        (wire.chars(data, 0)? == *id && wire.int(data, 4)? == 1).then_some(link)
    }

    pub fn is_bridge(&self) -> bool {
        matches!(self.structure, Structure::Chained(kind) if !kind.describes_encoding())
    }

    /// Writes the encoding and character set of `following` into `bytes`, this header as `own`.
    pub fn describe(&self, bytes: &mut [u8], own: Shape, following: Shape) {
        if let Structure::Chained(kind) = self.structure {
            let header = Header { kind, range: 0..bytes.len(), own, following };
            let name = header.declared(bytes).format;
            header.declare(bytes, following.with_format(name));
        } else {
            Wire::of(own).set_int(bytes, SHAPE_AT, following.encoding);
            Wire::of(own).set_int(bytes, SHAPE_AT + 4, following.ccsid);
        }
    }
}
