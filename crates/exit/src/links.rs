//! What one connection learns about a queue and others must know: the model that a dynamic
//! queue was made from, and that a subscription delivers to a queue.
//!
//! Each fact is a symbolic link in `queues/` under the audit folder, which one system call
//! makes or reads.

use std::path::PathBuf;
use std::{fs, io};

use mqseal_policy::Policy;

/// One fact about one queue.
#[derive(Clone)]
pub(crate) struct Link(PathBuf);

impl Link {
    /// Names the model of a dynamic queue.
    pub fn model(policy: &Policy, manager: &str, queue: &str) -> Self {
        Self::new(policy, manager, queue, "model")
    }

    /// Exists if covered publications are delivered to a queue.
    pub fn subscribed(policy: &Policy, manager: &str, queue: &str) -> Self {
        Self::new(policy, manager, queue, "subscribed")
    }

    fn new(policy: &Policy, manager: &str, queue: &str, fact: &str) -> Self {
        let name = format!("{}-{}.{fact}", hex::encode(manager), hex::encode(queue));
        Self(policy.audit.dir.join("queues").join(name))
    }

    pub fn read(&self) -> Option<String> {
        fs::read_link(&self.0).ok()?.into_os_string().into_string().ok()
    }

    pub fn write(&self, value: &str) -> io::Result<()> {
        if self.read().as_deref() == Some(value) {
            return Ok(());
        }
        if let Some((folder, audit)) = self.0.parent().zip(self.0.ancestors().nth(2))
            && fs::create_dir(folder).is_ok()
        {
            fs::set_permissions(folder, fs::metadata(audit)?.permissions())?;
        }
        self.remove();
        std::os::unix::fs::symlink(value, &self.0)
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.0);
    }
}
