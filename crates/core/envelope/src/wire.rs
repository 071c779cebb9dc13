//! Bounds-checked reading, and the length-prefixed strings that the head is made of.

use crate::Error;

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    short: Error,
}

impl<'a> Reader<'a> {
    /// `short` is the error for running out of bytes.
    pub(crate) fn new(bytes: &'a [u8], short: Error) -> Self {
        Self { rest: bytes, short }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (array, rest) = self.rest.split_first_chunk().ok_or(self.short)?;
        self.rest = rest;
        Ok(*array)
    }

    /// Reads what [`write_string`] wrote.
    pub(crate) fn string(&mut self) -> Result<&'a [u8], Error> {
        let mut len = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array()?;
            len |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                let (string, rest) = self.rest.split_at_checked(len).ok_or(self.short)?;
                self.rest = rest;
                return Ok(string);
            }
        }
        Err(self.short)
    }
}

/// Appends the length, as unsigned LEB128, and then the bytes.
pub(crate) fn write_string(out: &mut Vec<u8>, bytes: &[u8]) {
    let mut len = bytes.len();
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    out.push(len as u8);
    out.extend_from_slice(bytes);
}
