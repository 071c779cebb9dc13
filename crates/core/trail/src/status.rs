//! What a trail says about the present.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Serialize;

use crate::record::{CHAIN_END, CHAIN_START, UNRECORDED};
use crate::{Liveness, Record};

/// A trail, summed up.
#[derive(Debug, Default)]
pub struct Status {
    /// The processes that loaded a policy and may still run, oldest first.
    pub processes: Vec<Process>,
    /// Others that may still run, of which the trail has records but no `load`.
    pub unannounced: Vec<Process>,
    /// How many others that loaded one have ended.
    pub ended: u64,
    /// Counts by the rule's name.
    pub rules: BTreeMap<String, Counts>,
    /// How many events could not be written when they happened.
    pub unrecorded: u64,
}

/// A process, and what it last loaded.
#[derive(Clone, Debug, Serialize)]
pub struct Process {
    /// Its host.
    pub host: String,
    /// What it is.
    pub program: String,
    /// Its process id.
    pub pid: Option<u32>,
    /// Its system user.
    pub uid: Option<u32>,
    /// Whether it runs.
    pub state: Liveness,
    /// The policy's digest.
    pub policy: String,
    /// The policy's path.
    pub policy_file: String,
    /// The keyring's digest.
    pub keyring: String,
    /// The keyring's path. The first release does not record it.
    pub keyring_file: Option<String>,
    /// Why it cannot read that file now, and so goes on with its last good copy.
    pub keyring_error: Option<String>,
    /// What that keyring file lacked of the copies that the process had read before.
    pub keyring_lacks: Option<String>,
    /// When it loaded them.
    pub loaded: Option<Timestamp>,
    /// Why it has since turned down a changed policy, if it has.
    pub rejected: Option<String>,
    /// The time of its last record.
    pub last_record: Timestamp,
    #[serde(skip)]
    open_chains: u64,
}

/// What happened under one rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Puts that were recorded.
    pub put: u64,
    /// Gets.
    pub get: u64,
    /// Browses.
    pub browse: u64,
    /// Messages opened by `recover`.
    pub recovered: u64,
    /// Messages moved to quarantine.
    pub quarantined: u64,
    /// Waiting messages that were sealed, or moved to the active key.
    pub resealed: u64,
    /// Messages put back from quarantine.
    pub retried: u64,
    /// Messages removed from quarantine.
    pub discarded: u64,
    /// Calls that were turned down.
    pub refused: u64,
    /// Calls that could not be done.
    pub failed: u64,
}

impl Status {
    /// Sums up records that come in order of time. Only those from `since` on are counted.
    pub fn of(records: impl Iterator<Item = Record>, since: Option<Timestamp>) -> Self {
        let mut status = Self::default();
        let mut processes = HashMap::new();
        for mut record in records {
            if Some(record.time) >= since {
                status.count(&mut record);
            }
            let id = (record.host.clone(), record.pid, record.instance.clone());
            processes.entry(id).or_insert_with(|| Process::new(&record)).note(record);
        }
        for process in processes.into_values() {
            match (process.may_run(), process.has_loaded()) {
                (true, true) => status.processes.push(process),
                (true, false) => status.unannounced.push(process),
                (false, true) => status.ended += 1,
                (false, false) => {}
            }
        }
        status.processes.sort_by_key(|process| (process.loaded, process.pid));
        status
    }

    fn count(&mut self, record: &mut Record) {
        if record.action == UNRECORDED {
            self.unrecorded = self.unrecorded.saturating_add(record.count.unwrap_or(0));
        }
        if record.rule.is_empty() {
            return;
        }
        let counts = self.rules.entry(std::mem::take(&mut record.rule)).or_default();
        let (count, more) = match (&*record.action, &*record.outcome) {
            (_, "refused") => (&mut counts.refused, 1),
            (_, "failed") => (&mut counts.failed, 1),
            ("put", _) if record.cause.starts_with("resealed") => (&mut counts.resealed, 1),
            ("put", _) => (&mut counts.put, 1),
            ("get", _) => (&mut counts.get, 1),
            ("browse", _) => (&mut counts.browse, 1),
            ("recover", _) => (&mut counts.recovered, record.count.unwrap_or(1)),
            ("quarantine", _) if record.cause == "retried" => (&mut counts.retried, 1),
            ("quarantine", _) if record.cause == "discarded" => (&mut counts.discarded, 1),
            ("quarantine", _) => (&mut counts.quarantined, 1),
            _ => return,
        };
        *count = count.saturating_add(more);
    }
}

impl Process {
    fn new(record: &Record) -> Self {
        Self {
            host: record.host.clone(),
            program: record.program.clone(),
            pid: record.pid,
            uid: record.uid,
            state: Liveness::of(record),
            policy: String::new(),
            policy_file: String::new(),
            keyring: String::new(),
            keyring_file: None,
            keyring_error: None,
            keyring_lacks: None,
            loaded: None,
            rejected: None,
            last_record: record.time,
            open_chains: 0,
        }
    }

    fn note(&mut self, record: Record) {
        self.last_record = record.time;
        match (&*record.action, &*record.outcome) {
            (CHAIN_START, _) => self.open_chains += 1,
            (CHAIN_END, _) => self.open_chains = self.open_chains.saturating_sub(1),
            ("load", "ok") => {
                // A new keyring under the same policy leaves a broken edit still broken.
                self.rejected.take_if(|_| self.policy != record.policy);
                (self.policy, self.policy_file) = (record.policy, record.detail);
                (self.keyring, self.loaded) = (record.keyring, Some(record.time));
                self.keyring_file = Some(record.keyring_file).filter(|path| !path.is_empty());
                self.keyring_error = Some(record.keyring_error).filter(|why| !why.is_empty());
                self.keyring_lacks = Some(record.cause).filter(|cause| !cause.is_empty());
            }
            ("load", _) => self.rejected = Some(record.cause),
            _ => {}
        }
    }

    fn may_run(&self) -> bool {
        self.state == Liveness::Running || self.state == Liveness::Unknown && self.open_chains > 0
    }

    fn has_loaded(&self) -> bool {
        self.loaded.is_some() || self.rejected.is_some()
    }
}
