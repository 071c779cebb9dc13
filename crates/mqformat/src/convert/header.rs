//! Converting one header. Its length never changes.

use crate::wire::Wire;
use crate::{Kind, Shape, codepage};

use Run::{Bytes, Ints, Text};

/// `bytes` must be a well-formed header of `kind`, as `from` describes it.
pub fn convert(kind: Kind, bytes: &[u8], from: Shape, to: Shape) -> Vec<u8> {
    let (from, to) = (Wire::of(from), Wire::of(to));
    let swap = from.big_endian != to.big_endian;
    let mut out = bytes.to_vec();
    let mut rest = out.as_mut_slice();
    for run in layout(kind) {
        let (Ints(length) | Text(length) | Bytes(length)) = *run;
        let length = if matches!(run, Ints(_)) { length * 4 } else { length };
        let Some(part) = rest.split_off_mut(..length.min(rest.len())) else { break };
        match run {
            Ints(_) if swap => part.chunks_exact_mut(4).for_each(<[u8]>::reverse),
            Text(_) => part.iter_mut().for_each(|byte| *byte = to.encode(from.decode(*byte))),
            _ => {}
        }
    }
    // Folders change their byte order and never their character set.
    if kind == Kind::Rfh2 && swap {
        let utf16 = from.int(bytes, 32).is_some_and(codepage::is_utf16);
        while let Some(length) = from.length(rest, 0) {
            let Some(folder) = rest.split_off_mut(..length + 4) else { break };
            folder[..4].reverse();
            if utf16 {
                folder[4..].chunks_exact_mut(2).for_each(<[u8]>::reverse);
            }
        }
    }
    out
}

/// A run of so many fields or bytes of one type.
#[derive(Clone, Copy)]
enum Run {
    Ints(usize),
    Text(usize),
    Bytes(usize),
}

#[rustfmt::skip]
fn layout(kind: Kind) -> &'static [Run] {
    match kind {
        Kind::Xqh => &[
            Text(4), Ints(1), Text(96),
            // The embedded MQMD.
            Text(4), Ints(7), Text(8), Ints(2), Bytes(48), Ints(1), Text(108), Bytes(32), Text(32),
            Ints(1), Text(48),
        ],
        Kind::Dlh => &[Text(4), Ints(2), Text(96), Ints(2), Text(8), Ints(1), Text(44)],
        Kind::Mde => &[Text(4), Ints(4), Text(8), Ints(1), Bytes(24), Ints(4)],
        Kind::Rfh => &[Text(4), Ints(4), Text(8), Ints(1), Text(usize::MAX)],
        Kind::Rfh2 => &[Text(4), Ints(4), Text(8), Ints(2)],
        Kind::Cih => &[Text(4), Ints(4), Text(8), Ints(12), Bytes(8), Text(80), Ints(4)],
        Kind::Iih => &[Text(4), Ints(4), Text(8), Ints(1), Text(32), Bytes(16), Text(4)],
    }
}
