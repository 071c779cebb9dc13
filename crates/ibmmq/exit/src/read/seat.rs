//! How a callback consumer is registered with MQ, and reading for one.
//!
//! An ordinary consumer stays on its own handle. MQ removes an envelope for it, into a buffer
//! that the plaintext is sure to fit, and the exit opens it. Whatever is too long for that buffer
//! stays on the queue, and is read the careful way. So after a failure the buffer is made empty.
//!
//! A consumer that must pass messages over cannot let MQ choose them. It is registered as a
//! *bell*: a browser of the exit's handle, with no buffer, which rings for any unmarked message.

use std::time::Duration;

use libmqm_sys as mq;
use mqseal_mqformat::options::Getter;
use mqseal_mqi::{Hobj, Reason};

use super::query::{ORDERED, Query};
use super::seek::POLL;
use super::{Answer, Ask, Attempt, Found, Out, Patience, Reading};
use crate::connection::Connection;

/// How long a consumer rests after failing for a cause that will still be there at its next call.
const REST: Duration = Duration::from_millis(500);

/// What MQ is given in place of a consumer's own handle, buffer length and options.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub hobj: Hobj,
    pub room: i32,
    pub query: Query,
    pub is_bell: bool,
}

impl Reading<'_> {
    /// Checks a consumer that the application is registering, and finds it its seat.
    pub fn seat_anew(&mut self, limit: i32) -> Result<Seat, Reason> {
        self.begin(Getter::Consumer)?;
        self.admit()?;
        self.note_attempt();
        if !self.passes_some_over() {
            if self.ask.browses() {
                self.return_cursor();
            }
            return Ok(self.seat(limit));
        }
        // A locked message would never ring, and MQ will not see the consumer's own options.
        let held = self.unlock();
        let once = self.ask.once();
        let checked =
            Reading { ask: &once, site: self.site, reader: self.reader, ..*self }.find_nothing();
        match checked {
            Err(mq::MQRC_MATCH_OPTIONS_ERROR) if self.ask.browses() => {}
            Err(_) => self.lock_again(held),
            Ok(()) => self.reader.cursor.lifted = held.or(self.reader.cursor.lifted.take()),
        }
        checked.map(|()| self.seat(limit))
    }

    /// The seat that a consumer with this MaxMsgLength should have now.
    pub fn seat(&self, limit: i32) -> Seat {
        let wait = self.ask.gmo.Options & mq::MQGMO_WAIT;
        let mut query = self.query(0).with(wait);
        query.gmo.WaitInterval = self.ask.gmo.WaitInterval;
        if self.passes_some_over() {
            let rings = mq::MQGMO_BROWSE_FIRST
                | mq::MQGMO_UNMARKED_BROWSE_MSG
                | mq::MQGMO_ACCEPT_TRUNCATED_MSG
                | mq::MQGMO_NO_PROPERTIES;
            let kept = wait | self.ask.gmo.Options & mq::MQGMO_FAIL_IF_QUIESCING;
            let gmo = mq::MQGMO { MatchOptions: self.ask.gmo.MatchOptions, ..query.gmo };
            let query = Query { md: self.ask.whole_md(), gmo }.only(rings | kept);
            return Seat { hobj: self.reader.own, room: 0, query, is_bell: true };
        }
        let room = match usize::try_from(limit) {
            _ if !self.may_be_quick() => 0,
            Ok(limit) if !self.ask.has(mq::MQGMO_ACCEPT_TRUNCATED_MSG) => {
                self.sure_room(limit) as i32
            }
            _ => mq::MQCBD_FULL_MSG_LENGTH,
        };
        Seat { hobj: self.hobj, room, query, is_bell: false }
    }

    /// For a bell that is deregistered: puts back the lock that it lifted, unless its own
    /// browsing would have.
    pub fn leave_seat(&mut self, found_too_long: bool) {
        self.reader.cursor.strayed = true;
        let held = self.reader.cursor.lifted.take();
        self.lock_again(held.filter(|_| found_too_long || !self.ask.browses()));
    }
}

impl Connection {
    /// A consumer's next message, which need not be the one that MQ has called it for.
    /// `is_failing` says that its last call failed.
    pub fn read_for_consumer(
        &mut self,
        (hobj, ask): (Hobj, &Ask),
        (offered, is_bell): (&Found<'_>, bool),
        is_failing: bool,
        out: &mut Out<'_>,
    ) -> Result<Answer, Reason> {
        let ask = &ask.once();
        self.reading(hobj, ask)?.reader.cursor.strayed |= is_bell;
        let result = self.read(hobj, ask, out, Patience::None, false);
        let reading = self.reading(hobj, ask)?;
        let (mqi, reader) = (reading.site.mqi, reading.reader);
        let is_segment = offered.md.MsgFlags & mq::MQMF_SEGMENT != 0;
        match result {
            Ok(Attempt::Answered(answer)) => {
                // A message that was out of turn may be next now.
                if ask.has(ORDERED) || !ask.browses() {
                    reader.unpark(mqi);
                }
                Ok(answer)
            }
            Ok(Attempt::Arm(..)) => Err(mq::MQRC_UNEXPECTED_ERROR),
            Err(mq::MQRC_NO_MSG_AVAILABLE) => {
                // Otherwise the message has been marked, or lost to another reader.
                let stays = is_segment || ask.has(ORDERED) || ask.browses();
                if is_bell && stays {
                    reader.mark(mqi, reading.snapshot, offered.gmo.MsgToken);
                    reader.parked = true;
                } else if !is_bell && (is_segment || reader.stuck_since.is_some()) {
                    // Nothing keeps MQ from offering it again at once.
                    std::thread::sleep(Duration::from_millis(POLL as u64));
                }
                Err(mq::MQRC_NO_MSG_AVAILABLE)
            }
            Err(reason) => {
                if !std::mem::take(&mut reader.got_past) && is_failing {
                    std::thread::sleep(REST);
                }
                Err(reason)
            }
        }
    }
}
