//! An MQMD as the `Root.MQMD.*` properties of a message handle, for calls that are given none.

use libmqm_sys::{self as mq, MQMD};
use mqseal_property::Value;

use crate::descriptor::{Field, visit};
use crate::{MqProperty, Reason, defaults, field};

/// What the name of each such property starts with.
pub const PREFIX: &str = "Root.MQMD.";

/// The fields after StrucId and Version, in the structure's order.
const FIELDS: &str = "Report MsgType Expiry Feedback Encoding CodedCharSetId Format Priority \
    Persistence MsgId CorrelId BackoutCount ReplyToQ ReplyToQMgr UserIdentifier AccountingToken \
    ApplIdentityData PutApplType PutApplName PutDate PutTime ApplOriginData GroupId MsgSeqNumber \
    Offset MsgFlags OriginalLength";

/// The name of every such property.
pub fn names() -> impl Iterator<Item = String> {
    FIELDS.split(' ').map(|name| [PREFIX, name].concat())
}

/// Each field of `md` as a property.
pub fn properties(md: &MQMD) -> Vec<MqProperty> {
    let mut values = Vec::new();
    visit(&mut md.clone(), &mut |found| {
        values.push(match found {
            Field::Int(value) => Value::I32(*value),
            Field::Chars(chars) => Value::Text(format!("{:1$}", field::text(chars), chars.len())),
            Field::Bytes(bytes) => Value::Bytes(bytes.into()),
        });
    });
    names().zip(values.split_off(2)).map(|(name, value)| MqProperty::new(name, value)).collect()
}

/// Sets the field that a property names.
pub fn set(md: &mut MQMD, property: &MqProperty) -> Result<(), Reason> {
    let place = names().position(|name| name == property.name);
    let (place, mut at) = (place.ok_or(mq::MQRC_PROPERTY_NAME_ERROR)? + 2, 0..);
    let mut result = Ok(());
    visit(md, &mut |found| match (found, &property.value) {
        _ if at.next() != Some(place) => {}
        (Field::Int(to), Value::I32(value)) => *to = *value,
        (Field::Chars(to), Value::Text(text)) => {
            let padded = text.bytes().chain(std::iter::repeat(b' '));
            to.iter_mut().zip(padded).for_each(|(to, byte)| *to = byte as _);
        }
        (Field::Bytes(to), Value::Bytes(bytes)) => {
            let padded = bytes.iter().copied().chain(std::iter::repeat(0));
            to.iter_mut().zip(padded).for_each(|(to, byte)| *to = byte);
        }
        _ => result = Err(mq::MQRC_PROPERTY_TYPE_ERROR),
    });
    result
}

/// The descriptor of a put, from its MQPMO's Action and the fields that its two handles have.
pub fn compose(action: i32, original: &[MqProperty], new: &[MqProperty]) -> Result<MQMD, Reason> {
    let mut md = defaults::MD;
    original.iter().try_for_each(|property| set(&mut md, property))?;
    match action {
        mq::MQACTP_NEW | mq::MQACTP_FORWARD => {}
        mq::MQACTP_REPLY => md = answer(&md, mq::MQMT_REPLY),
        mq::MQACTP_REPORT => md = answer(&md, mq::MQMT_REPORT),
        _ => return Err(mq::MQRC_ACTION_ERROR),
    }
    new.iter().try_for_each(|property| set(&mut md, property)).map(|()| md)
}

/// How a reply or a report starts out, as the original's report options say.
fn answer(to: &MQMD, kind: i32) -> MQMD {
    let has = |option| to.Report & option != 0;
    let passes = has(mq::MQRO_PASS_DISCARD_AND_EXPIRY);
    let MQMD { ReplyToQ, ReplyToQMgr, GroupId, MsgSeqNumber, Offset, MsgFlags, .. } = defaults::MD;
    let md = MQMD {
        Report: if passes { to.Report & mq::MQRO_DISCARD_MSG } else { mq::MQRO_NONE },
        MsgType: kind,
        Expiry: if passes { to.Expiry } else { mq::MQEI_UNLIMITED },
        Feedback: mq::MQFB_NONE,
        MsgId: if has(mq::MQRO_PASS_MSG_ID) { to.MsgId } else { [0; 24] },
        CorrelId: if has(mq::MQRO_PASS_CORREL_ID) { to.CorrelId } else { to.MsgId },
        BackoutCount: 0,
        ReplyToQ,
        ReplyToQMgr,
        ..*to
    };
    match kind {
        mq::MQMT_REPORT => md,
        _ => MQMD { GroupId, MsgSeqNumber, Offset, MsgFlags, OriginalLength: -1, ..md },
    }
}
