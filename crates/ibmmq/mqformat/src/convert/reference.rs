//! Converting the four strings of an MQRMH.

use libmqm_sys::MQRC_FORMAT_ERROR;

use super::Job;
use crate::{Reason, Shape};

const FIXED: usize = 108;

/// Where each string's length is. Its offset comes next.
const LENGTHS_AT: [usize; 4] = [64, 72, 80, 88];

/// Writes the strings of `header` into `out`: where they were, unless one changes length.
pub(super) fn convert(
    job: &mut Job<'_, '_>,
    shape: Shape,
    header: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Reason> {
    let (from, to) = job.wires(shape);
    let mut strings = Vec::new();
    for at in LENGTHS_AT {
        let place = from.length(header, at).zip(from.length(header, at + 4));
        let (length, offset) = place.ok_or(MQRC_FORMAT_ERROR)?;
        if length != 0 && offset != 0 {
            let range = offset..offset + length;
            let source = header.get(range.clone()).filter(|_| offset >= FIXED);
            strings.push((at, range, job.text(shape, source.ok_or(MQRC_FORMAT_ERROR)?)?));
        }
    }
    if strings.iter().all(|(_, range, text)| range.len() == text.len()) {
        strings.into_iter().for_each(|(_, range, text)| out[range].copy_from_slice(&text));
        return Ok(());
    }
    out.truncate(FIXED);
    for (at, _, text) in strings {
        let offset = out.len();
        to.set_int(out, at, text.len() as i32);
        to.set_int(out, at + 4, offset as i32);
        out.extend(text);
    }
    Ok(())
}
