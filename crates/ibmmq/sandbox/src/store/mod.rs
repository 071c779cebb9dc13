//! The queues, and the log from which every process that shares them rebuilds them.

mod log;
mod message;
mod state;

use std::io;
use std::ops::Deref;
use std::path::Path;

use libmqm_sys as mq;
use mqseal_mqi::Reason;
use parking_lot::{Mutex, MutexGuard};

pub use log::LOG_FILE;
pub(crate) use message::{Key, Message};
pub(crate) use state::{Change, Entry, Hold, Owner, State, StoredQueue, Subscriber};

use log::Log;

#[derive(Default)]
pub(crate) struct Store(Mutex<(State, Option<Log>)>);

/// The state, up to date and locked against other threads and processes.
pub(crate) struct Access<'a> {
    guard: MutexGuard<'a, (State, Option<Log>)>,
}

impl Store {
    pub fn on_disk(dir: &Path, sync: bool) -> io::Result<Self> {
        Ok(Self(Mutex::new((State::default(), Some(Log::open(dir, sync)?)))))
    }

    pub fn begin(&self) -> Result<Access<'_>, Reason> {
        let mut access = Access { guard: self.0.lock() };
        if let (state, Some(log)) = &mut *access.guard {
            log.lock_and_replay(state).map_err(|_| mq::MQRC_RESOURCE_PROBLEM)?;
        }
        Ok(access)
    }
}

impl Access<'_> {
    pub fn change(&mut self, change: Change) -> Result<(), Reason> {
        let (state, log) = &mut *self.guard;
        if let Some(log) = log {
            log.append(&change).map_err(|_| mq::MQRC_Q_SPACE_NOT_AVAILABLE)?;
        }
        state.apply(change);
        Ok(())
    }

    /// Closes the handles of the connections that have ended.
    pub fn close_all(&mut self, has_ended: impl Fn(Owner) -> bool) -> Result<(), Reason> {
        let all: Vec<_> = self.open.keys().copied().filter(|it| has_ended(it.0)).collect();
        all.into_iter().try_for_each(|(owner, handle)| self.change(Change::Close { owner, handle }))
    }

    /// Replaces the log with an image of what is held now.
    pub fn drop_old_records(&mut self) -> Result<(), Reason> {
        self.reap()?;
        self.close_all(|owner| !owner.is_alive())?;
        if !self.open.is_empty() || self.owners.keys().any(|owner| self.has_unit(*owner)) {
            return Err(mq::MQRC_OBJECT_IN_USE);
        }
        let (state, Some(log)) = &mut *self.guard else { return Ok(()) };
        log.replace(&state.image()).map_err(|_| mq::MQRC_RESOURCE_PROBLEM)
    }

    /// Backs out and cleans up after the connections of processes that have died.
    pub fn reap(&mut self) -> Result<(), Reason> {
        let dead: Vec<_> = self.owners.keys().copied().filter(|owner| !owner.is_alive()).collect();
        dead.into_iter().try_for_each(|owner| self.change(Change::End { owner }))
    }
}

impl Deref for Access<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.guard.0
    }
}

impl Drop for Access<'_> {
    fn drop(&mut self) {
        if let Some(log) = &mut self.guard.1 {
            log.unlock();
        }
    }
}
