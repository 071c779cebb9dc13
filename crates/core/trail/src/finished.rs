//! Which of the audit folder's files can be archived, and which of those can then be removed.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};

use crate::folder::{self, Listing};
use crate::reader::{FileReader, Piece};
use crate::record::{ARCHIVE, CHAIN_END, CHAIN_START};
use crate::{Action, Liveness, Record, Unread};

/// How long after midnight a process may still begin a chain in the last day's file.
const GRACE: SignedDuration = SignedDuration::from_mins(1);

/// The files of the days before some date.
#[derive(Debug, Default)]
pub struct OldDays {
    /// By name.
    pub files: Vec<OldFile>,
    /// What could not be read. It may show that a process needs one of the files.
    pub unread: Vec<Unread>,
    /// The name and SHA-256 of each file that an `archive` record names.
    pub recorded: HashSet<(String, String)>,
}

/// One file of an earlier day.
#[derive(Debug)]
pub struct OldFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its name as it was written, without `.gz`.
    pub name: String,
    /// The day in that name.
    pub day: Date,
    /// How many records it holds.
    pub records: u64,
    /// Its length on disk, before it was read.
    pub len: u64,
    /// Why it has to stay, if it has.
    pub hold: Option<Hold>,
}

/// Why a file stays in the audit folder.
#[derive(Debug)]
pub enum Hold {
    /// Its day has only just ended.
    TooRecent,
    /// It is in a folder below the audit folder, where mqseal did not put it.
    Elsewhere,
    /// This process has a chain open in it, and will write the closing record there.
    Open(Holder),
    /// It is complete, but only it says what this process has loaded.
    Needed(Holder),
}

/// A process that may still run.
#[derive(Clone, Debug)]
pub struct Holder {
    /// Its host.
    pub host: String,
    /// What it is.
    pub program: String,
    /// Its process id.
    pub pid: u32,
    /// `Running`, or `Unknown` if it cannot be seen from here.
    pub state: Liveness,
}

/// What the trail has of a process that has not been seen to end. Numbers are places in the list
/// of files.
struct Traces {
    holder: Holder,
    /// The file of each chain that has no end.
    open: HashMap<String, usize>,
    /// Each `load`: its time, its file, and its policy unless it failed.
    loads: Vec<(Timestamp, usize, Option<String>)>,
    /// The last file in which it stored a message under each key.
    stores: HashMap<String, usize>,
}

type Processes = HashMap<(String, Option<u32>, String), Option<Traces>>;

impl OldDays {
    /// Reads all of `dir`. `is_stopped` vouches for the end of a process that cannot be seen from
    /// here, and `progress` is told how many files are read, of how many.
    pub fn find(
        dir: &Path,
        before: Date,
        is_stopped: impl Fn(&Holder) -> bool,
        progress: impl Fn(u64, u64),
    ) -> Self {
        let settled = folder::day_of(Timestamp::now() - GRACE);
        let listing = Listing::of(dir, &[]);
        let mut days = Self { unread: listing.unread, ..Self::default() };
        let (mut processes, mut files) = (Processes::new(), Vec::new());
        for (index, path) in listing.files.iter().enumerate() {
            progress(index as u64, listing.files.len() as u64);
            let read = path
                .metadata()
                .and_then(|facts| Ok((facts.len(), days.read(path, index, &mut processes)?)));
            let read = read.inspect_err(|error| days.unread.push(Unread::new(path, error))).ok();
            let name = folder::name_of(path);
            let day = folder::day_in(&name).filter(|&day| day < before);
            files.push(day.zip(read).map(|(day, (len, records))| {
                let hold = (path.parent() != Some(dir)).then_some(Hold::Elsewhere);
                let hold = hold.or((day >= settled).then_some(Hold::TooRecent));
                OldFile { path: path.clone(), name, day, records, len, hold }
            }));
        }
        let may_run = |traces: &Traces| {
            traces.holder.state == Liveness::Running
                || !traces.open.is_empty() && !is_stopped(&traces.holder)
        };
        let running: Vec<_> = processes.into_values().flatten().filter(may_run).collect();
        let mut hold = |index: usize, why| {
            if let Some(file) = &mut files[index] {
                file.hold.get_or_insert(why);
            }
        };
        for Traces { open, holder, .. } in &running {
            open.values().for_each(|&index| hold(index, Hold::Open(holder.clone())));
        }
        for traces in running {
            let holder = traces.holder.clone();
            traces.needed().into_iter().for_each(|index| hold(index, Hold::Needed(holder.clone())));
        }
        days.files = files.into_iter().flatten().collect();
        days
    }

    /// Notes what one file says of each process, and counts its records.
    fn read(&mut self, path: &Path, index: usize, processes: &mut Processes) -> io::Result<u64> {
        let (mut reader, mut writers, mut count) = (FileReader::open(path)?, HashMap::new(), 0);
        while let Some((_, piece)) = reader.next()? {
            let Piece::Record(record, ..) = piece else { continue };
            count += 1;
            if record.action == ARCHIVE {
                self.recorded.insert((record.detail.clone(), record.message.clone()));
            } else if record.action == CHAIN_START {
                let id = (record.host.clone(), record.pid, record.instance.clone());
                if !processes.contains_key(&id) {
                    // Asked before the rest is read: a process that has ended has written it all.
                    processes.insert(id.clone(), Traces::of(&record));
                }
                writers.insert(record.stream.clone(), id);
            }
            if let Some(Some(traces)) =
                writers.get(&record.stream).and_then(|id| processes.get_mut(id))
            {
                traces.note(record, index);
            }
        }
        Ok(count)
    }
}

impl Traces {
    fn of(start: &Record) -> Option<Self> {
        let (host, program, state) =
            (start.host.clone(), start.program.clone(), Liveness::of(start));
        let holder = Holder { host, program, pid: start.pid.unwrap_or(0), state };
        let (open, loads, stores) = Default::default();
        (state != Liveness::Ended).then_some(Self { holder, open, loads, stores })
    }

    fn note(&mut self, record: Record, file: usize) {
        let stores = [Action::Put, Action::Quarantine, Action::Spool].map(Action::name);
        match &*record.action {
            CHAIN_START => drop(self.open.insert(record.stream, file)),
            CHAIN_END => drop(self.open.remove(&record.stream)),
            action if action == Action::Load.name() => {
                let policy = (record.outcome == "ok").then_some(record.policy);
                self.loads.push((record.time, file, policy));
            }
            action if stores.contains(&action) && record.outcome == "ok" => {
                self.stores.insert(record.key, file);
            }
            _ => {}
        }
    }

    /// The files without which `status` and `key destroy` would say something else of it.
    fn needed(mut self) -> Vec<usize> {
        if self.loads.is_empty() {
            return self.stores.into_values().collect();
        }
        self.loads.sort();
        let (mut files, mut in_force, mut rejected) = (Vec::new(), None, false);
        for (_, file, policy) in self.loads {
            // A rejected edit stays rejected until another policy is loaded.
            rejected = policy.is_none() || rejected && policy == in_force;
            if !rejected {
                files.clear();
            }
            files.push(file);
            in_force = policy.or(in_force);
        }
        files
    }
}
