//! Who may do what, as `setmqaut` grants it.

use libmqm_sys as mq;
use mqseal_mqformat::options::INPUT;
use mqseal_mqi::Reason;
use serde::{Deserialize, Serialize};

use crate::QueueKind;
use crate::store::State;

/// Each authority's name, and the open options that need it.
const AUTHORITIES: [(&str, i32); 14] = [
    ("altusr", 0),
    ("browse", mq::MQOO_BROWSE),
    ("connect", 0),
    ("get", INPUT),
    ("inq", mq::MQOO_INQUIRE),
    ("passall", mq::MQOO_PASS_ALL_CONTEXT),
    ("passid", mq::MQOO_PASS_IDENTITY_CONTEXT),
    ("pub", 0),
    ("put", mq::MQOO_OUTPUT),
    ("resume", 0),
    ("set", mq::MQOO_SET),
    ("setall", mq::MQOO_SET_ALL_CONTEXT),
    ("setid", mq::MQOO_SET_IDENTITY_CONTEXT),
    ("sub", 0),
];

/// Authorities for one user. From a sandbox's first grant on, only `mqm` needs none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The user, or `*` for everyone.
    pub user: String,
    /// What they are held on.
    pub profile: Profile,
    /// Their names, as `setmqaut` has them without the `+`.
    pub authorities: Vec<String>,
}

/// What a [`Grant`] is on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Profile {
    /// The queue manager.
    Manager,
    /// A queue, or with a final `*` all whose names start so.
    Queue(String),
    /// The topics at and under a topic object, which may be `SYSTEM.BASE.TOPIC`.
    Topic(String),
}

/// One user's authorities.
#[derive(Clone, Copy)]
pub(crate) struct Holder<'a> {
    pub state: &'a State,
    pub user: &'a str,
}

impl Grant {
    /// `authorities` is written as for `setmqaut`, such as `+get +inq`. Fails with a word that
    /// names none.
    pub fn new(user: &str, profile: Profile, authorities: &str) -> Result<Self, String> {
        let named = |word: &str| {
            let name = word.strip_prefix('+').filter(|it| Self::names().any(|name| name == *it));
            name.map(String::from).ok_or_else(|| word.to_owned())
        };
        let authorities = authorities.split_whitespace().map(named).collect::<Result<_, _>>()?;
        Ok(Self { user: user.into(), profile, authorities })
    }

    /// The name of every authority.
    pub fn names() -> impl Iterator<Item = &'static str> {
        AUTHORITIES.iter().map(|(name, _)| *name)
    }
}

impl Holder<'_> {
    pub fn on_manager(self, authority: &str) -> Result<(), Reason> {
        self.holds(authority, |profile| *profile == Profile::Manager)
    }

    /// Setting a context takes that authority on the queue manager too.
    pub fn to_open(self, queue: &str, options: i32) -> Result<(), Reason> {
        let fits = |profile: &Profile| match profile {
            Profile::Queue(name) if name.ends_with('*') => {
                queue.starts_with(name.trim_end_matches('*'))
            }
            Profile::Queue(name) => name == queue,
            _ => false,
        };
        for (name, _) in AUTHORITIES.iter().filter(|(_, needing)| options & needing != 0) {
            self.holds(name, fits)?;
            if matches!(*name, "setall" | "setid") {
                self.on_manager(name)?;
            }
        }
        Ok(())
    }

    pub fn on_topic(self, topic: &str, authority: &str) -> Result<(), Reason> {
        self.holds(authority, |profile| {
            let Profile::Topic(object) = profile else { return false };
            match self.state.queues.get(object).map(|found| &found.definition.kind) {
                Some(QueueKind::Topic(start)) => {
                    format!("{topic}/").starts_with(&format!("{start}/"))
                }
                _ => object == "SYSTEM.BASE.TOPIC",
            }
        })
    }

    fn holds(self, authority: &str, fits: impl Fn(&Profile) -> bool) -> Result<(), Reason> {
        let gives = |grant: &Grant| {
            (grant.user == self.user || grant.user == "*")
                && fits(&grant.profile)
                && grant.authorities.iter().any(|held| held == authority)
        };
        let grants = &self.state.grants;
        let holds = grants.is_empty() || self.user == "mqm" || grants.iter().any(gives);
        if holds { Ok(()) } else { Err(mq::MQRC_NOT_AUTHORIZED) }
    }
}
