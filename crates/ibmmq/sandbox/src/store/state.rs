//! What a queue manager holds, and the changes that are logged.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use libmqm_sys::MQMD;
use mqseal_mqi::Hobj;
use serde::{Deserialize, Serialize};

use super::{Key, Message};
use crate::{Grant, Queue};

/// How many of a queue's latest arrivals are remembered.
const ARRIVALS: usize = 4096;

/// A connection: its process and its handle there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Owner(pub u32, pub i32);

/// One record of the log.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "do")]
pub(crate) enum Change {
    /// A queue with an owner is temporary.
    Define {
        queue: Queue,
        owner: Option<Owner>,
    },
    Delete {
        queue: String,
    },
    /// With an owner, the put belongs to its unit of work.
    Put {
        queue: String,
        key: Key,
        owner: Option<Owner>,
        /// When, in milliseconds since 1970.
        time: i64,
        #[serde(skip)]
        message: Arc<Message>,
    },
    /// With an owner, the get belongs to its unit of work.
    Get {
        queue: String,
        key: Key,
        owner: Option<Owner>,
    },
    /// Without an owner, an unlock.
    Lock {
        queue: String,
        key: Key,
        owner: Option<Owner>,
    },
    /// Sets or clears the mark that co-operating handles share.
    Mark {
        queue: String,
        key: Key,
        marked: bool,
    },
    /// A handle on a local queue, for input or output.
    Open {
        queue: String,
        owner: Owner,
        handle: Hobj,
        options: i32,
    },
    Close {
        owner: Owner,
        handle: Hobj,
    },
    /// A message's backout count, in an image.
    Backouts {
        queue: String,
        key: Key,
        count: i32,
    },
    /// Ends the records that stand for all earlier ones, of which there were this many.
    Image {
        changes: u64,
    },
    Grant {
        grant: Grant,
    },
    Commit {
        owner: Owner,
    },
    Back {
        owner: Owner,
    },
    /// A disconnect, which backs out.
    End {
        owner: Owner,
    },
    Subscribe {
        name: String,
        subscriber: Subscriber,
    },
    Unsubscribe {
        name: String,
    },
    Retain {
        topic: String,
        #[serde(skip)]
        message: Arc<Message>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Subscriber {
    pub topic: String,
    pub selector: String,
    pub queue: String,
    pub managed: bool,
    /// Unless it is durable.
    pub owner: Option<Owner>,
}

#[derive(Default)]
pub(crate) struct State {
    pub queues: HashMap<String, StoredQueue>,
    pub subscribers: BTreeMap<String, Subscriber>,
    pub retained: BTreeMap<String, Arc<Message>>,
    pub grants: Vec<Grant>,
    /// The connections that hold anything, each with its unit of work.
    pub owners: HashMap<Owner, Vec<(String, Key)>>,
    /// The queue and the options of each handle for input or output.
    pub open: HashMap<(Owner, Hobj), (String, i32)>,
    /// Grows with every change but an open or a close, and so numbers messages and dynamic queues.
    pub changes: u64,
}

#[derive(Default)]
pub(crate) struct StoredQueue {
    pub definition: Queue,
    pub entries: BTreeMap<Key, Entry>,
    pub owner: Option<Owner>,
    /// The messages that last became available, and how many ever have.
    arrivals: VecDeque<Key>,
    pub arrived: usize,
}

pub(crate) struct Entry {
    pub message: Arc<Message>,
    pub backouts: i32,
    pub time: i64,
    pub hold: Option<Hold>,
    /// It is marked for co-operating handles.
    pub marked: bool,
}

/// Why a message is not available.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    Put,
    Got,
    Locked(Owner),
}

impl Change {
    /// Whether it is an open or a close, which need not outlast the host.
    pub fn is_of_handle(&self) -> bool {
        matches!(self, Self::Open { .. } | Self::Close { .. })
    }
}

impl Owner {
    pub fn is_alive(self) -> bool {
        let process = rustix::process::Pid::from_raw(self.0 as i32);
        process.is_some_and(|pid| {
            rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH)
        })
    }
}

impl Entry {
    pub fn descriptor(&self) -> MQMD {
        MQMD { BackoutCount: self.backouts, ..self.message.md }
    }
}

impl StoredQueue {
    /// CURDEPTH, which counts uncommitted puts, and leaves out uncommitted gets.
    pub fn depth(&self) -> usize {
        self.entries.values().filter(|entry| entry.hold != Some(Hold::Got)).count()
    }

    /// The earliest place at which a message became available since `arrived` had that value.
    pub fn earliest_since(&self, arrived: usize) -> Option<Key> {
        match self.arrived.checked_sub(arrived) {
            Some(count) if count <= self.arrivals.len() => {
                self.arrivals.iter().rev().take(count).copied().min()
            }
            _ => Some(Key::default()),
        }
    }

    fn hold(&mut self, key: Key, hold: Option<Hold>) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        entry.hold = hold;
        if hold.is_none() {
            if self.arrivals.len() == ARRIVALS {
                self.arrivals.pop_front();
            }
            self.arrivals.push_back(key);
            self.arrived += 1;
        }
    }
}

impl State {
    pub fn next_key(&self, priority: i32) -> Key {
        Key::new(priority, self.changes + 1)
    }

    /// Whether a connection has a unit of work under way.
    pub fn has_unit(&self, owner: Owner) -> bool {
        self.owners.get(&owner).is_some_and(|unit| !unit.is_empty())
    }

    /// How many handles of running processes have a queue open with any of these options.
    pub fn open_count(&self, queue: &str, options: i32) -> usize {
        let counts = |((owner, _), (name, own)): &(&(Owner, Hobj), &(String, i32))| {
            own & options != 0 && name == queue && owner.is_alive()
        };
        self.open.iter().filter(counts).count()
    }

    /// The records that rebuild it, when no unit of work is under way and no queue is open.
    pub fn image(&self) -> Vec<Change> {
        let grants = self.grants.iter().map(|grant| Change::Grant { grant: grant.clone() });
        let mut all: Vec<_> = grants.collect();
        for (queue, stored) in &self.queues {
            all.push(Change::Define { queue: stored.definition.clone(), owner: stored.owner });
            for (&key, entry) in &stored.entries {
                let (time, message, count) = (entry.time, entry.message.clone(), entry.backouts);
                all.push(Change::Put { queue: queue.clone(), key, owner: None, time, message });
                all.extend((count > 0).then(|| Change::Backouts {
                    queue: queue.clone(),
                    key,
                    count,
                }));
            }
        }
        let (subscribers, retained) = (self.subscribers.clone(), self.retained.clone());
        all.extend(
            subscribers
                .into_iter()
                .map(|(name, subscriber)| Change::Subscribe { name, subscriber }),
        );
        all.extend(retained.into_iter().map(|(topic, message)| Change::Retain { topic, message }));
        all.push(Change::Image { changes: self.changes });
        all
    }

    pub fn apply(&mut self, change: Change) {
        self.changes += u64::from(!change.is_of_handle());
        match change {
            Change::Open { queue, owner, handle, options } => {
                self.open.insert((owner, handle), (queue, options));
            }
            Change::Close { owner, handle } => drop(self.open.remove(&(owner, handle))),
            Change::Backouts { queue, key, count } => {
                let entry = self.queues.get_mut(&queue).and_then(|it| it.entries.get_mut(&key));
                entry.into_iter().for_each(|entry| entry.backouts = count);
            }
            Change::Image { changes } => self.changes = changes,
            Change::Define { queue, owner } => {
                self.note(owner);
                let stored = self.queues.entry(queue.name.clone()).or_default();
                (stored.definition, stored.owner) = (queue, owner);
            }
            Change::Delete { queue } => drop(self.queues.remove(&queue)),
            Change::Put { queue, key, owner, time, message } => {
                let Some(stored) = self.queues.get_mut(&queue) else { return };
                let entry = Entry { message, backouts: 0, time, hold: None, marked: false };
                stored.entries.insert(key, entry);
                stored.hold(key, owner.map(|_| Hold::Put));
                self.note(owner).into_iter().for_each(|unit| unit.push((queue.clone(), key)));
            }
            Change::Get { queue, key, owner } => {
                let Some(stored) = self.queues.get_mut(&queue) else { return };
                stored.hold(key, Some(Hold::Got));
                match owner {
                    Some(owner) => self.owners.entry(owner).or_default().push((queue, key)),
                    None => drop(stored.entries.remove(&key)),
                }
            }
            Change::Lock { queue, key, owner } => {
                self.note(owner);
                if let Some(stored) = self.queues.get_mut(&queue) {
                    stored.hold(key, owner.map(Hold::Locked));
                }
            }
            Change::Mark { queue, key, marked } => {
                let Some(stored) = self.queues.get_mut(&queue) else { return };
                let Some(entry) = stored.entries.get_mut(&key) else { return };
                entry.marked = marked;
                let hold = entry.hold;
                stored.hold(key, hold);
            }
            Change::Grant { grant } => self.grants.push(grant),
            Change::Commit { owner } => self.resolve(owner, true),
            Change::Back { owner } => self.resolve(owner, false),
            Change::End { owner } => self.end(owner),
            Change::Subscribe { name, subscriber } => {
                self.note(subscriber.owner);
                self.subscribers.insert(name, subscriber);
            }
            Change::Unsubscribe { name } => drop(self.subscribers.remove(&name)),
            Change::Retain { topic, message } => drop(self.retained.insert(topic, message)),
        }
    }

    fn note(&mut self, owner: Option<Owner>) -> Option<&mut Vec<(String, Key)>> {
        Some(self.owners.entry(owner?).or_default())
    }

    fn resolve(&mut self, owner: Owner, commit: bool) {
        for (queue, key) in self.owners.get_mut(&owner).map(std::mem::take).unwrap_or_default() {
            let Some(stored) = self.queues.get_mut(&queue) else { continue };
            let Some(entry) = stored.entries.get_mut(&key) else { continue };
            let got = entry.hold == Some(Hold::Got);
            if got == commit {
                stored.entries.remove(&key);
            } else {
                (entry.backouts, entry.marked) = (entry.backouts + i32::from(got), false);
                stored.hold(key, None);
            }
        }
    }

    fn end(&mut self, owner: Owner) {
        self.resolve(owner, false);
        self.owners.remove(&owner);
        self.subscribers.retain(|_, subscriber| subscriber.owner != Some(owner));
        self.queues.retain(|_, queue| queue.owner != Some(owner));
        for queue in self.queues.values_mut() {
            let held = queue.entries.iter().filter(|(_, e)| e.hold == Some(Hold::Locked(owner)));
            for key in held.map(|(key, _)| *key).collect::<Vec<_>>() {
                queue.hold(key, None);
            }
        }
    }
}
