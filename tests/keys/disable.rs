//! A disabled key opens nothing, its messages wait, and it can come back.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use mqseal_tests::ibmmq::{drain, next, open, settle};
use mqseal_tests::{Site, root};

use crate::{RULES, assert_backlog_opens, with_backlog};

const UPGRADE: &str = "Every host that shares it must be upgraded";

#[test]
fn no_command_opens_its_messages_and_each_says_how_to_bring_it_back() {
    let site = with_backlog();
    let key = site.keys("active").remove(0);
    let refused = site.run(&["key", "disable", &key]);
    assert!(refused.status == 1 && refused.stderr.contains("active key cannot be disabled"));
    site.run(&["key", "rotate", "pay"]).ok();
    site.run(&["key", "disable", &key]).ok();
    assert_eq!(site.keys("disabled"), [&*key]);
    for command in [
        &["key", "activate", &key][..],
        &["recover", "QM", "--out", "out"],
        &["inspect", "QM/queues.log"],
    ] {
        let run = site.run(command);
        let says = format!("{}{}", run.stdout, run.stderr);
        assert!(run.status != 0 && says.contains(&format!("mqseal key enable {key}")), "{run:?}");
    }
    assert!(mqseal_tests::files_holding(site.dir(), "SECRET").is_empty());
    let destroy = site.run(&["key", "destroy", &key, "--scan", "QM"]);
    assert!(destroy.status == 1 && destroy.stderr.contains("needed by 1 message"), "{destroy:?}");

    site.run(&["key", "enable", &key]).ok();
    assert_backlog_opens(&site);
    let records = site.records(&["--action", "key", "--outcome", "ok"]);
    let about_it = records.iter().filter(|record| record["key"] == *key);
    let commands: Vec<_> = about_it.map(|record| record["detail"].as_str().unwrap()).collect();
    assert!(commands.ends_with(&["disable", "enable"]), "{commands:?}");
}

#[test]
fn the_command_that_takes_a_keyring_to_version_2_says_so() {
    let site = Site::new(RULES);
    let key = site.keys("active").remove(0);
    let copy = |from, to| fs::copy(site.dir().join(from), site.dir().join(to)).unwrap();
    let warns = |args: &[&str]| {
        let run = site.run(args);
        assert_eq!(run.status, 0, "{run:?}");
        run.stderr.contains(UPGRADE)
    };
    assert!(!warns(&["key", "rotate", "pay"]));
    copy("keyring.json", "first.json");
    assert!(warns(&["key", "disable", &key]));
    assert!(!warns(&["key", "enable", &key]));
    copy("keyring.json", "second.json");
    copy("first.json", "keyring.json");
    assert!(warns(&["key", "merge", "second.json"]));
}

#[test]
fn a_handle_that_was_reading_leaves_the_backlog_in_order() {
    let site = Site::new(RULES);
    let (manager, key) = (site.manager("QM", &["PAY"]), site.keys("active").remove(0));
    ["1", "2", "3", "4"].iter().for_each(|body| manager.put("app", "PAY", body).unwrap());
    let client = manager.connect("app");
    let hobj = open(&client, "PAY", "").unwrap();
    assert_eq!([(); 2].map(|()| next(&client, hobj).unwrap()), ["1", "2"]);
    site.run(&["key", "rotate", "pay"]).ok();
    site.run(&["key", "disable", &key]).ok();
    settle();
    assert_eq!(next(&client, hobj), Err(libmqm_sys::MQRC_SECURITY_ERROR));
    site.run(&["key", "enable", &key]).ok();
    settle();
    assert_eq!(drain(&client, hobj), ["3", "4"]);
}

#[test]
fn a_version_2_keyring_opens_and_merges_with_the_version_1_that_it_came_from() {
    let site = Site::new("");
    let fixture = |name: &str| root().join("tests/fixtures").join(name);
    for name in ["1/site/policy.toml", "1/site/master.key", "1/site/keyring.json"] {
        fs::copy(fixture(name), site.dir().join(name.rsplit('/').next().unwrap())).unwrap();
    }
    fs::set_permissions(site.dir().join("master.key"), fs::Permissions::from_mode(0o600)).unwrap();
    let (retired, second) = (site.keys("retired"), fixture("2/keyring.json"));
    site.run(&["key", "merge", second.to_str().unwrap()]).ok();
    assert_eq!(fs::read(site.dir().join("keyring.json")).unwrap(), fs::read(second).unwrap());
    assert_eq!((site.keys("disabled"), site.keys("staged").len()), (retired.clone(), 1));

    site.run(&["key", "enable", &retired[0]]).ok();
    site.run(&["recover", fixture("1/site/sandbox").to_str().unwrap(), "--out", "out"]).ok();
}
