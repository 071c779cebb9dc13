//! What an administrator does over JMX, through a connector on loopback.

use std::collections::BTreeSet;
use std::fs;

use mqseal_tests::activemq::{Broker, Clients};
use mqseal_tests::ibmmq::eventually;
use mqseal_tests::{Site, tool};

use crate::{clients, rule};

const QUARANTINE: &str = "MQSEAL.QUARANTINE";
const CLEAR: &str = "properties.clear = ['n']";

/// A broker, its clients and a JMX console.
struct Console {
    broker: Broker,
    clients: Clients,
    app: String,
    /// The operations that have been called.
    called: BTreeSet<String>,
}

fn queue(name: &str) -> String {
    format!("destinationType=Queue,destinationName={name}")
}

impl Console {
    fn new(site: &Site, clients: Clients) -> Self {
        let mut broker = site.broker("broker");
        let classes = std::env::split_paths(&tool("activemq-clients").unwrap()).next().unwrap();
        for class in ["StoreAccess", "LoopbackJmx"] {
            let file = format!("{class}.class");
            fs::copy(classes.join(&file), broker.dir.join("conf").join(file)).unwrap();
            broker.settings.last_plugins += &format!(
                "<bean xmlns='http://www.springframework.org/schema/beans' class='{class}'/>"
            );
        }
        Self { app: broker.as_user("app"), broker, clients, called: BTreeSet::new() }
    }

    fn start(&mut self) {
        self.broker.start();
        self.clients.run(&["Console.connect", self.broker.dir.join("jmx").to_str().unwrap()]);
    }

    fn ask(&mut self, bean: &str, operation: &str, with: &str) -> Result<Vec<String>, String> {
        self.called.insert(operation.into());
        self.clients.ask(&["Console.call", bean, operation, with])
    }

    /// An operation on a queue, which must succeed.
    #[track_caller]
    fn call(&mut self, name: &str, operation: &str, with: &str) -> Vec<String> {
        self.ask(&queue(name), operation, with).unwrap()
    }

    /// One that must be refused, with this in its cause.
    #[track_caller]
    fn refused(&mut self, name: &str, operation: &str, with: &str, cause: &str) {
        let thrown = self.ask(&queue(name), operation, with).unwrap_err();
        assert!(thrown.contains(cause) && thrown.contains("select by JMSMessageID"), "{thrown}");
    }

    fn ids(&mut self, name: &str) -> Vec<String> {
        let rows = self.call(name, "browse", "");
        rows.iter().map(|row| row.split(' ').next().unwrap().into()).collect()
    }

    fn size(&mut self, name: &str) -> usize {
        self.clients.run(&["Console.get", &queue(name), "QueueSize"])[0].parse().unwrap()
    }

    /// Sends messages whose body and `payId` are secret, and whose `n` counts from 0.
    fn send(&mut self, to: &str, count: usize) {
        let count = count.to_string();
        self.clients.run(&["send", &self.app, to, "SECRET-#", "payId=SECRET-#,n=#", &count]);
    }

    fn receive(&mut self, from: &str, count: usize) -> Vec<String> {
        self.clients.receive(&self.app, from, "", count)
    }
}

/// What the operations gave, and apart from that all the messages that they showed.
#[derive(Default)]
struct Story {
    results: Vec<String>,
    shown: Vec<String>,
}

impl Story {
    fn step(&mut self, console: &mut Console, bean: &str, operation: &str, with: &str) {
        let result = match console.ask(bean, operation, with) {
            Ok(rows) if operation.starts_with("browse") || operation == "getMessage" => {
                self.shown.extend(rows.iter().cloned());
                format!("{} rows", rows.len())
            }
            Ok(_) if operation.starts_with("send") => "sent".into(),
            Ok(values) => values.join(" "),
            Err(thrown) => thrown.split("ID:").next().unwrap().into(),
        };
        self.results.push(format!("{operation}: {result}"));
    }

    fn note(&mut self, what: &str, values: Vec<String>) {
        self.results.push(format!("{what}: {}", values.join(" ")));
    }

    /// Also checks that no operation of the MBean has been left out.
    fn describe(&mut self, console: &mut Console, bean: &str) {
        self.note("attributes", console.clients.run(&["Console.describe", bean]));
        let mut operations = console.clients.run(&["Console.operations", bean]);
        operations.retain(|operation| !console.called.contains(operation));
        assert!(operations.is_empty(), "{bean} also has {operations:?}");
    }

    fn of(console: &mut Console, prefix: &str) -> Self {
        let mut story = Self::default();
        story.on_a_queue(console, prefix);
        story.on_a_topic(console, prefix);
        story
    }

    fn on_a_queue(&mut self, console: &mut Console, prefix: &str) {
        let (from, to) = (format!("{prefix}.Q"), format!("{prefix}.TO"));
        console.send(&from, 14);
        let ids = console.ids(&from);
        assert_eq!(ids.len(), 14);
        let steps = format!(
            "browse;browse n < 2;browse n <;browseAsTable;browseAsTable n = 3;browseMessages;\
             getMessage {0};removeMessage {0};removeMessage {0};getMessage {0};retryMessage {0};\
             removeMatchingMessages n = 1;removeMatchingMessages n < 4|1;removeMatchingMessages n IS NULL;\
             removeMatchingMessages JMSPriority = 9;removeMatchingMessages n <;\
             copyMessageTo {1}|{to};copyMatchingMessagesTo n = 4|{to};copyMatchingMessagesTo n > 4|{to}|1;\
             moveMessageTo {2}|{to};moveMatchingMessagesTo n = 7|{to};moveMatchingMessagesTo n > 7|{to}|2;\
             moveMatchingMessagesTo |{from};retryMessage {1};retryMessages;\
             cursorSize;doesCursorHaveMessagesBuffered;doesCursorHaveSpace;pause;resume;\
             removeMessageGroup g;removeAllMessageGroups;browse;purge;browse;\
             sendTextMessage SECRET-a|app|app;sendTextMessage SECRET-p|SECRET-b|app|app;\
             sendTextMessageWithProperties body=SECRET-c,username=app,password=app;\
             sendTextMessage SECRET-d;browse;resetStatistics",
            ids[0], ids[3], ids[6]
        );
        for step in steps.split(';') {
            let (operation, with) = step.split_once(' ').unwrap_or((step, ""));
            self.step(console, &queue(&from), operation, with);
        }
        self.describe(console, &queue(&from));
        self.note("sent", console.receive(&from, 3));
        self.step(console, &queue(&to), "retryMessage", &ids[6]);
        self.note("retried", console.receive(&from, 1));
        self.note("moved", console.receive(&to, 6));

        console.clients.run(&["open", "consumer", &console.app, &to, "n = 1", ""]);
        let consumer = format!("{},endpoint=Consumer", queue(&to));
        self.step(console, &consumer, "isMatchingQueue", &to);
        self.step(console, &consumer, "isMatchingTopic", &to);
        self.note("selector", console.clients.run(&["Console.get", &consumer, "Selector"]));
        self.describe(console, &consumer);
        console.clients.run(&["close", "consumer"]);
    }

    fn on_a_topic(&mut self, console: &mut Console, prefix: &str) {
        let name = format!("topic://{prefix}.T");
        let topic = format!("destinationType=Topic,destinationName={prefix}.T");
        let durable = format!("{topic},endpoint=Consumer");
        console.clients.run(&["open", "durable", &console.app, &name, "", prefix]);
        self.step(console, &durable, "removeMessage", "ID:none:1:1:1");
        self.step(console, &durable, "destroy", "");
        console.clients.run(&["close", "durable"]);
        eventually(|| {
            console.clients.ask(&["Console.get", &durable, "Active"]) == Ok(vec!["false".into()])
        });
        console.send(&name, 3);
        self.step(console, &topic, "sendTextMessage", "SECRET-a|app|app");
        self.step(console, &topic, "browse", "JMSPriority = 4 AND n = 1");
        self.step(console, &topic, "browseMessages", "");
        for bean in [&topic, &durable] {
            self.step(console, bean, "browse", "");
            self.step(console, bean, "browseAsTable", "");
        }
        let first = console.ask(&topic, "browse", "n = 0").unwrap().remove(0);
        self.step(console, &durable, "removeMessage", first.split(' ').next().unwrap());
        for operation in ["browse", "cursorSize", "doesCursorHaveSpace"] {
            self.step(console, &durable, operation, "");
        }
        self.describe(console, &topic);
        self.describe(console, &durable);
        self.step(console, &durable, "destroy", "");
        self.step(console, &topic, "browse", "");
    }
}

/// The trail's records from JMX, each as its action, outcome, destination and cause.
fn records(site: &Site, destination: &str) -> Vec<String> {
    let mut all = site.records(&["--destination", destination]);
    all.retain(|record| record["origin"] == "JMX");
    assert!(all.iter().all(|record| record["user"] == "operator"), "{all:?}");
    let text = |record: &serde_json::Value| {
        ["action", "outcome", "cause"].map(|field| record[field].as_str().unwrap()).join(" ")
    };
    all.iter().map(text).collect()
}

fn count(records: &[String], start: &str) -> usize {
    records.iter().filter(|record| record.starts_with(start)).count()
}

#[test]
fn every_operation_gives_what_it_does_without_the_plugin_or_is_refused() {
    let (clients, site) = (clients!(), Site::new(&rule(CLEAR)));
    let mut console = Console::new(&site, clients);
    let bean = std::mem::take(&mut console.broker.settings.first_plugins);
    console.start();
    let oracle = Story::of(&mut console, "BARE");
    console.broker.settings.first_plugins = bean;
    console.start();
    let [open, sealed] = ["OPEN", "SEALED"].map(|prefix| Story::of(&mut console, prefix));
    for (story, prefix) in [(&open, "OPEN"), (&sealed, "SEALED")] {
        assert_eq!(story.results.len(), oracle.results.len());
        for (got, wanted) in story.results.iter().zip(&oracle.results) {
            assert_eq!(*got, wanted.replace("BARE", prefix));
        }
    }
    assert!(open.shown.iter().any(|row| row.contains("SECRET")));
    assert!(sealed.shown.iter().all(|row| !row.contains("SECRET") && !row.contains("mqseal.")));

    let from = records(&site, "SEALED.Q");
    let causes = [
        "get ok removed",
        "browse ok copied to queue://SEALED.TO",
        "get ok moved to queue://SEALED.TO",
        "get ok purged",
        "put ok moved from queue://SEALED.TO",
    ];
    assert_eq!((causes.map(|it| count(&from, it)), from.len()), ([3, 3, 4, 7, 1], 18), "{from:?}");
    assert_eq!(count(&records(&site, "SEALED.TO"), "put ok"), 7);
    assert_eq!(
        records(&site, "SEALED.T"),
        ["removed through", "deleted with"]
            .map(|how| format!("get ok {how} the subscription SEALED of SEALED"))
    );
    let all = site.records(&["--destination", "SEALED.Q"]);
    let removed = all.iter().find(|record| record["cause"] == "removed").unwrap();
    assert!(removed["message"].is_string() && removed["message"] == all[0]["message"]);
    assert!(site.records(&[]).iter().all(|it| !it["destination"].to_string().contains("OPEN")));

    selectors_never_meet_sealed_values(&mut console, &site);
    envelopes_are_covered_wherever_they_are(&mut console, &site);
    plaintext_from_before_the_rule_is_not_shown(&mut console, &site);
    deletions_are_recorded(&mut console, &site);
    a_consumers_selector_changes_only_where_it_can_be_judged(&mut console);
    a_property_that_was_listed_later_is_not_taken_for_missing(&mut console, &site);
    console.broker.stop();
    site.run(&["audit", "verify"]).ok();
}

fn selectors_never_meet_sealed_values(console: &mut Console, site: &Site) {
    console.send("SEALED.S,OPEN.S", 3);
    let selectors = [
        ("payId IS NULL", "payId, which rule \"sealed\" seals"),
        ("payId = 'SECRET-1'", "payId, which rule \"sealed\" seals"),
        ("absent IS NULL", "absent, which rule \"sealed\" seals"),
        ("n = 0 OR payId IS NULL", "payId"),
        ("JMSCorrelationID IS NULL", "JMSCorrelationID"),
        ("JMSType IS NULL", "JMSType"),
    ];
    for (selector, cause) in selectors {
        for operation in ["browse", "browseAsTable", "removeMatchingMessages"] {
            console.refused("SEALED.S", operation, selector, cause);
        }
        for operation in ["copyMatchingMessagesTo", "moveMatchingMessagesTo"] {
            console.refused("SEALED.S", operation, &format!("{selector}|OPEN.S"), cause);
        }
    }
    console.refused("SEALED.S", "removeMatchingMessages", "NOT XPATH '/a'", "the body");
    assert_eq!(console.call("SEALED.S", "removeMatchingMessages", "n = 'XPATH'"), ["0"]);
    assert_eq!(console.call("OPEN.S", "removeMatchingMessages", "payId IS NULL"), ["0"]);
    assert_eq!(console.call("OPEN.S", "removeMatchingMessages", "payId = 'SECRET-1'"), ["1"]);
    assert_eq!([console.size("SEALED.S"), console.size("OPEN.S")], [3, 2]);
    let refusals = records(site, "SEALED.S");
    assert_eq!(refusals.len(), 31);
    assert!(refusals.iter().all(|it| it.contains(" refused ") && !it.contains("SECRET")));
}

fn envelopes_are_covered_wherever_they_are(console: &mut Console, site: &Site) {
    console.send("OPEN.MIXED", 2);
    // More than a page.
    console.send("SEALED.MANY", 450);
    assert_eq!(console.call("SEALED.MANY", "moveMatchingMessagesTo", "|OPEN.MIXED"), ["450"]);
    console.refused("OPEN.MIXED", "removeMatchingMessages", "payId IS NULL", "payId");
    console.refused("OPEN.MIXED", "removeMatchingMessages", "payId = 'SECRET-0'", "after 1 that");
    assert_eq!(console.size("OPEN.MIXED"), 451);
    console.call("OPEN.MIXED", "purge", "");
    assert_eq!(count(&records(site, "OPEN.MIXED"), "get ok purged"), 450);
    assert_eq!(console.size("OPEN.MIXED"), 0);
}

fn plaintext_from_before_the_rule_is_not_shown(console: &mut Console, site: &Site) {
    console.send("PLANT.SEALED.OLD", 2);
    let id = console.ids("SEALED.OLD").remove(0);
    let calls =
        [("browse", "n = 1"), ("browseAsTable", ""), ("browseMessages", ""), ("getMessage", &id)];
    let rows = calls.map(|(operation, with)| console.call("SEALED.OLD", operation, with)).concat();
    assert!(rows.len() == 6 && !rows.concat().contains("SECRET"), "{rows:?}");
    console.refused("SEALED.OLD", "browse", "payId = 'SECRET-0'", "payId");
    assert_eq!(console.call("SEALED.OLD", "moveMessageTo", &format!("{id}|OPEN.OLD")), ["true"]);
    assert!(!console.call("OPEN.OLD", "browse", "")[0].contains("SECRET"));
    assert_eq!(count(&records(site, "SEALED.OLD"), "get ok moved to queue://OPEN.OLD"), 1);
}

fn deletions_are_recorded(console: &mut Console, site: &Site) {
    console.clients.run(&["open", "gone", &console.app, "topic://SEALED.G", "", "gone"]);
    console.clients.run(&["close", "gone"]);
    console.send("topic://SEALED.G", 2);
    let deletions = [
        ("removeQueue", "SEALED.S", Some(3)),
        ("removeQueue", "OPEN.S", None),
        ("removeQueue", "OPEN.OLD", Some(1)),
        ("removeTopic", "SEALED.G", Some(2)),
    ];
    for (operation, name, count) in deletions {
        console.ask("type=Broker", operation, name).unwrap();
        let last = site.records(&["--destination", name]).pop().unwrap_or_default();
        assert_eq!(last["count"].as_u64(), count, "{name}: {last}");
    }
}

fn a_consumers_selector_changes_only_where_it_can_be_judged(console: &mut Console) {
    let change = |console: &mut Console, name: &str| {
        console.clients.run(&["open", name, &console.app, name, "n = 0", ""]);
        let consumer = format!("{},endpoint=Consumer", queue(name));
        console.clients.ask(&["Console.set", &consumer, "Selector", "payId IS NULL OR n = 1"])
    };
    assert!(change(console, "SEALED.C").unwrap_err().contains("have it subscribe again"));
    change(console, "OPEN.C").unwrap();
    console.send("SEALED.C", 3);
    assert_eq!(console.call("SEALED.C", "moveMatchingMessagesTo", "n = 2|OPEN.C"), ["1"]);
    console.send("OPEN.C", 2);
    assert_eq!(console.clients.next("SEALED.C", 1), ["SECRET-0"]);
    assert_eq!(console.clients.next("OPEN.C", 1), ["SECRET-1"]);
}

fn a_property_that_was_listed_later_is_not_taken_for_missing(console: &mut Console, site: &Site) {
    console.send("SEALED.L", 1);
    site.set_rules(&rule("properties.clear = ['n', 'payId']"));
    eventually(|| {
        let thrown = console.ask(&queue("SEALED.L"), "removeMatchingMessages", "payId IS NULL");
        thrown.unwrap_err().contains("before properties.clear listed it")
    });
    assert_eq!(console.size("SEALED.L"), 1);
}

#[test]
fn a_quarantined_message_comes_back_with_its_own_id() {
    let (clients, site) = (clients!(), Site::new(&rule(CLEAR)));
    let mut console = Console::new(&site, clients);
    console.broker.settings.java.push("-Dorg.apache.activemq.audit=true".into());
    // Operations then run on another thread than their caller's.
    console.broker.settings.attributes = "mbeanInvocationTimeout='60000'".into();
    console.start();
    let (app, mover) = (console.app.clone(), console.broker.as_user("mover"));
    console.send("PLANT.SEALED.Q", 5);
    let sent = console.ids("SEALED.Q");
    console.clients.send(&app, "SEALED.Q", "good", "");
    assert_eq!(console.receive("SEALED.Q", 1), ["good"]);
    let held = console.ids(QUARANTINE);
    assert_eq!(console.call(QUARANTINE, "browse", "mqsealCode = 'not-sealed'").len(), 5);

    let by_id = format!("mqsealId = '{}'|SEALED.Q", sent[1]);
    assert_eq!(console.call(QUARANTINE, "retryMessage", &held[0]), ["true"]);
    assert_eq!(console.call(QUARANTINE, "moveMatchingMessagesTo", &by_id), ["1"]);
    assert_eq!(
        console.call(QUARANTINE, "copyMessageTo", &format!("{}|SEALED.Q", held[2])),
        ["true"]
    );
    let envelope = console.clients.run(&["browse", &mover, "SEALED.Q", ""]).remove(0);
    let planted = format!("PLANT.{QUARANTINE}");
    console.clients.run(&["Console.sendAsVersion1", &app, &planted, &envelope, "SEALED.Q"]);
    let old = console.ids(QUARANTINE).pop().unwrap();
    assert_eq!(console.call(QUARANTINE, "retryMessages", ""), ["4"]);
    // The queue has the copy, and would take its original for a duplicate.
    let wanted =
        [&sent[0], &sent[1], &sent[2], &held[2], &sent[3], &sent[4], &old].map(String::as_str);
    assert_eq!(console.clients.run(&["property", &app, "SEALED.Q", "JMSMessageID"]), wanted);
    assert_eq!(count(&records(&site, QUARANTINE), "get ok moved to queue://SEALED.Q"), 6);
    assert!(console.broker.log().contains("QueueView.retryMessages"), "the broker's own audit log");

    console.start();
    assert_eq!(console.clients.run(&["property", &app, "SEALED.Q", "JMSMessageID"]), wanted);
    assert_eq!(
        console.receive("SEALED.Q", 7),
        [0, 1, 2, 2, 3, 4, 0].map(|n| format!("SECRET-{n}"))
    );

    a_message_that_is_still_damaged_is_retried_once(&mut console, envelope);
    a_publication_is_published_again(&mut console);
    more_than_a_page_is_retried(&mut console);
    nothing_is_done_that_cannot_be_recorded(&mut console, &site);
}

fn more_than_a_page_is_retried(console: &mut Console) {
    console.send("PLANT.SEALED.R", 450);
    let first = console.ids("SEALED.R").remove(0);
    console.clients.send(&console.app, "SEALED.R", "good", "");
    assert_eq!(console.receive("SEALED.R", 1), ["good"]);
    assert_eq!(console.call(QUARANTINE, "retryMessages", ""), ["450"]);
    assert_eq!(console.ids("SEALED.R")[0], first);
    assert_eq!(console.receive("SEALED.R", 450).len(), 450);
}

fn nothing_is_done_that_cannot_be_recorded(console: &mut Console, site: &Site) {
    console.send("SEALED.N,OPEN.N", 2);
    console.broker.stop();
    fs::rename(site.dir().join("audit"), site.dir().join("earlier")).unwrap();
    fs::write(site.dir().join("audit"), "").unwrap();
    console.start();
    let calls = [
        ("purge", ""),
        ("removeMatchingMessages", "n = 0"),
        ("moveMatchingMessagesTo", "|OPEN.N"),
        ("copyMatchingMessagesTo", "|OPEN.N"),
    ];
    for (operation, with) in calls {
        assert!(console.ask(&queue("SEALED.N"), operation, with).unwrap_err().contains("mqseal"));
    }
    assert!(console.ask("type=Broker", "removeQueue", "SEALED.N").is_err());
    assert_eq!([console.size("SEALED.N"), console.size("OPEN.N")], [2, 2]);
    console.call("OPEN.N", "purge", "");
    assert_eq!(console.size("OPEN.N"), 0);
}

fn a_message_that_is_still_damaged_is_retried_once(console: &mut Console, mut envelope: String) {
    envelope.truncate(envelope.len() - 2);
    console.clients.run(&["open", "waiting", &console.app, "SEALED.D", "", ""]);
    console.clients.run(&["sendBytes", &console.app, "PLANT.SEALED.D", &envelope, "3"]);
    let settle = |console: &mut Console| {
        eventually(|| console.size("SEALED.D") == 0 && console.size(QUARANTINE) == 3);
        console.clients.run(&["property", &console.broker.as_user("mover"), QUARANTINE, "mqsealId"])
    };
    let ids = settle(console);
    assert_eq!(console.call(QUARANTINE, "retryMessages", ""), ["3"]);
    assert_eq!(settle(console), ids);
    console.refused(QUARANTINE, "removeMatchingMessages", "payId IS NULL", "payId");
    assert_eq!(console.call(QUARANTINE, "removeMatchingMessages", "mqsealCode = 'damaged'"), ["3"]);
}

fn a_publication_is_published_again(console: &mut Console) {
    console.clients.run(&["open", "durable", &console.app, "topic://SEALED.T", "", "d"]);
    console.send("PLANT.topic://SEALED.T", 1);
    eventually(|| console.size(QUARANTINE) == 1);
    assert_eq!(console.call(QUARANTINE, "retryMessages", ""), ["1"]);
    assert_eq!(console.clients.next("durable", 1), ["SECRET-0"]);
}
