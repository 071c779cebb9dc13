//! What the queue manager would do last with a message: apply PROPCTL, fit it to the buffer,
//! and convert it.

use std::borrow::Cow;

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_interceptor::{Refusal, RefusalKind};
use mqseal_mqformat::{Chain, Shape, convert, descriptor, field, format, properties, routing};
use mqseal_mqi::{Status, Target};

use super::{Buffer, GetResult, Reading, StoredMessage};
use crate::open::inquire;
use crate::stored::Parts;

/// Headers that count as payload. A format of the user's own may lie behind one, unseen.
const LATER_HEADERS: [&[u8; 8]; 4] = [b"MQHWIH  ", b"MQHREF  ", b"MQHDIST ", b"MQHEPCF "];

impl Reading<'_> {
    /// What the reader is told of a message whose payload is this long, and the headers before it.
    pub(super) fn fit<'f>(
        &mut self,
        found: &StoredMessage<'_>,
        front: &'f Parts<'_>,
        payload_length: usize,
        room: usize,
    ) -> Result<(GetResult, Cow<'f, [u8]>), Refusal> {
        let (request, mut md) = (self.request, found.md);
        if self.reader.propctl.is_none() {
            let (mqi, queue) =
                (self.qmgr.mqi, Target::queue(&field::text(&found.gmo.ResolvedQName)));
            let asked = inquire(mqi, queue, |hobj| mqi.number(hobj, mq::MQIA_PROPERTY_CONTROL));
            self.reader.propctl = Some(asked.unwrap_or(mq::MQPROP_COMPATIBILITY));
        }
        let wanted = request.properties(self.reader.propctl());
        let delivery = properties::deliver(wanted, front.shape, &front.data, &front.attached);
        let delivery = delivery.map_err(|reason| {
            Refusal::new(
                RefusalKind::Unopenable,
                format_args!("its properties give reason {reason}"),
            )
        })?;
        delivery.message.shape.apply(&mut md);
        let mut headers = delivery.message.headers;
        if request.md.Version == 1 && descriptor::needs_version_2(&md) {
            let own = Shape::new(format::MDE, mq::MQENC_NATIVE, self.qmgr.ccsid());
            headers = [&routing::build_mde(own, &md), &*headers].concat().into();
            own.apply(&mut md);
        }

        let accepts = request.has(mq::MQGMO_ACCEPT_TRUNCATED_MSG);
        let length = headers.len() + payload_length;
        let reason = match length > room {
            false => mq::MQRC_NONE,
            true if accepts => mq::MQRC_TRUNCATED_MSG_ACCEPTED,
            true => mq::MQRC_TRUNCATED_MSG_FAILED,
        };
        let MQGMO { ResolvedQName, GroupStatus, SegmentStatus, Segmentation, MsgToken, .. } =
            found.gmo;
        let gmo = MQGMO {
            ResolvedQName,
            GroupStatus,
            SegmentStatus,
            Segmentation,
            MsgToken,
            ..request.gmo
        };
        let mut answer = GetResult {
            md: MQMD { Version: request.md.Version, ..md },
            gmo: MQGMO { ReturnedLength: length.min(room) as i32, ..gmo },
            length,
            status: Status::warning(reason),
            properties: delivery.properties,
            needs_mq: false,
        };
        let name = self
            .converts(&answer)
            .then(|| Chain::new(Shape::of(&md), &headers).payload().shape.format);
        answer.needs_mq = name.is_some_and(|name| {
            name != format::NONE && !convert::knows(name) || LATER_HEADERS.contains(&&name)
        });
        Ok((answer, headers))
    }

    fn converts(&self, answer: &GetResult) -> bool {
        self.request.has(mq::MQGMO_CONVERT) && !answer.is_too_long()
    }

    /// Converts the message in the buffer, if the reader has asked for that.
    pub(super) fn convert(&mut self, answer: &mut GetResult, out: &mut Buffer<'_>) {
        if !self.converts(answer) {
            return;
        }
        let MQMD { Encoding: encoding, CodedCharSetId: ccsid, .. } = self.request.md;
        let ccsid = if ccsid == mq::MQCCSI_Q_MGR { self.qmgr.ccsid() } else { ccsid };
        let (mqi, buffer_length, data_length) = (self.qmgr.mqi, out.room(), answer.length);
        let converted = convert::convert(
            Shape::of(&answer.md),
            out.first(answer.returned()),
            convert::Request { encoding, ccsid, buffer_length, data_length },
            &mut |options, from, source, to, target| mqi.convert(options, from, source, to, target),
        );
        converted.shape.apply(&mut answer.md);
        (answer.length, answer.status) = (converted.data_length, Status::warning(converted.reason));
        answer.gmo.ReturnedLength = converted.data.len() as i32;
        if let Cow::Owned(data) = converted.data {
            out.first(data.len()).copy_from_slice(&data);
        }
    }
}
