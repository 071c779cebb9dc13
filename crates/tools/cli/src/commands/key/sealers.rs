//! Whether a running process may still seal with a key that is to be destroyed.
//!
//! A scan proves something only if nothing was sealed under the key once it began. A process
//! records what it has loaded before it seals, and looks at its files again within seconds. One
//! that then cannot read them looks for a [`stop_note`].

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use anyhow::bail;
use mqseal_envelope::KeyId;
use mqseal_interceptor::stop_note;
use mqseal_keys::{Inventory, KeyInfo, State};
use mqseal_policy::Policy;
use mqseal_trail::{Action, Liveness, Outcome, Process, Record, Records, Status};

use super::session::{Session, warn};
use crate::commands::policy::report::count;
use crate::context::Refused;

/// This long after a file changes, no call goes by the earlier copy without looking at it.
const TAKE_UP: Duration = Duration::from_secs(5);

/// Time for a message that was sealed just before a note was left to reach its store.
const IN_FLIGHT: Duration = Duration::from_millis(250);

/// How many processes a refusal names before it only counts them.
const MAX_NAMED: usize = 20;

/// A host, or a process on one, that the administrator vouches has ended.
#[derive(Clone)]
pub struct Stopped {
    host: String,
    pid: Option<u32>,
}

/// A watch on the running processes, from before a scan until after it.
pub struct Sealers<'a> {
    policy: &'a Policy,
    stopped: &'a [Stopped],
    force: bool,
    /// The keyring's digest when the watch began.
    digest: String,
    keys: Vec<KeyInfo>,
    /// The notes that this command made, and takes back unless it goes ahead.
    notes: Vec<PathBuf>,
    /// How many times the trail had a message stored under the keys, or what stood in the way.
    before: Result<usize, String>,
}

impl<'a> Sealers<'a> {
    /// Starts the watch. An obstacle is kept for [`Self::after_scan`], so that one run also tells
    /// whether any message needs the keys.
    pub fn before_scan(
        session: &'a Session,
        doomed: &[KeyId],
        stopped: &'a [Stopped],
        force: bool,
    ) -> anyhow::Result<Self> {
        let policy = &session.policy;
        let keyring = Inventory::read(&policy.keys.keyring)?;
        let keys = doomed.iter().filter_map(|id| keyring.find(id));
        let keys = keys.filter(|key| key.state != State::Destroyed).cloned().collect();
        let digest = keyring.digest().to_owned();
        let mut watch =
            Self { policy, stopped, force, digest, keys, notes: Vec::new(), before: Ok(0) };
        if !watch.keys.is_empty() {
            watch.before = watch.begin(&keyring);
        }
        if let Err(obstacle) = &watch.before {
            warn(obstacle.replace(":\n ", ":").replace("\n ", ";"));
        }
        Ok(watch)
    }

    /// Refuses unless nothing can have sealed with the keys since the watch began. `keyring` is
    /// the locked one.
    pub fn after_scan(mut self, keyring: &Inventory) -> anyhow::Result<()> {
        if self.force {
            self.leave_notes().unwrap_or_else(warn);
        } else if !self.keys.is_empty()
            && let Err(obstacle) = self.end(keyring)
        {
            bail!(Refused(format!(
                "{obstacle}\nNothing was destroyed. --force overrides this check"
            )));
        }
        self.notes.clear();
        Ok(())
    }

    fn begin(&mut self, keyring: &Inventory) -> Result<usize, String> {
        // Before any note, which would fail the puts of a broker that is known to be behind.
        let stored = self.look(self.is_just_replaced(keyring))?;
        if self.force {
            return Ok(stored);
        }
        self.leave_notes()?;
        // For a process that the trail does not show yet.
        let files = [&self.policy.keys.keyring, &self.policy.path];
        let files = &files[..if self.are_active() { 2 } else { 1 }];
        std::thread::sleep(
            files.iter().map(|file| time_to_take_up(file)).fold(IN_FLIGHT, Ord::max),
        );
        self.look(false)
    }

    fn end(&self, keyring: &Inventory) -> Result<(), String> {
        let before = self.before.clone()?;
        let again = |what: &str| Err(format!("{what} during the scan: run the command again"));
        if keyring.digest() != self.digest {
            return again("the keyring changed");
        } else if !Policy::load(&self.policy.path).is_ok_and(|it| it.digest == self.policy.digest) {
            return again("the policy changed");
        } else if !self.keys.iter().all(|key| self.note(key).exists()) {
            return again("a stop note was removed from the audit folder");
        } else if self.look(false)? != before {
            return again("a message under the key was stored or moved");
        }
        Ok(())
    }

    /// Reads the trail, and counts the times that a message was stored under the keys.
    fn look(&self, is_early: bool) -> Result<usize, String> {
        let ids: HashSet<_> = self.keys.iter().map(|key| key.id.short()).collect();
        let (mut stored, mut storers) = (0, HashSet::new());
        let mut records = Records::open(&self.policy.audit.dir, None);
        let note = |record: &Record| {
            let stores = [Action::Put, Action::Quarantine, Action::Spool].map(Action::name);
            if ids.contains(&record.key)
                && record.outcome == Outcome::Ok.name()
                && stores.contains(&&*record.action)
            {
                stored += 1;
                storers.insert((record.host.clone(), record.pid));
            }
        };
        let status = Status::of(records.by_ref().inspect(note), None);
        if let Some(unread) = records.unread().first() {
            return Err(format!(
                "the trail does not show which processes may still seal with the key: {unread}. \
                 Run this as a user who can read all of it, or move a damaged file elsewhere"
            ));
        }
        // Their `load` records may have been archived.
        let unannounced =
            status.unannounced.iter().filter(|it| storers.contains(&(it.host.clone(), it.pid)));
        let lines = status.processes.iter().chain(unannounced).filter_map(|process| {
            let Process { host, program, pid, .. } = process;
            let why = self.doubt(process, is_early)?;
            Some(format!("\n  process {} ({program}) on {host} {why}", pid.unwrap_or(0)))
        });
        let lines: Vec<_> = lines.collect();
        match lines.len() {
            0 => Ok(stored),
            all => Err(format!(
                "the key may still be sealed with, by {}:{}",
                count(all, "running program"),
                lines[..all.min(MAX_NAMED)].concat()
            )),
        }
    }

    /// Why a process may still seal with the keys, and what to do about it.
    fn doubt(&self, process: &Process, is_early: bool) -> Option<String> {
        let Process { host, pid, state, .. } = process;
        let (what, is_current) = match self.are_active() {
            true => ("policy", process.policy == self.policy.digest),
            false => ("keyring", process.keyring == self.digest),
        };
        let is_named = |it: &Stopped| it.host == *host && it.pid.is_none_or(|it| Some(it) == *pid);
        if is_current || *state == Liveness::Unknown && self.stopped.iter().any(is_named) {
            return None;
        }
        let (failure, its_file, file) = match self.are_active() {
            true => (&process.rejected, Some(&process.policy_file), &self.policy.path),
            false => {
                (&process.keyring_error, process.keyring_file.as_ref(), &self.policy.keys.keyring)
            }
        };
        let behind = format!("has not taken up this {what}");
        Some(match failure {
            _ if *state == Liveness::Unknown => format!(
                "{behind}, and cannot be seen from here. Bring the {what} to that host and have \
                 the process put or get a message. If it has ended, add --stopped {host}:{}",
                pid.unwrap_or(0)
            ),
            Some(why) => format!(
                "cannot reload the {what} ({why}). Stop it, or mend that and have it put or get a \
                 message"
            ),
            None if process.keyring_file.is_none() => format!(
                "{behind}, and may be of a release that would go on without it. Restart it on \
                 this release, or have it put or get a message"
            ),
            None if !its_file.is_some_and(|its| is_same_file(Path::new(its), file)) => format!(
                "{behind}, and reads {}. Bring that file up to date, and have the process put or \
                 get a message",
                its_file.map_or("another", String::as_str)
            ),
            None if is_early => format!("{behind} yet. Run the command again in 5 seconds"),
            // It is idle. Before it seals again it reads the file, or else looks for a note.
            None => return None,
        })
    }

    /// A tenant's keys are destroyed while active, so only the policy keeps them from sealing.
    fn are_active(&self) -> bool {
        self.keys.iter().any(|key| key.state == State::Active)
    }

    /// Whether processes were still meant to seal with the keys a moment ago.
    fn is_just_replaced(&self, keyring: &Inventory) -> bool {
        if self.are_active() {
            return !time_to_take_up(&self.policy.path).is_zero();
        }
        let sealed_for = |new: &KeyInfo| {
            let mut sealed = self.keys.iter().filter(|key| key.activated.is_some());
            sealed.any(|key| (&key.rule, &key.tenant) == (&new.rule, &new.tenant))
        };
        let successors = keyring.keys().iter().filter(|key| key.state == State::Active);
        let mut times = successors.filter(|key| sealed_for(key)).filter_map(|key| key.activated);
        times.any(|time| SystemTime::from(time).elapsed().is_ok_and(|age| age < TAKE_UP))
    }

    fn leave_notes(&mut self) -> Result<(), String> {
        for key in &self.keys {
            let note = self.note(key);
            match File::create_new(&note) {
                Ok(_) => self.notes.push(note),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => {
                    return Err(format!(
                        "cannot write {} ({error}), which stops a process that cannot read the \
                         keyring from sealing with the key. Run this as a user who can write there",
                        note.display()
                    ));
                }
            }
        }
        Ok(())
    }

    fn note(&self, key: &KeyInfo) -> PathBuf {
        stop_note(&self.policy.audit.dir, &key.id)
    }
}

impl Drop for Sealers<'_> {
    fn drop(&mut self) {
        for note in &self.notes {
            let _ = fs::remove_file(note);
        }
    }
}

impl FromStr for Stopped {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, pid) =
            text.split_once(':').map_or((text, None), |(host, pid)| (host, Some(pid)));
        let pid = pid.map(str::parse).transpose().map_err(|_| "give HOST or HOST:PID")?;
        Ok(Self { host: host.into(), pid })
    }
}

/// What is left of [`TAKE_UP`] since a file, or the link to it, last changed.
fn time_to_take_up(path: &Path) -> Duration {
    let age = |facts: std::io::Result<fs::Metadata>| {
        let facts = facts.ok()?;
        let changed = Duration::new(facts.ctime().try_into().ok()?, facts.ctime_nsec() as u32);
        (SystemTime::UNIX_EPOCH + changed).elapsed().ok()
    };
    let age = age(path.metadata()).min(age(path.symlink_metadata()));
    TAKE_UP.saturating_sub(age.unwrap_or_default())
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    fs::canonicalize(one).is_ok_and(|one| fs::canonicalize(other).is_ok_and(|other| one == other))
}
