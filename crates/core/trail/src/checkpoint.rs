//! Chain heads, sent where the host's own users cannot change them.

use std::fmt;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::time::Duration;

use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use crate::file::open_for_append;
use crate::mac::{self, ChainKey, NO_TAG, Tag};

/// Where checkpoints go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Checkpoints {
    /// Nowhere.
    #[default]
    None,
    /// To a syslog daemon's Unix socket, usually `/dev/log`.
    Syslog(PathBuf),
    /// To the end of a file.
    File(PathBuf),
}

/// A chain's latest record at some moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    pub(crate) time: jiff::Timestamp,
    pub(crate) host: String,
    pub(crate) audit_key: String,
    pub(crate) file: String,
    pub(crate) stream: String,
    pub(crate) seq: u64,
    pub(crate) mac: Tag,
    /// The chain has gone quiet, and its next record will be checkpointed at once.
    pub(crate) idle: bool,
}

/// How many events a process has failed to write.
pub(crate) struct Notice {
    pub(crate) time: jiff::Timestamp,
    pub(crate) host: String,
    pub(crate) audit_key: String,
    pub(crate) id: String,
    pub(crate) count: u64,
}

/// A record is checkpointed as it is written if the last checkpoint is this old.
pub(crate) const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);

const MARK: &str = "mqseal-checkpoint v=1 ";
const NOTICE_MARK: &str = "mqseal-unrecorded v=1 ";

/// What follows the part of a line that its tag covers.
const AUTH_FIELD: &str = " auth=";

/// Facility authpriv, severity info.
const SYSLOG_PRIORITY: u8 = 10 * 8 + 6;

impl Checkpoints {
    /// Never waits for a daemon: a stalled one must not stall the broker.
    pub(crate) fn send(&self, text: &str, key: &ChainKey) -> io::Result<()> {
        let checkpoint = format!("{text}{AUTH_FIELD}{}", auth(text, key));
        match self {
            Self::None => Ok(()),
            Self::File(path) => {
                let mut file = open_for_append(path, 0o660, false)?;
                let line = format!("{checkpoint}\n");
                crate::check_append(&file, line.len())?;
                file.write_all(line.as_bytes())
            }
            Self::Syslog(path) => {
                let pid = std::process::id();
                let text = format!("<{SYSLOG_PRIORITY}>mqseal[{pid}]: {checkpoint}");
                let socket = UnixDatagram::unbound()?;
                socket.set_nonblocking(true)?;
                match socket.send_to(text.as_bytes(), path) {
                    Err(e)
                        if e.raw_os_error()
                            == Some(rustix::io::Errno::PROTOTYPE.raw_os_error()) =>
                    {
                        send_on_stream(path, &(text + "\n"))
                    }
                    result => result.map(drop),
                }
            }
        }
    }
}

impl Checkpoint {
    /// Reads the checkpoint in a line, whatever a log collector has put around it.
    pub(crate) fn find(line: &str) -> Option<Self> {
        let mut words = line.split_once(MARK)?.1.split(' ');
        let mut field = |name: &str| words.next()?.strip_prefix(name)?.strip_prefix('=');
        Some(Self {
            time: field("time")?.parse().ok()?,
            host: field("host")?.into(),
            audit_key: field("audit_key")?.into(),
            file: field("file")?.into(),
            stream: field("stream")?.into(),
            seq: field("seq")?.parse().ok()?,
            mac: mac::parse_tag(field("mac")?.get(..32)?)?,
            idle: field("idle") == Some("1"),
        })
    }
}

impl Notice {
    pub(crate) fn find(line: &str) -> Option<Self> {
        let mut words = line.split_once(NOTICE_MARK)?.1.split(' ');
        let mut field = |name: &str| words.next()?.strip_prefix(name)?.strip_prefix('=');
        Some(Self {
            time: field("time")?.parse().ok()?,
            host: field("host")?.into(),
            audit_key: field("audit_key")?.into(),
            id: field("id")?.into(),
            count: field("count")?.trim_end().parse().ok()?,
        })
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { time, audit_key, id, count, .. }, host) = (self, host_word(&self.host));
        write!(
            f,
            "{NOTICE_MARK}time={time} host={host} audit_key={audit_key} id={id} count={count}"
        )
    }
}

/// Each checkpoint or notice in a line, from its mark on. A line has two if a full disk cut the
/// first short.
pub(crate) fn parts(line: &str) -> Vec<&str> {
    let starts = line.match_indices(MARK).chain(line.match_indices(NOTICE_MARK));
    let mut bounds: Vec<_> = starts.map(|(start, _)| start).chain([line.len()]).collect();
    bounds.sort_unstable();
    bounds.windows(2).map(|pair| &line[pair[0]..pair[1]]).collect()
}

/// Whether one of those parts has the right tag, if it has any.
pub(crate) fn is_authentic(part: &str, key: &ChainKey) -> Option<bool> {
    let (text, tag) = part.split_once(AUTH_FIELD)?;
    Some(tag.starts_with(&auth(text, key)))
}

/// No record begins as these texts do, so the tag is never a record's.
fn auth(text: &str, key: &ChainKey) -> String {
    mac::letters(&key.link(&NO_TAG, text.as_bytes()))
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, audit_key, file, stream, seq, .. } = self;
        let (host, mac) = (host_word(&self.host), hex::encode(self.mac));
        write!(f, "{MARK}time={time} host={host} audit_key={audit_key} file={file} ")?;
        write!(f, "stream={stream} seq={seq} mac={mac} idle={}", u8::from(self.idle))
    }
}

/// A host's name as a checkpoint spells it.
pub(crate) fn host_word(host: &str) -> String {
    host.replace(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c), "_")
}

/// For daemons such as syslog-ng that can listen on a stream socket.
fn send_on_stream(path: &std::path::Path, text: &str) -> io::Result<()> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    net::send(&socket, text.as_bytes(), SendFlags::NOSIGNAL)?;
    Ok(())
}
