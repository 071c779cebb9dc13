//! What a keyring file lacks of what a process has seen, as when an older copy is put back.

use std::collections::BTreeSet;
use std::fmt;

use mqseal_envelope::KeyId;

/// How many keys a message names before it only counts them.
const MAX_NAMED: usize = 8;

/// How a keyring file falls short of the copies that this process read before it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shortfall {
    /// Keys that the process holds and the file does not. They open, and do not seal.
    pub missing: BTreeSet<KeyId>,
    /// Destroyed keys that the file has as live. They neither open nor seal.
    pub revived: BTreeSet<KeyId>,
}

impl Shortfall {
    /// Whether the file lacks nothing.
    pub fn is_empty(&self) -> bool {
        self.missing.is_empty() && self.revived.is_empty()
    }
}

/// What is wrong and what to do, or no text if the file lacks nothing.
impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return Ok(());
        }
        f.write_str("the keyring file does not match the copy that this process read before.")?;
        if !self.missing.is_empty() {
            write!(f, " It lacks {}, which a restart would lose.", named(&self.missing))?;
        }
        if !self.revived.is_empty() {
            write!(f, " It lacks the record that destroyed {}.", named(&self.revived))?;
        }
        f.write_str(" Run `mqseal key merge` with the latest copy before you restart the broker")
    }
}

fn named(keys: &BTreeSet<KeyId>) -> String {
    let ids = keys.iter().take(MAX_NAMED).map(KeyId::short).collect::<Vec<_>>().join(", ");
    match keys.len() {
        1 => format!("key {ids}"),
        ..=MAX_NAMED => format!("keys {ids}"),
        count => format!("keys {ids} and {} more", count - MAX_NAMED),
    }
}
