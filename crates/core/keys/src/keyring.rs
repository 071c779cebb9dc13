//! An opened keyring, laid out for the message path.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mqseal_envelope::{KeyId, Suite};
use mqseal_policy::Master;

use crate::arena::{Arena, Handle};
use crate::contents::Contents;
use crate::crypto::{self, Key, Wrapper};
use crate::document::{Document, Millis, Purpose};
use crate::{Error, Inventory, KeyInfo, KeyringId, State, Tokenizer, storage};

const SELECTOR_PREFIX: &str = "mqseal1.";

/// The keys as they were when the file was read. It holds no lock, file or connection, so it
/// may be shared between threads and carried over a fork.
pub struct Keyring {
    path: PathBuf,
    inventory: Inventory,
    arena: Arc<Arena>,
    root: Handle,
    selector_key: Handle,
    audit_key: Handle,
    usable: HashMap<KeyId, DataKey>,
    /// By rule name. A list, since a rule has keys under each tenant that it ever had.
    rules: HashMap<String, Vec<RuleKeys>>,
}

/// A key that opens messages.
pub struct DataKey {
    info: KeyInfo,
    arena: Arc<Arena>,
    suites: [Handle; 2],
}

/// What a keyring knows of a key id.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    /// The key is staged, active or retired.
    Usable(&'a DataKey),
    /// The key is gone for good.
    Destroyed(&'a KeyInfo),
    /// This copy of the keyring has never heard of it.
    Unknown,
}

struct RuleKeys {
    tenant: Option<String>,
    active: Option<KeyId>,
    token_key: Option<(Millis, Handle)>,
}

impl Keyring {
    /// Reads and authenticates a keyring, asking the master key for one unwrap.
    pub fn open(path: &Path, master: &Master) -> Result<Self, Error> {
        let document = storage::read(path)?;
        crypto::scrubbed(|| {
            Self::new(path, &document, Contents::open(path, &document, master, None)?)
        })
    }

    /// Reads the file again. `master` is asked only if the keyring has a new root since a
    /// rewrap. Another installation's keyring is refused with [`Error::Foreign`].
    pub fn reload(&self, master: &Master) -> Result<Self, Error> {
        let document = storage::read(&self.path)?;
        crypto::scrubbed(|| {
            Self::new(&self.path, &document, self.open_copy(&self.path, &document, master)?)
        })
    }

    /// The file that it was read from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The keyring's own id.
    pub fn id(&self) -> KeyringId {
        self.inventory.id()
    }

    /// Sixteen hex digits that change with every edit, and are equal for equal copies.
    pub fn digest(&self) -> &str {
        self.inventory.digest()
    }

    /// The public facts about every data key.
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Whether the system agreed to keep these keys out of swap. See `ulimit -l`.
    pub fn is_memory_locked(&self) -> bool {
        self.arena.is_locked()
    }

    /// The key that seals for a rule. `None` calls for `mqseal key sync`.
    pub fn active(&self, rule: &str, tenant: Option<&str>) -> Option<&DataKey> {
        self.usable.get(self.rule(rule, tenant)?.active.as_ref()?)
    }

    /// The key that an envelope names.
    pub fn find(&self, id: &KeyId) -> Found<'_> {
        match self.usable.get(id) {
            Some(key) => Found::Usable(key),
            None => self.inventory.find(id).map_or(Found::Unknown, Found::Destroyed),
        }
    }

    /// What makes the tokens of one searchable property. `None` calls for `mqseal key sync`.
    pub fn tokenizer(&self, rule: &str, tenant: Option<&str>, property: &str) -> Option<Tokenizer> {
        let (_, key) = self.rule(rule, tenant)?.token_key?;
        Some(Tokenizer::new(Arc::clone(&self.arena), key, property))
    }

    /// Hides a selector that a broker will store. Equal selectors give equal text, for the
    /// life of the keyring, made of ASCII letters, digits, `.`, `-` and `_`.
    pub fn seal_selector(&self, selector: &str) -> String {
        let mut wrapper = Wrapper::new(self.arena.key(self.selector_key));
        let sealed = wrapper.wrap(SELECTOR_PREFIX.as_bytes(), selector.as_bytes());
        format!("{SELECTOR_PREFIX}{}", URL_SAFE_NO_PAD.encode(sealed))
    }

    /// Undoes [`Self::seal_selector`]. `None` if this keyring did not make the text.
    pub fn open_selector(&self, sealed: &str) -> Option<String> {
        let sealed = URL_SAFE_NO_PAD.decode(sealed.strip_prefix(SELECTOR_PREFIX)?).ok()?;
        let mut wrapper = Wrapper::new(self.arena.key(self.selector_key));
        let selector = wrapper.unwrap(SELECTOR_PREFIX.as_bytes(), &sealed)?;
        str::from_utf8(&selector).ok().map(str::to_owned)
    }

    /// The key of the audit trail's chains. It is the same for the life of the keyring.
    pub fn audit_key(&self) -> &[u8; 32] {
        self.arena.key(self.audit_key)
    }

    /// Unwraps another copy or a later version of this keyring.
    pub(crate) fn open_copy(
        &self,
        path: &Path,
        document: &Document,
        master: &Master,
    ) -> Result<Contents, Error> {
        let found = document.keyring_id(path)?;
        if found != self.id() {
            return Err(Error::Foreign { path: path.to_owned(), expected: self.id(), found });
        }
        Contents::open(path, document, master, Some(self.root()))
    }

    pub(crate) fn root(&self) -> &Key {
        self.arena.key(self.root)
    }

    pub(crate) fn new(path: &Path, document: &Document, contents: Contents) -> Result<Self, Error> {
        let inventory = Inventory::new(path, document, true)?;
        let Contents { mut arena, keys, root, selector_key, audit_key, .. } = contents;
        let mut rules = HashMap::<_, Vec<RuleKeys>>::new();
        let mut derived = Vec::new();
        for (id, entry) in keys {
            let Some(key) = entry.life.handle() else { continue };
            let (list, tenant) = (rules.entry(entry.rule).or_default(), entry.tenant.name);
            let place = list.iter().position(|rule| rule.tenant == tenant).unwrap_or_else(|| {
                list.push(RuleKeys { tenant, active: None, token_key: None });
                list.len() - 1
            });
            let rule = &mut list[place];
            if entry.purpose == Purpose::Token {
                // Ids come in order, so of two keys equally old the lower id stays.
                if rule.token_key.is_none_or(|(oldest, _)| entry.created < oldest) {
                    rule.token_key = Some((entry.created, key));
                }
            } else if let Some(info) = inventory.find(&id) {
                if info.state == State::Active {
                    rule.active = Some(id);
                }
                let [aes, chacha] = [Suite::Aes256Gcm, Suite::ChaCha20Poly1305].map(|suite| {
                    arena.insert(&crypto::derive(arena.key(key), "suite", &[suite as u8]))
                });
                derived.push((info.clone(), [aes?, chacha?]));
            }
        }
        let arena = Arc::new(arena);
        let usable = derived
            .into_iter()
            .map(|(info, suites)| (info.id, DataKey { info, arena: Arc::clone(&arena), suites }))
            .collect();
        let path = path.to_owned();
        Ok(Self { path, inventory, arena, root, selector_key, audit_key, usable, rules })
    }

    fn rule(&self, rule: &str, tenant: Option<&str>) -> Option<&RuleKeys> {
        self.rules.get(rule)?.iter().find(|keys| keys.tenant.as_deref() == tenant)
    }
}

impl DataKey {
    /// The fingerprint that goes in an envelope's header.
    pub fn id(&self) -> KeyId {
        self.info.id
    }

    /// Its rule, tenant, state and dates.
    pub fn info(&self) -> &KeyInfo {
        &self.info
    }

    /// The cipher key for one suite. Use it in place: a copy is neither locked nor wiped.
    pub fn secret(&self, suite: Suite) -> &[u8; 32] {
        self.arena.key(match suite {
            Suite::Aes256Gcm => self.suites[0],
            Suite::ChaCha20Poly1305 => self.suites[1],
        })
    }
}
