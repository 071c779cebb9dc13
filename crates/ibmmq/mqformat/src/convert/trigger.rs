//! Converting an MQTM.

use std::ops::Range;

use libmqm_sys::{MQRC_CONVERTED_STRING_TOO_BIG, MQRC_FORMAT_ERROR, MQTM_LENGTH_1};

use super::Job;
use super::fields;
use super::fields::Run::{self, Bytes, Ints, Text};
use crate::{Reason, Shape};

const LAYOUT: [Run; 5] = [Text(4), Ints(1), Text(96), Bytes(64), Ints(1)];
const APPL_TYPE: Range<usize> = 168..172;

/// TriggerData, ApplId, EnvData and UserData, which may hold any character.
const FREE_TEXT: [Range<usize>; 4] = [104..168, 172..428, 428..556, 556..684];

pub(super) fn convert(job: &mut Job<'_, '_>, shape: Shape, data: &[u8]) -> Result<Vec<u8>, Reason> {
    job.check_structure(shape)?;
    let (from, to) = job.wires(shape);
    let sized = data.len() == MQTM_LENGTH_1 || job.truncated && data.len() < MQTM_LENGTH_1;
    if !sized || from.chars(data, 0) != Some(*b"TM  ") || from.int(data, 4) != Some(1) {
        return Err(MQRC_FORMAT_ERROR);
    }
    // Part of an integer cannot be converted.
    let data = if APPL_TYPE.contains(&data.len()) { &data[..APPL_TYPE.start] } else { data };
    let mut out = data.to_vec();
    fields::convert(&LAYOUT, &mut out, from, to);
    for range in FREE_TEXT {
        let Some(field) = data.get(range.clone()) else {
            out.truncate(range.start);
            out.extend(job.cut_text(shape, data.get(range.start..).unwrap_or_default())?);
            out.truncate(range.end);
            break;
        };
        let text = job.padded_text(shape, field)?;
        if text.len() > field.len() {
            return Err(MQRC_CONVERTED_STRING_TOO_BIG);
        }
        out[range].copy_from_slice(&text);
    }
    Ok(out)
}
