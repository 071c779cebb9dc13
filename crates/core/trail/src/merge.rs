//! The records of every file, merged in order of time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::Record;
use crate::reader::{self, FileReader, Piece, Unread};
use crate::record::{CHAIN_END, CHAIN_START};

/// Reads a trail without verifying it. A file is open only while its turn lasts.
pub struct Records {
    sources: Vec<Source>,
    /// The time of each source's next record.
    turns: BinaryHeap<Reverse<(Timestamp, usize)>>,
    since: Option<Timestamp>,
    unread: Vec<Unread>,
}

#[derive(Default)]
struct Source {
    path: PathBuf,
    reader: Option<FileReader>,
    next: Option<Box<Record>>,
    /// The first record of each chain that is open here.
    starts: HashMap<String, Record>,
    odd_lines: u64,
}

impl Records {
    /// The records under `dir`, from `since` on.
    pub fn open(dir: &Path, since: Option<Timestamp>) -> Self {
        let mut unread = Vec::new();
        let day = since.map(|since| Offset::UTC.to_datetime(since).date());
        let (mut sources, mut turns) = (Vec::new(), BinaryHeap::new());
        for path in reader::list(dir, day, &mut unread) {
            let source = || Source { path: path.clone(), ..Source::default() };
            if let Some(first) = source().read(&mut unread) {
                turns.push(Reverse((first.time, sources.len())));
                sources.push(source());
            }
        }
        Self { sources, turns, since, unread }
    }

    /// What has been passed over so far, and may have held records.
    pub fn unread(&self) -> &[Unread] {
        &self.unread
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
            let record = std::mem::replace(&mut source.next, next);
            if let Some(record) = record.filter(|record| Some(record.time) >= self.since) {
                return Some(*record);
            }
        }
    }
}

impl Source {
    /// The next record. After the last, the file is closed.
    fn read(&mut self, unread: &mut Vec<Unread>) -> Option<Record> {
        let record = self.try_read().inspect_err(|e| unread.push(Unread::new(&self.path, e)));
        let record = record.ok().flatten();
        if record.is_none() {
            (self.reader, self.starts) = Default::default();
            if self.odd_lines > 0 {
                let lines = self.odd_lines;
                let cause = format!("{lines} line(s) are not records: run `mqseal audit verify`");
                unread.push(Unread { path: self.path.clone(), cause });
            }
        }
        record
    }

    fn try_read(&mut self) -> std::io::Result<Option<Record>> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            closed => closed.insert(FileReader::open(&self.path)?),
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
