//! Moving a message that cannot be delivered to its rule's quarantine queue.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use libmqm_sys::{self as mq, MQMD, MQMD_LENGTH_2, MQPMO};
use mqseal_interceptor::{
    Caller, Failure, Outgoing, Quarantine, Sealer, Session, Snapshot, Withheld,
};
use mqseal_mqformat::descriptor::{self, LITTLE_ENDIAN};
use mqseal_mqformat::routing::{DeadLetter, Destination};
use mqseal_mqformat::{Shape, defaults, field, format, properties};
use mqseal_mqi::{Mqi, Reason, Target};

use crate::connection::QueueManager;
use crate::stored::{Parts, Replacement, StoredMessage, message_id};

/// How often a connection looks in the spool.
const DRAIN_INTERVAL: Duration = Duration::from_secs(2);

/// The PutApplName of a quarantine record.
pub const APPLICATION: &str = "mqseal";

/// A message behind an MQDLH, ready for the quarantine queue.
///
/// The MQDLH is its quarantine record, since a program that reads dead letters expects that header
/// first. `PutApplType` has the cause, counted from MQAT_USER_FIRST.
pub(crate) struct QuarantinedMessage<'a> {
    session: &'a Session,
    quarantine: Quarantine,
    /// An MQMD, and then the data. This is also its form in the spool.
    bytes: Vec<u8>,
}

impl<'a> QuarantinedMessage<'a> {
    /// `None` if the message is plaintext that cannot be sealed now.
    pub fn new(
        session: &'a Session,
        qmgr: &QueueManager,
        withheld: &Withheld,
        found: &StoredMessage<'_>,
    ) -> Option<Self> {
        let StoredMessage { mut md, gmo, ref message, .. } = *found;
        let merged = properties::merge(message.shape, &message.data, &message.attached).ok()?;
        let (shape, data) = (merged.shape, merged.join(&message.data));
        let (quarantine, sealed) =
            session.quarantine(withheld, &mut Parts::new(shape, &data)).ok()?;
        let quarantine = quarantine.with_id(&message_id(&md)).with_broker(&qmgr.name);
        let (shape, data) = sealed.map_or((shape, data), |it| (it.shape, it.buffer));
        let (now, queue) = (jiff::Timestamp::now(), field::text(&gmo.ResolvedQName));
        let record = DeadLetter {
            reason: mq::MQRC_SECURITY_ERROR,
            destination: Destination { queue, queue_manager: qmgr.name.clone() },
            application_type: mq::MQAT_USER_FIRST + withheld.why.code as i32,
            application: APPLICATION.into(),
            date: now.strftime("%Y%m%d").to_string(),
            time: now.strftime("%H%M%S%2f").to_string(),
        };
        let own = Shape::new(format::DLH, mq::MQENC_NATIVE, 1208);
        own.apply(&mut md);
        (md.Version, md.Expiry) = (2, mq::MQEI_UNLIMITED);
        md.Report &= !mq::MQRO_COA_WITH_FULL_DATA;
        let bytes =
            [descriptor::to_bytes(&md, LITTLE_ENDIAN), record.build(own, shape), data].concat();
        Some(Self { session, quarantine, bytes })
    }

    /// Puts it on the quarantine queue, and records how that went.
    pub fn send(&self, mqi: Mqi, options: i32) -> Result<(), Reason> {
        let sent = put(mqi, self.quarantine.queue(), &self.bytes, options);
        let failure =
            sent.err().map(|it| format!("answered {it}: define it, make room, or grant +put"));
        self.session.quarantined(&self.quarantine, failure.as_deref().map_or(Ok(()), Err));
        sent
    }

    /// Keeps it in the spool, and records how that went.
    pub fn spool(&self, qmgr: &QueueManager) -> bool {
        self.session.spool(&self.quarantine, &qmgr.name, &self.bytes).is_ok()
    }

    /// Keeps it in memory, for the connection's later calls to try again.
    pub fn strand(self, qmgr: &mut QueueManager) {
        qmgr.stranded.push((self.quarantine.queue().into(), self.bytes));
    }
}

impl Outgoing for Parts<'_> {
    type Stored = Replacement;
    type Error = Infallible;

    fn body(&self) -> &[u8] {
        self.payload()
    }

    fn seal(&mut self, sealer: &mut Sealer<'_>) -> Result<Replacement, Failure<Infallible>> {
        Ok(Parts::seal(self, sealer, Vec::new())?)
    }
}

/// Moves what waits in the spool, if it is time to look.
pub(crate) fn drain(snapshot: &Snapshot, qmgr: &mut QueueManager, caller: &Caller) {
    let now = Instant::now();
    if qmgr.next_drain.is_some_and(|due| now < due) {
        return;
    }
    qmgr.next_drain = Some(now + DRAIN_INTERVAL);
    let (mqi, spool) = (qmgr.mqi, snapshot.spool());
    let deliver = |queue: &str, bytes: &[u8]| {
        let moved = put(mqi, queue, bytes, mq::MQPMO_NO_SYNCPOINT).is_ok();
        if moved {
            let shape = Shape::new(format::DLH, mq::MQENC_NATIVE, 1208);
            let data = bytes.get(MQMD_LENGTH_2..).unwrap_or_default();
            snapshot.unspooled(caller, queue, Parts::new(shape, data).payload());
        }
        moved
    };
    let manager = &qmgr.name;
    qmgr.stranded.retain(|(queue, bytes)| {
        !deliver(queue, bytes) && spool.keep(manager, queue, bytes).is_err()
    });
    spool.drain(manager, |waiting| deliver(&waiting.queue, &waiting.message));
}

fn put(mqi: Mqi, queue: &str, bytes: &[u8], options: i32) -> Result<(), Reason> {
    let md = descriptor::from_bytes(bytes, LITTLE_ENDIAN).ok_or(mq::MQRC_MD_ERROR)?;
    put_as_found(mqi, queue, md, bytes.get(MQMD_LENGTH_2..).unwrap_or_default(), options)
}

/// Puts a message with its own context, or else with the caller's.
pub(crate) fn put_as_found(
    mqi: Mqi,
    queue: &str,
    md: MQMD,
    data: &[u8],
    options: i32,
) -> Result<(), Reason> {
    let attempt = |context| {
        let mut pmo = MQPMO { Version: 2, Options: options | context, ..defaults::PMO };
        mqi.put1(&mut Target::queue(queue), &mut md.clone(), &mut pmo, data).check()
    };
    match attempt(mq::MQPMO_SET_ALL_CONTEXT) {
        Err(mq::MQRC_NOT_AUTHORIZED) => attempt(mq::MQPMO_DEFAULT_CONTEXT),
        result => result,
    }
}
