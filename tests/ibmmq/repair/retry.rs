//! Listing, retrying and discarding what is in quarantine, and message ids in the trail.

use libmqm_sys::MQMD;
use mqseal_mqformat::descriptor::{LITTLE_ENDIAN, to_bytes};
use mqseal_mqformat::field;
use mqseal_mqi::Target;
use mqseal_sandbox::Profile;
use mqseal_tests::ibmmq::text_md;

use super::{Host, assert_refused, browse, old_md};
use crate::{QUARANTINE, SECURITY_ERROR, amount, plant_damaged};

#[test]
fn a_clear_message_goes_back_sealed_and_as_it_was_sent() {
    let host = Host::new("");
    for profile in [Profile::Manager, Profile::Queue(QUARANTINE.into())] {
        host.manager.grant("app", profile, "+setall");
    }
    host.backlog([(MQMD { MsgId: [0xAB; 24], ..old_md() }, &amount(5)[..], "SECRET".into())]);
    let sent = browse(&host.manager.bypass(), "PAY.Q").remove(0);
    assert_eq!(host.manager.get("app", "PAY.Q"), Err(SECURITY_ERROR));
    let (listed, id) = (host.json("quarantine list").remove(0), "ab".repeat(24));
    assert_eq!(
        [&listed["id"], &listed["destination"], &listed["cause"]],
        [&*id, "PAY.Q", "not-sealed"]
    );
    assert!(listed["time"].is_string() && listed["key"].is_string());

    host.alter(|queue| queue.max_depth = 0);
    assert_refused(&host.run("quarantine retry --all"), "MAXDEPTH");
    host.alter(|_| ());
    host.run(&format!("quarantine retry {}", id.to_uppercase())).ok();
    assert_eq!((host.counts("PAY.Q"), host.manager.depth(QUARANTINE)), ([1, 0], 0));
    let got = host.seen().remove(0);
    assert_eq!(
        (to_bytes(&got.md, LITTLE_ENDIAN), got.data),
        (to_bytes(&sent.md, LITTLE_ENDIAN), sent.data)
    );
    let records = host.site.records(&[]);
    let own = records.iter().filter(|it| it["message_id"] == id && it["action"] == "quarantine");
    assert_eq!(own.count(), 2);
}

#[test]
fn a_damaged_message_stays_until_it_is_discarded() {
    let host = Host::new("");
    plant_damaged(&host.manager, "PAY.Q");
    assert_eq!(host.manager.get("app", "PAY.Q"), Err(SECURITY_ERROR));
    host.manager.plant(QUARANTINE, text_md(), b"somebody else's");
    let id = host.json("quarantine list")[0]["id"].as_str().unwrap().to_owned();
    assert_refused(&host.run("quarantine retry --all"), &format!("{id} stays: "));
    assert_eq!(host.run(&format!("quarantine discard {id} 00")).status, 2);
    assert_eq!(host.manager.depth(QUARANTINE), 2);
    host.run(&format!("quarantine discard {id}")).ok();
    assert_eq!([host.manager.depth(QUARANTINE), host.manager.depth("PAY.Q")], [1, 0]);
    assert!(
        host.site
            .records(&[])
            .iter()
            .any(|it| it["message_id"] == id && it["cause"] == "discarded")
    );
}

#[test]
fn an_envelope_gets_its_sender_back_if_its_reader_could_not_keep_the_context() {
    let host = Host::new(super::ALLOW);
    host.plant(old_md(), "SECRET");
    host.run("queue reseal").ok();
    crate::repair::story::quarantine_by_disabled_key(&host);
    host.run("quarantine retry --all").ok();
    mqseal_tests::ibmmq::settle();
    let md = host.seen()[0].md;
    let context = [&md.UserIdentifier[..], &md.PutDate, &md.PutTime].map(field::text);
    assert_eq!(context, ["alice", "20200229", "23595912"]);
}

#[test]
fn the_trail_has_the_id_of_each_read_and_of_a_put_that_chose_it() {
    let host = Host::new("");
    let client = host.manager.connect("app");
    let ids = [[0xC4; 24], [0; 24]].map(|id| {
        let md = client.send(Target::queue("PAY.Q"), MQMD { MsgId: id, ..text_md() }, &[], b"x");
        host.manager.get("app", "PAY.Q").unwrap();
        hex::encode(md.unwrap().MsgId)
    });
    let recorded = |action: &str| {
        let records = host.site.records(&[]).into_iter().filter(|it| it["action"] == action);
        records.map(|it| it["message_id"].as_str().unwrap_or("").to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(
        (recorded("put"), recorded("get")),
        (vec![ids[0].clone(), String::new()], ids.into())
    );
}
