//! The careful way, first half: finding the application's next message without taking it.

use libmqm_sys as mq;
use mqseal_interceptor::{Refusal, RefusalKind};
use mqseal_mqformat::options::UNDER_CURSOR;
use mqseal_mqi::{Reason, Status};

use super::query::{ORDERED, Query, Token};
use super::{Answer, Found, Out, Reading};

/// How long to wait, in milliseconds, where a wait cannot notice every arrival.
pub(super) const POLL: i32 = 100;

#[allow(clippy::large_enum_variant, reason = "boxing would cost an allocation for each message")]
pub(crate) enum Attempt {
    Answered(Answer),
    /// The application's own call is to be made so, with a buffer this long, for MQ to convert it.
    Arm(Query, usize),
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
        self.reader.expire_marks(self.site.mqi, self.snapshot);
        self.note_attempt();
        let mut buffer = self.site.take_buffer(4096);
        let result = if self.is_selective() && !self.ask.has(UNDER_CURSOR) {
            self.scan_unlocked(&mut buffer, out, wait, may_arm)
        } else {
            self.follow(&mut buffer, out, wait, may_arm)
        };
        self.site.keep_buffer(buffer);
        if self.ask.browses() {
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
        out: &mut Out<'_>,
        wait: i32,
        may_arm: bool,
    ) -> Result<Attempt, Reason> {
        let (mut missed, under_cursor) = (None, self.ask.has(UNDER_CURSOR));
        loop {
            if under_cursor || self.ask.browses() {
                self.return_cursor();
            }
            if under_cursor && self.reader.cursor.fell_back {
                return Err(mq::MQRC_NO_MSG_UNDER_CURSOR);
            }
            let token = match self.probe(self.query(wait))? {
                Probe::Waiting(token) => token,
                Probe::Empty(found) => return self.adopt(&found, out, true).map(Attempt::Answered),
            };
            let locked = self.reader.cursor.locked.clone().filter(|it| it.gmo.MsgToken == token);
            let found = match locked.map_or_else(|| self.peek(buffer, self.look_at(token)), Ok) {
                // Another reader took it, unless the application's handle still offers it.
                Err(mq::MQRC_NO_MSG_AVAILABLE) if missed.replace(token) != Some(token) => continue,
                found => found?,
            };
            let is_piece = self.is_piece(&found);
            match if is_piece { None } else { self.consider(&found, out, may_arm)? } {
                Some(attempt) => return Ok(attempt),
                None if under_cursor => return Err(mq::MQRC_NO_MSG_UNDER_CURSOR),
                None if is_piece || self.is_selective() => {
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
        let lifts = match &result {
            Ok(Attempt::Answered(answer)) => !answer.is_too_long(),
            Err(reason) => *reason != mq::MQRC_INCONSISTENT_BROWSE,
            Ok(Attempt::Arm(..)) => true,
        };
        if !(lifts && self.ask.browses()) {
            self.lock_again(held);
        }
        result
    }

    /// Walks the messages that this reader has not yet passed over.
    fn scan(
        &mut self,
        buffer: &mut Vec<u8>,
        out: &mut Out<'_>,
        wait: i32,
        may_arm: bool,
    ) -> Result<Attempt, Reason> {
        let (mqi, ask, resumed) = (self.site.mqi, self.ask, self.resume());
        // A parked message may have come to be in turn, or complete.
        let rereads = self.reader.parked && (ask.has(ORDERED) || !ask.browses());
        let marks = if rereads { 0 } else { mq::MQGMO_UNMARKED_BROWSE_MSG };
        let own = marks | ask.gmo.Options & mq::MQGMO_FAIL_IF_QUIESCING;
        let scanning = self.query(0).only(own | mq::MQGMO_PROPERTIES_FORCE_MQRFH2);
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
            } else if let Some(attempt) = self.consider(&found, out, may_arm)? {
                return Ok(attempt);
            } else {
                leftovers |= found.message.data.is_empty() || marks == 0;
            }
        }
        if wait > 0 {
            let mut waiting =
                from(!leftovers).waiting(if leftovers { wait.min(POLL) } else { wait });
            self.find_nothing()?;
            if self.reader.shares(self.hobj) && ask.browses() {
                waiting = waiting.without(mq::MQGMO_BROWSE_FIRST).with(mq::MQGMO_BROWSE_NEXT);
            }
            self.reader.cursor.strayed = true;
            waiting.make(mqi, self.reader.own, &mut []).status.check()?;
            return self.scan(buffer, out, 0, may_arm);
        }
        self.find_nothing().and(Err(mq::MQRC_NO_MSG_AVAILABLE))
    }

    /// Puts the exit's cursor where the application's browse goes on from, if that can be done.
    fn resume(&mut self) -> bool {
        if !self.ask.has(mq::MQGMO_BROWSE_NEXT) {
            return false;
        } else if self.reader.shares(self.hobj) {
            self.return_cursor();
            return self.reader.cursor.under().is_some();
        }
        let under = self.reader.cursor.under().filter(|_| !self.ask.has(ORDERED));
        under.is_some_and(|token| self.reader.touch(self.site.mqi, token, 0).is_ok())
    }

    /// Whether the application's own options would let it have this message now.
    fn is_offered(&mut self, found: &Found<'_>) -> Result<bool, Reason> {
        let browses = self.ask.browses();
        if browses && self.reader.shares(self.hobj) {
            let heeds_marks = self.ask.has(mq::MQGMO_UNMARKED_BROWSE_MSG);
            return Ok(!(heeds_marks && self.reader.cursor.has_marked(found)));
        } else if found.message.data.is_empty() {
            // It cannot be probed without getting it.
            return Ok(true);
        }
        match self.probe(self.query(0).aimed_at(found)) {
            // A message with the same ids is as much in turn, but a browse would stop at that one.
            Ok(Probe::Waiting(token)) => Ok(!browses || token == found.gmo.MsgToken),
            Ok(Probe::Empty(other)) => Err(self.rescue_stray(&other)),
            Err(mq::MQRC_NO_MSG_AVAILABLE | mq::MQRC_MATCH_OPTIONS_ERROR) => Ok(false),
            Err(reason) => Err(reason),
        }
    }

    /// Makes the application's get for no message. MQ still checks it, and moves the cursor.
    pub(super) fn find_nothing(&mut self) -> Result<(), Reason> {
        if self.ask.browses() && self.reader.shares(self.hobj) {
            return Ok(());
        }
        let result = match self.probe(self.query(0).in_vain()) {
            // Inside a group MQ objects to any criterion that fails, so try the application's own.
            Err(mq::MQRC_MATCH_OPTIONS_ERROR) => self.probe(self.query(0)),
            result => result,
        };
        match result {
            Ok(Probe::Waiting(_)) | Err(mq::MQRC_NO_MSG_AVAILABLE) => Ok(()),
            Ok(Probe::Empty(found)) => Err(self.rescue_stray(&found)),
            Err(reason) => Err(reason),
        }
    }

    fn rescue_stray(&mut self, found: &Found<'_>) -> Reason {
        let why = Refusal::new(RefusalKind::Unopenable, "it is empty, and was got out of turn");
        self.rescue(found, why, !self.ask.browses())
    }

    fn probe(&mut self, mut query: Query) -> Result<Probe, Reason> {
        let status = query.make(self.site.mqi, self.hobj, &mut []).status;
        status.check()?;
        if status == Status::warning(mq::MQRC_TRUNCATED_MSG_FAILED) {
            return Ok(Probe::Waiting(query.gmo.MsgToken));
        }
        let found = Found::new(query.md, query.gmo, &[]);
        self.note_taken(&found);
        Ok(Probe::Empty(Box::new(found)))
    }

    pub(super) fn look_at(&self, token: Token) -> Query {
        Query::new(mq::MQGMO_BROWSE_FIRST | mq::MQGMO_PROPERTIES_FORCE_MQRFH2).by_token(token)
    }

    /// Browses a message on the exit's handle, with all of its segments if they are there.
    pub(super) fn peek<'b>(
        &mut self,
        buffer: &'b mut Vec<u8>,
        mut query: Query,
    ) -> Result<Found<'b>, Reason> {
        let (mqi, own) = (self.site.mqi, self.reader.own);
        let hmsg = self.reader.keeps_rfh2().then(|| mqi.create_handle()).transpose()?;
        if let Some(hmsg) = hmsg {
            query = query.without(mq::MQGMO_PROPERTIES_FORCE_MQRFH2);
            query.gmo.MsgHandle = hmsg;
        }
        self.reader.cursor.strayed = true;
        let fetched = query.fetch(mqi, own, buffer).and_then(|(mut made, mut length)| {
            let mut joined = false;
            if made.md.Offset == 0
                && self.is_piece(&Found::new(made.md, made.gmo, &buffer[..length]))
            {
                let kept = query.gmo.Options & mq::MQGMO_PROPERTIES_FORCE_MQRFH2;
                let all =
                    query.only(kept | mq::MQGMO_BROWSE_MSG_UNDER_CURSOR | mq::MQGMO_COMPLETE_MSG);
                if let Ok(whole) = all.fetch(mqi, own, buffer) {
                    ((made, length), joined) = (whole, true);
                }
            }
            let attached = hmsg.map_or(Ok(Vec::new()), |hmsg| mqi.properties(hmsg))?;
            Ok((made, length, joined, attached))
        });
        hmsg.map(|hmsg| mqi.delete_handle(hmsg));
        let (made, length, joined, attached) = fetched?;
        let mut found = Found { joined, ..Found::new(made.md, made.gmo, &buffer[..length]) };
        found.message.attached = attached.into();
        Ok(found)
    }
}
