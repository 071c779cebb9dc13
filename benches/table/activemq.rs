//! Four real brokers side by side: with no plugin, with one that does nothing, and with mqseal
//! recording each message or not.

use mqseal_tests::activemq::Clients;

use crate::{median, ratio};

const WARM_UP: usize = 4;
const ROUNDS: usize = 21;

/// What is measured, then the mode, size, consumers and messages of a round, then the target.
const CASES: [(&str, [&str; 4], &str); 6] = [
    ("persistent 1 KiB, each send synced", ["persistent", "1024", "1", "2500"], "0.95"),
    ("persistent 1 KiB, 100 in a transaction", ["batched", "1024", "1", "10000"], "0.95"),
    ("non-persistent 1 KiB", ["non-persistent", "1024", "1", "30000"], "0.85"),
    ("persistent 64 KiB", ["persistent", "65536", "1", "1000"], "0.85"),
    ("non-persistent 64 KiB", ["non-persistent", "65536", "1", "2500"], "0.85"),
    ("persistent 1 KiB, 10 consumers with selectors", ["persistent", "1024", "10", "2500"], "0.80"),
];

pub fn run() {
    let Some(mut clients) = Clients::start_with(&[]) else { return };
    let (site, quiet) = (mqseal_benches::site(true, ""), mqseal_benches::site(false, ""));
    // The logging plugin with nothing to log only passes each call on.
    let idle = "<loggingBrokerPlugin logConnectionEvents='false' logSessionEvents='false'/>";
    let plugins = [
        ("none", String::new()),
        ("idle", idle.into()),
        ("quiet", quiet.bean()),
        ("audited", site.bean()),
    ];
    let brokers = plugins.map(|(name, plugin)| {
        let mut broker = site.broker(name);
        (broker.settings.first_plugins, broker.settings.java) = (plugin, Vec::new());
        broker.start();
        broker
    });
    for (measure, case, target) in CASES {
        let mut round = |number: usize| {
            let mut rates = [0.0; 4];
            for which in (0..4).map(|turn| (turn + number) % 4) {
                let who = brokers[which].as_user("app");
                let said = clients.run(&[&["throughput", &who, "PAY.Q"], &case[..]].concat());
                rates[which] = said[0].parse().expect("a rate");
            }
            rates
        };
        let rounds: Vec<[f64; 4]> =
            (0..WARM_UP + ROUNDS).map(&mut round).collect::<Vec<_>>().split_off(WARM_UP);
        let share = |which: usize| rounds.iter().map(move |rates| rates[which] / rates[0]);
        let beside = format!(
            "{:.0} a second with no plugin; {:.2} with an idle one; {:.2} unaudited",
            median(rounds.iter().map(|rates| rates[0])),
            median(share(1)),
            median(share(2)),
        );
        ratio(
            &format!("ActiveMQ throughput, {measure}"),
            share(3),
            &format!("at least {target}"),
            &beside,
        );
    }
}
