//! What an administrator sets: the queue manager, its exit, its queues and who connects.

use libmqm_sys as mq;
use serde::{Deserialize, Serialize};

/// The longest message that any queue manager takes.
const LARGEST_MESSAGE: usize = 104_857_600;

/// A queue manager's settings, kept in `qm.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The queue manager's name.
    pub name: String,
    /// Its character set.
    pub ccsid: i32,
    /// Its MAXMSGL.
    pub max_length: usize,
    /// Its MAXHANDS: how many handles a connection may have open. `None` is no limit.
    pub max_handles: Option<usize>,
    /// Its MAXUMSGS: how many gets and puts a unit of work may have. `None` is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_uncommitted: Option<usize>,
    /// Nothing answers commands, as after `endmqcsv`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub command_server_stopped: bool,
    /// Whether each change is synced to disk before the call returns.
    pub sync: bool,
    /// Its `ApiExitLocal` stanza.
    pub exit: Option<Stanza>,
    /// How it behaves where IBM's documentation leaves room.
    pub switches: Switches,
    /// What it denies an exit, of the things that IBM neither promises nor rules out.
    pub turns_down: TurnsDown,
}

/// Things that an exit cannot do without. It must fail clearly, and lose nothing.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TurnsDown {
    /// MQCB fails with 2019 if its before exit changes the object handle.
    pub moved_consumers: bool,
    /// A CALLBACK exit's own calls on the connection fail with 2500.
    pub calls_in_callback_exits: bool,
}

/// An `ApiExitLocal` stanza.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stanza {
    /// The library, to which `_r` is added as for any threaded process. Without one, only a
    /// program that has the exit [linked in](crate::QueueManager::link_exit) can connect.
    pub module: Option<String>,
    /// The name of its MQ_INIT_EXIT.
    pub function: String,
    /// What the exit is told. It is trimmed, and cut at 32 characters.
    pub data: String,
}

macro_rules! switches {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Behaviour that IBM does not document. An exit must work with each one on or off.
        #[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Switches {
            $($(#[$doc])* pub $name: bool,)*
        }

        impl Switches {
            /// How many there are.
            pub const COUNT: usize = [$(stringify!($name)),*].len();

            /// Sets each switch from one bit, the first from the lowest.
            pub fn from_bits(bits: u32) -> Self {
                let mut each = (0..).map(|bit| bits >> bit & 1 == 1);
                Self { $($name: each.next() == Some(true),)* }
            }
        }
    };
}

switches! {
    /// DATA_CONV_ON_GET runs without MQGMO_CONVERT too.
    conversion_exit_without_convert,
    /// It runs on a truncated message and an empty buffer too.
    conversion_exit_on_truncation,
    /// It does not run on a blank Format, or when nothing needs converting.
    conversion_exit_only_if_needed,
    /// A change that it makes to the buffer's address or length is ignored.
    conversion_exit_cannot_swap,
    /// The after exit runs when the before exit skipped the call.
    after_exit_follows_skip,
    /// A message handle's properties reach the exit as an RFH2, as they may from a client.
    handles_arrive_as_rfh2,
    /// MQAXC.UserId names the adopted user only after the connection's INIT.
    user_adopted_late,
    /// A callback is made even if the before exit suppresses it.
    callback_cannot_be_suppressed,
    /// A client's MQGET reaches the exit as MQCB and a callback.
    client_gets_arrive_as_callbacks,
    /// A match by token fails with 2247 under MQGMO_LOGICAL_ORDER.
    token_refused_in_logical_order,
    /// A removal outside a unit of work returns no token.
    removal_returns_no_token,
}

/// A queue's or a topic object's definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// Its name.
    pub name: String,
    /// What it is.
    pub kind: QueueKind,
    /// PROPCTL, an `MQPROP_*` value.
    pub propctl: i32,
    /// MAXMSGL.
    pub max_length: usize,
    /// MAXDEPTH.
    pub max_depth: usize,
    /// BOQNAME.
    pub backout_queue: String,
    /// STREAMQ, which gets a copy of each message if it can.
    pub stream_queue: String,
    /// The `MQOO_*` options for which nobody has authority.
    pub denied: i32,
}

/// The kinds of [`Queue`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueKind {
    /// It holds messages.
    #[default]
    Local,
    /// Another name for a queue or a topic object.
    Alias(String),
    /// Each open makes a temporary queue like it.
    Model,
    /// A remote definition or a cluster queue.
    Remote {
        /// Its name where it is.
        queue: String,
        /// Where it is, which is also the name of the transmission queue.
        queue_manager: String,
    },
    /// A topic object, with its topic string.
    Topic(String),
}

/// Who connects, and how.
#[derive(Clone, Debug, Default)]
pub struct Login {
    /// The user's whole name. MQAXC.UserId holds 12 characters of it.
    pub user: String,
    /// `MQXE_*`. A client's or a channel's connection also gives the long form of the name.
    pub environment: i32,
    /// Connect as if the queue manager had no exit, to see and plant stored messages.
    pub bypass_exit: bool,
    /// It is one of the queue manager's own processes, as MQAXP.APICallerType says.
    pub internal: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: "SANDBOX".into(),
            ccsid: 1208,
            max_length: LARGEST_MESSAGE,
            max_handles: None,
            max_uncommitted: None,
            command_server_stopped: false,
            sync: true,
            exit: None,
            switches: Switches::default(),
            turns_down: TurnsDown::default(),
        }
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            name: String::new(),
            kind: QueueKind::Local,
            propctl: mq::MQPROP_COMPATIBILITY,
            max_length: LARGEST_MESSAGE,
            max_depth: 999_999_999,
            backout_queue: String::new(),
            stream_queue: String::new(),
            denied: 0,
        }
    }
}

impl Queue {
    /// A local queue.
    pub fn local(name: &str) -> Self {
        Self::of(name, QueueKind::Local)
    }

    /// A queue of any kind.
    pub fn of(name: &str, kind: QueueKind) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }

    /// Whether MQ allows this name.
    pub fn is_valid_name(name: &str) -> bool {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._/%".contains(c);
        (1..=48).contains(&name.len()) && name.chars().all(allowed)
    }
}

impl Login {
    /// An application in bindings mode.
    pub fn application(user: &str) -> Self {
        Self { user: user.into(), environment: mq::exits::MQXE_OTHER, ..Self::default() }
    }

    /// One of the queue manager's own processes.
    pub fn internal() -> Self {
        Self { internal: true, ..Self::application("mqm") }
    }

    /// A client, served by a server-connection channel.
    pub fn client(user: &str) -> Self {
        Self { environment: mq::exits::MQXE_MCA_SVRCONN, ..Self::application(user) }
    }

    /// One end of a channel between queue managers.
    pub fn channel(user: &str) -> Self {
        Self { environment: mq::exits::MQXE_MCA, ..Self::application(user) }
    }

    /// A connection that no exit sees.
    pub fn bypassing() -> Self {
        Self { bypass_exit: true, ..Self::application("mqm") }
    }
}
