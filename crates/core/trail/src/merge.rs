//! The records of every file, merged in order of time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;

use crate::Record;
use crate::folder::{self, Listing};
use crate::reader::{FileReader, Piece, Unread};
use crate::record::{ARCHIVE, CHAIN_END, CHAIN_START};

/// Reads a trail without verifying it. A file is open only while its turn lasts.
pub struct Records {
    dir: PathBuf,
    sources: Vec<Source>,
    /// The time of each source's next record.
    turns: BinaryHeap<Reverse<(Timestamp, usize)>>,
    since: Option<Timestamp>,
    unread: Vec<Unread>,
    foreign: Vec<PathBuf>,
    /// The name of every file that was found.
    names: HashSet<String>,
    archived: BTreeMap<Date, String>,
    /// When following: the highest record of each chain so far.
    heads: Option<HashMap<String, u64>>,
}

#[derive(Default)]
struct Source {
    path: PathBuf,
    reader: Option<FileReader>,
    next: Option<Box<Record>>,
    /// The first record of each chain that is open here.
    starts: HashMap<String, Record>,
    odd_lines: u64,
    /// Whether a last line that lacks its end is left for later.
    follows: bool,
    /// How much of the file has been read.
    offset: u64,
    /// Its inode and length before that.
    seen: Option<(u64, u64)>,
    /// It came later, and may be a file that was read under another name.
    may_repeat: bool,
}

impl Records {
    /// The records under `dir`, from `since` on.
    pub fn open(dir: &Path, since: Option<Timestamp>) -> Self {
        Self::with_archives(dir, &[], since)
    }

    /// The same, and those in folders that `audit archive` filled.
    pub fn with_archives(dir: &Path, archives: &[PathBuf], since: Option<Timestamp>) -> Self {
        Self::new(dir, archives, since, false)
    }

    /// The same, for a reader that will [look again](Self::look_again).
    pub fn following(dir: &Path, archives: &[PathBuf], since: Option<Timestamp>) -> Self {
        Self::new(dir, archives, since, true)
    }

    fn new(dir: &Path, archives: &[PathBuf], since: Option<Timestamp>, follows: bool) -> Self {
        let mut listing = Listing::of(dir, archives);
        let sources: Vec<_> = listing.files.iter().map(|path| Source::new(path, follows)).collect();
        listing.keep_since(since.map(folder::day_of), |record| Some(record.time) >= since);
        listing.drop_copies();
        let mut records = Self {
            dir: dir.into(),
            names: sources.iter().map(|source| folder::name_of(&source.path)).collect(),
            sources,
            turns: BinaryHeap::new(),
            since,
            unread: listing.unread,
            foreign: listing.foreign,
            archived: BTreeMap::new(),
            heads: follows.then(HashMap::new),
        };
        let wanted: HashSet<_> = listing.files.into_iter().collect();
        for index in 0..records.sources.len() {
            if wanted.contains(&records.sources[index].path) {
                records.queue(index);
            }
        }
        records
    }

    /// Once the records have run out, goes on with what has been written since, in any file.
    /// What was passed over is then listed afresh.
    pub fn look_again(&mut self) {
        let listing = Listing::of(&self.dir, &[]);
        (self.unread, self.foreign) = (listing.unread, listing.foreign);
        self.turns.clear();
        let known = self.sources.drain(..).map(|source| (source.path.clone(), source));
        let mut known: HashMap<_, _> = known.collect();
        for path in listing.files {
            if folder::is_gzip(&path) && path.with_extension("").exists() {
                // gzip has not finished.
                continue;
            }
            let fresh = Source { may_repeat: true, ..Source::new(&path, true) };
            let (source, has_news) = match known.remove(&path) {
                Some(old) if old.seen == fresh.seen => (old, false),
                Some(old) if old.has_grown_to(&fresh) => (Source { seen: fresh.seen, ..old }, true),
                _ => (fresh, true),
            };
            self.sources.push(source);
            if has_news {
                self.queue(self.sources.len() - 1);
            }
        }
    }

    /// What has been passed over so far, and may have held records.
    pub fn unread(&self) -> &[Unread] {
        &self.unread
    }

    /// Files that were passed over because they are not mqseal's.
    pub fn foreign(&self) -> &[PathBuf] {
        &self.foreign
    }

    /// The days that the records so far say were archived and that were not given, and where
    /// each went.
    pub fn archived(&self) -> &BTreeMap<Date, String> {
        &self.archived
    }

    /// Gives a source its turn, without keeping its file open until then.
    fn queue(&mut self, index: usize) {
        let Source { path, follows, offset, .. } = &self.sources[index];
        let (path, follows, offset) = (path.clone(), *follows, *offset);
        let mut probe = Source { path, follows, offset, ..Source::default() };
        if let Some(first) = probe.read(&mut self.unread) {
            self.turns.push(Reverse((first.time, index)));
        }
    }

    fn note_archived(&mut self, record: &Record) {
        let day = folder::day_in(&record.detail);
        if let Some(day) = day.filter(|&day| Some(day) >= self.since.map(folder::day_of))
            && !self.names.contains(&record.detail)
        {
            self.archived.insert(day, record.origin.clone());
        }
    }
}

impl Iterator for Records {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        loop {
            let Reverse((_, index)) = self.turns.pop()?;
            let source = &mut self.sources[index];
            let next = source.read(&mut self.unread).map(Box::new);
            self.turns.extend(next.as_ref().map(|next| Reverse((next.time, index))));
            let Some(record) = std::mem::replace(&mut source.next, next) else { continue };
            if let Some(heads) = &mut self.heads {
                if heads.get(&record.stream).is_none_or(|&head| record.seq > head) {
                    heads.insert(record.stream.clone(), record.seq);
                } else if source.may_repeat {
                    continue;
                }
            }
            if record.action == ARCHIVE && record.outcome == "ok" {
                self.note_archived(&record);
            }
            if Some(record.time) >= self.since {
                return Some(*record);
            }
        }
    }
}

impl Source {
    fn new(path: &Path, follows: bool) -> Self {
        let facts = follows.then(|| path.metadata().ok()).flatten();
        let seen = facts.map(|facts| (facts.ino(), facts.len()));
        Self { path: path.into(), follows, seen, ..Self::default() }
    }

    fn has_grown_to(&self, now: &Self) -> bool {
        let Some(((inode, _), (inode_now, len))) = self.seen.zip(now.seen) else { return false };
        inode == inode_now && len >= self.offset && !folder::is_gzip(&self.path)
    }

    /// The next record. After the last, the file is closed.
    fn read(&mut self, unread: &mut Vec<Unread>) -> Option<Record> {
        let record = self.try_read().inspect_err(|e| unread.push(Unread::new(&self.path, e)));
        let record = record.ok().flatten();
        if record.is_none() {
            self.offset = self.reader.take().map_or(self.offset, |reader| reader.offset());
            if !self.follows {
                self.starts = HashMap::new();
            }
            if self.odd_lines > 0 {
                let lines = std::mem::take(&mut self.odd_lines);
                let cause = format!("{lines} line(s) are not records: run `mqseal audit verify`");
                unread.push(Unread { path: self.path.clone(), cause });
            }
        }
        record
    }

    fn try_read(&mut self) -> std::io::Result<Option<Record>> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            closed => closed.insert(FileReader::resume(&self.path, self.offset, self.follows)?),
        };
        let mut record = loop {
            match reader.next()? {
                None => return Ok(None),
                Some((_, Piece::Record(record, ..))) => break record,
                Some((_, Piece::Torn)) => {}
                Some((_, Piece::Newer | Piece::Junk)) => self.odd_lines += 1,
            }
        };
        if record.action == CHAIN_START {
            self.starts.insert(record.stream.clone(), record.clone());
        } else if let Some(start) = self.starts.get(&record.stream) {
            record.host.clone_from(&start.host);
            record.program.clone_from(&start.program);
            record.instance.clone_from(&start.instance);
            (record.pid, record.uid) = (start.pid, start.uid);
        }
        if record.action == CHAIN_END {
            self.starts.remove(&record.stream);
        }
        Ok(Some(record))
    }
}
