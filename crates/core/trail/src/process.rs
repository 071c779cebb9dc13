//! Which process writes a chain.

use std::fs;

use serde::Serialize;

use crate::Record;

/// Whether the process that began a chain still runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Liveness {
    /// It does.
    Running,
    /// It does not.
    Ended,
    /// It is on another host, or hidden from this user.
    Unknown,
}

impl Liveness {
    /// Looks for the process that a chain's first record names.
    pub(crate) fn of(start: &Record) -> Self {
        let pid = start.pid.filter(|_| start.host == host() && !start.instance.is_empty());
        let Some(pid) = pid else { return Self::Unknown };
        match instance(pid) {
            Some(instance) if instance == start.instance => Self::Running,
            // Process 1 is out of sight when /proc hides other users' processes.
            None if instance(1).is_none() => Self::Unknown,
            _ => Self::Ended,
        }
    }
}

/// This host's name.
pub(crate) fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The boot and the moment at which a running process began, which tell it from any later
/// process with the same id.
pub(crate) fn instance(pid: u32) -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes second, in brackets, and may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let alive = !matches!(fields.next()?, "Z" | "X");
    let began = fields.nth(18)?;
    alive.then(|| format!("{}-{began}", boot.get(..8).unwrap_or("0")))
}
