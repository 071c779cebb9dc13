//! What a put stores.

use std::sync::Arc;

use libmqm_sys::{self as mq, MQMD, MQPMO};
use mqseal_interceptor::{Call, Receipt, Refusal, RefusalKind, Snapshot};
use mqseal_mqformat::{Shape, field, properties, routing};
use mqseal_mqi::{Mqi, Reason, sent_properties};
use mqseal_policy::{Rule, Verb};
use mqseal_property::{Property, Value};

use crate::connection::Site;
use crate::cover::{Cover, Place};
use crate::identity::Who;
use crate::open::admit;
use crate::route::Route;
use crate::stored::{Parts, Sealed};

/// Marks an envelope that holds another, which could not be verified on its way to a
/// dead-letter queue.
const WRAPPED: &str = "mqseal.wrapped";

/// One put.
pub(crate) struct Put<'a> {
    pub snapshot: &'a Snapshot,
    pub site: &'a mut Site,
    pub who: &'a Who,
    pub md: &'a MQMD,
    pub pmo: &'a MQPMO,
}

/// A put that is recorded, and may go ahead.
pub(crate) struct Admitted {
    pub receipt: Receipt,
    /// The place that the record names, if that is not the handle's own.
    pub elsewhere: Option<Cover>,
    /// What to store in place of the caller's data.
    pub replacement: Option<Replacement>,
}

pub(crate) struct Replacement {
    pub shape: Shape,
    pub buffer: Vec<u8>,
    pub length: usize,
    /// The message handles' properties are inside it.
    pub without_handles: bool,
}

type Prepared = (Receipt, Option<Replacement>);

/// Why a put fails: as it would with no exit, or by the policy.
enum Failure {
    Mq(Reason),
    Refused(Refusal),
}

impl Put<'_> {
    /// `None` if no rule has to do with it.
    pub fn admit(
        mut self,
        place: &Place,
        cover: &Cover,
        data: &[u8],
    ) -> Result<Option<Admitted>, Reason> {
        let message = Parts::new(Shape::of(self.md), data);
        let Route { onward, failed } =
            Route::of(self.snapshot, self.site, (place, cover), &message)?;
        let entered = || std::iter::once(cover).chain(&onward).filter(|it| it.rule.is_some());
        entered().try_for_each(|cover| admit(self.snapshot, cover, self.who, Verb::Put))?;
        // A rule that does not seal yet must not undo one that does.
        let all = || entered().chain(failed.iter().filter(|it| it.rule.is_some()));
        let Some(chosen) = all().find(|it| it.seals()).or_else(|| all().next()) else {
            return Ok(None);
        };
        // A failed delivery is only given a key: refusing it would leave it nowhere to go.
        let only_for_key = failed.iter().any(|it| std::ptr::eq(it, chosen));
        if self.who.claim.channel && !message.looks_sealed() {
            entered().try_for_each(|cover| self.admit_channels_user(cover))?;
        }
        let elsewhere = (!std::ptr::eq(chosen, cover)).then(|| chosen.clone());
        let Some(rule) = &chosen.rule else { return Ok(None) };
        let (snapshot, call) = (self.snapshot, chosen.call(self.who.caller(), Verb::Put));
        let prepared = self.prepare(&call, rule, message, only_for_key).and_then(|prepared| {
            snapshot.record(&call, &prepared.0)?;
            Ok(prepared)
        });
        match prepared {
            Ok((receipt, replacement)) => Ok(Some(Admitted { receipt, elsewhere, replacement })),
            Err(Failure::Mq(reason)) => Err(reason),
            Err(Failure::Refused(refusal)) => Err(crate::refuse(snapshot, &call, refusal)),
        }
    }

    /// A channel moves envelopes freely, and brings plaintext only as its user may.
    fn admit_channels_user(&self, cover: &Cover) -> Result<(), Reason> {
        let call = cover.call(self.who.caller(), Verb::Put);
        match call.rule.and_then(|rule| rule.refusal(&call.caller.identity, Verb::Put)) {
            Some(cause) => Err(crate::refuse(
                self.snapshot,
                &call,
                Refusal::new(RefusalKind::NotAllowed, cause),
            )),
            None => Ok(()),
        }
    }

    fn prepare(
        &mut self,
        call: &Call<'_>,
        rule: &Arc<Rule>,
        message: Parts<'_>,
        only_for_key: bool,
    ) -> Result<Prepared, Failure> {
        let looks_sealed = message.looks_sealed();
        if looks_sealed && call.by_mover() {
            return self.move_envelope(call, rule, message, only_for_key);
        }
        if !rule.seal && !looks_sealed {
            self.snapshot.ready()?;
            return Ok((Receipt { note: "not sealed", ..Receipt::default() }, None));
        }
        if is_segment(self.md, &message.data) && !only_for_key {
            let cause = "segments cannot be sealed: put the whole message, and let MQ segment it";
            self.snapshot.refuse(call, Refusal::new(RefusalKind::Unsealable, cause));
            return Err(Failure::Mq(mq::MQRC_SEGMENTATION_NOT_ALLOWED));
        }
        properties::check_put(message.shape, &message.data, self.pmo.Version >= 3)?;
        self.check_reply_queue(rule);
        self.seal(call, rule, message, &[])
    }

    fn seal(
        &mut self,
        call: &Call<'_>,
        rule: &Rule,
        mut message: Parts<'_>,
        marks: &[Property],
    ) -> Result<Prepared, Failure> {
        if rule.encrypt_rfh2_header {
            message.attached = attached(self.site.mqi, self.pmo)?.into();
        }
        let mut buffer = self.site.take_buffer(0);
        let Sealed { shape, length, receipt } =
            message.seal(self.snapshot, (rule, call.caller), marks, &mut buffer)?;
        let without_handles = rule.encrypt_rfh2_header;
        Ok((receipt, Some(Replacement { shape, buffer, length, without_handles })))
    }

    fn move_envelope(
        &mut self,
        call: &Call<'_>,
        rule: &Arc<Rule>,
        message: Parts<'_>,
        only_for_key: bool,
    ) -> Result<Prepared, Failure> {
        let refusal = match self.snapshot.pass(message.payload()) {
            Ok(receipt) => return self.unwrap(receipt, &message, only_for_key),
            Err(refusal) => refusal,
        };
        if self.md.MsgType == mq::MQMT_REPORT && refusal.kind == RefusalKind::Unopenable {
            self.seal(call, rule, message.without_envelope(), &[])
        } else if only_for_key {
            // It may be plaintext behind a pasted header, or only need a key that is on its way.
            self.seal(call, rule, message, &[Property::new(WRAPPED, Value::Bool(true))])
        } else {
            Err(refusal.into())
        }
    }

    /// Lets a verified envelope pass or, if it wraps another that now verifies, that one.
    fn unwrap(
        &self,
        receipt: Receipt,
        message: &Parts<'_>,
        only_for_key: bool,
    ) -> Result<Prepared, Failure> {
        let opening = self.snapshot.open(message.payload())?;
        let head = opening.head()?;
        if only_for_key || !head.properties.iter().any(|mark| mark.name == WRAPPED) {
            return Ok((receipt, None));
        }
        let (front, inner) = (message.restore(opening.header(), &head), opening.payload()?);
        let (receipt, buffer) = (self.snapshot.pass(&inner)?, [&*front.data, &inner].concat());
        let (shape, length) = (front.shape, buffer.len());
        Ok((receipt, Some(Replacement { shape, buffer, length, without_handles: false })))
    }

    fn check_reply_queue(&mut self, rule: &Rule) {
        if std::mem::replace(&mut self.site.reply_queue, self.md.ReplyToQ) == self.md.ReplyToQ {
            return;
        }
        let name = field::text(&self.md.ReplyToQ);
        let place = Place::Queue { name: name.clone(), alias: None, local: true };
        if !name.is_empty()
            && place.cover(self.snapshot.policy(), &self.site.manager).rule.is_none()
        {
            self.snapshot.warn_uncovered_reply(rule, &name);
        }
    }
}

fn is_segment(md: &MQMD, data: &[u8]) -> bool {
    let mut whole = *md;
    routing::absorb_mde(&mut whole, data);
    whole.MsgFlags & (mq::MQMF_SEGMENT | mq::MQMF_LAST_SEGMENT) != 0
}

/// The properties that a put's message handles send.
fn attached(mqi: Mqi, pmo: &MQPMO) -> Result<Vec<mqseal_mqformat::MqProperty>, Reason> {
    let read = |hmsg| if hmsg == mq::MQHM_NONE { Ok(Vec::new()) } else { mqi.properties(hmsg) };
    match (pmo.OriginalMsgHandle, pmo.NewMsgHandle) {
        (mq::MQHM_NONE, mq::MQHM_NONE) => Ok(Vec::new()),
        (original, new) => sent_properties(pmo.Action, read(original)?, read(new)?),
    }
}

/// Records that MQ failed a put which was recorded as made.
pub(crate) fn note_failure(
    snapshot: &Snapshot,
    call: &Call<'_>,
    admitted: &Admitted,
    reason: Reason,
) {
    snapshot.record_failure(
        call,
        &admitted.receipt,
        &format!("the queue manager answered {reason}"),
    );
    let too_long = [
        mq::MQRC_MSG_TOO_BIG_FOR_Q,
        mq::MQRC_MSG_TOO_BIG_FOR_Q_MGR,
        mq::MQRC_MSG_TOO_BIG_FOR_CHANNEL,
    ];
    if let Some(sealed) = admitted.replacement.as_ref().filter(|_| too_long.contains(&reason)) {
        snapshot.log().warn(format_args!(
            "a message for {:?} takes {} bytes once sealed, which is too long ({reason}): raise MAXMSGL",
            call.destination, sealed.length
        ));
    }
}

impl From<Reason> for Failure {
    fn from(reason: Reason) -> Self {
        Self::Mq(reason)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}
