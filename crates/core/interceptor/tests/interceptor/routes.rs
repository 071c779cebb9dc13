//! Which rule a message comes under, when it has to do with several destinations.

use mqseal_interceptor::{Arrival, Route};
use mqseal_policy::Verb;

use crate::site::{FILE, Message, RULES, SECRET, Site, assert_says, caller, destination, put};

const NOT_SEALING: &str = "[[protect]]\nname = 'new'\nqueues = ['NEW']\nseal = false\nplaintext = 'allow'\nallow.get = ['*']";

#[test]
fn the_nearest_rule_that_seals_wins() {
    let site = Site::with(FILE, &format!("{RULES}{NOT_SEALING}"));
    let snapshot = site.interceptor.snapshot();
    let sealed_by = |queue, sources: &[&str]| {
        let sources: Vec<_> = sources.iter().copied().map(destination).collect();
        let routes: Vec<_> = sources.iter().map(Route::Forwarded).collect();
        let session = site.session(caller("shop"), Verb::Put, queue);
        match put(&session, Message::of(SECRET), &routes).unwrap() {
            stored if stored == SECRET => "nobody",
            stored => {
                let name = &snapshot.open(&stored).unwrap().sealing_rule().unwrap().name;
                &snapshot.policy().rule(name).unwrap().name
            }
        }
    };
    assert_eq!(sealed_by("OPEN.IN", &["PAY.IN"]), "open");
    assert_eq!(sealed_by("OTHER", &["ELSEWHERE", "PAY.IN", "OPEN.IN"]), "pay");
    assert_eq!(sealed_by("NEW", &["PAY.IN"]), "pay");
    assert_eq!(sealed_by("OTHER", &["NEW", "OPEN.IN"]), "open");
    assert_eq!([sealed_by("OTHER", &["NEW"]), sealed_by("OTHER", &["ELSEWHERE"])], ["nobody"; 2]);
    assert_eq!(site.count("put", "ok"), 5, "only the put that no rule has to do with is left out");
}

#[test]
fn a_caller_needs_authority_where_a_message_goes_and_not_where_it_was() {
    let site = Site::new();
    let eve = site.session(caller("eve"), Verb::Put, "OTHER");
    let pay = eve.snapshot().policy().rule("pay");
    let send = |route| put(&eve, Message::of(SECRET), &[route]);
    assert_says(send(Route::Onward("PAY.IN", pay)).unwrap_err(), &["allow.put"]);
    let dead_letter = send(Route::Undelivered("PAY.IN", pay)).unwrap();
    assert_eq!(site.get("settle", "PAY.IN", &dead_letter), "opened");
    assert_eq!((site.count("put", "refused"), site.count("put", "ok")), (1, 1));
}

#[test]
fn a_dead_letter_that_does_not_verify_is_wrapped_until_it_does() {
    let mut site = Site::new();
    let stale = std::fs::read(site.path("keyring.json")).unwrap();
    site.edit(|edit| edit.rotate("pay", None));
    let (sealed, fresh) = (site.put("PAY.IN").unwrap(), std::fs::read(site.path("keyring.json")));
    site.replace("keyring.json", stale);
    site.restart();

    let [to_dead, back] = ["DLQ", "PAY.IN"].map(|to| site.session(caller("mover"), Verb::Put, to));
    let route = Route::Undelivered("PAY.IN", to_dead.snapshot().policy().rule("pay"));
    let wrapped = put(&to_dead, Message::of(&sealed), &[route]).unwrap();
    assert!(wrapped.len() > sealed.len());
    assert_says(put(&back, Message::of(&wrapped), &[]).unwrap_err(), &["key merge"]);
    site.replace("keyring.json", fresh.unwrap());
    assert_eq!(put(&back, Message::of(&wrapped), &[]).unwrap(), sealed);
}

#[test]
fn a_forwarded_message_is_read_under_its_sources_rule_or_else_its_keys() {
    let site = Site::new();
    let sealed = site.put("PAY.IN").unwrap();
    for source in ["PAY.IN", "ELSEWHERE"].map(destination) {
        let read =
            |user| site.read(caller(user), Verb::Get, "COPY", &sealed, Arrival::Forwarded(&source));
        assert_eq!([read("settle"), read("mover")], ["opened", "as stored"]);
        assert_says(read("eve"), &["refused", "allow.get"]);
    }
}

#[test]
fn the_broker_forwards_plaintext_with_no_authority_even_as_a_mover() {
    let site = Site::new();
    let link =
        |is_broker| mqseal_interceptor::Caller { is_broker, channel: true, ..caller("link") };
    let sent = |is_broker| {
        put(&site.session(link(is_broker), Verb::Put, "PAY.IN"), Message::of(SECRET), &[])
    };
    assert_eq!(site.get("settle", "PAY.IN", &sent(true).unwrap()), "opened");
    assert!(sent(false).is_err());
}
