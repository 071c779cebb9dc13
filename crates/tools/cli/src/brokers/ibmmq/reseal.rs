//! Resealing a queue: each message is got and put again in one unit of work, in the queue's order.

use std::collections::HashMap;

use anyhow::bail;
use libmqm_sys as mq;
use mqseal_exit::stored::Replacement;
use mqseal_interceptor::{Failure, Outgoing, RefusalKind, Resealed, Sealer, Sent};
use mqseal_mqformat::field;

use super::manager::Manager;
use super::order::Order;
use super::queue::{Entry, Message, OUTPUT, Queue};
use crate::brokers::{Done, Progress};
use crate::commands::key::session::warn;
use crate::commands::policy::report::count;
use crate::context::Refused;

/// The most gets, puts and reports in a unit of work, and the most bytes, which MQ's log must hold.
const UNIT: usize = 1500;
const UNIT_BYTES: usize = 4 << 20;

/// How often messages that arrive meanwhile are put behind the others, before it gives up.
const PASSES: usize = 3;

struct Resealing<'a, 'b> {
    manager: &'a Manager,
    /// The name whose rule applies, which may be an alias.
    name: &'a str,
    queue: Queue,
    /// The longest message that the queue takes.
    room: usize,
    order: Order,
    unit: Unit,
    /// How many of the committed gets have made a report of delivery.
    reported: usize,
    each: Progress<'b>,
}

/// What is not committed yet.
#[derive(Default)]
struct Unit {
    size: usize,
    bytes: usize,
    reported: usize,
    resealed: Vec<String>,
}

/// A waiting message, as a session sees it.
struct Sealing<'a> {
    message: &'a Message,
    room: usize,
}

/// Once sealed, a message would not fit MAXMSGL.
struct TooLong;

pub fn run(manager: &Manager, name: &str, each: Progress<'_>) -> anyhow::Result<()> {
    let Some(base) = manager.open(name, mq::MQOO_BROWSE)?.map(|it| it.name.clone()) else {
        return Ok(());
    };
    let Some(queue) = manager.open(&base, mq::MQOO_BROWSE)? else { return Ok(()) };
    check_stopped(&queue, 0)?;
    if let Some(copies) = queue.streams_to() {
        bail!(Refused(format!(
            "{base} would stream every message to {copies} again: run ALTER QLOCAL('{base}') \
             STREAMQ(' ') while its programs are stopped, and set it back afterwards"
        )));
    }
    // With input on the same handle, a cluster queue's puts go to this instance.
    let options = mq::MQOO_INPUT_EXCLUSIVE | mq::MQOO_BROWSE | OUTPUT;
    let Some(queue) = manager.open(&base, options)? else { return Ok(()) };
    let room = queue.number(mq::MQIA_MAX_MSG_LENGTH)?.min(manager.max_length);
    let (order, unit) = (Order::noted(manager, &queue)?, Unit::default());
    let mut work = Resealing { manager, name, queue, room, order, unit, reported: 0, each };
    let result = work.run();
    if work.reported > 0 {
        warn(format_args!(
            "MQ has sent an early report of delivery (COD) for {} on {base}, and will send another \
             when each is read",
            count(work.reported, "message")
        ));
    }
    result.map(|()| work.order.finish())
}

/// Fails if more handles than the command's `own` are open to get or to put.
fn check_stopped(queue: &Queue, own: usize) -> anyhow::Result<()> {
    let others = |attribute| queue.number(attribute).map(|all| all.saturating_sub(own));
    match (others(mq::MQIA_OPEN_INPUT_COUNT)?, others(mq::MQIA_OPEN_OUTPUT_COUNT)?) {
        (0, 0) => Ok(()),
        (readers, senders) => bail!(Refused(format!(
            "{name} is open to {} and {}, so its order could not be kept: stop the programs and \
             channels that DISPLAY QSTATUS('{name}') TYPE(HANDLE) shows",
            count(readers, "reader"),
            count(senders, "sender"),
            name = queue.name
        ))),
    }
}

impl Resealing<'_, '_> {
    fn run(&mut self) -> anyhow::Result<()> {
        let mut entries = self.queue.survey(&mut |_| {})?;
        for pass in 0..PASSES {
            self.check(&entries)?;
            self.pass(&entries, pass == 0)?;
            entries = self.queue.survey(&mut |_| {})?;
            if self.order.holds(&entries) {
                return Ok(());
            }
        }
        bail!(Refused(format!(
            "messages keep arriving on {}, which is out of order until this has finished: stop its senders",
            self.queue.name
        )))
    }

    /// Fails for what would stop a pass halfway.
    fn check(&self, entries: &[Entry]) -> anyhow::Result<()> {
        let name = &self.queue.name;
        let seen: usize = entries.iter().map(|entry| entry.tokens.len()).sum();
        if self.queue.number(mq::MQIA_CURRENT_Q_DEPTH)? > seen {
            bail!(Refused(format!(
                "{name} has messages that are not committed yet: stop its senders, and see \
                 DISPLAY QSTATUS('{name}') UNCOM"
            )));
        }
        let longest = entries.iter().filter(|it| !it.may_be_split).map(|it| it.length).max();
        if let Some(length) = longest.filter(|&length| length > self.room) {
            bail!(Refused(format!(
                "{name} has a message of {length} bytes, which could not be put on it again: raise MAXMSGL"
            )));
        }
        Ok(())
    }

    /// Only the first pass tells of the messages that it leaves as they are.
    fn pass(&mut self, entries: &[Entry], is_first: bool) -> anyhow::Result<()> {
        for entry in entries.iter().filter(|entry| is_first && !entry.is_whole) {
            (self.each)(&entry.id, Done::Left("some of its segments are missing".into()));
        }
        // For each lane, the least place at which a message may stay. None may once one has moved.
        let mut free = HashMap::new();
        for (rank, at) in self.order.begin(entries).into_iter().enumerate() {
            let entry = &entries[at];
            let Some(mut message) = self.queue.read(entry)? else { continue };
            let done = self.reseal(&mut message, entry)?;
            let is_changed = matches!(done, Done::Changed);
            let free = free.entry(self.order.lane(entry)).or_insert(0);
            if !is_changed && at >= *free {
                *free = at + 1;
            } else if self.move_to_back(entry, &mut message)? {
                *free = usize::MAX;
                if is_changed {
                    self.order.add(rank, message.fingerprint());
                    self.unit.resealed.push(entry.id.clone());
                }
            }
            if is_first && !is_changed {
                (self.each)(&entry.id, done);
            }
        }
        self.commit()
    }

    /// Gives a message the form that it is to be stored in.
    fn reseal(&self, message: &mut Message, entry: &Entry) -> anyhow::Result<Done> {
        let user = field::text(&message.md.UserIdentifier);
        let time = message.put_time().map_or(0, |time| time.as_millisecond().max(0) as u64);
        let room = if entry.may_be_split { usize::MAX } else { self.room };
        let (session, sent) = (self.manager.session(self.name), Sent { user: &user, time });
        match session.reseal(&mut Sealing { message, room }, sent) {
            Ok(Resealed::Unchanged) => return Ok(Done::Passed),
            Ok(Resealed::Sealed(Replacement { shape, mut buffer, length, .. })) => {
                buffer.truncate(length);
                shape.apply(&mut message.md);
                message.data = buffer;
            }
            Ok(Resealed::Envelope(envelope)) => {
                message.data.truncate(message.data.len() - message.body().len());
                message.data.extend(envelope);
            }
            Err(Failure::Broker(TooLong)) => {
                let why =
                    format!("once sealed it would be longer than {room} bytes: raise MAXMSGL");
                return Ok(Done::Left(why));
            }
            Err(Failure::Refused(why)) if why.kind == RefusalKind::Audit => bail!(why),
            Err(Failure::Refused(why)) => return Ok(Done::Left(why.cause)),
        }
        Ok(Done::Changed)
    }

    /// `false` if the message has gone.
    fn move_to_back(&mut self, entry: &Entry, message: &mut Message) -> anyhow::Result<bool> {
        // Each get may make a report, and MQ cuts segments at multiples of 16 bytes.
        let puts = message.data.len().div_ceil((self.room / 16 * 16).max(16)).max(1);
        let size = 2 * entry.tokens.len() + puts;
        if self.unit.size + size > UNIT.min(self.manager.max_uncommitted)
            || self.unit.bytes + message.data.len() > UNIT_BYTES
        {
            self.commit()?;
        }
        if !self.queue.remove(entry)? {
            return Ok(false);
        }
        if message.data.len() > self.room {
            message.md.MsgFlags |= mq::MQMF_SEGMENTATION_ALLOWED;
        }
        self.queue.put(message)?;
        self.unit.size += size;
        self.unit.bytes += message.data.len();
        self.unit.reported += usize::from(message.md.Report & mq::MQRO_COD != 0);
        Ok(true)
    }

    fn commit(&mut self) -> anyhow::Result<()> {
        if self.unit.size == 0 {
            return Ok(());
        }
        self.order.write()?;
        self.manager.commit()?;
        let Unit { reported, resealed, .. } = std::mem::take(&mut self.unit);
        self.reported += reported;
        resealed.iter().for_each(|id| (self.each)(id, Done::Changed));
        Ok(())
    }
}

impl Outgoing for Sealing<'_> {
    type Stored = Replacement;
    type Error = TooLong;

    fn body(&self) -> &[u8] {
        self.message.body()
    }

    fn id(&self) -> String {
        self.message.id()
    }

    fn seal(&mut self, sealer: &mut Sealer<'_>) -> Result<Replacement, Failure<TooLong>> {
        let sealed = self.message.parts().seal(sealer, Vec::new())?;
        if sealed.length > self.room { Err(Failure::Broker(TooLong)) } else { Ok(sealed) }
    }
}
