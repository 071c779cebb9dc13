//! The ways in which real programs read, under every setting of the switches.

use libmqm_sys::{self as mq, MQMD};
use mqseal_mqformat::{MqProperty, codepage, defaults, field};
use mqseal_mqi::{Hobj, Target};
use mqseal_property::Value;
use mqseal_sandbox::{Client, Config, Queue, QueueManager};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, body, drain, each_switch, gmo, open, text_md};

use crate::callbacks::{listen_with, run};
use crate::{NO_MESSAGE, rule};

const RULES: &str = "[[protect.boundary]]\nwho = ['user:trainee']\nselector = 'n > 1'\n\
    [[protect]]\nname = 'new'\nqueues = ['NEW']\nallow.get = ['*']\nseal = false";

const JMS: i32 = mq::MQGMO_SYNCPOINT_IF_PERSISTENT | mq::MQGMO_FAIL_IF_QUIESCING;

fn fill(client: &Client, queue: &str) {
    for number in 1..=3 {
        let property = MqProperty::new("n", Value::I32(number));
        let md = MQMD { Persistence: number % 2, ..text_md() };
        client.send(Target::queue(queue), md, &[property], number.to_string().as_bytes()).unwrap();
    }
}

/// The bodies that gets with these options give, in one string.
fn all(client: &Client, hobj: Hobj, options: i32) -> String {
    let next = || match client.receive(hobj, defaults::MD, gmo(options | mq::MQGMO_NO_PROPERTIES)) {
        Err(NO_MESSAGE) => None,
        message => Some(body(message.unwrap())),
    };
    std::iter::from_fn(next).collect()
}

fn heard(client: &Client, hobj: Hobj, options: i32) -> String {
    let heard = listen_with(client, hobj, options, mq::MQCBD_FULL_MSG_LENGTH).unwrap();
    // A call that the exit could not suppress tells of no message.
    run(client, &heard)
        .into_iter()
        .filter(|it| *it != Err(NO_MESSAGE))
        .map(Result::unwrap)
        .collect()
}

#[test]
fn jms_gets_listeners_selectors_boundaries_and_marks_work_under_every_switch() {
    let site = Site::new(&format!("messages = false\n{}", rule(RULES)));
    let sweep = mq::MQGMO_BROWSE_FIRST | mq::MQGMO_UNMARKED_BROWSE_MSG;
    let readers = [
        ("NEW", "app", "", "123"),
        ("PAY.Q", "app", "", "123"),
        ("PAY.Q", "app", "n > 1", "23"),
        ("PAY.Q", "trainee", "", "23"),
    ];
    for switches in each_switch() {
        let sandbox = QueueManager::in_memory(Config {
            exit: Some(site.stanza()),
            switches,
            ..Config::default()
        });
        let manager = Manager { sandbox, dir: site.dir().into() };
        manager.set_up("qmgr", &mqseal_sandbox::Profile::Manager);
        ["NEW", "PAY.Q"].iter().for_each(|name| manager.define(Queue::local(name)));
        for (queue, user, selector, expected) in readers {
            for read in [all, heard] {
                let client = manager.connect(user);
                fill(&client, queue);
                let options = mq::MQOO_INPUT_SHARED | mq::MQOO_BROWSE | mq::MQOO_CO_OP;
                for how in
                    [sweep | mq::MQGMO_MARK_BROWSE_HANDLE, sweep | mq::MQGMO_MARK_BROWSE_CO_OP, JMS]
                {
                    let hobj = client
                        .open(&mut Target::queue(queue).selecting(selector), options)
                        .unwrap();
                    assert_eq!(
                        read(&client, hobj, how),
                        expected,
                        "{queue} {user} {selector} {how:#x} {switches:?}"
                    );
                    client.close(hobj, 0).unwrap();
                }
                client.commit().unwrap();
                let rest = manager.bypass();
                assert_eq!(drain(&rest, open(&rest, queue, "").unwrap()).len(), 3 - expected.len());
            }
        }
    }
    assert_eq!(site.log(), "");
}

#[test]
fn a_lock_that_is_put_back_leaves_a_browse_in_logical_order() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("app");
    fill(&client, "PAY.Q");
    let hobj = open(&client, "PAY.Q", "n > 0").unwrap();
    let get =
        |md, options| client.receive(hobj, md, gmo(options | mq::MQGMO_NO_PROPERTIES)).map(body);
    let order = mq::MQGMO_LOGICAL_ORDER;
    assert_eq!(get(defaults::MD, mq::MQGMO_BROWSE_FIRST | mq::MQGMO_LOCK | order).unwrap(), "1");
    assert_eq!(get(MQMD { MsgId: [7; 24], ..defaults::MD }, 0), Err(NO_MESSAGE));
    assert_eq!(manager.get("app", "PAY.Q").unwrap(), "2");
    assert_eq!(get(defaults::MD, mq::MQGMO_BROWSE_NEXT | order).unwrap(), "3");
}

#[test]
fn a_damaged_message_in_a_group_does_not_stop_a_transacted_reader() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("app");
    let member = |number, flags| MQMD {
        GroupId: [1; 24],
        MsgSeqNumber: number,
        MsgFlags: flags,
        ..text_md()
    };
    manager.plant("PAY.Q", member(1, mq::MQMF_MSG_IN_GROUP), b"unsealed");
    let hobj =
        client.open(&mut Target::queue("PAY.Q"), mq::MQOO_OUTPUT | mq::MQOO_INPUT_SHARED).unwrap();
    let mut last = member(2, mq::MQMF_LAST_MSG_IN_GROUP);
    client.put(hobj, &mut last, &mut defaults::PMO.clone(), b"last").check().unwrap();
    let get = || {
        client
            .receive(hobj, defaults::MD, gmo(mq::MQGMO_LOGICAL_ORDER | mq::MQGMO_SYNCPOINT))
            .map(body)
    };
    assert_eq!([get(), get()], [Err(crate::SECURITY_ERROR), Ok("last".into())]);
}

#[test]
fn a_handle_that_reads_ahead_is_served_by_callbacks() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("app");
    fill(&client, "PAY.Q");
    let options = mq::MQOO_INPUT_SHARED | mq::MQOO_READ_AHEAD;
    for (selector, expected) in [("n > 2", "3"), ("", "12")] {
        let hobj = client.open(&mut Target::queue("PAY.Q").selecting(selector), options).unwrap();
        assert_eq!(all(&client, hobj, mq::MQGMO_NO_SYNCPOINT), expected);
    }
}

#[test]
fn a_format_that_mq_converts_is_converted_for_every_kind_of_reader() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    let ebcdic = codepage::encode(500, true, "PAY 12").unwrap();
    let stored = [&[0, 10, 0, 0], &ebcdic[..]].concat();
    let md = MQMD {
        Format: field::padded("MQIMSVS"),
        Encoding: 785,
        CodedCharSetId: 500,
        ..defaults::MD
    };
    let locking = mq::MQGMO_BROWSE_NEXT | mq::MQGMO_LOCK;
    for (selector, read) in
        [("", all as fn(&_, _, _) -> _), ("", heard), ("n IS NULL", all), ("n IS NULL", heard)]
    {
        let client = manager.connect("app");
        for _ in 0..2 {
            client.send(Target::queue("PAY.Q"), md, &[], &stored).unwrap();
        }
        for how in [locking, 0] {
            let hobj = open(&client, "PAY.Q", selector).unwrap();
            assert_eq!(read(&client, hobj, how | mq::MQGMO_CONVERT), "\n\0\0\0PAY 12".repeat(2));
            client.close(hobj, 0).unwrap();
        }
    }
}
