//! What an application asks of a get, and what it is given.

use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_mqformat::options::{self, BROWSE, Getter};
use mqseal_mqformat::properties::Request;
use mqseal_mqformat::{MqProperty, defaults};
use mqseal_mqi::{Mqi, Reason, Status};
use mqseal_policy::Verb;

/// The application's descriptor and options, each at the application's version.
#[derive(Clone, Copy)]
pub(crate) struct GetRequest {
    pub md: MQMD,
    pub gmo: MQGMO,
    /// If not, `md` is from the message handle, which is where the descriptor is wanted.
    pub has_md: bool,
}

/// Where a message's data goes.
pub(crate) enum Buffer<'a> {
    /// The application's buffer.
    Caller(&'a mut [u8]),
    /// A buffer for a callback, which may grow to a limit.
    Own(&'a mut Vec<u8>, usize),
}

/// What the application is given, apart from the data.
pub(crate) struct GetResult {
    pub md: MQMD,
    pub gmo: MQGMO,
    pub length: usize,
    pub status: Status,
    pub properties: Vec<MqProperty>,
    /// Only MQ can convert it, with a data-conversion exit.
    pub needs_mq: bool,
}

impl GetRequest {
    pub fn new(md: Option<MQMD>, gmo: MQGMO) -> Self {
        Self { md: md.unwrap_or(defaults::MD), gmo, has_md: md.is_some() }
    }

    /// For an MQGET that has no MQMD, takes the input fields from its message handle.
    pub fn with_input_from_handle(mut self, mqi: Mqi) -> Result<Self, Reason> {
        if !self.has_md {
            let pmo = MQPMO { NewMsgHandle: self.gmo.MsgHandle, ..defaults::PMO };
            self.md = mqi.composed_descriptor(&pmo)?;
        }
        Ok(self)
    }

    pub fn has(&self, options: i32) -> bool {
        self.gmo.Options & options != 0
    }

    pub fn browses(&self) -> bool {
        self.has(BROWSE)
    }

    /// One turn of a consumer, which may ask to browse the first message and then the next.
    pub fn once(mut self) -> Self {
        if self.has(mq::MQGMO_BROWSE_FIRST) {
            self.gmo.Options &= !mq::MQGMO_BROWSE_NEXT;
        }
        self
    }

    pub fn verb(&self) -> Verb {
        if self.browses() { Verb::Browse } else { Verb::Get }
    }

    /// The descriptor for a call of the exit's.
    pub fn whole_md(&self) -> MQMD {
        MQMD { Version: 2, ..self.md }
    }

    /// Whether a message that this get removed is in the application's unit of work.
    pub(super) fn in_unit(&self, md: &MQMD) -> bool {
        self.has(mq::MQGMO_SYNCPOINT)
            || self.has(mq::MQGMO_SYNCPOINT_IF_PERSISTENT) && md.Persistence == mq::MQPER_PERSISTENT
    }

    pub(super) fn properties(&self, propctl: i32) -> Request {
        Request {
            options: self.gmo.Options,
            has_handle: self.gmo.MsgHandle != mq::MQHM_NONE,
            propctl,
        }
    }

    /// Fails as MQ would, which will see other versions and options than the application's.
    pub(super) fn check(&self, propctl: i32, by: Getter) -> Result<(), Reason> {
        let request = self.properties(propctl);
        options::check_get(&self.gmo, self.has_md.then_some(self.md.Version), by)?;
        match self.has_md || by == Getter::Consumer && !request.has_handle {
            true => request.check(),
            false => request.check_without_descriptor(),
        }
    }
}

impl Buffer<'_> {
    pub fn room(&self) -> usize {
        match self {
            Self::Caller(buffer) => buffer.len(),
            Self::Own(_, limit) => *limit,
        }
    }

    /// The first `length` bytes, which must not exceed the room.
    pub fn first(&mut self, length: usize) -> &mut [u8] {
        match self {
            Self::Caller(buffer) => &mut buffer[..length],
            Self::Own(buffer, _) => {
                buffer.resize(length, 0);
                buffer
            }
        }
    }
}

impl GetResult {
    /// How many bytes are in the buffer.
    pub fn returned(&self) -> usize {
        self.gmo.ReturnedLength as usize
    }

    /// Passes on what MQ said of the get that took the message.
    pub fn note_get(&mut self, status: Status, gmo: &MQGMO) {
        use mq::{MQRC_INCOMPLETE_GROUP, MQRC_INCOMPLETE_MSG, MQRC_INCONSISTENT_UOW};
        self.gmo.MsgToken = gmo.MsgToken;
        let is_about_a_group = matches!(
            status.reason,
            MQRC_INCOMPLETE_GROUP | MQRC_INCOMPLETE_MSG | MQRC_INCONSISTENT_UOW
        );
        if is_about_a_group && self.status.reason != mq::MQRC_TRUNCATED_MSG_ACCEPTED {
            self.status = status;
        }
    }

    /// Whether the message stays where it is, because it does not fit.
    pub fn is_too_long(&self) -> bool {
        self.status.reason == mq::MQRC_TRUNCATED_MSG_FAILED
    }
}
