//! The careful way: find a message, decide on a copy of it, and only then remove it.

use std::time::Instant;

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_interceptor::Refusal;
use mqseal_mqformat::field;
use mqseal_mqi::{Hobj, Reason, Status};

use super::decide::Decision;
use super::reader::{Token, by_token, options, step};
use super::{Answer, Found, Out, Reading};
use crate::cover::Place;
use crate::quarantine::Letter;

const UNDER_CURSOR: i32 = mq::MQGMO_MSG_UNDER_CURSOR | mq::MQGMO_BROWSE_MSG_UNDER_CURSOR;

/// Options under which a handle is not offered every message that another one sees.
pub(super) const ORDERED: i32 = mq::MQGMO_LOGICAL_ORDER | mq::MQGMO_ALL_MSGS_AVAILABLE;

/// How long to wait, in milliseconds, where a wait cannot notice every arrival.
const POLL: i32 = 100;

#[allow(clippy::large_enum_variant, reason = "boxing would cost an allocation for each message")]
pub(crate) enum Attempt {
    Answered(Answer),
    /// The application's own call is to fetch the message with this token and stored length,
    /// so that MQ converts it.
    Arm(Token, usize),
}

/// What a zero-length get on the application's handle showed.
enum Probe {
    Waiting(Token),
    /// It has no data, so the get was made.
    Empty(Box<Found<'static>>),
}

impl Reading<'_> {
    /// One attempt, which waits for up to `wait` milliseconds.
    pub(super) fn attempt(
        &mut self,
        out: &mut Out<'_>,
        wait: i32,
        may_arm: bool,
    ) -> Result<Attempt, Reason> {
        self.reader.expire_marks(self.site.mqi, self.view);
        let mut buffer = self.site.take_buffer(4096);
        let result = if self.is_selective() && !self.ask.has(UNDER_CURSOR) {
            self.scan_unlocked(&mut buffer, out, wait, may_arm)
        } else {
            self.follow(&mut buffer, out, wait, may_arm)
        };
        self.site.keep_buffer(buffer);
        if self.ask.browses() && matches!(result, Err(mq::MQRC_NO_MSG_AVAILABLE)) {
            self.reader.locked = None;
        }
        result
    }

    /// Goes where the application's handle leads.
    fn follow(
        &mut self,
        buffer: &mut Vec<u8>,
        out: &mut Out<'_>,
        wait: i32,
        may_arm: bool,
    ) -> Result<Attempt, Reason> {
        let mut missed = None;
        loop {
            let token = match self.probe(self.ask.for_stored(wait))? {
                Probe::Waiting(token) => token,
                Probe::Empty(found) => return self.adopt(&found, out, true).map(Attempt::Answered),
            };
            let locked = self.reader.locked.clone().filter(|locked| locked.gmo.MsgToken == token);
            let found = match locked
                .map_or_else(|| self.peek(buffer, by_token(look(true), token)), Ok)
            {
                // Another reader took it, unless the application's handle still offers it.
                Err(mq::MQRC_NO_MSG_AVAILABLE) if missed.replace(token) != Some(token) => continue,
                found => found?,
            };
            match self.consider(&found, out, may_arm)? {
                Some(attempt) => return Ok(attempt),
                None if self.ask.has(UNDER_CURSOR) => return Err(mq::MQRC_NO_MSG_UNDER_CURSOR),
                None if self.is_selective() => {
                    return self.scan_unlocked(buffer, out, wait, may_arm);
                }
                None => {}
            }
        }
    }

    /// Scans with the application's lock lifted, since it would hide a message from the scan.
    fn scan_unlocked(
        &mut self,
        buffer: &mut Vec<u8>,
        out: &mut Out<'_>,
        wait: i32,
        may_arm: bool,
    ) -> Result<Attempt, Reason> {
        let held = self.unlock();
        let result = self.scan(buffer, out, wait, may_arm);
        let stayed = matches!(&result, Ok(Attempt::Answered(answer)) if answer.is_too_long());
        if stayed || !self.ask.browses() {
            self.reader.locked = held.filter(|held| self.lock_again(held.gmo.MsgToken));
        }
        result
    }

    /// Puts a lock back, and leaves the cursor as it is: on that message, or before the first.
    fn lock_again(&self, token: Token) -> bool {
        let (mqi, hobj) = (self.site.mqi, self.hobj);
        let lock = mq::MQGMO_LOCK | mq::MQGMO_COMPLETE_MSG;
        if self.reader.browsed.is_some() {
            return step(mqi, hobj, &mut options(lock | mq::MQGMO_BROWSE_MSG_UNDER_CURSOR)).is_ok();
        }
        let first = by_token(options(lock | mq::MQGMO_BROWSE_FIRST), token);
        let locked = step(mqi, hobj, &mut first.clone()).is_ok();
        mqi.get(hobj, &mut self.ask.whole_md(), &mut first.clone(), &mut []);
        locked
    }

    /// Lifts the application's lock, and returns the message that it was on.
    pub(super) fn unlock(&mut self) -> Option<Found<'static>> {
        let held = self.reader.locked.take()?;
        let mut gmo = options(mq::MQGMO_UNLOCK);
        self.site.mqi.get(self.hobj, &mut self.ask.whole_md(), &mut gmo, &mut []);
        Some(held)
    }

    /// Walks the messages that this reader has not yet passed over.
    fn scan(
        &mut self,
        buffer: &mut Vec<u8>,
        out: &mut Out<'_>,
        wait: i32,
        may_arm: bool,
    ) -> Result<Attempt, Reason> {
        let (mqi, ask) = (self.site.mqi, self.ask);
        let resumed =
            self.reader.browsed.filter(|_| ask.has(mq::MQGMO_BROWSE_NEXT) && !ask.has(ORDERED));
        let resumed = resumed.is_some_and(|token| self.reader.touch(mqi, token, 0).is_ok());
        let marks =
            if self.reader.parked && ask.has(ORDERED) { 0 } else { mq::MQGMO_UNMARKED_BROWSE_MSG };
        let scanning = |first, more| {
            let MQGMO { MatchOptions, MsgToken, .. } = ask.gmo;
            let look = look(first);
            let quiescing = ask.gmo.Options & mq::MQGMO_FAIL_IF_QUIESCING;
            MQGMO {
                Options: look.Options | marks | quiescing | more,
                MatchOptions,
                MsgToken,
                ..look
            }
        };
        // Whether messages remain that would end at once a wait for any unmarked one.
        let (mut first, mut leftovers) = (!resumed, resumed);
        loop {
            let found = match self.peek(buffer, scanning(std::mem::take(&mut first), 0)) {
                Err(mq::MQRC_NO_MSG_AVAILABLE) => break,
                found => found?,
            };
            // An empty message cannot be probed without getting it.
            let mut offered = Ok(());
            if !found.message.data.is_empty() {
                offered = self.probe(by_token(ask.for_stored(0), found.gmo.MsgToken)).map(drop);
            }
            match offered {
                Ok(()) => match self.consider(&found, out, may_arm)? {
                    Some(attempt) => return Ok(attempt),
                    None => leftovers |= found.message.data.is_empty() || marks == 0,
                },
                Err(mq::MQRC_NO_MSG_AVAILABLE | mq::MQRC_MATCH_OPTIONS_ERROR) => leftovers = true,
                Err(reason) => return Err(reason),
            }
        }
        // A get that finds nothing still checks its options, and moves the cursor or the lock.
        match self.probe(by_token(ask.for_stored(0), [0xff; 16])) {
            Ok(_) | Err(mq::MQRC_NO_MSG_AVAILABLE | mq::MQRC_MSG_TOKEN_ERROR) => {}
            Err(reason) => return Err(reason),
        }
        if wait > 0 {
            let mut gmo = scanning(!leftovers, mq::MQGMO_WAIT);
            gmo.WaitInterval = if leftovers { wait.min(POLL) } else { wait };
            let got = mqi.get(self.reader.own, &mut ask.whole_md(), &mut gmo, &mut []);
            if got.status.check().is_ok() {
                return self.scan(buffer, out, 0, may_arm);
            }
            got.status.check()?;
        }
        Err(mq::MQRC_NO_MSG_AVAILABLE)
    }

    /// Acts on the decision about one message. `None` means that the search goes on.
    fn consider(
        &mut self,
        found: &Found<'_>,
        out: &mut Out<'_>,
        may_arm: bool,
    ) -> Result<Option<Attempt>, Reason> {
        let (view, mqi, token) = (self.view, self.site.mqi, found.gmo.MsgToken);
        let mut answer = match self.decide(found, out, true) {
            Decision::Deliver(answer) => answer,
            // A managed queue has no other reader to leave it for.
            Decision::Unwanted
                if matches!(self.place, Place::Subscription { .. }) && !self.ask.browses() =>
            {
                return self.remove(token).map(|()| None);
            }
            Decision::Unwanted | Decision::Hidden => {
                self.reader.mark(mqi, view, token);
                return Ok(None);
            }
            Decision::Keep(why) => {
                return Err(crate::refuse(view, &self.call_for(found), why));
            }
            Decision::Quarantine(why) => return self.set_aside(found, why),
        };
        let whole = answer.length <= out.room();
        if may_arm && answer.needs_mq && whole && !self.ask.has(UNDER_CURSOR | mq::MQGMO_LOCK) {
            out.wipe(&answer);
            return Ok(Some(Attempt::Arm(token, found.message.data.len().max(out.room()))));
        }
        if !answer.is_too_long() {
            match self.take(found) {
                Ok(md) => (answer.md.BackoutCount, answer.md.Expiry) = (md.BackoutCount, md.Expiry),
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

    /// Makes the application's get or browse, of this message and with no data.
    fn take(&mut self, found: &Found<'_>) -> Result<MQMD, Reason> {
        let (mut md, token) = (self.ask.whole_md(), found.gmo.MsgToken);
        let mut gmo = self.ask.for_stored(0);
        if !self.ask.has(UNDER_CURSOR) {
            gmo = by_token(gmo, token);
        }
        gmo.Options |= mq::MQGMO_ACCEPT_TRUNCATED_MSG;
        self.site.mqi.get(self.hobj, &mut md, &mut gmo, &mut []).status.check()?;
        self.note_taken(found);
        Ok(md)
    }

    /// Follows the application's cursor and lock.
    pub fn note_taken(&mut self, found: &Found<'_>) {
        let token = found.gmo.MsgToken;
        if self.ask.browses() {
            self.reader.browsed = Some(token);
            self.reader.locked = self.ask.has(mq::MQGMO_LOCK).then(|| found.clone().into_owned());
        } else {
            self.reader.locked.take_if(|locked| locked.gmo.MsgToken == token);
        }
    }

    /// Removes a message for good, outside the application's unit of work.
    fn remove(&mut self, token: Token) -> Result<(), Reason> {
        let mut gmo = by_token(options(mq::MQGMO_NO_SYNCPOINT | mq::MQGMO_COMPLETE_MSG), token);
        self.reader.locked.take_if(|locked| locked.gmo.MsgToken == token);
        match step(self.site.mqi, self.hobj, &mut gmo) {
            Err(mq::MQRC_NO_MSG_AVAILABLE) => Ok(()),
            result => result,
        }
    }

    /// Quarantines a message that is still on the queue. It is copied before it is removed.
    fn set_aside(&mut self, found: &Found<'_>, why: Refusal) -> Result<Option<Attempt>, Reason> {
        let (view, mqi, token, call) =
            (self.view, self.site.mqi, found.gmo.MsgToken, self.call_for(found));
        if self.ask.browses() {
            // The cursor moves on, so that the messages behind it can be browsed.
            self.take(found)?;
            self.reader.got_past = true;
            return Err(crate::refuse(view, &call, why));
        }
        // The lock keeps a second reader from making a second copy.
        let held = self.reader.locked.as_ref().is_some_and(|locked| locked.gmo.MsgToken == token);
        if !held && self.reader.touch(mqi, token, mq::MQGMO_LOCK).is_err() {
            return Ok(None);
        }
        let from = field::text(&found.gmo.ResolvedQName);
        let letter = |rule| {
            Letter::new(view, self.site, (call, rule, &why), (found.md, &from), &found.message)
        };
        let sent = call
            .rule
            .and_then(letter)
            .is_some_and(|it| it.send(mqi, mq::MQPMO_NO_SYNCPOINT).is_ok());
        mqi.get(self.reader.own, &mut self.ask.whole_md(), &mut options(mq::MQGMO_UNLOCK), &mut []);
        if sent {
            self.remove(token)?;
        } else {
            self.reader.stuck_since.get_or_insert_with(Instant::now);
            self.reader.mark(mqi, view, token);
        }
        self.reader.got_past = true;
        Err(mq::MQRC_SECURITY_ERROR)
    }

    fn probe(&mut self, mut gmo: MQGMO) -> Result<Probe, Reason> {
        let mut md = self.ask.whole_md();
        if self.ask.has(mq::MQGMO_BROWSE_FIRST) {
            self.reader.browsed = None;
        }
        let status = self.site.mqi.get(self.hobj, &mut md, &mut gmo, &mut []).status;
        status.check()?;
        if status == Status::warning(mq::MQRC_TRUNCATED_MSG_FAILED) {
            return Ok(Probe::Waiting(gmo.MsgToken));
        }
        let found = Found::new(md, gmo, &[]);
        self.note_taken(&found);
        Ok(Probe::Empty(Box::new(found)))
    }

    /// Browses a whole message on the exit's own handle.
    fn peek<'b>(&mut self, buffer: &'b mut Vec<u8>, mut gmo: MQGMO) -> Result<Found<'b>, Reason> {
        let mqi = self.site.mqi;
        let hmsg = self.reader.keeps_rfh2().then(|| mqi.create_handle()).transpose()?;
        if let Some(hmsg) = hmsg {
            (gmo.Options, gmo.MsgHandle) = (gmo.Options & !mq::MQGMO_PROPERTIES_FORCE_MQRFH2, hmsg);
        }
        let found = browse(mqi, self.reader.own, (self.ask.whole_md(), gmo), buffer).and_then(
            |mut found| {
                if let Some(hmsg) = hmsg {
                    found.message.attached = mqi.properties(hmsg)?.into();
                }
                Ok(found)
            },
        );
        hmsg.map(|hmsg| mqi.delete_handle(hmsg));
        found
    }
}

fn browse(
    mqi: mqseal_mqi::Mqi,
    hobj: Hobj,
    asked: (MQMD, MQGMO),
    buffer: &mut Vec<u8>,
) -> Result<Found<'_>, Reason> {
    loop {
        let (mut md, mut gmo) = asked;
        let got = mqi.get(hobj, &mut md, &mut gmo, buffer);
        got.status.check()?;
        if got.length <= buffer.len() {
            return Ok(Found::new(md, gmo, &buffer[..got.length]));
        }
        *buffer = vec![0; got.length];
    }
}

/// The options for browsing a stored message with all of its properties.
fn look(first: bool) -> MQGMO {
    let position = if first { mq::MQGMO_BROWSE_FIRST } else { mq::MQGMO_BROWSE_NEXT };
    options(position | mq::MQGMO_PROPERTIES_FORCE_MQRFH2 | mq::MQGMO_COMPLETE_MSG)
}
