//! The note that MQ itself copies envelopes to a queue, which other connections must know.
//!
//! It is a symbolic link in `queues/` under the audit folder, which one system call makes or reads.

use std::path::PathBuf;
use std::{fs, io};

use mqseal_policy::Policy;

/// The note about one queue. It is never removed.
pub(crate) struct Note(PathBuf);

impl Note {
    /// A subscription delivers to it.
    pub fn subscribed(policy: &Policy, manager: &str, queue: &str) -> Self {
        Self::new(policy, manager, queue, "subscribed")
    }

    /// It is a covered queue's STREAMQ.
    pub fn streamed(policy: &Policy, manager: &str, queue: &str) -> Self {
        Self::new(policy, manager, queue, "streamed")
    }

    fn new(policy: &Policy, manager: &str, queue: &str, kind: &str) -> Self {
        let name = format!("{}-{}.{kind}", hex::encode(manager), hex::encode(queue));
        Self(policy.audit.dir.join("queues").join(name))
    }

    pub fn exists(&self) -> bool {
        fs::read_link(&self.0).is_ok()
    }

    pub fn write(&self) -> io::Result<()> {
        if let Some((folder, audit)) = self.0.parent().zip(self.0.ancestors().nth(2))
            && fs::create_dir(folder).is_ok()
        {
            fs::set_permissions(folder, fs::metadata(audit)?.permissions())?;
        }
        let made = std::os::unix::fs::symlink("topics", &self.0);
        made.or_else(|error| if self.exists() { Ok(()) } else { Err(error) })
    }
}
