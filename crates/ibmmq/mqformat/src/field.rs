//! MQ's fixed-width character fields, in which a NUL and all after it count as blanks.

use libmqm_sys::MQCHAR;

/// A field holding `text`, cut or padded with blanks to fit.
pub const fn padded<const N: usize>(text: &str) -> [MQCHAR; N] {
    let mut field = [b' ' as MQCHAR; N];
    let mut i = 0;
    while i < N && i < text.len() {
        field[i] = text.as_bytes()[i] as MQCHAR;
        i += 1;
    }
    field
}

/// A field's text, without its padding.
pub fn text(field: &[MQCHAR]) -> String {
    let bytes: Vec<u8> = field.iter().map(|&c| c as u8).collect();
    String::from_utf8_lossy(trimmed(&bytes)).into_owned()
}

/// The bytes before the first NUL, without trailing blanks.
pub fn trimmed(bytes: &[u8]) -> &[u8] {
    let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
    let end = bytes[..end].iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    &bytes[..end]
}

/// The field with blanks in place of a NUL and all after it.
#[inline]
pub fn normalised<const N: usize>(mut bytes: [u8; N]) -> [u8; N] {
    if bytes.iter().fold(false, |any, &byte| any | (byte == 0)) {
        let end = trimmed(&bytes).len();
        bytes[end..].fill(b' ');
    }
    bytes
}

/// A field's bytes, unchanged.
#[inline]
pub fn bytes<const N: usize>(field: [MQCHAR; N]) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.iter_mut().zip(field).for_each(|(byte, c)| *byte = c as u8);
    bytes
}

/// The field that holds these bytes.
#[inline]
pub fn chars<const N: usize>(bytes: [u8; N]) -> [MQCHAR; N] {
    let mut field = [0; N];
    field.iter_mut().zip(bytes).for_each(|(c, byte)| *c = byte as MQCHAR);
    field
}
