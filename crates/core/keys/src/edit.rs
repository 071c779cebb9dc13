//! Changing a keyring: one lock, any number of changes, one atomic write.

use std::collections::HashSet;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use mqseal_envelope::KeyId;
use mqseal_policy::Master;

use crate::contents::{Contents, Entry, Life, Tenant};
use crate::document::{Document, Millis, Purpose, Slot};
use crate::storage::{self, Lock};
use crate::switch::Switch;
use crate::{Error, Inventory, Keyring, State, crypto, master, merge};

/// Writes a keyring that has no rule's keys yet. It never overwrites a file.
pub fn create_keyring(path: &Path, master: &Master) -> Result<Keyring, Error> {
    let contents = Contents::new(master)?;
    let document = contents.wrap();
    storage::create(path, 0o640, &document.to_bytes())?;
    Keyring::new(path, &document, contents)
}

/// A locked keyring. Nothing reaches the file before [`Edit::commit`].
pub struct Edit {
    lock: Lock,
    before: Keyring,
    master: Master,
    contents: Contents,
}

impl Edit {
    /// Opens and locks a keyring, waiting for any other command that holds it.
    pub fn begin(path: &Path, master: &Master) -> Result<Self, Error> {
        // Opened first, so that a slow key manager does not hold up other commands.
        Self::begin_from(&Keyring::open(path, master)?, master)
    }

    /// The same for a keyring that is open already. The file is read again under the lock.
    pub fn begin_from(keyring: &Keyring, master: &Master) -> Result<Self, Error> {
        let path = keyring.path();
        let lock = Lock::acquire(path)?;
        let document = lock.read(path)?;
        let before = Keyring::new(path, &document, keyring.open_copy(path, &document, master)?)?;
        let contents = Contents::unwrap(path, &document, before.root())?;
        Ok(Self { lock, before, master: master.clone(), contents })
    }

    /// The keyring as it was when the lock was taken.
    pub fn before(&self) -> &Keyring {
        &self.before
    }

    /// The keys as a commit would leave them.
    pub fn inventory(&self) -> Result<Inventory, Error> {
        Inventory::new(self.before.path(), &self.contents.wrap(), true)
    }

    /// Gives each `(rule, tenant)` an active data key and a token key, if it lacks them.
    /// Returns the new data keys.
    pub fn sync<'a>(
        &mut self,
        rules: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<Vec<KeyId>, Error> {
        let in_use = self.contents.keys.values().filter(|entry| {
            entry.life.handle().is_some()
                && (entry.purpose == Purpose::Token || entry.activated.is_some())
        });
        let mut present: HashSet<_> = in_use
            .map(|entry| (entry.purpose.name(), entry.rule.clone(), entry.tenant.name.clone()))
            .collect();
        let mut made = Vec::new();
        for (rule, tenant) in rules {
            let mut lacks = |purpose: Purpose| {
                present.insert((purpose.name(), rule.to_owned(), tenant.map(str::to_owned)))
            };
            if lacks(Purpose::Token) {
                self.add(Purpose::Token, rule, tenant, None)?;
            }
            if lacks(Purpose::Data) {
                made.push(self.add(Purpose::Data, rule, tenant, Some(now()))?);
            }
        }
        Ok(made)
    }

    /// Adds a key and makes it the rule's active one.
    pub fn rotate(&mut self, rule: &str, tenant: Option<&str>) -> Result<KeyId, Error> {
        let id = self.stage(rule, tenant)?;
        self.activate(&id)?;
        // A rule whose first key this is needs its token key too.
        self.sync([(rule, tenant)])?;
        Ok(id)
    }

    /// Adds a key that opens but does not seal yet.
    pub fn stage(&mut self, rule: &str, tenant: Option<&str>) -> Result<KeyId, Error> {
        self.add(Purpose::Data, rule, tenant, None)
    }

    /// Makes a staged or retired key the one that seals.
    pub fn activate(&mut self, id: &KeyId) -> Result<(), Error> {
        match self.state(id)? {
            State::Active => return Ok(()),
            State::Staged | State::Retired => {}
            State::Disabled => {
                return Err(Error::Refused(format!(
                    "key {0} is disabled. Run `mqseal key enable {0}` first",
                    id.short()
                )));
            }
            State::Destroyed => {
                return Err(Error::Refused(format!(
                    "key {} is destroyed. `mqseal key rotate` makes a new one",
                    id.short()
                )));
            }
        }
        let key = &self.contents.keys[id];
        let rivals = self.contents.keys.values();
        let rivals = rivals.filter(|rival| rival.rule == key.rule && rival.tenant == key.tenant);
        // Later than every rival even if this clock is behind the one that activated them.
        let latest = rivals.filter_map(|rival| rival.activated).max();
        let when = now().max(latest.map_or(0, |latest| latest + 1));
        self.contents.keys.entry(*id).and_modify(|key| key.activated = Some(when));
        Ok(())
    }

    /// Stops a staged or retired key from opening anything, until [`Edit::enable`].
    pub fn disable(&mut self, id: &KeyId) -> Result<(), Error> {
        let refused = |why| Err(Error::Refused(format!("key {} is {why}", id.short())));
        match self.state(id)? {
            State::Active => refused(
                "active, and an active key cannot be disabled. Run `mqseal key rotate` first",
            ),
            State::Destroyed => refused("destroyed, so it opens nothing already"),
            State::Disabled => Ok(()),
            State::Staged | State::Retired => {
                self.contents.keys.entry(*id).and_modify(|key| key.switch.disable(key.activated));
                Ok(())
            }
        }
    }

    /// Makes a disabled key staged or retired again, as it was.
    pub fn enable(&mut self, id: &KeyId) -> Result<(), Error> {
        if self.state(id)? == State::Destroyed {
            return Err(Error::Refused(format!(
                "key {} is destroyed, and cannot be enabled. Only a backup of the keyring from \
                 before then still holds it",
                id.short()
            )));
        }
        self.contents.keys.entry(*id).and_modify(|key| key.switch.enable());
        Ok(())
    }

    /// Leaves only a tombstone of a key that is not active.
    pub fn destroy(&mut self, id: &KeyId) -> Result<(), Error> {
        match self.state(id)? {
            State::Active => {
                return Err(Error::Refused(format!(
                    "key {} is active, and an active key cannot be destroyed. \
                     Run `mqseal key rotate` first",
                    id.short()
                )));
            }
            State::Destroyed => {}
            State::Staged | State::Retired | State::Disabled => {
                self.contents.keys.entry(*id).and_modify(|key| key.life.destroy(now()));
            }
        }
        Ok(())
    }

    /// Destroys a tenant's key and every key under it, active ones too. Returns the data keys.
    pub fn destroy_tenant(&mut self, name: &str) -> Result<Vec<KeyId>, Error> {
        let named = |tenant: &Tenant| tenant.name.as_deref() == Some(name);
        if !self.contents.tenants.keys().any(named) {
            return Err(Error::Refused(format!(
                "the keyring has no tenant {name:?}. `mqseal key list` shows the tenants"
            )));
        }
        let doomed = self.contents.keys.iter().filter(|(_, key)| {
            named(&key.tenant) && key.purpose == Purpose::Data && key.life.handle().is_some()
        });
        let doomed = doomed.map(|(id, _)| *id).collect();
        for (_, life) in self.contents.tenants.iter_mut().filter(|(tenant, _)| named(tenant)) {
            life.destroy(now());
        }
        self.contents.bury();
        Ok(doomed)
    }

    /// Joins another copy of this keyring. `its_master` is needed only for a copy that is
    /// under another master key, such as a backup from before a rewrap.
    /// Returns the data keys that are new here or have changed state.
    pub fn merge(&mut self, copy: &Path, its_master: Option<&Master>) -> Result<Vec<KeyId>, Error> {
        let document = storage::read(copy)?;
        let theirs = self.before.open_copy(copy, &document, its_master.unwrap_or(&self.master))?;
        if its_master.is_some() && merge::takes_root(&self.contents, &theirs) {
            self.check_own_master_opens(copy, &document)?;
        }
        let before = self.inventory()?;
        merge::join(&mut self.contents, &theirs)?;
        let after = self.inventory()?;
        let state_before = |id| before.find(id).map(|key| key.state);
        let changed = after.keys().iter().filter(|key| state_before(&key.id) != Some(key.state));
        Ok(changed.map(|key| key.id).collect())
    }

    /// Starts a move to another master key. Both open the keyring until
    /// [`Edit::finish_rewrap`], so the policy can change in between with no outage.
    pub fn start_rewrap(&mut self, to: &Master) -> Result<(), Error> {
        let root = self.contents.arena.key(self.contents.root);
        let slot = master::wrap(to, self.contents.id, root)?;
        // If this edit came in by the master of an earlier move, that master must keep working.
        if self.came_by_next_master()? {
            self.rewrap(&self.master.clone())?;
            return self.start_rewrap(to);
        }
        let slot = Slot { next: true, ..slot };
        // A master that is dropped can still unwrap this root from a backup, and merging that
        // backup would list it again. A new root ends both.
        if self.contents.slots.iter().any(|staged| staged.next && *staged != slot) {
            self.rewrap(&self.master.clone())?;
            return self.start_rewrap(to);
        }
        self.contents.slots.retain(|slot| !slot.next);
        self.contents.slots.push(slot);
        Ok(())
    }

    /// Finishes a move if this edit was begun with the master that it leads to, and says
    /// whether it did. Call it only with the master that the live policy names.
    pub fn finish_rewrap(&mut self) -> Result<bool, Error> {
        let due = self.came_by_next_master()?;
        if due {
            self.rewrap(&self.master.clone())?;
        }
        Ok(due)
    }

    /// Puts the keyring under `to` alone. The root and tenant keys are replaced, so that an
    /// old master with an old copy of the file tells nothing about keys made from now on.
    pub fn rewrap(&mut self, to: &Master) -> Result<(), Error> {
        let contents = &mut self.contents;
        let root = contents.arena.generate()?;
        contents.slots = vec![master::wrap(to, contents.id, contents.arena.key(root))?];
        contents.root = root;
        contents.generation += 1;
        for life in contents.tenants.values_mut().filter(|life| life.handle().is_some()) {
            *life = Life::Live(contents.arena.generate()?);
        }
        self.master = to.clone();
        Ok(())
    }

    /// Replaces the file if anything changed, and returns the keyring as it now is.
    pub fn commit(self) -> Result<Keyring, Error> {
        let path = self.before.path();
        let bytes = self.contents.wrap().to_bytes();
        // The only copy is never replaced by bytes that have not been seen to open.
        let document = Document::parse(path, &bytes)?;
        let root = self.contents.arena.key(self.contents.root);
        let after = Keyring::new(path, &document, Contents::unwrap(path, &document, root)?)?;
        if after.digest() != self.before.digest() {
            self.lock.replace(&bytes)?;
        }
        Ok(after)
    }

    fn came_by_next_master(&self) -> Result<bool, Error> {
        let next: Vec<_> = self.contents.slots.iter().filter(|slot| slot.next).cloned().collect();
        if next.is_empty() {
            return Ok(false);
        }
        match master::unwrap(&self.master, self.before.path(), &self.contents.wrap(), &next) {
            Ok(_) => Ok(true),
            Err(Error::WrongMaster { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn check_own_master_opens(&self, copy: &Path, document: &Document) -> Result<(), Error> {
        match master::unwrap(&self.master, copy, document, &document.masters) {
            Err(Error::WrongMaster { .. }) => Err(Error::Refused(format!(
                "{} has been rewrapped since this copy was made, and merging it here would put \
                 its keys back under the old master key. Merge this copy into that one instead",
                copy.display()
            ))),
            other => other.map(drop),
        }
    }

    fn state(&self, id: &KeyId) -> Result<State, Error> {
        self.inventory()?.find(id).map(|key| key.state).ok_or_else(|| {
            let id = id.short();
            Error::Refused(format!("the keyring has no key {id}. See `mqseal key list`"))
        })
    }

    fn add(
        &mut self,
        purpose: Purpose,
        rule: &str,
        tenant: Option<&str>,
        activated: Option<Millis>,
    ) -> Result<KeyId, Error> {
        let mut tenant = Tenant { name: tenant.map(str::to_owned), epoch: 1 };
        while let Some(Life::Destroyed(_)) = self.contents.tenants.get(&tenant) {
            tenant.epoch += 1;
        }
        if !self.contents.tenants.contains_key(&tenant) {
            let life = Life::Live(self.contents.arena.generate()?);
            self.contents.tenants.insert(tenant.clone(), life);
        }
        let key = self.contents.arena.generate()?;
        let id = KeyId(crypto::fingerprint(self.contents.arena.key(key)));
        let (rule, life) = (rule.to_owned(), Life::Live(key));
        let created = activated.unwrap_or_else(now);
        let switch = Switch::default();
        self.contents
            .keys
            .insert(id, Entry { purpose, rule, tenant, created, activated, switch, life });
        Ok(id)
    }
}

fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as Millis)
}
