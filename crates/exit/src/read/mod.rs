//! Gets and browses on a handle that the exit guards.
//!
//! A message is read in one of two ways. The *careful* way looks at it on a handle of the
//! exit's own, decides, and only then removes it by its token. The *quick* way lets the
//! application's call remove it into a buffer that its plaintext is sure to fit. A handle starts
//! careful, and stays so whenever a message might have to be left on the queue.

mod ask;
mod bell;
mod decide;
mod fit;
mod reader;
mod removed;
mod seek;

use std::time::{Duration, Instant};

use libmqm_sys as mq;
use mqseal_interceptor::{Call, View};
use mqseal_mqi::{Hobj, Reason};

pub(crate) use ask::{Answer, Ask, Found, Out};
pub(crate) use reader::{Reader, by_token};
pub(crate) use seek::Attempt;

use crate::connection::{Connection, KEPT_BUFFER, Site};
use crate::cover::{Cover, Place};
use crate::identity::Who;
use crate::selection::Selection;

/// The longest wait between two looks at the policy, in milliseconds.
const SLICE: i32 = 2000;

/// One attempt at a get or browse.
pub(crate) struct Reading<'a> {
    view: &'a View,
    pub site: &'a mut Site,
    pub reader: &'a mut Reader,
    hobj: Hobj,
    who: &'a Who,
    place: &'a Place,
    cover: &'a Cover,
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
        let (view, site, object) = self.object(hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        let reader = match object.reader.take() {
            Some(reader) => reader,
            None => Reader::open(view, site, object)?,
        };
        let (reader, who, place) = (object.reader.insert(reader), &object.who, &object.place);
        let (cover, selection) = (&object.cover, &object.selection);
        Ok(Reading { view, site, reader, hobj, who, place, cover, selection, ask })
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
    fn call(&self) -> Call<'a> {
        self.cover.call(self.who.caller(), self.ask.verb())
    }

    /// Fails for what is known before any message is looked at.
    pub fn admit(&mut self) -> Result<(), Reason> {
        let (view, call) = (self.view, self.call());
        self.ask.check(self.reader.propctl)?;
        let admitted = view.permits(&call).and_then(|()| match call.rule {
            Some(rule) => self.selection.check(rule).and_then(|()| view.ready()),
            None => Ok(()),
        });
        admitted.map_err(|refusal| crate::refuse(view, &call, refusal))?;
        crate::quarantine::drain(view, self.site, call.caller);
        Ok(())
    }

    /// Whether some messages are passed over.
    fn is_selective(&self) -> bool {
        self.selection.filters()
            || self.cover.by_topic
            || self.reader.stuck_since.is_some()
            || self.view.is_bounded(&self.who.caller().identity)
    }

    /// The size of the buffer for the quick way, if that way is open.
    pub fn quick_room(&self, room: usize) -> Option<usize> {
        let special = ask::BROWSE | mq::MQGMO_MSG_UNDER_CURSOR;
        let open = self.reader.is_trusted()
            && !self.ask.has(special)
            && !self.reader.keeps_rfh2()
            && !self.is_selective();
        // An envelope's overhead leaves room for an MQMDE. Plaintext has none.
        let may_grow = self.ask.md.Version == 1
            && self.cover.rule.as_ref().is_none_or(|rule| rule.plaintext_allowed);
        let room = room.checked_sub(if may_grow { mq::MQMDE_LENGTH_2 } else { 0 })?;
        (open && room > 0).then_some(room.min(KEPT_BUFFER))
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
