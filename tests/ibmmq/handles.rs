//! Calls with no MQMD, and puts on handles that the exit did not see opened.

use std::ptr::null_mut;

use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_mqformat::{MqProperty, defaults, field};
use mqseal_mqi::{Hobj, Target};
use mqseal_property::Value;
use mqseal_sandbox::{Client, Login, Queue, QueueKind, face};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, drain, gmo, open, settle, text_md};

use crate::{NOT_AUTHORIZED, SECURITY_ERROR, amount, rule};

fn put_without_md(client: &Client, queue: &str, mut pmo: MQPMO, data: &[u8]) {
    let hobj = client.open(&mut Target::queue(queue), mq::MQOO_OUTPUT).unwrap();
    let ([mut code, mut reason], length) = ([0; 2], data.len() as i32);
    let data = data.as_ptr().cast_mut().cast();
    // SAFETY: every pointer is null or to a local, and a put only reads its data.
    unsafe {
        face::MQPUT(client.hconn, hobj, null_mut(), &mut pmo, length, data, &mut code, &mut reason)
    };
    assert_eq!(reason, 0);
}

fn get_without_md(client: &Client, hobj: Hobj, mut gmo: MQGMO) -> Result<String, i32> {
    let ([mut length, mut code, mut reason], mut buffer) = ([0; 3], [0u8; 1000]);
    let data = buffer.as_mut_ptr().cast();
    // SAFETY: every pointer is null or to a local of the length given.
    unsafe {
        face::MQGET(
            client.hconn,
            hobj,
            null_mut(),
            &mut gmo,
            1000,
            data,
            &mut length,
            &mut code,
            &mut reason,
        )
    };
    if reason == 0 {
        Ok(String::from_utf8_lossy(&buffer[..length as usize]).into())
    } else {
        Err(reason)
    }
}

/// A request and its reply, by programs that never use an MQMD. Returns all that they saw.
fn converse(manager: &Manager, queue: &str) -> Vec<String> {
    let client = manager.connect("app");
    let [sent, got, reply] = [0; 3].map(|_| client.create_handle().unwrap());
    let described = |hmsg| {
        let md =
            client.composed_descriptor(&MQPMO { NewMsgHandle: hmsg, ..defaults::PMO }).unwrap();
        let seen = (field::text(&md.Format), md.CodedCharSetId, md.Priority, md.MsgType);
        (md, format!("{seen:?} {:?}", client.properties(hmsg).unwrap()))
    };
    let set = |name: &str, value| client.set_property(sent, &MqProperty::new(name, value)).unwrap();
    set("Root.MQMD.Format", Value::Text("MQSTR".into()));
    set("Root.MQMD.CodedCharSetId", Value::I32(819));
    set("Root.MQMD.Priority", Value::I32(7));
    set("payee", Value::Text("SECRET payee".into()));
    put_without_md(&client, queue, MQPMO { NewMsgHandle: sent, ..defaults::PMO }, b"SECRET?");

    let hobj = open(&client, queue, "").unwrap();
    let with_handle =
        |options| MQGMO { MsgHandle: got, MatchOptions: mq::MQMO_NONE, ..gmo(options) };
    let forced = with_handle(mq::MQGMO_PROPERTIES_FORCE_MQRFH2);
    assert_eq!(get_without_md(&client, hobj, forced), Err(mq::MQRC_MD_ERROR));
    assert_eq!(get_without_md(&client, hobj, with_handle(0)).unwrap(), "SECRET?");
    let (asked, arrived) = (described(sent), described(got));
    assert!(asked.0.MsgId == arrived.0.MsgId && asked.0.MsgId != [0; 24]);

    client.replace_properties(reply, &amount(1)).unwrap();
    let mut pmo = MQPMO {
        OriginalMsgHandle: got,
        NewMsgHandle: reply,
        Action: mq::MQACTP_REPLY,
        ..defaults::PMO
    };
    put_without_md(&client, queue, pmo, b"SECRET!");
    assert_eq!(get_without_md(&client, hobj, with_handle(0)).unwrap(), "SECRET!");
    let answered = described(got);
    assert_eq!((answered.0.CorrelId, answered.0.MsgType), (asked.0.MsgId, mq::MQMT_REPLY));

    let mut output = MQMD { Priority: 1, ..defaults::MD };
    (pmo.Options, pmo.Action) = (mq::MQPMO_MD_FOR_OUTPUT_ONLY, mq::MQACTP_FORWARD);
    client.put1(&mut Target::queue(queue), &mut output, &mut pmo, b"SECRET.").check().unwrap();
    assert_eq!((output.Priority, field::text(&output.Format)), (7, "MQSTR".into()));
    vec![asked.1, arrived.1, answered.1, manager.get("app", queue).unwrap()]
}

#[test]
fn programs_that_give_no_mqmd_see_no_difference() {
    for settings in ["", "encrypt_rfh2_header = false"] {
        let site = Site::new(&rule(settings));
        let manager = site.manager("QM", &["PAY.Q", "PLAIN"]);
        let sealed = converse(&manager, "PAY.Q");
        assert!(["SECRET?", "SECRET!", "SECRET."].iter().all(|text| !manager.holds(text)));
        assert_eq!(manager.holds("SECRET payee"), !settings.is_empty());
        assert_eq!(sealed, converse(&manager, "PLAIN"));
        assert!(manager.holds("SECRET?"));
    }
}

#[test]
fn a_get_with_no_mqmd_matches_the_ids_in_its_handle() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q", "PLAIN"]);
    let client = manager.connect("app");
    for queue in ["PAY.Q", "PLAIN"] {
        for (id, text) in [(1, "for one"), (2, "for two")] {
            let md = MQMD { CorrelId: [id; 24], ..text_md() };
            client.send(Target::queue(queue), md, &[], text.as_bytes()).unwrap();
        }
        let (hobj, hmsg) = (open(&client, queue, "").unwrap(), client.create_handle().unwrap());
        let wanted = MqProperty::new("Root.MQMD.CorrelId", Value::Bytes(vec![2; 24]));
        client.set_property(hmsg, &wanted).unwrap();
        let by_id = MQGMO { MsgHandle: hmsg, MatchOptions: mq::MQMO_MATCH_CORREL_ID, ..gmo(0) };
        assert_eq!(get_without_md(&client, hobj, by_id).unwrap(), "for two");
    }
}

#[test]
fn a_consumer_gets_properties_after_deleting_the_handle_that_it_registered() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q", "PLAIN"]);
    let client = manager.connect("app");
    for queue in ["PAY.Q", "PLAIN"] {
        manager.put_with("app", Target::queue(queue), &amount(1), "text").unwrap();
        let (hobj, hmsg) = (open(&client, queue, "").unwrap(), client.create_handle().unwrap());
        let (tell, heard) = std::sync::mpsc::channel();
        let consumer = move |cbc: &mq::MQCBC, message: Option<(MQMD, MQGMO, &[u8])>| {
            tell.send((cbc.Reason, message.unwrap().1.MsgHandle)).unwrap();
        };
        let asked = MQGMO { MsgHandle: hmsg, ..gmo(0) };
        face::consume(*client, hobj, defaults::MD, asked, -1, Box::new(consumer)).unwrap();
        client.delete_handle(hmsg).unwrap();
        while face::dispatch(*client) {}
        let (reason, given) = heard.try_recv().unwrap();
        assert_eq!((reason, client.properties(given)), (0, Ok(amount(1).to_vec())), "{queue}");
    }
}

#[test]
fn a_reader_keeps_its_queue_when_its_alias_moves_before_the_rule_comes() {
    let site = Site::new("");
    let manager = site.manager("QM", &["PAY.Q", "PAY.OTHER"]);
    let point = |to: &str| manager.define(Queue::of("ALIAS", QueueKind::Alias(to.into())));
    point("PAY.Q");
    let client = manager.connect("app");
    let hobj = open(&client, "ALIAS", "").unwrap();
    point("PAY.OTHER");
    site.set_rules(&rule(""));
    settle();
    manager.put("app", "PAY.Q", "SECRET").unwrap();
    assert_eq!(drain(&client, hobj), ["SECRET"]);
}

#[test]
fn a_dead_letter_with_no_mqmd_is_sealed() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q", "DLQ"]);
    let (client, (md, data)) =
        (manager.connect("app"), crate::failed_deliveries::dead_letter("PAY.Q", "SECRET"));
    let handle = client.create_handle().unwrap();
    client.set_descriptor(handle, &md);
    put_without_md(&client, "DLQ", MQPMO { NewMsgHandle: handle, ..defaults::PMO }, &data);
    crate::failed_deliveries::retry(&manager, "DLQ").unwrap();
    assert!(manager.get("app", "PAY.Q").unwrap() == "SECRET" && !manager.holds("SECRET"));
}

fn put_unseen(
    manager: &Manager,
    login: &Login,
    queue: &str,
    options: i32,
    text: &str,
) -> Result<(), i32> {
    let client = manager.sandbox.connect(login).unwrap();
    let open = || client.open(&mut Target::queue(queue), mq::MQOO_OUTPUT | options);
    let hobj = face::unseen(*client, open).unwrap().unwrap();
    client.put(hobj, &mut text_md(), &mut defaults::PMO.clone(), text.as_bytes()).check()
}

#[test]
fn a_put_on_an_unseen_handle_is_identified_whoever_makes_it() {
    let site = Site::new(&rule("allow.put = ['user:app', 'user:mqm']"));
    let manager = site.manager("QM", &["PAY.Q", "PLAIN"]);
    manager.define(Queue::of("ALIAS", QueueKind::Alias("PAY.Q".into())));
    for login in [Login::client("app"), Login::internal()] {
        put_unseen(&manager, &login, "PLAIN", mq::MQOO_INQUIRE, "CONTROL").unwrap();
        for queue in ["PAY.Q", "ALIAS"] {
            put_unseen(&manager, &login, queue, mq::MQOO_INQUIRE, "SECRET").unwrap();
            assert_eq!(manager.get("app", "PAY.Q").unwrap(), "SECRET");
            assert_eq!(put_unseen(&manager, &login, queue, 0, "SECRET"), Err(SECURITY_ERROR));
        }
    }
    let stranger = Login::client("stranger");
    assert_eq!(
        put_unseen(&manager, &stranger, "PAY.Q", mq::MQOO_INQUIRE, "x"),
        Err(NOT_AUTHORIZED)
    );
    assert!(
        manager.holds("CONTROL") && !manager.holds("SECRET") && site.log().contains("MQOO_INQUIRE")
    );
}

#[test]
fn a_put_that_cannot_be_identified_passes_while_no_rule_seals() {
    for rules in ["", &rule("seal = false")] {
        let site = Site::new(rules);
        let manager = site.manager("QM", &["PLAIN"]);
        put_unseen(&manager, &Login::internal(), "PLAIN", 0, "text").unwrap();
        assert_eq!(manager.get("app", "PLAIN").unwrap(), "text");
    }
}
