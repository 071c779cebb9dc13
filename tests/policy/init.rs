//! `mqseal init`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use mqseal_tests::Site;

use crate::{codes, json};

#[test]
fn what_it_writes_is_ready_for_use() {
    let site = Site::new("");
    site.run(&["init", "new dir", "--queue", "PAY.*", "--reader", "ann"]).ok();
    let with = |args: &[&str]| json(&site, &[args, &["--policy", "new dir/policy.toml"]].concat());
    assert_eq!(codes(&with(&["policy", "check"])), [""; 0]);
    let explained = with(&["policy", "explain", "PAY.IN", "--user", "ann"]);
    assert_eq!(explained["rule"]["name"], "default");
    assert_eq!(explained["identity"]["get"]["allowed"], true);
    let key = fs::metadata(site.dir().join("new dir/master.key")).unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);
}

#[test]
fn it_never_overwrites() {
    let site = Site::new("");
    let key = site.dir().join("master.key");
    let before = fs::read(&key).unwrap();
    fs::remove_file(site.policy()).unwrap();
    let run = site.run(&["init", "."]);
    assert!(run.status == 1 && run.stderr.contains("master.key exists already"), "{run:?}");
    assert_eq!(fs::read(key).unwrap(), before);
    assert!(!site.policy().exists());
}

#[test]
fn a_bad_argument_leaves_nothing_behind() {
    let site = Site::new("");
    for (option, value, cause) in [
        ("--reader", "role:x", "names no user or group"),
        ("--queue", "A,B", "holds a comma"),
        ("--name", "a\"\nseal = false", "invisible character"),
    ] {
        let run = site.run(&["init", "new", "--queue", "Q", option, value]);
        assert!(run.status == 2 && run.stderr.contains(cause), "{run:?}");
        assert!(!site.dir().join("new").exists());
    }
}

#[test]
fn every_commented_setting_is_valid() {
    let site = Site::new("");
    site.run(&["init", "new"]).ok();
    let text = fs::read_to_string(site.dir().join("new/policy.toml")).unwrap();
    let is_setting = |rest: &&str| rest.contains(" = ") || rest.starts_with('[');
    let lines = text.lines().map(|l| l.strip_prefix("# ").filter(is_setting).unwrap_or(l));
    fs::write(site.dir().join("all.toml"), lines.collect::<Vec<_>>().join("\n")).unwrap();
    let report = json(&site, &["policy", "check", "--offline", "all.toml"]);
    assert_eq!(codes(&report), ["tokens-reveal-equality"]);
}
