//! A message that MQ has already removed or browsed for the application.

use std::panic::{AssertUnwindSafe, catch_unwind};

use libmqm_sys::{self as mq, MQGMO};
use mqseal_interceptor::{Receipt, Refusal, RefusalKind};
use mqseal_mqformat::{field, properties};
use mqseal_mqi::{Hobj, Mqi, Reason};

use super::decide::Decision;
use super::{Answer, Ask, Found, Out, Reader, Reading};
use crate::connection::Connection;
use crate::quarantine::{Letter, put_as_found};

impl Connection {
    /// Whether the application keeps a message as MQ gave it. A mover's is recorded.
    pub fn lets_pass(&mut self, hobj: Hobj, ask: &Ask, found: &Found<'_>) -> bool {
        let Some((snapshot, _, object)) = self.object(hobj) else { return true };
        // It is still sealed, so it is handed over even if the record cannot be written.
        if object.gets_pass && object.cover.rule.is_some() && snapshot.ready().is_ok() {
            let receipt = Receipt::of(found.message.payload(), "moved as stored");
            let _ = snapshot.record(&object.cover.call(object.who.caller(), ask.verb()), &receipt);
        }
        object.gets_pass
    }

    /// Delivers a message that MQ has handed to a callback, or returned straight to an application
    /// whose queue had no rule when its call began.
    pub fn adopt(
        &mut self,
        hobj: Hobj,
        ask: &Ask,
        found: &Found<'_>,
        out: &mut Out<'_>,
    ) -> Result<Answer, Reason> {
        let (snapshot, site, object) = self.object(hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        // This must not fail for want of the exit's own handle.
        let mut stand_in = Reader::new(mq::MQHO_UNUSABLE_HOBJ, None);
        let reader =
            object.reader.take().or_else(|| Reader::open(snapshot, site, hobj, object).ok());
        let _ = object.cover.rule.as_ref().map(|_| snapshot.ready());
        let mut reading =
            Reading::new(snapshot, site, (hobj, object), reader.ok_or(&mut stand_in), ask);
        reading.note_taken(found);
        let result = reading.adopt(found, out, true);
        if ask.browses() {
            reading.return_cursor();
        }
        result
    }
}

impl Reading<'_> {
    /// Delivers it, or finds it a safe place.
    pub fn adopt(
        &mut self,
        found: &Found<'_>,
        out: &mut Out<'_>,
        converts: bool,
    ) -> Result<Answer, Reason> {
        let lacks_rest = self.is_piece(found) && !self.ask.has(mq::MQGMO_COMPLETE_MSG);
        let whole = lacks_rest.then(|| self.gather(found));
        let found = whole.as_ref().unwrap_or(found);
        let unfit = |cause| Refusal::new(RefusalKind::Unopenable, cause);
        let decision = match self.snapshot.permits(&self.call()) {
            Ok(()) => self.decide(found, out, converts),
            Err(refusal) => Decision::Keep(refusal),
        };
        let why = match decision {
            Decision::Deliver(answer) if answer.is_too_long() => {
                out.wipe(&answer);
                unfit("it was removed, and does not fit the reader's buffer")
            }
            Decision::Deliver(answer) => return self.hand_over(found, answer, out),
            Decision::Unwanted | Decision::Hidden => {
                unfit("it was removed for a reader who may not see it")
            }
            Decision::Keep(why) | Decision::Quarantine(why) => why,
        };
        Err(self.rescue(found, why, !self.ask.browses()))
    }

    /// Records a message that is in the buffer, and fills the application's message handle.
    pub(super) fn hand_over(
        &mut self,
        found: &Found<'_>,
        mut answer: Answer,
        out: &mut Out<'_>,
    ) -> Result<Answer, Reason> {
        let mut call = self.call_for(found);
        if let Some(mut receipt) = answer.receipt {
            if answer.is_too_long() {
                (call.verb, receipt.note) =
                    (mqseal_policy::Verb::Browse, "too long for the buffer");
            }
            let hmsg = self.ask.gmo.MsgHandle;
            let releases = !answer.is_too_long() || answer.returned() > 0 || hmsg != mq::MQHM_NONE;
            if let Some(Err(why)) = releases.then(|| self.snapshot.record(&call, &receipt)) {
                out.wipe(&answer);
                return Err(self.rescue(found, why, call.verb == mqseal_policy::Verb::Get));
            }
        }
        self.reader.proven |= answer.receipt.is_some_and(|receipt| receipt.header.is_some());
        self.reader.needs_mq |= answer.needs_mq;
        let MQGMO { MsgHandle: hmsg, .. } = self.ask.gmo;
        if hmsg != mq::MQHM_NONE {
            self.site.mqi.set_descriptor(hmsg, &answer.md);
            // The message is removed by now, so it is delivered with a warning.
            if let Err(reason) = self.site.mqi.replace_properties(hmsg, &answer.properties) {
                answer.status = mqseal_mqi::Status::warning(reason);
            }
        }
        Ok(answer)
    }

    /// Gives the reader's reason for a message that it cannot have, having saved a `removed` one.
    pub(super) fn rescue(&mut self, found: &Found<'_>, why: Refusal, removed: bool) -> Reason {
        self.reader.careful = true;
        let (snapshot, call) = (self.snapshot, self.call_for(found));
        if !removed {
            return crate::refuse(snapshot, &call, why);
        }
        let (from, in_unit) = (field::text(&found.gmo.ResolvedQName), self.ask.in_unit(&found.md));
        let letter = |rule| {
            Letter::new(snapshot, self.site, (call, rule, &why), (found.md, &from), &found.message)
        };
        // A message that tripped a bug when it was read may trip it again here.
        let letter = catch_unwind(AssertUnwindSafe(|| call.rule.and_then(letter))).ok().flatten();
        let (site, mqi) = (&*self.site, self.site.mqi);
        let options = if in_unit { mq::MQPMO_SYNCPOINT } else { mq::MQPMO_NO_SYNCPOINT };
        let spool = || letter.as_ref().is_some_and(|letter| letter.spool(site));
        // The spool is outside a unit of work, so a backout would leave the message in two places.
        if letter.as_ref().is_some_and(|it| it.send(mqi, options).is_ok()) || !in_unit && spool() {
            return crate::reason(&why);
        }
        let reason = crate::refuse(snapshot, &call, why.clone());
        if in_unit && mqi.back_out().is_ok() {
            return mq::MQRC_BACKED_OUT;
        }
        // A unit of work that a coordinator owns cannot be backed out from here.
        if let Err(failure) = put_back(mqi, found, &from, options)
            && !(in_unit && spool())
        {
            let fate = if letter.is_some() { "waits in memory" } else { "is lost" };
            snapshot.log().error(format_args!(
                "a message from {from:?} could not be put back ({failure}), and {fate}"
            ));
            letter.into_iter().for_each(|letter| letter.strand(self.site));
        }
        reason
    }
}

/// Puts a message at the back of its queue, as it was stored.
fn put_back(mqi: Mqi, found: &Found<'_>, queue: &str, options: i32) -> Result<(), Reason> {
    let (mut md, message) = (found.md, &found.message);
    let merged = properties::merge(message.shape, &message.data, &message.attached)?;
    merged.shape.apply(&mut md);
    put_as_found(mqi, queue, md, &merged.join(&message.data), options)
}
