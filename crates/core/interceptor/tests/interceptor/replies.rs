//! Who reads the replies on a temporary destination.

use mqseal_policy::Verb;

use crate::site::{Message, SECRET, Site, assert_says, caller, destination, put};

/// `owner` makes the destination, and `shop` names it in a request.
fn request(site: &Site, owner: &str, temporary: &str) {
    site.session(caller(owner), Verb::Get, temporary).add_temporary(false);
    let request = Message { reply_to: Some(destination(temporary)), ..Message::of(SECRET) };
    put(&site.session(caller("shop"), Verb::Put, "PAY.IN"), request, &[]).unwrap();
}

fn reply(site: &Site, temporary: &str) -> Vec<u8> {
    put(&site.session(caller("settle"), Verb::Put, temporary), Message::of(SECRET), &[]).unwrap()
}

#[test]
fn a_reply_is_sealed_once_a_covered_request_names_its_destination() {
    let site = Site::new();
    assert_eq!(reply(&site, "TEMP.1"), SECRET);
    request(&site, "shop", "TEMP.1");
    let sealed = reply(&site, "TEMP.1");
    assert_eq!(site.get("shop", "TEMP.1", &sealed), "opened");
    assert_says(site.get("settle", "TEMP.1", &sealed), &["refused", "only the user who made"]);
    assert_says(site.get("eve", "TEMP.1", &sealed), &["refused"]);
    assert_eq!(site.get("mover", "TEMP.1", &sealed), "as stored");
}

#[test]
fn a_request_may_come_before_the_news_of_its_reply_destination() {
    let site = Site::new();
    let request = Message { reply_to: Some(destination("TEMP.1")), ..Message::of(SECRET) };
    put(&site.session(caller("shop"), Verb::Put, "PAY.IN"), request, &[]).unwrap();
    let early = reply(&site, "TEMP.1");
    site.session(caller("shop"), Verb::Get, "TEMP.1").add_temporary(false);
    for sealed in [early, reply(&site, "TEMP.1")] {
        assert_eq!(site.get("shop", "TEMP.1", &sealed), "opened");
        assert_says(site.get("eve", "TEMP.1", &sealed), &["refused"]);
    }
}

#[test]
fn a_destination_that_is_made_again_stays_its_first_owners() {
    let site = Site::new();
    request(&site, "shop", "TEMP.1");
    site.session(caller("shop"), Verb::Get, "TEMP.1").remove_temporary();
    site.session(caller("eve"), Verb::Get, "TEMP.1").add_temporary(true);
    let sealed = reply(&site, "TEMP.1");
    assert_says(site.get("eve", "TEMP.1", &sealed), &["refused"]);
    assert_eq!(site.get("shop", "TEMP.1", &sealed), "opened");
}

#[test]
fn a_temporary_destination_opens_only_what_was_sealed_for_it_and_its_owner() {
    // Each is sealed on a broker where `owner` made the destination.
    let mut site = Site::new();
    let mut sealed_for = |owner, temporary| {
        site.restart();
        request(&site, owner, temporary);
        reply(&site, temporary)
    };
    let own = [sealed_for("shop", "TEMP.1"), sealed_for("mover", "TEMP.1")];
    let [elsewhere, anns] = [sealed_for("shop", "TEMP.2"), sealed_for("ann", "TEMP.1")];
    let others = [site.put("PAY.IN").unwrap(), elsewhere, anns];

    site.restart();
    site.session(caller("shop"), Verb::Get, "TEMP.1").add_temporary(false);
    let read = |stored: Vec<u8>| site.get("shop", "TEMP.1", &stored);
    assert_eq!(own.map(read), ["opened"; 2]);
    assert_eq!(others.clone().map(read), ["as stored"; 3]);
    request(&site, "shop", "TEMP.1");
    others.map(read).iter().for_each(|got| assert_says(got, &["quarantined"]));
}
