//! Three queue managers. QM3 hosts CQL1 and CQL2, and user1, on QM1, may put only to CQL1.

use libmqm_sys::{self as mq, MQMD};
use mqseal_mqformat::{defaults, field};
use mqseal_mqi::Target;
use mqseal_sandbox::channel::{Channel, DEAD_LETTER_QUEUE};
use mqseal_sandbox::{Config, Profile, Queue, QueueKind};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, drain, open, text_md};

use crate::failed_deliveries::retry;
use crate::{NOT_AUTHORIZED, SECURITY_ERROR, amount};

const RULES: &str = "[[protect]]\nname = 'one'\nqueues = ['CQL1']\nallow.put = ['user:user1', 'user:chl']\n\
    allow.get = ['user:app']\nallow.move = ['user:mover']\nproperties.searchable = ['amount']\n\
    [[protect]]\nname = 'two'\nqueues = ['CQL2']\nallow.put = ['user:user2']\nallow.get = ['user:app']\nallow.move = ['user:mover']";

fn link(from: &Manager) {
    from.define(Queue::local("QM3"));
    let remote =
        |queue: &str| QueueKind::Remote { queue: queue.into(), queue_manager: "QM3".into() };
    for number in [1, 2] {
        let name = format!("CQL{number}");
        from.define(Queue::of(&name, remote(&name)));
        from.define(Queue::of(&format!("REMOTE{number}"), remote(&name)));
        from.define(Queue::of(&format!("ALIAS{number}"), QueueKind::Alias(name)));
    }
}

fn run(from: &Manager, to: &Manager, put_as_sender: bool) -> Vec<Vec<u8>> {
    // What a receiving channel needs with or without mqseal, for itself and for each sender.
    to.grant("chl", Profile::Manager, "+altusr");
    to.grant("*", Profile::Manager, "+setall");
    to.grant("*", Profile::Queue("*".into()), "+setall");
    Channel { from: &from.sandbox, to: &to.sandbox, user: "chl", put_as_sender }.run().unwrap()
}

#[test]
fn a_message_is_sealed_once_and_opens_where_it_arrives() {
    let site = Site::new(RULES);
    let [one, two] = ["QM1", "QM2"].map(|name| site.manager(name, &[]));
    let three = site.manager("QM3", &["CQL1", "CQL2", DEAD_LETTER_QUEUE]);
    let mut sent = Vec::new();
    for from in [&one, &two] {
        link(from);
        let client = from.connect("user1");
        for (name, there) in [("CQL", ""), ("CQL", "QM3"), ("ALIAS", ""), ("REMOTE", "")] {
            let target = |number| Target {
                queue_manager: there.into(),
                ..Target::queue(&format!("{name}{number}"))
            };
            for options in [mq::MQOO_OUTPUT, mq::MQOO_OUTPUT | mq::MQOO_RESOLVE_LOCAL_Q] {
                let hobj = client.open(&mut target(1), options).unwrap();
                sent.push(format!("SECRET {}", sent.len()));
                client
                    .put(
                        hobj,
                        &mut text_md(),
                        &mut defaults::PMO.clone(),
                        sent.last().unwrap().as_bytes(),
                    )
                    .check()
                    .unwrap();
                assert_eq!(client.open(&mut target(2), options), Err(NOT_AUTHORIZED));
            }
            sent.push(format!("SECRET {}", sent.len()));
            let grouped = MQMD { MsgFlags: mq::MQMF_LAST_MSG_IN_GROUP, ..text_md() };
            client.send(target(1), grouped, &amount(1), sent.last().unwrap().as_bytes()).unwrap();
            assert_eq!(
                client.send(target(2), text_md(), &[], b"SECRET").unwrap_err(),
                NOT_AUTHORIZED
            );
        }
        let crossed = run(from, &three, false);
        assert!(crossed.len() == 12 && !crossed.concat().windows(6).any(|text| text == b"SECRET"));
    }
    let client = three.connect("app");
    assert_eq!(
        drain(&client, open(&client, "CQL1", "amount = 1 OR amount IS NULL").unwrap()),
        sent
    );
    assert!([&one, &two, &three].iter().all(|manager| !manager.holds("SECRET")));
    let nonces = |user| {
        site.records(&["--action", "put", "--outcome", "ok", "--user", user])
            .into_iter()
            .map(|it| it["message"].clone())
    };
    assert!(nonces("user1").eq(nonces("chl")) && nonces("chl").count() == 24);
}

#[test]
fn a_message_from_a_host_without_the_exit_is_sealed_on_arrival() {
    let site = Site::new(RULES);
    let one = site.manager_with("QM1", Config { name: "QM1".into(), ..Config::default() }, &[]);
    let three = site.manager("QM3", &["CQL1", "CQL2", DEAD_LETTER_QUEUE]);
    link(&one);
    // The sender, the queue, whether the channel has PUTAUT(CTX), and whether that is allowed.
    let cases = [
        ("stranger", "CQL1", false, true),
        ("user2", "CQL2", false, false),
        ("user2", "CQL2", true, true),
        ("stranger", "CQL1", true, false),
    ];
    for (user, queue, put_as_sender, allowed) in cases {
        one.put(user, queue, "SECRET").unwrap();
        run(&one, &three, put_as_sender);
        assert_eq!(
            (three.depth(queue), three.depth(DEAD_LETTER_QUEUE)),
            (allowed.into(), (!allowed).into())
        );
        if !allowed {
            retry(&three, DEAD_LETTER_QUEUE).unwrap();
        }
        assert_eq!(three.get("app", queue).unwrap(), "SECRET");
    }
    assert!(one.holds("SECRET") && !three.holds("SECRET"));
}

#[test]
fn a_message_whose_key_has_not_arrived_waits_on_the_dead_letter_queue() {
    let (site, sender) = (Site::new(RULES), Site::new(""));
    for file in ["policy.toml", "master.key", "keyring.json"] {
        std::fs::copy(site.dir().join(file), sender.dir().join(file)).unwrap();
    }
    sender.run(&["key", "rotate", "one"]).ok();
    let (one, three) =
        (sender.manager("QM1", &[]), site.manager("QM3", &["CQL1", DEAD_LETTER_QUEUE]));
    link(&one);
    one.put_with("user1", Target::queue("CQL1"), &amount(1), "SECRET").unwrap();
    run(&one, &three, false);
    assert_eq!(
        (retry(&three, DEAD_LETTER_QUEUE), three.depth(DEAD_LETTER_QUEUE)),
        (Err(SECURITY_ERROR), 1)
    );
    site.run(&["key", "merge", sender.dir().join("keyring.json").to_str().unwrap()]).ok();
    retry(&three, DEAD_LETTER_QUEUE).unwrap();
    let client = three.connect("app");
    assert_eq!(drain(&client, open(&client, "CQL1", "amount = 1").unwrap()), ["SECRET"]);
}

#[test]
fn a_report_crosses_a_channel_and_a_hand_made_transmission_header_is_no_way_round() {
    let site = Site::new(RULES);
    let (one, three) = (
        site.manager("QM1", &["CQL1", "QM3"]),
        site.manager("QM3", &["CQL1", "CQL2", DEAD_LETTER_QUEUE]),
    );
    let md = MQMD {
        Report: mq::MQRO_COA_WITH_DATA,
        ReplyToQ: field::padded("CQL1"),
        ReplyToQMgr: field::padded("QM3"),
        ..text_md()
    };
    let client = one.connect("user1");
    client.send(Target::queue("CQL1"), md, &[], "SECRET".repeat(40).as_bytes()).unwrap();
    let own = mqseal_mqformat::Shape::new(mqseal_mqformat::format::XQH, 546, 1208);
    let by_hand = |queue: &str| {
        let to = mqseal_mqformat::routing::Destination {
            queue: queue.into(),
            queue_manager: "QM3".into(),
        };
        let (mut md, header) =
            (defaults::MD, mqseal_mqformat::routing::build_xqh(own, &to, &text_md()));
        own.apply(&mut md);
        client.send(Target::queue("QM3"), md, &[], &[&header[..], b"SECRET"].concat()).map(drop)
    };
    assert_eq!([by_hand("CQL1"), by_hand("CQL2")], [Ok(()), Err(NOT_AUTHORIZED)]);
    run(&one, &three, false);
    let reader = three.connect("app");
    assert_eq!(drain(&reader, open(&reader, "CQL1", "").unwrap()), ["", "SECRET"]);
    assert!(!one.holds("SECRET") && !three.holds("SECRET"));
}
