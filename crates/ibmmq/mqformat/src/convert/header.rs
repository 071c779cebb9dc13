//! Converting one header: its fixed part, then whatever else its StrucLength covers.

use libmqm_sys::MQRC_FORMAT_ERROR;

use super::fields::Run::{self, Bytes, Ints, Text};
use super::link::Structure::{self, Chained, Dh, Eph, Rmh, Wih};
use super::{Job, distribution, fields, pcf, reference};
use crate::wire::Wire;
use crate::{Kind, Reason, Shape, codepage};

/// The fields up to Flags, with which most headers start.
const COMMON: usize = 32;

/// `bytes` must be a header that [`super::Link`] found. An MQRFH, MQRMH or MQEPH may change length.
pub(super) fn convert(
    job: &mut Job<'_, '_>,
    structure: Structure,
    shape: Shape,
    bytes: &[u8],
) -> Result<Vec<u8>, Reason> {
    let (from, to) = job.wires(shape);
    let mut out = bytes.to_vec();
    fields::convert(layout(structure), &mut out, from, to);
    match structure {
        Chained(Kind::Rfh) => {
            out.truncate(COMMON);
            out.extend(job.padded_text(shape, &bytes[COMMON..])?);
        }
        Chained(Kind::Rfh2) if from.big_endian != to.big_endian => {
            swap_folders(from, bytes, &mut out)
        }
        Dh => distribution::convert(&mut out, from, to).ok_or(MQRC_FORMAT_ERROR)?,
        Rmh => reference::convert(job, shape, bytes, &mut out)?,
        Eph => {
            let (parameters, padding) = pcf::structures(job, shape, &bytes[COMMON..])?;
            let padding = padding.iter().map(|&byte| from.decode(byte));
            if parameters.is_empty() || padding.clone().any(|byte| !matches!(byte, 0 | b' ')) {
                return Err(MQRC_FORMAT_ERROR);
            }
            out.truncate(COMMON);
            out.extend(parameters.into_iter().chain(padding.map(|byte| to.encode(byte))));
        }
        Chained(_) | Wih => {}
    }
    if out.len() != bytes.len() {
        let length = out.len().next_multiple_of(4);
        out.resize(length, to.encode(b' '));
        to.set_int(&mut out, 8, length as i32);
    }
    Ok(out)
}

/// Folders change their byte order and never their character set.
fn swap_folders(from: Wire, bytes: &[u8], out: &mut [u8]) {
    let utf16 = from.int(bytes, COMMON).is_some_and(codepage::is_utf16);
    let mut rest = &mut out[COMMON + 4..];
    while let Some(length) = from.length(rest, 0) {
        let Some(folder) = rest.split_off_mut(..length + 4) else { break };
        folder[..4].reverse();
        if utf16 {
            folder[4..].chunks_exact_mut(2).for_each(<[u8]>::reverse);
        }
    }
}

#[rustfmt::skip]
fn layout(structure: Structure) -> &'static [Run] {
    match structure {
        Chained(Kind::Xqh) => &[
            Text(4), Ints(1), Text(96),
            // The embedded MQMD.
            Text(4), Ints(7), Text(8), Ints(2), Bytes(48), Ints(1), Text(108), Bytes(32), Text(32),
            Ints(1), Text(48),
        ],
        Chained(Kind::Dlh) => &[Text(4), Ints(2), Text(96), Ints(2), Text(8), Ints(1), Text(44)],
        Chained(Kind::Mde) => &[Text(4), Ints(4), Text(8), Ints(1), Bytes(24), Ints(4)],
        Chained(Kind::Rfh) | Eph => &[Text(4), Ints(4), Text(8), Ints(1)],
        Chained(Kind::Rfh2) => &[Text(4), Ints(4), Text(8), Ints(2)],
        Chained(Kind::Cih) => &[Text(4), Ints(4), Text(8), Ints(12), Bytes(8), Text(80), Ints(4)],
        Chained(Kind::Iih) => &[Text(4), Ints(4), Text(8), Ints(1), Text(32), Bytes(16), Text(4)],
        Dh => &[Text(4), Ints(4), Text(8), Ints(5)],
        // The last run is for the padding between its strings.
        Rmh => &[Text(4), Ints(4), Text(8), Ints(1), Text(8), Bytes(24), Ints(11), Text(usize::MAX)],
        Wih => &[Text(4), Ints(4), Text(8), Ints(1), Text(40), Bytes(16), Text(32)],
    }
}
