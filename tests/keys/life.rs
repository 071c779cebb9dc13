//! Rotating, destroying and recovering, and what a crash leaves of the keyring.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, eventually};

use crate::{RULES, assert_backlog_opens, put, with_backlog};

fn last_key(site: &Site) -> String {
    site.records(&["--action", "put"]).last().unwrap()["key"].as_str().unwrap().into()
}

#[test]
fn a_running_exit_takes_up_a_key_only_once_it_is_activated() {
    let site = Site::new(RULES);
    let manager: Manager = site.manager("QM", &["PAY"]);
    manager.put("app", "PAY", "first").unwrap();
    let old = last_key(&site);
    site.run(&["key", "rotate", "pay", "--stage"]).ok();
    let staged = site.keys("staged").remove(0);
    mqseal_tests::ibmmq::settle();
    manager.put("app", "PAY", "second").unwrap();
    assert_eq!(last_key(&site), old);
    site.run(&["key", "activate", &staged]).ok();
    eventually(|| manager.put("app", "PAY", "later").is_ok() && last_key(&site) == staged);
    assert_eq!(
        (manager.get("app", "PAY").unwrap(), site.keys("retired")),
        ("first".into(), vec![old])
    );
}

#[test]
fn a_key_is_destroyed_only_when_the_stores_show_that_nothing_needs_it() {
    let site = with_backlog();
    put(&site, "another").ok();
    let key = site.keys("active").remove(0);
    fs::copy(site.dir().join("keyring.json"), site.dir().join("backup.json")).unwrap();
    let destroy = |path| site.run(&["key", "destroy", &key, "--scan", path]);
    assert!(destroy("QM").stderr.contains("an active key cannot be destroyed"));
    site.run(&["key", "rotate", "pay"]).ok();
    for folder in ["empty", "packed", "logs", "clean", "split"] {
        fs::create_dir(site.dir().join(folder)).unwrap();
    }
    fs::write(site.dir().join("packed/backup.zip"), b"PK\x03\x04").unwrap();
    fs::write(site.dir().join("logs/log"), b"nothing").unwrap();
    let stores = site.manager("other", &["PAY"]);
    stores.put("app", "PAY", "under the new key").unwrap();
    let newer = stores.stored("PAY").data;
    fs::write(site.dir().join("clean/q"), &newer).unwrap();
    // A log's page header, in the middle of the key's id.
    let log = fs::read(site.dir().join("QM/queues.log")).unwrap();
    let older = &log[memchr::memmem::find(&log, &mqseal_envelope::MAGIC).unwrap()..][..120];
    let split = [&newer, &older[..20], &[0x55; 56][..], &older[20..]].concat();
    fs::write(site.dir().join("split/S0000001.LOG"), split).unwrap();
    let stranger = with_backlog();
    let refusals = [
        ("QM", "needed by 2 messages:\n  2 in QM/queues.log on PAY"),
        ("empty", "no file"),
        ("packed", "zip"),
        ("missing", "missing"),
        ("logs", "saw no envelope"),
        (stranger.dir().to_str().unwrap(), "saw no envelope of this keyring"),
        ("split", "a piece of an envelope names the key"),
    ];
    for (path, why) in refusals {
        let run = destroy(path);
        assert!(run.status == 1 && run.stderr.contains(why), "{run:?}");
    }
    assert_eq!(site.run(&["key", "destroy", &key]).status, 2);
    assert_backlog_opens(&site);

    destroy("clean").ok();
    site.run(&["key", "merge", "backup.json"]).ok();
    assert_eq!(site.keys("destroyed"), [&*key]);
    assert!(site.run(&["recover", "QM", "--out", "out"]).stderr.contains("was destroyed"));
    assert_eq!(site.records(&["--action", "key", "--outcome", "refused"]).len(), 8);
}

#[test]
fn a_merge_warns_the_host_whose_token_key_gives_way() {
    let (first, second) = (Site::new(""), Site::new(""));
    for file in ["master.key", "keyring.json"] {
        fs::copy(first.dir().join(file), second.dir().join(file)).unwrap();
    }
    for site in [&first, &second] {
        site.set_rules(&format!("{RULES}properties.searchable = ['account']"));
    }
    let warns = |site: &Site, other: &Site| {
        let run = site.run(&["key", "merge", other.dir().join("keyring.json").to_str().unwrap()]);
        (run.status, run.stderr.contains("token key for rule \"pay\""))
    };
    assert_eq!([warns(&first, &second), warns(&second, &first)], [(0, false), (0, true)]);
}

#[test]
fn recover_writes_each_message_once_and_privately() {
    let site = with_backlog();
    fs::copy(site.dir().join("QM/queues.log"), site.dir().join("QM/copy.log")).unwrap();
    assert!(site.run(&["recover", "QM", "--out", "out"]).ok().starts_with("Recovered 1 message"));
    let read = |name| fs::read_to_string(site.dir().join("out").join(name)).unwrap();
    let facts: serde_json::Value = serde_json::from_str(&read("000001.json")).unwrap();
    assert_eq!(
        (&*read("000001.body"), &facts["format"], &facts["properties"]["amount"]),
        ("SECRET early", &"MQSTR".into(), &5.into())
    );
    assert_eq!(
        fs::metadata(site.dir().join("out/000001.body")).unwrap().permissions().mode() & 0o077,
        0
    );
    assert_eq!(site.records(&["--action", "recover"])[0]["message"], facts["message"]);
    assert_eq!(site.run(&["recover", "QM", "--out", "out"]).status, 1);
}

#[test]
fn ten_rotations_at_once_lose_no_key_and_keep_the_files_mode() {
    let site = with_backlog();
    let keyring = site.dir().join("keyring.json");
    fs::set_permissions(&keyring, fs::Permissions::from_mode(0o640)).unwrap();
    let all = [0; 10]
        .map(|_| site.command(&["key", "rotate", "pay"]).stdout(Stdio::null()).spawn().unwrap());
    assert!(all.into_iter().all(|mut child| child.wait().unwrap().success()));
    assert_eq!((site.keys("active").len(), site.keys("retired").len()), (1, 10));
    assert_eq!(fs::metadata(keyring).unwrap().permissions().mode() & 0o777, 0o640);
    assert_backlog_opens(&site);
}

#[test]
fn a_kill_or_a_full_disk_at_any_point_leaves_a_keyring_that_opens() {
    let (site, mut rng) = (with_backlog(), fastrand::Rng::with_seed(6));
    let policy = fs::read_to_string(site.policy())
        .unwrap()
        .replace("[audit]", "[audit]\non_failure = 'continue'");
    fs::write(site.policy(), &policy).unwrap();
    fs::write(site.dir().join("new.toml"), policy.replace("master.key", "new.key")).unwrap();
    fs::copy(site.dir().join("keyring.json"), site.dir().join("copy.json")).unwrap();
    let commands: [&[&str]; 5] = [
        &["key", "rotate", "pay"],
        &["key", "rotate", "pay", "--stage"],
        &["key", "merge", "copy.json"],
        &["key", "rewrap", "--to", "new.toml"],
        &["key", "sync"],
    ];
    // A rewrap that got as far as its write has left the keyring under the new master key.
    let finish_rewrap_and_undo_it = || {
        site.run(commands[3]).ok();
        let mut back = site.command(&["key", "rewrap", "--to", "policy.toml"]);
        mqseal_tests::succeeds(back.env("MQSEAL_POLICY", site.dir().join("new.toml")));
    };
    let started = std::time::Instant::now();
    site.run(commands[0]).ok();
    let (whole, mut cut_short) = (started.elapsed(), [0; 2]);
    for round in 0..120 {
        let which = round / 2 % commands.len();
        let mut command = site.command(commands[which]);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        if round % 2 == 1 {
            let bytes = rng.u64(..fs::metadata(site.dir().join("keyring.json")).unwrap().len());
            // SAFETY: both calls are safe after a fork. Past the limit a write fails, as on a full disk.
            unsafe {
                command.pre_exec(move || {
                    libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                    libc::setrlimit(
                        libc::RLIMIT_FSIZE,
                        &libc::rlimit { rlim_cur: bytes, rlim_max: bytes },
                    );
                    Ok(())
                });
            }
        }
        let mut child = command.spawn().unwrap();
        if round % 2 == 0 {
            std::thread::sleep(whole.mul_f64(1.5 * rng.f64()));
            child.kill().unwrap();
        }
        cut_short[round % 2] += usize::from(!child.wait().unwrap().success());
        if which == 3 {
            finish_rewrap_and_undo_it();
        }
        assert_backlog_opens(&site);
    }
    assert!(cut_short.iter().all(|count| *count > 0), "{cut_short:?}");
}

#[test]
fn a_damaged_or_foreign_keyring_is_refused_by_name_and_left_alone() {
    let (site, other) = (with_backlog(), Site::new(RULES));
    let path = site.dir().join("keyring.json");
    let good = fs::read_to_string(&path).unwrap();
    let foreign = fs::read_to_string(other.dir().join("keyring.json")).unwrap();
    for bad in
        [good.replace("\"pay\"", "\"pax\""), good[..good.len() / 2].into(), String::new(), foreign]
    {
        fs::write(&path, &bad).unwrap();
        for command in [&["key", "sync"][..], &["key", "rotate", "pay"], &["key", "sync", "--new"]]
        {
            let run = site.run(command);
            assert!(run.status != 0 && run.stderr.contains("keyring.json"), "{run:?}");
            assert_eq!(fs::read_to_string(&path).unwrap(), bad);
        }
    }
}

#[test]
fn status_says_what_a_restored_keyring_lacks_until_the_later_copy_is_merged() {
    let site = Site::new(RULES);
    let copy = |from, to| fs::copy(site.dir().join(from), site.dir().join(to)).unwrap();
    copy("keyring.json", "backup.json");
    site.run(&["key", "rotate", "pay"]).ok();
    copy("keyring.json", "later.json");
    let manager: Manager = site.manager("QM", &["PAY"]);
    manager.put("app", "PAY", "newer").unwrap();
    let lacks = format!("lacks key {}", last_key(&site));
    let status_says_so = || {
        manager.put("app", "PAY", "later").unwrap();
        site.run(&["status"]).ok().contains(&lacks)
    };

    copy("backup.json", "keyring.json");
    eventually(status_says_so);
    assert_eq!(manager.get("app", "PAY").unwrap(), "newer");
    site.run(&["key", "merge", "later.json"]).ok();
    eventually(|| !status_says_so());
}
