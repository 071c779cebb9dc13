//! Reaching a queue manager, and having its exit stand aside.

use libmqm_sys as mq;
use mqseal_exit::as_stored::{Declined, ask};
use mqseal_interceptor::Interceptor;
use mqseal_mqi::Target;
use mqseal_sandbox::{Config, Login, Profile};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{each_switch, text_md};

use super::{ALLOW, Host, assert_refused, old_md};
use crate::rule;

#[test]
fn the_exit_stands_aside_only_on_a_bindings_connection_that_has_its_keys() {
    let (host, other) = (Host::new(""), Site::new(&rule("")));
    let snapshot = |site: &Site| Interceptor::load(&site.policy(), "test").unwrap().snapshot();
    let cases = [
        (Login::client("app"), &host.site, Err(Declined::NoAnswer)),
        (Login::channel("app"), &host.site, Err(Declined::NoAnswer)),
        (Login::application("app"), &other, Err(Declined::OtherPolicy)),
        (Login::application("app"), &host.site, Ok(())),
    ];
    for (login, site, expected) in cases {
        let client = host.manager.sandbox.connect(&login).unwrap();
        assert_eq!(ask(*client, &snapshot(site)), expected);
        host.manager.put("app", "PAY.Q", "SECRET beside it").unwrap();
        client.send(Target::queue("PAY.Q"), text_md(), &[], b"SECRET own").unwrap();
        assert_eq!(host.manager.holds("SECRET own"), expected.is_ok());
    }
    assert!(!host.manager.holds("SECRET beside it"));
}

#[test]
fn what_stands_in_the_way_is_named_and_nothing_is_changed() {
    let mut host = Host::with(ALLOW, Config { command_server_stopped: true, ..Config::default() });
    host.plant(old_md(), "SECRET");
    assert_refused(&host.run("queue reseal"), "strmqcsv QM");
    assert_eq!(host.run("quarantine list").ok(), "No message is in quarantine.\n");

    let mut other = Site::new(&rule(ALLOW));
    other.environment = host.site.environment.clone();
    assert_refused(&other.run(&["queue", "reseal", "--broker", "ibmmq:QM"]), "Data=");
    other.manager_with("BARE", Config::default(), &[]);
    assert_refused(&other.run(&["queue", "list", "--broker", "sandbox:BARE"]), "setup ibmmq");
    let ordinary = other.manager("QM", &["PAY.Q"]);
    ordinary.grant("*", Profile::Queue("PAY.Q".into()), "+browse");
    assert_refused(&other.run(&["queue", "list", "--broker", "sandbox:QM"]), "group mqm");

    host.site.environment[1].1.push_str(".gone");
    assert_refused(&host.run("queue list"), "strmqm");
    host.site.environment = vec![("LD_LIBRARY_PATH", String::new())];
    let run = host.run("queue list");
    assert!(run.status == 2 && run.stderr.contains("libmqm_r.so"), "{run:?}");
    assert_eq!(host.manager.stored("PAY.Q").data, b"SECRET");
}

#[test]
fn a_reseal_works_whichever_way_the_queue_manager_calls_its_exit() {
    for switches in each_switch().skip(2 * mqseal_sandbox::Switches::COUNT) {
        let host = Host::with(ALLOW, Config { switches, ..Config::default() });
        host.plant(old_md(), "SECRET");
        host.run("queue reseal").ok();
        assert_eq!((host.counts("PAY.Q"), host.bodies()), ([1, 0], vec!["SECRET".into()]));
    }
}

#[test]
fn the_sandbox_has_ibms_exclusive_opens_depth_and_limit_on_a_unit_of_work() {
    let host = Host::with("", Config { max_uncommitted: Some(2), ..Config::default() });
    (0..3).for_each(|_| host.plant(old_md(), "one"));
    let (first, second) = (host.manager.bypass(), host.manager.bypass());
    let open = |client: &mqseal_sandbox::Client, options| {
        client.open(&mut Target::queue("PAY.Q"), options | mq::MQOO_INQUIRE)
    };
    let shared = open(&first, mq::MQOO_INPUT_SHARED).unwrap();
    assert_eq!(open(&second, mq::MQOO_INPUT_EXCLUSIVE), Err(2042));
    first.close(shared, 0).unwrap();
    let own = open(&second, mq::MQOO_INPUT_EXCLUSIVE).unwrap();
    assert_eq!(open(&first, mq::MQOO_INPUT_SHARED), Err(2042));
    assert_eq!(host.manager.sandbox.drop_old_records(), Err(2042));
    let get = || second.receive(own, text_md(), mqseal_tests::ibmmq::gmo(mq::MQGMO_SYNCPOINT));
    assert_eq!([get().err(), get().err(), get().err()], [None, None, Some(2024)]);
    assert_eq!(second.number(own, mq::MQIA_CURRENT_Q_DEPTH), Ok(1));
    second.back_out().unwrap();
    drop(second);
    host.manager.sandbox.drop_old_records().unwrap();
    assert_eq!((host.manager.depth("PAY.Q"), host.manager.stored("PAY.Q").md.BackoutCount), (3, 1));
}
