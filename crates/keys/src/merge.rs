//! Joining two copies of a keyring. Every rule here is a maximum, minimum or union, which is
//! why neither the order nor repeating a merge matters.

use std::collections::btree_map::Entry::{Occupied, Vacant};

use crate::contents::{Contents, Entry, Life};
use crate::document::MAX_SLOTS;
use crate::{Error, crypto};

/// Whether the result will be under their root: the later one, or of two rewraps made
/// independently the one with the higher fingerprint.
pub fn takes_root(ours: &Contents, theirs: &Contents) -> bool {
    rank(theirs) > rank(ours)
}

pub fn join(ours: &mut Contents, theirs: &Contents) -> Result<(), Error> {
    join_tenants(ours, theirs)?;
    if takes_root(ours, theirs) {
        ours.root = ours.arena.insert(theirs.arena.key(theirs.root))?;
        ours.generation = theirs.generation;
        ours.slots.clone_from(&theirs.slots);
    } else if rank(ours) == rank(theirs) {
        ours.slots.extend_from_slice(&theirs.slots);
        ours.slots.sort();
        ours.slots.dedup();
        ours.slots.truncate(MAX_SLOTS);
    }
    for (id, their) in &theirs.keys {
        match ours.keys.entry(*id) {
            Occupied(our) => {
                let our = our.into_mut();
                our.activated = our.activated.max(their.activated);
                if let Life::Destroyed(when) = their.life {
                    our.life.destroy(when);
                }
            }
            Vacant(place) => {
                let life = match their.life {
                    Life::Live(key) => Life::Live(ours.arena.insert(theirs.arena.key(key))?),
                    tombstone => tombstone,
                };
                place.insert(Entry { life, ..their.clone() });
            }
        }
    }
    ours.bury();
    Ok(())
}

/// A tenant key that was ever under the losing root is not kept: an old master could reach it.
fn join_tenants(ours: &mut Contents, theirs: &Contents) -> Result<(), Error> {
    let order = rank(theirs).cmp(&rank(ours));
    if order.is_gt() {
        for (tenant, life) in &mut ours.tenants {
            if life.handle().is_some() && !theirs.tenants.contains_key(tenant) {
                *life = Life::Live(ours.arena.generate()?);
            }
        }
    }
    for (tenant, &their) in &theirs.tenants {
        let life = match (ours.tenants.get(tenant).copied(), their) {
            (our, Life::Destroyed(when)) => {
                let mut life = our.unwrap_or(their);
                life.destroy(when);
                life
            }
            (Some(Life::Destroyed(_)), _) => continue,
            (Some(_), _) if order.is_lt() => continue,
            (None, _) if order.is_lt() => Life::Live(ours.arena.generate()?),
            (Some(Life::Live(our)), Life::Live(their))
                if order.is_eq()
                    && crypto::fingerprint(ours.arena.key(our))
                        <= crypto::fingerprint(theirs.arena.key(their)) =>
            {
                continue;
            }
            (_, Life::Live(their)) => Life::Live(ours.arena.insert(theirs.arena.key(their))?),
        };
        ours.tenants.insert(tenant.clone(), life);
    }
    Ok(())
}

fn rank(contents: &Contents) -> (u64, [u8; 32]) {
    (contents.generation, crypto::fingerprint(contents.arena.key(contents.root)))
}
