//! What the queue manager would do last with a message: apply PROPCTL, fit it to the buffer,
//! and convert it.

use std::borrow::Cow;

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_interceptor::{Opening, Refusal, RefusalKind};
use mqseal_mqformat::{Chain, Shape, convert, descriptor, field, format, properties, routing};
use mqseal_mqi::{Status, Target};

use super::{Answer, Found, Out, Reading};
use crate::open::inquire;
use crate::stored::Parts;

#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Clear(&'a [u8]),
    Sealed(&'a Opening<'a>),
}

impl Reading<'_> {
    pub(super) fn fit(
        &mut self,
        found: &Found<'_>,
        front: &Parts<'_>,
        payload: Payload<'_>,
        out: &mut Out<'_>,
        converts: bool,
    ) -> Result<Answer, Refusal> {
        let (ask, mut md) = (self.ask, found.md);
        if self.reader.propctl.is_none() {
            let (mqi, queue) =
                (self.site.mqi, Target::queue(&field::text(&found.gmo.ResolvedQName)));
            let asked = inquire(mqi, queue, |hobj| mqi.number(hobj, mq::MQIA_PROPERTY_CONTROL));
            self.reader.propctl = Some(asked.unwrap_or(mq::MQPROP_COMPATIBILITY));
        }
        let request = ask.request(self.reader.propctl());
        let delivery = properties::deliver(request, front.shape, &front.data, &front.attached);
        let delivery = delivery.map_err(|reason| {
            Refusal::new(
                RefusalKind::Unopenable,
                format_args!("its properties give reason {reason}"),
            )
        })?;
        delivery.message.shape.apply(&mut md);
        let mut headers = delivery.message.headers;
        if ask.md.Version == 1 && descriptor::needs_version_2(&md) {
            let own = Shape::new(format::MDE, mq::MQENC_NATIVE, self.site.ccsid());
            headers = [&routing::build_mde(own, &md), &*headers].concat().into();
            own.apply(&mut md);
        }

        let accepts = ask.has(mq::MQGMO_ACCEPT_TRUNCATED_MSG);
        let (length, room) = (headers.len() + payload.len(), out.room());
        let (start, rest) = out.first(length.min(room)).split_at_mut(headers.len().min(room));
        // An empty probe that leaves the message needs only its length, which the head vouches for.
        if room > 0 || accepts || length == 0 {
            payload.write(rest)?;
        }
        start.copy_from_slice(&headers[..start.len()]);
        let reason = match length > room {
            false => mq::MQRC_NONE,
            true if accepts => mq::MQRC_TRUNCATED_MSG_ACCEPTED,
            true => mq::MQRC_TRUNCATED_MSG_FAILED,
        };
        let MQGMO { ResolvedQName, GroupStatus, SegmentStatus, Segmentation, MsgToken, .. } =
            found.gmo;
        let gmo =
            MQGMO { ResolvedQName, GroupStatus, SegmentStatus, Segmentation, MsgToken, ..ask.gmo };
        let mut answer = Answer {
            md: MQMD { Version: ask.md.Version, ..md },
            gmo: MQGMO { ReturnedLength: length.min(room) as i32, ..gmo },
            length,
            status: Status::warning(reason),
            properties: delivery.properties,
            receipt: None,
            needs_mq: false,
        };
        if ask.has(mq::MQGMO_CONVERT) && !answer.is_too_long() {
            let name = Chain::new(Shape::of(&md), &headers).payload().shape.format;
            answer.needs_mq = name != format::NONE && !convert::knows(name);
            if converts {
                self.convert(&mut answer, out);
                // A format of the user's own may lie behind a header that is not walked.
                answer.needs_mq |=
                    name != format::NONE && answer.status.reason == mq::MQRC_FORMAT_ERROR;
            }
        }
        Ok(answer)
    }

    fn convert(&mut self, answer: &mut Answer, out: &mut Out<'_>) {
        let MQMD { Encoding: encoding, CodedCharSetId: ccsid, .. } = self.ask.md;
        let ccsid = if ccsid == mq::MQCCSI_Q_MGR { self.site.ccsid() } else { ccsid };
        let (mqi, buffer_length, data_length) = (self.site.mqi, out.room(), answer.length);
        let converted = convert::convert(
            Shape::of(&answer.md),
            out.first(answer.returned()),
            convert::Request { encoding, ccsid, buffer_length, data_length },
            &mut |options, from, source, to, target| {
                mqi.convert(options, (from, source), (to, target))
            },
        );
        converted.shape.apply(&mut answer.md);
        (answer.length, answer.status) = (converted.data_length, Status::warning(converted.reason));
        answer.gmo.ReturnedLength = converted.data.len() as i32;
        if let Cow::Owned(data) = converted.data {
            out.first(data.len()).copy_from_slice(&data);
        }
    }
}

impl Payload<'_> {
    fn len(self) -> usize {
        match self {
            Self::Clear(bytes) => bytes.len(),
            Self::Sealed(opening) => opening.header().body_len,
        }
    }

    /// Fills `out` with the start of the payload, once all of it has verified.
    fn write(self, out: &mut [u8]) -> Result<(), Refusal> {
        match self {
            Self::Clear(bytes) => out.copy_from_slice(&bytes[..out.len()]),
            Self::Sealed(opening) if out.len() == self.len() => opening.payload_into(out)?,
            Self::Sealed(opening) => out.copy_from_slice(&opening.payload()?[..out.len()]),
        }
        Ok(())
    }
}
