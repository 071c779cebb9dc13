//! Why keys cannot be had or changed. Every message gives the cause and the next step.

use std::io;
use std::path::{Path, PathBuf};

use crate::KeyringId;

const RESTORE: &str = "restore it from a backup or from another host";

/// A failure to read or change a keyring. It never holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum Error {
    /// There is no keyring file.
    #[error(
        "the keyring {path} is missing: check that path in the policy, or {RESTORE}. \
         If nothing was ever sealed, `mqseal key sync --new` starts one"
    )]
    Missing { path: PathBuf },
    /// The file ends early.
    #[error("the keyring {path} is cut short at {length} bytes: {RESTORE}")]
    Cut { path: PathBuf, length: usize },
    /// The file is not as mqseal wrote it.
    #[error("the keyring {path} was edited or damaged ({cause}): {RESTORE}")]
    Edited { path: PathBuf, cause: String },
    /// The file is something else altogether.
    #[error("{path} is not an mqseal keyring: check the path, or {RESTORE}")]
    NotKeyring { path: PathBuf },
    /// The file is in a later format.
    #[error("the keyring {path} has format version {version}: upgrade mqseal to read it")]
    Newer { path: PathBuf, version: u64 },
    /// The file belongs to another installation.
    #[error(
        "{path} is a foreign keyring: its id is {found}, not {expected}. \
         Use a copy of this installation's keyring"
    )]
    Foreign { path: PathBuf, expected: KeyringId, found: KeyringId },
    /// The master key does not open the keyring.
    #[error(
        "{master} does not open the keyring {path} ({cause}): it is the wrong master key or a \
         foreign keyring. Check [keys] in the policy"
    )]
    WrongMaster { path: PathBuf, master: String, cause: String },
    /// A master key, passphrase, PIN, token or CA file cannot be used.
    #[error("the {what} {path} {problem}")]
    SecretFile { what: &'static str, path: PathBuf, problem: String },
    /// The key manager is down, hung, sealed or says no. Trying later may work.
    #[error("cannot use {master}: {cause}")]
    Unreachable { master: String, cause: String },
    /// The system failed a call.
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: String },
    /// The system gave no memory or no random bytes.
    #[error("{0}")]
    System(String),
    /// A change that was understood and turned down.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        Self::Io { action, path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn edited(path: &Path, cause: impl Into<String>) -> Self {
        Self::Edited { path: path.to_owned(), cause: cause.into() }
    }
}
