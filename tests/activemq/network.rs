//! More than one host: a bridge, and an envelope that crosses between kinds of broker.

use mqseal_tests::Site;
use mqseal_tests::ibmmq::text_md;

use crate::{clients, rule};

#[test]
fn a_bridge_delivers_and_neither_disk_holds_plaintext() {
    // As a mover it carries envelopes. As a reader it opens them, and the far broker seals again.
    for user in ["mover", "reader"] {
        let (mut clients, site) = (clients!(), Site::new(&rule("")));
        let (mut near, mut far) = (site.broker("near"), site.broker("far"));
        near.settings.elements = format!(
            "<networkConnectors><networkConnector uri='static:(tcp://127.0.0.1:{})' duplex='true'
               conduitSubscriptions='false' userName='{user}' password='{user}'/></networkConnectors>",
            far.ports[0]
        );
        far.start();
        near.start();
        let (here, there) = (near.as_user("app"), far.as_user("app"));
        clients.run(&["send", &here, "SEALED.Q", "SECRET-SEALED-#", "n=#", "4"]);
        clients.send(&here, "PLAIN.Q", "SECRET-PLAIN", "");
        assert_eq!(clients.receive(&there, "PLAIN.Q", "", 1), ["SECRET-PLAIN"]);
        assert_eq!(
            clients.receive(&there, "SEALED.Q", "n >= 2", 2),
            ["SECRET-SEALED-2", "SECRET-SEALED-3"]
        );
        assert_eq!(
            clients.receive(&there, "SEALED.Q", "", 2),
            ["SECRET-SEALED-0", "SECRET-SEALED-1"]
        );
        assert_eq!(
            clients.run(&["replies", &here, "SEALED", &there]),
            ["SECRET-SEALED".repeat(101)]
        );
        for broker in [&near, &far] {
            assert!(
                broker.holding("SECRET-SEALED").is_empty()
                    && !broker.holding("SECRET-PLAIN").is_empty()
            );
        }
        let puts = site.run(&["audit", "log", "--action", "put"]).ok();
        assert_eq!(
            puts.lines().filter(|line| line.contains("destination=ID:")).count(),
            2,
            "{puts}"
        );
    }
}

#[test]
fn every_reply_over_a_bridge_is_sealed_on_both_brokers() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let (mut near, mut far) = (site.broker("near"), site.broker("far"));
    near.settings.elements = format!(
        "<networkConnectors><networkConnector uri='static:(tcp://127.0.0.1:{})' duplex='true'
           userName='mover' password='mover'/></networkConnectors>",
        far.ports[0]
    );
    far.start();
    near.start();
    let (requester, server) = (near.as_user("app"), far.as_user("reader"));
    let replies = clients.run(&["Requests.exchange", &requester, &server, "SEALED.Q", "20", "15"]);
    assert_eq!(replies, ["SECRET"; 300]);
    let to_temporary = |user| {
        let puts = site.records(&["--action", "put", "--outcome", "ok", "--user", user]);
        let to_temporary =
            puts.into_iter().filter(|it| it["destination"].as_str().unwrap().starts_with("ID:"));
        to_temporary.map(|it| it["message"].to_string()).collect::<std::collections::HashSet<_>>()
    };
    let (sealed_far, arrived_near) = (to_temporary("reader"), to_temporary("mover"));
    assert!(
        arrived_near.len() >= 300 && arrived_near.is_subset(&sealed_far),
        "{}",
        arrived_near.len()
    );
}

#[test]
fn an_envelope_from_one_kind_of_broker_verifies_on_the_other() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let (mut broker, manager) = (site.broker("broker"), site.manager("QM", &["SEALED.Q"]));
    broker.start();
    let [app, mover] = ["app", "mover"].map(|user| broker.as_user(user));

    manager.put("app", "SEALED.Q", "from MQ").unwrap();
    let envelope = manager.stored("SEALED.Q").data;
    clients.run(&["sendBytes", &mover, "SEALED.Q", &hex::encode(&envelope), "1"]);
    assert_eq!(clients.receive(&app, "SEALED.Q", "", 1), [hex::encode("from MQ")]);
    assert_eq!(manager.get("app", "SEALED.Q").unwrap(), "from MQ");

    clients.run(&["sendBytes", &app, "SEALED.Q", &hex::encode("from ActiveMQ"), "1"]);
    let other = hex::decode(&clients.receive(&mover, "SEALED.Q", "", 1)[0]).unwrap();
    manager
        .connect("mover")
        .send(mqseal_mqi::Target::queue("SEALED.Q"), text_md(), &[], &other)
        .unwrap();
    assert_eq!(manager.get("app", "SEALED.Q").unwrap(), "from ActiveMQ");

    for (envelope, host) in [(envelope, "ibmmq"), (other, "activemq")] {
        let facts = site.run_with_input(&["inspect", "-", "--json"], &envelope).ok();
        assert!(facts.contains("\"opens\":true") && facts.contains(host), "{facts}");
    }
}
