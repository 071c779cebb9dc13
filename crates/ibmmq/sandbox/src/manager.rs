//! One queue manager: its settings, its store and its exit.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use mqseal_mqi::Reason;
use parking_lot::Mutex;

use crate::face::{ConversionExit, InitExit};
use crate::store::{Change, Store};
use crate::{Client, Config, Grant, Login, Queue};

const CONFIG_FILE: &str = "qm.json";

/// A sandbox. Clones share it, and other processes may have its folder open too.
#[derive(Clone)]
pub struct QueueManager(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub config: Config,
    pub store: Store,
    pub reads: AtomicUsize,
    pub exit_failures: Mutex<BTreeSet<Reason>>,
    pub linked_exit: Mutex<Option<InitExit>>,
    pub conversion_exit: Mutex<Option<ConversionExit>>,
}

impl QueueManager {
    /// Makes a new sandbox in `dir`. It never overwrites one.
    pub fn create(dir: &Path, config: &Config) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        let file = fs::File::create_new(dir.join(CONFIG_FILE))?;
        serde_json::to_writer_pretty(&file, config)?;
        Self::open(dir)
    }

    /// The sandbox in `dir`.
    pub fn open(dir: &Path) -> io::Result<Self> {
        let config: Config = serde_json::from_slice(&fs::read(dir.join(CONFIG_FILE))?)?;
        let store = Store::on_disk(dir, config.sync)?;
        Ok(Self::new(config, store))
    }

    /// A sandbox that keeps no log.
    pub fn in_memory(config: Config) -> Self {
        Self::new(config, Store::default())
    }

    fn new(config: Config, store: Store) -> Self {
        Self(Arc::new(Shared {
            config,
            store,
            reads: 0.into(),
            exit_failures: Mutex::default(),
            linked_exit: Mutex::default(),
            conversion_exit: Mutex::default(),
        }))
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Gives the entry point for a stanza that names no module.
    pub fn link_exit(&self, init: InitExit) {
        *self.0.linked_exit.lock() = Some(init);
    }

    /// Gives the data-conversion exit for formats that MQ does not know.
    pub fn link_conversion_exit(&self, convert: ConversionExit) {
        *self.0.conversion_exit.lock() = Some(convert);
    }

    /// Defines a queue, or alters one and keeps its messages.
    pub fn define(&self, queue: Queue) -> Result<(), Reason> {
        self.0.store.begin()?.change(Change::Define { queue, owner: None })
    }

    /// Adds to a user's authorities.
    pub fn grant(&self, grant: Grant) -> Result<(), Reason> {
        let mut store = self.0.store.begin()?;
        if store.grants.contains(&grant) { Ok(()) } else { store.change(Change::Grant { grant }) }
    }

    /// Drops the log's records of what is no longer held, as a queue manager does in time by using
    /// its extents again. It fails with 2042 while a queue is open or a unit of work is under way.
    pub fn drop_old_records(&self) -> Result<(), Reason> {
        self.0.store.begin()?.drop_old_records()
    }

    /// The reasons for which the exit's own calls have failed in this process.
    pub fn exit_failures(&self) -> BTreeSet<Reason> {
        self.0.exit_failures.lock().clone()
    }

    /// A queue's definition.
    pub fn definition(&self, name: &str) -> Option<Queue> {
        Some(self.0.store.begin().ok()?.queues.get(name)?.definition.clone())
    }

    /// How many messages a queue holds, uncommitted ones included.
    pub fn depth(&self, name: &str) -> Option<usize> {
        Some(self.0.store.begin().ok()?.queues.get(name)?.entries.len())
    }

    /// How many times this process has been given the whole data of a message. An exit cannot
    /// have decrypted more often.
    pub fn whole_reads(&self) -> usize {
        self.0.reads.load(Ordering::Relaxed)
    }

    /// MQCONN.
    pub fn connect(&self, login: &Login) -> Result<Client, Reason> {
        crate::face::connect(self, login).map(Client::new)
    }
}
