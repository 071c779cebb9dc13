//! Changing the policy and the keys under running programs.

use std::fs;

use libmqm_sys::{self as mq, MQGMO};
use mqseal_mqformat::defaults;
use mqseal_mqi::Target;
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{body, drain, gmo, next, open, settle, text_md};

use crate::{NO_SELECTION, NOT_AUTHORIZED, QUARANTINE, SECURITY_ERROR, rule};

#[test]
fn rolling_out_and_backing_out_delivers_everything_in_order() {
    let site = Site::new("");
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("app");
    let (input, output) = (
        open(&client, "PAY.Q", "").unwrap(),
        client.open(&mut Target::queue("PAY.Q"), mq::MQOO_OUTPUT).unwrap(),
    );
    let mut waiting = std::collections::VecDeque::new();
    // Each step's setting, what it sends, and how many messages it leaves for the next.
    let steps = [
        (None, "clear", 100),
        (Some("seal = false"), "clear", 100),
        (Some("plaintext = 'allow'"), "SECRET", 100),
        (Some(""), "SECRET", 100),
        (Some("plaintext = 'allow'"), "SECRET", 100),
        (Some("seal = false"), "clear", 100),
        (None, "clear", 0),
    ];
    for (step, (setting, word, left)) in steps.into_iter().enumerate() {
        site.set_rules(&setting.map(rule).unwrap_or_default());
        settle();
        for number in 0..100 {
            waiting.push_back(format!("{word} {step}.{number}"));
            client
                .put(
                    output,
                    &mut text_md(),
                    &mut defaults::PMO.clone(),
                    waiting.back().unwrap().as_bytes(),
                )
                .check()
                .unwrap();
        }
        while waiting.len() > left {
            assert_eq!(next(&client, input).ok(), waiting.pop_front());
        }
    }
    assert!(
        manager.holds("clear 5.99") && !manager.holds("SECRET") && manager.depth(QUARANTINE) == 0
    );
    assert_eq!(
        site.records(&["--action", "get"]).iter().filter(|it| it["cause"] == "not sealed").count(),
        200
    );
}

#[test]
fn open_handles_follow_the_policy_and_a_broken_edit_changes_nothing() {
    let site = Site::new("");
    let manager = site.manager("QM", &["PAY.Q"]);
    let (client, other) = (manager.connect("trainee"), manager.connect("app"));
    let (hobj, selecting) =
        (open(&client, "PAY.Q", "").unwrap(), open(&other, "PAY.Q", "amount = 1").unwrap());
    let wait = || {
        client
            .receive(hobj, defaults::MD, MQGMO { WaitInterval: 60_000, ..gmo(mq::MQGMO_WAIT) })
            .map(body)
    };
    std::thread::scope(|scope| {
        let waiting = scope.spawn(wait);
        std::thread::sleep(std::time::Duration::from_millis(100));
        site.set_rules(&rule(""));
        settle();
        manager.put("app", "PAY.Q", "SECRET 1").unwrap();
        assert_eq!(waiting.join().unwrap().unwrap(), "SECRET 1");
        assert_eq!(next(&other, selecting), Err(NO_SELECTION));

        let waiting = scope.spawn(wait);
        site.set_rules(&rule("").replace(", 'user:trainee'", ""));
        assert_eq!(waiting.join().unwrap(), Err(NOT_AUTHORIZED));
    });
    fs::write(site.policy(), "version = 1\n[[protect]\n").unwrap();
    settle();
    manager.put("app", "PAY.Q", "SECRET 2").unwrap();
    assert_eq!(
        [next(&client, hobj), manager.get("app", "PAY.Q")],
        [Err(NOT_AUTHORIZED), Ok("SECRET 2".into())]
    );
    assert!(site.log().contains("the last good policy stays in force") && !manager.holds("SECRET"));
}

#[test]
fn a_host_with_a_stale_keyring_never_drains_a_queue() {
    let (site, newer) = (Site::new(&rule("")), Site::new(""));
    for file in ["policy.toml", "master.key", "keyring.json"] {
        fs::copy(site.dir().join(file), newer.dir().join(file)).unwrap();
    }
    newer.run(&["key", "rotate", "pay"]).ok();
    let (manager, source) = (site.manager("QM", &["PAY.Q"]), newer.manager("QM", &["PAY.Q"]));
    manager.put("app", "PAY.Q", "SECRET old").unwrap();
    for number in 0..3 {
        source.put("app", "PAY.Q", &format!("SECRET {number}")).unwrap();
        let stored = source.bypass().receive_from(Target::queue("PAY.Q"), 0).unwrap();
        manager.plant("PAY.Q", stored.md, &stored.data);
    }
    let client = manager.connect("app");
    let hobj = open(&client, "PAY.Q", "").unwrap();
    assert_eq!(next(&client, hobj).unwrap(), "SECRET old");
    for _ in 0..5 {
        assert_eq!(
            [next(&client, hobj), manager.get("app", "PAY.Q")],
            [Err(SECURITY_ERROR), Err(SECURITY_ERROR)]
        );
    }
    assert_eq!((manager.depth("PAY.Q"), manager.depth(QUARANTINE)), (2, 1));
    assert!(site.log().contains("bring it with `mqseal key merge`"));

    site.run(&["key", "merge", newer.dir().join("keyring.json").to_str().unwrap()]).ok();
    assert_eq!(drain(&client, hobj), ["SECRET 1", "SECRET 2"]);
    crate::failed_deliveries::retry(&manager, QUARANTINE).unwrap();
    assert_eq!(drain(&client, hobj), ["SECRET 0"]);
}
