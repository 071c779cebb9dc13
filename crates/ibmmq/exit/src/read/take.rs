//! The careful way, second half: acting on a message that is still on the queue.

use std::time::Instant;

use libmqm_sys as mq;
use mqseal_interceptor::{Custody, Fate, RefusalKind, Withheld};
use mqseal_mqformat::options::UNDER_CURSOR;
use mqseal_mqi::{Reason, Status};

use super::call::{GetCall, syncpoint};
use super::deliver::{Outcome, Stage};
use super::{Attempt, Buffer, Reading, StoredMessage};
use crate::place::Place;
use crate::quarantine::QuarantinedMessage;

impl Reading<'_> {
    /// Delivers one message, or does what else is to be done. `None` means that the search goes on.
    pub(super) fn consider(
        &mut self,
        found: &StoredMessage<'_>,
        out: &mut Buffer<'_>,
        may_leave_to_mq: bool,
    ) -> Result<Option<Attempt>, Reason> {
        let may_leave_to_mq = may_leave_to_mq && !self.request.has(UNDER_CURSOR | mq::MQGMO_LOCK);
        let mut stage = Stage { custody: Custody::Queued, may_leave_to_mq, converts: true };
        let is_managed = matches!(self.place, Place::Subscription { managed: true, .. });
        match self.deliver(found, out, &mut stage) {
            Ok(Outcome::Delivered(answer)) => Ok(Some(Attempt::Answered(answer))),
            Ok(Outcome::NeedsMq) => {
                let room = found.message.data.len().max(out.room());
                Ok(Some(Attempt::LeftToMq(self.taking(found), room)))
            }
            Ok(Outcome::NotTaken(mq::MQRC_NO_MSG_AVAILABLE)) => Ok(None),
            Ok(Outcome::NotTaken(reason)) => Err(reason),
            // A managed queue has no other reader to leave it for.
            Ok(Outcome::Unwanted) if is_managed && !self.request.browses() => {
                self.remove(found, false).map(|()| None)
            }
            Ok(Outcome::Unwanted) | Err(Withheld { fate: Fate::Skip | Fate::Discard, .. }) => {
                self.reader.mark(self.qmgr.mqi, self.snapshot, found.gmo.MsgToken);
                Ok(None)
            }
            Err(withheld) if stage.custody == Custody::Removed => Err(self.rescue(found, withheld)),
            Err(withheld) if withheld.fate == Fate::Quarantine => self.set_aside(found, &withheld),
            Err(withheld) => {
                // The cursor passes one that will never open, so that those behind it can be browsed.
                if withheld.why.kind == RefusalKind::Unopenable && self.request.browses() {
                    self.take(found)?;
                    self.reader.got_past = true;
                }
                Err(crate::reason(&self.session.refuse_get(withheld)))
            }
        }
    }

    /// Makes the application's get or browse, of this message.
    pub(super) fn take(&mut self, found: &StoredMessage<'_>) -> Result<(Status, GetCall), Reason> {
        let mut call = self.taking(found).with(mq::MQGMO_ACCEPT_TRUNCATED_MSG);
        // The data is at hand already, but truncation would hide a warning about its group.
        let in_group =
            found.md.MsgFlags & (mq::MQMF_MSG_IN_GROUP | mq::MQMF_LAST_MSG_IN_GROUP) != 0;
        let mut room = vec![0; if in_group { found.message.data.len() + 4096 } else { 0 }];
        let status = call.make(self.qmgr.mqi, self.hobj, &mut room).status;
        status.check()?;
        self.note_taken(found);
        Ok((status, call))
    }

    /// Removes a message that the application is not to get.
    fn remove(&mut self, found: &StoredMessage<'_>, in_unit: bool) -> Result<(), Reason> {
        let whole = if found.joined { mq::MQGMO_COMPLETE_MSG } else { 0 };
        let get = |in_unit| {
            GetCall::new(syncpoint(in_unit) | whole).aimed_at(found).step(self.qmgr.mqi, self.hobj)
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
    fn set_aside(
        &mut self,
        found: &StoredMessage<'_>,
        withheld: &Withheld,
    ) -> Result<Option<Attempt>, Reason> {
        let (snapshot, mqi, token) = (self.snapshot, self.qmgr.mqi, found.gmo.MsgToken);
        // The lock keeps a second reader from making a second copy.
        let held = self.reader.cursor.has_locked(token);
        match if held { Ok(()) } else { self.reader.touch(mqi, token, mq::MQGMO_LOCK) } {
            Err(mq::MQRC_NO_MSG_AVAILABLE) => return Ok(None),
            locked => locked?,
        }
        // MQ holds a group, and a message's segments, to the reader's own kind of get.
        let in_unit = self.request.in_unit(&found.md) && found.md.MsgFlags != mq::MQMF_NONE;
        let options = if in_unit { mq::MQPMO_SYNCPOINT } else { mq::MQPMO_NO_SYNCPOINT };
        let copy = QuarantinedMessage::new(self.session, self.qmgr, withheld, found);
        let sent = copy.is_some_and(|copy| copy.send(mqi, options).is_ok());
        if !held {
            GetCall::new(mq::MQGMO_UNLOCK).make(mqi, self.reader.own, &mut []);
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
