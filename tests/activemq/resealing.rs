//! `queue list` and `queue reseal`.

use std::io::{Read, Write};
use std::process::Stdio;

use mqseal_tests::Site;
use mqseal_tests::activemq::{Broker, Clients, scan};
use mqseal_tests::ibmmq::eventually;
use mqseal_tests::postgres::Postgres;
use serde_json::{Value, json};

use crate::{clients, rule};

const RESEAL: [&str; 4] = ["queue", "reseal", "--broker", "activemq"];

/// Each destination's name, and its sealed and clear messages.
pub fn waiting(site: &Site) -> Vec<Value> {
    let rows = site.json(&["queue", "list", "--broker", "activemq"]);
    rows.iter().map(|row| json!([row["destination"], row["sealed"], row["clear"]])).collect()
}

/// Fills a queue and a durable subscription with the plugin out, and starts the broker with it in.
fn with_backlog(clients: &mut Clients, broker: &mut Broker, count: usize) -> Vec<String> {
    let (who, plugin) = (broker.as_user("app"), std::mem::take(&mut broker.settings.first_plugins));
    broker.start();
    clients.run(&["Backlogs.sendMany", &who, "SEALED.Q", "BODY-", &count.to_string()]);
    clients.run(&["open", "durable", &who, "topic://SEALED.T", "", "durable"]);
    clients.run(&["close", "durable"]);
    clients.run(&["send", &who, "topic://SEALED.T", "BODY-#", "", "3"]);
    clients.send(&who, "PLAIN.Q", "public", "");
    let before = clients.run(&["Backlogs.describe", &who, "SEALED.Q", "0"]);
    broker.settings.first_plugins = plugin;
    broker.start();
    before
}

fn a_backlog_is_sealed_and_moved_to_a_new_key(
    site: &Site,
    clients: &mut Clients,
    broker: &mut Broker,
) {
    let (who, before) = (broker.as_user("app"), with_backlog(clients, broker, 300));
    // The queue now has clear copies in memory too.
    assert_eq!(clients.run(&["Backlogs.describe", &who, "SEALED.Q", "0"]), before);
    clients.run(&["Backlogs.sendTransient", &who, "SEALED.N", "BODY-", "2"]);
    // So has the subscription, of what it was given and did not take.
    clients.run(&["open", "durable", &who, "topic://SEALED.T", "", "durable"]);
    clients.run(&["close", "durable"]);
    let dry = site.run(&[&RESEAL[..], &["--dry-run"]].concat()).ok();
    assert!(dry.contains("SEALED.Q: would reseal 300 clear"), "{dry}");
    assert!(site.run(&["queue", "list", "--broker", "activemq"]).ok().contains("is not safe"));

    site.run(&RESEAL).ok();
    let sealed =
        [json!(["SEALED.N", 2, 0]), json!(["SEALED.Q", 300, 0]), json!(["SEALED.T", 3, 0])];
    assert_eq!(waiting(site), sealed);
    assert!(site.run(&["queue", "list", "--broker", "activemq"]).ok().contains("is safe here"));
    site.set_rules(&rule(""));
    let old = site.keys("active").remove(0);
    let name = site.json(&["key", "list"])[0]["rule"].as_str().unwrap().to_owned();
    site.run(&["key", "rotate", &name]).ok();
    let destroy = ["key", "destroy", &old, "--broker", "activemq"];
    assert!(site.run(&destroy).stderr.contains("needed by 305 waiting messages"));
    assert!(site.run(&RESEAL).ok().contains("SEALED.Q: resealed 300 messages"));
    assert_eq!(site.run(&RESEAL).ok(), "Nothing needs resealing.\n");
    site.run(&destroy).ok();

    assert_eq!(clients.receive(&who, "SEALED.N", "", 2).len(), 2);
    assert_eq!(clients.run(&["Backlogs.describe", &who, "SEALED.Q", "0"]), before);
    clients.run(&["open", "durable", &who, "topic://SEALED.T", "", "durable"]);
    assert_eq!(clients.next("durable", 3), ["BODY-0", "BODY-1", "BODY-2"]);
    clients.run(&["close", "durable"]);
    broker.kill();
    broker.start();
    assert_eq!(clients.run(&["Backlogs.describe", &who, "SEALED.Q", "300"]), before);
    let id = before[7][1..].split(", ").next().unwrap();
    let causes = site.records(&["--action", "put"]).into_iter().filter(|it| it["message_id"] == id);
    assert_eq!(
        causes.map(|it| it["cause"].clone()).collect::<Vec<_>>(),
        ["resealed, and was clear", "resealed under the active key"]
    );
}

#[test]
fn on_kahadb_a_backlog_is_sealed_and_moved_to_a_new_key_and_no_application_can_tell() {
    let (mut clients, site) = (clients!(), Site::new(&rule("plaintext = 'allow'")));
    a_backlog_is_sealed_and_moved_to_a_new_key(&site, &mut clients, &mut site.broker("broker"));
}

#[test]
fn on_jdbc_a_backlog_is_sealed_and_moved_to_a_new_key_and_no_application_can_tell() {
    let (mut clients, site) = (clients!(), Site::new(&rule("plaintext = 'allow'")));
    let Some(postgres) = Postgres::start() else { return };
    a_backlog_is_sealed_and_moved_to_a_new_key(&site, &mut clients, &mut postgres.broker(&site));
}

#[test]
fn kill_9_during_a_reseal_and_a_consumer_beside_it_lose_and_double_nothing() {
    const COUNT: usize = 2000;
    let (mut clients, site) = (clients!(), Site::new(&rule("plaintext = 'allow'")));
    let mut broker = site.broker("broker");
    let who = broker.as_user("app");
    with_backlog(&mut clients, &mut broker, COUNT);
    let start =
        || site.command(&RESEAL).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let resealed = || site.records(&["--action", "put"]).len();
    for kills_broker in [false, true] {
        let (earlier, mut command) = (resealed(), start());
        eventually(|| resealed() > earlier || command.try_wait().unwrap().is_some());
        if kills_broker {
            broker.kill();
            broker.start();
        }
        command.kill().unwrap();
        command.wait().unwrap();
    }
    // Under a new key every message is due again, from the first, which the consumer takes too.
    let name = site.json(&["key", "list"])[0]["rule"].as_str().unwrap().to_owned();
    site.run(&["key", "rotate", &name]).ok();
    let (earlier, mut command) = (resealed(), start());
    eventually(|| resealed() > earlier);
    let taken = clients.run(&["Backlogs.describe", &who, "SEALED.Q", &COUNT.to_string()]);
    command.wait().unwrap();
    let numbers: Vec<_> =
        taken.iter().map(|it| it.split(", ").nth(4).unwrap().to_owned()).collect();
    assert_eq!(numbers, (0..COUNT).map(|number| format!("c{number}")).collect::<Vec<_>>());

    site.run(&[&RESEAL[..], &["--free-journal"]].concat()).ok();
    let report = || scan(&site, &[&broker.data()], &["--find", "BODY-"]);
    let kept = report()["journals"].clone();
    assert_eq!(
        kept[0]["kept_by"],
        json!(["it records a durable subscription to SEALED.T"]),
        "{kept:#}"
    );
    clients.run(&["open", "durable", &who, "topic://SEALED.T", "", "durable"]);
    assert_eq!(clients.next("durable", 3).len(), 3);
    clients.send(&who, "SEALED.LAST", "BODY-", "");
    clients.run(&["close", "durable"]);
    site.run(&[&RESEAL[..], &["--free-journal"]].concat()).ok();
    assert_eq!(report()["verdict"], "pass", "{:#}", report()["journals"]);
    broker.kill();
    // The index is made again from the journal alone.
    std::fs::remove_file(broker.data().join("kahadb/db.data")).unwrap();
    broker.start();
    let left = waiting(&site).into_iter().filter(|row| row[1] != 0 || row[2] != 0);
    assert_eq!(left.collect::<Vec<_>>(), [json!(["SEALED.LAST", 1, 0])]);
    assert_eq!(clients.receive(&who, "PLAIN.Q", "", 1), ["public"]);
}

#[test]
fn a_broker_that_is_down_an_unknown_name_and_a_caller_without_the_keys_change_nothing() {
    let (mut clients, site) = (clients!(), Site::new(&rule("plaintext = 'allow'")));
    let fails = |args: &[&str], cause: &str| {
        let run = site.run(args);
        assert!(run.status == 2 && run.stderr.contains(cause), "{run:?}");
    };
    fails(&RESEAL, "no ActiveMQ broker runs on this host");
    let mut broker = site.broker("broker");
    with_backlog(&mut clients, &mut broker, 1);
    clients.send(&broker.as_user("app"), "SEALED.Q", "later", "AMQ_SCHEDULED_DELAY=86400000");
    fails(&[&RESEAL[..], &["SEALED.Q", "NOWHERE"]].concat(), "no queue or topic \"NOWHERE\"");
    fails(&["queue", "list", "--broker", "activemq:other"], "those that run are broker");
    fails(&["queue", "list", "--broker", "kafka"], "ibmmq:QMGR");

    let socket =
        std::fs::read_dir(site.dir().join("audit/brokers")).unwrap().next().unwrap().unwrap();
    let mut stranger = std::os::unix::net::UnixStream::connect(socket.path()).unwrap();
    let lines = "{\"nonce\":\"0\"}\n{\"proof\":\"0\",\"user\":\"x\"}\n{\"command\":\"reseal\",\"destination\":\"SEALED.Q\"}\n";
    stranger.write_all(lines.as_bytes()).unwrap();
    let mut answer = String::new();
    let _ = stranger.read_to_string(&mut answer);
    assert_eq!(answer.lines().count(), 1, "{answer}");
    assert_eq!(waiting(&site), [json!(["SEALED.Q", 1, 1]), json!(["SEALED.T", 0, 3])]);
    broker.kill();
    fails(&RESEAL, "no ActiveMQ broker runs on this host");
}

#[test]
fn open_transactions_hold_back_a_reseal_and_a_key_and_dead_letters_and_the_scheduler_are_cleared() {
    let (mut clients, site) = (clients!(), Site::new(&rule("plaintext = 'allow'")));
    let mut broker = site.broker("broker");
    let (who, plugin) = (broker.as_user("app"), std::mem::take(&mut broker.settings.first_plugins));
    broker.start();
    clients.run(&["send", &who, "SEALED.Q", "BODY-#", "", "6"]);
    clients.send(&who, "SEALED.DEAD", "BODY-dead", "");
    clients.run(&["Backlogs.poison", &who, "SEALED.DEAD"]);
    clients.send(&who, "SEALED.LATER", "BODY-", "AMQ_SCHEDULED_DELAY=1");
    clients.receive(&who, "SEALED.LATER", "", 1);
    broker.settings.first_plugins = plugin;
    broker.start();
    assert!(waiting(&site).contains(&json!(["ActiveMQ.DLQ", 0, 1])));

    clients.run(&["Backlogs.begin", "taking", &who, "SEALED.Q", "3", "PLAIN.Q"]);
    clients.run(&["Backlogs.begin", "sending", &who, "PLAIN.Q", "0", "SEALED.TX"]);
    let old = site.keys("active").remove(0);
    site.run(&["key", "rotate", "sealed"]).ok();
    let run = site.run(&RESEAL);
    assert!(
        run.stdout.contains("ActiveMQ.DLQ: resealed 1") && run.stdout.contains("left 3: "),
        "{run:?}"
    );
    let run = site.run(&["key", "destroy", &old, "--broker", "activemq"]);
    assert!(run.status == 1 && run.stderr.contains("2 open or prepared transactions"), "{run:?}");
    clients.run(&["Backlogs.commit", "taking"]);
    // It ends in a checkpoint, from which the broker recovers with the other transaction open.
    site.run(&[&RESEAL[..], &["--free-journal"]].concat()).ok();
    broker.kill();
    broker.start();
    assert_eq!(clients.receive(&who, "SEALED.Q", "", 3), ["BODY-3", "BODY-4", "BODY-5"]);
    assert_eq!(clients.receive(&who, "ActiveMQ.DLQ", "", 1), ["BODY-dead"]);
    assert_eq!(site.records(&["--action", "reseal"]).len(), 4);
    let journals = scan(&site, &[&broker.data()], &[])["journals"].clone();
    let scheduler = journals
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["file"].to_string().contains("scheduler"));
    assert!(scheduler.into_iter().all(|it| it["kept_by"] == json!([])), "{journals:#}");
}

#[test]
fn a_broker_without_persistence_is_resealed_in_memory() {
    let (mut clients, site) = (clients!(), Site::new(&rule("plaintext = 'allow'\nseal = false")));
    let mut broker = site.broker("broker");
    broker.settings.attributes = "persistent='false'".into();
    broker.settings.elements =
        "<persistenceAdapter><memoryPersistenceAdapter/></persistenceAdapter>".into();
    broker.start();
    let who = broker.as_user("app");
    clients.run(&["send", &who, "SEALED.Q", "BODY-#", "", "3"]);
    assert!(site.run(&RESEAL).stderr.contains("seal = false"));
    site.set_rules(&rule(""));
    site.run(&RESEAL).ok();
    let old = site.keys("active").remove(0);
    site.run(&["key", "rotate", "sealed"]).ok();
    site.run(&RESEAL).ok();
    site.run(&["key", "destroy", &old, "--broker", "activemq"]).ok();
    assert_eq!(clients.receive(&who, "SEALED.Q", "", 3), ["BODY-0", "BODY-1", "BODY-2"]);
}
