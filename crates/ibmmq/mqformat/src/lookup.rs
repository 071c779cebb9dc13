//! What the identifiers in a selector mean on IBM MQ.

use std::borrow::Cow;

use libmqm_sys::{self as mq, MQMD};
use mqseal_property::{Lookup, Value};

use crate::{MqProperty, field};

/// A message as a selector sees it.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    /// The descriptor, with its version 2 fields filled in.
    pub md: &'a MQMD,
    /// The properties, under their stored names.
    pub properties: &'a dyn Lookup,
}

/// A list of properties as a [`Lookup`] by stored name.
#[derive(Clone, Copy)]
pub struct Stored<'a>(pub &'a [MqProperty]);

/// Where an identifier's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source<'a> {
    /// Only from MQMD fields that stay the same when the message's data is replaced.
    Descriptor,
    /// It is exactly the value of the property with this stored name.
    Property(&'a str),
    /// It is computed from this property if there is one, and else from the MQMD.
    PropertyOrDescriptor(&'static str),
    /// From an MQMD field that describes the data: its format, encoding, CCSID or length.
    Data,
}

/// Says where an identifier's value comes from.
pub fn source(identifier: &str) -> Source<'_> {
    match identifier {
        "JMSCorrelationID" => Source::PropertyOrDescriptor("jms.Cid"),
        "JMSDeliveryMode" => Source::PropertyOrDescriptor("jms.Dlv"),
        "JMSExpiration" => Source::PropertyOrDescriptor("jms.Exp"),
        "JMSReplyTo" => Source::PropertyOrDescriptor("jms.Rto"),
        "JMSTimestamp" => Source::PropertyOrDescriptor("jms.Tms"),
        "JMSXGroupID" => Source::PropertyOrDescriptor("jms.Gid"),
        "JMSXGroupSeq" => Source::PropertyOrDescriptor("jms.Seq"),
        "JMS_IBM_Format" | "JMS_IBM_Encoding" | "JMS_IBM_Character_Set" => Source::Data,
        _ => match field_name(identifier) {
            Some("Format" | "Encoding" | "CodedCharSetId" | "OriginalLength") => Source::Data,
            Some(_) => Source::Descriptor,
            None if jms_field(&crate::defaults::MD, identifier).is_some() => Source::Descriptor,
            None => Source::Property(stored_name(identifier)),
        },
    }
}

/// The name under which a property is stored: without `usr.`, and with JMS synonyms replaced.
pub fn stored_name(name: &str) -> &str {
    match name {
        "JMSCorrelationID" => "jms.Cid",
        "JMSDestination" => "jms.Dst",
        "JMSReplyTo" => "jms.Rto",
        "JMSType" => "mcd.Type",
        "JMSXGroupID" => "jms.Gid",
        "JMSXGroupSeq" => "jms.Seq",
        "MQTopicString" => "mqps.Top",
        "MQIsRetained" => "mqps.Ret",
        _ => name.strip_prefix("usr.").filter(|bare| !bare.contains('.')).unwrap_or(name),
    }
}

impl Lookup for Stored<'_> {
    fn value(&self, name: &str) -> Option<Cow<'_, Value>> {
        self.0.iter().find(|property| property.name == name).map(|p| Cow::Borrowed(&p.value))
    }
}

impl Lookup for Fields<'_> {
    fn value(&self, name: &str) -> Option<Cow<'_, Value>> {
        let stored = match source(name) {
            Source::Property(stored) => return self.properties.value(stored),
            Source::PropertyOrDescriptor(stored) => self.properties.value(stored),
            Source::Descriptor | Source::Data => None,
        };
        match stored {
            Some(mode) if name == "JMSDeliveryMode" => {
                Some(Cow::Owned(delivery_mode(*mode == Value::I32(2))))
            }
            Some(value) => Some(value),
            None => match field_name(name) {
                Some(field) => descriptor_field(self.md, field),
                None => jms_field(self.md, name).filter(|value| *value != Value::Null),
            }
            .map(Cow::Owned),
        }
    }
}

fn field_name(identifier: &str) -> Option<&str> {
    identifier.strip_prefix("Root.MQMD.").or_else(|| identifier.strip_prefix("JMS_IBM_MQMD_"))
}

fn descriptor_field(md: &MQMD, name: &str) -> Option<Value> {
    Some(match name {
        "Report" => Value::I32(md.Report),
        "MsgType" => Value::I32(md.MsgType),
        "Expiry" => Value::I32(md.Expiry),
        "Feedback" => Value::I32(md.Feedback),
        "Encoding" => Value::I32(md.Encoding),
        "CodedCharSetId" => Value::I32(md.CodedCharSetId),
        "Format" => text(&md.Format),
        "Priority" => Value::I32(md.Priority),
        "Persistence" => Value::I32(md.Persistence),
        "MsgId" => Value::Bytes(md.MsgId.into()),
        "CorrelId" => Value::Bytes(md.CorrelId.into()),
        "BackoutCount" => Value::I32(md.BackoutCount),
        "ReplyToQ" => text(&md.ReplyToQ),
        "ReplyToQMgr" => text(&md.ReplyToQMgr),
        "UserIdentifier" => text(&md.UserIdentifier),
        "AccountingToken" => Value::Bytes(md.AccountingToken.into()),
        "ApplIdentityData" => text(&md.ApplIdentityData),
        "PutApplType" => Value::I32(md.PutApplType),
        "PutApplName" => text(&md.PutApplName),
        "PutDate" => text(&md.PutDate),
        "PutTime" => text(&md.PutTime),
        "ApplOriginData" => text(&md.ApplOriginData),
        "GroupId" => Value::Bytes(md.GroupId.into()),
        "MsgSeqNumber" => Value::I32(md.MsgSeqNumber),
        "Offset" => Value::I32(md.Offset),
        "MsgFlags" => Value::I32(md.MsgFlags),
        "OriginalLength" => Value::I32(md.OriginalLength),
        _ => return None,
    })
}

/// `None` if `name` is not mapped to the MQMD; null if it is and this message has no value.
fn jms_field(md: &MQMD, name: &str) -> Option<Value> {
    let grouped = md.MsgFlags & (mq::MQMF_MSG_IN_GROUP | mq::MQMF_LAST_MSG_IN_GROUP) != 0;
    let report = |mask: i32| Value::I32(md.Report & mask);
    Some(match name {
        "JMSPriority" => Value::I32(md.Priority),
        "JMSMessageID" => identifier(&md.MsgId),
        "JMSCorrelationID" => identifier(&md.CorrelId),
        "JMSDeliveryMode" => delivery_mode(md.Persistence == mq::MQPER_PERSISTENT),
        "JMSExpiration" => Value::I64(0),
        "JMSTimestamp" => put_time(md).map_or(Value::Null, Value::I64),
        "JMSRedelivered" => Value::Bool(md.BackoutCount > 0),
        "JMSReplyTo" => match field::text(&md.ReplyToQ) {
            queue if queue.is_empty() => Value::Null,
            queue => Value::Text(format!("queue://{}/{queue}", field::text(&md.ReplyToQMgr))),
        },
        "JMSXDeliveryCount" => Value::I32(md.BackoutCount.saturating_add(1)),
        "JMSXUserID" => text(&md.UserIdentifier),
        "JMSXAppID" => text(&md.PutApplName),
        "JMSXGroupID" if grouped => identifier(&md.GroupId),
        "JMSXGroupSeq" if grouped => Value::I32(md.MsgSeqNumber),
        "JMSXGroupID" | "JMSXGroupSeq" => Value::Null,
        "JMS_IBM_Format" => text(&md.Format),
        "JMS_IBM_Encoding" => Value::I32(md.Encoding),
        "JMS_IBM_Character_Set" => Value::Text(character_set(md.CodedCharSetId)),
        "JMS_IBM_MsgType" => Value::I32(md.MsgType),
        "JMS_IBM_Feedback" => Value::I32(md.Feedback),
        "JMS_IBM_PutApplType" => Value::I32(md.PutApplType),
        "JMS_IBM_PutDate" => text(&md.PutDate),
        "JMS_IBM_PutTime" => text(&md.PutTime),
        "JMS_IBM_Last_Msg_In_Group" => Value::Bool(md.MsgFlags & mq::MQMF_LAST_MSG_IN_GROUP != 0),
        "JMS_IBM_Report_Exception" => report(mq::MQRO_EXCEPTION_WITH_FULL_DATA),
        "JMS_IBM_Report_Expiration" => report(mq::MQRO_EXPIRATION_WITH_FULL_DATA),
        "JMS_IBM_Report_COA" => report(mq::MQRO_COA_WITH_FULL_DATA),
        "JMS_IBM_Report_COD" => report(mq::MQRO_COD_WITH_FULL_DATA),
        "JMS_IBM_Report_PAN" => report(mq::MQRO_PAN),
        "JMS_IBM_Report_NAN" => report(mq::MQRO_NAN),
        "JMS_IBM_Report_Pass_Msg_ID" => report(mq::MQRO_PASS_MSG_ID),
        "JMS_IBM_Report_Pass_Correl_ID" => report(mq::MQRO_PASS_CORREL_ID),
        "JMS_IBM_Report_Discard_Msg" => report(mq::MQRO_DISCARD_MSG),
        _ => return None,
    })
}

fn text(chars: &[mq::MQCHAR]) -> Value {
    Value::Text(field::text(chars))
}

fn identifier(id: &[u8; 24]) -> Value {
    if *id == [0; 24] { Value::Null } else { Value::Text(format!("ID:{}", hex::encode(id))) }
}

fn delivery_mode(persistent: bool) -> Value {
    Value::Text(if persistent { "PERSISTENT" } else { "NON_PERSISTENT" }.into())
}

/// Java's name for a character set.
fn character_set(ccsid: i32) -> String {
    match ccsid {
        1208 => "UTF-8".into(),
        1200 => "UTF-16".into(),
        819 => "ISO-8859-1".into(),
        367 => "US-ASCII".into(),
        1252 => "windows-1252".into(),
        _ => format!("IBM{ccsid:03}"),
    }
}

/// PutDate and PutTime, which are in UTC, as milliseconds since 1970.
fn put_time(md: &MQMD) -> Option<i64> {
    let number = |chars: &[mq::MQCHAR]| field::text(chars).parse::<i64>().ok();
    let (date, time) = (number(&md.PutDate)?, number(&md.PutTime)?);
    let (month, day) = (date / 100 % 100, date % 100);
    // Years that start in March put the leap day last.
    let (year, month) = (date / 10_000 - i64::from(month < 3), (month + 9) % 12);
    let leap_days = year / 4 - year / 100 + year / 400;
    let days = year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469;
    let minutes = (days * 24 + time / 1_000_000) * 60 + time / 10_000 % 100;
    Some(minutes * 60_000 + time % 10_000 * 10)
}
