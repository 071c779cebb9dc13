//! An open queue, and the messages on it as they are stored.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::civil::DateTime;
use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_envelope::Header;
use mqseal_exit::stored::{Parts, message_id};
use mqseal_mqformat::{Shape, defaults, field};
use mqseal_mqi::{Hobj, Mqi, Reason, Target};
use sha2::{Digest, Sha256};

use super::manager::failure;
use crate::brokers::{Stored, Waiting};

/// The options for putting a message with its own context.
pub const OUTPUT: i32 = mq::MQOO_OUTPUT | mq::MQOO_SET_ALL_CONTEXT;

const SEGMENT: i32 = mq::MQMF_SEGMENT | mq::MQMF_LAST_SEGMENT;

type Token = [u8; 16];

/// Tells a stored message from the others on its queue, wherever it stands there.
pub type Fingerprint = [u8; 16];

pub struct Queue {
    mqi: Mqi,
    pub hobj: Hobj,
    /// The name that an alias resolved to.
    pub name: String,
    buffer: Vec<u8>,
}

/// A whole message, with its properties in an RFH2.
pub struct Message {
    pub md: MQMD,
    pub data: Vec<u8>,
    token: Token,
}

/// What is remembered of a message on the queue.
pub struct Entry {
    pub id: String,
    pub fingerprint: Fingerprint,
    pub priority: i32,
    pub length: usize,
    /// It may be stored in segments.
    pub may_be_split: bool,
    /// Its own, or those of its segments, of which the first comes first.
    pub tokens: Vec<Token>,
    /// None of its segments is missing.
    pub is_whole: bool,
}

struct Segment {
    token: Token,
    offset: i32,
    /// The next one's offset, unless it is the last.
    next: Option<i32>,
}

impl Queue {
    pub fn open(mqi: Mqi, name: &str, options: i32) -> Result<Self, Reason> {
        Self::open_target(mqi, &mut Target::queue(name), options)
    }

    pub fn open_target(mqi: Mqi, target: &mut Target, options: i32) -> Result<Self, Reason> {
        let hobj = mqi.open(target, options | mq::MQOO_INQUIRE | mq::MQOO_FAIL_IF_QUIESCING)?;
        Ok(Self { mqi, hobj, name: target.resolved.queue.clone(), buffer: vec![0; 1 << 16] })
    }

    pub fn number(&self, attribute: i32) -> anyhow::Result<usize> {
        let number = self.mqi.number(self.hobj, attribute);
        number.map(|it| it as usize).map_err(|reason| failure("MQINQ", &self.name, reason))
    }

    /// Its STREAMQ, which releases before 9.2.3 do not have.
    pub fn streams_to(&self) -> Option<String> {
        self.mqi.name(self.hobj, mq::MQCA_STREAM_QUEUE_NAME).ok().filter(|name| !name.is_empty())
    }

    /// Whether it delivers by priority. If an alias does not say, that is assumed.
    pub fn heeds_priority(&self) -> bool {
        self.mqi.number(self.hobj, mq::MQIA_MSG_DELIVERY_SEQUENCE) != Ok(mq::MQMDS_FIFO)
    }

    /// MQGET of any message that the options match. `None` if there is none.
    pub fn get(&mut self, asked: MQGMO) -> anyhow::Result<Option<Message>> {
        loop {
            let (mut md, mut gmo) = (MQMD { Version: 2, ..defaults::MD }, asked);
            gmo.Options |= mq::MQGMO_PROPERTIES_FORCE_MQRFH2 | mq::MQGMO_FAIL_IF_QUIESCING;
            let got = self.mqi.get(self.hobj, &mut md, &mut gmo, &mut self.buffer);
            let is_empty = || self.mqi.number(self.hobj, mq::MQIA_CURRENT_Q_DEPTH) == Ok(0);
            match got.status.reason {
                mq::MQRC_TRUNCATED_MSG_FAILED => self.buffer = vec![0; got.length + 4096],
                mq::MQRC_NO_MSG_AVAILABLE | mq::MQRC_Q_DELETED => return Ok(None),
                mq::MQRC_GET_INHIBITED if is_empty() => return Ok(None),
                _ => {
                    got.status.check().map_err(|reason| failure("MQGET", &self.name, reason))?;
                    let data = self.buffer[..got.length].to_vec();
                    return Ok(Some(Message { md, data, token: gmo.MsgToken }));
                }
            }
        }
    }

    /// Shows each message once, however many segments it has, and lists them in the queue's order.
    pub fn survey(&mut self, each: &mut dyn FnMut(&Message)) -> anyhow::Result<Vec<Entry>> {
        let (mut entries, mut step) = (Vec::<Entry>::new(), mq::MQGMO_BROWSE_FIRST);
        // For each message in segments: its place, its earliest segment so far, and all of them.
        let mut split = HashMap::<_, (usize, Message, Vec<Segment>)>::new();
        while let Some(message) = self.get(MQGMO { Options: step, ..defaults::GMO })? {
            step = mq::MQGMO_BROWSE_NEXT;
            let (key, segment) = ((message.md.GroupId, message.md.MsgSeqNumber), message.segment());
            if message.md.MsgFlags & SEGMENT == 0 {
                each(&message);
                entries.push(message.entry());
            } else if let Some((_, first, segments)) = split.get_mut(&key) {
                segments.push(segment);
                if message.md.Offset < first.md.Offset {
                    *first = message;
                }
            } else {
                entries.push(message.entry());
                split.insert(key, (entries.len() - 1, message, vec![segment]));
            }
        }
        for (at, first, mut segments) in split.into_values() {
            segments.sort_by_key(|segment| segment.offset);
            // Of two messages with one GroupId, nothing says which segment is whose.
            let is_one = segments.windows(2).all(|two| two[0].next == Some(two[1].offset));
            let whole = if is_one { self.read(&first.entry())? } else { None };
            let message = whole.as_ref().unwrap_or(&first);
            each(message);
            let tokens = segments.iter().map(|segment| segment.token).collect();
            entries[at] =
                Entry { tokens, is_whole: whole.is_some(), may_be_split: true, ..message.entry() };
        }
        Ok(entries)
    }

    /// Browses a message again. `None` if it has gone.
    pub fn read(&mut self, entry: &Entry) -> anyhow::Result<Option<Message>> {
        let whole = if entry.may_be_split { mq::MQGMO_COMPLETE_MSG } else { 0 };
        self.get(by_token(entry.tokens[0], mq::MQGMO_BROWSE_FIRST | whole))
    }

    /// Removes a message in the unit of work. `false` if it has gone, as when it has expired.
    pub fn remove(&self, entry: &Entry) -> anyhow::Result<bool> {
        let options =
            mq::MQGMO_SYNCPOINT | mq::MQGMO_ACCEPT_TRUNCATED_MSG | mq::MQGMO_NO_PROPERTIES;
        for (index, &token) in entry.tokens.iter().enumerate() {
            let (mut md, mut gmo) = (MQMD { Version: 2, ..defaults::MD }, by_token(token, options));
            match self.mqi.get(self.hobj, &mut md, &mut gmo, &mut []).status.check() {
                Err(mq::MQRC_NO_MSG_AVAILABLE) if index == 0 => return Ok(false),
                // A later segment has expired since the message was read.
                Err(mq::MQRC_NO_MSG_AVAILABLE) | Ok(()) => {}
                Err(reason) => return Err(failure("MQGET", &self.name, reason)),
            }
        }
        Ok(true)
    }

    /// Puts a message in the unit of work, with its own ids and context. It has arrived once, so it
    /// no longer asks for a report of that.
    pub fn put(&self, message: &Message) -> anyhow::Result<()> {
        let report = message.md.Report & !mq::MQRO_COA_WITH_FULL_DATA;
        let mut md = MQMD { Report: report, ..message.md };
        // At version 2, MQ takes a malformed RFH2 as it did from an old program.
        let options = mq::MQPMO_SYNCPOINT | mq::MQPMO_SET_ALL_CONTEXT;
        let mut pmo = MQPMO { Version: 2, Options: options, ..defaults::PMO };
        let status = self.mqi.put(self.hobj, &mut md, &mut pmo, &message.data);
        status.check().map_err(|reason| failure("MQPUT", &self.name, reason))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let _ = self.mqi.close(self.hobj, mq::MQCO_NONE);
    }
}

impl Message {
    pub fn id(&self) -> String {
        message_id(&self.md)
    }

    pub fn parts(&self) -> Parts<'_> {
        Parts::new(Shape::of(&self.md), &self.data)
    }

    /// What follows its headers.
    pub fn body(&self) -> &[u8] {
        &self.data[self.data.len() - self.parts().payload().len()..]
    }

    pub fn stored(&self) -> Stored {
        match Header::parse(self.body()) {
            Ok(header) => Stored::Sealed(header.key),
            Err(_) if self.parts().looks_sealed() => Stored::Unreadable,
            Err(_) => Stored::Clear,
        }
    }

    pub fn waiting(&self) -> Waiting {
        let quarantined = super::quarantine::record(self);
        Waiting { stored: self.stored(), source: None, quarantined }
    }

    pub fn put_time(&self) -> Option<Timestamp> {
        time(&field::text(&self.md.PutDate), &field::text(&self.md.PutTime))
    }

    /// It is kept in a file, so no plaintext goes into it.
    pub fn fingerprint(&self) -> Fingerprint {
        let (md, mut hash) = (&self.md, Sha256::new());
        hash.update([md.MsgId, md.CorrelId].as_flattened());
        hash.update([md.PutDate, md.PutTime].map(field::bytes).as_flattened());
        hash.update([md.Priority, md.MsgSeqNumber].map(i32::to_be_bytes).as_flattened());
        hash.update(self.body().len().to_be_bytes());
        Header::parse(self.body()).into_iter().for_each(|header| hash.update(header.nonce));
        let digest = hash.finalize();
        std::array::from_fn(|at| digest[at])
    }

    fn segment(&self) -> Segment {
        let MQMD { Offset: offset, OriginalLength: length, MsgFlags: flags, .. } = self.md;
        let next = offset.checked_add(length).filter(|_| flags & mq::MQMF_LAST_SEGMENT == 0);
        Segment { token: self.token, offset, next }
    }

    fn entry(&self) -> Entry {
        Entry {
            id: self.id(),
            fingerprint: self.fingerprint(),
            priority: self.md.Priority,
            length: self.data.len(),
            may_be_split: self.md.MsgFlags & (SEGMENT | mq::MQMF_SEGMENTATION_ALLOWED) != 0,
            tokens: vec![self.token],
            is_whole: true,
        }
    }
}

/// A PutDate and a PutTime, which are in UTC.
pub fn time(date: &str, time: &str) -> Option<Timestamp> {
    let text = format!("{date} {}.{}", time.get(..6)?, time.get(6..)?);
    let civil = DateTime::strptime("%Y%m%d %H%M%S%.f", text).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(civil).ok()
}

fn by_token(token: Token, options: i32) -> MQGMO {
    let matching = mq::MQMO_MATCH_MSG_TOKEN;
    MQGMO { Options: options, MatchOptions: matching, MsgToken: token, ..defaults::GMO }
}
