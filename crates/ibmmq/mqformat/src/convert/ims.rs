//! Converting IMS variable strings: a two-byte length that counts itself, two flag bytes, text.

use libmqm_sys::{MQRC_CONVERTED_STRING_TOO_BIG, MQRC_FORMAT_ERROR};

use super::Job;
use crate::{Reason, Shape};

const PREFIX: usize = 4;

/// No string may grow beyond this, since IMS reads the length as signed.
const LONGEST: usize = 32767;

/// The length of a string that truncation cut still counts the bytes that are missing.
pub(super) fn convert(job: &mut Job<'_, '_>, shape: Shape, data: &[u8]) -> Result<Vec<u8>, Reason> {
    job.check_integers(shape)?;
    let (from, to) = job.wires(shape);
    let read = if from.big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    let write = if to.big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
    let mut out = Vec::with_capacity(data.len());
    let mut rest = data;
    while let Some((&[l0, l1, z0, z1], after)) = rest.split_first_chunk() {
        let stated = usize::from(read([l0, l1]));
        let length = stated.checked_sub(PREFIX).ok_or(MQRC_FORMAT_ERROR)?;
        let source;
        (source, rest) = after.split_at(length.min(after.len()));
        let text = match length - source.len() {
            0 => job.text(shape, source)?,
            _ if job.truncated => job.cut_text(shape, source)?,
            _ => return Err(MQRC_FORMAT_ERROR),
        };
        let converted = stated - source.len() + text.len();
        if converted > stated.max(LONGEST) {
            return Err(MQRC_CONVERTED_STRING_TOO_BIG);
        }
        out.extend(write(converted as u16));
        out.extend([z0, z1]);
        out.extend(text);
    }
    if rest.is_empty() || job.truncated { Ok(out) } else { Err(MQRC_FORMAT_ERROR) }
}
