//! Events that could not be written, and the traces that they leave until a record says so.
//!
//! A program may end before the disk has room again. So the count is kept in the name of an empty
//! file, which needs no room, and is also sent where checkpoints go.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use jiff::civil::Date;

use crate::checkpoint::{CHECKPOINT_EVERY, Notice};
use crate::mac::{self, ChainKey};
use crate::{Config, line, process};

const PREFIX: &str = "unrecorded-";

/// What the name of such a file says: `unrecorded-DATE-uUID-PID-ID-COUNT`.
#[derive(Clone)]
pub(crate) struct Tally {
    pub(crate) day: Date,
    pub(crate) uid: u32,
    pub(crate) pid: u32,
    /// Tells one run of failures from another, wherever it is reported.
    pub(crate) id: String,
    pub(crate) count: u64,
}

/// A lane's failures since its last record.
pub(crate) struct Unrecorded {
    pub(crate) tally: Tally,
    key: ChainKey,
    /// The name that its file has now.
    file: Option<String>,
    /// When a notice was last tried, and the count in the last that was sent.
    noticed: (Duration, u64),
}

impl Tally {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (day, rest) = name.strip_prefix(PREFIX)?.split_at_checked(10)?;
        let mut parts = rest.strip_prefix("-u")?.split('-');
        let tally = Self {
            day: day.parse().ok()?,
            uid: parts.next()?.parse().ok()?,
            pid: parts.next()?.parse().ok()?,
            id: parts.next()?.into(),
            count: parts.next()?.parse().ok()?,
        };
        (tally.name() == name).then_some(tally)
    }

    pub(crate) fn name(&self) -> String {
        let Self { day, uid, pid, id, count } = self;
        format!("{PREFIX}{day}-u{uid}-{pid}-{id}-{count}")
    }

    /// Makes the file this process's to record, if this user's process left it and has ended.
    pub(crate) fn claim(self, dir: &Path) -> Option<Self> {
        if self.uid != rustix::process::geteuid().as_raw() || process::instance(self.pid).is_some()
        {
            return None;
        }
        let claimed = Self { pid: std::process::id(), ..self.clone() };
        fs::rename(dir.join(self.name()), dir.join(claimed.name())).ok().map(|()| claimed)
    }
}

impl Unrecorded {
    pub(crate) fn new(key: &ChainKey, now: Duration) -> Self {
        let mut id = (now.as_nanos() as u64).to_be_bytes();
        // The time will do if there is no randomness.
        let _ = getrandom::fill(&mut id);
        let tally = Tally {
            day: line::stamp(now).date(),
            uid: rustix::process::geteuid().as_raw(),
            pid: std::process::id(),
            id: mac::letters(&id),
            count: 0,
        };
        Self { tally, key: key.clone(), file: None, noticed: (Duration::ZERO, 0) }
    }

    /// Counts one more, and says so wherever it can.
    pub(crate) fn add(&mut self, config: &Config, key: &ChainKey, now: Duration) {
        self.tally.count += 1;
        self.tally.day = line::stamp(now).date();
        self.key.clone_from(key);
        let name = self.tally.name();
        let path = config.dir.join(&name);
        let rename = |old: &String| fs::rename(config.dir.join(old), &path).is_ok();
        if self.file.as_ref().is_some_and(rename)
            || File::options().write(true).create_new(true).mode(0o640).open(&path).is_ok()
        {
            self.file = Some(name);
        }
        if now.abs_diff(self.noticed.0) >= CHECKPOINT_EVERY {
            self.notify(config, now);
        }
    }

    /// Sends the count unless it has been sent.
    pub(crate) fn notify(&mut self, config: &Config, now: Duration) {
        if self.noticed.1 == self.tally.count {
            return;
        }
        let notice = Notice {
            time: SystemTime::now().try_into().unwrap_or_default(),
            host: process::host(),
            audit_key: self.key.id().into(),
            id: self.tally.id.clone(),
            count: self.tally.count,
        };
        self.noticed.0 = now;
        if config.checkpoints.send(&notice.to_string(), &self.key).is_ok() {
            self.noticed.1 = notice.count;
        }
    }

    /// Call it once a record holds the count.
    pub(crate) fn forget(self, dir: &Path) {
        if let Some(name) = self.file {
            let _ = fs::remove_file(dir.join(name));
        }
    }
}
