//! ActiveMQ's marshalled properties, which its plugin seals as they are.

#![forbid(unsafe_code)]

use mqseal_property::{Property, Value};

/// How deep maps and lists may nest.
const MAX_DEPTH: usize = 32;

/// The properties in a marshalled map, or `None` if it is malformed.
///
/// A nested map or list has no [`Value`], and is given as its bytes.
pub fn properties(mut bytes: &[u8]) -> Option<Vec<Property>> {
    if bytes.is_empty() { Some(Vec::new()) } else { map(&mut bytes, 0) }
}

/// One entry of a marshalled map.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// Its name, in modified UTF-8.
    pub name: &'a [u8],
    bytes: &'a [u8],
}

/// The entries of a marshalled map, or `None` if it is malformed.
pub fn entries(mut bytes: &[u8]) -> Option<Vec<Entry<'_>>> {
    let count = if bytes.is_empty() { 0 } else { i32::from_be_bytes(array(&mut bytes)?) };
    let mut entry = |_| {
        let (start, name) = (bytes, short(&mut bytes)?);
        match bytes.split_first()? {
            // Text is most of what there is, and need not be decoded to be passed.
            (9, rest) => {
                bytes = rest;
                short(&mut bytes).map(drop)?;
            }
            _ => value(&mut bytes, 0).map(drop)?,
        }
        Some(Entry { name, bytes: &start[..start.len() - bytes.len()] })
    };
    (0..count).map(&mut entry).collect()
}

/// Appends a map of these entries, or nothing if there are none.
pub fn write_entries(entries: &[Entry<'_>], out: &mut Vec<u8>) {
    if !entries.is_empty() {
        out.extend((entries.len() as i32).to_be_bytes());
        entries.iter().for_each(|entry| out.extend(entry.bytes));
    }
}

/// A marshalled map of these properties. One whose name is too long for it is left out.
pub fn marshal(properties: &[Property]) -> Vec<u8> {
    let names = properties.iter().map(|property| (modified(&property.name), &property.value));
    let fitting: Vec<_> = names.filter(|(name, _)| name.len() <= usize::from(u16::MAX)).collect();
    let mut out = (fitting.len() as i32).to_be_bytes().to_vec();
    let long = |bytes: &[u8]| [&(bytes.len() as i32).to_be_bytes(), bytes].concat();
    for (name, value) in fitting {
        let (kind, bytes) = match value {
            Value::Null => (0, Vec::new()),
            Value::Bool(value) => (1, vec![u8::from(*value)]),
            Value::I8(value) => (2, value.to_be_bytes().into()),
            Value::I16(value) => (4, value.to_be_bytes().into()),
            Value::I32(value) => (5, value.to_be_bytes().into()),
            Value::I64(value) => (6, value.to_be_bytes().into()),
            Value::F64(value) => (7, value.to_be_bytes().into()),
            Value::F32(value) => (8, value.to_be_bytes().into()),
            Value::Bytes(value) => (10, long(value)),
            Value::Text(value) => (13, long(&modified(value))),
        };
        out.extend([&(name.len() as u16).to_be_bytes()[..], &name, &[kind], &bytes].concat());
    }
    out
}

fn modified(text: &str) -> Vec<u8> {
    let tail = |bits: u16| 0x80 | (bits & 0x3f) as u8;
    let encode = |unit: u16| match unit {
        1..0x80 => vec![unit as u8],
        0 | 0x80..0x800 => vec![0xc0 | (unit >> 6) as u8, tail(unit)],
        _ => vec![0xe0 | (unit >> 12) as u8, tail(unit >> 6), tail(unit)],
    };
    text.encode_utf16().flat_map(encode).collect()
}

/// Java's modified UTF-8, in which each UTF-16 unit is encoded on its own.
pub fn text(bytes: &[u8]) -> Option<String> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Some(text.into());
    }
    let (mut units, mut rest) = (Vec::new(), bytes);
    while let Some(&first) = rest.first() {
        let (length, mask) = match first {
            ..0x80 => (1, 0x7f),
            0xc0..0xe0 => (2, 0x1f),
            0xe0..0xf0 => (3, 0x0f),
            _ => return None,
        };
        let more = rest.split_off(..length)?[1..].iter();
        units.push(
            more.fold(u16::from(first & mask), |unit, byte| unit << 6 | u16::from(byte & 0x3f)),
        );
    }
    Some(String::from_utf16_lossy(&units))
}

fn map(input: &mut &[u8], depth: usize) -> Option<Vec<Property>> {
    let count = i32::from_be_bytes(array(input)?);
    (0..count).map(|_| Some(Property::new(short_text(input)?, value(input, depth)?))).collect()
}

fn value(input: &mut &[u8], depth: usize) -> Option<Value> {
    let start = *input;
    let nested = |input: &[u8]| Value::Bytes(start[..start.len() - input.len()].into());
    Some(match array(input)? {
        [0] => Value::Null,
        [1] => Value::Bool(array(input)? != [0]),
        [2] => Value::I8(i8::from_be_bytes(array(input)?)),
        [3] => Value::Text(String::from_utf16_lossy(&[u16::from_be_bytes(array(input)?)])),
        [4] => Value::I16(i16::from_be_bytes(array(input)?)),
        [5] => Value::I32(i32::from_be_bytes(array(input)?)),
        [6] => Value::I64(i64::from_be_bytes(array(input)?)),
        [7] => Value::F64(f64::from_be_bytes(array(input)?)),
        [8] => Value::F32(f32::from_be_bytes(array(input)?)),
        [9] => Value::Text(short_text(input)?),
        [10] => Value::Bytes(long(input)?.into()),
        [11] if depth < MAX_DEPTH => map(input, depth + 1).map(|_| nested(input))?,
        [12] if depth < MAX_DEPTH => {
            let count = i32::from_be_bytes(array(input)?);
            (0..count).try_for_each(|_| value(input, depth + 1).map(drop))?;
            nested(input)
        }
        [13] => Value::Text(text(long(input)?)?),
        _ => return None,
    })
}

fn array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

/// Reads what Java's `writeUTF` wrote.
pub fn short_text(input: &mut &[u8]) -> Option<String> {
    text(short(input)?)
}

fn short<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u16::from_be_bytes(array(input)?);
    input.split_off(..usize::from(length))
}

fn long<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = i32::from_be_bytes(array(input)?);
    input.split_off(..usize::try_from(length).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &[u8] =
        b"\0\0\0\x03\0\x01n\x05\0\0\0\x07\0\x01s\x09\0\x08\xc0\x80\xed\xa0\xbd\xed\xb8\x80\
        \0\x01l\x0c\0\0\0\x01\x01\x01";

    #[test]
    fn reads_numbers_modified_text_and_lists() {
        let values: Vec<_> = properties(MAP).unwrap().into_iter().map(|it| it.value).collect();
        let list = Value::Bytes(b"\x0c\0\0\0\x01\x01\x01".into());
        assert_eq!(values, [Value::I32(7), Value::Text("\0\u{1f600}".into()), list]);
    }

    #[test]
    fn writes_what_it_reads() {
        let (all, mut joined) = (properties(MAP).unwrap(), Vec::new());
        assert_eq!(properties(&marshal(&all)), Some(all));
        write_entries(&entries(MAP).unwrap(), &mut joined);
        assert_eq!(joined, MAP);
    }

    #[test]
    fn refuses_what_is_cut_or_nested_too_deep() {
        assert!((1..MAP.len()).all(|length| properties(&MAP[..length]).is_none()));
        assert_eq!(properties(&b"\0\0\0\x01\0\0\x0b".repeat(100_000)), None);
    }
}
