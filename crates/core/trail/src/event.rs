//! What a caller records.

/// One thing that happened. Empty fields are left out of the record.
///
/// Start from [`Event::new`]. No field may hold a message's content, and a text longer than
/// 4096 bytes is cut.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    /// What was done or tried.
    pub action: Action,
    /// How it ended.
    pub outcome: Outcome,
    /// Who did it.
    pub user: &'a str,
    /// From where: a channel, an address or an application.
    pub origin: &'a str,
    /// The queue or topic.
    pub destination: &'a str,
    /// The policy rule that applied.
    pub rule: &'a str,
    /// Why it was refused, failed or quarantined, or what was unusual about a success.
    pub cause: &'a str,
    /// The key's id. Its first 8 bytes are recorded, in hex.
    pub key: &'a [u8],
    /// The message's identity, which is its envelope's nonce, recorded in hex.
    pub message: &'a [u8],
    /// The broker's own id for the message.
    pub message_id: &'a str,
    /// The digest of the policy that was loaded.
    pub policy: &'a str,
    /// The digest of the keyring that was loaded, recorded as 16 hex digits.
    pub keyring: Option<u64>,
    /// The path that the keyring is read from.
    pub keyring_file: &'a str,
    /// Why that file cannot be read now, so that an earlier copy is in use.
    pub keyring_error: &'a str,
    /// How many messages this stands for, as in a commit.
    pub count: Option<u64>,
    /// Anything else, such as which key command ran or which file was loaded.
    pub detail: &'a str,
}

/// What was done or tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A message was sent.
    Put,
    /// A message was read and removed.
    Get,
    /// A message was read and left.
    Browse,
    /// A connection was made.
    Connect,
    /// A queue was opened.
    Open,
    /// A topic was subscribed to.
    Subscribe,
    /// A message was moved to quarantine.
    Quarantine,
    /// A message was saved in the spool, or moved out of it.
    Spool,
    /// A unit of work was committed.
    Commit,
    /// A unit of work was backed out.
    Backout,
    /// A process took up a policy, a keyring or both.
    Load,
    /// A command changed the policy. `detail` names the command.
    Policy,
    /// A key command ran. `detail` names the command.
    Key,
    /// A message was opened outside a broker.
    Recover,
    /// Envelopes were verified outside a broker, and nothing was released.
    Inspect,
    /// A file of the trail was archived. `detail` is its name, `origin` the archive, and `message`
    /// its SHA-256.
    Archive,
}

/// How an action ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was done.
    Ok,
    /// The policy or a guard turned it down.
    Refused,
    /// It could not be done.
    Failed,
}

impl Event<'_> {
    /// An event with every other field empty.
    pub const fn new(action: Action, outcome: Outcome) -> Self {
        Self {
            action,
            outcome,
            user: "",
            origin: "",
            destination: "",
            rule: "",
            cause: "",
            key: &[],
            message: &[],
            message_id: "",
            policy: "",
            keyring: None,
            keyring_file: "",
            keyring_error: "",
            count: None,
            detail: "",
        }
    }
}

impl Action {
    /// The word in the record.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Put => "put",
            Self::Get => "get",
            Self::Browse => "browse",
            Self::Connect => "connect",
            Self::Open => "open",
            Self::Subscribe => "subscribe",
            Self::Quarantine => "quarantine",
            Self::Spool => "spool",
            Self::Commit => "commit",
            Self::Backout => "backout",
            Self::Load => "load",
            Self::Policy => "policy",
            Self::Key => "key",
            Self::Recover => "recover",
            Self::Inspect => "inspect",
            Self::Archive => crate::record::ARCHIVE,
        }
    }
}

impl Outcome {
    /// The word in the record.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Refused => "refused",
            Self::Failed => "failed",
        }
    }
}
