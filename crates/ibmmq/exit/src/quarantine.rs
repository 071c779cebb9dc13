//! Moving a message that cannot be delivered to its rule's quarantine queue.

use std::time::{Duration, Instant};

use libmqm_sys::{self as mq, MQMD, MQMD_LENGTH_2, MQPMO};
use mqseal_interceptor::{Call, Caller, Receipt, Refusal, Snapshot};
use mqseal_mqformat::descriptor::{self, LITTLE_ENDIAN};
use mqseal_mqformat::routing::{DeadLetter, Destination};
use mqseal_mqformat::{Shape, defaults, format, properties};
use mqseal_mqi::{Mqi, Reason, Target};
use mqseal_policy::{Rule, Verb};
use mqseal_trail::{Action, Outcome};

use crate::connection::Site;
use crate::stored::Parts;

/// How often a connection looks in the spool.
const DRAIN_INTERVAL: Duration = Duration::from_secs(2);

/// A message behind an MQDLH, ready for the quarantine queue.
pub(crate) struct Letter<'a> {
    snapshot: &'a Snapshot,
    call: Call<'a>,
    queue: &'a str,
    why: &'a Refusal,
    receipt: Receipt,
    /// An MQMD, and then the data. This is also its form in the spool.
    bytes: Vec<u8>,
}

impl<'a> Letter<'a> {
    /// `None` if the message is plaintext that cannot be sealed now.
    pub fn new(
        snapshot: &'a Snapshot,
        site: &Site,
        (call, rule, why): (Call<'a>, &'a Rule, &'a Refusal),
        (mut md, from): (MQMD, &str),
        message: &Parts<'_>,
    ) -> Option<Self> {
        let merged = properties::merge(message.shape, &message.data, &message.attached).ok()?;
        let (mut shape, mut data) = (merged.shape, merged.join(&message.data));
        if !message.looks_sealed() {
            let mut out = Vec::new();
            let sealed =
                Parts::new(shape, &data).seal(snapshot, (rule, call.caller), &[], &mut out).ok()?;
            (shape, data) = (sealed.shape, out);
        }
        let receipt = Receipt::of(Parts::new(shape, &data).payload(), "");
        let now = jiff::Timestamp::now();
        let letter = DeadLetter {
            reason: mq::MQRC_SECURITY_ERROR,
            destination: Destination { queue: from.into(), queue_manager: site.manager.clone() },
            application: "mqseal".into(),
            date: now.strftime("%Y%m%d").to_string(),
            time: now.strftime("%H%M%S%2f").to_string(),
        };
        let own = Shape::new(format::DLH, mq::MQENC_NATIVE, 1208);
        own.apply(&mut md);
        (md.Version, md.Expiry) = (2, mq::MQEI_UNLIMITED);
        md.Report &= !mq::MQRO_COA_WITH_FULL_DATA;
        let bytes =
            [descriptor::to_bytes(&md, LITTLE_ENDIAN), letter.build(own, shape), data].concat();
        Some(Self { snapshot, call, queue: &rule.quarantine, why, receipt, bytes })
    }

    /// Puts it on the quarantine queue, and records how that went.
    pub fn send(&self, mqi: Mqi, options: i32) -> Result<(), Reason> {
        let (sent, queue, why) = (put(mqi, self.queue, &self.bytes, options), self.queue, self.why);
        match sent {
            Ok(()) => {
                self.report(Action::Quarantine, Outcome::Ok, &format!("moved to {queue}: {why}"))
            }
            Err(reason) => {
                let cause = format!(
                    "{queue} answered {reason}: define it, make room, or grant +put. The cause was: {why}"
                );
                self.report(Action::Quarantine, Outcome::Failed, &cause);
            }
        }
        sent
    }

    /// Keeps it in the spool, and records how that went.
    pub fn spool(&self, site: &Site) -> bool {
        let kept = self.snapshot.spool().keep(&site.manager, self.queue, &self.bytes);
        match &kept {
            Ok(()) => self.report(Action::Spool, Outcome::Ok, &format!("waits for {}", self.queue)),
            Err(error) => self.report(Action::Spool, Outcome::Failed, &error.to_string()),
        }
        kept.is_ok()
    }

    /// Keeps it in memory, for the connection's later calls to try again.
    pub fn strand(self, site: &mut Site) {
        site.stranded.push((self.queue.into(), self.bytes));
    }

    fn report(&self, action: Action, outcome: Outcome, cause: &str) {
        self.snapshot.report(&self.call, action, outcome, &self.receipt, cause);
    }
}

/// Moves what waits in the spool, if it is time to look.
pub(crate) fn drain(snapshot: &Snapshot, site: &mut Site, caller: &Caller) {
    let now = Instant::now();
    if site.next_drain.is_some_and(|due| now < due) {
        return;
    }
    site.next_drain = Some(now + DRAIN_INTERVAL);
    let (mqi, spool) = (site.mqi, snapshot.spool());
    let deliver = |queue: &str, bytes: &[u8]| {
        let moved = put(mqi, queue, bytes, mq::MQPMO_NO_SYNCPOINT).is_ok();
        if moved {
            let call = Call { caller, verb: Verb::Put, destination: queue, rule: None };
            snapshot.report(
                &call,
                Action::Spool,
                Outcome::Ok,
                &Receipt::default(),
                "moved from the spool",
            );
        }
        moved
    };
    let manager = &site.manager;
    site.stranded.retain(|(queue, bytes)| {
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
