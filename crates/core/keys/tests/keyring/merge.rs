//! Joining the copies of several hosts.

use std::collections::HashMap;

use mqseal_keys::{Error, State};

use crate::{Host, RULES, key_file, refusal, secret};

fn merged(copies: [&Host; 3]) -> Host {
    let result = copies[0].copy();
    for other in &copies[1..] {
        result.edit(|edit| edit.merge(&other.path(), None));
    }
    result
}

/// Any command, on any key. Those that are refused change nothing.
fn wander(host: &Host, other: &Host, random: &mut fastrand::Rng) {
    let (rule, tenant) = random.choice(RULES).unwrap();
    let keys = host.open().inventory().keys().to_vec();
    let id = random.choice(keys).unwrap().id;
    let outcome = host.try_edit(|edit| match random.u8(0..12) {
        0..3 => edit.rotate(rule, tenant).map(drop),
        3 => edit.stage(rule, tenant).map(drop),
        4 => edit.activate(&id),
        5 | 6 => edit.destroy(&id),
        7 => edit.destroy_tenant("a.com").map(drop),
        8 => edit.sync([("late", Some("c.com")), RULES[1]]).map(drop),
        9 => edit.rewrap(&host.master),
        _ => edit.merge(&other.path(), None).map(drop),
    });
    assert!(matches!(outcome, Ok(()) | Err(Error::Refused(_))), "{outcome:?}");
}

#[test]
fn any_order_gives_the_same_keyring_loses_no_key_and_revives_none() {
    let (mut kept, mut buried, mut identical) = (0, 0, 0);
    for seed in 0..25 {
        let mut random = fastrand::Rng::with_seed(seed);
        let origin = Host::new();
        let hosts = [(); 3].map(|()| origin.copy());
        for _ in 0..14 {
            wander(&hosts[random.usize(..3)], &hosts[random.usize(..3)], &mut random);
        }
        let [a, b, c] = &hosts;
        let orders = [[a, b, c], [a, c, b], [b, a, c], [b, c, a], [c, a, b], [c, b, a]];
        let results = orders.map(merged);
        for result in &results {
            assert_eq!(result.text(), results[0].text(), "seed {seed}");
        }
        identical += usize::from(a.text() == b.text());
        assert_eq!(merged([&results[0], a, &results[5]]).text(), results[0].text());

        let mut expected = HashMap::new();
        for keyring in hosts.iter().map(Host::open) {
            for key in keyring.inventory().keys() {
                let found = secret(&keyring, &key.id);
                let entry = expected.entry(key.id).or_insert(found);
                *entry = entry.and(found);
            }
        }
        let result = results[0].open();
        for (id, expected) in expected {
            let found = secret(&result, &id);
            // A tenant's tombstone also reaches keys that its destroyer never saw.
            let of_doomed_tenant = result.inventory().find(&id).unwrap().rule == "a";
            assert!(found == expected || of_doomed_tenant && found.is_none(), "seed {seed}");
            *if found.is_some() { &mut kept } else { &mut buried } += 1;
        }
    }
    assert!(kept > 100 && buried > 20 && identical < 5, "{kept} {buried} {identical}");
}

#[test]
fn a_backup_revives_neither_a_key_nor_a_tenant() {
    let host = Host::new();
    let (backup, old) = (host.copy(), host.active(RULES[0]));
    let unseen = backup.edit(|edit| edit.rotate("a", Some("a.com")));
    host.edit(|edit| edit.rotate("pay", None).and_then(|_| edit.destroy(&old)));
    host.edit(|edit| edit.destroy_tenant("a.com").and_then(|_| edit.sync(RULES)));
    let fresh = host.active(RULES[1]);

    assert_eq!(host.edit(|edit| edit.merge(&backup.path(), None)), [unseen]);
    assert_eq!([host.state(&old), host.state(&unseen)], [State::Destroyed; 2]);
    assert_eq!(host.active(RULES[1]), fresh);
}

#[test]
fn a_copy_from_before_a_rewrap_merges_forwards_only() {
    let mut host = Host::new();
    let backup = host.copy();
    let only_there = backup.edit(|edit| edit.rotate("pay", None));
    let next = key_file(host.dir.path(), "next.key");
    host.edit(|edit| edit.rewrap(&next));
    host.master = next;

    let backwards = backup.try_edit(|edit| edit.merge(&host.path(), Some(&host.master)));
    assert!(refusal(backwards).contains("Merge this copy into that one"));
    let unaided = host.try_edit(|edit| edit.merge(&backup.path(), None));
    assert!(matches!(unaided, Err(Error::WrongMaster { .. })));
    host.edit(|edit| edit.merge(&backup.path(), Some(&backup.master)));
    assert_eq!(host.active(RULES[0]), only_there);
}

#[test]
fn a_foreign_keyring_does_not_merge() {
    let (host, stranger) = (Host::new(), Host::new());
    let merged = host.try_edit(|edit| edit.merge(&stranger.path(), Some(&stranger.master)));
    assert!(matches!(merged, Err(Error::Foreign { .. })));
}
