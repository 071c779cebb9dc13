//! The reports that the queue manager makes itself, which no exit sees being put.

use std::sync::Arc;

use libmqm_sys::{self as mq, MQMD};
use mqseal_mqformat::{Chain, Shape, defaults, field};

use super::open::resolve;
use super::put::{Storing, identifier};
use crate::store::Message;

/// Every option that asks for a report.
pub(super) const ANY: i32 =
    mq::MQRO_COA_WITH_FULL_DATA | mq::MQRO_COD_WITH_FULL_DATA | mq::MQRO_EXPIRATION_WITH_FULL_DATA;

/// How much of the payload a report "with data" quotes.
const QUOTED: usize = 100;

/// Sends the report with this feedback code, if `about` asks for it.
pub(super) fn send(storing: &mut Storing<'_, '_>, about: &Message, feedback: i32) {
    let [plain, with_data, full] = match feedback {
        mq::MQFB_COA => [mq::MQRO_COA, mq::MQRO_COA_WITH_DATA, mq::MQRO_COA_WITH_FULL_DATA],
        mq::MQFB_COD => [mq::MQRO_COD, mq::MQRO_COD_WITH_DATA, mq::MQRO_COD_WITH_FULL_DATA],
        _ => {
            [mq::MQRO_EXPIRATION, mq::MQRO_EXPIRATION_WITH_DATA, mq::MQRO_EXPIRATION_WITH_FULL_DATA]
        }
    };
    let (md, data) = (&about.md, &about.data);
    let length = match md.Report & full {
        0 => return,
        asked if asked == plain => 0,
        asked if asked == with_data => Chain::new(Shape::of(md), data).payload().offset + QUOTED,
        _ => data.len(),
    };
    let mut report = MQMD {
        MsgType: mq::MQMT_REPORT,
        Feedback: feedback,
        MsgId: identifier(storing.config, 3, storing.store.changes),
        CorrelId: if md.Report & mq::MQRO_PASS_CORREL_ID == 0 { md.MsgId } else { md.CorrelId },
        Priority: md.Priority,
        Persistence: md.Persistence,
        PutApplType: mq::MQAT_QMGR,
        PutApplName: field::padded(&storing.config.name),
        UserIdentifier: md.UserIdentifier,
        ..defaults::MD
    };
    Shape::of(md).apply(&mut report);
    let (queue, there) = (field::text(&md.ReplyToQ), field::text(&md.ReplyToQMgr));
    if let Ok(route) = resolve(storing.store, &storing.config.name, &queue, &there, 0) {
        let quoted = data[..length.min(data.len())].to_vec();
        // A report that cannot be delivered does not fail the call that caused it.
        let _ = storing.send(&route, &Arc::new(Message::new(report, Vec::new(), quoted)));
    }
}
