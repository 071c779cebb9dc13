//! Converting the MQOR and MQPMR records of an MQDH.

use libmqm_sys as mq;

use super::fields::{self, Run};
use crate::wire::Wire;

const FIXED: usize = 48;
const OBJECT_RECORD: usize = 96;

/// The fields that an MQPMR may have, in their order, with their lengths.
const PUT_FIELDS: [(i32, usize); 5] = [
    (mq::MQPMRF_MSG_ID, 24),
    (mq::MQPMRF_CORREL_ID, 24),
    (mq::MQPMRF_GROUP_ID, 24),
    (mq::MQPMRF_FEEDBACK, 4),
    (mq::MQPMRF_ACCOUNTING_TOKEN, 32),
];

/// `header` has its fixed part converted already. `None` if its records do not lie apart in it.
pub fn convert(header: &mut [u8], from: Wire, to: Wire) -> Option<()> {
    let (present, count) = (to.int(header, 32)?, to.length(header, 36)?);
    if PUT_FIELDS.iter().fold(present, |unknown, (flag, _)| unknown & !flag) != 0 {
        return None;
    }
    let length_of = |fields: &[(i32, usize)]| -> usize {
        fields.iter().filter(|(flag, _)| present & flag != 0).map(|(_, length)| length).sum()
    };
    let records = |offset_at, each: usize| match each.checked_mul(count)? {
        0 => Some(0..0),
        length => {
            let start = to.length(header, offset_at).filter(|&start| start >= FIXED)?;
            Some(start..start.checked_add(length)?)
        }
    };
    let put_record = length_of(&PUT_FIELDS);
    let ranges = [records(40, OBJECT_RECORD)?, records(44, put_record)?];
    let [objects, puts] = header.get_disjoint_mut(ranges).ok()?;
    fields::convert(&[Run::Text(usize::MAX)], objects, from, to);
    if present & mq::MQPMRF_FEEDBACK != 0 {
        let layout = [Run::Bytes(length_of(&PUT_FIELDS[..3])), Run::Ints(1)];
        puts.chunks_exact_mut(put_record).for_each(|put| fields::convert(&layout, put, from, to));
    }
    Some(())
}
