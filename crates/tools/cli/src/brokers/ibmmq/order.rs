//! The order that a queue had when its reseal began.
//!
//! MQ cannot replace a message where it stands, so each goes to the back, and between two units of
//! work the queue is out of order. A note, which is on disk before each commit, gives every message's
//! rank by its fingerprint, both before and after it is resealed. So a later run can finish the work,
//! whatever was committed, consumed or added meanwhile.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context as _, anyhow};
use sha2::{Digest, Sha256};

use super::manager::Manager;
use super::queue::{Entry, Fingerprint, Queue};

/// Each later line is a rank and a fingerprint in hex.
const FIRST_LINE: &str = "mqseal queue order 1\n";

pub struct Order {
    path: PathBuf,
    by_priority: bool,
    /// Messages that are alike share a fingerprint. Their ranks ascend.
    ranks: HashMap<Fingerprint, Vec<usize>>,
    unwritten: String,
    file: Option<File>,
}

impl Order {
    /// What an unfinished reseal noted, if anything.
    pub fn noted(manager: &Manager, queue: &Queue) -> anyhow::Result<Self> {
        let name = format!("{} {} {}", manager.home.display(), manager.name, queue.name);
        let name = hex::encode(&Sha256::digest(name)[..16]);
        let path = manager.policy().audit.dir.join("reseal").join(name);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => FIRST_LINE.into(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let ranks = parse(&text).ok_or_else(|| {
            let (path, queue) = (path.display(), &queue.name);
            anyhow!(
                "{path}, the order of {queue}, is damaged: delete it to take the queue as it is"
            )
        })?;
        let by_priority = queue.heeds_priority();
        Ok(Self { path, by_priority, ranks, unwritten: String::new(), file: None })
    }

    pub fn is_empty(&self) -> bool {
        self.ranks.is_empty()
    }

    /// Messages keep their order only among those of the same lane.
    pub fn lane(&self, entry: &Entry) -> i32 {
        if self.by_priority { entry.priority.clamp(0, 9) } else { 0 }
    }

    /// Whether the queue's whole messages stand as they should.
    pub fn holds(&self, entries: &[Entry]) -> bool {
        let mut last = HashMap::new();
        self.sort(entries).into_iter().all(|at| last.insert(self.lane(&entries[at]), at) < Some(at))
    }

    /// The places of the whole messages, in the order that they are to have. New ones come last.
    fn sort(&self, entries: &[Entry]) -> Vec<usize> {
        // Of messages that are alike, the first have been resealed or read, so the last ranks are left.
        let mut ranks = self.ranks.clone();
        let whole = entries.iter().enumerate().rev().filter(|(_, entry)| entry.is_whole);
        let mut ranked: Vec<_> = whole
            .map(|(at, entry)| {
                (ranks.get_mut(&entry.fingerprint).and_then(Vec::pop).unwrap_or(usize::MAX), at)
            })
            .collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, at)| at).collect()
    }

    /// Ranks the queue's messages afresh, and gives their places by rank.
    pub fn begin(&mut self, entries: &[Entry]) -> Vec<usize> {
        let sorted = self.sort(entries);
        (self.ranks, self.unwritten, self.file) = (HashMap::new(), FIRST_LINE.into(), None);
        sorted.iter().enumerate().for_each(|(rank, &at)| self.add(rank, entries[at].fingerprint));
        sorted
    }

    pub fn add(&mut self, rank: usize, fingerprint: Fingerprint) {
        self.ranks.entry(fingerprint).or_default().push(rank);
        let _ = writeln!(self.unwritten, "{rank} {}", hex::encode(fingerprint));
    }

    /// Puts the note on disk.
    pub fn write(&mut self) -> anyhow::Result<()> {
        self.try_write().with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn try_write(&mut self) -> io::Result<()> {
        let text = std::mem::take(&mut self.unwritten);
        if let Some(file) = &mut self.file {
            return file.write_all(text.as_bytes()).and_then(|()| file.sync_data());
        }
        let (draft, folders) = (self.path.with_extension("new"), self.path.ancestors().skip(1));
        self.path.parent().map(fs::create_dir_all).transpose()?;
        let file = self.file.insert(File::create(&draft)?);
        file.write_all(text.as_bytes())?;
        file.sync_data()?;
        fs::rename(draft, &self.path)?;
        folders.take(2).try_for_each(|folder| File::open(folder)?.sync_all())
    }

    /// Removes the note, once the queue is in order.
    pub fn finish(self) {
        // One that stays does no harm, since the queue agrees with it.
        let _ = fs::remove_file(&self.path);
        let _ = self.path.parent().map(fs::remove_dir);
    }
}

/// A last line that is cut short belongs to a unit of work that was never committed.
fn parse(text: &[u8]) -> Option<HashMap<Fingerprint, Vec<usize>>> {
    let lines = text.strip_prefix(FIRST_LINE.as_bytes())?.split_inclusive(|&byte| byte == b'\n');
    let mut ranks = HashMap::<_, Vec<_>>::new();
    for line in lines.filter_map(|line| line.strip_suffix(b"\n")) {
        let (rank, digits) = str::from_utf8(line).ok()?.split_once(' ')?;
        let fingerprint = hex::decode(digits).ok()?.try_into().ok()?;
        ranks.entry(fingerprint).or_default().push(rank.parse().ok()?);
    }
    Some(ranks)
}
