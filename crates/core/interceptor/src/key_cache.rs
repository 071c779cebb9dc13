//! The keyring in memory: one thread loads it, failures back off, and the last good
//! copy keeps working.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::{ArcSwap, ArcSwapOption};
use mqseal_keys::{Error, Keyring};
use mqseal_policy::Keys;

use crate::watch::{Stamp, ticks};
use crate::{Log, Refusal, RefusalKind};

/// The shortest and longest pauses between failed loads, in milliseconds.
const PAUSES: (u64, u64) = (500, 4000);

pub(crate) struct KeyCache {
    pub(crate) settings: Keys,
    loaded: ArcSwapOption<Loaded>,
    gate: ArcSwap<Gate>,
}

#[derive(Clone)]
pub(crate) struct Loaded {
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) stamp: Stamp,
}

/// A fork may copy the lock while another thread holds it, so each process makes its own.
struct Gate {
    pid: u32,
    failure: Mutex<Option<Failure>>,
    /// Whether there is a failure, for those who will not wait for the lock.
    failing: AtomicBool,
}

struct Failure {
    cause: String,
    stamp: Stamp,
    pause: u64,
    retry_at: u64,
}

impl KeyCache {
    /// Starts from `previous` if it holds the same file, so that a policy which only names
    /// another master key cannot take working keys away.
    pub(crate) fn new(settings: &Keys, previous: Option<&Self>) -> Self {
        let previous = previous.filter(|cache| cache.settings.keyring == settings.keyring);
        Self {
            settings: settings.clone(),
            loaded: ArcSwapOption::new(previous.and_then(|cache| cache.loaded.load_full())),
            gate: ArcSwap::new(Gate::new()),
        }
    }

    /// The keyring as its file now is or, if that cannot be read, as it last was.
    pub(crate) fn latest(&self, log: &Log) -> Result<Loaded, Refusal> {
        if let Some(loaded) = self.up_to_date() {
            return Ok(loaded);
        }
        let gate = self.gate();
        let mut failure = match (gate.failure.try_lock(), self.loaded.load_full()) {
            (Ok(failure), _) => failure,
            // After a rewrap the load goes to the key manager, which may hang.
            (Err(_), Some(loaded))
                if loaded.keyring.inventory().is_rewrapping()
                    || gate.failing.load(Ordering::Relaxed) =>
            {
                return Ok(Loaded::clone(&loaded));
            }
            (Err(_), _) => gate.failure.lock().unwrap_or_else(PoisonError::into_inner),
        };
        if let Some(loaded) = self.up_to_date() {
            return Ok(loaded);
        }
        let stamp = Stamp::of(&self.settings.keyring);
        if failure.as_ref().is_none_or(|last| last.stamp != stamp || ticks() >= last.retry_at) {
            *failure = self.load(stamp, log).err().map(|error| {
                let cause = error.to_string();
                if failure.as_ref().is_none_or(|last| last.cause != cause) {
                    log.error(format_args!("cannot load the keys: {cause}"));
                }
                let pause = failure.as_ref().map_or(0, |last| last.pause * 2);
                let pause = pause.clamp(PAUSES.0, PAUSES.1);
                Failure { cause, stamp, pause, retry_at: ticks() + pause }
            });
            gate.failing.store(failure.is_some(), Ordering::Relaxed);
        }
        self.loaded.load().as_deref().cloned().ok_or_else(|| {
            let cause = failure.as_ref().map_or("", |failure| &failure.cause);
            Refusal::new(RefusalKind::Keys, format_args!("the keys cannot be had: {cause}"))
        })
    }

    /// The keyring if it has ever loaded, without trying to.
    pub(crate) fn last_good(&self) -> Option<Arc<Keyring>> {
        self.loaded.load().as_ref().map(|loaded| Arc::clone(&loaded.keyring))
    }

    fn up_to_date(&self) -> Option<Loaded> {
        let loaded = self.loaded.load_full()?;
        (loaded.stamp == Stamp::of(&self.settings.keyring)).then(|| Loaded::clone(&loaded))
    }

    fn load(&self, stamp: Stamp, log: &Log) -> Result<(), Error> {
        let Keys { keyring: path, master } = &self.settings;
        let keyring = match self.last_good() {
            Some(keyring) => keyring.reload(master)?,
            None => Keyring::open(path, master)?,
        };
        if !keyring.is_memory_locked() {
            log.warn_once("the keys may be swapped out: raise this process's `ulimit -l`");
        }
        self.loaded.store(Some(Arc::new(Loaded { keyring: Arc::new(keyring), stamp })));
        Ok(())
    }

    fn gate(&self) -> Arc<Gate> {
        let gate = self.gate.load_full();
        if gate.pid != std::process::id() {
            self.gate.compare_and_swap(&gate, Gate::new());
            return self.gate.load_full();
        }
        gate
    }
}

impl Gate {
    fn new() -> Arc<Self> {
        Arc::new(Self { pid: std::process::id(), failure: Mutex::new(None), failing: false.into() })
    }
}
