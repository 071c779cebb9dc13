//! What calls leave in the trail and the log.

use std::fs;

use mqseal_envelope::Header;
use mqseal_interceptor::RefusalKind;
use mqseal_policy::Verb;

use crate::site::{FILE, RULES, Site, caller, key_of};

#[test]
fn a_put_is_recorded_with_its_key_and_identity() {
    let site = Site::new();
    let sealed = site.put("PAY.IN").unwrap();
    let record = site.records().into_iter().find(|record| record["action"] == "put").unwrap();
    let nonce = hex::encode(Header::parse(&sealed).unwrap().nonce);
    let fields = ["user", "destination", "rule", "key", "message"].map(|name| &record[name]);
    assert_eq!(fields, ["shop", "PAY.IN", "pay", &key_of(&sealed).short(), &nonce]);
}

#[test]
fn refusals_are_recorded_even_when_messages_are_not() {
    let site = Site::with(FILE, &format!("messages = false\n{RULES}"));
    let sealed = site.put("PAY.IN").unwrap();
    site.get("eve\nERROR forged line", "PAY.IN", &sealed);
    assert_eq!((site.count("put", "ok"), site.count("get", "refused")), (0, 1));
    assert_eq!(site.log().lines().filter(|line| !line.contains("ulimit")).count(), 1);
}

#[test]
fn a_trail_that_cannot_be_written_refuses_until_it_is_mended() {
    let site = Site::new();
    fs::remove_dir(site.path("audit")).unwrap();
    assert_eq!(site.put("PAY.IN").unwrap_err().kind, RefusalKind::Audit);
    let reader = site.session(caller("settle"), Verb::Get, "PAY.IN");
    assert_eq!(reader.check_ready().unwrap_err().kind, RefusalKind::Audit);
    fs::create_dir(site.path("audit")).unwrap();
    crate::site::eventually(|| site.put("PAY.IN").is_ok());
    assert_eq!(site.count("put", "ok"), 1);

    let lenient = Site::with(FILE, &format!("on_failure = \"continue\"\n{RULES}"));
    fs::remove_dir(lenient.path("audit")).unwrap();
    lenient.put("PAY.IN").unwrap();
}
