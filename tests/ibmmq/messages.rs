//! What is stored, sizes, conversion, and the odd kinds of message.

use libmqm_sys::{self as mq, MQMD, MQPMO};
use mqseal_mqformat::routing::{self, Destination};
use mqseal_mqformat::{Shape, defaults, field, format};
use mqseal_mqi::{Status, Target};
use mqseal_sandbox::{Config, Queue, QueueKind, QueueManager};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{body, drain, gmo, open, text_md};

use crate::{SECURITY_ERROR, rule};

#[test]
fn messages_of_every_size_make_the_round_trip_with_little_added() {
    let site = Site::new(&rule(""));
    let sandbox =
        QueueManager::in_memory(Config { exit: Some(site.stanza()), ..Config::default() });
    sandbox.define(Queue::local("PAY.Q")).unwrap();
    let manager = mqseal_tests::ibmmq::Manager { sandbox, dir: site.dir().into() };
    let (client, limit) = (manager.connect("app"), 100 << 20);
    let mut added = 0;
    for length in [0, 1, 15, 16, 17, 4095, 4096, 4097, 65_536, 4 << 20, limit - 160 - "app".len()] {
        let mut data = vec![0; length];
        fastrand::Rng::with_seed(1).fill(&mut data[..length.min(1 << 20)]);
        client.send(Target::queue("PAY.Q"), text_md(), &[], &data).unwrap();
        let stored = manager.stored("PAY.Q");
        added = stored.data.len() - length;
        assert!(added <= 160 + "app".len() && stored.shape().format == format::NONE);
        let got = client.receive_from(Target::queue("PAY.Q"), 0).unwrap();
        assert!(got.data == data && got.shape() == Shape::of(&text_md()), "{length}");
    }
    let too_long = client.send(Target::queue("PAY.Q"), text_md(), &[], &vec![0; limit - added + 1]);
    assert_eq!(too_long.unwrap_err(), mq::MQRC_MSG_TOO_BIG_FOR_Q_MGR);
    assert!(site.log().contains("once sealed, which is too long (2031): raise MAXMSGL"));
    assert_eq!(site.records(&["--action", "put", "--outcome", "failed"]).len(), 1);
}

#[test]
fn a_data_conversion_exit_sees_the_plaintext() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q", "PLAIN"]);
    manager.sandbox.link_conversion_exit(|_, _, data| Ok([data, b"!"].concat()));
    let [plain, sealed] = ["PLAIN", "PAY.Q"].map(|queue| {
        let client = manager.connect("app");
        let hobj = open(&client, queue, "").unwrap();
        [1000, 1000, 7, 6, 1000].map(|room| {
            let md = MQMD { Format: field::padded("OURS"), ..text_md() };
            client.send(Target::queue(queue), md, &[], b"record").unwrap();
            let (mut md, mut buffer) =
                (MQMD { CodedCharSetId: 500, ..defaults::MD }, vec![0; room]);
            let got = client.get(hobj, &mut md, &mut gmo(mq::MQGMO_CONVERT), &mut buffer);
            (got.status.reason, md.CodedCharSetId, buffer[..got.length].to_vec())
        })
    });
    assert_eq!(
        (&plain[0], plain[3].0),
        (&(0, 500, b"record!".to_vec()), mq::MQRC_CONVERTED_MSG_TOO_BIG)
    );
    assert_eq!(sealed, plain);
}

#[test]
fn groups_and_the_queue_managers_segments_work_and_an_applications_are_refused() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    manager.define(Queue { max_length: 64, ..Queue::local("PAY.SMALL") });
    let client = manager.connect("app");
    let flagged = |flags| MQMD { MsgFlags: flags, ..text_md() };

    let output = client.open(&mut Target::queue("PAY.Q"), mq::MQOO_OUTPUT).unwrap();
    let input = open(&client, "PAY.Q", "").unwrap();
    let in_order = || {
        client
            .receive(
                input,
                defaults::MD,
                gmo(mq::MQGMO_LOGICAL_ORDER | mq::MQGMO_ALL_MSGS_AVAILABLE),
            )
            .map(body)
    };
    for (text, flags) in
        [("SECRET 1", mq::MQMF_MSG_IN_GROUP), ("SECRET 2", mq::MQMF_LAST_MSG_IN_GROUP)]
    {
        assert_eq!(in_order(), Err(crate::NO_MESSAGE));
        let mut pmo = MQPMO { Options: mq::MQPMO_LOGICAL_ORDER, ..defaults::PMO };
        assert_eq!(client.put(output, &mut flagged(flags), &mut pmo, text.as_bytes()), Status::OK);
    }
    assert_eq!([in_order().unwrap(), in_order().unwrap()], ["SECRET 1", "SECRET 2"]);

    let long = "SECRET ".repeat(50);
    client
        .send(
            Target::queue("PAY.SMALL"),
            flagged(mq::MQMF_SEGMENTATION_ALLOWED),
            &[],
            long.as_bytes(),
        )
        .unwrap();
    assert!(manager.depth("PAY.SMALL") > 5);
    assert_eq!(manager.get("app", "PAY.SMALL").unwrap(), long);

    let refused = client.send(Target::queue("PAY.Q"), flagged(mq::MQMF_SEGMENT), &[], b"SECRET");
    assert_eq!(refused.unwrap_err(), mq::MQRC_SEGMENTATION_NOT_ALLOWED);
    let (own, mut md) = (Shape::new(format::MDE, 546, 1208), defaults::MD);
    own.apply(&mut md);
    let extended = [routing::build_mde(own, &flagged(mq::MQMF_SEGMENT)), b"SECRET".into()].concat();
    let refused = client.send(Target::queue("PAY.Q"), md, &[], &extended);
    assert_eq!(refused.unwrap_err(), mq::MQRC_SEGMENTATION_NOT_ALLOWED);
    assert!(site.log().contains("segments cannot be sealed") && !manager.holds("SECRET"));
}

#[test]
fn a_distribution_list_needs_one_rule() {
    let site =
        Site::new(&rule("[[protect]]\nname = 'other'\nqueues = ['OTHER']\nallow.get = ['*']"));
    let manager = site.manager("QM", &["PAY.A", "PAY.B", "OTHER", "PLAIN"]);
    manager.define(Queue::of("ALIAS", QueueKind::Alias("PAY.B".into())));
    let client = manager.connect("app");
    let list = |names: [&str; 2]| {
        let to = |name: &str| Destination { queue: name.into(), ..Destination::default() };
        Target { list: names.map(to).into(), ..Target::queue("") }
    };
    let hobj = client.open(&mut list(["PAY.A", "ALIAS"]), mq::MQOO_OUTPUT).unwrap();
    assert_eq!(
        client.put(hobj, &mut text_md(), &mut defaults::PMO.clone(), b"SECRET 1"),
        Status::OK
    );
    client.send(list(["PAY.A", "ALIAS"]), text_md(), &[], b"SECRET 2").unwrap();
    for mixed in [["PAY.A", "OTHER"], ["PLAIN", "ALIAS"]] {
        assert_eq!(client.open(&mut list(mixed), mq::MQOO_OUTPUT), Err(SECURITY_ERROR));
        assert_eq!(
            client.send(list(mixed), text_md(), &[], b"SECRET").unwrap_err(),
            SECURITY_ERROR
        );
    }
    for queue in ["PAY.A", "PAY.B"] {
        assert_eq!(drain(&client, open(&client, queue, "").unwrap()), ["SECRET 1", "SECRET 2"]);
    }
    assert!(site.log().contains("not all under one rule") && !manager.holds("SECRET"));
}

#[test]
fn reports_arrive_without_the_envelope_that_they_quote() {
    let site = Site::new(&rule("properties.searchable = ['amount']"));
    let manager = site.manager("QM", &["PAY.Q", "PAY.REPORTS"]);
    let client = manager.connect("app");
    let reports = open(&client, "PAY.REPORTS", "").unwrap();
    let cases = [
        (mq::MQRO_COA, mq::MQFB_COA, ""),
        (mq::MQRO_COA_WITH_DATA, mq::MQFB_COA, ""),
        (mq::MQRO_COD_WITH_FULL_DATA, mq::MQFB_COD, "SECRET"),
        (mq::MQRO_EXPIRATION_WITH_DATA, mq::MQFB_EXPIRATION, ""),
    ];
    for (asked, feedback, data) in cases {
        let expires = feedback == mq::MQFB_EXPIRATION;
        let md = MQMD {
            Report: asked,
            ReplyToQ: field::padded("PAY.REPORTS"),
            Expiry: if expires { 1 } else { -1 },
            ..text_md()
        };
        let sent = client.send(Target::queue("PAY.Q"), md, &crate::amount(1), b"SECRET").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(if expires { 150 } else { 0 }));
        assert_eq!(manager.get("app", "PAY.Q").is_err(), expires);
        let report = client.receive(reports, defaults::MD, gmo(mq::MQGMO_NO_PROPERTIES)).unwrap();
        assert_eq!(
            (report.md.Feedback, report.md.CorrelId, &*body(report.clone())),
            (feedback, sent.MsgId, data)
        );
    }
    assert!(manager.depth(crate::QUARANTINE) == 0 && !manager.holds("SECRET"));
    assert_eq!(mqseal_tests::activemq::scan(&site, &[&manager.dir], &[])["verdict"], "pass");
}
