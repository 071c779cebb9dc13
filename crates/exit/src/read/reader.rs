//! The exit's own handle on a queue that an application reads.

use std::time::{Duration, Instant};

use libmqm_sys::{self as mq, MQGMO};
use mqseal_interceptor::View;
use mqseal_mqformat::defaults;
use mqseal_mqi::{Hobj, Mqi, Reason, Target};

use super::{Ask, Found};
use crate::connection::{Object, Site};
use crate::cover::Place;

/// How long a message that could not be quarantined is passed over.
const RETRY: Duration = Duration::from_secs(5);

pub(crate) type Token = [u8; 16];

pub(crate) struct Reader {
    /// Open for browsing, with the selector that MQ has for the application's handle. Its marks
    /// are on the messages that this reader has passed over.
    pub own: Hobj,
    pub(super) propctl: i32,
    /// The view under which the marks were made.
    marked_under: Option<u64>,
    /// Since when a marked message has waited for the quarantine queue.
    pub(super) stuck_since: Option<Instant>,
    /// Some marks only keep a callback from being rung, and may be on wanted messages.
    pub(super) parked: bool,
    /// A message has been delivered, so the keys are likely to be in order.
    pub(super) proven: bool,
    /// The quick way has failed, or cannot serve this queue's messages.
    pub(super) careful: bool,
    /// The last failure was of one message, which is now out of the way.
    pub(super) got_past: bool,
    /// The message under the application's cursor.
    pub(super) browsed: Option<Token>,
    /// The message that the application has locked, which no other handle can see.
    pub(super) locked: Option<Found<'static>>,
}

impl Reader {
    pub fn open(view: &View, site: &mut Site, object: &Object) -> Result<Self, Reason> {
        let (mqi, name) = (site.mqi, &object.target.name);
        let managed = matches!(object.place, Place::Subscription { .. });
        let mut target =
            object.target.clone().selecting(if managed { "" } else { &object.selection.given });
        let authority = object.options & mq::MQOO_ALTERNATE_USER_AUTHORITY;
        let options = mq::MQOO_BROWSE | mq::MQOO_INQUIRE | mq::MQOO_NO_READ_AHEAD | authority;
        let own = mqi.open(&mut target, options).inspect_err(|reason| {
            view.log().error(format_args!(
                "cannot open {name:?} to browse and inquire for {:?} ({reason}): grant +browse +inq",
                object.who.claim.user
            ));
        })?;
        let backout = |hobj| mqi.name(hobj, mq::MQCA_BACKOUT_REQ_Q_NAME);
        let base = object.place.local_queue().unwrap_or(name);
        let queue =
            backout(own).or_else(|_| crate::open::inquire(mqi, Target::queue(base), backout));
        if let Some(queue) = queue.ok().filter(|queue| !queue.is_empty()) {
            site.note_backout_queue(view, queue, &object.place);
        }
        let propctl = mqi.number(own, mq::MQIA_PROPERTY_CONTROL);
        Ok(Self::new(own, propctl.unwrap_or(mq::MQPROP_COMPATIBILITY)))
    }

    pub(super) fn new(own: Hobj, propctl: i32) -> Self {
        Self {
            own,
            propctl,
            marked_under: None,
            stuck_since: None,
            parked: false,
            proven: false,
            careful: false,
            got_past: false,
            browsed: None,
            locked: None,
        }
    }

    pub(super) fn is_trusted(&self) -> bool {
        self.proven && !self.careful
    }

    /// Whether an RFH2 may have to arrive as it was sent, apart from other properties.
    pub(super) fn keeps_rfh2(&self) -> bool {
        self.propctl == mq::MQPROP_V6COMPAT
    }

    /// For an unlock, which MQ then makes as the application asked.
    pub fn forget_lock(&mut self, ask: &Ask) -> Result<(), Reason> {
        ask.check(self.propctl).map(|()| self.locked = None)
    }

    /// Browses the message with this token, and reads none of it.
    pub(super) fn touch(&self, mqi: Mqi, token: Token, more: i32) -> Result<(), Reason> {
        let browse = options(more | mq::MQGMO_BROWSE_FIRST | mq::MQGMO_COMPLETE_MSG);
        step(mqi, self.own, &mut by_token(browse, token))
    }

    pub fn mark(&mut self, mqi: Mqi, view: &View, token: Token) {
        self.marked_under.get_or_insert(view.generation());
        let _ = self.touch(mqi, token, mq::MQGMO_MARK_BROWSE_HANDLE);
    }

    /// Clears the marks if the policy has changed, or a stuck message is due another try.
    pub(super) fn expire_marks(&mut self, mqi: Mqi, view: &View) {
        let outdated = self.marked_under.is_some_and(|marked| marked != view.generation());
        if outdated || self.stuck_since.is_some_and(|since| since.elapsed() >= RETRY) {
            self.clear_marks(mqi);
        }
    }

    /// Clears the marks if some were only a callback's.
    pub fn unpark(&mut self, mqi: Mqi) {
        if self.parked {
            self.clear_marks(mqi);
        }
    }

    fn clear_marks(&mut self, mqi: Mqi) {
        (self.marked_under, self.stuck_since, self.parked) = (None, None, false);
        let unmark = mq::MQGMO_UNMARK_BROWSE_HANDLE | mq::MQGMO_COMPLETE_MSG;
        let mut gmo = options(unmark | mq::MQGMO_BROWSE_FIRST);
        while step(mqi, self.own, &mut gmo).is_ok() {
            gmo.Options = unmark | mq::MQGMO_BROWSE_NEXT;
        }
    }
}

/// A get or browse that takes effect and returns no data.
pub(super) fn step(mqi: Mqi, hobj: Hobj, gmo: &mut MQGMO) -> Result<(), Reason> {
    gmo.Options |= mq::MQGMO_ACCEPT_TRUNCATED_MSG;
    mqi.get(hobj, &mut defaults::MD.clone(), gmo, &mut []).status.check()
}

pub(super) fn options(options: i32) -> MQGMO {
    MQGMO { Options: options, MatchOptions: mq::MQMO_NONE, ..defaults::GMO }
}

pub(crate) fn by_token(gmo: MQGMO, token: Token) -> MQGMO {
    MQGMO { MatchOptions: mq::MQMO_MATCH_MSG_TOKEN, MsgToken: token, ..gmo }
}
