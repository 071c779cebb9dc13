//! What becomes of a withheld message, by what its broker can still do with it.

use std::fs;

use mqseal_interceptor::{Arrival, Custody, Fate};
use mqseal_policy::Verb;
use mqseal_property::{Property, Value};

use crate::site::{FILE, Message, RULES, SECRET, Site, caller, put};

#[test]
fn each_custody_has_its_fate() {
    use Fate::{Discard, Fail, Quarantine, Skip};
    let site = Site::new();
    let (sealed, foreign) = (site.put("PAY.IN").unwrap(), Site::new().put("PAY.IN").unwrap());
    let custodies = [
        Custody::Queued,
        Custody::Removed,
        Custody::Subscription { is_durable: true, is_by_name: true },
        Custody::Subscription { is_durable: true, is_by_name: false },
        Custody::Subscription { is_durable: false, is_by_name: true },
    ];
    let fates = |user, verb, stored: &[u8]| {
        let (session, message) = (site.session(caller(user), verb, "PAY.IN"), Message::of(stored));
        custodies.map(|custody| session.get(&message, Arrival::Direct, custody).err().unwrap().fate)
    };
    assert_eq!(fates("settle", Verb::Get, SECRET), [Quarantine; 5]);
    assert_eq!(fates("settle", Verb::Get, &foreign), [Fail, Quarantine, Fail, Fail, Quarantine]);
    assert_eq!(fates("eve", Verb::Get, &sealed), [Fail, Quarantine, Fail, Discard, Discard]);
    assert_eq!(fates("tim+trainees", Verb::Get, &sealed), [Skip, Quarantine, Skip, Skip, Skip]);
    assert_eq!(fates("support", Verb::Browse, SECRET), [Fail; 5]);
}

#[test]
fn a_failed_removal_records_and_releases_nothing() {
    let site = Site::new();
    let message = Message::of(&site.put("PAY.IN").unwrap());
    let session = site.session(caller("settle"), Verb::Get, "PAY.IN");
    let delivery = session.get(&message, Arrival::Direct, Custody::Queued).ok().unwrap();
    let mut out = [0; SECRET.len()];
    let mut release = |removal: Result<(), &'static str>| {
        (delivery.release_after(&mut out, || removal).ok(), out == SECRET, out == [0; SECRET.len()])
    };
    assert_eq!(release(Err("taken")), (Some(Err("taken")), false, true));
    assert_eq!(site.count("get", "ok"), 0);
    assert_eq!(release(Ok(())), (Some(Ok(())), true, false));
    assert_eq!(site.count("get", "ok"), 1);
}

#[test]
fn a_damaged_payload_is_never_removed() {
    let site = Site::new();
    let mut message = Message::of(&site.put("PAY.IN").unwrap());
    *message.body.last_mut().unwrap() ^= 1;
    let session = site.session(caller("settle"), Verb::Get, "PAY.IN");
    let delivery = session.get(&message, Arrival::Direct, Custody::Queued).ok().unwrap();
    let mut out = [0; SECRET.len()];
    let released = delivery.release_after(&mut out, || -> Result<(), ()> { panic!("removed") });
    assert_eq!((released.err().unwrap().fate, out), (Fate::Quarantine, [0; SECRET.len()]));
}

#[test]
fn a_read_that_cannot_be_recorded_releases_nothing() {
    let site = Site::new();
    let message = Message::of(&site.put("PAY.IN").unwrap());
    let session = site.session(caller("settle"), Verb::Get, "PAY.IN");
    let delivery = session.get(&message, Arrival::Direct, Custody::Queued).ok().unwrap();
    site.interceptor.close_trail();
    fs::remove_dir_all(site.path("audit")).unwrap();
    let mut out = [0; SECRET.len()];
    assert_eq!(delivery.release(&mut out).err().unwrap().fate, Fate::Fail);
    let removed = delivery.release_after(&mut out, || Ok::<(), ()>(()));
    assert_eq!((removed.err().unwrap().fate, out), (Fate::Quarantine, [0; SECRET.len()]));
}

#[test]
fn a_mover_is_not_offered_what_cannot_be_recorded() {
    let mut site = Site::new();
    let message = Message::of(&site.put("PAY.IN").unwrap());
    fs::remove_file(site.path("master.key")).unwrap();
    site.restart();
    let session = site.session(caller("mover"), Verb::Get, "PAY.IN");
    let fate = |custody| session.get(&message, Arrival::Direct, custody).err().map(|it| it.fate);
    assert_eq!([Custody::Queued, Custody::Removed].map(fate), [Some(Fate::Fail), None]);
}

#[test]
fn a_reserved_property_is_refused_on_a_put_and_does_not_block_quarantine() {
    let site = Site::new();
    let forged = || Message {
        properties: Some(vec![Property::new("mqseal.wrapped", Value::Bool(true))]),
        ..Message::of(SECRET)
    };
    let refused = put(&site.session(caller("shop"), Verb::Put, "PAY.IN"), forged(), &[]);
    assert!(refused.unwrap_err().cause.contains("reserved"));
    let session = site.session(caller("settle"), Verb::Get, "PAY.IN");
    let withheld = session.get(&forged(), Arrival::Direct, Custody::Queued).err().unwrap();
    let (_, sealed) = session.quarantine(&withheld, &mut forged()).ok().unwrap();
    assert_eq!(site.get("settle", "PAY.IN", &sealed.unwrap()), "opened");
}

#[test]
fn a_copy_whose_rule_has_gone_is_not_another_rules_to_quarantine() {
    let mut site = Site::new();
    let sealed = site.put("PAY.IN").unwrap();
    assert_eq!(
        site.read(caller("settle"), Verb::Get, "COPIES", &sealed, Arrival::Copied),
        "opened"
    );
    site.set_policy(FILE, &RULES.replace("name = \"pay\"", "name = \"renamed\""));
    site.restart();
    assert_eq!(
        site.read(caller("settle"), Verb::Get, "COPIES", &sealed, Arrival::Copied),
        "as stored"
    );
}
