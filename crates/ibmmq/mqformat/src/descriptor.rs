//! An MQMD as bytes.

use libmqm_sys::{MQMD, MQMD_LENGTH_1, MQMD_LENGTH_2};

use crate::defaults::{self, Versioned};
use crate::wire::Wire;
use crate::{Shape, field, format};

/// The layout of an MQMD on x86: little-endian and ASCII.
pub const LITTLE_ENDIAN: Shape = Shape::new(format::NONE, 546, 1208);

/// `md` in the byte order and character set of `layout`: 324 bytes at version 1, else 364.
pub fn to_bytes(md: &MQMD, layout: Shape) -> Vec<u8> {
    let wire = Wire::of(layout);
    let mut out = Vec::with_capacity(MQMD_LENGTH_2);
    visit(&mut md.clone(), &mut |field| match field {
        Field::Int(value) => wire.push_int(&mut out, *value),
        Field::Chars(chars) => out.extend(chars.iter().map(|&c| wire.encode(c as u8))),
        Field::Bytes(bytes) => out.extend_from_slice(bytes),
    });
    if md.Version == 1 {
        out.truncate(MQMD_LENGTH_1);
    }
    out
}

/// The MQMD at the start of `bytes`. Fields that its version lacks get their initial values.
pub fn from_bytes(bytes: &[u8], layout: Shape) -> Option<MQMD> {
    let wire = Wire::of(layout);
    let mut rest = bytes.get(..MQMD::size(wire.int(bytes, 4)?)?)?;
    let mut md = defaults::MD;
    visit(&mut md, &mut |field| match field {
        Field::Int(value) => {
            *value = rest.split_off(..4).and_then(|int| wire.int(int, 0)).unwrap_or(*value);
        }
        Field::Chars(chars) => {
            let stored = rest.split_off(..chars.len()).unwrap_or_default();
            chars.iter_mut().zip(stored).for_each(|(c, &byte)| *c = wire.decode(byte) as _);
        }
        Field::Bytes(bytes) => {
            if let Some(stored) = rest.split_off(..bytes.len()) {
                bytes.copy_from_slice(stored);
            }
        }
    });
    (field::bytes(md.StrucId) == *b"MD  ").then_some(md)
}

/// Whether `md` holds anything that version 1 cannot.
pub fn needs_version_2(md: &MQMD) -> bool {
    (md.GroupId, md.MsgSeqNumber, md.Offset, md.MsgFlags, md.OriginalLength)
        != ([0; 24], 1, 0, 0, -1)
}

pub(crate) enum Field<'a> {
    Int(&'a mut i32),
    Chars(&'a mut [libmqm_sys::MQCHAR]),
    Bytes(&'a mut [u8]),
}

/// Calls `each` for every field, in the structure's order.
pub(crate) fn visit(md: &mut MQMD, each: &mut dyn FnMut(Field<'_>)) {
    use Field::{Bytes, Chars, Int};
    let fields = [
        Chars(&mut md.StrucId),
        Int(&mut md.Version),
        Int(&mut md.Report),
        Int(&mut md.MsgType),
        Int(&mut md.Expiry),
        Int(&mut md.Feedback),
        Int(&mut md.Encoding),
        Int(&mut md.CodedCharSetId),
        Chars(&mut md.Format),
        Int(&mut md.Priority),
        Int(&mut md.Persistence),
        Bytes(&mut md.MsgId),
        Bytes(&mut md.CorrelId),
        Int(&mut md.BackoutCount),
        Chars(&mut md.ReplyToQ),
        Chars(&mut md.ReplyToQMgr),
        Chars(&mut md.UserIdentifier),
        Bytes(&mut md.AccountingToken),
        Chars(&mut md.ApplIdentityData),
        Int(&mut md.PutApplType),
        Chars(&mut md.PutApplName),
        Chars(&mut md.PutDate),
        Chars(&mut md.PutTime),
        Chars(&mut md.ApplOriginData),
        Bytes(&mut md.GroupId),
        Int(&mut md.MsgSeqNumber),
        Int(&mut md.Offset),
        Int(&mut md.MsgFlags),
        Int(&mut md.OriginalLength),
    ];
    fields.into_iter().for_each(each);
}
