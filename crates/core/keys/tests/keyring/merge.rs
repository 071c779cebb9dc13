//! Joining the copies of several hosts.

use std::fs;

use mqseal_keys::{Error, Keyring, State};

use crate::{Host, RULES, is_usable, key_file, opens, refusal};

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

        let (copies, result) = (hosts.each_ref().map(Host::open), results[0].open());
        for key in result.inventory().keys() {
            let knows = |copy: &&Keyring| copy.inventory().find(&key.id).is_some();
            let found = is_usable(&result, &key.id);
            if found {
                assert!(copies.iter().filter(knows).all(|copy| opens(copy, &result, &key.id)));
            } else {
                // A tenant's tombstone also reaches keys that its destroyer never saw.
                let destroyed = copies.iter().filter(knows).any(|copy| !is_usable(copy, &key.id));
                assert!(destroyed || key.rule == "a", "seed {seed}");
            }
            *if found { &mut kept } else { &mut buried } += 1;
        }
        let mut known = copies.iter().flat_map(|copy| copy.inventory().keys());
        assert!(known.all(|key| result.inventory().find(&key.id).is_some()), "seed {seed}");
    }
    assert!(kept > 100 && buried > 20 && identical < 5, "{kept} {buried} {identical}");
}

#[test]
fn a_backup_revives_neither_a_key_nor_a_tenant() {
    let host = Host::new();
    let (backup, old) = (host.copy(), host.active("pay"));
    let unseen = backup.edit(|edit| edit.rotate("a", Some("a.com")));
    host.edit(|edit| edit.rotate("pay", None).and_then(|_| edit.destroy(&old)));
    host.edit(|edit| edit.destroy_tenant("a.com").and_then(|_| edit.sync(RULES)));
    let fresh = host.active("a");

    assert_eq!(host.edit(|edit| edit.merge(&backup.path(), None)), [unseen]);
    assert_eq!([host.state(&old), host.state(&unseen)], [State::Destroyed; 2]);
    assert_eq!(host.active("a"), fresh);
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
    assert_eq!(host.active("pay"), only_there);
}

#[test]
fn a_foreign_keyring_does_not_merge() {
    let (host, stranger) = (Host::new(), Host::new());
    let merged = host.try_edit(|edit| edit.merge(&stranger.path(), Some(&stranger.master)));
    assert!(matches!(merged, Err(Error::Foreign { .. })));
}

#[test]
fn a_process_that_reads_copies_in_any_order_holds_what_their_merge_would() {
    let (mut missing, mut revived) = (0, 0);
    for seed in 0..15 {
        let mut random = fastrand::Rng::with_seed(seed);
        let live = Host::new();
        let hosts = [(); 3].map(|()| live.copy());
        for _ in 0..14 {
            wander(&hosts[random.usize(..3)], &hosts[random.usize(..3)], &mut random);
        }
        let mut held = live.open();
        for host in &hosts {
            fs::copy(host.path(), live.path()).unwrap();
            held = held.reload(&live.master).unwrap();
        }
        let (all, file) = (merged(hosts.each_ref()), live.open());
        let expected = all.open();
        for key in expected.inventory().keys() {
            let usable = is_usable(&expected, &key.id);
            assert_eq!(is_usable(&held, &key.id), usable, "seed {seed}");
            assert_eq!(opens(&expected, &held, &key.id), usable, "seed {seed}");
            let sealing = held.active(&key.rule, key.tenant.as_deref());
            assert!(sealing.is_none_or(|key| opens(&held, &file, &key.id())), "seed {seed}");
        }
        missing += held.shortfall().missing.len();
        revived += held.shortfall().revived.len();
        fs::copy(all.path(), live.path()).unwrap();
        assert!(held.reload(&live.master).unwrap().shortfall().is_empty(), "seed {seed}");
    }
    assert!(missing > 0 && revived > 0, "{missing} {revived}");
}

#[test]
fn a_backup_does_not_bring_back_a_master_key_that_was_staged_and_dropped() {
    let host = Host::new();
    let [dropped, next] = ["x.key", "y.key"].map(|name| key_file(host.dir.path(), name));
    host.edit(|edit| edit.start_rewrap(&dropped));
    let backup = host.copy();
    host.edit(|edit| edit.start_rewrap(&dropped));
    assert_eq!(host.text(), backup.text(), "a repeated command changes nothing");

    host.edit(|edit| edit.start_rewrap(&next));
    host.edit(|edit| edit.merge(&backup.path(), None));
    let from_backup = Keyring::open(&backup.path(), &dropped).unwrap();
    assert!(from_backup.reload_from(&host.path(), &dropped).is_err(), "the old root is of no use");
    backup.edit(|edit| edit.merge(&host.path(), None));
    for copy in [&host, &backup] {
        let works = |master| Keyring::open(&copy.path(), master).is_ok();
        assert_eq!([&host.master, &dropped, &next].map(works), [true, false, true]);
    }
}
