//! Which rule covers a name.

use mqseal_policy::Kind::{Queue, Topic};
use mqseal_policy::{Kind, Policy, Wildcards};

use crate::{rule, with_rules};

fn covering<'a>(policy: &'a Policy, kind: Kind, name: &str) -> &'a str {
    policy.find(kind, name).map_or("", |found| &found.rule.name)
}

#[test]
fn patterns_match_as_the_manual_says() {
    let cases: [(Kind, &str, &[&str], &[&str]); 12] = [
        (Queue, "PAY.IN", &["PAY.IN"], &["pay.in", "PAY/IN", "PAY.IN.X", "PAY", ""]),
        (Queue, "PAY.*", &["PAY.", "PAY.A", "PAY.A.B/C"], &["PAY", "PAYX", "XPAY.A"]),
        (Queue, "*.IN*X", &[".INX", "A.B.IN.IN.X"], &["A.IN", "A.INXY"]),
        (Queue, "PAY.**", &["PAY.A.B"], &["PAY"]),
        (Queue, "PAY.>", &["PAY.A.B"], &["PAY"]),
        (Queue, "Zähler.*", &["Zähler.é"], &["Zahler.e"]),
        (Queue, "*", &["A", "SYSTEMS"], &["SYSTEM.DEAD.LETTER.QUEUE", "MQSEAL.QUARANTINE"]),
        (Queue, "SYSTEM.*", &["SYSTEM.X"], &["X"]),
        (Topic, "pay/#", &["pay", "pay/a/b", "pay.a.b"], &["payx", "x/pay"]),
        (Topic, "pay.+.eu", &["pay/a/eu", "pay.a.eu", "pay//eu"], &["pay/a/b/eu", "pay/eu"]),
        (Topic, "#", &["a/b"], &["ActiveMQ.Advisory.Connection"]),
        (Topic, "ActiveMQ.Advisory.>", &["ActiveMQ.Advisory.Connection"], &["ActiveMQ.X"]),
    ];
    for (kind, pattern, inside, outside) in cases {
        let policy = with_rules(&rule("r", &format!("{}s = ['{pattern}']", kind.name()))).unwrap();
        let other = if kind == Queue { Topic } else { Queue };
        for name in inside {
            assert_eq!(covering(&policy, kind, name), "r", "{pattern} {name}");
            assert_eq!(covering(&policy, other, name), "");
        }
        for name in outside {
            assert_eq!(covering(&policy, kind, name), "", "{pattern} {name}");
        }
    }
}

#[test]
fn an_exact_name_wins_and_then_the_longest_prefix_in_any_order() {
    let mut rules = [
        rule("all", "queues = ['*']"),
        rule("pay", "queues = ['PAY.*']\nexcept = ['PAY.PUB*']"),
        rule("eu", "queues = ['PAY.EU*']"),
        rule("one", "queues = ['PAY.EU']"),
    ];
    for _ in 0..rules.len() {
        rules.rotate_left(1);
        let policy = with_rules(&rules.concat()).unwrap();
        let names = ["X", "PAY.US", "PAY.EU.1", "PAY.EU", "PAY.PUBLIC"];
        assert_eq!(names.map(|n| covering(&policy, Queue, n)), ["all", "pay", "eu", "one", "all"]);
    }
}

#[test]
fn a_tie_is_an_error_with_a_name_that_shows_it_until_except_settles_it() {
    let tied = |except| {
        let first = rule("a", &format!("queues = ['PAY.*']\nexcept = [{except}]"));
        with_rules(&(first + &rule("b", "queues = ['PAY.*.EU']")))
    };
    let error = tied("").unwrap_err();
    assert!(error.cause.ends_with(r#"(line 5): both match the queue "PAY..EU""#), "{error}");
    assert_eq!(covering(&tied("'PAY.*.EU'").unwrap(), Queue, "PAY.X.EU"), "b");
}

#[test]
fn a_wildcard_consumer_reaches_the_rules_behind_it() {
    let rules = rule("pay", "topics = ['pay/#']") + &rule("eu", "topics = ['pay/eu/#']");
    let policy = with_rules(&rules).unwrap();
    for (filter, wildcards, rules, whole) in [
        ("#", Wildcards::IbmMq, &["pay", "eu"][..], None),
        ("pay/+/x", Wildcards::IbmMq, &["pay", "eu"], None),
        ("pay/us/#", Wildcards::IbmMq, &["pay"], Some("pay")),
        ("pay.eu.>", Wildcards::ActiveMq, &["eu"], Some("eu")),
        ("pay/u?", Wildcards::IbmMqChar, &["pay"], Some("pay")),
        ("news.*", Wildcards::ActiveMq, &[], None),
    ] {
        let reach = policy.reach(Topic, filter, wildcards);
        assert_eq!(reach.rules.iter().map(|r| &r.name).collect::<Vec<_>>(), rules, "{filter}");
        assert_eq!(reach.whole.as_ref().map(|rule| &*rule.name), whole, "{filter}");
    }
}

#[test]
fn a_dynamic_queue_is_known_by_its_rules_mark() {
    let rules = rule("payments", "queues = ['MODEL']") + &rule("named", "queues = ['OWN.*']");
    let policy = with_rules(&rules).unwrap();
    let name = |asked| policy.rule("payments").unwrap().dynamic_name(asked, *b"\0\x01\x1f ABC\xff");
    // Permanent dynamic queues keep their names, so this may never change.
    assert_eq!(name("AMQ.*").unwrap(), "AMQ.P70RE2P701Z0123Z");
    assert_eq!([name("WHOLE"), name(&format!("{}*", "X".repeat(33)))], [None, None]);
    let cases = [
        ("AMQ.P70RE2P701Z0123Z", "payments"),
        ("P70RE2P701Z0123Z", "payments"),
        ("OWN.P70RE2P701Z0123Z", "named"),
        ("AMQ.P70RE2P701Z0123", ""),
        ("AMQ.5F3A9C0123456789", ""),
        ("ééééééééé.", ""),
    ];
    for (queue, expected) in cases {
        let found = policy.find_with_dynamic(queue);
        assert_eq!(found.map_or("", |found| &found.rule.name), expected, "{queue}");
    }

    let alike = rule("r662053", "queues = ['A']") + &rule("r1197712", "queues = ['B']");
    assert!(with_rules(&alike).unwrap_err().to_string().contains("mark dynamic queues alike"));
}

#[test]
fn a_topics_rule_covers_its_virtual_topic() {
    let rules = [
        rule("pay", "topics = ['pay/#']\nexcept = ['pay/open', 'VirtualTopic.pay.left']"),
        rule("named", "topics = ['VirtualTopic.pay.named', 'VirtualTopic.pay.eu.>']"),
    ];
    let policy = with_rules(&rules.concat()).unwrap();
    let with_rest = with_rules(&(rules.concat() + &rule("rest", "topics = ['#']"))).unwrap();
    for (name, expected) in [
        ("VirtualTopic.pay.in", "pay"),
        ("VirtualTopic.pay.named", "named"),
        ("VirtualTopic.pay.eu.in", "named"),
        ("VirtualTopic.pay.open", ""),
        ("VirtualTopic.pay.left", ""),
        ("VirtualTopic.other", ""),
        ("VirtualTopic/pay/in", ""),
    ] {
        assert_eq!(covering(&policy, Topic, name), expected, "{name}");
        let or_rest = if expected.is_empty() { "rest" } else { expected };
        assert_eq!(covering(&with_rest, Topic, name), or_rest, "{name}");
    }
    for (filter, reached, whole) in [
        ("VirtualTopic.pay.us.>", &["pay"][..], true),
        ("*.pay.us.*", &["pay", "named"], false),
        ("VirtualTopic.>", &["pay", "named"], false),
        ("VirtualTopic.other.>", &[], false),
    ] {
        let reach = policy.reach(Topic, filter, Wildcards::ActiveMq);
        let names: Vec<_> = reach.rules.iter().map(|rule| &rule.name).collect();
        assert_eq!(names, reached, "{filter}");
        assert_eq!(reach.whole.is_some(), whole, "{filter}");
    }
}
