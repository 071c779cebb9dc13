//! An envelope that the queue manager has stored in segments.

use libmqm_sys::{self as mq, MQMD};
use mqseal_mqformat::Chain;
use mqseal_mqi::{Hobj, Reason};

use super::query::{Query, syncpoint};
use super::{Found, Reading};

const SEGMENT: i32 = mq::MQMF_SEGMENT | mq::MQMF_LAST_SEGMENT;

impl Reading<'_> {
    /// Whether this is a segment that the reader is to get only with the others. Plaintext that
    /// the rule allows comes as MQ gives it.
    pub(super) fn is_piece(&self, found: &Found<'_>) -> bool {
        let message = &found.message;
        let may_start_envelope = || {
            let has_cut_header = Chain::new(message.shape, &message.data).payload().malformed;
            found.md.Offset == 0 && (message.looks_sealed() || has_cut_header.is_some())
        };
        found.md.MsgFlags & SEGMENT != 0
            && !found.joined
            && (self.ask.has(mq::MQGMO_COMPLETE_MSG)
                || !self.takes_plaintext()
                || may_start_envelope())
    }

    /// The whole message, of which MQ has removed or browsed the first segment. If some of the
    /// rest cannot be had, this is what was removed, and is still a piece.
    pub(super) fn gather(&mut self, first: &Found<'_>) -> Found<'static> {
        let mut whole = first.clone().into_owned();
        if self.ask.browses() {
            let mut buffer = Vec::new();
            let found = self.peek(&mut buffer, self.look_at(first.gmo.MsgToken));
            return found.map_or(whole, Found::into_owned);
        }
        // A selector would pass over the later segments, which have no properties.
        let (mqi, mut target) = (self.site.mqi, self.target.clone().selecting(""));
        let selects = !self.selection.given.is_empty() && !self.reader.shares(self.hobj);
        let other = selects.then(|| mqi.open(&mut target, mq::MQOO_INPUT_SHARED).ok()).flatten();
        if self.remove_rest(other.unwrap_or(self.hobj), &mut whole).is_ok() {
            whole.md.MsgFlags &= !SEGMENT;
            (whole.md.OriginalLength, whole.joined) = (mq::MQOL_UNDEFINED, true);
            whole.gmo.SegmentStatus = mq::MQSS_NOT_A_SEGMENT as _;
        }
        other.map(|other| mqi.close(other, mq::MQCO_NONE));
        whole
    }

    fn remove_rest(&self, hobj: Hobj, whole: &mut Found<'_>) -> Result<(), Reason> {
        let (mut last, mut buffer) = (whole.md, Vec::new());
        let mut next = Query::new(syncpoint(self.ask.in_unit(&last)) | mq::MQGMO_NO_PROPERTIES);
        next.gmo.MatchOptions =
            mq::MQMO_MATCH_GROUP_ID | mq::MQMO_MATCH_MSG_SEQ_NUMBER | mq::MQMO_MATCH_OFFSET;
        while last.MsgFlags & mq::MQMF_LAST_SEGMENT == 0 {
            next.md = MQMD {
                Version: 2,
                Offset: last.Offset.saturating_add(last.OriginalLength),
                ..last
            };
            let (made, length) = next.fetch(self.site.mqi, hobj, &mut buffer)?;
            whole.message.data.to_mut().extend_from_slice(&buffer[..length]);
            last = made.md;
        }
        Ok(())
    }
}
