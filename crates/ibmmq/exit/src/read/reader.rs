//! The handle on which the exit looks at an application's messages, and what it has learnt there.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use libmqm_sys as mq;
use mqseal_interceptor::Snapshot;
use mqseal_mqi::{Hobj, Mqi, Reason, Target};

use super::call::{GetCall, Token};
use super::cursor::Cursor;
use crate::connection::{KEPT_BUFFER, Object, QueueManager};
use crate::place::Place;

/// How long a message that could not be quarantined is passed over.
const RETRY: Duration = Duration::from_secs(5);

/// How far short of MAXMSGL a message's first segment is taken to fall, at most.
const SEGMENT_SLACK: usize = 1024;

pub(crate) struct Reader {
    /// The exit's own handle, open for browsing, with the selector that MQ has for the
    /// application's. Its marks are on the messages that this reader has passed over.
    ///
    /// A queue that MQSUB opened may not be opened again, so there it is the application's.
    pub own: Hobj,
    /// `None` until the queue's name is known.
    pub(super) propctl: Option<i32>,
    /// The longest buffer for the quick way, which the start of a longer message will not fit.
    pub(super) longest: usize,
    /// The snapshot under which the marks were made.
    marked_under: Option<u64>,
    /// Since when a marked message has waited for the quarantine queue.
    pub(super) stuck_since: Option<Instant>,
    /// Some marks only keep MQ from calling a trigger again, and may be on wanted messages.
    pub(super) parked: bool,
    /// A message has been delivered, so the keys are likely to be in order.
    pub(super) proven: bool,
    /// The quick way has failed.
    pub(super) careful: bool,
    /// A message has needed a data-conversion exit.
    pub(super) needs_mq: bool,
    /// The last failure was of one message, which is now out of the way.
    pub(super) got_past: bool,
    pub(super) cursor: Cursor,
    /// The GroupId and MsgSeqNumber of each plaintext message that it has had some segments of.
    pub(super) unfinished: BTreeSet<([u8; 24], i32)>,
}

impl Reader {
    pub fn open(
        snapshot: &Snapshot,
        qmgr: &mut QueueManager,
        hobj: Hobj,
        object: &Object,
    ) -> Result<Self, Reason> {
        let (mqi, name) = (qmgr.mqi, &object.target.name);
        let authority = object.options & mq::MQOO_ALTERNATE_USER_AUTHORITY;
        let options = mq::MQOO_BROWSE | mq::MQOO_INQUIRE | mq::MQOO_NO_READ_AHEAD | authority;
        let open = |name: &str| {
            let target = Target { name: name.into(), ..object.target.clone() };
            let mut target = target.selecting(&object.selection.given);
            let own = mqi.open(&mut target, options).inspect_err(|reason| {
                snapshot.log().error(format_args!(
                    "cannot open {name:?} to browse and inquire for {:?} ({reason}): grant +browse +inq",
                    object.principal.reported.user
                ));
            })?;
            Ok::<_, Reason>((own, Place::of(&qmgr.name, name, &target)))
        };
        let own = match (&object.place, object.place.local_queue()) {
            (Place::Subscription { .. }, _) => hobj,
            (_, base) => match (open(name)?, base) {
                // The alias has been pointed elsewhere since the application opened it.
                ((own, place), Some(base)) if place.local_queue() != Some(base) => {
                    mqi.close(own, mq::MQCO_NONE)?;
                    open(base)?.0
                }
                ((own, _), _) => own,
            },
        };
        let of_base = |hobj| {
            let backout = mqi.name(hobj, mq::MQCA_BACKOUT_REQ_Q_NAME)?;
            Ok((backout, mqi.number(hobj, mq::MQIA_MAX_MSG_LENGTH)?))
        };
        let attributes = of_base(own).or_else(|reason| {
            let base = object.place.local_queue().ok_or(reason)?;
            crate::open::inquire(mqi, Target::queue(base), of_base)
        });
        let mut reader = Self::new(own, mqi.number(own, mq::MQIA_PROPERTY_CONTROL).ok());
        if let Ok((backout, longest)) = attributes {
            let longest = usize::try_from(longest).unwrap_or(0).saturating_sub(SEGMENT_SLACK);
            reader.longest = reader.longest.min(longest);
            if !backout.is_empty() {
                qmgr.note_backout_queue(snapshot, backout, &object.place);
            }
        }
        Ok(reader)
    }

    pub(super) fn new(own: Hobj, propctl: Option<i32>) -> Self {
        Self {
            own,
            propctl,
            longest: KEPT_BUFFER,
            marked_under: None,
            stuck_since: None,
            parked: false,
            proven: false,
            careful: false,
            needs_mq: false,
            got_past: false,
            cursor: Cursor::default(),
            unfinished: BTreeSet::new(),
        }
    }

    /// Whether the exit looks on the application's own handle.
    pub(super) fn shares(&self, hobj: Hobj) -> bool {
        self.own == hobj
    }

    pub(super) fn propctl(&self) -> i32 {
        self.propctl.unwrap_or(mq::MQPROP_COMPATIBILITY)
    }

    /// Whether an RFH2 may have to arrive as it was sent, apart from other properties.
    pub(super) fn keeps_rfh2(&self) -> bool {
        self.propctl == Some(mq::MQPROP_V6COMPAT)
    }

    /// Browses the message with this token, and reads none of it.
    pub(super) fn touch(&mut self, mqi: Mqi, token: Token, more: i32) -> Result<(), Reason> {
        self.cursor.strayed = true;
        GetCall::new(mq::MQGMO_BROWSE_FIRST | more).by_token(token).step(mqi, self.own)
    }

    pub(super) fn mark(&mut self, mqi: Mqi, snapshot: &Snapshot, token: Token) {
        self.marked_under.get_or_insert(snapshot.generation());
        let _ = self.touch(mqi, token, mq::MQGMO_MARK_BROWSE_HANDLE);
    }

    /// Clears the marks if the policy has changed, or a stuck message is due another try.
    pub(super) fn expire_marks(&mut self, mqi: Mqi, snapshot: &Snapshot) {
        let outdated = self.marked_under.is_some_and(|marked| marked != snapshot.generation());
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

    pub(super) fn clear_marks(&mut self, mqi: Mqi) {
        (self.stuck_since, self.parked) = (None, false);
        if self.marked_under.take().is_none() {
            return;
        }
        self.cursor.strayed = true;
        let mut position = mq::MQGMO_BROWSE_FIRST;
        while GetCall::new(position | mq::MQGMO_UNMARK_BROWSE_HANDLE).step(mqi, self.own).is_ok() {
            position = mq::MQGMO_BROWSE_NEXT;
        }
    }
}
