//! Joining two copies of a keyring. Every rule here is a maximum, minimum or union, which is
//! why neither the order nor repeating a merge matters.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry::{Occupied, Vacant};

use zeroize::Zeroizing;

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
                our.switch = our.switch.max(their.switch);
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

/// A tenant key from under the losing root is not kept, since an old master could reach it.
/// Its stand-in is derived from the winning root, and gives way to any key made under that root.
fn join_tenants(ours: &mut Contents, theirs: &Contents) -> Result<(), Error> {
    let winner = if takes_root(ours, theirs) { theirs } else { &*ours };
    let current = [&*ours, theirs].map(|copy| (rank(copy) == rank(winner)).then_some(copy));
    let mut joined = Vec::new();
    for tenant in ours.tenants.keys().chain(theirs.tenants.keys()).collect::<BTreeSet<_>>() {
        let identity = tenant.identity(winner.id, "tenant").0;
        let stand_in = crypto::derive(winner.arena.key(winner.root), "merged tenant", &identity);
        let keys = current
            .iter()
            .flatten()
            .filter_map(|copy| Some(copy.arena.key(copy.tenants.get(tenant)?.handle()?)));
        let keys = keys.map(|key| (crypto::fingerprint(key), key));
        let unwanted = crypto::fingerprint(&stand_in);
        let key = keys.filter(|(id, _)| *id != unwanted).min_by_key(|(id, _)| *id);
        let key = key.map_or(stand_in, |(_, key)| Zeroizing::new(*key));
        let lives = [&*ours, theirs].into_iter().filter_map(|copy| copy.tenants.get(tenant));
        joined.push((tenant.clone(), lives.filter_map(|life| life.destroyed()).min(), key));
    }
    for (tenant, destroyed, key) in &joined {
        let life = match destroyed {
            Some(when) => Life::Destroyed(*when),
            None => Life::Live(ours.arena.insert(key)?),
        };
        ours.tenants.insert(tenant.clone(), life);
    }
    Ok(())
}

fn rank(contents: &Contents) -> (u64, [u8; 32]) {
    (contents.generation, crypto::fingerprint(contents.arena.key(contents.root)))
}
