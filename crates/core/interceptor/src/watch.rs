//! Noticing that time has passed and that a file has changed, cheaply.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::time::{ClockId, clock_gettime};

/// Milliseconds on a clock that never goes back, read without a system call.
#[inline]
pub(crate) fn ticks() -> u64 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    now.tv_sec as u64 * 1000 + u64::from(now.tv_nsec as u32 / 1_000_000)
}

/// Differs after a file is written, replaced, removed or given other permissions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: (u64, u64),
    len: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// Take it before reading the file, so that a change during the read is seen next time.
    pub(crate) fn of(path: &Path) -> Self {
        std::fs::metadata(path).map_or_else(
            |_| Self::default(),
            |file| Self {
                inode: (file.dev(), file.ino()),
                len: file.len(),
                changed: (file.ctime(), file.ctime_nsec()),
            },
        )
    }

    /// For another process to compare, which may see the file under another device number.
    pub(crate) fn text(&self) -> String {
        format!("{}-{}-{}.{}", self.inode.1, self.len, self.changed.0, self.changed.1)
    }
}
