//! Messages that do not open, and keys that are not there.

use std::fs;

use mqseal_tests::Site;
use mqseal_tests::activemq::scan;
use mqseal_tests::ibmmq::eventually;

use crate::{ENVELOPE, clients, rule};

#[test]
fn damaged_messages_are_quarantined_and_the_rest_flow() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let mut broker = site.broker("broker");
    broker.start();
    let [app, mover] = ["app", "mover"].map(|user| broker.as_user(user));
    clients.send(&app, "SEALED.SOURCE", "SECRET", "");
    let mut damaged = clients.run(&["browse", &mover, "SEALED.SOURCE", ""]).remove(0);
    let last = damaged.pop().unwrap();
    damaged.push(if last == '0' { '1' } else { '0' });
    assert!(
        clients
            .ask(&["sendBytes", &mover, "SEALED.Q", &damaged, "1"])
            .unwrap_err()
            .contains("mqseal")
    );
    clients.run(&["open", "durable", &app, "topic://SEALED.T", "", "d"]);
    clients.run(&["close", "durable"]);

    let bean = std::mem::take(&mut broker.settings.first_plugins);
    broker.start();
    clients.run(&["sendBytes", &app, "SEALED.Q", &damaged, "500"]);
    clients.run(&["sendBytes", &app, "SEALED.PULL,topic://SEALED.T", &damaged, "2"]);
    clients.send(&app, "SEALED.Q", "unsealed", "");
    broker.settings.first_plugins = bean;
    broker.start();
    clients.send(&app, "SEALED.Q,SEALED.PULL,topic://SEALED.T", "good", "");

    assert_eq!(clients.run(&["browse", &app, "SEALED.PULL", ""]), ["good"]);
    assert_eq!(
        clients.run(&["browse", &mover, "SEALED.PULL", ""]).len(),
        3,
        "a browse quarantines nothing"
    );
    assert_eq!(clients.receive(&app, "SEALED.Q", "", 1), ["good"]);
    assert_eq!(clients.receive(&app, "SEALED.PULL?consumer.prefetchSize=0", "", 1), ["good"]);
    clients.run(&["open", "durable", &app, "topic://SEALED.T", "", "d"]);
    assert_eq!(clients.next("durable", 1), ["good"]);

    let held = clients.receive(&mover, "MQSEAL.QUARANTINE", "", 505);
    assert_eq!((held.len(), held.iter().filter(|body| **body == damaged).count()), (505, 504));
    assert!(held.iter().all(|body| body.starts_with(ENVELOPE)));
    assert!(clients.run(&["browse", &mover, "SEALED.Q", ""]).is_empty());
    assert_eq!(site.run(&["audit", "log", "--action", "quarantine"]).ok().lines().count(), 505);
    let report = scan(&site, &[&broker.data()], &[]);
    let row = report["destinations"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == "SEALED.Q")
        .unwrap();
    assert_eq!([&row["sealed"], &row["damaged"], &row["clear"]], [1, 500, 1]);
}

#[test]
fn a_missing_key_loses_nothing_and_spares_other_traffic() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let (keyring, master) = (site.dir().join("keyring.json"), site.dir().join("master.key"));
    let stale = fs::read(&keyring).unwrap();
    site.run(&["key", "rotate", "sealed"]).ok();
    let mut broker = site.broker("broker");
    broker.start();
    let app = broker.as_user("app");
    clients.run(&["send", &app, "SEALED.Q", "SECRET-#", "", "3"]);
    broker.stop();

    fs::copy(&keyring, site.dir().join("newer.json")).unwrap();
    fs::write(&keyring, stale).unwrap();
    fs::rename(&master, master.with_extension("away")).unwrap();
    broker.start();
    clients.run(&["open", "waiting", &app, "SEALED.Q", "", ""]);
    assert!(
        clients
            .ask(&["send", &app, "SEALED.Q", "SECRET", "", "1"])
            .unwrap_err()
            .contains("master.key")
    );
    clients.send(&app, "OPEN", "open", "a=1");
    assert_eq!(clients.receive(&app, "OPEN", "a = 1", 1), ["open"]);
    assert!(clients.next("waiting", 0).is_empty());

    fs::rename(master.with_extension("away"), &master).unwrap();
    eventually(|| clients.ask(&["send", &app, "SEALED.OTHER", "SECRET", "", "1"]).is_ok());
    assert!(clients.next("waiting", 0).is_empty());
    site.run(&["key", "merge", "newer.json"]).ok();
    assert_eq!(clients.next("waiting", 3), ["SECRET-0", "SECRET-1", "SECRET-2"]);
    assert!(broker.holding("SECRET").is_empty());
}

#[test]
fn a_message_waits_in_the_spool_until_the_quarantine_queue_takes_it() {
    let (mut clients, site) = (clients!(), Site::new(&rule("seal = false")));
    let mut broker = site.broker("broker");
    broker.start();
    let [app, mover] = ["app", "mover"].map(|user| broker.as_user(user));
    clients.send(&app, "SEALED.Q", "unsealed", "");
    site.set_rules(&rule(""));
    // The broker cannot make a queue beyond its limit.
    broker.settings.elements = "<destinationPolicy><policyMap><policyEntries>
        <policyEntry queue='>' maxDestinations='1'/></policyEntries></policyMap></destinationPolicy>"
        .into();
    broker.start();
    clients.send(&app, "SEALED.Q", "good", "");
    assert_eq!(clients.receive(&app, "SEALED.Q", "", 1), ["good"]);
    let status = site.run(&["status"]);
    assert!(
        status.status == 1 && status.stdout.contains("In the spool: 1 for MQSEAL.QUARANTINE"),
        "{status:?}"
    );
    assert!(mqseal_tests::files_holding(&site.dir().join("audit"), "unsealed").is_empty());

    broker.settings.elements.clear();
    broker.start();
    eventually(|| site.run(&["status"]).status == 0);
    assert!(
        clients.run(&["property", &mover, "MQSEAL.QUARANTINE", "mqsealCause"])[0]
            .contains("not sealed")
    );
    clients.run(&["move", &mover, "MQSEAL.QUARANTINE", "SEALED.Q", "1"]);
    assert_eq!(clients.receive(&app, "SEALED.Q", "", 1), ["unsealed"]);
}

#[test]
fn an_idle_broker_says_that_an_older_keyring_has_come_back() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let keyring = site.dir().join("keyring.json");
    let older = std::fs::read(&keyring).unwrap();
    site.run(&["key", "rotate", "sealed"]).ok();
    let mut broker = site.broker("broker");
    broker.start();
    clients.send(&broker.as_user("app"), "SEALED.Q", "text", "");
    std::fs::write(&keyring, older).unwrap();
    mqseal_tests::ibmmq::eventually(|| site.log().contains("lacks"));
}
