//! Dead-letter, backout and quarantine queues.

use libmqm_sys::{self as mq};
use mqseal_mqformat::routing::{DeadLetter, Destination};
use mqseal_mqformat::{Chain, Shape, defaults, format};
use mqseal_mqi::Target;
use mqseal_sandbox::{Config, Queue, QueueKind};
use mqseal_tests::ibmmq::{Manager, eventually, gmo, next, open, settle, text_md};
use mqseal_tests::{Site, files_holding};

use crate::{NO_MESSAGE, QUARANTINE, SECURITY_ERROR, amount, plant_damaged, rule};

/// What a dead-letter handler's ACTION(RETRY) does, as the user `mover`.
pub fn retry(manager: &Manager, queue: &str) -> Result<(), i32> {
    let mover = manager.connect("mover");
    let options = mq::MQGMO_SYNCPOINT | mq::MQGMO_PROPERTIES_FORCE_MQRFH2;
    let mut letter = mover.receive_from(Target::queue(queue), options)?;
    assert!(!letter.data.windows(6).any(|text| text == b"SECRET"));
    let header = Chain::new(letter.shape(), &letter.data).next().unwrap();
    let to = Target::queue(&Destination::read(&header, &letter.data).unwrap().queue);
    header.following.apply(&mut letter.md);
    mover
        .send(to, letter.md, &[], &letter.data[header.range.end..])
        .map(drop)
        .inspect_err(|_| mover.back_out().unwrap())
}

/// The descriptor and data of a text that could not be delivered to `queue`.
pub fn dead_letter(queue: &str, text: &str) -> (mq::MQMD, Vec<u8>) {
    let (own, mut md) = (Shape::new(format::DLH, 546, 1208), defaults::MD);
    let destination = Destination { queue: queue.into(), queue_manager: "QM".into() };
    let letter =
        DeadLetter { destination, ..DeadLetter::default() }.build(own, Shape::of(&text_md()));
    own.apply(&mut md);
    (md, [&letter, text.as_bytes()].concat())
}

#[test]
fn a_dead_letter_is_sealed_for_the_queue_that_it_names() {
    let site = Site::new(&rule("allow.put = ['user:app']"));
    let manager = site.manager("QM", &["PAY.Q", "DLQ", "PLAIN"]);
    manager.define(Queue::of("ALIAS", QueueKind::Alias("PAY.Q".into())));
    for (named, text) in [("PAY.Q", "SECRET"), ("ALIAS", "SECRET"), ("PLAIN", "CONTROL")] {
        let (md, data) = dead_letter(named, text);
        manager.connect("stranger").send(Target::queue("DLQ"), md, &amount(7), &data).unwrap();
        retry(&manager, "DLQ").unwrap();
        let client = manager.connect("app");
        assert_eq!(next(&client, open(&client, named, "amount = 7").unwrap()).unwrap(), text);
    }
    assert!(manager.holds("CONTROL") && !manager.holds("SECRET"));
}

#[test]
fn a_backout_queue_is_sealed_to() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["BACKOUT"]);
    manager.define(Queue { backout_queue: "BACKOUT".into(), ..Queue::local("PAY.Q") });
    manager.put("app", "PAY.Q", "SECRET").unwrap();
    // As JMS requeues a poison message: with a get and a put of its own.
    let client = manager.connect("app");
    let poison = client.receive(open(&client, "PAY.Q", "").unwrap(), defaults::MD, gmo(0)).unwrap();
    client.send(Target::queue("BACKOUT"), poison.md, &[], &poison.data).unwrap();
    assert!(!manager.holds("SECRET"));
    let mover = manager.connect("mover");
    let stored = mover.receive_from(Target::queue("BACKOUT"), 0).unwrap();
    mover.send(Target::queue("PAY.Q"), stored.md, &[], &stored.data).unwrap();
    assert_eq!(manager.get("app", "PAY.Q").unwrap(), "SECRET");
}

#[test]
fn a_backout_queue_is_sealed_to_by_any_name_and_whoever_shares_it() {
    let unsealed = "[[protect]]\nname = 'new'\nqueues = ['NEW.*']\nallow.get = ['*']\nseal = false";
    let site = Site::new(&rule(unsealed));
    let manager = site.manager("QM", &["BACKOUT", "NEW.BACKOUT", "FAR"]);
    manager.define(Queue::of("ALIAS", QueueKind::Alias("BACKOUT".into())));
    let remote = QueueKind::Remote { queue: "THERE".into(), queue_manager: "FAR".into() };
    manager.define(Queue::of("REMOTE", remote));
    for backout in ["BACKOUT", "ALIAS", "REMOTE", "NEW.BACKOUT"] {
        let client = manager.connect("app");
        for source in ["PAY.Q", "NEW.Q"] {
            manager.define(Queue { backout_queue: backout.into(), ..Queue::local(source) });
            open(&client, source, "").unwrap();
        }
        client.send(Target::queue(backout), text_md(), &[], b"SECRET").unwrap();
        manager.put("app", backout, &format!("CONTROL {backout}.")).unwrap();
        assert!(!manager.holds("SECRET") && manager.holds(&format!("CONTROL {backout}.")));
    }

    // Nor does a dead-letter queue's own rule, while it does not seal, undo the named queue's.
    let (md, data) = dead_letter("PAY.Q", "SECRET");
    manager.connect("app").send(Target::queue("NEW.Q"), md, &[], &data).unwrap();
    assert!(manager.depth("NEW.Q") == 1 && !manager.holds("SECRET"));
}

#[test]
fn a_dead_letter_whose_queue_cannot_be_made_out_is_not_stored_in_clear() {
    let site = Site::new(&rule(""));
    let config = Config { exit: Some(site.stanza()), max_handles: Some(1), ..Config::default() };
    let manager =
        site.manager_with("QM", Config { name: "QM".into(), ..config }, &["PAY.Q", "DLQ"]);
    manager.define(Queue::of("ALIAS", QueueKind::Alias("PAY.Q".into())));
    let client = manager.connect("app");
    let (mut md, data) = dead_letter("ALIAS", "SECRET");
    let hobj = client.open(&mut Target::queue("DLQ"), mq::MQOO_OUTPUT).unwrap();
    let put = client.put(hobj, &mut md, &mut defaults::PMO.clone(), &data).check();
    assert_eq!((put, manager.depth("DLQ")), (Err(mq::MQRC_HANDLE_NOT_AVAILABLE), 0));
}

#[test]
fn a_message_in_a_unit_of_work_is_backed_out_and_not_spooled() {
    let site = Site::new(&rule(""));
    let config = Config { exit: Some(site.stanza()), ..Config::default() };
    let manager = site.manager_with("QM", config, &["PAY.Q"]);
    manager.put("app", "PAY.Q", "first").unwrap();
    plant_damaged(&manager, "PAY.Q");
    let client = manager.connect("app");
    let hobj = open(&client, "PAY.Q", "").unwrap();
    let get = || client.receive(hobj, defaults::MD, gmo(mq::MQGMO_SYNCPOINT)).map(drop);
    assert_eq!([get(), get()], [Ok(()), Err(mq::MQRC_BACKED_OUT)]);
    assert_eq!([get(), get(), get()], [Ok(()), Err(SECURITY_ERROR), Err(NO_MESSAGE)]);
    client.commit().unwrap();
    assert!(manager.depth("PAY.Q") == 1 && !site.run(&["status"]).stdout.contains("In the spool"));
}

#[test]
fn without_a_quarantine_queue_a_message_stays_or_is_spooled_and_gets_there_later() {
    let site = Site::new(&rule(""));
    let manager = site.manager_with(
        "QM",
        Config { exit: Some(site.stanza()), ..Config::default() },
        &["PAY.Q"],
    );
    manager.put("app", "PAY.Q", "SECRET 1").unwrap();
    manager.plant("PAY.Q", text_md(), b"unsealed, and removed");
    plant_damaged(&manager, "PAY.Q");
    manager.put("app", "PAY.Q", "SECRET 2").unwrap();
    let client = manager.connect("app");
    let hobj = open(&client, "PAY.Q", "").unwrap();
    let expected = [
        Ok("SECRET 1".into()),
        Err(SECURITY_ERROR),
        Err(SECURITY_ERROR),
        Ok("SECRET 2".into()),
        Err(NO_MESSAGE),
    ];
    assert_eq!(expected.each_ref().map(|_| next(&client, hobj)), expected);
    let status = site.run(&["status"]);
    assert!(
        status.status == 1 && status.stdout.contains("In the spool: 1 for MQSEAL.QUARANTINE"),
        "{status:?}"
    );
    assert!(
        manager.depth("PAY.Q") == 1
            && files_holding(&site.dir().join("audit"), "unsealed, and").is_empty()
    );

    for room in 1..=2 {
        manager.define(Queue { max_depth: room, ..Queue::local(QUARANTINE) });
        eventually(|| next(&client, hobj).is_err() && manager.depth(QUARANTINE) == room);
    }
    assert_eq!((manager.depth("PAY.Q"), site.run(&["status"]).status), (0, 0));
}

#[test]
fn a_quarantine_in_a_unit_of_work_is_backed_out_with_it() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    manager.put("app", "PAY.Q", "first").unwrap();
    plant_damaged(&manager, "PAY.Q");
    let client = manager.connect("app");
    let hobj = open(&client, "PAY.Q", "").unwrap();
    let get = || client.receive(hobj, defaults::MD, gmo(mq::MQGMO_SYNCPOINT)).map(drop);
    assert_eq!([get(), get()], [Ok(()), Err(SECURITY_ERROR)]);
    client.back_out().unwrap();
    assert_eq!((manager.depth("PAY.Q"), manager.depth(QUARANTINE)), (2, 0));
    assert_eq!([get(), get()], [Ok(()), Err(SECURITY_ERROR)]);
    client.commit().unwrap();
    assert_eq!((manager.depth("PAY.Q"), manager.depth(QUARANTINE)), (0, 1));
}

#[test]
fn a_removed_message_that_neither_quarantine_nor_spool_takes_goes_back_to_its_queue() {
    for options in [mq::MQGMO_NO_SYNCPOINT, mq::MQGMO_SYNCPOINT] {
        let site = Site::new(&rule(""));
        let config = Config { exit: Some(site.stanza()), ..Config::default() };
        let manager = site.manager_with("QM", config, &["PAY.Q"]);
        manager.put("app", "PAY.Q", "SECRET 1").unwrap();
        manager.put_with("app", Target::queue("PAY.Q"), &amount(7), "SECRET 2").unwrap();
        let client = manager.connect("app");
        let hobj = open(&client, "PAY.Q", "").unwrap();
        assert_eq!(next(&client, hobj).unwrap(), "SECRET 1");

        let (audit, away) = (site.dir().join("audit"), site.dir().join("away"));
        std::fs::rename(&audit, &away).unwrap();
        settle();
        let expected = match options {
            mq::MQGMO_SYNCPOINT => mq::MQRC_BACKED_OUT,
            _ => SECURITY_ERROR,
        };
        assert_eq!(client.receive(hobj, defaults::MD, gmo(options)).map(drop), Err(expected));
        drop(client);
        assert!(manager.depth("PAY.Q") == 1 && !manager.holds("SECRET"));

        std::fs::rename(&away, &audit).unwrap();
        let client = manager.connect("app");
        let hobj = open(&client, "PAY.Q", "amount = 7").unwrap();
        assert_eq!(next(&client, hobj).unwrap(), "SECRET 2");
    }
}
