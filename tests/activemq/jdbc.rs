//! The JDBC store, on a private PostgreSQL server.

use mqseal_tests::Site;
use mqseal_tests::postgres::Postgres;

use crate::features::warnings;
use crate::{ENVELOPE, clients, rule};

#[test]
fn rows_are_sealed_and_outlast_a_restart_until_the_plugin_is_taken_out() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let Some(postgres) = Postgres::start() else { return };
    let mut broker = postgres.broker(&site);
    broker.start();
    let who = broker.as_user("app");
    let selector = |p| format!("n IN ('n1', 'n3') AND payee <> 'SELECTOR-{p}'");
    for p in ["PLAIN", "SEALED"] {
        let topic = format!("topic://{p}.T");
        clients.run(&["open", p, &who, &topic, &selector(p), p]);
        clients.run(&["close", p]);
        let (body, properties) = (format!("BODY-{p}-#"), format!("n=n#,payee=PAYEE-{p}"));
        for to in [&format!("{p}.Q"), &topic] {
            clients.run(&["send", &who, to, &body, &properties, "5"]);
        }
    }
    let rows = postgres
        .rows("SELECT encode(msg, 'hex') FROM activemq_msgs WHERE container LIKE '%SEALED%'");
    assert!(rows.len() == 10 && rows.iter().all(|row| row.contains(ENVELOPE)), "{rows:?}");

    // The longest selector that the usual column takes, in characters of the most bytes.
    let long = format!("payee <> '{}'", "€".repeat(239));
    let subscribe = |p| ["open", p, &who, p, &long, p];
    clients.run(&subscribe("topic://PLAIN.LONG"));
    let thrown = clients.ask(&subscribe("topic://SEALED.LONG")).unwrap_err();
    assert!(thrown.contains("too long"), "{thrown}");
    let said = warnings(&broker);
    assert!(said.len() == 1 && said[0].contains("ACTIVEMQ_ACKS.SELECTOR to 2000"), "{said:?}");
    clients.run(&["close", "topic://PLAIN.LONG"]);

    broker.kill();
    postgres.rows("ALTER TABLE activemq_acks ALTER selector TYPE varchar(2000)");
    broker.start();
    assert_eq!(warnings(&broker), said);
    clients.run(&subscribe("topic://SEALED.LONG"));
    clients.run(&["close", "topic://SEALED.LONG"]);
    for p in ["PLAIN", "SEALED"] {
        let bodies = |all: &[u8]| all.iter().map(|n| format!("BODY-{p}-{n}")).collect::<Vec<_>>();
        assert_eq!(clients.receive(&who, &format!("{p}.Q"), "n = 'n2'", 1), bodies(&[2]));
        assert_eq!(clients.receive(&who, &format!("{p}.Q"), "", 4), bodies(&[0, 1, 3, 4]));
        clients.run(&["open", p, &who, &format!("topic://{p}.T"), &selector(p), p]);
        assert_eq!(clients.next(p, 2), bodies(&[1, 3]));
        clients.run(&["close", p]);
    }
    for marker in ["BODY", "PAYEE", "SELECTOR"] {
        assert!(postgres.holds(&format!("{marker}-PLAIN")), "{marker}");
        let secret = format!("{marker}-SEALED");
        assert!(!postgres.holds(&secret) && broker.holding(&secret).is_empty(), "{marker}");
    }

    // This store still counts the last message, which the selector passed over. It is no backlog.
    let uninstall = "<property name='uninstall' value='true'/></bean>";
    let beans = [site.bean(), site.bean().replace("</bean>", uninstall)];
    clients.send(&who, "topic://SEALED.T", "unread", "n=n1,payee=x");
    broker.settings.first_plugins = beans[1].clone();
    assert!(broker.try_start().unwrap_err().contains("has a backlog"));
    broker.settings.first_plugins = beans[0].clone();
    broker.start();
    clients.run(&["open", "last", &who, "topic://SEALED.T", &selector("SEALED"), "SEALED"]);
    assert_eq!(clients.next("last", 1), ["unread"]);
    clients.run(&["close", "last"]);
    clients.send(&who, "topic://SEALED.T", "passed over", "n=n0");
    broker.settings.first_plugins = beans[1].clone();
    broker.start();
    let stored = postgres.rows("SELECT selector FROM activemq_acks WHERE client_id = 'SEALED'");
    assert_eq!(stored, [selector("SEALED")]);
}

#[test]
fn a_copy_that_is_dropped_does_not_acknowledge_those_before_it() {
    let boundary = "[[protect.boundary]]\nwho = ['user:trainee']\nselector = 'n <> 1'";
    let (mut clients, site) = (clients!(), Site::new(&rule(boundary)));
    let Some(postgres) = Postgres::start() else { return };
    let mut broker = postgres.broker(&site);
    broker.start();
    let (who, topic) = (broker.as_user("trainee"), "topic://SEALED.T");
    let look = |count| ["Features.unacknowledged", &who, topic, "n >= 0", count];
    clients.run(&look("0"));
    clients.run(&["send", &broker.as_user("app"), topic, "#", "n=#", "3"]);
    assert_eq!(clients.run(&look("2")), ["0", "2"]);
    broker.stop();
    broker.start();
    assert_eq!(clients.run(&look("2")), ["0", "2"]);
}
