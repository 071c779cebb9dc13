//! What can be seen of an audit folder from outside, by a user who may not write there.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use mqseal_interceptor::{is_disk_full, metrics_dir};

use crate::context::shell_word;

/// Why nobody can write the trail in `dir`. No process could leave a notice of these.
pub fn obstacle(dir: &Path) -> Option<String> {
    let why = match fs::metadata(dir) {
        Err(error) => format!("{error}: make the folder, or mend audit.dir"),
        Ok(facts) if !facts.is_dir() => "it is not a folder".into(),
        Ok(facts) if facts.mode() & 0o222 == 0 => "its mode lets nobody write".into(),
        Ok(facts) if is_read_only(&facts) => "its file system is read-only".into(),
        Ok(_) if is_disk_full(dir) => "its disk is full".into(),
        Ok(_) => return None,
    };
    Some(format!("the trail cannot be written in {}: {why}", dir.display()))
}

/// Why those who write the trail may be unable to keep counts, as after a `chgrp` without `-R`.
pub fn shut_out(dir: &Path) -> Option<String> {
    let metrics = metrics_dir(dir);
    let (outer, inner) = (fs::metadata(dir).ok()?, fs::metadata(&metrics).ok()?);
    let group_writes = |facts: &Metadata| facts.mode() & 0o020 != 0;
    let has_group = !group_writes(&outer) || group_writes(&inner) && inner.gid() == outer.gid();
    let has_owner = outer.uid() == 0 || outer.uid() == inner.uid() || group_writes(&outer);
    let (dir, metrics) = (shell_word(dir), shell_word(metrics));
    (!has_group || !has_owner).then(|| {
        format!(
            "some who write the trail cannot keep counts: run `chown --reference {dir} {metrics}` \
             and `chmod g+w {metrics}`"
        )
    })
}

/// The file system itself, as after a disk error. A monitor may well have a read-only view of it.
fn is_read_only(facts: &Metadata) -> bool {
    let device = format!("{}:{}", rustix::fs::major(facts.dev()), rustix::fs::minor(facts.dev()));
    let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
    String::from_utf8_lossy(&mounts).lines().any(|mount| {
        let options = mount.rsplit(' ').next().unwrap_or_default();
        mount.split(' ').nth(2) == Some(&device) && options.split(',').next() == Some("ro")
    })
}
