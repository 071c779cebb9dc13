//! A user who is allowed nothing chooses the names, ids and headers that the broker lets them.

use mqseal_tests::Site;
use mqseal_tests::activemq::Broker;

use crate::{ENVELOPE, assert_refused, clients, rule};

const OWN_RULE: &str = "[[protect]]\nname = 'own'\nqueues = ['OWN']\nallow.get = ['*']";

fn start(site: &Site) -> Broker {
    let mut broker = site.broker("broker");
    broker.settings.elements = "
        <destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
          <virtualTopic name='VirtualTopic.>'/>
          <compositeQueue name='VIA.TOPIC'><forwardTo><topic physicalName='VirtualTopic.SEALED'/></forwardTo></compositeQueue>
          <compositeQueue name='SEALED.VIA'><forwardTo><topic physicalName='VirtualTopic.NEW'/></forwardTo></compositeQueue>
          <compositeTopic name='SEALED.FAN'><forwardTo><topic physicalName='ALL'/></forwardTo></compositeTopic>
          <compositeQueue name='SORTED'><forwardTo>
            <queue physicalName='EVERY'/><filteredDestination selector='pay = 1' topic='VirtualTopic.SEALED'/>
          </forwardTo></compositeQueue>
        </virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>"
        .into();
    broker.start();
    broker
}

#[test]
fn an_envelope_neither_opens_nor_answers_a_selector_for_whoever_has_come_by_it() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let broker = start(&site);
    let [app, stranger, mover] = ["app", "stranger", "mover"].map(|user| broker.as_user(user));
    clients.send(&app, "SEALED.Q", "SECRET", "amount=5");
    let envelope = clients.run(&["browse", &mover, "SEALED.Q", ""]).remove(0);
    assert_eq!(clients.run(&["echo", &stranger, &envelope, ""]), [&*envelope, "last"]);
    // Once a sealed request names the queue, a real reply opens and the envelope is set aside.
    assert_eq!(clients.run(&["echo", &stranger, &envelope, "SEALED.ASK"]), ["last"]);
    assert_eq!(clients.run(&["browse", &mover, "MQSEAL.QUARANTINE", ""]), [&*envelope]);

    for to in ["topic://ActiveMQ.Advisory.DLQ", "topic://OPEN"] {
        assert_refused(clients.ask(&["borrowConsumerId", &stranger, &app, "SEALED.OTHER", to]));
    }

    // What arrives does not depend on what is sealed: a mover gets all, and another sees a carrier.
    for (who, topic, each) in [(&stranger, "topic://OPEN", 0), (&mover, "topic://SEALED.T", 1)] {
        let guesses = [("right", "amount = 5"), ("wrong", "amount = 6"), ("all", "amount IS NULL")];
        for (name, selector) in guesses {
            clients.run(&["open", name, who, topic, selector, name]);
        }
        clients.run(&["sendBytes", who, topic, &envelope, "1"]);
        assert_eq!(clients.next("all", 1), [&*envelope], "{topic}");
        assert_eq!(["right", "wrong"].map(|name| clients.next(name, each).len()), [each; 2]);
        guesses.iter().for_each(|(name, _)| _ = clients.run(&["close", name]));
    }
}

#[test]
fn a_reply_stays_sealed_and_its_requesters() {
    let (mut clients, site) = (clients!(), Site::new(&rule(OWN_RULE)));
    let broker = start(&site);
    let [app, stranger, reader] = ["app", "stranger", "reader"].map(|user| broker.as_user(user));
    for (who, how) in
        [(&stranger, "OPEN"), (&stranger, "OWN"), (&stranger, "remake"), (&reader, "OWN")]
    {
        assert_eq!(
            clients.run(&["meddle", who, &app, "SEALED.ASK", how]),
            ["SECRET reply"],
            "{how}"
        );
    }
    let puts = site.records(&["--action", "put"]);
    let replies = puts.iter().filter(|put| put["destination"].as_str().unwrap().starts_with("ID:"));
    assert_eq!(replies.map(|put| &put["rule"]).collect::<Vec<_>>(), ["sealed"; 4]);
}

#[test]
fn no_way_round_leads_to_a_covered_destination() {
    let (mut clients, site) = (clients!(), Site::new(&rule("allow.put = ['user:app']")));
    let broker = start(&site);
    let [app, stranger] = ["app", "stranger"].map(|user| broker.as_user(user));
    clients.run(&["open", "c", &app, "Consumer.X.VirtualTopic.SEALED", "", ""]);
    for to in ["*.Q", ">", "topic://VirtualTopic.>", "VIA.*", "VIA.TOPIC"] {
        assert_refused(clients.ask(&["send", &stranger, to, "forged", "", "1"]));
    }
    for reply_to in ["SEALED.Q", "OPEN,SEALED.Q", "*.Q", "VIA.TOPIC"] {
        assert_refused(clients.ask(&["browseSchedule", &stranger, reply_to]));
    }
    clients.run(&["browseSchedule", &stranger, "OPEN"]);
    clients.send(&stranger, "OPEN.*", "CONTROL", "");
    clients.send(&app, "VIA.TOPIC", "SECRET", "");
    assert_eq!(clients.next("c", 1), ["SECRET"]);
    assert!(broker.holding("SECRET").is_empty() && !broker.holding("CONTROL").is_empty());

    // A claim to have been forwarded does not bring other traffic under a rule.
    clients.run(&["open", "durable", &stranger, "topic://OPEN", "", "d"]);
    clients.run(&["sendAsForwarded", &stranger, "topic://OPEN", ENVELOPE, "SEALED.Q"]);
    assert_eq!(clients.next("durable", 1), [ENVELOPE]);
}

#[test]
fn other_traffic_flows_beside_what_a_rule_covers() {
    let (mut clients, site) = (clients!(), Site::new(&rule("allow.put = ['user:app']")));
    let broker = start(&site);
    let [app, stranger] = ["app", "stranger"].map(|user| broker.as_user(user));
    clients.run(&["open", "durable", &stranger, "topic://ALL", "n = 1", "d"]);
    clients.send(&app, "topic://SEALED.FAN", "SECRET", "n=1");
    clients.send(&stranger, "topic://ALL", "news", "n=1");
    assert_eq!(clients.next("durable", 1), ["news"]);

    assert_refused(clients.ask(&["send", &stranger, "SORTED", "forged", "pay=1", "1"]));
    clients.send(&stranger, "SORTED", "CONTROL", "pay=0");
    assert_eq!(clients.receive(&stranger, "EVERY", "", 1), ["CONTROL"]);

    // As a bridge sends to the queue that a virtual topic makes for a wildcard consumer.
    clients.run(&["open", "wild", &app, "SEALED.W.>", "", ""]);
    assert_refused(clients.ask(&["send", &stranger, "SEALED.W.>", "forged", "", "1"]));
    clients.send(&app, "SEALED.W.>", "SECRET", "");
    assert_eq!(clients.next("wild", 1), ["SECRET"]);
    assert!(broker.holding("SECRET").is_empty() && !broker.holding("CONTROL").is_empty());
}

#[test]
fn a_hop_whose_rule_does_not_seal_yet_does_not_undo_the_senders() {
    let new =
        "[[protect]]\nname = 'new'\ntopics = ['VirtualTopic.NEW']\nallow.get = ['*']\nseal = false";
    let (mut clients, site) = (clients!(), Site::new(&rule(new)));
    let broker = start(&site);
    let app = broker.as_user("app");
    clients.run(&["open", "c", &app, "Consumer.X.VirtualTopic.NEW", "", ""]);
    clients.send(&app, "SEALED.VIA", "SECRET", "");
    clients.send(&app, "topic://VirtualTopic.NEW", "CONTROL", "");
    assert_eq!(clients.next("c", 2), ["SECRET", "CONTROL"]);
    assert!(broker.holding("SECRET").is_empty() && !broker.holding("CONTROL").is_empty());
}
