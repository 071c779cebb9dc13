//! The careful way, first half: finding the application's next message without taking it.

use std::time::Duration;

use libmqm_sys as mq;
use mqseal_mqformat::options::{MARKS, UNDER_CURSOR};
use mqseal_mqi::{Reason, Status};

use super::call::{GetCall, ORDERED, Token};
use super::{Buffer, GetResult, Reading, StoredMessage};

/// How long to wait, in milliseconds, where a wait cannot notice every arrival.
pub(super) const POLL: i32 = 100;

#[allow(clippy::large_enum_variant, reason = "boxing would cost an allocation for each message")]
pub(crate) enum Attempt {
    Answered(GetResult),
    /// The application's own call is to be made so, with a buffer this long, for MQ to convert it.
    LeftToMq(GetCall, usize),
}

/// What a zero-length get on the application's handle showed.
enum Probe {
    Waiting(Token),
    /// It has no data, so the get was made.
    Empty(Box<StoredMessage<'static>>),
}

impl Reading<'_> {
    /// One attempt, which waits for up to `wait` milliseconds.
    pub(super) fn attempt(
        &mut self,
        out: &mut Buffer<'_>,
        wait: i32,
        may_leave_to_mq: bool,
    ) -> Result<Attempt, Reason> {
        self.reader.expire_marks(self.qmgr.mqi, self.snapshot);
        self.note_attempt();
        let mut buffer = self.qmgr.take_buffer(4096);
        let result = if self.is_selective() && !self.request.has(UNDER_CURSOR) {
            self.scan_unlocked(&mut buffer, out, wait, may_leave_to_mq)
        } else {
            self.follow(&mut buffer, out, wait, may_leave_to_mq)
        };
        self.qmgr.keep_buffer(buffer);
        if self.request.browses() {
            if matches!(result, Err(mq::MQRC_NO_MSG_AVAILABLE | mq::MQRC_NO_MSG_UNDER_CURSOR)) {
                self.unlock();
            }
            self.return_cursor();
        }
        result
    }

    /// Goes where the application's handle leads.
    fn follow(
        &mut self,
        buffer: &mut Vec<u8>,
        out: &mut Buffer<'_>,
        wait: i32,
        may_leave_to_mq: bool,
    ) -> Result<Attempt, Reason> {
        let (mut missed, under_cursor) = (None, self.request.has(UNDER_CURSOR));
        loop {
            if under_cursor || self.request.browses() {
                self.return_cursor();
            }
            if under_cursor && self.reader.cursor.fell_back {
                return Err(mq::MQRC_NO_MSG_UNDER_CURSOR);
            }
            let token = match self.probe(self.call(wait))? {
                Probe::Waiting(token) => token,
                Probe::Empty(found) => return self.adopt(&found, out, true).map(Attempt::Answered),
            };
            let locked = self.reader.cursor.locked.clone().filter(|it| it.gmo.MsgToken == token);
            // Another reader may have taken it since. If it is offered again, it is out of reach.
            let is_repeated = missed.replace(token) == Some(token);
            let out_of_reach = || {
                std::thread::sleep(Duration::from_millis(wait.min(POLL) as u64));
                Err(mq::MQRC_NO_MSG_AVAILABLE)
            };
            let found = match locked.map_or_else(|| self.peek(buffer, self.look_at(token)), Ok) {
                Err(mq::MQRC_NO_MSG_AVAILABLE) if is_repeated => return out_of_reach(),
                Err(mq::MQRC_NO_MSG_AVAILABLE) => continue,
                found => found?,
            };
            let is_piece = self.is_piece(&found);
            match if is_piece { None } else { self.consider(&found, out, may_leave_to_mq)? } {
                Some(attempt) => return Ok(attempt),
                None if under_cursor => return Err(mq::MQRC_NO_MSG_UNDER_CURSOR),
                None if is_piece || self.is_selective() => {
                    return self.scan_unlocked(buffer, out, wait, may_leave_to_mq);
                }
                None if is_repeated => return out_of_reach(),
                None => {}
            }
        }
    }

    /// Scans with the application's lock lifted, since it would hide a message from the scan.
    fn scan_unlocked(
        &mut self,
        buffer: &mut Vec<u8>,
        out: &mut Buffer<'_>,
        wait: i32,
        may_leave_to_mq: bool,
    ) -> Result<Attempt, Reason> {
        let held = self.unlock();
        let result = self.scan(buffer, out, wait, may_leave_to_mq);
        let lifts = match &result {
            Ok(Attempt::Answered(answer)) => !answer.is_too_long(),
            Err(reason) => *reason != mq::MQRC_INCONSISTENT_BROWSE,
            Ok(Attempt::LeftToMq(..)) => true,
        };
        if !(lifts && self.request.browses()) {
            self.lock_again(held);
        }
        result
    }

    /// Walks the messages that this reader has not yet passed over.
    fn scan(
        &mut self,
        buffer: &mut Vec<u8>,
        out: &mut Buffer<'_>,
        wait: i32,
        may_leave_to_mq: bool,
    ) -> Result<Attempt, Reason> {
        let (mqi, request, resumed) = (self.qmgr.mqi, self.request, self.resume());
        // A parked message may have come to be in turn, or complete.
        let rereads = self.reader.parked && (request.has(ORDERED) || !request.browses());
        let marks = if rereads { 0 } else { mq::MQGMO_UNMARKED_BROWSE_MSG };
        let own = marks | request.gmo.Options & mq::MQGMO_FAIL_IF_QUIESCING;
        let scanning = self.call(0).only(own | mq::MQGMO_PROPERTIES_FORCE_MQRFH2);
        let from = |first| {
            scanning.with(if first { mq::MQGMO_BROWSE_FIRST } else { mq::MQGMO_BROWSE_NEXT })
        };
        // Whether messages remain that would end at once a wait for any unmarked one.
        let (mut first, mut leftovers) = (!resumed, resumed);
        loop {
            let found = match self.peek(buffer, from(std::mem::take(&mut first))) {
                Err(mq::MQRC_NO_MSG_AVAILABLE) => break,
                found => found?,
            };
            if self.is_piece(&found) || !self.is_offered(&found)? {
                leftovers = true;
            } else if let Some(attempt) = self.consider(&found, out, may_leave_to_mq)? {
                return Ok(attempt);
            } else {
                leftovers |= found.message.data.is_empty() || marks == 0;
            }
        }
        if wait > 0 {
            let mut waiting =
                from(!leftovers).waiting(if leftovers { wait.min(POLL) } else { wait });
            self.find_nothing()?;
            if self.reader.shares(self.hobj) && request.browses() {
                waiting = waiting.without(mq::MQGMO_BROWSE_FIRST).with(mq::MQGMO_BROWSE_NEXT);
            }
            self.reader.cursor.strayed = true;
            waiting.make(mqi, self.reader.own, &mut []).status.check()?;
            return self.scan(buffer, out, 0, may_leave_to_mq);
        }
        self.find_nothing().and(Err(mq::MQRC_NO_MSG_AVAILABLE))
    }

    /// Puts the exit's cursor where the application's browse goes on from, if that can be done.
    fn resume(&mut self) -> bool {
        if !self.request.has(mq::MQGMO_BROWSE_NEXT) {
            return false;
        } else if self.reader.shares(self.hobj) {
            self.return_cursor();
            return self.reader.cursor.under().is_some();
        }
        let under = self.reader.cursor.under().filter(|_| !self.request.has(ORDERED));
        under.is_some_and(|token| self.reader.touch(self.qmgr.mqi, token, 0).is_ok())
    }

    /// Whether the application's own options would let it have this message now.
    fn is_offered(&mut self, found: &StoredMessage<'_>) -> Result<bool, Reason> {
        let browses = self.request.browses();
        if browses && self.reader.shares(self.hobj) {
            let heeds_marks = self.request.has(mq::MQGMO_UNMARKED_BROWSE_MSG);
            return Ok(!(heeds_marks && self.reader.cursor.has_marked(found)));
        } else if found.message.data.is_empty() {
            // It cannot be probed without getting it.
            return Ok(true);
        }
        match self.probe(self.call(0).aimed_at(found)) {
            // A message with the same ids is as much in turn, but a browse would stop at that one.
            Ok(Probe::Waiting(token)) => Ok(!browses || token == found.gmo.MsgToken),
            Ok(Probe::Empty(other)) => Err(self.rescue_stray(&other)),
            Err(mq::MQRC_NO_MSG_AVAILABLE | mq::MQRC_MATCH_OPTIONS_ERROR) => Ok(false),
            Err(reason) => Err(reason),
        }
    }

    /// Makes the application's get for no message. MQ still checks it, and moves the cursor.
    pub(super) fn find_nothing(&mut self) -> Result<(), Reason> {
        if self.request.browses() && self.reader.shares(self.hobj) {
            return Ok(());
        }
        let result = match self.probe(self.call(0).in_vain()) {
            // Inside a group MQ objects to any criterion that fails, so try the application's own.
            Err(mq::MQRC_MATCH_OPTIONS_ERROR) => self.probe(self.call(0)),
            result => result,
        };
        match result {
            Ok(Probe::Waiting(_)) | Err(mq::MQRC_NO_MSG_AVAILABLE) => Ok(()),
            Ok(Probe::Empty(found)) => Err(self.rescue_stray(&found)),
            Err(reason) => Err(reason),
        }
    }

    fn rescue_stray(&mut self, found: &StoredMessage<'_>) -> Reason {
        self.rescue_for(found, "it is empty, and was got out of turn")
    }

    fn probe(&mut self, asked: GetCall) -> Result<Probe, Reason> {
        // MQ may mark a message that it only names, which a browser of unmarked ones would then miss.
        let mut call = asked.without(MARKS);
        let status = call.make(self.qmgr.mqi, self.hobj, &mut []).status;
        status.check()?;
        if status == Status::warning(mq::MQRC_TRUNCATED_MSG_FAILED) {
            return Ok(Probe::Waiting(call.gmo.MsgToken));
        }
        if asked.has(MARKS) {
            let kept = asked.gmo.Options & (MARKS | mq::MQGMO_LOGICAL_ORDER);
            GetCall::new(mq::MQGMO_BROWSE_MSG_UNDER_CURSOR | kept)
                .step(self.qmgr.mqi, self.hobj)?;
        }
        let found = StoredMessage::new(call.md, call.gmo, &[]);
        self.note_taken(&found);
        Ok(Probe::Empty(Box::new(found)))
    }

    pub(super) fn look_at(&self, token: Token) -> GetCall {
        GetCall::new(mq::MQGMO_BROWSE_FIRST | mq::MQGMO_PROPERTIES_FORCE_MQRFH2).by_token(token)
    }

    /// Browses a message on the exit's handle, with all of its segments if they are there.
    pub(super) fn peek<'b>(
        &mut self,
        buffer: &'b mut Vec<u8>,
        mut call: GetCall,
    ) -> Result<StoredMessage<'b>, Reason> {
        let (mqi, own) = (self.qmgr.mqi, self.reader.own);
        let hmsg = self.reader.keeps_rfh2().then(|| mqi.create_handle()).transpose()?;
        if let Some(hmsg) = hmsg {
            call = call.without(mq::MQGMO_PROPERTIES_FORCE_MQRFH2);
            call.gmo.MsgHandle = hmsg;
        }
        self.reader.cursor.strayed = true;
        let fetched = call.fetch(mqi, own, buffer).and_then(|(mut made, mut length)| {
            let mut joined = false;
            if made.md.Offset == 0
                && self.is_piece(&StoredMessage::new(made.md, made.gmo, &buffer[..length]))
            {
                let kept = call.gmo.Options & mq::MQGMO_PROPERTIES_FORCE_MQRFH2;
                let all =
                    call.only(kept | mq::MQGMO_BROWSE_MSG_UNDER_CURSOR | mq::MQGMO_COMPLETE_MSG);
                if let Ok(whole) = all.fetch(mqi, own, buffer) {
                    ((made, length), joined) = (whole, true);
                }
            }
            let attached = hmsg.map_or(Ok(Vec::new()), |hmsg| mqi.properties(hmsg))?;
            Ok((made, length, joined, attached))
        });
        hmsg.map(|hmsg| mqi.delete_handle(hmsg));
        let (made, length, joined, attached) = fetched?;
        let mut found =
            StoredMessage { joined, ..StoredMessage::new(made.md, made.gmo, &buffer[..length]) };
        found.message.attached = attached.into();
        Ok(found)
    }
}
