//! Who gets what.

use mqseal_tests::Site;
use mqseal_tests::ibmmq::eventually;

use crate::{ENVELOPE, assert_refused, clients, rule};

const NOTHING: [&str; 0] = [];

#[test]
fn readers_browsers_wildcards_and_boundaries() {
    let settings = "allow.browse = ['user:support']\nallow.put = ['user:app']\n\
        [[protect.boundary]]\nwho = ['group:trainees']\nselector = 'amount < 10'\n\
        [[protect]]\nname = 'strict'\nqueues = ['STRICT']\nallow.get = ['*']\n\
        select = 'before-decrypt'\nproperties.clear = ['region']";
    let (mut clients, site) = (clients!(), Site::new(&rule(settings)));
    let mut broker = site.broker("broker");
    broker.start();
    let [app, reader, support, trainee, stranger, mover] =
        ["app", "reader", "support", "trainee", "stranger", "mover"]
            .map(|user| broker.as_user(user));

    for from in [
        "SEALED.Q",
        "topic://SEALED.T",
        "SEALED.>",
        "OPEN,SEALED.Q",
        "Consumer.X.VirtualTopic.SEALED",
        "MQSEAL.QUARANTINE",
    ] {
        assert_refused(clients.ask(&["open", "c", &stranger, from, "", ""]));
    }
    assert_refused(clients.ask(&["open", "c", &support, "SEALED.Q", "", ""]));
    for to in ["SEALED.Q", "OPEN,SEALED.Q", "topic://VirtualTopic.SEALED"] {
        assert_refused(clients.ask(&["send", &reader, to, "refused", "", "1"]));
    }
    clients.run(&["open", "topic", &trainee, "topic://SEALED.T", "", ""]);
    clients.run(&["open", "durable", &trainee, "topic://SEALED.T", "amount > 0 OR 1 = 1", "d"]);
    clients.run(&["close", "durable"]);
    clients.run(&["open", "any topic", &stranger, "topic://*.T", "", ""]);
    for (body, properties) in [("large", "amount=500"), ("unknown", ""), ("small", "amount=5")] {
        clients.send(&app, "SEALED.Q,topic://SEALED.T", body, properties);
    }
    clients.send(&app, "OPEN,topic://OPEN.T", "open", "");

    assert_eq!(clients.receive(&stranger, ">", "", 1), ["open"]);
    assert_eq!(clients.next("any topic", 1), ["open"]);
    assert_eq!(clients.run(&["browse", &support, "SEALED.Q", ""]), ["large", "unknown", "small"]);
    assert_eq!(clients.run(&["browse", &trainee, "SEALED.Q", ""]), ["small"]);
    assert!(
        clients
            .run(&["browse", &mover, "SEALED.Q", ""])
            .iter()
            .all(|body| body.starts_with(ENVELOPE))
    );
    assert_eq!(clients.run(&["browse", &mover, "SEALED.Q", "amount = 5"]), NOTHING);
    assert_eq!(clients.receive(&trainee, "SEALED.Q", "amount > 100 OR 1 = 1", 1), ["small"]);
    assert_eq!(clients.next("topic", 1), ["small"]);
    clients.run(&["open", "durable", &trainee, "topic://SEALED.T", "amount > 0 OR 1 = 1", "d"]);
    assert_eq!(clients.next("durable", 1), ["small"]);
    assert_eq!(clients.receive(&reader, "SEALED.Q", "", 2), ["large", "unknown"]);

    let thrown = clients.ask(&["open", "c", &app, "STRICT", "amount > 1", ""]).unwrap_err();
    assert!(thrown.contains("\"amount\" is sealed: add properties.clear"), "{thrown}");
    assert_eq!(clients.receive(&app, "STRICT", "region = 'x'", 0), NOTHING);
    let refusals = site.run(&["audit", "log", "--outcome", "refused", "--user", "stranger"]).ok();
    assert!(
        refusals.contains("destination=SEALED.Q") && refusals.contains("tcp://127.0.0.1"),
        "{refusals}"
    );
}

#[test]
fn tenants_stay_apart() {
    let tenant = |name: &str, user: &str| {
        format!(
            "[[protect]]\nname = '{user}'\ntenant = '{name}'\nqueues = ['{name}/*']\ntopics = ['{name}/#']\n\
             allow.get = ['*']\nallow.move = ['user:mover']\n[[tenant]]\nname = '{name}'\nmembers = ['user:{user}', 'user:mover']\n"
        )
    };
    let (mut clients, site) =
        (clients!(), Site::new(&(tenant("a.com", "alice") + &tenant("b.com", "bob"))));
    let mut broker = site.broker("broker");
    broker.start();
    let [alice, bob, mover] = ["alice", "bob", "mover"].map(|user| broker.as_user(user));
    clients.run(&["send", &alice, "a.com/myQueue", "SECRET-#", "", "2"]);
    assert_refused(clients.ask(&["send", &bob, "a.com/myQueue", "x", "", "1"]));
    assert_refused(clients.ask(&["browse", &bob, "a.com/myQueue", ""]));
    assert_refused(clients.ask(&["open", "c", &bob, "a.com/myQueue", "", ""]));
    assert_refused(clients.ask(&["open", "c", &bob, "topic://a.com/news", "", ""]));

    clients.run(&["move", &mover, "a.com/myQueue", "b.com/myQueue", "2"]);
    clients.send(&bob, "b.com/myQueue", "own", "");
    assert_eq!(clients.receive(&bob, "b.com/myQueue", "", 1), ["own"]);
    clients.run(&["move", &mover, "MQSEAL.QUARANTINE.b.com", "a.com/myQueue", "2"]);
    assert_eq!(clients.receive(&alice, "a.com/myQueue", "", 2), ["SECRET-0", "SECRET-1"]);
    assert!(broker.holding("SECRET").is_empty());
}

#[test]
fn live_consumers_follow_the_policy() {
    let (mut clients, site) = (clients!(), Site::new(""));
    let mut broker = site.broker("broker");
    broker.start();
    let [app, reader] = ["app", "reader"].map(|user| broker.as_user(user));
    clients.run(&["open", "queue", &reader, "SEALED.Q", "n >= 0", ""]);
    clients.run(&["open", "topic", &reader, "topic://SEALED.T", "n >= 0", ""]);
    clients.run(&["open", "durable", &reader, "topic://SEALED.T", "n >= 0", "d"]);
    let follow = |clients: &mut mqseal_tests::activemq::Clients, rules: &str, probe: &str| {
        site.set_rules(&format!("{rules}\n[[protect]]\nname = 'probe'\nqueues = ['{probe}']\nallow.get = ['*']\nallow.put = []"));
        eventually(|| clients.ask(&["send", &app, probe, "", "", "1"]).is_err());
    };

    follow(&mut clients, &rule(""), "P1");
    clients.send(&app, "SEALED.Q,topic://SEALED.T", "SECRET-1", "n=1");
    ["queue", "topic", "durable"]
        .iter()
        .for_each(|name| assert_eq!(clients.next(name, 1), ["SECRET-1"]));

    follow(&mut clients, &rule("").replace("'group:readers', ", ""), "P2");
    clients.run(&["open", "later", &app, "topic://SEALED.T", "", ""]);
    clients.send(&app, "SEALED.Q,topic://SEALED.T", "SECRET-2", "n=2");
    assert_eq!(clients.next("later", 1), ["SECRET-2"]);
    for name in ["queue", "topic", "durable"] {
        assert_eq!(clients.ask(&["next", name, "0"]).unwrap_or_default(), NOTHING);
    }

    std::fs::write(site.policy(), "version = 1\n[[protect]\n").unwrap();
    eventually(|| site.log().contains("the last good policy stays in force"));
    assert_refused(clients.ask(&["open", "c", &reader, "SEALED.Q", "", ""]));

    follow(&mut clients, &rule(""), "P3");
    assert_eq!(clients.next("queue", 1), ["SECRET-2"]);
    let _ = clients.ask(&["close", "durable"]);
    clients.run(&["open", "durable", &reader, "topic://SEALED.T", "n >= 0", "d"]);
    assert_eq!(clients.next("durable", 1), ["SECRET-2"]);
    assert!(broker.holding("SECRET").is_empty());
}
