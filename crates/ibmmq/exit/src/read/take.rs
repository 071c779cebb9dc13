//! The careful way, second half: acting on a message that is still on the queue.

use std::time::Instant;

use libmqm_sys as mq;
use mqseal_interceptor::Refusal;
use mqseal_mqformat::field;
use mqseal_mqformat::options::UNDER_CURSOR;
use mqseal_mqi::{Reason, Status};

use super::decide::Decision;
use super::query::{Query, syncpoint};
use super::{Attempt, Found, Out, Reading};
use crate::cover::Place;
use crate::quarantine::Letter;

impl Reading<'_> {
    /// Acts on the decision about one message. `None` means that the search goes on.
    pub(super) fn consider(
        &mut self,
        found: &Found<'_>,
        out: &mut Out<'_>,
        may_arm: bool,
    ) -> Result<Option<Attempt>, Reason> {
        let (snapshot, mqi, token) = (self.snapshot, self.site.mqi, found.gmo.MsgToken);
        let is_managed = matches!(self.place, Place::Subscription { managed: true, .. });
        let mut answer = match self.decide(found, out, true) {
            Decision::Deliver(answer) => answer,
            // A managed queue has no other reader to leave it for.
            Decision::Unwanted if is_managed && !self.ask.browses() => {
                return self.remove(found, false).map(|()| None);
            }
            Decision::Unwanted | Decision::Hidden => {
                self.reader.mark(mqi, snapshot, token);
                return Ok(None);
            }
            Decision::Keep(why) => {
                return Err(crate::refuse(snapshot, &self.call_for(found), why));
            }
            Decision::Quarantine(why) => return self.set_aside(found, why),
        };
        let whole = answer.length <= out.room();
        if may_arm && answer.needs_mq && whole && !self.ask.has(UNDER_CURSOR | mq::MQGMO_LOCK) {
            out.wipe(&answer);
            let room = found.message.data.len().max(out.room());
            return Ok(Some(Attempt::Arm(self.taking(found), room)));
        }
        if !answer.is_too_long() {
            match self.take(found) {
                Ok((status, Query { md, gmo })) => {
                    (answer.md.BackoutCount, answer.md.Expiry) = (md.BackoutCount, md.Expiry);
                    answer.note_get(status, &gmo);
                }
                Err(reason) => {
                    out.wipe(&answer);
                    return if reason == mq::MQRC_NO_MSG_AVAILABLE {
                        Ok(None)
                    } else {
                        Err(reason)
                    };
                }
            }
        }
        self.hand_over(found, answer, out).map(|answer| Some(Attempt::Answered(answer)))
    }

    /// Makes the application's get or browse, of this message.
    fn take(&mut self, found: &Found<'_>) -> Result<(Status, Query), Reason> {
        let mut query = self.taking(found).with(mq::MQGMO_ACCEPT_TRUNCATED_MSG);
        // The data is at hand already, but truncation would hide a warning about its group.
        let in_group =
            found.md.MsgFlags & (mq::MQMF_MSG_IN_GROUP | mq::MQMF_LAST_MSG_IN_GROUP) != 0;
        let mut room = vec![0; if in_group { found.message.data.len() + 4096 } else { 0 }];
        let status = query.make(self.site.mqi, self.hobj, &mut room).status;
        status.check()?;
        self.note_taken(found);
        Ok((status, query))
    }

    /// Removes a message that the application is not to get.
    fn remove(&mut self, found: &Found<'_>, in_unit: bool) -> Result<(), Reason> {
        let whole = if found.joined { mq::MQGMO_COMPLETE_MSG } else { 0 };
        let get = |in_unit| {
            Query::new(syncpoint(in_unit) | whole).aimed_at(found).step(self.site.mqi, self.hobj)
        };
        // Segments can be removed together only in the unit of work that is under way.
        let result = get(in_unit).or_else(|reason| match reason {
            mq::MQRC_UOW_NOT_AVAILABLE => get(true),
            mq::MQRC_NO_MSG_AVAILABLE => Ok(()),
            _ => Err(reason),
        });
        self.reader.cursor.note_removed(found.gmo.MsgToken);
        result
    }

    /// Quarantines a message. It is copied before it is removed.
    fn set_aside(&mut self, found: &Found<'_>, why: Refusal) -> Result<Option<Attempt>, Reason> {
        let (snapshot, mqi, token, call) =
            (self.snapshot, self.site.mqi, found.gmo.MsgToken, self.call_for(found));
        if self.ask.browses() {
            // The cursor moves on, so that the messages behind it can be browsed.
            self.take(found)?;
            self.reader.got_past = true;
            return Err(crate::refuse(snapshot, &call, why));
        }
        // The lock keeps a second reader from making a second copy.
        let held = self.reader.cursor.has_locked(token);
        if !held && self.reader.touch(mqi, token, mq::MQGMO_LOCK).is_err() {
            return Ok(None);
        }
        // MQ holds a group, and a message's segments, to the reader's own kind of get.
        let in_unit = self.ask.in_unit(&found.md) && found.md.MsgFlags != mq::MQMF_NONE;
        let options = if in_unit { mq::MQPMO_SYNCPOINT } else { mq::MQPMO_NO_SYNCPOINT };
        let from = field::text(&found.gmo.ResolvedQName);
        let letter = |rule| {
            Letter::new(snapshot, self.site, (call, rule, &why), (found.md, &from), &found.message)
        };
        let sent = call.rule.and_then(letter).is_some_and(|it| it.send(mqi, options).is_ok());
        if !held {
            Query::new(mq::MQGMO_UNLOCK).make(mqi, self.reader.own, &mut []);
        }
        if sent {
            self.remove(found, in_unit)?;
        } else {
            self.reader.stuck_since.get_or_insert_with(Instant::now);
            self.reader.mark(mqi, snapshot, token);
        }
        self.reader.got_past = true;
        Err(mq::MQRC_SECURITY_ERROR)
    }
}
