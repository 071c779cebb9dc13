//! `quarantine list`, `retry` and `discard`.

use mqseal_tests::Site;
use mqseal_tests::postgres::Postgres;
use serde_json::json;

use crate::resealing::waiting;
use crate::{clients, rule};

#[test]
fn a_clear_message_goes_back_sealed_with_its_own_id_and_a_damaged_one_stays_until_it_is_discarded()
{
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let mut broker = site.broker("broker");
    let (who, plugin) = (broker.as_user("app"), std::mem::take(&mut broker.settings.first_plugins));
    broker.start();
    clients.run(&["send", &who, "SEALED.Q", "BODY-#", "n=#", "500"]);
    let before = clients.run(&["Backlogs.describe", &who, "SEALED.Q", "0"]);
    let damaged = hex::encode([&mqseal_envelope::MAGIC[..], &[0; 200]].concat());
    clients.run(&["sendBytes", &who, "SEALED.Q", &damaged, "1"]);
    broker.settings.first_plugins = plugin;
    broker.start();
    clients.send(&who, "SEALED.Q", "last", "");
    assert_eq!(clients.receive(&who, "SEALED.Q", "", 1), ["last"]);

    let run =
        |args: &[&str]| site.run(&[&["quarantine"], args, &["--broker", "activemq"]].concat());
    let listed = site.json(&["quarantine", "list", "--broker", "activemq"]);
    let id = |index: usize| listed[index]["id"].as_str().unwrap();
    assert!(before[0].starts_with(&format!("[{}, ", id(0))) && listed[0]["time"].is_string());
    let facts = |index: usize| {
        json!([listed[index]["destination"], listed[index]["cause"], listed[index]["key"]])
    };
    assert_eq!(
        [facts(0), facts(500)],
        [
            json!(["SEALED.Q", "not-sealed", site.keys("active")[0]]),
            json!(["SEALED.Q", "damaged", null])
        ]
    );

    let unknown = run(&["discard", id(1), "ID:nobody"]);
    assert!(unknown.status == 2 && unknown.stderr.contains("nothing was changed"), "{unknown:?}");
    assert_eq!(run(&["retry", id(0)]).ok(), "Put back 1 message.\n");
    let all = run(&["retry", "--all"]);
    assert!(all.status == 1 && all.stdout.starts_with(&format!("{} stays: ", id(500))), "{all:?}");
    assert_eq!(waiting(&site), [json!(["MQSEAL.QUARANTINE", 1, 0]), json!(["SEALED.Q", 500, 0])]);
    assert_eq!(
        clients.run(&["Backlogs.describe", &who, "SEALED.Q", "500"])[..before.len()],
        before
    );

    assert_eq!(run(&["discard", id(500)]).ok(), "Discarded 1 message.\n");
    assert_eq!(run(&["list"]).ok(), "No message is in quarantine.\n");
    let story = |index| {
        let records = site.records(&[]).into_iter().filter(|it| it["message_id"] == id(index));
        records
            .map(|it| {
                format!(
                    "{} {}",
                    it["action"],
                    it["cause"].as_str().unwrap_or("").split(':').next().unwrap()
                )
            })
            .collect::<Vec<_>>()
    };
    let moved = "\"quarantine\" moved to MQSEAL.QUARANTINE";
    assert_eq!(story(0), [moved, "\"quarantine\" retried", "\"get\" "]);
    assert_eq!(story(500), [moved, "\"quarantine\" discarded"]);
}

#[test]
fn on_jdbc_the_copies_of_one_message_are_each_resealed_and_retried() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let Some(postgres) = Postgres::start() else { return };
    let mut broker = postgres.broker(&site);
    let (who, plugin) = (broker.as_user("app"), std::mem::take(&mut broker.settings.first_plugins));
    let queues = ["A", "B", "C"].map(|name| format!("SEALED.{name}"));
    broker.start();
    clients.send(&who, &queues.join(","), "BODY-", "");
    broker.settings.first_plugins = plugin;
    broker.start();
    clients.send(&who, &queues[0], "last", "");
    assert_eq!(clients.receive(&who, &queues[0], "", 1), ["last"]);
    site.run(&["queue", "reseal", "--broker", "activemq"]).ok();
    site.run(&["quarantine", "retry", "--all", "--broker", "activemq"]).ok();
    broker.start();
    queues
        .iter()
        .for_each(|queue| assert_eq!(clients.receive(&who, queue, "", 1), ["BODY-"], "{queue}"));
}
