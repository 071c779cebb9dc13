//! `metrics/` under the audit folder. Several system users write there, so no link is followed.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

/// With less room than this, a disk counts as full.
const MIN_ROOM: u64 = 256 << 10;

/// The longest file that is read.
pub(super) const MAX_BYTES: u64 = 64 << 20;

const SAFELY: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// Where the processes that share an audit folder keep their counts and notices.
pub fn metrics_dir(audit_dir: &Path) -> PathBuf {
    audit_dir.join("metrics")
}

/// Whether the file system that holds `dir` is out of room, or out of inodes.
pub fn is_disk_full(dir: &Path) -> bool {
    rustix::fs::statvfs(dir).is_ok_and(|disk| {
        disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < MIN_ROOM
            || disk.f_files > 0 && disk.f_favail == 0
    })
}

pub(super) struct Folder(File);

impl Folder {
    pub(super) fn open(audit_dir: &Path) -> io::Result<Self> {
        let flags = SAFELY | OFlags::DIRECTORY;
        Ok(Self(rustix::fs::open(metrics_dir(audit_dir), flags, Mode::empty())?.into()))
    }

    /// A new folder can be written by whoever writes the audit folder, and read by whoever may
    /// pass through that.
    pub(super) fn open_or_create(audit_dir: &Path) -> io::Result<Self> {
        match Self::open(audit_dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            opened => return opened,
        }
        let is_new = fs::create_dir(metrics_dir(audit_dir)).is_ok();
        let folder = Self::open(audit_dir)?;
        if is_new {
            let parent = fs::metadata(audit_dir)?;
            let _ = fchown(&folder.0, None, Some(parent.gid()));
            let _ = fchown(&folder.0, Some(parent.uid()), None);
            let _ = folder.0.set_permissions(Permissions::from_mode(parent.mode() | 0o055));
        }
        Ok(folder)
    }

    pub(super) fn names(&self, ending: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            names.extend(name.ends_with(ending).then_some(name));
        }
        names.sort();
        Ok(names)
    }

    /// Opens a plain file.
    pub(super) fn file(&self, name: &str, access: OFlags) -> io::Result<File> {
        let file = File::from(rustix::fs::openat(&self.0, name, SAFELY | access, Mode::empty())?);
        match file.metadata()?.is_file() {
            true => Ok(file),
            false => Err(io::Error::other("it is not a plain file")),
        }
    }

    /// Makes a file that only this user writes, whatever the umask.
    pub(super) fn create(&self, name: &str) -> io::Result<File> {
        let flags = SAFELY | OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
        let file = File::from(rustix::fs::openat(&self.0, name, flags, Mode::from(0o644))?);
        let _ = file.set_permissions(Permissions::from_mode(0o644));
        Ok(file)
    }

    pub(super) fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.0, from, &self.0, to)?)
    }

    pub(super) fn remove(&self, name: &str) {
        let _ = rustix::fs::unlinkat(&self.0, name, AtFlags::empty());
    }
}

pub(super) fn read_all(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_BYTES) as usize + 1);
    file.take(MAX_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}
