//! Runs of the characters that encodings use, and of zeros.

/// Any run that counts covers a whole chunk of this size, wherever the chunks start.
const CHUNK: usize = 8;

/// The shortest word that is decoded: 12 bytes in base64, or 8 in hex.
const MIN_WORD: usize = 16;

const ZERO: u8 = 1;
pub(super) const BASE64: u8 = 2;
const SPACED: u8 = 4;
pub(super) const HEX: u8 = 8;
pub(super) const SEPARATOR: u8 = 16;

pub(super) const CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < 256 {
        classes[byte] = match byte as u8 {
            0 => ZERO,
            b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F' => BASE64 | SPACED | HEX,
            b'x' | b'-' => BASE64 | SPACED | SEPARATOR,
            b'g'..=b'z' | b'G'..=b'Z' | b'+' | b'/' | b'_' => BASE64,
            b' ' | b'\t' | b',' | b':' | b'\\' | b'%' => SPACED | SEPARATOR,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Run {
    Zeros,
    /// Hex in groups, as in a listing.
    Spaced,
    Hex,
    Base64,
}

impl Run {
    pub const ALL: [Self; 4] = [Self::Zeros, Self::Spaced, Self::Hex, Self::Base64];

    /// Where the first one starts, looking no further than is needed to cover `len` bytes.
    pub fn find(self, bytes: &[u8], len: usize) -> Option<usize> {
        let (class, least) = match self {
            Self::Zeros => (ZERO, 256),
            Self::Spaced => (SPACED, 23),
            Self::Hex => (HEX, MIN_WORD),
            Self::Base64 => (BASE64, MIN_WORD),
        };
        let has = |byte: &u8| CLASSES[usize::from(*byte)] & class != 0;
        let stride = least + 1 - CHUNK;
        let mut at = 0;
        while at < len + stride {
            let chunk = bytes.get(at..at + CHUNK)?;
            if chunk.iter().fold(class, |all, &byte| all & CLASSES[usize::from(byte)]) == 0 {
                at += stride;
                continue;
            }
            let start = at - bytes[..at].iter().rev().take_while(|byte| has(byte)).count();
            let mut run = bytes[start..].iter().take_while(|byte| has(byte));
            // Blanks are not worth a trial.
            let skipped = match self {
                Self::Spaced => run.clone().take_while(|byte| !byte.is_ascii_hexdigit()).count(),
                _ => 0,
            };
            let found = run.by_ref().take(skipped + least).count();
            if found == skipped + least {
                return Some(start + skipped);
            }
            at = start + found;
        }
        None
    }
}
