//! Character sets, and a stand-in for MQXCNVC over them.
//!
//! Known: 37, 273, 500, 1047 and 1140 (EBCDIC); 367, 437, 819, 850, 1252 and 5348; 1208
//! (UTF-8); 1200, 13488 and 17584 (UTF-16).

mod tables;

use libmqm_sys as mq;

use crate::Reason;

/// MQXCNVC's options for the byte order of UTF-16 on each side.
pub fn options(source_big_endian: bool, target_big_endian: bool) -> i32 {
    use mq::*;
    let source =
        if source_big_endian { MQDCC_SOURCE_ENC_NORMAL } else { MQDCC_SOURCE_ENC_REVERSED };
    let target =
        if target_big_endian { MQDCC_TARGET_ENC_NORMAL } else { MQDCC_TARGET_ENC_REVERSED };
    source | target
}

/// Converts characters as MQXCNVC does, and returns how many bytes of `target` they fill.
///
/// A character that the target lacks becomes its substitution character.
pub fn convert_chars(
    options: i32,
    source_ccsid: i32,
    source: &[u8],
    target_ccsid: i32,
    target: &mut [u8],
) -> Result<usize, Reason> {
    let from = Page::of(source_ccsid).ok_or(mq::MQRC_SOURCE_CCSID_ERROR)?;
    let to = Page::of(target_ccsid).ok_or(mq::MQRC_TARGET_CCSID_ERROR)?;
    let text = from.decode(source, options & mq::MQDCC_SOURCE_ENC_NORMAL != 0);
    let text = text.ok_or(mq::MQRC_NOT_CONVERTED)?;
    let bytes = to.encode(&text, options & mq::MQDCC_TARGET_ENC_NORMAL != 0);
    let place = target.get_mut(..bytes.len()).ok_or(mq::MQRC_CONVERTED_MSG_TOO_BIG)?;
    place.copy_from_slice(&bytes);
    Ok(bytes.len())
}

/// The text of `bytes`, if the character set is known and they are valid in it.
pub fn decode(ccsid: i32, big_endian: bool, bytes: &[u8]) -> Option<String> {
    Page::of(ccsid)?.decode(bytes, big_endian)
}

/// The bytes of `text`, if the character set is known.
pub fn encode(ccsid: i32, big_endian: bool, text: &str) -> Option<Vec<u8>> {
    Some(Page::of(ccsid)?.encode(text, big_endian))
}

/// Whether `ccsid` is one of MQ's names for UTF-16.
pub const fn is_utf16(ccsid: i32) -> bool {
    matches!(ccsid, 1200 | 13488 | 17584)
}

/// An EBCDIC page as a permutation of Latin-1.
pub(crate) struct Ebcdic {
    pub to_latin1: [u8; 256],
    pub from_latin1: [u8; 256],
}

/// The page in which to read a header's fixed part, or `None` for the ASCII family.
///
/// EBCDIC pages without a table here agree with 500 on the characters of MQ's names.
pub(crate) fn ebcdic(ccsid: i32) -> Option<&'static Ebcdic> {
    match ccsid {
        37 | 1140 => Some(&CP37),
        273 | 1141 => Some(&CP273),
        1047 | 924 => Some(&CP1047),
        256 | 275 | 277 | 278 | 280 | 284 | 285 | 290 | 297 | 420 | 423 | 424 | 500 => Some(&CP500),
        833 | 836 | 838 | 870 | 871 | 875 | 880 | 905 | 918 | 930 | 933 | 935 | 937 => Some(&CP500),
        939 | 1025..=1027 | 1097 | 1112 | 1122 | 1123 | 1130 | 1132 | 1137 => Some(&CP500),
        1142..=1149 | 1153..=1160 | 1164 | 1364 | 1371 | 1388 | 1390 | 1399 => Some(&CP500),
        4971 | 5026 | 5035 | 5123 | 8482 | 12712 | 16804 => Some(&CP500),
        _ => None,
    }
}

static CP37: Ebcdic = Ebcdic::new(tables::CP37);
static CP273: Ebcdic = Ebcdic::new(tables::CP273);
static CP500: Ebcdic = Ebcdic::new(tables::CP500);
static CP1047: Ebcdic = Ebcdic::new(tables::CP1047);

const SUBSTITUTE: u8 = 0x1a;

impl Ebcdic {
    const fn new(to_latin1: [u8; 256]) -> Self {
        let mut from_latin1 = [0; 256];
        let mut byte = 0;
        while byte < 256 {
            from_latin1[to_latin1[byte] as usize] = byte as u8;
            byte += 1;
        }
        Self { to_latin1, from_latin1 }
    }
}

#[derive(Clone, Copy)]
enum Page {
    Utf8,
    Utf16,
    Ascii,
    Latin1,
    Extended(&'static [u16; 128]),
    /// With `euro`, that sign stands where the currency sign would.
    Ebcdic {
        page: &'static Ebcdic,
        euro: bool,
    },
}

impl Page {
    fn of(ccsid: i32) -> Option<Self> {
        Some(match ccsid {
            1208 => Self::Utf8,
            367 => Self::Ascii,
            819 => Self::Latin1,
            437 => Self::Extended(&tables::CP437),
            850 => Self::Extended(&tables::CP850),
            1252 | 5348 => Self::Extended(&tables::CP1252),
            37 | 273 | 500 | 1047 | 1140 => {
                Self::Ebcdic { page: ebcdic(ccsid)?, euro: ccsid == 1140 }
            }
            _ if is_utf16(ccsid) => Self::Utf16,
            _ => return None,
        })
    }

    fn decode(self, bytes: &[u8], big_endian: bool) -> Option<String> {
        match self {
            Self::Utf8 => String::from_utf8(bytes.to_vec()).ok(),
            Self::Utf16 => {
                let (units, []) = bytes.as_chunks() else { return None };
                let read = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                char::decode_utf16(units.iter().copied().map(read)).map(Result::ok).collect()
            }
            _ => bytes.iter().map(|&byte| self.char_of(byte)).collect(),
        }
    }

    fn encode(self, text: &str, big_endian: bool) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf16 if big_endian => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf16 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => text.chars().map(|c| self.byte_of(c)).collect(),
        }
    }

    fn char_of(self, byte: u8) -> Option<char> {
        match self {
            Self::Ascii if !byte.is_ascii() => Some(SUBSTITUTE.into()),
            Self::Extended(high) if !byte.is_ascii() => {
                char::from_u32(high[usize::from(byte - 128)].into())
            }
            Self::Ebcdic { page, euro } => match char::from(page.to_latin1[usize::from(byte)]) {
                '¤' if euro => Some('€'),
                c => Some(c),
            },
            _ => Some(byte.into()),
        }
    }

    fn byte_of(self, c: char) -> u8 {
        match self {
            Self::Ebcdic { page, euro } => {
                let latin1 = match c {
                    '€' if euro => 0xa4,
                    '¤' if euro => SUBSTITUTE,
                    _ => u8::try_from(c).unwrap_or(SUBSTITUTE),
                };
                page.from_latin1[usize::from(latin1)]
            }
            _ if c.is_ascii() => c as u8,
            Self::Latin1 => u8::try_from(c).unwrap_or(SUBSTITUTE),
            Self::Extended(high) => {
                let found = high.iter().position(|&unit| u32::from(unit) == u32::from(c));
                found.map_or(SUBSTITUTE, |index| index as u8 + 128)
            }
            _ => SUBSTITUTE,
        }
    }
}
