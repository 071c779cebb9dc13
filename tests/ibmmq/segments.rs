//! Envelopes that the queue manager has cut into segments.

use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_mqformat::defaults;
use mqseal_mqi::Target;
use mqseal_sandbox::{Client, Queue, face};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, body, drain, gmo, open, settle, text_md};

use crate::callbacks::{listen_with, run};
use crate::{NO_MESSAGE, QUARANTINE, SECURITY_ERROR, amount, rule};

fn small_queue(site: &Site) -> Manager {
    let manager = site.manager("QM", &["PLAIN"]);
    manager.define(Queue { max_length: 2048, ..Queue::local("PAY.Q") });
    manager
}

fn send_long(client: &Client) -> String {
    let (long, md) =
        ("SECRET ".repeat(900), MQMD { MsgFlags: mq::MQMF_SEGMENTATION_ALLOWED, ..text_md() });
    client.send(Target::queue("PAY.Q"), md, &amount(1), long.as_bytes()).unwrap();
    long
}

#[test]
fn every_kind_of_reader_gets_the_whole_message() {
    let syncpoints =
        [mq::MQGMO_NO_SYNCPOINT, mq::MQGMO_SYNCPOINT, mq::MQGMO_SYNCPOINT_IF_PERSISTENT];
    for settings in ["", "plaintext = 'allow'", "properties.searchable = ['amount']"] {
        let site = Site::new(&rule(settings));
        let manager = small_queue(&site);
        for selector in ["", "amount = 1", "amount > 0"] {
            for options in syncpoints.into_iter().chain([mq::MQGMO_COMPLETE_MSG]) {
                let client = manager.connect("app");
                let hobj = open(&client, "PAY.Q", selector).unwrap();
                let get = |options| {
                    client
                        .receive(hobj, defaults::MD, gmo(options | mq::MQGMO_NO_PROPERTIES))
                        .map(body)
                };
                let long = [0; 3].map(|_| send_long(&client))[0].clone();
                let marking = mq::MQGMO_BROWSE_FIRST | mq::MQGMO_MARK_BROWSE_HANDLE;
                for options in [marking, options, options] {
                    assert_eq!(get(options).unwrap(), long, "{settings} {selector} {options}");
                }
                let heard = listen_with(&client, hobj, options, -1).unwrap();
                assert_eq!(run(&client, &heard), [Ok(long)], "{settings} {selector} {options}");
                client.commit().unwrap();
                assert_eq!(manager.depth("PAY.Q"), 0);
            }
        }
        assert!(manager.depth(QUARANTINE) == 0 && !manager.holds("SECRET"));
    }
}

#[test]
fn damaged_segments_are_quarantined_once_beside_a_unit_of_work() {
    for options in [mq::MQGMO_SYNCPOINT, mq::MQGMO_NO_SYNCPOINT] {
        let site = Site::new(&rule(""));
        let manager = small_queue(&site);
        let (client, bypass) = (manager.connect("app"), manager.bypass());
        send_long(&client);
        let mut stored =
            bypass.receive_from(Target::queue("PAY.Q"), mq::MQGMO_COMPLETE_MSG).unwrap();
        stored.data[3000] ^= 1;
        manager.plant("PAY.Q", stored.md, &stored.data);

        let mut pmo = MQPMO { Options: mq::MQPMO_SYNCPOINT, ..defaults::PMO };
        client
            .put1(&mut Target::queue("PLAIN"), &mut text_md(), &mut pmo, b"work")
            .check()
            .unwrap();
        let hobj = open(&client, "PAY.Q", "").unwrap();
        let get = || client.receive(hobj, defaults::MD, gmo(options)).map(drop);
        assert_eq!([get(), get()], [Err(SECURITY_ERROR), Err(NO_MESSAGE)]);
        client.commit().unwrap();
        assert_eq!((manager.depth("PAY.Q"), manager.depth(QUARANTINE)), (0, 1));
    }
}

#[test]
fn a_message_that_lacks_a_segment_waits_and_holds_up_no_other() {
    for (settings, listens) in
        ["", "plaintext = 'allow'"].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let site = Site::new(&rule(settings));
        let manager = small_queue(&site);
        let (client, bypass) = (manager.connect("app"), manager.bypass());
        let long = send_long(&client);
        let second = MQGMO { MatchOptions: mq::MQMO_MATCH_OFFSET, ..gmo(mq::MQGMO_SYNCPOINT) };
        let held = open(&bypass, "PAY.Q", "").unwrap();
        bypass.receive(held, MQMD { Offset: 2048, ..defaults::MD }, second).unwrap();
        manager.put("app", "PAY.Q", "behind").unwrap();
        let hobj = open(&client, "PAY.Q", "").unwrap();
        let heard = listens.then(|| listen_with(&client, hobj, 0, -1).unwrap());
        let read = || match &heard {
            // MQ goes on offering the first segment, so there is no end to wait for.
            Some(heard) => (0..3)
                .filter(|_| face::dispatch(*client))
                .flat_map(|_| heard.try_iter())
                .map(Result::unwrap)
                .collect(),
            None => drain(&client, hobj),
        };
        assert_eq!(read(), ["behind"], "{settings} {listens}");
        bypass.back_out().unwrap();
        assert_eq!((read(), manager.depth(QUARANTINE)), (vec![long], 0), "{settings} {listens}");
    }
}

#[test]
fn an_applications_own_segments_pass_one_by_one_while_plaintext_is_allowed() {
    let site = Site::new(&rule("seal = false"));
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("app");
    for (offset, flags, text) in [(0, mq::MQMF_SEGMENT, "one"), (3, mq::MQMF_LAST_SEGMENT, "two")] {
        let md = MQMD {
            GroupId: [1; 24],
            Offset: offset,
            MsgFlags: flags | mq::MQMF_SEGMENT,
            ..text_md()
        };
        client.send(Target::queue("PAY.Q"), md, &[], text.as_bytes()).unwrap();
    }
    let whole = mq::MQGMO_BROWSE_FIRST | mq::MQGMO_COMPLETE_MSG;
    assert_eq!(client.receive_from(Target::queue("PAY.Q"), whole).map(body).unwrap(), "onetwo");
    site.set_rules(&rule("plaintext = 'allow'"));
    settle();
    assert_eq!(drain(&client, open(&client, "PAY.Q", "").unwrap()), ["one", "two"]);
}
