//! Selectors on sealed properties. The differential test compares them with an unprotected queue.

use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_mqformat::{MqProperty, defaults};
use mqseal_mqi::Target;
use mqseal_property::Value;
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, body, drain, gmo, next, open, settle, text_md};

use crate::{NO_MESSAGE, NO_SELECTION, amount, rule};

fn fill(manager: &Manager, numbers: std::ops::Range<i32>) {
    let client = manager.connect("app");
    for number in numbers {
        let account = MqProperty::new("account", Value::Text(format!("SECRET-{}", number % 100)));
        let properties = [account, amount(number)[0].clone()];
        client
            .send(Target::queue("PAY.Q"), text_md(), &properties, number.to_string().as_bytes())
            .unwrap();
    }
}

#[test]
fn an_equality_opens_only_its_matches_and_a_drain_opens_each_message_once() {
    let site = Site::new(&rule("properties.searchable = ['account']"));
    let manager = site.manager("QM", &["PAY.Q"]);
    fill(&manager, 0..1000);
    let client = manager.connect("app");
    let counted = |hobj| {
        let before = manager.sandbox.whole_reads();
        (drain(&client, hobj).len(), manager.sandbox.whole_reads() - before)
    };
    assert_eq!(
        counted(open(&client, "PAY.Q", "account IN ('SECRET-7', 'SECRET-8')").unwrap()),
        (20, 20)
    );
    let range = open(&client, "PAY.Q", "amount >= 500").unwrap();
    assert_eq!([counted(range), counted(range)], [(490, 980), (0, 0)]);
    assert_eq!(manager.stored("PAY.Q").md.BackoutCount, 0);
    assert!(!manager.holds("SECRET"));
}

#[test]
fn a_consumer_sees_a_late_commit_a_higher_priority_and_what_it_waits_for() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    let (client, slow) = (manager.connect("app"), manager.connect("app"));
    let handle = slow.create_handle().unwrap();
    slow.replace_properties(handle, &amount(100)).unwrap();
    let mut pmo = MQPMO { Options: mq::MQPMO_SYNCPOINT, NewMsgHandle: handle, ..defaults::PMO };
    slow.put1(&mut Target::queue("PAY.Q"), &mut text_md(), &mut pmo, b"late").check().unwrap();
    fill(&manager, 0..5);
    let hobj = open(&client, "PAY.Q", "amount > 50").unwrap();
    assert_eq!(next(&client, hobj), Err(NO_MESSAGE));
    slow.commit().unwrap();
    slow.send(Target::queue("PAY.Q"), MQMD { Priority: 9, ..text_md() }, &amount(100), b"urgent")
        .unwrap();
    assert_eq!(drain(&client, hobj), ["urgent", "late"]);

    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            fill(&manager, 48..52);
        });
        let waiting = MQGMO {
            WaitInterval: mq::MQWI_UNLIMITED,
            ..gmo(mq::MQGMO_WAIT | mq::MQGMO_NO_PROPERTIES)
        };
        assert_eq!(body(client.receive(hobj, defaults::MD, waiting).unwrap()), "51");
    });
}

#[test]
fn competing_consumers_get_each_match_once() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    fill(&manager, 0..400);
    let consume = || {
        let client = manager.connect("app");
        drain(&client, open(&client, "PAY.Q", "amount >= 100").unwrap())
    };
    let all = std::thread::scope(|scope| {
        [0; 3].map(|_| scope.spawn(consume)).map(|it| it.join().unwrap())
    });
    let mut numbers: Vec<i32> = all.concat().iter().map(|text| text.parse().unwrap()).collect();
    numbers.sort();
    assert_eq!((numbers, manager.depth("PAY.Q")), ((100..400).collect(), 100));
}

#[test]
fn a_backlog_from_any_earlier_setting_still_matches() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    let settings = [
        "",
        "properties.clear = ['amount']",
        "encrypt_rfh2_header = false",
        "properties.searchable = ['amount']",
    ];
    for (round, setting) in settings.iter().enumerate() {
        site.set_rules(&rule(setting));
        site.run(&["key", "rotate", "pay"]).ok();
        settle();
        fill(&manager, 0..3);
        let client = manager.connect("app");
        for selector in
            ["amount = 1.0", "NOT (amount <> 1)", "amount IS NOT NULL AND amount BETWEEN 1 AND 1"]
        {
            let hobj = open(&client, "PAY.Q", selector).unwrap();
            let browse = || {
                client
                    .receive(
                        hobj,
                        defaults::MD,
                        gmo(mq::MQGMO_BROWSE_NEXT | mq::MQGMO_NO_PROPERTIES),
                    )
                    .ok()
            };
            assert_eq!(
                std::iter::from_fn(browse).map(body).collect::<Vec<_>>(),
                vec!["1"; round + 1],
                "{selector} under {setting}"
            );
        }
    }
}

#[test]
fn an_application_cannot_forge_a_token() {
    let site = Site::new(&rule("properties.searchable = ['amount']"));
    let manager = site.manager("QM", &["PAY.Q"]);
    manager.put_with("app", Target::queue("PAY.Q"), &amount(1), "true").unwrap();
    let stored = manager.stored("PAY.Q");
    let mut copies = mqseal_mqformat::properties::read(stored.shape(), &stored.data, &[]);
    copies.extend(amount(2));
    manager.put_with("app", Target::queue("PAY.Q"), &copies, "forged").unwrap();
    let (client, before) = (manager.connect("app"), manager.sandbox.whole_reads());
    assert_eq!(drain(&client, open(&client, "PAY.Q", "amount = 1").unwrap()), ["true"]);
    assert_eq!(manager.sandbox.whole_reads() - before, 1);
}

#[test]
fn before_decrypt_refuses_and_names_the_line_that_would_help() {
    let site = Site::new(&rule("select = 'before-decrypt'\nproperties.searchable = ['account']"));
    let manager = site.manager("QM", &["PAY.Q"]);
    fill(&manager, 0..3);
    let client = manager.connect("app");
    assert_eq!(open(&client, "PAY.Q", "amount > 1 AND account = 'SECRET-2'"), Err(NO_SELECTION));
    let log = site.log();
    assert!(
        log.contains("add properties.clear = [\"amount\"] at")
            && log.contains("policy.toml:")
            && !log.contains("SECRET"),
        "{log}"
    );
    assert_eq!(
        drain(&client, open(&client, "PAY.Q", "account = 'SECRET-2' AND JMSPriority = 0").unwrap()),
        ["2"]
    );
    assert_eq!(open(&client, "PAY.Q", &"(".repeat(5000)), Err(mq::MQRC_SELECTOR_SYNTAX_ERROR));
    assert_eq!(
        open(&client, "PAY.Q", &"a = 1 OR ".repeat(2000)),
        Err(mq::MQRC_SELECTION_STRING_ERROR)
    );
}
