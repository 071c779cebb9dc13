//! Reading, locking and replacing files so that no crash leaves half of one.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{OFlags, XattrFlags};

use crate::Error;
use crate::document::Document;

/// Room for about 600,000 keys.
const MAX_KEYRING_BYTES: u64 = 256 << 20;
const LOCK_PATIENCE: Duration = Duration::from_secs(120);

pub fn read(path: &Path) -> Result<Document, Error> {
    let file = open_regular(path, false).map_err(|cause| open_error(path, cause))?;
    read_from(path, &file)
}

/// Opens a file, refusing a pipe or device, on which a broker's thread could wait for ever.
pub fn open_regular(path: &Path, write: bool) -> io::Result<File> {
    let flags = OFlags::NONBLOCK.bits().cast_signed();
    let file = OpenOptions::new().read(true).write(write).custom_flags(flags).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a file")) }
}

/// Writes and syncs a file that must not exist yet. It appears whole or not at all.
pub fn create(path: &Path, mode: u32, bytes: &[u8]) -> Result<(), Error> {
    let write = || {
        let mut draft = tempfile::Builder::new();
        let draft = draft.prefix(".mqseal-").permissions(Permissions::from_mode(mode));
        let mut draft = draft.tempfile_in(folder(path))?;
        draft.as_file_mut().write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path)?;
        sync_folder(path)
    };
    write().map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => {
            Error::Refused(format!("{} exists already, and is never overwritten", path.display()))
        }
        _ => Error::io("create", path, cause),
    })
}

/// The right to replace a keyring. The system releases it when the process dies.
pub struct Lock {
    file: File,
    /// Where links lead: replacing a link would part it from the file that others read.
    target: PathBuf,
}

impl Lock {
    pub fn acquire(path: &Path) -> Result<Self, Error> {
        let started = Instant::now();
        let failed = |cause| Error::io("lock", path, cause);
        while started.elapsed() < LOCK_PATIENCE {
            let target = fs::canonicalize(path).map_err(|cause| open_error(path, cause))?;
            // NFS locks only a file that is open for writing, which a read-only mode forbids.
            let file = open_regular(&target, true).or_else(|_| open_regular(&target, false));
            let file = file.map_err(|cause| open_error(path, cause))?;
            match file.try_lock() {
                Ok(()) => {
                    // The last holder may have replaced the file since we opened it.
                    let held = file.metadata().map_err(failed)?;
                    let named = fs::metadata(&target).map_err(failed)?;
                    if (held.dev(), held.ino()) == (named.dev(), named.ino()) {
                        return Ok(Self { file, target });
                    }
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            }
        }
        Err(failed(io::Error::other("another command has held it for two minutes; try again")))
    }

    pub fn read(&self, path: &Path) -> Result<Document, Error> {
        read_from(path, &self.file)
    }

    /// Puts `bytes` in the keyring's place, whole or not at all.
    pub fn replace(self, bytes: &[u8]) -> Result<(), Error> {
        let mut name = OsString::from(".");
        name.push(self.target.file_name().unwrap_or_default());
        name.push(".new");
        // One fixed name, so that what a killed command left is cleared by the next.
        let draft = self.target.with_file_name(name);
        let _ = fs::remove_file(&draft);
        let written = self.write_draft(&draft, bytes);
        if let Err(cause) = written.and_then(|()| fs::rename(&draft, &self.target)) {
            let _ = fs::remove_file(&draft);
            let cause = format!("{cause}. The keyring is unchanged");
            return Err(Error::Io { action: "write", path: self.target, cause });
        }
        sync_folder(&self.target).map_err(|cause| Error::io("sync", &self.target, cause))
    }

    fn write_draft(&self, draft: &Path, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() as u64 > MAX_KEYRING_BYTES {
            return Err(too_large());
        }
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(draft)?;
        let (old, new) = (self.file.metadata()?, file.metadata()?);
        if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
            fchown(&file, Some(old.uid()), Some(old.gid())).map_err(|cause| {
                let advice = "run the command as the keyring's owner or as root";
                io::Error::other(format!("its owner and group cannot be kept ({cause}); {advice}"))
            })?;
        }
        // A broker may owe its access to either of these.
        for name in ["system.posix_acl_access", "security.selinux"] {
            let (old, new) = (attribute(&self.file, name), attribute(&file, name));
            match old {
                _ if old == new => {}
                Some(value) => rustix::fs::fsetxattr(&file, name, &value, XattrFlags::empty())?,
                None => rustix::fs::fremovexattr(&file, name)?,
            }
        }
        file.set_permissions(old.permissions())?;
        file.write_all(bytes)?;
        file.sync_all()
    }
}

fn attribute(file: &File, name: &str) -> Option<Vec<u8>> {
    let mut value = vec![0; 64 * 1024];
    let length = rustix::fs::fgetxattr(file, name, &mut value[..]).ok()?;
    value.truncate(length);
    Some(value)
}

fn read_from(path: &Path, file: &File) -> Result<Document, Error> {
    let failed = |cause| Error::io("read the keyring", path, cause);
    if file.metadata().map_err(failed)?.len() > MAX_KEYRING_BYTES {
        return Err(failed(too_large()));
    }
    let mut bytes = Vec::new();
    file.take(MAX_KEYRING_BYTES).read_to_end(&mut bytes).map_err(failed)?;
    Document::parse(path, &bytes)
}

fn too_large() -> io::Error {
    io::Error::other("a keyring may be 256 MiB at most")
}

fn open_error(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::NotFound => Error::Missing { path: path.to_owned() },
        _ => Error::io("read the keyring", path, cause),
    }
}

fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(folder(path))?.sync_all()
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
