//! Following the policy and the keyring as they change.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::site::{FILE, RULES, Site, assert_says, eventually, key_of};

#[test]
fn a_changed_policy_is_taken_up_and_an_invalid_one_is_not() {
    let site = Site::new();
    let sealed = site.put("PAY.IN").unwrap();
    let mut kept = site.interceptor.snapshot();
    assert!(!site.interceptor.refresh(&mut kept));

    site.set_policy(FILE, &RULES.replace("user:settle", "user:other"));
    eventually(|| site.interceptor.refresh(&mut kept));
    assert_says(site.get("settle", "PAY.IN", &sealed), &["refused"]);

    site.set_policy(FILE, &RULES.replace("allow.get", "allow.gte"));
    eventually(|| {
        site.get("other", "PAY.IN", &sealed) == "opened" && site.count("load", "failed") > 0
    });
    for _ in 0..25 {
        std::thread::sleep(Duration::from_millis(100));
        assert!(!site.interceptor.refresh(&mut kept));
    }
    assert_eq!(site.log().matches("the last good policy stays in force").count(), 1);

    site.set_policy(FILE, RULES);
    eventually(|| site.get("settle", "PAY.IN", &sealed) == "opened");
}

#[test]
fn no_call_fails_while_keys_rotate() {
    let site = Site::new();
    let backlog = site.put("PAY.IN").unwrap();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    assert_eq!(
                        site.get("settle", "PAY.IN", &site.put("PAY.IN").unwrap()),
                        "opened"
                    );
                    assert_eq!(site.get("settle", "PAY.IN", &backlog), "opened");
                    std::thread::sleep(Duration::from_millis(2));
                }
            });
        }
        let rotating = scope.spawn(|| {
            for _ in 0..2 {
                let id = site.edit(|edit| edit.rotate("pay", None));
                eventually(|| key_of(&site.put("PAY.IN").unwrap()) == id);
            }
        });
        let rotated = rotating.join();
        done.store(true, Ordering::Relaxed);
        rotated.unwrap();
    });
}

#[test]
fn a_process_that_was_idle_never_seals_with_a_key_destroyed_meanwhile() {
    let site = Site::new();
    let old = key_of(&site.put("PAY.IN").unwrap());
    let new = site.edit(|edit| edit.rotate("pay", None));
    site.edit(|edit| edit.destroy(&old));
    std::thread::sleep(Duration::from_millis(2200));
    let start = std::sync::Barrier::new(20);
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| {
                start.wait();
                assert_eq!(key_of(&site.put("PAY.IN").unwrap()), new);
            });
        }
    });
}

#[test]
fn the_last_good_keyring_outlives_a_bad_one() {
    let site = Site::new();
    let sealed = site.put("PAY.IN").unwrap();
    let good = fs::read(site.path("keyring.json")).unwrap();
    let foreign = fs::read(Site::new().path("keyring.json")).unwrap();
    for (bad, cause) in [(&good[..200], "cut short"), (&foreign, "foreign")] {
        site.replace("keyring.json", bad);
        eventually(|| {
            assert_eq!(key_of(&site.put("PAY.IN").unwrap()), key_of(&sealed));
            site.log().contains(cause)
        });
    }
    assert_eq!(site.count("load", "ok"), 1, "nothing new was loaded");

    site.replace("keyring.json", good);
    let id = site.edit(|edit| edit.rotate("pay", None));
    eventually(|| key_of(&site.put("PAY.IN").unwrap()) == id);
    assert_eq!(site.count("load", "ok"), 2);
}
