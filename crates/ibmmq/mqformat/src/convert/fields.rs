//! Converting fixed fields in place.

use crate::wire::Wire;

/// A run of so many fields or bytes of one type.
#[derive(Clone, Copy)]
pub enum Run {
    Ints(usize),
    /// Names and the like, in which every character is one byte.
    Text(usize),
    Bytes(usize),
}

/// Converts as much of `layout` as `bytes` hold.
pub fn convert(layout: &[Run], mut bytes: &mut [u8], from: Wire, to: Wire) {
    for run in layout {
        let length = match *run {
            Run::Ints(count) => count * 4,
            Run::Text(length) | Run::Bytes(length) => length,
        };
        let Some(part) = bytes.split_off_mut(..length.min(bytes.len())) else { break };
        match run {
            Run::Ints(_) if from.big_endian != to.big_endian => {
                part.chunks_exact_mut(4).for_each(<[u8]>::reverse);
            }
            Run::Text(_) => part.iter_mut().for_each(|byte| *byte = to.encode(from.decode(*byte))),
            _ => {}
        }
    }
}
