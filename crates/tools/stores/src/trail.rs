//! mqseal's own trail and checkpoints, whose random ids can look like card numbers.

use std::io::BufRead;

use crate::input::{Input, Part};

const MAX_RECORD: usize = 16 << 10;

/// The fields that hold an id or a digest.
const IDS: [&[u8]; 8] =
    [b"stream", b"audit_key", b"key", b"keyring", b"message", b"policy", b"after", b"mac"];

/// Consumes a line that ends in a MAC, as every record and checkpoint does.
pub(crate) fn read(input: &mut Input<'_>) {
    let next = input.peek(MAX_RECORD);
    let line = &next[..next.len().min(MAX_RECORD)];
    let (mut ids, mut at, mut has_mac) = (Vec::new(), 0, false);
    for field in line.split_inclusive(|&byte| byte == b',' || byte == b' ') {
        let id = id_in(field);
        if id.is_none() && (field.contains(&b'\n') || at > 0 && field.starts_with(b"{\"v\"")) {
            break;
        } else if let Some((name, value)) = id {
            ids.push((at + value.start, value.len()));
            has_mac = name == b"mac";
            if has_mac {
                break;
            }
        }
        at += field.len();
    }
    let start = input.offset();
    for (at, len) in ids.into_iter().filter(|_| has_mac) {
        input.consume_as(Part::Structure, at - (input.offset() - start) as usize);
        input.counting_as(Part::Id, |input| input.consume(len));
    }
}

/// The name of a field such as `"stream":"HEX"` or `stream=HEX`, and where its id is.
fn id_in(field: &[u8]) -> Option<(&'static [u8], std::ops::Range<usize>)> {
    let (skipped, equals): (usize, &[u8]) =
        if field.starts_with(b"\"") { (1, b"\":\"") } else { (0, b"=") };
    let (name, value) = IDS.into_iter().find_map(|name| {
        Some((name, field[skipped..].strip_prefix(name)?.strip_prefix(equals)?))
    })?;
    let len = value.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let start = field.len() - value.len();
    matches!(len, 16 | 32 | 48 | 64).then_some((name, start..start + len))
}
