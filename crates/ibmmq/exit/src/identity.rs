//! Who is calling.

use std::ffi::CString;
use std::sync::OnceLock;

use mqseal_interceptor::Caller;
use mqseal_policy::Identity;
use nix::unistd::{Group, User, getgrouplist};

/// How many characters of a name MQ's short fields hold.
const SHORT_NAME: usize = 12;

/// What MQAXC says of a connection.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Claim {
    pub user: String,
    /// The name came from a field that may have cut it.
    pub short: bool,
    pub origin: String,
    pub channel: bool,
}

/// A caller whose groups are looked up when first needed, which other traffic never waits for.
#[derive(Default)]
pub(crate) struct Who {
    pub claim: Claim,
    caller: OnceLock<Caller>,
}

impl Who {
    pub fn new(claim: Claim) -> Self {
        Self { claim, caller: OnceLock::new() }
    }

    pub fn caller(&self) -> &Caller {
        self.caller.get_or_init(|| {
            let Claim { user, short, origin, channel } = self.claim.clone();
            let (groups, may_be_cut) = (groups(&user), short && user.len() >= SHORT_NAME);
            let groups = groups.unwrap_or_default();
            Caller { identity: Identity { user, groups, may_be_cut }, origin, channel }
        })
    }
}

fn groups(user: &str) -> Option<Vec<String>> {
    let primary = User::from_name(user).ok()??.gid;
    let ids = getgrouplist(&CString::new(user).ok()?, primary).ok()?;
    Some(ids.into_iter().filter_map(|id| Some(Group::from_gid(id).ok()??.name)).collect())
}
