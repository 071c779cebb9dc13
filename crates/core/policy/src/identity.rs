//! Who is calling, and the lists that name callers.

use std::collections::BTreeSet;

use crate::error::{Mistake, nearest, quoted};
use crate::pattern::{ANY, Glob, Kind};

/// A caller, as the broker authenticated it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The user's name. Empty for an anonymous caller, who matches only `"*"`.
    pub user: String,
    /// The user's groups.
    pub groups: Vec<String>,
    /// Whether `user` may be only the start of the name: on IBM MQ, 12 characters with no
    /// long form. Unless `[identity].whole_names` lists it, such a caller matches only `"*"`,
    /// and is held to every boundary that might name it.
    pub may_be_cut: bool,
}

impl Identity {
    /// A user whose name is known in full.
    pub fn new<G: Into<String>>(
        user: impl Into<String>,
        groups: impl IntoIterator<Item = G>,
    ) -> Self {
        let groups = groups.into_iter().map(Into::into).collect();
        Self { user: user.into(), groups, may_be_cut: false }
    }
}

/// A list of `user:`, `group:` and `*` entries.
#[derive(Clone, Debug, Default)]
pub struct Who {
    /// The entries as written.
    pub entries: Vec<String>,
    /// The list's line in the file, or its rule's if it is a default.
    pub line: usize,
    anyone: bool,
    users: Names,
    groups: Names,
}

impl Who {
    /// Whether the list holds `"*"`.
    pub fn is_anyone(&self) -> bool {
        self.anyone
    }

    /// The users that are named with no wildcard.
    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.users.exact.iter().map(String::as_str)
    }

    pub(crate) fn empty(line: usize) -> Self {
        Self { line, ..Self::default() }
    }

    pub(crate) fn add(&mut self, entry: &str, line: usize) -> Result<(), Mistake> {
        let refuse = |suggestion: String| {
            Err(Mistake::new(line, format!("{} names no user or group", quoted(entry)), suggestion))
        };
        match entry.split_once(':') {
            None if entry == "*" => self.anyone = true,
            None => {
                let [user, group] = ["user", "group"].map(|k| quoted(&format!("{k}:{entry}")));
                return refuse(format!("write {user} or {group}, or \"*\" for anyone"));
            }
            Some((kind, "")) => return refuse(format!("put a name after {}", quoted(kind))),
            Some((_, name))
                if [",user:", ",group:"]
                    .iter()
                    .any(|next| name.replace(' ', "").contains(next)) =>
            {
                return refuse("put each entry in quotes of its own".to_owned());
            }
            Some(("user", name)) if !name.starts_with(' ') => self.users.add(name),
            Some(("group", name)) if !name.starts_with(' ') => self.groups.add(name),
            Some((kind, name)) => {
                let kind = nearest(kind, ["user", "group"]).unwrap_or("user");
                return refuse(format!("write {}", quoted(&format!("{kind}:{}", name.trim()))));
            }
        }
        self.entries.push(entry.to_owned());
        Ok(())
    }

    /// Whether the list is sure to name the caller. For granting.
    pub(crate) fn names(&self, who: &Identity, cut: bool) -> bool {
        let known = !cut && !who.user.is_empty();
        self.anyone || (known && (self.users.holds(&who.user) || self.names_a_group(who)))
    }

    /// Whether the list might name the caller. For restricting.
    pub(crate) fn may_name(&self, who: &Identity, cut: bool) -> bool {
        if cut {
            // The groups that came with a cut name may be another user's.
            return self.anyone || self.has_groups() || self.users.holds_longer(&who.user);
        }
        self.names(who, false) || self.names_a_group(who)
    }

    pub(crate) fn has_groups(&self) -> bool {
        !self.groups.exact.is_empty() || !self.groups.globs.is_empty()
    }

    fn names_a_group(&self, who: &Identity) -> bool {
        who.groups.iter().any(|group| self.groups.holds(group))
    }
}

#[derive(Clone, Debug, Default)]
struct Names {
    exact: BTreeSet<String>,
    globs: Vec<Glob>,
}

impl Names {
    fn add(&mut self, name: &str) {
        if name.contains('*') {
            self.globs.push(Glob::starred(name, Kind::Queue));
        } else {
            self.exact.insert(name.to_owned());
        }
    }

    fn holds(&self, name: &str) -> bool {
        self.exact.contains(name) || self.globs.iter().any(|glob| glob.matches(name.as_bytes()))
    }

    /// Whether some name that starts with `start` is held.
    fn holds_longer(&self, start: &str) -> bool {
        let agrees = |glob: &Glob| {
            let mut pairs = glob.tokens.iter().zip(start.as_bytes());
            pairs.find(|(token, byte)| token != byte).is_none_or(|(token, _)| *token == ANY)
        };
        self.exact.iter().any(|name| name.starts_with(start)) || self.globs.iter().any(agrees)
    }
}
