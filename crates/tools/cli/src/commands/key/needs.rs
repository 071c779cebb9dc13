//! Whether stores show that no message needs some keys. They are read as `audit scan` reads them.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use memchr::memmem;
use mqseal_envelope::{KeyId, Nonce};
use mqseal_stores::{Content, Found, Gap, Limits, Place, Span, Visitor};

use crate::commands::policy::report::count;
use crate::context::printable;

/// How many places and gaps are shown.
const SHOWN: usize = 20;

/// A page header that splits a key's id leaves one of its halves whole.
const HALF: usize = size_of::<KeyId>() / 2;

#[derive(Default)]
struct Needs<'a> {
    keys: &'a [KeyId],
    messages: HashSet<Nonce>,
    places: BTreeMap<String, usize>,
    gaps: Vec<Gap>,
    envelopes: u64,
    /// In the current file: the halves of the keys' ids, and those in a header that was read.
    halves: usize,
    halves_read: usize,
    /// The last bytes of each open stream.
    tails: Vec<Vec<u8>>,
}

/// Why the keys cannot go, and what to do about it.
pub struct Objection {
    pub cause: String,
    pub next: &'static str,
}

pub fn objection(stores: &[PathBuf], spool: &Path, keys: &[KeyId]) -> Option<Objection> {
    let mut needs = Needs { keys, ..Needs::default() };
    needs.read(stores);
    let saw_none = needs.envelopes == 0 && !stores.is_empty();
    // An empty spool is as it should be.
    if std::fs::read_dir(spool).map_or(spool.exists(), |mut entries| entries.next().is_some()) {
        needs.read(&[spool.into()]);
    }
    let list = |lines: &mut dyn Iterator<Item = String>| -> String {
        lines.take(SHOWN).map(|line| format!("\n  {}", printable(&line))).collect()
    };
    let (cause, next) = if !needs.messages.is_empty() {
        let places =
            list(&mut needs.places.iter().map(|(place, count)| format!("{count} in {place}")));
        let messages = count(needs.messages.len(), "message");
        (
            format!("the key is needed by {messages}:{places}"),
            "Wait until the broker has dropped those files",
        )
    } else if !needs.gaps.is_empty() {
        let gaps = list(&mut needs.gaps.iter().map(Gap::to_string));
        (format!("the scan is not complete:{gaps}"), "Give it files that it can read")
    } else if saw_none {
        (
            "the scan saw no envelope at all, so it may not have seen the store".into(),
            "Give it the broker's data folder or a dump of its database, with a sealed message in it",
        )
    } else {
        return None;
    };
    Some(Objection { cause, next })
}

impl Needs<'_> {
    fn read(&mut self, paths: &[PathBuf]) {
        let listing = mqseal_stores::walk(paths);
        self.gaps.extend(listing.gaps);
        for file in listing.files {
            let limits = Limits { hold: 0, ..Limits::default() };
            match file.open() {
                Ok(mut source) => {
                    _ = mqseal_stores::read(&file.path, file.len, &mut source, limits, self)
                }
                Err(gap) => self.gap(gap),
            }
            if std::mem::take(&mut self.halves) > std::mem::take(&mut self.halves_read) {
                let reason = "a piece of an envelope names the key".into();
                self.gap(Gap { place: Place::file(&file.path), offset: None, reason });
            }
        }
    }

    fn doubt(&mut self, found: &Found<'_>, reason: &str) {
        let (place, offset) = (found.place.clone(), Some(found.offset));
        self.gap(Gap { place, offset, reason: reason.into() });
    }
}

impl Visitor for Needs<'_> {
    fn found(&mut self, found: &Found<'_>) {
        self.envelopes += u64::from(matches!(found.content, Content::Sealed { .. }));
        let is_quote = found.message.is_some_and(|message| message.report)
            && matches!(found.content, Content::Broken { .. });
        match (found.content.header(), found.message) {
            (Some(header), _) if self.keys.contains(&header.key) => {
                self.halves_read += 2;
                if !is_quote && self.messages.insert(header.nonce) {
                    let on = found.message.map(|it| format!(" on {}", it.destination.name));
                    let place = format!("{}{}", found.place.path.display(), on.unwrap_or_default());
                    *self.places.entry(place).or_default() += 1;
                }
            }
            (None, Some(_)) if !is_quote && matches!(found.content, Content::Broken { .. }) => {
                self.doubt(
                    found,
                    "an envelope is damaged or of a later version, and may need any key",
                );
            }
            (None, Some(message)) if message.destination.name.is_empty() => {
                self.doubt(found, "a clear message names no destination");
            }
            _ => {}
        }
    }

    fn gap(&mut self, gap: Gap) {
        if self.gaps.len() < SHOWN {
            self.gaps.push(gap);
        }
    }

    fn begin_stream(&mut self, _: &Place) {
        self.tails.push(Vec::new());
    }

    fn search(&mut self, level: usize, span: &Span<'_>) {
        let tail = &mut self.tails[level];
        tail.extend_from_slice(span.bytes);
        let halves = self.keys.iter().flat_map(|key| key.0.chunks(HALF));
        self.halves += halves.map(|half| memmem::find_iter(tail, half).count()).sum::<usize>();
        tail.drain(..tail.len().saturating_sub(HALF - 1));
    }

    fn end_stream(&mut self) {
        self.tails.pop();
    }
}
