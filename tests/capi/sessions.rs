//! The cases of `sessions.c`, and what each leaves in the trail and the site's files.

use std::fs;

use mqseal_tests::{Site, files_holding, root};

use crate::run_in_c;

const SECRET: &str = "card 4111-1111";
const RULES: &str = "[[protect]]\nname = 'pay'\nqueues = ['PAY']\ntopics = ['news']\n\
    properties.clear = ['region']\nallow.get = ['user:app', 'user:tom']\nallow.move = ['user:mover']\n\
    allow.put = ['user:app', 'user:shop']\n\
    [[protect.boundary]]\nwho = ['user:tom']\nselector = 'amount < 10'\n\
    [[protect]]\nname = 'orders'\nqueues = ['ORDERS']\nencrypt_rfh2_header = false\nallow.get = ['user:app']\n";

/// Runs one case. `None` if it is skipped.
pub fn run(site: &Site, case: &str, arguments: &[&str]) -> Option<()> {
    let source = root().join("tests/capi/sessions.c");
    let output = run_in_c(site, &source, "", &[&[case], arguments].concat())?;
    assert!(output.status.success(), "{output:?}");
    fs::remove_file(site.dir().join("program")).unwrap();
    Some(())
}

/// Asserts a case's records, each as its action, outcome, user and destination. The case stores
/// each message in `store/DESTINATION`, and only `store/OTHER` may then hold plaintext.
fn leaves(site: &Site, case: &str, expected: &[&str]) -> Option<()> {
    fs::create_dir(site.dir().join("store")).unwrap();
    run(site, case, &[])?;
    assert_eq!(files_holding(site.dir(), SECRET), [site.dir().join("store/OTHER")]);
    let records = site.records(&[]);
    let about_messages = records.iter().filter(|record| record["destination"].is_string());
    let fields = ["action", "outcome", "user", "destination"];
    let words =
        |it: &serde_json::Value| fields.map(|name| it[name].as_str().unwrap_or("-")).join(" ");
    assert_eq!(about_messages.map(words).collect::<Vec<_>>(), expected);
    site.run(&["audit", "verify"]).ok();
    Some(())
}

#[test]
fn a_short_buffer_gives_the_length_and_leaves_no_record() {
    leaves(&Site::new(RULES), "buffers", &["put ok app PAY", "get ok app PAY"]);
}

#[test]
fn a_failed_store_is_recorded_against_its_message() {
    let site = Site::new(RULES);
    if leaves(&site, "failed_store", &["put ok app PAY", "put failed app PAY"]).is_some() {
        let [put, failed] = &site.records(&["--action", "put"])[..] else { panic!() };
        assert!(put["message"].is_string() && put["message"] == failed["message"]);
        assert_eq!(failed["cause"], "the disk is full");
    }
}

#[test]
fn a_session_follows_the_policy() {
    let site = Site::new(RULES);
    let [now, next] = ["now.toml", "next.toml"].map(|name| site.dir().join(name));
    fs::copy(site.policy(), &now).unwrap();
    site.set_rules(
        &RULES
            .replace("['PAY']", "['PAY', 'LATER']")
            .replace("'user:app', 'user:tom'", "'user:tom'"),
    );
    fs::rename(site.policy(), next).unwrap();
    fs::rename(now, site.policy()).unwrap();
    run(&site, "renewal", &[]);
}

#[test]
fn each_withheld_message_has_a_fate() {
    let refusals = ["get refused eve PAY", "get refused eve news", "get refused eve news"];
    let expected =
        [&["put ok app PAY"], &refusals[..], &["browse refused app PAY", "get ok app PAY"]];
    leaves(&Site::new(RULES), "fates", &expected.concat());
}

#[test]
fn dead_letters_are_sealed_and_open_for_their_readers() {
    let puts = ["put ok shop PAY", "put ok broker PAY", "put ok broker PAY", "put ok broker PAY"];
    let expected = [&puts[..], &["get ok app DEAD", "put refused mover PAY"]];
    leaves(&Site::new(RULES), "dead_letters", &expected.concat());
}

#[test]
fn a_dead_letter_whose_key_comes_late_goes_back_as_it_was() {
    let site = Site::new(RULES);
    let far = site.dir().join("far");
    fs::create_dir_all(far.join("audit")).unwrap();
    for name in ["policy.toml", "keyring.json", "master.key"] {
        fs::copy(site.dir().join(name), far.join(name)).unwrap();
    }
    site.run(&["--policy", "far/policy.toml", "key", "rotate", "orders"]).ok();
    run(&site, "late_key", &[]);
}

#[test]
fn a_forwarded_message_keeps_its_sources_rule() {
    let expected = ["put ok broker COPY", "get refused eve COPY", "get ok app COPY"];
    leaves(&Site::new(RULES), "forwarding", &expected);
}

#[test]
fn a_reply_opens_only_for_its_destinations_owner() {
    let expected = [
        "put ok shop PAY",
        "get ok app PAY",
        "put ok app TEMP",
        "get refused app TEMP",
        "get ok shop TEMP",
        "get refused eve TEMP",
        "put ok broker TEMP",
        "put ok shop PAY",
    ];
    leaves(&Site::new(RULES), "replies", &expected);
}

#[test]
fn a_quarantined_message_has_a_record_until_it_is_opened() {
    let expected = ["quarantine ok app ORDERS", "get ok app ORDERS", "quarantine ok app ORDERS"];
    leaves(&Site::new(RULES), "quarantine", &expected);
}

#[test]
fn the_spool_keeps_a_message_sealed_until_its_queue_takes_it() {
    let expected = [
        "quarantine failed app PAY",
        "spool ok app PAY",
        "spool ok - MQSEAL.QUARANTINE",
        "get ok app PAY",
        "spool ok app PAY",
    ];
    let site = Site::new(RULES);
    if leaves(&site, "spool", &expected).is_some() {
        assert_eq!(fs::read_dir(site.dir().join("audit/spool")).unwrap().count(), 1);
    }
}

#[test]
fn nothing_is_released_or_set_aside_without_the_keys() {
    let site = Site::new(RULES);
    fs::remove_file(site.dir().join("master.key")).unwrap();
    run(&site, "no_keys", &[]);
}

#[test]
fn null_and_absurd_arguments_get_an_error() {
    run(&Site::new(RULES), "arguments", &[]);
}
