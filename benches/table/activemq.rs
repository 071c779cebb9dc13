//! Three real brokers side by side: with no plugin, with one that does nothing, and with mqseal.

use mqseal_tests::activemq::Clients;

use crate::{median, ratio};

const WARM_UP: usize = 4;
const ROUNDS: usize = 15;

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
    let site = mqseal_benches::site(true, "");
    // The logging plugin with nothing to log only passes each call on.
    let idle = "<loggingBrokerPlugin logConnectionEvents='false' logSessionEvents='false'/>";
    let brokers = [("none", String::new()), ("idle", idle.into()), ("sealed", site.bean())].map(
        |(name, plugin)| {
            let mut broker = site.broker(name);
            (broker.settings.first_plugins, broker.settings.java) = (plugin, Vec::new());
            broker.start();
            broker
        },
    );
    for (measure, case, target) in CASES {
        let mut round = |number: usize| {
            let mut rates = [0.0; 3];
            for which in (0..3).map(|turn| (turn + number) % 3) {
                let who = brokers[which].as_user("app");
                rates[which] = clients.run(&[&["throughput", &who, "PAY.Q"], &case[..]].concat())
                    [0]
                .parse()
                .expect("a rate");
            }
            rates
        };
        let rounds: Vec<[f64; 3]> =
            (0..WARM_UP + ROUNDS).map(&mut round).collect::<Vec<_>>().split_off(WARM_UP);
        let (plain, idle) =
            (median(rounds.iter().map(|it| it[0])), median(rounds.iter().map(|it| it[1] / it[0])));
        let beside =
            format!("{plain:.0} a second with no plugin; {idle:.2} with one that does nothing");
        let ratios = rounds.iter().map(|rates| rates[2] / rates[0]);
        ratio(
            &format!("ActiveMQ throughput, {measure}"),
            ratios,
            &format!("at least {target}"),
            &beside,
        );
    }
}
