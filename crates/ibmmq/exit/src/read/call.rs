//! The gets that the exit makes, or has MQ make in place of the application's.
//!
//! MQ refuses many pairs of options, so none is added here that the application's own might
//! rule out. MQGMO_COMPLETE_MSG comes only once a message is known to be in segments.

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_mqformat::defaults;
use mqseal_mqformat::options::{BROWSE, MARKS, PROPERTIES, UNDER_CURSOR};
use mqseal_mqi::{Got, Hobj, Mqi, Reason};

use super::{Reading, StoredMessage};

pub(crate) type Token = [u8; 16];

/// Options under which a handle is not offered every message that another one sees.
pub(super) const ORDERED: i32 =
    mq::MQGMO_LOGICAL_ORDER | mq::MQGMO_ALL_MSGS_AVAILABLE | mq::MQGMO_ALL_SEGMENTS_AVAILABLE;

/// A get's descriptor and options, at their latest versions.
#[derive(Clone, Copy)]
pub(crate) struct GetCall {
    pub md: MQMD,
    pub gmo: MQGMO,
}

impl GetCall {
    /// For any message.
    pub fn new(options: i32) -> Self {
        let gmo = MQGMO { Options: options, MatchOptions: mq::MQMO_NONE, ..defaults::GMO };
        Self { md: defaults::MD, gmo }
    }

    pub fn has(&self, options: i32) -> bool {
        self.gmo.Options & options != 0
    }

    pub fn with(mut self, options: i32) -> Self {
        self.gmo.Options |= options;
        self
    }

    pub fn without(mut self, options: i32) -> Self {
        self.gmo.Options &= !options;
        self
    }

    /// The same criteria, under other options.
    pub fn only(self, options: i32) -> Self {
        self.without(!0).with(options)
    }

    pub fn waiting(mut self, wait: i32) -> Self {
        self.gmo.WaitInterval = wait;
        if wait == 0 { self.without(mq::MQGMO_WAIT) } else { self.with(mq::MQGMO_WAIT) }
    }

    pub fn by_token(mut self, token: Token) -> Self {
        (self.gmo.MatchOptions, self.gmo.MsgToken) = (mq::MQMO_MATCH_MSG_TOKEN, token);
        self
    }

    /// For this message: by its token or, as that may be refused in logical order, by its ids.
    pub fn aimed_at(mut self, found: &StoredMessage<'_>) -> Self {
        if !self.has(mq::MQGMO_LOGICAL_ORDER) {
            return self.by_token(found.gmo.MsgToken);
        }
        let MQMD { MsgId, CorrelId, GroupId, MsgSeqNumber, .. } = found.md;
        self.md = MQMD { MsgId, CorrelId, GroupId, MsgSeqNumber, ..self.md };
        self.gmo.MatchOptions |= mq::MQMO_MATCH_MSG_ID
            | mq::MQMO_MATCH_CORREL_ID
            | mq::MQMO_MATCH_GROUP_ID
            | mq::MQMO_MATCH_MSG_SEQ_NUMBER;
        self
    }

    /// For a message that is not there.
    pub fn in_vain(mut self) -> Self {
        self.md.MsgId = *b"mqseal: no such message.";
        self.gmo.MatchOptions |= mq::MQMO_MATCH_MSG_ID;
        self
    }

    /// MQGET. The outputs replace the inputs.
    pub fn make(&mut self, mqi: Mqi, hobj: Hobj, buffer: &mut [u8]) -> Got {
        mqi.get(hobj, &mut self.md, &mut self.gmo, buffer)
    }

    /// A get or browse that takes effect, and returns no data.
    pub fn step(self, mqi: Mqi, hobj: Hobj) -> Result<(), Reason> {
        self.with(mq::MQGMO_ACCEPT_TRUNCATED_MSG).make(mqi, hobj, &mut []).status.check()
    }

    /// Gets or browses all of a message, into a buffer that grows to fit.
    pub fn fetch(
        self,
        mqi: Mqi,
        hobj: Hobj,
        buffer: &mut Vec<u8>,
    ) -> Result<(Self, usize), Reason> {
        loop {
            let mut made = self;
            let got = made.make(mqi, hobj, buffer);
            got.status.check()?;
            if got.length <= buffer.len() {
                return Ok((made, got.length));
            }
            *buffer = vec![0; got.length];
        }
    }
}

impl Reading<'_> {
    /// The application's get, for the stored message as it is, with all of its properties.
    pub fn call(&self, wait: i32) -> GetCall {
        let gmo = MQGMO { Version: 4, MsgHandle: mq::MQHM_NONE, ..self.request.gmo };
        let mut call = GetCall { md: self.request.whole_md(), gmo }
            .without(PROPERTIES | mq::MQGMO_ACCEPT_TRUNCATED_MSG | mq::MQGMO_CONVERT)
            .with(mq::MQGMO_PROPERTIES_FORCE_MQRFH2)
            .waiting(wait);
        // On a shared handle the marks are the exit's, and its own browsing sets the order.
        if self.reader.shares(self.hobj) && call.has(BROWSE) {
            let marks = mq::MQGMO_MARK_BROWSE_HANDLE | mq::MQGMO_UNMARK_BROWSE_HANDLE;
            call = call.without(marks | mq::MQGMO_UNMARKED_BROWSE_MSG | mq::MQGMO_LOGICAL_ORDER);
        }
        // An envelope's later segments are read with its first.
        let chooses = gmo.MatchOptions & mq::MQMO_MATCH_OFFSET != 0;
        if !(self.takes_later_segments() || chooses || call.has(mq::MQGMO_LOGICAL_ORDER)) {
            call.gmo.MatchOptions |= mq::MQMO_MATCH_OFFSET;
            call.md.Offset = 0;
        }
        call
    }

    /// The same, for a message that the application's handle has been seen to offer.
    pub(super) fn taking(&self, found: &StoredMessage<'_>) -> GetCall {
        let mut call = self.call(0);
        if self.reader.shares(self.hobj) {
            let browse = if call.has(BROWSE) { mq::MQGMO_BROWSE_FIRST } else { 0 };
            call = call.without(BROWSE | UNDER_CURSOR).with(browse);
        }
        if !call.has(UNDER_CURSOR) {
            // MQ follows a group through any get, but every browse must agree on the order.
            let kept = if call.has(BROWSE) { mq::MQGMO_LOGICAL_ORDER } else { 0 };
            call = call.without(ORDERED & !kept).aimed_at(found);
        }
        if !found.joined || call.has(MARKS | mq::MQGMO_UNMARKED_BROWSE_MSG) {
            return call;
        }
        if call.has(mq::MQGMO_SYNCPOINT_IF_PERSISTENT) {
            let in_unit = self.request.in_unit(&found.md);
            call = call.without(mq::MQGMO_SYNCPOINT_IF_PERSISTENT).with(syncpoint(in_unit));
        }
        call.with(mq::MQGMO_COMPLETE_MSG)
    }
}

pub(super) fn syncpoint(in_unit: bool) -> i32 {
    if in_unit { mq::MQGMO_SYNCPOINT } else { mq::MQGMO_NO_SYNCPOINT }
}
