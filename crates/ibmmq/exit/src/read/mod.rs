//! Gets and browses on a handle that the exit guards.
//!
//! A message is read in one of two ways. The *careful* way looks at it on a handle of the
//! exit's own, decides, and only then removes it by its token. The *quick* way lets the
//! application's call remove it into a buffer that its plaintext is sure to fit. A handle starts
//! careful, and stays so whenever a message might have to be left on the queue.

mod ask;
mod cursor;
mod decide;
mod fit;
mod query;
mod reader;
mod removed;
mod seat;
mod seek;
mod segments;
mod take;

use std::time::{Duration, Instant};

use libmqm_sys as mq;
use mqseal_interceptor::{Call, Snapshot};
use mqseal_mqformat::options::{BROWSE, Getter, UNDER_CURSOR};
use mqseal_mqi::{Hobj, Reason, Target};

pub(crate) use ask::{Answer, Ask, Found, Out};
pub(crate) use query::Query;
pub(crate) use reader::Reader;
pub(crate) use seat::Seat;
pub(crate) use seek::Attempt;

use crate::connection::{Connection, Object, Site};
use crate::cover::{Cover, Place};
use crate::identity::Who;
use crate::selection::Selection;

/// The longest wait between two looks at the policy, in milliseconds.
const SLICE: i32 = 2000;

/// One attempt at a get or browse.
pub(crate) struct Reading<'a> {
    snapshot: &'a Snapshot,
    pub site: &'a mut Site,
    pub reader: &'a mut Reader,
    hobj: Hobj,
    who: &'a Who,
    place: &'a Place,
    target: &'a Target,
    cover: &'a Cover,
    hides_some: bool,
    selection: &'a Selection,
    pub ask: &'a Ask,
}

/// When a waiting get gives up.
#[derive(Clone, Copy)]
pub(crate) enum Patience {
    None,
    Until(Instant),
    Unlimited,
}

impl Connection {
    /// Everything that a get on a handle needs.
    pub fn reading<'a>(&'a mut self, hobj: Hobj, ask: &'a Ask) -> Result<Reading<'a>, Reason> {
        let (snapshot, site, object) = self.object(hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        let reader = match object.reader.take() {
            Some(reader) => reader,
            None => Reader::open(snapshot, site, hobj, object)?,
        };
        Ok(Reading::new(snapshot, site, (hobj, object), Ok(reader), ask))
    }

    /// Reads the careful way, for as long as the application waits. With `may_arm` the answer
    /// may be that the application's own call should fetch the message.
    pub fn read(
        &mut self,
        hobj: Hobj,
        ask: &Ask,
        out: &mut Out<'_>,
        patience: Patience,
        may_arm: bool,
    ) -> Result<Attempt, Reason> {
        loop {
            let mut reading = self.reading(hobj, ask)?;
            reading.admit()?;
            match reading.attempt(out, patience.slice(), may_arm) {
                Err(mq::MQRC_NO_MSG_AVAILABLE) if patience.slice() > 0 => self.refresh(),
                result => return result,
            };
        }
    }
}

impl<'a> Reading<'a> {
    /// With the reader that the handle is to keep, or else a stand-in.
    fn new(
        snapshot: &'a Snapshot,
        site: &'a mut Site,
        (hobj, object): (Hobj, &'a mut Object),
        reader: Result<Reader, &'a mut Reader>,
        ask: &'a Ask,
    ) -> Self {
        let reader = reader.map_or_else(|stand_in| stand_in, |it| object.reader.insert(it));
        let (who, place, target) = (&object.who, &object.place, &object.target);
        let (cover, hides_some, selection) = (&object.cover, object.hides_some, &object.selection);
        Self { snapshot, site, reader, hobj, who, place, target, cover, hides_some, selection, ask }
    }

    fn call(&self) -> Call<'a> {
        self.cover.call(self.who.caller(), self.ask.verb())
    }

    /// Starts an MQGET or an MQCB, and fails for what is wrong with its parameters.
    pub fn begin(&mut self, by: Getter) -> Result<(), Reason> {
        let (mqi, reader) = (self.site.mqi, &mut *self.reader);
        self.ask.check(reader.propctl(), by)?;
        if self.ask.gmo.MsgHandle != mq::MQHM_NONE {
            // A bad handle must fail the get before a message is removed.
            mqi.properties(self.ask.gmo.MsgHandle)?;
        }
        reader.unpark(mqi);
        Ok(())
    }

    /// For an unlock, which MQ then makes as the application asked.
    pub fn forget_lock(&mut self) {
        self.return_cursor();
        self.reader.cursor.locked = None;
    }

    /// Fails for what is known before any message is looked at.
    pub fn admit(&mut self) -> Result<(), Reason> {
        let (snapshot, call) = (self.snapshot, self.call());
        let admitted = snapshot.permits(&call).and_then(|()| match call.rule {
            Some(rule) => self.selection.check(rule).and_then(|()| snapshot.ready()),
            None => Ok(()),
        });
        admitted.map_err(|refusal| crate::refuse(snapshot, &call, refusal))?;
        crate::quarantine::drain(snapshot, self.site, call.caller);
        Ok(())
    }

    /// Whether MQ would offer messages that the selector, the policy or a mark rules out.
    fn passes_some_over(&self) -> bool {
        self.selection.filters()
            || self.hides_some
            || self.reader.shares(self.hobj) && self.ask.has(mq::MQGMO_UNMARKED_BROWSE_MSG)
            || self.snapshot.is_bounded(&self.who.caller().identity)
    }

    /// Whether the next message on the application's handle may not be the one to deliver.
    fn is_selective(&self) -> bool {
        self.passes_some_over() || self.reader.stuck_since.is_some()
    }

    fn takes_plaintext(&self) -> bool {
        self.cover.rule.as_ref().is_none_or(|rule| rule.plaintext_allowed)
    }

    fn may_be_quick(&self) -> bool {
        !(self.reader.careful
            || self.reader.keeps_rfh2()
            || self.ask.has(UNDER_CURSOR)
            || self.is_selective())
    }

    /// The longest stored message whose plaintext is sure to fit `room` bytes.
    fn sure_room(&self, room: usize) -> usize {
        // An envelope's overhead leaves room for an MQMDE. Plaintext has none.
        let may_grow = self.ask.md.Version == 1 && self.takes_plaintext();
        room.saturating_sub(if may_grow { mq::MQMDE_LENGTH_2 } else { 0 }).min(self.reader.longest)
    }

    /// The size of an MQGET's buffer for the quick way, if that way is open.
    pub fn quick_room(&self, room: usize) -> Option<usize> {
        let open = self.reader.proven && !self.reader.needs_mq && !self.ask.has(BROWSE);
        Some(self.sure_room(room)).filter(|&room| room > 0 && open && self.may_be_quick())
    }
}

impl Patience {
    pub fn of(ask: &Ask) -> Self {
        match u64::try_from(ask.gmo.WaitInterval) {
            _ if !ask.has(mq::MQGMO_WAIT) => Self::None,
            Ok(wait) => Self::Until(Instant::now() + Duration::from_millis(wait)),
            Err(_) => Self::Unlimited,
        }
    }

    /// How many milliseconds to wait now.
    pub fn slice(self) -> i32 {
        match self {
            Self::None => 0,
            Self::Unlimited => SLICE,
            Self::Until(end) => {
                let left = end.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
                left.min(SLICE as u128) as i32
            }
        }
    }
}
