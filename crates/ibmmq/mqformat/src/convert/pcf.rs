//! Converting a PCF message: an MQCFH, then parameters that each state their type and length.

use libmqm_sys::{MQCCSI_EMBEDDED, MQRC_FORMAT_ERROR};

use super::Job;
use crate::wire::Wire;
use crate::{Reason, Shape};

const HEADER_LENGTH: usize = 36;

/// Of a truncated message, the structures that are whole are converted and the rest is dropped.
pub(super) fn convert(job: &mut Job<'_, '_>, shape: Shape, data: &[u8]) -> Result<Vec<u8>, Reason> {
    // With this value, each string states its own character set.
    let embedded = shape.ccsid == MQCCSI_EMBEDDED;
    job.check_structure(if embedded {
        Shape { ccsid: job.request.ccsid, ..shape }
    } else {
        shape
    })?;
    let (out, rest) = structures(job, shape, data)?;
    let complete = rest.is_empty() || job.truncated && !out.is_empty();
    if complete { Ok(out) } else { Err(MQRC_FORMAT_ERROR) }
}

/// Converts the MQCFH and each whole parameter after it, and returns the bytes left over too.
pub(super) fn structures<'d>(
    job: &mut Job<'_, '_>,
    shape: Shape,
    data: &'d [u8],
) -> Result<(Vec<u8>, &'d [u8]), Reason> {
    let from = Wire::of(shape);
    let mut out = Vec::with_capacity(data.len());
    let mut rest = data;
    loop {
        let length = from.length(rest, 4).filter(|&length| length >= 16 && length % 4 == 0);
        let Some(structure) = length.and_then(|length| rest.split_off(..length)) else {
            return Ok((out, rest));
        };
        let layout = match from.int(structure, 0) {
            _ if out.is_empty() => (structure.len() == HEADER_LENGTH).then_some(Layout::Ints),
            kind => kind.and_then(Layout::of),
        };
        out.extend(convert_structure(job, shape, structure, layout.ok_or(MQRC_FORMAT_ERROR)?)?);
    }
}

#[derive(Clone, Copy)]
enum Layout {
    Ints,
    /// 64-bit integers after the first 16 bytes.
    Longs,
    /// Opaque bytes after this many.
    Bytes(usize),
    /// Strings after this many bytes, of which the last four give each one's length.
    Strings {
        start: usize,
        ccsid_at: usize,
        count_at: Option<usize>,
    },
}

impl Layout {
    fn of(kind: i32) -> Option<Self> {
        Some(match kind {
            // MQCFIN, MQCFIL, MQCFIF and MQCFGR.
            3 | 5 | 13 | 20 => Self::Ints,
            // MQCFIN64 and MQCFIL64.
            23 | 25 => Self::Longs,
            // MQCFBS, then MQCFBF.
            9 => Self::Bytes(16),
            15 => Self::Bytes(20),
            // MQCFST, MQCFSL, then MQCFSF.
            4 => Self::Strings { start: 20, ccsid_at: 12, count_at: None },
            6 => Self::Strings { start: 24, ccsid_at: 12, count_at: Some(16) },
            14 => Self::Strings { start: 24, ccsid_at: 16, count_at: None },
            _ => return None,
        })
    }
}

fn convert_structure(
    job: &mut Job<'_, '_>,
    shape: Shape,
    structure: &[u8],
    layout: Layout,
) -> Result<Vec<u8>, Reason> {
    let (from, to) = job.wires(shape);
    let ints = match layout {
        Layout::Ints => structure.len(),
        Layout::Longs => 16,
        Layout::Bytes(start) | Layout::Strings { start, .. } => start,
    };
    let mut out = structure.to_vec();
    let (head, tail) = out.split_at_mut_checked(ints).ok_or(MQRC_FORMAT_ERROR)?;
    if from.big_endian != to.big_endian {
        head.chunks_exact_mut(4).for_each(<[u8]>::reverse);
        if matches!(layout, Layout::Longs) {
            tail.chunks_exact_mut(8).for_each(<[u8]>::reverse);
        }
    }
    let Layout::Strings { start, ccsid_at, count_at } = layout else { return Ok(out) };
    let field = |at| from.length(structure, at).ok_or(MQRC_FORMAT_ERROR);
    let (width, count) = (field(start - 4)?, count_at.map_or(Ok(1), field)?);
    let text = structure[start..].get(..width.saturating_mul(count)).ok_or(MQRC_FORMAT_ERROR)?;
    let declared = from.int(structure, ccsid_at).unwrap_or_default();
    let source = Shape { ccsid: declared, ..shape }.inheriting(shape.ccsid);
    let (mut strings, mut lengths) = (Vec::with_capacity(text.len()), Vec::new());
    for string in text.chunks(width.max(1)) {
        let string = job.text(source, string)?;
        lengths.push(string.len());
        strings.extend(string);
    }
    let new_width = lengths.iter().copied().max().unwrap_or(width);
    out.truncate(start);
    let mut strings = strings.into_iter();
    for length in lengths {
        out.extend(strings.by_ref().take(length));
        out.resize(out.len() + new_width - length, to.encode(b' '));
    }
    if new_width == width {
        out.extend(&structure[out.len()..]);
    }
    out.resize(out.len().next_multiple_of(4), 0);
    let length = out.len() as i32;
    to.set_int(&mut out, 4, length);
    to.set_int(&mut out, start - 4, new_width as i32);
    if declared != 0 {
        to.set_int(&mut out, ccsid_at, job.request.ccsid);
    }
    Ok(out)
}
