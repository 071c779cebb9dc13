//! An opened keyring, laid out for the message path.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mqseal_envelope::KeyId;
use mqseal_policy::Master;

use crate::arena::Handle;
use crate::contents::Contents;
use crate::crypto::{self, Key, Wrapper};
use crate::document::Document;
use crate::held::Held;
use crate::{DataKey, Error, Inventory, KeyInfo, KeyringId, Shortfall, State, Tokenizer, storage};

const SELECTOR_PREFIX: &str = "mqseal1.";

/// The keys as they were when the file was read. It holds no lock, file or connection, so it
/// may be shared between threads and carried over a fork.
#[derive(Clone)]
pub struct Keyring {
    path: PathBuf,
    inventory: Inventory,
    root: Handle,
    selector_key: Handle,
    audit_key: Handle,
    held: Held,
}

/// What a keyring knows of a key id.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    /// The key is staged, active or retired.
    Usable(&'a DataKey),
    /// The key opens nothing until it is enabled.
    Disabled(&'a KeyInfo),
    /// The key is gone for good.
    Destroyed(&'a KeyInfo),
    /// This copy of the keyring has never heard of it.
    Unknown,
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
    ///
    /// If the file is an older copy, the keys held here still open, and those that were
    /// destroyed stay so. [`Self::shortfall`] then names them.
    pub fn reload(&self, master: &Master) -> Result<Self, Error> {
        self.reload_from(&self.path, master)
    }

    /// [`Self::reload`], from a copy at another path.
    pub fn reload_from(&self, path: &Path, master: &Master) -> Result<Self, Error> {
        let document = storage::read(path)?;
        crypto::scrubbed(|| {
            Self::after(Some(self), path, &document, self.open_copy(path, &document, master)?)
        })
    }

    /// For a file that can be listed and not opened: the same keys, of which only those that
    /// `file` has as live will seal. Nothing vouches for `file`, so it destroys no key.
    pub fn limited_to(&self, file: &Inventory) -> Self {
        let is_live = |id: &KeyId| file.find(id).is_some_and(|key| key.state != State::Destroyed);
        let mut limited = self.clone();
        let held = &mut limited.held;
        held.shortfall.missing = held.usable.keys().copied().filter(|id| !is_live(id)).collect();
        limited
    }

    /// What the file lacks of the copies that were read before it.
    pub fn shortfall(&self) -> &Shortfall {
        &self.held.shortfall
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

    /// The public facts about every data key in the file.
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Whether the system agreed to keep these keys out of swap. See `ulimit -l`.
    /// In a forked child this locks them again, as any operation does.
    pub fn is_memory_locked(&self) -> bool {
        self.held.arena.is_locked()
    }

    /// The key that seals for a rule, which is always live and in the file.
    /// `None` calls for `mqseal key sync`, unless there is a [shortfall](Self::shortfall).
    pub fn active(&self, rule: &str, tenant: Option<&str>) -> Option<&DataKey> {
        let id = self.held.rule(rule, tenant)?.active.as_ref()?;
        self.held.usable.get(id).filter(|_| !self.held.shortfall.missing.contains(id))
    }

    /// The key that an envelope names.
    pub fn find(&self, id: &KeyId) -> Found<'_> {
        match self.held.usable.get(id) {
            Some(key) if key.info.state == State::Disabled => Found::Disabled(&key.info),
            Some(key) => Found::Usable(key),
            None => self.held.destroyed.get(id).map_or(Found::Unknown, Found::Destroyed),
        }
    }

    /// Whether any key is disabled.
    pub fn has_disabled_key(&self) -> bool {
        self.held.has_disabled
    }

    /// What makes the tokens of one searchable property. `None` calls for `mqseal key sync`.
    pub fn tokenizer(&self, rule: &str, tenant: Option<&str>, property: &str) -> Option<Tokenizer> {
        let key = self.held.rule(rule, tenant)?.token_key?;
        Some(Tokenizer::new(Arc::clone(&self.held.arena), key.handle, property))
    }

    /// Hides a selector that a broker will store. Equal selectors give equal text, for the
    /// life of the keyring, made of ASCII letters, digits, `.`, `-` and `_`.
    pub fn seal_selector(&self, selector: &str) -> String {
        let sealed = crypto::scrubbed(|| {
            self.selector_wrapper().wrap(SELECTOR_PREFIX.as_bytes(), selector.as_bytes())
        });
        format!("{SELECTOR_PREFIX}{}", URL_SAFE_NO_PAD.encode(sealed))
    }

    /// Undoes [`Self::seal_selector`]. `None` if this keyring did not make the text.
    pub fn open_selector(&self, sealed: &str) -> Option<String> {
        let sealed = URL_SAFE_NO_PAD.decode(sealed.strip_prefix(SELECTOR_PREFIX)?).ok()?;
        let selector = crypto::scrubbed(|| {
            self.selector_wrapper().unwrap(SELECTOR_PREFIX.as_bytes(), &sealed)
        })?;
        str::from_utf8(&selector).ok().map(str::to_owned)
    }

    /// The key of the audit trail's chains. It is the same for the life of the keyring.
    pub fn audit_key(&self) -> &[u8; 32] {
        self.held.arena.key(self.audit_key)
    }

    /// Lends the seed of the Ed25519 key that signs evidence and archives. It is the same for
    /// the life of the keyring. It comes from the selector key, which is used only through
    /// derived keys, and not from the audit key, whose MACs the trail shows.
    pub fn with_signing_seed<T>(&self, work: impl FnOnce(&[u8; 32]) -> T) -> T {
        crypto::scrubbed(|| {
            work(&crypto::derive(self.held.arena.key(self.selector_key), "signing", b""))
        })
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
        self.held.arena.key(self.root)
    }

    pub(crate) fn new(path: &Path, document: &Document, contents: Contents) -> Result<Self, Error> {
        Self::after(None, path, document, contents)
    }

    fn after(
        earlier: Option<&Self>,
        path: &Path,
        document: &Document,
        contents: Contents,
    ) -> Result<Self, Error> {
        let inventory = Inventory::new(path, document, true)?;
        let Contents { root, selector_key, audit_key, .. } = contents;
        let held = Held::new(contents, &inventory, earlier.map(|keyring| &keyring.held))?;
        Ok(Self { path: path.to_owned(), inventory, root, selector_key, audit_key, held })
    }

    fn selector_wrapper(&self) -> Wrapper {
        self.held.arena.lock_after_fork();
        Wrapper::new(self.held.arena.key(self.selector_key))
    }
}
