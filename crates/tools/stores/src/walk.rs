//! Lists the files under some paths, each once, whatever links lead to it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Take};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{Gap, Place};

/// What is under some paths.
#[derive(Debug, Default)]
pub struct Listing {
    /// The plain files, in order of name.
    pub files: Vec<StoreFile>,
    /// What may hold data, yet cannot be read.
    pub gaps: Vec<Gap>,
    /// What holds no data at rest: sockets, pipes, character devices and looping links.
    pub skipped: Vec<Gap>,
}

/// A plain file.
#[derive(Clone, Debug)]
pub struct StoreFile {
    /// Its path, as reached from the path that was given.
    pub path: PathBuf,
    /// Its length when it was listed.
    pub len: u64,
}

/// Follows links, since brokers' folders often link to logs on another disk.
pub fn walk(paths: &[impl AsRef<Path>]) -> Listing {
    let mut listing = Listing::default();
    let mut seen = HashSet::new();
    for root in paths {
        let (mut pending, mut has_file) = (vec![root.as_ref().to_owned()], false);
        let gaps = listing.gaps.len();
        while let Some(path) = pending.pop() {
            let gap = |reason: String| Gap { place: Place::file(&path), offset: None, reason };
            // What was asked for by name is never passed over quietly.
            let passed_over =
                if path == root.as_ref() { &mut listing.gaps } else { &mut listing.skipped };
            match fs::metadata(&path) {
                Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                    passed_over.push(gap("a link that loops".into()));
                }
                Err(error) => listing.gaps.push(unreadable(&path, &error)),
                Ok(facts) if !seen.insert((facts.dev(), facts.ino())) => {
                    has_file |= facts.is_file() || path == root.as_ref();
                }
                Ok(facts) if facts.is_file() => {
                    has_file = true;
                    listing.files.push(StoreFile { path, len: facts.len() });
                }
                Ok(facts) if facts.is_dir() => match children(&path) {
                    Ok(children) => pending.extend(children.into_iter().rev()),
                    Err(error) => listing.gaps.push(unreadable(&path, &error)),
                },
                Ok(facts) if facts.file_type().is_block_device() => {
                    listing.gaps.push(gap("a block device: scan a copy of it".into()));
                }
                Ok(_) => passed_over.push(gap("a socket, pipe or device".into())),
            }
        }
        if !has_file && listing.gaps.len() == gaps {
            let reason = "no file is there: check the path, and that its disk is mounted".into();
            listing.gaps.push(Gap { place: Place::file(root.as_ref()), offset: None, reason });
        }
    }
    listing
}

impl StoreFile {
    /// Opens it for reading, up to its present length: a busy log would otherwise never end.
    pub fn open(&self) -> Result<Take<File>, Gap> {
        let open = || {
            // It may have been replaced by a pipe since it was listed.
            let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
            let file = File::options().read(true).custom_flags(flags).open(&self.path)?;
            let facts = file.metadata()?;
            if !facts.is_file() {
                return Err(io::Error::other("it is no longer a plain file"));
            }
            Ok(file.take(facts.len()))
        };
        open().map_err(|error| unreadable(&self.path, &error))
    }
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let children = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut children = children.collect::<io::Result<Vec<_>>>()?;
    // Shorter names first, so that db-10.log follows db-9.log.
    children.sort_by(|a, b| (a.as_os_str().len(), a).cmp(&(b.as_os_str().len(), b)));
    Ok(children)
}

fn unreadable(path: &Path, error: &io::Error) -> Gap {
    Gap { place: Place::file(path), offset: None, reason: format!("cannot be read: {error}") }
}
