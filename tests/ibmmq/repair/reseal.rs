//! What a reseal keeps, and what it leaves.

use libmqm_sys::{self as mq, MQMD};
use mqseal_mqformat::descriptor::{LITTLE_ENDIAN, to_bytes};
use mqseal_mqformat::field;
use mqseal_mqi::{Subscription, Target};
use mqseal_sandbox::{Config, Queue, QueueKind};
use mqseal_tests::ibmmq::{next, open, settle};

use super::{ALLOW, Host, assert_refused, browse, old_md};
use crate::{amount, rule};

#[test]
fn a_reader_sees_the_same_messages_after_sealing_and_after_a_change_of_key() {
    for settings in ["", "encrypt_rfh2_header = false", "properties.searchable = ['amount']"] {
        let config = Config { max_uncommitted: Some(7), ..Config::default() };
        let host = Host::with(&format!("{ALLOW}\n{settings}"), config);
        host.alter(|queue| queue.max_depth = 13);
        let amounts: Vec<_> = (0..12).map(amount).collect();
        host.backlog((0..12).map(|n| {
            let group = [0, mq::MQMF_MSG_IN_GROUP, mq::MQMF_LAST_MSG_IN_GROUP][n as usize % 3];
            let md = MQMD {
                MsgId: [1 + n as u8 / 4; 24],
                CorrelId: [9; 24],
                Priority: n / 3 % 2 * 5,
                Persistence: n / 6,
                Expiry: if n == 4 { 360_000 } else { -1 },
                MsgFlags: group,
                GroupId: [if group == 0 { 0 } else { 1 + n as u8 / 3 }; 24],
                MsgSeqNumber: (n % 3).max(1),
                ..old_md()
            };
            (md, &amounts[n as usize][..], format!("SECRET {n}"))
        }));
        host.manager.put("app", "PAY.Q", "SECRET sealed already").unwrap();
        let view = || {
            let each = host.seen().into_iter().map(|it| {
                assert!(it.md.Expiry == -1 || (300_000..=360_000).contains(&it.md.Expiry));
                (to_bytes(&MQMD { Expiry: it.md.Expiry.min(1), ..it.md }, LITTLE_ENDIAN), it.data)
            });
            each.collect::<Vec<_>>()
        };
        let before = view();
        assert_eq!(host.json("queue reseal")[0]["resealed"], 12);
        assert_eq!((host.counts("PAY.Q"), view()), ([13, 0], before.clone()), "{settings}");

        host.site.run(&["key", "rotate", "pay"]).ok();
        assert_eq!(host.json("queue reseal")[0]["resealed"], 13);
        settle();
        assert_eq!(view(), before);
        let client = host.manager.connect("app");
        assert_eq!(
            next(&client, open(&client, "PAY.Q", "amount = 7").unwrap()).unwrap(),
            "SECRET 7"
        );
        let stored = host.manager.stored("PAY.Q").data;
        let head = host.site.run_with_input(&["inspect", "-"], &stored).ok();
        assert!(head.contains("alice") && head.contains("2020-02-29"), "{head}");
    }
}

#[test]
fn a_message_that_cannot_be_resealed_keeps_its_place_and_is_not_moved_again() {
    let host = Host::new(ALLOW);
    host.alter(|queue| queue.max_length = 1000);
    let bodies = ["first".into(), "x".repeat(990), "last".into()];
    bodies.iter().for_each(|body| host.plant(old_md(), body));
    assert_refused(&host.run("queue reseal"), "left 1: once sealed it would be longer than 1000");
    assert_eq!((host.counts("PAY.Q"), host.bodies()), ([2, 1], bodies.to_vec()));
    let records = host.site.records(&[]);
    assert_eq!(records.iter().filter(|it| it["cause"] == "resealed, and was clear").count(), 2);

    let puts = || {
        let log = std::fs::read(host.manager.dir.join("queues.log")).unwrap();
        memchr::memmem::find_iter(&log, br#""put","queue":"PAY.Q""#).count()
    };
    assert_refused(&host.run("queue reseal"), "raise MAXMSGL");
    assert_eq!(puts(), 6);
    host.alter(|queue| queue.max_length = 900);
    assert_refused(&host.run("queue reseal"), "a message of 990 bytes");
    host.alter(|_| ());
    host.run("queue reseal").ok();
    assert_eq!((host.counts("PAY.Q"), host.bodies()), ([3, 0], bodies.to_vec()));
}

#[test]
fn segments_are_resealed_as_one_message_unless_some_are_missing() {
    let host = Host::new(ALLOW);
    host.alter(|queue| queue.max_length = 400);
    let long = "SECRET ".repeat(200);
    host.plant(MQMD { MsgFlags: mq::MQMF_SEGMENTATION_ALLOWED, ..old_md() }, &long);
    let segment = |group, offset, flags| MQMD {
        GroupId: [group; 24],
        Offset: offset,
        OriginalLength: 3,
        MsgFlags: mq::MQMF_SEGMENT | flags,
        ..old_md()
    };
    host.plant(segment(1, 0, 0), "one");
    host.plant(segment(2, 0, 0), "cut");
    host.plant(segment(1, 3, mq::MQMF_LAST_SEGMENT), "two");
    assert_eq!(host.counts("PAY.Q"), [0, 3]);
    for _ in 0..2 {
        assert_refused(
            &host.run("queue reseal"),
            "resealed 2 messages.\n  left 1: some of its segments",
        );
        assert_eq!(host.counts("PAY.Q"), [2, 1]);
        host.site.run(&["key", "rotate", "pay"]).ok();
    }
    assert_eq!(host.bodies(), [&long, "onetwo"]);
}

#[test]
fn no_second_report_of_arrival_is_made_and_an_early_one_of_delivery_is_owned_up_to() {
    let host = Host::new(ALLOW);
    host.manager.define(Queue::local("REPORTS"));
    let reply = field::padded("REPORTS");
    host.plant(MQMD { Report: mq::MQRO_COA | mq::MQRO_COD, ReplyToQ: reply, ..old_md() }, "SECRET");
    let run = host.run("queue reseal");
    assert!(run.status == 0 && run.stderr.contains("(COD) for 1 message"), "{run:?}");
    assert_eq!(host.manager.get("app", "PAY.Q").unwrap(), "SECRET");
    let reports = browse(&host.manager.bypass(), "REPORTS");
    let kinds: Vec<_> = reports.iter().map(|it| it.md.Feedback).collect();
    assert_eq!(kinds, [mq::MQFB_COA, mq::MQFB_COD, mq::MQFB_COD]);
}

#[test]
fn a_queue_that_is_in_use_or_streams_is_refused_and_unchanged() {
    let host = Host::new(ALLOW);
    host.plant(old_md(), "SECRET");
    let cases = [
        (mq::MQOO_INPUT_SHARED, "1 reader and 0 senders"),
        (mq::MQOO_OUTPUT, "0 readers and 1 sender"),
    ];
    for (options, advice) in cases {
        let client = host.manager.connect("app");
        client.open(&mut Target::queue("PAY.Q"), options).unwrap();
        assert_refused(&host.run("queue reseal"), advice);
    }
    let client = host.manager.connect("app");
    let mut pmo = mq::MQPMO { Options: mq::MQPMO_SYNCPOINT, ..mqseal_mqformat::defaults::PMO };
    client.put1(&mut Target::queue("PAY.Q"), &mut old_md(), &mut pmo, b"late").check().unwrap();
    assert_refused(&host.run("queue reseal"), "not committed yet");
    client.back_out().unwrap();
    host.alter(|queue| queue.stream_queue = "PAY.COPY".into());
    assert_refused(&host.run("queue reseal"), "STREAMQ(' ')");
    assert_eq!(host.counts("PAY.Q"), [0, 1]);
}

#[test]
fn clear_messages_are_found_behind_an_alias_and_on_a_subscription() {
    let host = Host::new(ALLOW);
    host.manager.define(Queue::local("BASE"));
    host.manager.define(Queue::of("PAY.ALIAS", QueueKind::Alias("BASE".into())));
    host.manager.define(Queue::of("PAY.OTHER", QueueKind::Alias("PAY.Q".into())));
    host.manager.plant("BASE", old_md(), b"SECRET");
    let client = host.manager.bypass();
    let options = mq::MQSO_CREATE | mq::MQSO_MANAGED | mq::MQSO_DURABLE;
    let mut to =
        Subscription { options, topic: "pay/#".into(), name: "s".into(), ..Default::default() };
    client.subscribe(&mut to, mq::MQHO_NONE).unwrap();
    client.send(Target::topic("pay/eu"), old_md(), &[], b"SECRET").unwrap();
    assert_eq!([host.counts("PAY.ALIAS"), host.counts("pay/eu")], [[0, 1]; 2]);
    assert_refused(&host.run("queue reseal"), "let its subscriber read it");
    assert!(host.run("queue list").ok().contains("has 1 clear message, so"));
    host.site.set_rules(&rule(""));
    settle();
    assert_eq!(host.manager.get("app", "PAY.ALIAS").unwrap(), "SECRET");
}
