//! What a keyring says about its data keys. None of it is secret.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use jiff::Timestamp;
use mqseal_envelope::KeyId;

use crate::document::{Document, Millis, Purpose};
use crate::{Error, crypto, storage};

/// A keyring's own id, which every copy shares and which outlives rewrapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyringId(pub [u8; 16]);

/// Where a data key is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Opens, and has never been made to seal.
    Staged,
    /// Seals and opens.
    Active,
    /// Opens what it once sealed.
    Retired,
    /// Opens nothing until it is enabled. Its messages wait.
    Disabled,
    /// Only its tombstone is left.
    Destroyed,
}

/// The public facts about a data key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyInfo {
    /// The fingerprint by which envelopes name it.
    pub id: KeyId,
    /// The rule that owns it.
    pub rule: String,
    /// The tenant that the rule had when the key was made.
    pub tenant: Option<String>,
    /// Where it is in its life.
    pub state: State,
    /// When it was made.
    pub created: Timestamp,
    /// When it last became the active key.
    pub activated: Option<Timestamp>,
    /// When it was destroyed.
    pub destroyed: Option<Timestamp>,
}

/// The data keys of a keyring.
#[derive(Clone, Debug)]
pub struct Inventory {
    id: KeyringId,
    version: u64,
    digest: String,
    authenticated: bool,
    staged_masters: usize,
    keys: Vec<KeyInfo>,
    places: HashMap<KeyId, usize>,
}

impl Inventory {
    /// Reads a keyring with no master key, and so cannot tell whether it was edited.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::new(path, &storage::read(path)?, false)
    }

    /// The keyring's id.
    pub fn id(&self) -> KeyringId {
        self.id
    }

    /// The version of the file's format. It is 1 until a key is first disabled.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Sixteen hex digits that change with every edit, and are equal for equal copies.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Whether a master key has vouched for these facts.
    pub fn is_authenticated(&self) -> bool {
        self.authenticated
    }

    /// Whether a rewrap is unfinished, so that the old master key still opens the keyring.
    pub fn is_rewrapping(&self) -> bool {
        self.staged_masters > 0
    }

    /// How many master keys open the keyring beside the one that a rewrap is moving from.
    pub fn staged_masters(&self) -> usize {
        self.staged_masters
    }

    /// Every data key, by tenant, rule and age.
    pub fn keys(&self) -> &[KeyInfo] {
        &self.keys
    }

    /// The key with this id.
    pub fn find(&self, id: &KeyId) -> Option<&KeyInfo> {
        self.places.get(id).map(|&place| &self.keys[place])
    }

    pub(crate) fn new(
        path: &Path,
        document: &Document,
        authenticated: bool,
    ) -> Result<Self, Error> {
        let malformed = || Error::edited(path, "a key's id or date is malformed");
        let time = |millis: Millis| {
            let millis = i64::try_from(millis).map_err(|_| malformed())?;
            Timestamp::from_millisecond(millis).map_err(|_| malformed())
        };
        let mut keys = Vec::new();
        let mut latest = HashMap::new();
        for record in document.keys.iter().filter(|record| record.purpose == Purpose::Data) {
            let id = KeyId(crypto::from_hex(&record.id).ok_or_else(malformed)?);
            let is_off = record.switch().is_off(record.activated);
            let state = match (record.destroyed, record.activated) {
                (Some(_), _) => State::Destroyed,
                (None, None) if is_off => State::Disabled,
                (None, None) => State::Staged,
                (None, Some(when)) => {
                    let rank = (when, id, keys.len());
                    let best = latest.entry((&record.rule, &record.tenant)).or_insert(rank);
                    *best = rank.max(*best);
                    if is_off { State::Disabled } else { State::Retired }
                }
            };
            keys.push(KeyInfo {
                id,
                rule: record.rule.clone(),
                tenant: record.tenant.clone(),
                state,
                created: time(record.created)?,
                activated: record.activated.map(time).transpose()?,
                destroyed: record.destroyed.map(time).transpose()?,
            });
        }
        // Even a disabled one, if a merge destroyed its successor: the rule must still seal.
        for (_, _, place) in latest.into_values() {
            keys[place].state = State::Active;
        }
        Ok(Self {
            id: document.keyring_id(path)?,
            version: document.version,
            digest: document.mac.chars().take(16).collect(),
            authenticated,
            staged_masters: document.masters.iter().filter(|slot| slot.next).count(),
            places: keys.iter().enumerate().map(|(place, key)| (key.id, place)).collect(),
            keys,
        })
    }
}

impl State {
    /// The state as commands print it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Staged => "staged",
            Self::Active => "active",
            Self::Retired => "retired",
            Self::Disabled => "disabled",
            Self::Destroyed => "destroyed",
        }
    }
}

impl fmt::Display for KeyringId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}
