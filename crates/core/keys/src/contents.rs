//! A keyring with its secrets unwrapped, and the way to and from the stored form.

use std::collections::BTreeMap;
use std::path::Path;

use mqseal_envelope::KeyId;
use mqseal_policy::Master;

use crate::arena::{Arena, Handle};
use crate::crypto::{self, Fields, Key, Wrapper};
use crate::document::{
    Document, FORMAT, KeyRecord, Millis, Purpose, Slot, TenantRecord, version_for,
};
use crate::switch::Switch;
use crate::{Error, KeyringId, master};

pub struct Contents {
    pub arena: Arena,
    pub id: KeyringId,
    /// Counts the roots that this keyring has had.
    pub generation: u64,
    pub root: Handle,
    pub slots: Vec<Slot>,
    pub selector_key: Handle,
    pub audit_key: Handle,
    pub tenants: BTreeMap<Tenant, Life>,
    pub keys: BTreeMap<KeyId, Entry>,
}

/// A name that is used again after its tenant was destroyed starts a new epoch, so that the
/// tombstone still reaches every older key that a merge brings in.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tenant {
    pub name: Option<String>,
    pub epoch: u64,
}

#[derive(Clone, Copy)]
pub enum Life {
    Live(Handle),
    Destroyed(Millis),
}

#[derive(Clone)]
pub struct Entry {
    pub purpose: Purpose,
    pub rule: String,
    pub tenant: Tenant,
    pub created: Millis,
    pub activated: Option<Millis>,
    pub switch: Switch,
    pub life: Life,
}

impl Life {
    pub fn handle(self) -> Option<Handle> {
        if let Self::Live(handle) = self { Some(handle) } else { None }
    }

    pub fn destroyed(self) -> Option<Millis> {
        if let Self::Destroyed(when) = self { Some(when) } else { None }
    }

    /// The earliest tombstone wins, whatever the order of merging.
    pub fn destroy(&mut self, when: Millis) {
        *self = Self::Destroyed(self.destroyed().map_or(when, |earlier| earlier.min(when)));
    }
}

impl Contents {
    pub fn new(master: &Master) -> Result<Self, Error> {
        let mut arena = Arena::default();
        let id = KeyringId(crypto::random()?);
        let root = arena.generate()?;
        Ok(Self {
            id,
            generation: 1,
            root,
            slots: vec![master::wrap(master, id, arena.key(root))?],
            selector_key: arena.generate()?,
            audit_key: arena.generate()?,
            tenants: BTreeMap::new(),
            keys: BTreeMap::new(),
            arena,
        })
    }

    /// Asks `master` for the root, unless the document still has the `known` one.
    pub fn open(
        path: &Path,
        document: &Document,
        master: &Master,
        known: Option<&Key>,
    ) -> Result<Self, Error> {
        match known.filter(|root| document.has_root(root)) {
            Some(root) => Self::unwrap(path, document, root),
            None => {
                let root = master::unwrap(master, path, document, &document.masters)?;
                Self::unwrap(path, document, &root)
            }
        }
    }

    pub fn unwrap(path: &Path, document: &Document, root: &Key) -> Result<Self, Error> {
        if !document.is_authentic(root) {
            return Err(Error::edited(path, "it fails its authentication check"));
        }
        let id = document.keyring_id(path)?;
        let broken = || Error::edited(path, "a key in it does not unwrap");
        let mut arena = Arena::default();
        let mut under_root = Wrapper::new(root);
        let mut shared = |name, wrapped| {
            let key = under_root.unwrap_key(&identity(id, name).0, wrapped).ok_or_else(broken)?;
            arena.insert(&key)
        };
        let selector_key = shared("selector", &document.selector_key)?;
        let audit_key = shared("audit", &document.audit_key)?;

        let mut tenants = BTreeMap::new();
        for record in &document.tenants {
            let tenant = Tenant { name: record.name.clone(), epoch: record.epoch };
            let life = match (record.destroyed, &record.wrapped) {
                (Some(when), _) => Life::Destroyed(when),
                (None, Some(wrapped)) => {
                    let key = under_root.unwrap_key(&tenant.identity(id, "tenant").0, wrapped);
                    Life::Live(arena.insert(&*key.ok_or_else(broken)?)?)
                }
                (None, None) => return Err(broken()),
            };
            tenants.insert(tenant, life);
        }

        let mut keys = BTreeMap::new();
        for group in document.keys.chunk_by(|a, b| (&a.tenant, a.epoch) == (&b.tenant, b.epoch)) {
            let tenant = Tenant { name: group[0].tenant.clone(), epoch: group[0].epoch };
            let tenant_key = tenants.get(&tenant).ok_or_else(broken)?.handle();
            let mut wrapper = tenant_key.map(|handle| Wrapper::new(arena.key(handle)));
            for record in group {
                let key_id = KeyId(crypto::from_hex(&record.id).ok_or_else(broken)?);
                let KeyRecord { purpose, created, activated, .. } = *record;
                let life = match (record.destroyed, &record.wrapped, &mut wrapper) {
                    (Some(when), ..) => Life::Destroyed(when),
                    (None, Some(wrapped), Some(wrapper)) => {
                        let identity = tenant.identity(id, purpose.name()).text(&record.rule);
                        let key = wrapper.unwrap_key(&identity.0, wrapped);
                        let key = key.filter(|key| crypto::fingerprint(key) == key_id.0);
                        Life::Live(arena.insert(&*key.ok_or_else(broken)?)?)
                    }
                    _ => return Err(broken()),
                };
                let (rule, tenant) = (record.rule.clone(), tenant.clone());
                let switch = record.switch();
                keys.insert(
                    key_id,
                    Entry { purpose, rule, tenant, created, activated, switch, life },
                );
            }
        }
        Ok(Self {
            id,
            generation: document.generation,
            root: arena.insert(root)?,
            slots: document.masters.clone(),
            selector_key,
            audit_key,
            tenants,
            keys,
            arena,
        })
    }

    /// Equal contents give equal documents.
    pub fn wrap(&self) -> Document {
        let root = self.arena.key(self.root);
        let mut under_root = Wrapper::new(root);
        let mut wrap =
            |identity: Fields, handle| under_root.wrap_key(&identity.0, self.arena.key(handle));
        let tenants = self.tenants.iter().map(|(tenant, life)| TenantRecord {
            name: tenant.name.clone(),
            epoch: tenant.epoch,
            destroyed: life.destroyed(),
            wrapped: life.handle().map(|key| wrap(tenant.identity(self.id, "tenant"), key)),
        });
        let keys = self.key_records();
        let mut document = Document {
            format: FORMAT.into(),
            version: version_for(&keys),
            id: self.id.to_string(),
            generation: self.generation,
            root: hex::encode(crypto::fingerprint(root)),
            masters: self.slots.clone(),
            tenants: tenants.collect(),
            selector_key: wrap(identity(self.id, "selector"), self.selector_key),
            audit_key: wrap(identity(self.id, "audit"), self.audit_key),
            keys,
            mac: String::new(),
        };
        document.authenticate(root);
        document
    }

    /// Carries each tenant's tombstone to its keys.
    pub fn bury(&mut self) {
        for entry in self.keys.values_mut() {
            if let Some(&Life::Destroyed(when)) = self.tenants.get(&entry.tenant) {
                entry.life.destroy(when);
            }
        }
    }

    fn key_records(&self) -> Vec<KeyRecord> {
        let mut entries: Vec<_> = self.keys.iter().collect();
        entries.sort_by_key(|&(id, entry)| (&entry.tenant, &entry.rule, entry.created, id));
        let mut records = Vec::with_capacity(entries.len());
        for group in entries.chunk_by(|a, b| a.1.tenant == b.1.tenant) {
            let tenant = &group[0].1.tenant;
            let tenant_key = self.tenants.get(tenant).and_then(|life| life.handle());
            let mut wrapper = tenant_key.map(|handle| Wrapper::new(self.arena.key(handle)));
            records.extend(group.iter().map(|(id, entry)| KeyRecord {
                id: id.to_string(),
                purpose: entry.purpose,
                rule: entry.rule.clone(),
                tenant: tenant.name.clone(),
                epoch: tenant.epoch,
                created: entry.created,
                activated: entry.activated,
                destroyed: entry.life.destroyed(),
                changes: Some(entry.switch.changes).filter(|&changes| changes > 0),
                disabled_after: entry.switch.disabled_after,
                wrapped: wrapper.as_mut().zip(entry.life.handle()).map(|(wrapper, key)| {
                    let identity = tenant.identity(self.id, entry.purpose.name()).text(&entry.rule);
                    wrapper.wrap_key(&identity.0, self.arena.key(key))
                }),
            }));
        }
        records
    }
}

impl Tenant {
    pub fn identity(&self, keyring: KeyringId, what: &str) -> Fields {
        identity(keyring, what).optional_text(self.name.as_deref()).number(self.epoch)
    }
}

/// The start of the associated data that ties a wrapped key to its place.
pub fn identity(keyring: KeyringId, what: &str) -> Fields {
    Fields::default().text(&keyring.to_string()).text(what)
}
