//! Deep queues and large policies.

use std::fmt::Write;

use mqseal_benches::{Loop, sandbox, site};
use mqseal_mqformat::MqProperty;
use mqseal_mqi::Target;
use mqseal_property::Value;
use mqseal_sandbox::{Login, Stanza};
use mqseal_tests::ibmmq::{drain, open, text_md};

use crate::{count, median, ratio, time};

pub fn run() {
    let site = site(true, "properties.searchable = ['account']");
    let equality =
        |_| [None, Some(site.stanza())].map(|exit| draining(exit, 100_000, "account = 'A-7'", 100));
    let rounds: Vec<_> = (0..5).map(equality).collect();
    let beside = format!("{:.0} ms unprotected", median(rounds.iter().map(|it| it[0])) * 1e3);
    ratio(
        "A searchable equality on a queue 100,000 deep, over unprotected",
        rounds.iter().map(|it| it[1] / it[0]),
        "at most 1.5",
        &beside,
    );

    let range = |_| {
        [10_000, 100_000]
            .map(|depth| draining(Some(site.stanza()), depth, "amount >= 500", depth / 2))
    };
    let rounds: Vec<_> = (0..5).map(range).collect();
    let beside = format!("{:.1} s for 100,000", median(rounds.iter().map(|it| it[1])));
    ratio(
        "Draining by a range selector, 100,000 deep over 10,000",
        rounds.iter().map(|it| it[1] / it[0]),
        "about 10",
        &beside,
    );
    tenants();
}

/// The seconds from opening a full queue to having every match.
fn draining(exit: Option<Stanza>, depth: usize, selector: &str, matches: usize) -> f64 {
    let client = sandbox(exit, "PAY.Q").connect(&Login::client("app")).expect("the exit loads");
    for number in (0..depth).map(|number| (number % 1000) as i32) {
        let account = MqProperty::new("account", Value::Text(format!("A-{number}")));
        let properties = [account, MqProperty::new("amount", Value::I32(number))];
        // In an RFH2, as JMS sends them.
        let (mut md, payload) = (text_md(), [b'x'; 100]);
        let merged = mqseal_mqformat::properties::merge(
            mqseal_mqformat::Shape::of(&md),
            &payload,
            &properties,
        )
        .expect("good names");
        merged.shape.apply(&mut md);
        client
            .send(Target::queue("PAY.Q"), md, &[], &merged.join(&payload))
            .expect("the put works");
    }
    time(1, || {
        assert_eq!(
            drain(&client, open(&client, "PAY.Q", selector).expect("the queue opens")).len(),
            matches
        )
    })
}

fn tenants() {
    let mut rules = String::new();
    for tenant in 0..1000 {
        let _ = writeln!(rules, "[[tenant]]\nname = 't{tenant}'\nmembers = ['user:*@t{tenant}']");
        for rule in 0..10 {
            let _ = writeln!(
                rules,
                "[[protect]]\nname = 't{tenant}-{rule}'\ntenant = 't{tenant}'\nqueues = ['t{tenant}/q{rule}.*']\nallow.get = ['*']"
            );
        }
    }
    let (small, large) = (site(false, ""), site(false, &rules));
    let parsing = median((0..5).map(|_| {
        time(1, || drop(mqseal_policy::Policy::load(large.policy()).expect("it is valid")))
    }));
    let first_put =
        time(1, || Loop::new(&sandbox(Some(large.stanza()), "PAY.Q"), "PAY.Q", 1, 0).put());
    let beside = format!("{parsing:.2} s of it for the policy");
    count(
        "Loading 1,000 tenants and 10,000 rules with their keys",
        &format!("{first_put:.2} s"),
        "under 1 s",
        &beside,
    );
    let mut loops = [&small, &large]
        .map(|site| Loop::new(&sandbox(Some(site.stanza()), "PAY.Q"), "PAY.Q", 1024, 4096));
    let round = |_| loops.each_mut().map(|program| time(3000, || program.round_trip()));
    ratio(
        "A put and a get under that policy, over one rule",
        (0..41).map(round).map(|it| it[1] / it[0]),
        "about 1",
        "",
    );
}
