//! Staging, rotating, destroying and rewrapping.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use mqseal_keys::{Edit, Error, Found, Keyring, State, create_keyring, create_master_file};
use mqseal_policy::Master;

use crate::{Host, RULES, is_usable, key_file, opens, refusal, write_secret};

#[test]
fn a_key_is_staged_then_active_then_retired_then_destroyed() {
    let host = Host::new();
    let first = host.active("pay");
    let second = host.edit(|edit| edit.stage("pay", None));
    assert_eq!((host.state(&second), host.active("pay")), (State::Staged, first));
    assert!(is_usable(&host.open(), &second));

    host.edit(|edit| edit.activate(&second));
    assert_eq!((host.state(&first), host.active("pay")), (State::Retired, second));
    assert!(refusal(host.try_edit(|edit| edit.destroy(&second))).contains("is active"));

    let wrapped_keys = || host.text().matches("\"wrapped\": \"").count();
    let before = wrapped_keys();
    host.edit(|edit| edit.destroy(&first));
    assert!(matches!(host.open().find(&first), Found::Destroyed(_)));
    assert_eq!(wrapped_keys(), before - 1);
    assert!(refusal(host.try_edit(|edit| edit.activate(&first))).contains("is destroyed"));
}

#[test]
fn rotations_within_one_millisecond_keep_their_order() {
    let host = Host::new();
    let made: Vec<_> = host.edit(|edit| (0..50).map(|_| edit.rotate("pay", None)).collect());
    assert_eq!(host.active("pay"), made[49]);
}

#[test]
fn a_second_sync_leaves_the_file_alone() {
    let host = Host::new();
    let inode = || host.path().metadata().unwrap().ino();
    let before = inode();
    assert_eq!(host.edit(|edit| edit.sync(RULES)), []);
    assert_eq!(inode(), before);
}

#[test]
fn a_destroyed_tenant_takes_only_its_own_keys_and_its_name_can_start_afresh() {
    let host = Host::new();
    let [pay, old, other] = RULES.map(|(rule, _)| host.active(rule));
    let new = host.edit(|edit| edit.rotate("a", Some("a.com")));
    let before = host.open();
    assert_eq!(host.edit(|edit| edit.destroy_tenant("a.com")).len(), 2);

    let after = host.open();
    assert!(!is_usable(&after, &old) && !is_usable(&after, &new));
    assert!(after.tokenizer("a", Some("a.com"), "x").is_none());
    for id in [pay, other] {
        assert!(opens(&before, &after, &id));
    }
    assert_eq!(host.edit(|edit| edit.sync(RULES)), [host.active("a")]);
    assert_eq!(host.state(&new), State::Destroyed);
    assert!(refusal(host.try_edit(|edit| edit.destroy_tenant("c.com"))).contains("no tenant"));
}

#[test]
fn tokens_selectors_and_the_audit_key_outlive_rotation_and_rewrap() {
    let mut host = Host::new();
    let lasting = |keyring: Keyring| {
        let token = keyring.tokenizer("pay", None, "account").unwrap().token(b"sA");
        (token, keyring.seal_selector("a = 1"), *keyring.audit_key())
    };
    let before = lasting(host.open());
    let next = key_file(host.dir.path(), "next.key");
    host.edit(|edit| edit.rotate("pay", None).and_then(|_| edit.rewrap(&next)));
    host.master = next;
    assert_eq!(lasting(host.open()), before);

    let keyring = host.open();
    for (rule, tenant, property) in [("pay", None, "other"), ("a", Some("a.com"), "account")] {
        assert_ne!(keyring.tokenizer(rule, tenant, property).unwrap().token(b"sA"), before.0);
    }
    assert_eq!(keyring.open_selector(&before.1).unwrap(), "a = 1");
    assert_eq!(Host::new().open().open_selector(&before.1), None);
}

#[test]
fn both_masters_work_during_a_staged_rewrap_and_only_the_new_one_after() {
    let host = Host::new();
    let (id, before) = (host.active("pay"), host.open());
    let next = key_file(host.dir.path(), "next.key");
    host.edit(|edit| edit.start_rewrap(&next));
    assert!(!host.edit(Edit::finish_rewrap), "the old master cannot finish it");
    assert!(host.open().inventory().is_rewrapping());

    let mut edit = Edit::begin(&host.path(), &next).unwrap();
    assert!(edit.finish_rewrap().unwrap());
    edit.commit().unwrap();
    assert!(matches!(before.reload(&host.master), Err(Error::WrongMaster { .. })));
    assert!(opens(&before, &before.reload(&next).unwrap(), &id));
}

#[test]
fn a_reload_needs_no_master_key() {
    let host = Host::new();
    let loaded = host.open();
    let new = host.edit(|edit| edit.rotate("pay", None));
    let absent = Master::File(host.dir.path().join("absent"));
    assert_eq!(loaded.reload(&absent).unwrap().active("pay", None).unwrap().id(), new);
}

#[test]
fn a_write_keeps_the_owner_the_mode_and_a_link() {
    let host = Host::new();
    let real = host.dir.path().join("real.json");
    fs::rename(host.path(), &real).unwrap();
    symlink(&real, host.path()).unwrap();
    // Only root can give a file away. For anyone else, the owner to keep is the user.
    let _ = chown(&real, Some(4711), Some(4712));
    fs::set_permissions(&real, Permissions::from_mode(0o440)).unwrap();
    let facts = || real.metadata().map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let before = (facts(), host.text());
    host.edit(|edit| edit.rotate("pay", None));
    assert!(host.path().is_symlink() && host.text() != before.1);
    assert_eq!(facts(), before.0);
}

#[test]
fn nothing_is_overwritten() {
    let host = Host::new();
    let before = host.text();
    assert!(refusal(create_keyring(&host.path(), &host.master)).contains("never overwritten"));
    assert!(refusal(create_master_file(&host.path())).contains("never overwritten"));
    assert_eq!((host.text(), fs::read_dir(&host.dir).unwrap().count()), (before, 2));
}

#[test]
fn a_bad_master_key_file_is_refused_with_the_remedy() {
    let host = Host::new();
    let file = host.dir.path().join("master.key");
    let good = fs::read_to_string(&file).unwrap();
    let why = || refusal(Keyring::open(&host.path(), &host.master));

    fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
    assert!(why().ends_with(&format!("Run: chmod o-rwx {}", file.display())), "{}", why());
    for (text, cause) in [("", "is empty"), (&good[..60], "64 hex digits")] {
        write_secret(&file, text);
        assert!(why().contains(cause) && !why().contains(&good[20..60]), "{}", why());
    }
    write_secret(&file, format!("\u{feff}{}\r\n", good.trim()));
    host.open();
    fs::remove_file(&file).unwrap();
    assert!(why().contains("is missing"));
    create_master_file(&file).unwrap();
    assert!(why().contains("the wrong master key"));
}
