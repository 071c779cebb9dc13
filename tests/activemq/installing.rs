//! Turning the plugin on and off.

use std::process::Command;

use mqseal_tests::ibmmq::settle;
use mqseal_tests::{Site, installed, root};

use crate::{clients, rule};

#[test]
fn turning_it_on_and_off_again_loses_nothing() {
    let (mut clients, site) = (clients!(), Site::new(&rule("seal = false")));
    let mut broker = site.broker("broker");
    let (bean, app) = (std::mem::take(&mut broker.settings.first_plugins), broker.as_user("app"));
    let subscribe = |clients: &mut mqseal_tests::activemq::Clients, name: &str, count: usize| {
        clients.run(&[
            "open",
            "d",
            &app,
            "topic://SEALED.T",
            &format!("n > 0 AND m <> '{name}-LITERAL'"),
            name,
        ]);
        let all = clients.next("d", count);
        clients.run(&["close", "d"]);
        all
    };
    let send = |clients: &mut mqseal_tests::activemq::Clients, body: &str| {
        clients.run(&[
            "send",
            &app,
            "SEALED.Q,topic://SEALED.T",
            &format!("{body}-#"),
            "n=#,m=x",
            "2",
        ]);
    };
    broker.start();
    subscribe(&mut clients, "old", 0);
    clients.run(&["send", &app, "SEALED.Q", "waiting-#", "", "100"]);
    send(&mut clients, "before");

    broker.settings.first_plugins.clone_from(&bean);
    broker.start();
    subscribe(&mut clients, "new", 0);
    send(&mut clients, "opening");
    site.set_rules(&rule("plaintext = 'allow'"));
    settle();
    send(&mut clients, "SECRET");
    site.run(&["key", "rotate", "sealed"]).ok();
    broker.kill();
    broker.start();
    send(&mut clients, "SECRET-AGAIN");
    assert_eq!(
        subscribe(&mut clients, "old", 4),
        ["before-1", "opening-1", "SECRET-1", "SECRET-AGAIN-1"]
    );
    assert_eq!(subscribe(&mut clients, "new", 3), ["opening-1", "SECRET-1", "SECRET-AGAIN-1"]);
    let later = ["before", "opening", "SECRET", "SECRET-AGAIN"]
        .map(|body| [0, 1].map(|n| format!("{body}-{n}")));
    let expected: Vec<_> = (0..100).map(|n| format!("waiting-{n}")).chain(later.concat()).collect();
    assert_eq!(clients.receive(&app, "SEALED.Q", "", 108), expected);
    assert!(broker.holding("SECRET").is_empty() && broker.holding("new-LITERAL").is_empty());
    assert!(!broker.holding("old-LITERAL").is_empty());

    site.set_rules(&rule("seal = false"));
    settle();
    send(&mut clients, "leaving");
    let uninstalling = bean.replace("</bean>", "<property name='uninstall' value='true'/></bean>");
    broker.settings.first_plugins.clone_from(&uninstalling);
    assert!(broker.try_start().unwrap_err().contains("subscription new of new has a backlog"));
    broker.settings.first_plugins = bean;
    broker.start();
    assert_eq!(subscribe(&mut clients, "new", 1), ["leaving-1"]);
    broker.settings.first_plugins = uninstalling;
    broker.start();
    broker.settings.first_plugins.clear();
    broker.start();
    send(&mut clients, "after");
    assert_eq!(subscribe(&mut clients, "old", 2), ["leaving-1", "after-1"]);
    assert_eq!(subscribe(&mut clients, "new", 1), ["after-1"]);
}

#[test]
fn an_invalid_policy_keeps_the_broker_from_starting() {
    let (_, site) = (clients!(), Site::new(&rule("")));
    let mut broker = site.broker("broker");
    let policy = std::fs::read_to_string(site.policy()).unwrap();
    std::fs::write(site.policy(), policy.replace("queues", "queus")).unwrap();
    let output = broker.try_start().unwrap_err();
    assert!(output.contains("policy.toml:9") && output.contains("queus"), "{output}");
}

#[test]
fn the_jar_names_no_jms_type() {
    let _ = clients!();
    let jar = installed("lib/mqseal/activemq/mqseal-activemq.jar");
    let classes = tempfile::tempdir().unwrap();
    assert!(
        Command::new("jar").arg("-xf").arg(jar).current_dir(&classes).status().unwrap().success()
    );
    let holding = |name| mqseal_tests::files_holding(classes.path(), name);
    assert!(!holding("org/apache/activemq").is_empty());
    assert_eq!(
        [holding("javax/jms"), holding("jakarta/jms")].concat(),
        [""; 0].map(std::path::PathBuf::from)
    );
}

#[test]
fn the_demo_runs() {
    let _ = clients!();
    let output =
        Command::new(root().join("ffi/activemq/demo.sh")).arg(installed("")).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    let shown: Vec<_> =
        text.lines().filter_map(|line| line.strip_prefix("    ")).map(|it| &it[..7]).collect();
    assert_eq!(shown, ["nothing", "Pay Ini", "Pay Glo"], "{text}");
}
