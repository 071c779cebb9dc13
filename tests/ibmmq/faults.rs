//! Keys, policies and audit folders that are not as they should be.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use mqseal_mqi::Target;
use mqseal_sandbox::{Config, Login, Queue, QueueKind, Stanza};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, drain, eventually, next, open, settle, text_md};

use crate::{QUARANTINE, SECURITY_ERROR, rule};

/// Puts a message from another process, so that this one has not loaded the keys.
fn with_one_message(rules: &str) -> (Site, Manager) {
    let site = Site::new(rules);
    let manager = site.manager("QM", &["PAY.Q", "PLAIN"]);
    site.run_with_input(&["sandbox", "put", "QM", "PAY.Q"], b"SECRET").ok();
    (site, manager)
}

#[test]
fn without_usable_keys_covered_calls_fail_and_nothing_else_does() {
    let other = Site::new(&rule(""));
    let foreign = |name: &str| fs::read(other.dir().join(name)).unwrap();
    let faults: [(&str, Option<Vec<u8>>, u32, &str); 6] = [
        ("master.key", None, 0, "master.key"),
        ("master.key", Some(foreign("master.key")), 0o600, "master key"),
        ("master.key", Some(Vec::new()), 0o644, "chmod"),
        ("keyring.json", None, 0, "keyring.json"),
        ("keyring.json", Some(foreign("keyring.json")), 0o600, "keyring.json"),
        ("keyring.json", Some(foreign("keyring.json")[..200].into()), 0o600, "keyring.json"),
    ];
    for (name, content, mode, cause) in faults {
        let (site, manager) = with_one_message(&rule(""));
        let (path, good) = (site.dir().join(name), fs::read(site.dir().join(name)).unwrap());
        let replace = |content: &[u8], mode| {
            fs::write(&path, content).unwrap();
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        };
        match content {
            None => fs::remove_file(&path).unwrap(),
            Some(content) => replace(if content.is_empty() { &good } else { &content }, mode),
        }
        assert_eq!(manager.put("app", "PAY.Q", "SECRET"), Err(SECURITY_ERROR));
        assert_eq!((manager.get("app", "PAY.Q"), manager.depth("PAY.Q")), (Err(SECURITY_ERROR), 1));
        manager.put("app", "PLAIN", "CONTROL").unwrap();
        assert_eq!(manager.get("app", "PLAIN").unwrap(), "CONTROL");
        assert!(site.log().contains(cause) && !manager.holds("SECRET"), "{}", site.log());
        replace(&good, 0o600);
        eventually(|| manager.get("app", "PAY.Q") == Ok("SECRET".into()));
    }
}

#[test]
fn loaded_keys_and_a_loaded_policy_outlive_their_files() {
    let (site, manager) = with_one_message(&rule(""));
    let client = manager.connect("app");
    let hobj = open(&client, "PAY.Q", "").unwrap();
    assert_eq!(next(&client, hobj).unwrap(), "SECRET");
    for half_written in [true, false] {
        for path in ["keyring.json", "policy.toml", "master.key"].map(|name| site.dir().join(name))
        {
            let half = fs::metadata(&path).unwrap().len() / 3;
            if half_written {
                fs::File::options().write(true).open(path).unwrap().set_len(half)
            } else {
                fs::remove_file(path)
            }
            .unwrap();
        }
        settle();
        manager.put("app", "PAY.Q", "SECRET").unwrap();
        assert_eq!(drain(&client, hobj), ["SECRET"]);
    }
    assert!(!manager.holds("SECRET"));
}

#[test]
fn under_a_broken_policy_only_the_queue_managers_own_traffic_flows_until_it_is_mended() {
    let rules = rule("[[protect]]\nname = 'own'\nqueues = ['SYSTEM.OURS.*']\nallow.get = ['*']");
    let site = Site::new(&rules);
    let good = fs::read_to_string(site.policy()).unwrap();
    fs::write(site.policy(), good.replace("[keys]", "[kyes]")).unwrap();
    let (own, dead) = ("SYSTEM.ADMIN.COMMAND.QUEUE", "SYSTEM.DEAD.LETTER.QUEUE");
    let others = ["PAY.Q", "PLAIN", "SYSTEM.DEFAULT.LOCAL.QUEUE", "SYSTEM.OURS.Q", "SYSTEM.ALIAS"];
    let manager = site.manager("QM", &[&[own, dead], &others[..]].concat());
    manager.define(Queue::of("SYSTEM.ALIAS", QueueKind::Alias("PAY.Q".into())));
    manager.define(Queue::of("SYSTEM.DURABLE.MODEL.QUEUE", QueueKind::Model));
    for login in [Login::internal(), Login::client("app")] {
        let client = manager.sandbox.connect(&login).unwrap();
        let send = |to, md, data: &[u8]| client.send(to, md, &[], data).map(drop);
        send(Target::queue(own), text_md(), b"CONTROL").unwrap();
        assert_eq!(drain(&client, open(&client, own, "").unwrap()), ["CONTROL"]);
        for queue in others {
            assert_eq!(send(Target::queue(queue), text_md(), b"SECRET"), Err(SECURITY_ERROR));
            assert_eq!(open(&client, queue, ""), Err(SECURITY_ERROR));
        }
        let mut model = Target {
            dynamic_name: "PAY.NEW".into(),
            ..Target::queue("SYSTEM.DURABLE.MODEL.QUEUE")
        };
        assert_eq!(client.open(&mut model, libmqm_sys::MQOO_OUTPUT), Err(SECURITY_ERROR));
        let (md, letter) = crate::failed_deliveries::dead_letter("PAY.Q", "SECRET");
        assert_eq!(send(Target::queue(dead), md, &letter), Err(SECURITY_ERROR));
        assert_eq!(send(Target::topic("pay/eu"), text_md(), b"SECRET"), Err(SECURITY_ERROR));
        assert_eq!(crate::topics::subscribe(&client, "pay/#", ""), Err(SECURITY_ERROR));
    }
    let log = fs::read_to_string(site.dir().join("mqseal.log")).unwrap();
    assert!(log.contains("policy.toml:2") && log.contains("\"PAY.Q\" is refused"), "{log}");

    let client = manager.sandbox.connect(&Login::internal()).unwrap();
    fs::write(site.policy(), good).unwrap();
    eventually(|| client.send(Target::queue("PAY.Q"), text_md(), &[], b"SECRET").is_ok());
    assert_eq!(manager.get("app", "PAY.Q").unwrap(), "SECRET");
    assert!(manager.holds("CONTROL") && !manager.holds("SECRET"));
}

#[test]
fn a_stanza_that_names_no_policy_lets_nothing_through() {
    let site = Site::new(&rule(""));
    let put = |name, data: String| {
        let config = Config { exit: Some(Stanza { data, ..site.stanza() }), ..Config::default() };
        site.manager_with(name, config, &["PLAIN"]).put("app", "PLAIN", "text")
    };
    let long = site.dir().join("a-name-that-mq-will-cut.toml");
    fs::copy(site.policy(), &long).unwrap();
    assert_eq!(put("cut", long.display().to_string()), Err(SECURITY_ERROR));
    assert_eq!(put("relative", "policy.toml".into()), Err(SECURITY_ERROR));
    assert_eq!(put("good", format!("  {}  ", site.policy().display())), Ok(()));
}

#[test]
fn when_the_trail_cannot_be_written_on_failure_decides_and_nothing_is_lost() {
    for on_failure in ["refuse", "continue"] {
        let (site, manager) =
            with_one_message(&format!("on_failure = '{on_failure}'\n{}", rule("")));
        let (audit, away) = (site.dir().join("audit"), site.dir().join("away"));
        fs::rename(&audit, &away).unwrap();
        fs::write(&audit, "not a folder").unwrap();
        let results =
            (manager.put("app", "PAY.Q", "SECRET"), manager.get("app", "PAY.Q").map(drop));
        let expected = if on_failure == "refuse" { Err(SECURITY_ERROR) } else { Ok(()) };
        assert_eq!(
            (results, manager.depth("PAY.Q"), manager.depth(QUARANTINE)),
            ((expected, expected), 1, 0)
        );
        manager.put("app", "PLAIN", "CONTROL").unwrap();

        fs::remove_file(&audit).unwrap();
        fs::rename(&away, &audit).unwrap();
        eventually(|| manager.get("app", "PAY.Q") == Ok("SECRET".into()));
    }
}
