//! Who is calling.

use std::ffi::CString;
use std::sync::{Arc, OnceLock};

use mqseal_interceptor::Caller;
use mqseal_policy::Identity;
use nix::unistd::{Group, User, getgrouplist};

/// How many characters of a name MQ's short fields hold.
const SHORT_NAME: usize = 12;

/// What MQAXC says of a connection.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct ReportedUser {
    pub user: String,
    /// The name came from a field that may have cut it.
    pub short: bool,
    pub origin: String,
    pub channel: bool,
}

/// A caller whose groups are looked up when first needed, which other traffic never waits for.
#[derive(Default)]
pub(crate) struct Principal {
    pub reported: ReportedUser,
    caller: OnceLock<Arc<Caller>>,
}

impl Principal {
    pub fn new(reported: ReportedUser) -> Self {
        Self { reported, caller: OnceLock::new() }
    }

    pub fn caller(&self) -> &Arc<Caller> {
        self.caller.get_or_init(|| {
            let ReportedUser { user, short, origin, channel } = self.reported.clone();
            let (groups, may_be_cut) = (groups(&user), short && user.len() >= SHORT_NAME);
            let groups = groups.unwrap_or_default();
            let identity = Identity { user, groups, may_be_cut };
            Arc::new(Caller { identity, origin, channel, is_broker: false })
        })
    }
}

fn groups(user: &str) -> Option<Vec<String>> {
    let primary = User::from_name(user).ok()??.gid;
    let ids = getgrouplist(&CString::new(user).ok()?, primary).ok()?;
    Some(ids.into_iter().filter_map(|id| Some(Group::from_gid(id).ok()??.name)).collect())
}
