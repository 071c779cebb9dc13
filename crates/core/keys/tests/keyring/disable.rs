//! Disabling a key, and what the copies of a keyring make of it.

use std::fs;

use mqseal_envelope::KeyId;
use mqseal_keys::{Error, Found, Keyring, State};

use crate::{Host, RULES, opens, refusal};

fn with_retired_key() -> (Host, KeyId) {
    let host = Host::new();
    let old = host.active("pay");
    host.edit(|edit| edit.rotate("pay", None));
    (host, old)
}

fn merged(one: &Host, other: &Host) -> Host {
    let result = one.copy();
    result.edit(|edit| edit.merge(&other.path(), None));
    result
}

#[test]
fn a_key_comes_back_as_it_was_and_its_rule_keeps_its_tokens_and_selectors() {
    let (host, old) = with_retired_key();
    let staged = host.edit(|edit| edit.stage("pay", None));
    let before = host.open();
    let others = |keyring: &Keyring| {
        let label = keyring.tokenizer("pay", None, "account").unwrap().label().to_owned();
        (label, keyring.seal_selector("a = 1"), keyring.active("pay", None).unwrap().id())
    };
    for (id, state) in [(old, State::Retired), (staged, State::Staged)] {
        host.edit(|edit| edit.disable(&id));
        let (text, disabled) = (host.text(), before.reload(&host.master).unwrap());
        assert!(matches!(disabled.find(&id), Found::Disabled(_)) && disabled.has_disabled_key());
        assert_eq!(others(&disabled), others(&before));
        assert!(refusal(host.try_edit(|edit| edit.activate(&id))).contains("mqseal key enable"));
        host.edit(|edit| edit.disable(&id).and_then(|()| edit.sync(RULES)));
        assert_eq!(host.text(), text);

        host.edit(|edit| edit.rewrap(&host.master).and_then(|()| edit.enable(&id)));
        assert_eq!(host.state(&id), state);
        assert!(opens(&before, &disabled.reload(&host.master).unwrap(), &id));
    }
}

#[test]
fn an_active_or_destroyed_key_is_not_disabled() {
    let (host, old) = with_retired_key();
    let active = host.active("pay");
    assert!(refusal(host.try_edit(|edit| edit.disable(&active))).contains("mqseal key rotate"));
    host.edit(|edit| edit.disable(&old).and_then(|()| edit.destroy(&old)));
    assert!(refusal(host.try_edit(|edit| edit.disable(&old))).contains("is destroyed"));
    assert!(refusal(host.try_edit(|edit| edit.enable(&old))).contains("is destroyed"));
}

#[test]
fn the_file_is_version_1_until_a_key_is_disabled_and_every_new_field_is_authenticated() {
    let (host, old) = with_retired_key();
    host.edit(|edit| edit.enable(&old));
    let first = host.text();
    assert!(first.contains("\"version\": 1") && !first.contains("changes"));
    host.edit(|edit| edit.disable(&old));
    let second = host.text();
    assert!(second.contains("\"version\": 2"));
    for edited in [
        first.replacen("\"purpose\"", "\"changes\": 1, \"purpose\"", 1),
        first.replacen("\"purpose\"", "\"disabled_after\": 1, \"purpose\"", 1),
        first.replace("\"version\": 1", "\"version\": 2"),
        second.replace("\"version\": 2", "\"version\": 1"),
        second.replace("\"changes\": 1", "\"changes\": 2"),
        second.replace("\"disabled_after\": ", "\"disabled_after\": 1"),
    ] {
        fs::write(host.path(), edited).unwrap();
        assert!(matches!(Keyring::open(&host.path(), &host.master), Err(Error::Edited { .. })));
    }
}

#[test]
fn the_copy_with_more_changes_decides() {
    let (host, old) = with_retired_key();
    let untouched = host.copy();
    host.edit(|edit| edit.disable(&old));
    let disabled = host.copy();
    host.edit(|edit| edit.enable(&old));
    assert_eq!(merged(&untouched, &disabled).state(&old), State::Disabled);
    assert_eq!(merged(&disabled, &host).state(&old), State::Retired);
}

#[test]
fn an_activation_that_the_disabling_copy_had_not_seen_undoes_it_for_good() {
    let (host, old) = with_retired_key();
    let other = host.copy();
    host.edit(|edit| edit.disable(&old));
    other.edit(|edit| edit.activate(&old));
    let both = merged(&host, &other);
    assert_eq!(both.active("pay"), old);
    both.edit(|edit| edit.rotate("pay", None));
    assert_eq!(both.state(&old), State::Retired);
    both.edit(|edit| edit.disable(&old));
    assert_eq!(merged(&merged(&other, &both), &host).state(&old), State::Disabled);
}

#[test]
fn a_merge_that_destroys_the_successor_leaves_the_rule_a_key() {
    let host = Host::new();
    let (old, next) = (host.active("pay"), host.edit(|edit| edit.stage("pay", None)));
    let other = host.copy();
    host.edit(|edit| edit.activate(&next).and_then(|()| edit.disable(&old)));
    other.edit(|edit| edit.destroy(&next));
    assert_eq!(merged(&host, &other).active("pay"), old);
}

#[test]
fn a_process_keeps_a_disabled_key_that_an_older_file_lacks() {
    let host = Host::new();
    let backup = host.text();
    let id = host.edit(|edit| edit.stage("pay", None));
    host.edit(|edit| edit.disable(&id));
    let held = host.open();
    fs::write(host.path(), backup).unwrap();
    let held = held.reload(&host.master).unwrap();
    assert!(matches!(held.find(&id), Found::Disabled(_)) && held.shortfall().missing.contains(&id));
}

#[test]
fn merging_is_commutative_associative_and_idempotent() {
    let (mut disabled, mut disputed) = (0, 0);
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (origin, _) = with_retired_key();
        origin.edit(|edit| edit.stage("pay", None));
        let hosts = [(); 3].map(|()| origin.copy());
        for _ in 0..20 {
            let (host, other) = (&hosts[random.usize(..3)], &hosts[random.usize(..3)]);
            let mut keys = host.open().inventory().keys().to_vec();
            keys.retain(|key| key.rule == "pay");
            let id = random.choice(keys).unwrap().id;
            let outcome = host.try_edit(|edit| match random.u8(..15) {
                0..6 => edit.disable(&id),
                6..9 => edit.enable(&id),
                9..11 => edit.activate(&id),
                11 => edit.rotate("pay", None).map(drop),
                12 => edit.destroy(&id),
                13 => edit.rewrap(&host.master),
                _ => edit.merge(&other.path(), None).map(drop),
            });
            assert!(matches!(outcome, Ok(()) | Err(Error::Refused(_))), "{outcome:?}");
        }
        let [a, b, c] = &hosts;
        assert_eq!(merged(a, b).text(), merged(b, a).text(), "seed {seed}");
        let all = merged(&merged(a, b), c);
        assert_eq!(all.text(), merged(a, &merged(b, c)).text(), "seed {seed}");
        assert_eq!(all.text(), merged(&merged(c, a), b).text(), "seed {seed}");
        assert_eq!(all.text(), merged(&all, b).text(), "seed {seed}");
        assert_eq!(a.text(), merged(a, a).text(), "seed {seed}");

        let copies = hosts.each_ref().map(Host::open);
        for key in all.open().inventory().keys() {
            let there = copies.iter().filter_map(|copy| copy.inventory().find(&key.id));
            let off: Vec<_> = there.map(|key| key.state == State::Disabled).collect();
            disabled += usize::from(key.state == State::Disabled);
            disputed += usize::from(off.contains(&true) && off.contains(&false));
            assert!(key.state != State::Disabled || off.contains(&true), "seed {seed}");
        }
    }
    assert!(disabled > 10 && disputed > 10, "{disabled} {disputed}");
}
