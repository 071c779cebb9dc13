//! Integers and fixed-width text in a header's byte order and character set.

use crate::codepage::{self, Ebcdic};
use crate::{Shape, field};

#[derive(Clone, Copy)]
pub struct Wire {
    pub big_endian: bool,
    ebcdic: Option<&'static Ebcdic>,
}

impl Wire {
    pub fn of(shape: Shape) -> Self {
        Self { big_endian: shape.is_big_endian(), ebcdic: codepage::ebcdic(shape.ccsid) }
    }

    pub fn int(self, data: &[u8], at: usize) -> Option<i32> {
        let bytes = *data.get(at..)?.first_chunk()?;
        Some(if self.big_endian { i32::from_be_bytes(bytes) } else { i32::from_le_bytes(bytes) })
    }

    /// An integer that must not be negative.
    pub fn length(self, data: &[u8], at: usize) -> Option<usize> {
        self.int(data, at)?.try_into().ok()
    }

    pub fn int_bytes(self, value: i32) -> [u8; 4] {
        if self.big_endian { value.to_be_bytes() } else { value.to_le_bytes() }
    }

    /// A text field in Latin-1, padding included.
    pub fn chars<const N: usize>(self, data: &[u8], at: usize) -> Option<[u8; N]> {
        Some(data.get(at..)?.first_chunk::<N>()?.map(|byte| self.decode(byte)))
    }

    /// A 48-character object name, without padding.
    pub fn name(self, data: &[u8], at: usize) -> Option<String> {
        Some(String::from_utf8_lossy(field::trimmed(&self.chars::<48>(data, at)?)).into_owned())
    }

    pub fn set_int(self, data: &mut [u8], at: usize, value: i32) {
        if let Some(place) = data.get_mut(at..).and_then(|rest| rest.first_chunk_mut()) {
            *place = self.int_bytes(value);
        }
    }

    pub fn set_chars(self, data: &mut [u8], at: usize, text: &[u8]) {
        for (place, &byte) in data.iter_mut().skip(at).zip(text) {
            *place = self.encode(byte);
        }
    }

    pub fn push_int(self, out: &mut Vec<u8>, value: i32) {
        out.extend(self.int_bytes(value));
    }

    pub fn push_chars(self, out: &mut Vec<u8>, text: &[u8]) {
        out.extend(text.iter().map(|&byte| self.encode(byte)));
    }

    /// Encoding, CodedCharSetId and Format, which every header keeps together in that order.
    pub fn push_shape(self, out: &mut Vec<u8>, shape: Shape) {
        self.push_int(out, shape.encoding);
        self.push_int(out, shape.ccsid);
        self.push_chars(out, &shape.format);
    }

    pub fn decode(self, byte: u8) -> u8 {
        self.ebcdic.map_or(byte, |page| page.to_latin1[usize::from(byte)])
    }

    pub fn encode(self, byte: u8) -> u8 {
        self.ebcdic.map_or(byte, |page| page.from_latin1[usize::from(byte)])
    }
}
