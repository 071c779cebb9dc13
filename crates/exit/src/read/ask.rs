//! What an application asks of a get, and what it is given.

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_interceptor::Receipt;
use mqseal_mqformat::properties::Request;
use mqseal_mqformat::{MqProperty, Shape};
use mqseal_mqi::{Reason, Status};
use mqseal_policy::Verb;

use crate::stored::Parts;

pub(super) const BROWSE: i32 =
    mq::MQGMO_BROWSE_FIRST | mq::MQGMO_BROWSE_NEXT | mq::MQGMO_BROWSE_MSG_UNDER_CURSOR;

const PROPERTIES: i32 = mq::MQGMO_PROPERTIES_FORCE_MQRFH2
    | mq::MQGMO_NO_PROPERTIES
    | mq::MQGMO_PROPERTIES_IN_HANDLE
    | mq::MQGMO_PROPERTIES_COMPATIBILITY;

/// The application's descriptor and options, each at the application's version.
#[derive(Clone, Copy)]
pub(crate) struct Ask {
    pub md: MQMD,
    pub gmo: MQGMO,
}

/// A message as MQ returned it to the exit.
#[derive(Clone)]
pub(crate) struct Found<'a> {
    pub md: MQMD,
    pub gmo: MQGMO,
    pub message: Parts<'a>,
}

/// Where a message's data goes.
pub(crate) enum Out<'a> {
    /// The application's buffer.
    Caller(&'a mut [u8]),
    /// A buffer for a callback, which may grow to a limit.
    Own(&'a mut Vec<u8>, usize),
}

/// What the application is given, apart from the data.
pub(crate) struct Answer {
    pub md: MQMD,
    pub gmo: MQGMO,
    pub length: usize,
    pub status: Status,
    pub properties: Vec<MqProperty>,
    pub receipt: Option<Receipt>,
    /// Only MQ can convert it, with a data-conversion exit.
    pub needs_mq: bool,
}

impl Ask {
    pub fn has(&self, options: i32) -> bool {
        self.gmo.Options & options != 0
    }

    pub fn browses(&self) -> bool {
        self.has(BROWSE)
    }

    pub fn verb(&self) -> Verb {
        if self.browses() { Verb::Browse } else { Verb::Get }
    }

    /// The descriptor for a call of the exit's.
    pub fn whole_md(&self) -> MQMD {
        MQMD { Version: 2, ..self.md }
    }

    /// The options for getting the stored message whole, with all of its properties, as it is.
    pub fn for_stored(&self, wait: i32) -> MQGMO {
        let dropped =
            PROPERTIES | mq::MQGMO_ACCEPT_TRUNCATED_MSG | mq::MQGMO_CONVERT | mq::MQGMO_WAIT;
        let added = mq::MQGMO_PROPERTIES_FORCE_MQRFH2 | mq::MQGMO_COMPLETE_MSG;
        MQGMO {
            Version: 4,
            Options: self.gmo.Options & !dropped
                | added
                | if wait > 0 { mq::MQGMO_WAIT } else { 0 },
            WaitInterval: wait,
            MsgHandle: mq::MQHM_NONE,
            ..self.gmo
        }
    }

    /// Whether a message that this get removed is in the application's unit of work.
    pub(super) fn in_unit(&self, md: &MQMD) -> bool {
        self.has(mq::MQGMO_SYNCPOINT)
            || self.has(mq::MQGMO_SYNCPOINT_IF_PERSISTENT) && md.Persistence == mq::MQPER_PERSISTENT
    }

    pub(super) fn request(&self, propctl: i32) -> Request {
        Request {
            options: self.gmo.Options,
            has_handle: self.gmo.MsgHandle != mq::MQHM_NONE,
            propctl,
        }
    }

    /// Fails for the options that MQ will not see.
    pub(super) fn check(&self, propctl: i32) -> Result<(), Reason> {
        if self.has(mq::MQGMO_WAIT) && self.gmo.WaitInterval < mq::MQWI_UNLIMITED {
            return Err(mq::MQRC_WAIT_INTERVAL_ERROR);
        }
        self.request(propctl).check()
    }
}

impl<'a> Found<'a> {
    pub fn new(md: MQMD, gmo: MQGMO, data: &'a [u8]) -> Self {
        Self { md, gmo, message: Parts::new(Shape::of(&md), data) }
    }

    pub fn into_owned(self) -> Found<'static> {
        let Parts { shape, data, attached } = self.message;
        let (data, attached) = (data.into_owned().into(), attached.into_owned().into());
        Found { md: self.md, gmo: self.gmo, message: Parts { shape, data, attached } }
    }
}

impl Out<'_> {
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

    /// Takes back a message that will not be handed over after all.
    pub(super) fn wipe(&mut self, answer: &Answer) {
        self.first(answer.returned()).fill(0);
    }
}

impl Answer {
    /// How many bytes are in the buffer.
    pub fn returned(&self) -> usize {
        self.gmo.ReturnedLength as usize
    }

    /// Whether the message stays where it is, because it does not fit.
    pub fn is_too_long(&self) -> bool {
        self.status.reason == mq::MQRC_TRUNCATED_MSG_FAILED
    }
}
