//! An envelope that the queue manager has stored in segments.

use libmqm_sys::{self as mq, MQMD};
use mqseal_mqformat::Chain;
use mqseal_mqi::{Hobj, Reason};

use super::call::{GetCall, syncpoint};
use super::{Reading, StoredMessage};

const SEGMENT: i32 = mq::MQMF_SEGMENT | mq::MQMF_LAST_SEGMENT;

/// How many unfinished messages a handle remembers.
const REMEMBERED: usize = 4096;

impl Reading<'_> {
    /// Whether this is a segment that the reader is to get only with the others. Plaintext that
    /// the rule allows comes as MQ gives it.
    pub(super) fn is_piece(&self, found: &StoredMessage<'_>) -> bool {
        let (md, message) = (&found.md, &found.message);
        let may_be_sealed = || match md.Offset {
            0 => {
                message.looks_sealed()
                    || Chain::new(message.shape, &message.data).payload().malformed.is_some()
            }
            // Only its first segment says whether a message is sealed.
            _ => {
                self.resolved.seals()
                    && !self.reader.unfinished.contains(&(md.GroupId, md.MsgSeqNumber))
            }
        };
        md.MsgFlags & SEGMENT != 0
            && !found.joined
            && (self.request.has(mq::MQGMO_COMPLETE_MSG)
                || !self.takes_plaintext()
                || may_be_sealed())
    }

    /// Whether a segment other than a message's first may be delivered alone.
    pub(super) fn takes_later_segments(&self) -> bool {
        self.takes_plaintext() && !(self.resolved.seals() && self.reader.unfinished.is_empty())
    }

    /// Follows a plaintext message that is delivered segment by segment.
    pub(super) fn note_segment(&mut self, found: &StoredMessage<'_>) {
        let (md, unfinished) = (&found.md, &mut self.reader.unfinished);
        if found.joined || md.MsgFlags & SEGMENT == 0 {
        } else if md.MsgFlags & mq::MQMF_LAST_SEGMENT == 0 {
            if unfinished.len() == REMEMBERED {
                unfinished.pop_first();
            }
            unfinished.insert((md.GroupId, md.MsgSeqNumber));
        } else if !self.request.browses() {
            unfinished.remove(&(md.GroupId, md.MsgSeqNumber));
        }
    }

    /// The whole message, of which MQ has removed or browsed the first segment. If some of the
    /// rest cannot be had, this is what was removed, and is still a piece.
    pub(super) fn gather(&mut self, first: &StoredMessage<'_>) -> StoredMessage<'static> {
        let mut whole = first.clone().into_owned();
        if self.request.browses() {
            let mut buffer = Vec::new();
            let found = self.peek(&mut buffer, self.look_at(first.gmo.MsgToken));
            return found.map_or(whole, StoredMessage::into_owned);
        }
        // A selector would pass over the later segments, which have no properties.
        let (mqi, mut target) = (self.qmgr.mqi, self.target.clone().selecting(""));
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

    fn remove_rest(&self, hobj: Hobj, whole: &mut StoredMessage<'_>) -> Result<(), Reason> {
        let (mut last, mut buffer) = (whole.md, Vec::new());
        let mut next =
            GetCall::new(syncpoint(self.request.in_unit(&last)) | mq::MQGMO_NO_PROPERTIES);
        next.gmo.MatchOptions =
            mq::MQMO_MATCH_GROUP_ID | mq::MQMO_MATCH_MSG_SEQ_NUMBER | mq::MQMO_MATCH_OFFSET;
        while last.MsgFlags & mq::MQMF_LAST_SEGMENT == 0 {
            next.md = MQMD {
                Version: 2,
                Offset: last.Offset.saturating_add(last.OriginalLength),
                ..last
            };
            let (made, length) = next.fetch(self.qmgr.mqi, hobj, &mut buffer)?;
            whole.message.data.to_mut().extend_from_slice(&buffer[..length]);
            last = made.md;
        }
        Ok(())
    }
}
