//! `mqseal audit archive`, and reading what it or gzip made.

use std::fs;
use std::path::Path;
use std::process::Command;

use mqseal_tests::{Site, succeeds};
use serde_json::Value;

use crate::past::{Host, MISHAPS, names, set_days_ago, site, traffic, verdict};

const ARCHIVE: [&str; 6] = ["audit", "archive", "--before", "1d", "--out", "archive"];
const ALL: [&str; 4] = ["--checkpoints", "heads", "--archive", "archive"];

/// Traffic four and three days ago, and today.
fn three_days() -> Site {
    let site = site();
    [4, 3, 0].into_iter().for_each(|days_ago| traffic(&site, days_ago));
    site
}

fn calls(site: &Site, options: &[&str]) -> Vec<Value> {
    site.records(&[&["--destination", "PAY.Q"], options].concat())
}

/// What became of each file.
fn archive(site: &Site, options: &[&str]) -> Vec<String> {
    let lines = site.run(&[&ARCHIVE[..], &["--json"], options].concat()).ok();
    let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.map(|line| line["state"].as_str().unwrap().into()).collect()
}

fn shell(dir: &Path, script: &str) -> String {
    succeeds(Command::new("sh").args(["-ec", script]).current_dir(dir))
}

#[test]
fn archived_days_are_read_and_verified_and_missed() {
    let site = three_days();
    let (before, files) = (calls(&site, &[]), names(&site, "audit", ".jsonl"));
    let first = fs::read_to_string(site.dir().join("audit").join(&files[0])).unwrap();
    assert_eq!(archive(&site, &["--dry-run"]), ["would be archived"; 2]);
    assert!(!site.dir().join("archive").exists());
    assert_eq!(archive(&site, &[]), ["archived"; 2]);
    assert_eq!(archive(&site, &[]), [""; 0]);
    assert_eq!(names(&site, "archive", ""), [&files[0][..10], &files[1][..10]]);
    let day = site.dir().join("archive").join(&files[0][..10]);
    assert_eq!(shell(&day, "sha256sum --quiet -c SHA256SUMS; zcat *.gz"), first);

    assert_eq!((before.len(), calls(&site, &ALL[2..])), (6, before));
    let live = site.run(&["audit", "log", "--destination", "PAY.Q"]);
    assert!(live.stdout.lines().count() == 2 && live.stderr.contains("2 day(s)"), "{live:?}");
    assert_eq!(site.run(&["audit", "log", "--since", "1h"]).stderr, "");
    assert_eq!(verdict(&site, &ALL), (0, String::new()));
    assert_eq!(verdict(&site, &ALL[..2]), (3, "archived".into()));
    assert_eq!(verdict(&site, &[]), (3, "archived".into()));
    assert_eq!(verdict(&site, &["--checkpoints", "heads", "--since", &files[2][..10]]).0, 0);

    shell(site.dir(), "cp -a archive good");
    for (damage, status) in [
        ("f=$(echo *.gz); zcat $f | head -4 | gzip > x; mv x $f", 1),
        ("f=$(echo *.gz); zcat $f | head -4 | gzip > x; mv x $f; rm SHA*", 1),
        ("truncate -s 300 *.gz", 1),
        ("rm *.gz", 1),
        ("sha256sum *.gz *.gz > SHA256SUMS", 3),
        ("rm -r \"$PWD\"", 3),
    ] {
        shell(&day, damage);
        assert_eq!(verdict(&site, &ALL[2..]).0, status, "{damage}");
        shell(site.dir(), "rm -r archive; cp -a good archive");
    }
}

#[test]
fn a_day_that_was_gzipped_in_place_is_read_once() {
    let site = three_days();
    let (before, files) = (calls(&site, &[]), names(&site, "audit", ".jsonl"));
    let audit = site.dir().join("audit");
    shell(&audit, &format!("gzip {}; gzip --keep {}", files[0], files[1]));
    assert_eq!(
        (calls(&site, &[]), verdict(&site, &ALL[..2])),
        (before.clone(), (0, String::new()))
    );

    shell(&audit, &format!("cp {0}.gz ../whole; truncate -s 300 {0}.gz", files[0]));
    let log = site.run(&["audit", "log"]);
    assert!(log.status == 3 && log.stderr.contains(&files[0]), "{log:?}");
    assert_eq!((verdict(&site, &[]).0, site.run(&ARCHIVE).status), (3, 2));
    shell(&audit, &format!("mv ../whole {}.gz", files[0]));

    assert_eq!(archive(&site, &[]), ["archived"; 3]);
    assert_eq!((calls(&site, &ALL[2..]), verdict(&site, &ALL)), (before, (0, String::new())));
}

#[test]
fn killed_at_any_step_it_loses_and_doubles_nothing() {
    let site = site();
    traffic(&site, 3);
    let before = calls(&site, &[]);
    shell(site.dir(), "mkdir archive start; cp -a audit heads archive start");
    for step in 1.. {
        shell(site.dir(), "rm -r audit heads archive; cp -a start/. .");
        let mut command = site.command(&ARCHIVE);
        command.env("LD_PRELOAD", &*MISHAPS).env("KILL_AT_STEP", step.to_string());
        let status = command.output().unwrap().status;
        assert_eq!(calls(&site, &ALL[2..]), before, "step {step}");
        site.run(&ARCHIVE).ok();
        assert_eq!(calls(&site, &ALL[2..]), before, "step {step}");
        assert_eq!(verdict(&site, &ALL), (0, String::new()), "step {step}");
        assert_eq!((calls(&site, &[]).len(), names(&site, "archive", "").len()), (0, 1));
        if status.success() {
            return assert!(step > 6, "it was killed only {step} times");
        }
        assert_eq!(status.code(), None);
    }
}

#[test]
fn a_running_process_keeps_its_file_and_stays_in_sight() {
    let site = site();
    let running = || {
        let status: Value = serde_json::from_str(&site.run(&["status", "--json"]).stdout).unwrap();
        status["processes"].clone()
    };
    set_days_ago(&site, 4);
    let mut host = Host::start(&site);
    host.does("put through the exit");
    assert_eq!(archive(&site, &[]), ["kept"]);

    // The first day has its `load`, and the second nothing that is needed.
    for days_ago in [3, 0] {
        set_days_ago(&site, days_ago);
        host.does("put through the exit");
    }
    let before = running();
    assert_eq!(archive(&site, &[]), ["copied", "archived"]);
    assert!(before.as_array().unwrap().len() == 1 && running() == before, "{before}");
    assert_eq!((calls(&site, &ALL[2..]).len(), verdict(&site, &ALL)), (3, (0, "open".into())));

    drop(host);
    assert_eq!(archive(&site, &[]), ["archived"]);
    assert_eq!((calls(&site, &ALL[2..]).len(), names(&site, "archive", "").len()), (3, 2));
}

#[test]
fn an_idle_host_with_a_timer_lets_go_of_the_last_day() {
    let site = site();
    set_days_ago(&site, 3);
    let mut host = Host::start(&site);
    host.does("record");
    set_days_ago(&site, 0);
    assert_eq!(archive(&site, &[]), ["kept"]);
    host.does("tick");
    assert_eq!(archive(&site, &[]), ["archived"]);
    assert_eq!(verdict(&site, &ALL), (0, "open".into()));
}

#[test]
fn another_hosts_open_chain_stays_until_it_is_vouched_for() {
    let site = site();
    set_days_ago(&site, 3);
    Host::start(&site).does("record");
    let file = names(&site, "audit", ".jsonl").remove(0);
    shell(site.dir(), &format!("sed -i 's/\"host\":\"[^\"]*\"/\"host\":\"far\"/' audit/{file}"));
    let kept = site.run(&[&ARCHIVE[..], &["--force"]].concat()).ok();
    assert!(kept.contains("kept") && kept.contains("--stopped far:"), "{kept}");

    // The edit shows, so the file is not signed without --force.
    let refused = site.run(&[&ARCHIVE[..], &["--stopped", "far"]].concat());
    assert!(refused.status == 1 && refused.stdout.contains("(edited)"), "{refused:?}");
    assert_eq!(archive(&site, &["--stopped", "far", "--force"]), ["archived"]);
    assert_eq!(verdict(&site, &ALL[2..]).0, 1);
}

#[test]
fn bad_input_changes_nothing() {
    let site = three_days();
    let files = names(&site, "audit", ".jsonl");
    let fails = |before: &str, out: &str, status: i32, says: &str| {
        let run = site.run(&["audit", "archive", "--before", before, "--out", out]);
        assert!(run.status == status && run.stderr.contains(says), "{run:?}");
        assert_eq!(names(&site, "audit", ".jsonl")[..2], files[..2]);
        assert!(!site.dir().join("archive").exists());
    };
    fails("2999-01-01", "archive", 2, "only finished days");
    fails("soon", "archive", 2, "give a time");
    fails("1d", "audit/old", 2, "inside one another");
    fails("1d", "heads/old", 2, "not a folder");
    let lock = fs::File::open(site.dir().join("audit")).unwrap();
    lock.lock().unwrap();
    fails("1d", "archive", 1, "another `audit archive`");
    lock.unlock().unwrap();
    fs::remove_file(site.dir().join("master.key")).unwrap();
    fails("1d", "archive", 2, "needs the keys");
    for command in ["log", "verify"] {
        let run = site.run(&["audit", command, "--archive", "archive"]);
        assert!(run.status == 2 && run.stderr.contains("cannot read the archive"), "{run:?}");
    }
}
