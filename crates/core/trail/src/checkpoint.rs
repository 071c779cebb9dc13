//! Chain heads, sent where the host's own users cannot change them.

use std::fmt;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;

use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use crate::file::open_for_append;
use crate::mac::{self, Tag};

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
}

const MARK: &str = "mqseal-checkpoint v=1 ";

/// Facility authpriv, severity info.
const SYSLOG_PRIORITY: u8 = 10 * 8 + 6;

impl Checkpoints {
    /// Never waits for a daemon: a stalled one must not stall the broker.
    pub(crate) fn send(&self, checkpoint: &Checkpoint) -> io::Result<()> {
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
        })
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, audit_key, file, stream, seq, .. } = self;
        let (host, mac) = (host_word(&self.host), hex::encode(self.mac));
        write!(f, "{MARK}time={time} host={host} audit_key={audit_key} file={file} ")?;
        write!(f, "stream={stream} seq={seq} mac={mac}")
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
