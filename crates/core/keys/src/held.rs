//! The rules' keys that a process holds: those in the file, and those that it read before.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use mqseal_envelope::{KeyId, Suite};

use crate::arena::{Arena, Handle};
use crate::contents::{Contents, Tenant};
use crate::document::{Millis, Purpose};
use crate::{DataKey, Error, Inventory, KeyInfo, Shortfall, State, crypto};

#[derive(Clone)]
pub struct Held {
    pub arena: Arc<Arena>,
    /// Disabled keys too, so that an older copy of the file cannot lose them.
    pub usable: HashMap<KeyId, DataKey>,
    pub has_disabled: bool,
    pub destroyed: HashMap<KeyId, KeyInfo>,
    destroyed_tenants: BTreeSet<Tenant>,
    /// By rule name. A list, since a rule has keys under each tenant that it ever had.
    rules: Rules,
    pub shortfall: Shortfall,
}

type Rules = HashMap<String, Vec<RuleKeys>>;

#[derive(Clone)]
pub struct RuleKeys {
    tenant: Option<String>,
    /// The key that the file names as active.
    pub active: Option<KeyId>,
    pub token_key: Option<TokenKey>,
}

#[derive(Clone, Copy)]
pub struct TokenKey {
    created: Millis,
    epoch: u64,
    pub handle: Handle,
}

/// A data key whose arena is still being filled.
struct Pending {
    info: KeyInfo,
    epoch: u64,
    secrets: [Handle; 2],
}

/// A [`Held`] in the making.
struct Builder {
    arena: Arena,
    usable: Vec<Pending>,
    destroyed: HashMap<KeyId, KeyInfo>,
    destroyed_tenants: BTreeSet<Tenant>,
    rules: Rules,
    shortfall: Shortfall,
}

impl Held {
    /// The keys of a file. As in a merge, none of `earlier` is lost, and none is revived.
    pub fn new(
        contents: Contents,
        inventory: &Inventory,
        earlier: Option<&Self>,
    ) -> Result<Self, Error> {
        let mut builder = Builder {
            arena: contents.arena,
            usable: Vec::new(),
            destroyed: earlier.map(|held| held.destroyed.clone()).unwrap_or_default(),
            destroyed_tenants: earlier
                .map(|held| held.destroyed_tenants.clone())
                .unwrap_or_default(),
            rules: Rules::new(),
            shortfall: Shortfall::default(),
        };
        let tenants = contents.tenants.into_iter();
        let tombstones = tenants.filter_map(|(tenant, life)| life.destroyed().map(|_| tenant));
        builder.destroyed_tenants.extend(tombstones);
        for (id, entry) in contents.keys {
            let (epoch, created) = (entry.tenant.epoch, entry.created);
            match (entry.purpose, entry.life.handle(), inventory.find(&id)) {
                (Purpose::Token, Some(handle), _) => {
                    let key = TokenKey { created, epoch, handle };
                    builder.add_token_key(&entry.rule, entry.tenant.name.as_deref(), key);
                }
                (Purpose::Data, Some(handle), Some(info)) => {
                    builder.add_key(info, epoch, handle)?
                }
                (Purpose::Data, None, Some(info)) => builder.bury(info),
                _ => {}
            }
        }
        if let Some(earlier) = earlier {
            builder.keep_what_is_missing(earlier, inventory)?;
        }
        Ok(builder.finish())
    }

    pub fn rule(&self, rule: &str, tenant: Option<&str>) -> Option<&RuleKeys> {
        self.rules.get(rule)?.iter().find(|keys| keys.tenant.as_deref() == tenant)
    }
}

impl Builder {
    fn add_key(&mut self, info: &KeyInfo, epoch: u64, key: Handle) -> Result<(), Error> {
        if self.destroyed.contains_key(&info.id) || self.is_gone(info.tenant.as_deref(), epoch) {
            self.shortfall.revived.insert(info.id);
            self.bury(info);
            return Ok(());
        }
        if info.state == State::Active {
            self.rule(&info.rule, info.tenant.as_deref()).active = Some(info.id);
        }
        let [aes, chacha] = Suite::ALL.map(|suite| {
            self.arena.insert(&crypto::derive(self.arena.key(key), "suite", &[suite as u8]))
        });
        self.usable.push(Pending { info: info.clone(), epoch, secrets: [aes?, chacha?] });
        Ok(())
    }

    fn add_token_key(&mut self, rule: &str, tenant: Option<&str>, key: TokenKey) {
        if !self.is_gone(tenant, key.epoch) {
            let oldest = &mut self.rule(rule, tenant).token_key;
            // Ids come in order, so of two keys equally old the lower id stays.
            if oldest.is_none_or(|oldest| key.created < oldest.created) {
                *oldest = Some(key);
            }
        }
    }

    fn keep_what_is_missing(&mut self, earlier: &Held, file: &Inventory) -> Result<(), Error> {
        for key in earlier.usable.values().filter(|key| file.find(&key.id()).is_none()) {
            let DataKey { info, epoch, .. } = key;
            if self.is_gone(info.tenant.as_deref(), *epoch) {
                self.bury(info);
                continue;
            }
            let [aes, chacha] = key.secrets.map(|it| self.arena.insert(earlier.arena.key(it)));
            let secrets = [aes?, chacha?];
            self.usable.push(Pending { info: info.clone(), epoch: *epoch, secrets });
            self.shortfall.missing.insert(info.id);
        }
        // A reader's selector needs the rule's token key. The file's comes first, since other
        // processes use that one.
        for (rule, owners) in &earlier.rules {
            for RuleKeys { tenant, token_key, .. } in owners {
                if let Some(key) = *token_key
                    && self.rule(rule, tenant.as_deref()).token_key.is_none()
                {
                    let handle = self.arena.insert(earlier.arena.key(key.handle))?;
                    self.add_token_key(rule, tenant.as_deref(), TokenKey { handle, ..key });
                }
            }
        }
        Ok(())
    }

    fn finish(self) -> Held {
        let Self { arena, usable, destroyed, destroyed_tenants, rules, shortfall } = self;
        let arena = Arc::new(arena);
        let has_disabled = usable.iter().any(|key| key.info.state == State::Disabled);
        let usable = usable.into_iter().map(|Pending { info, epoch, secrets }| {
            (info.id, DataKey { info, epoch, arena: Arc::clone(&arena), secrets })
        });
        let usable = usable.collect();
        Held { usable, has_disabled, arena, destroyed, destroyed_tenants, rules, shortfall }
    }

    fn bury(&mut self, info: &KeyInfo) {
        let tombstone = || KeyInfo { state: State::Destroyed, ..info.clone() };
        self.destroyed.entry(info.id).or_insert_with(tombstone);
    }

    fn is_gone(&self, tenant: Option<&str>, epoch: u64) -> bool {
        self.destroyed_tenants.contains(&Tenant { name: tenant.map(str::to_owned), epoch })
    }

    fn rule(&mut self, rule: &str, tenant: Option<&str>) -> &mut RuleKeys {
        let list = self.rules.entry(rule.to_owned()).or_default();
        let place = list.iter().position(|keys| keys.tenant.as_deref() == tenant);
        let place = place.unwrap_or_else(|| {
            list.push(RuleKeys {
                tenant: tenant.map(str::to_owned),
                active: None,
                token_key: None,
            });
            list.len() - 1
        });
        &mut list[place]
    }
}
