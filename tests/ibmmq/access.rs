//! Who gets what.

use libmqm_sys as mq;
use mqseal_envelope::MAGIC;
use mqseal_mqformat::{Shape, defaults, rfh2};
use mqseal_mqi::Target;
use mqseal_sandbox::{Config, Login, Profile, Queue, QueueKind, Switches};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, body, drain, next, open, text_md};

use crate::{NO_MESSAGE, NOT_AUTHORIZED, QUARANTINE, SECURITY_ERROR, amount, plant_damaged, rule};

fn browse(manager: &Manager, user: &str, queue: &str) -> Result<String, i32> {
    manager.connect(user).receive_from(Target::queue(queue), mq::MQGMO_BROWSE_FIRST).map(body)
}

#[test]
fn the_lists_are_enforced_through_aliases() {
    let site = Site::new(&rule("allow.browse = ['user:support']\nallow.put = ['user:app']"));
    let manager = site.manager("QM", &["PAY.Q", "BASE", "PLAIN"]);
    manager.define(Queue::of("ALIAS", QueueKind::Alias("PAY.Q".into())));
    manager.define(Queue::of("PAY.ALIAS", QueueKind::Alias("BASE".into())));
    for name in ["PAY.Q", "ALIAS", "PAY.ALIAS"] {
        assert_eq!(manager.put("stranger", name, "SECRET"), Err(NOT_AUTHORIZED));
        assert_eq!(
            manager.connect("stranger").open(&mut Target::queue(name), mq::MQOO_OUTPUT),
            Err(NOT_AUTHORIZED)
        );
        manager.put("app", name, "SECRET").unwrap();
        assert_eq!(browse(&manager, "stranger", name), Err(NOT_AUTHORIZED));
        assert_eq!(manager.get("support", name), Err(NOT_AUTHORIZED));
        assert_eq!(browse(&manager, "support", name).unwrap(), "SECRET");
        assert_eq!(manager.get("app", name).unwrap(), "SECRET");
    }
    manager.put("stranger", "PLAIN", "CONTROL").unwrap();
    assert!(manager.holds("CONTROL") && !manager.holds("SECRET"));
    assert_eq!(site.records(&["--outcome", "refused", "--user", "stranger"]).len(), 9);
    assert_eq!(
        site.records(&["--action", "browse", "--outcome", "ok", "--user", "support"]).len(),
        3
    );
}

#[test]
fn a_mover_moves_envelopes_and_nobody_else_can_pass_one_off() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.A", "PAY.B", "PARKED"]);
    let (mover, app) = (manager.connect("mover"), manager.connect("app"));
    manager.put("app", "PAY.A", "SECRET").unwrap();
    let stored = mover.receive_from(Target::queue("PAY.A"), 0).unwrap();
    assert!(stored.data.starts_with(&MAGIC));
    let send = |client: &mqseal_sandbox::Client, queue, data: &[u8]| {
        client.send(Target::queue(queue), stored.md, &[], data).map(drop)
    };

    send(&mover, "PARKED", &stored.data).unwrap();
    assert_eq!(app.receive_from(Target::queue("PARKED"), 0).unwrap().data, stored.data);
    send(&mover, "PAY.B", &stored.data).unwrap();
    assert_eq!(manager.get("app", "PAY.B").unwrap(), "SECRET");

    let pasted = [&stored.data[..76], b"SECRET".repeat(20).as_slice()].concat();
    assert_eq!(send(&mover, "PAY.B", &pasted), Err(SECURITY_ERROR));
    for data in [&pasted, &stored.data] {
        send(&app, "PAY.B", data).unwrap();
        assert_eq!(&app.receive_from(Target::queue("PAY.B"), 0).unwrap().data, data);
    }
    manager.put("mover", "PAY.B", "SECRET of a mover").unwrap();
    assert_eq!(manager.get("app", "PAY.B").unwrap(), "SECRET of a mover");
    assert!(!manager.holds("SECRET"));
    assert_eq!(
        site.records(&["--user", "mover", "--action", "get"])[0]["cause"],
        "moved as stored"
    );
}

#[test]
fn what_does_not_open_is_quarantined_and_the_rest_flows() {
    let site =
        Site::new(&rule("[[protect]]\nname = 'hr'\nqueues = ['HR']\nallow.get = ['user:hr']"));
    let manager = site.manager("QM", &["PAY.Q", "HR"]);
    manager.put("app", "PAY.Q", "SECRET old key").unwrap();
    let old = site.keys("active").into_iter().next_back().unwrap();
    site.run(&["key", "rotate", "pay"]).ok();
    site.run(&["key", "destroy", &old, "--force"]).ok();
    mqseal_tests::ibmmq::settle();
    manager.put("app", "HR", "SECRET of another rule").unwrap();
    let foreign = manager.stored("HR");
    manager.put("app", "PAY.Q", "SECRET 1").unwrap();
    let damaged = plant_damaged(&manager, "PAY.Q");
    manager.plant("PAY.Q", text_md(), b"unsealed");
    manager.plant("PAY.Q", text_md(), b"");
    manager.plant("PAY.Q", foreign.md, &foreign.data);
    manager.put("app", "PAY.Q", "SECRET 2").unwrap();

    assert_eq!(browse(&manager, "app", "PAY.Q"), Err(SECURITY_ERROR));
    assert_eq!((manager.depth("PAY.Q"), manager.depth(QUARANTINE)), (7, 0));
    let client = manager.connect("app");
    let (hobj, failed) = (open(&client, "PAY.Q", "").unwrap(), || Err(SECURITY_ERROR));
    let expected = [
        failed(),
        Ok("SECRET 1".into()),
        failed(),
        failed(),
        failed(),
        failed(),
        Ok("SECRET 2".into()),
        Err(NO_MESSAGE),
    ];
    assert_eq!(expected.each_ref().map(|_| next(&client, hobj)), expected);

    let causes: Vec<_> = site
        .records(&["--action", "quarantine"])
        .iter()
        .map(|it| it["cause"].to_string())
        .collect();
    for (cause, word) in
        causes.iter().zip(["destroyed", "changed", "not sealed", "not sealed", "rule \\\"hr\\\""])
    {
        assert!(cause.contains(word), "{cause}");
    }
    manager.grant("app", Profile::Queue(QUARANTINE.into()), "+get +browse +inq");
    assert_eq!(manager.get("app", QUARANTINE), Err(NOT_AUTHORIZED));
    let held = [0; 5]
        .map(|_| manager.connect("mover").receive_from(Target::queue(QUARANTINE), 0).unwrap().data);
    assert!(held.iter().all(|data| data.starts_with(b"DLH ") && data[172..].starts_with(&MAGIC)));
    assert!(held[1].ends_with(&damaged) && !manager.holds("SECRET"));
}

#[test]
fn a_boundary_holds_whatever_selector_is_added() {
    let site = Site::new(&rule(
        "properties.clear = ['amount']\n[[protect.boundary]]\nwho = ['user:trainee']\nselector = 'amount < 10'",
    ));
    let manager = site.manager("QM", &["PAY.Q"]);
    for (text, properties) in [("large", &amount(500)[..]), ("unknown", &[]), ("small", &amount(5))]
    {
        manager.put_with("app", Target::queue("PAY.Q"), properties, text).unwrap();
    }
    // The copy for the queue manager is not what a boundary reads.
    let mut forged = manager
        .bypass()
        .receive_from(Target::queue("PAY.Q"), mq::MQGMO_PROPERTIES_FORCE_MQRFH2)
        .unwrap();
    let at = forged.data.windows(5).position(|text| text == b">500<").unwrap();
    forged.data[at..at + 5].copy_from_slice(b">001<");
    manager.plant("PAY.Q", forged.md, &forged.data);

    let trainee = manager.connect("trainee");
    assert!(browse(&manager, "trainee", "PAY.Q").unwrap().ends_with("small"));
    assert_eq!(drain(&trainee, open(&trainee, "PAY.Q", "amount > 100").unwrap()), [""; 0]);
    assert_eq!(
        drain(&trainee, open(&trainee, "PAY.Q", "amount > 100 OR 1 = 1").unwrap()),
        ["small"]
    );
    let app = manager.connect("app");
    assert_eq!(drain(&app, open(&app, "PAY.Q", "").unwrap()), ["unknown", "large"]);
}

#[test]
fn a_boundary_holds_when_the_stored_character_set_is_changed() {
    let boundary = "[[protect.boundary]]\nwho = ['user:trainee']\nselector = 'amount IS NULL'";
    let site = Site::new(&rule(boundary));
    let manager = site.manager("QM", &["PAY.Q"]);
    let mut md = defaults::MD;
    Shape { ccsid: mq::MQCCSI_Q_MGR, ..rfh2::STANDALONE }.apply(&mut md);
    let data = [rfh2::encode(&amount(500)).unwrap(), b"SECRET".into()].concat();
    manager.connect("app").send(Target::queue("PAY.Q"), md, &[], &data).unwrap();
    let mut stored = manager.bypass().receive_from(Target::queue("PAY.Q"), 0).unwrap();
    stored.md.CodedCharSetId = 500;
    manager.plant("PAY.Q", stored.md, &stored.data);
    assert_eq!(manager.get("trainee", "PAY.Q"), Err(NO_MESSAGE));
    assert!(manager.get("app", "PAY.Q").unwrap().ends_with("SECRET"));
}

#[test]
fn identity_is_the_adopted_user_and_a_cut_name_is_nobodys() {
    let own = Login::this_process().user;
    let group = mqseal_tests::succeeds(std::process::Command::new("id").arg("-gn"));
    let readers =
        format!("['user:settlement01', 'user:a-rather-long-name', 'group:{}']", group.trim());
    let site =
        Site::new(&format!("[[protect]]\nname = 'r'\nqueues = ['Q']\nallow.get = {readers}"));
    let switches = Switches { user_adopted_late: true, ..Switches::default() };
    let manager = site.manager_with(
        "QM",
        Config { exit: Some(site.stanza()), switches, ..Config::default() },
        &["Q"],
    );
    let may_read = |login: Login| open(&manager.sandbox.connect(&login).unwrap(), "Q", "").is_ok();
    assert!(
        may_read(Login::client("a-rather-long-name")) && may_read(Login::client("settlement01"))
    );
    assert!(may_read(Login::client(&own)));
    assert!(
        !may_read(Login::client("settlement01x")) && !may_read(Login::application("settlement01x"))
    );
}

#[test]
fn tenants_stay_apart() {
    let tenant = |name: &str, user: &str| {
        format!(
            "[[protect]]\nname = '{user}'\ntenant = '{name}'\nqueues = ['{name}/*']\ntopics = ['{name}/#']\n\
             allow.get = ['*']\nallow.move = ['user:mover']\n[[tenant]]\nname = '{name}'\nmembers = ['user:*@{name}', 'user:mover']\n"
        )
    };
    let site = Site::new(&(tenant("a.com", "a") + &tenant("b.com", "b")));
    let (a, b, held) = ("a.com/myQueue", "b.com/myQueue", "MQSEAL.QUARANTINE.b.com");
    let manager = site.manager("QM", &[a, b, held]);
    let (alice, bob) = ("alice@a.com", "bob@b.com");
    manager.put(alice, a, "SECRET of a").unwrap();
    assert_eq!(manager.put(bob, a, "x"), Err(NOT_AUTHORIZED));
    assert_eq!(
        [manager.get(bob, a), browse(&manager, bob, a)],
        [Err(NOT_AUTHORIZED), Err(NOT_AUTHORIZED)]
    );
    assert_eq!(crate::topics::subscribe(&manager.connect(bob), "a.com/#", ""), Err(NOT_AUTHORIZED));

    let mover = manager.connect("mover");
    let stored = mover.receive_from(Target::queue(a), 0).unwrap();
    mover.send(Target::queue(b), stored.md, &[], &stored.data).unwrap();
    assert_eq!((manager.get(bob, b), manager.depth(held)), (Err(SECURITY_ERROR), 1));

    mover.send(Target::queue(a), stored.md, &[], &stored.data).unwrap();
    manager.put(bob, b, "SECRET of b").unwrap();
    assert_eq!(site.run(&["key", "destroy", "--tenant", "a.com", "--scan", "QM"]).status, 1);
    site.run(&["key", "destroy", "--tenant", "a.com", "--force"]).ok();
    mqseal_tests::ibmmq::settle();
    assert_eq!(
        [manager.get(alice, a), manager.get(bob, b)],
        [Err(SECURITY_ERROR), Ok("SECRET of b".into())]
    );
    assert!(!manager.holds("SECRET"));
}
