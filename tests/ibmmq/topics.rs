//! Publications and subscriptions.

use libmqm_sys::{self as mq, MQPMO};
use mqseal_mqformat::{defaults, properties};
use mqseal_mqi::{Hobj, Subscription, Target};
use mqseal_property::Value;
use mqseal_sandbox::{Client, Queue, QueueKind};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, drain, gmo, next, open, settle, text_md};

use crate::callbacks::{listen, run};
use crate::{NO_SELECTION, NOT_AUTHORIZED, SECURITY_ERROR, amount, rule};

fn asking(topic: &str, selector: &str, options: i32) -> Subscription {
    Subscription {
        options,
        topic: topic.into(),
        selector: selector.into(),
        ..Subscription::default()
    }
}

pub fn subscribe(client: &Client, topic: &str, selector: &str) -> Result<Hobj, i32> {
    let mut to = asking(topic, selector, mq::MQSO_CREATE | mq::MQSO_MANAGED);
    client.subscribe(&mut to, mq::MQHO_NONE).map(|handles| handles.0)
}

fn publish(manager: &Manager, topic: &str, number: i32) {
    manager
        .put_with("app", Target::topic(topic), &amount(number), &format!("SECRET {number}"))
        .unwrap();
}

#[test]
fn managed_and_retained_publications_open() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &[]);
    manager.define(Queue::of("TOPIC", QueueKind::Topic("pay".into())));
    manager.define(Queue::of("ALIAS", QueueKind::Alias("TOPIC".into())));
    let client = manager.connect("app");
    let mut retain = MQPMO { Options: mq::MQPMO_RETAIN, ..defaults::PMO };
    client
        .put1(&mut Target::topic("pay/eu"), &mut text_md(), &mut retain, b"SECRET kept")
        .check()
        .unwrap();

    assert_eq!(subscribe(&manager.connect("stranger"), "pay/#", ""), Err(NOT_AUTHORIZED));
    let all = subscribe(&client, "pay/#", "").unwrap();
    let mut by_object = Subscription {
        object: "TOPIC".into(),
        ..asking("+", "amount > 1 AND mqps.Top = 'pay/us'", mq::MQSO_CREATE | mq::MQSO_MANAGED)
    };
    let some = client.subscribe(&mut by_object, mq::MQHO_NONE).unwrap().0;
    let heard = listen(&client, subscribe(&client, "pay/us", "amount = 1").unwrap());
    (1..4).for_each(|number| {
        publish(&manager, if number == 3 { "pay/eu" } else { "pay/us" }, number)
    });
    manager.put("app", "ALIAS", "SECRET by alias").unwrap();

    let first = client.receive(all, defaults::MD, gmo(mq::MQGMO_PROPERTIES_FORCE_MQRFH2)).unwrap();
    let added: Vec<_> =
        properties::read(first.shape(), &first.data, &[]).into_iter().map(|it| it.value).collect();
    assert!(
        first.data.ends_with(b"SECRET kept")
            && added == [Value::Text("pay/eu".into()), Value::Bool(true)]
    );
    assert_eq!(drain(&client, all), ["SECRET 1", "SECRET 2", "SECRET 3", "SECRET by alias"]);
    assert_eq!(
        (drain(&client, some), run(&client, &heard)),
        (vec!["SECRET 2".into()], vec![Ok("SECRET 1".into())])
    );
    assert_eq!(
        client.number(some, mq::MQIA_CURRENT_Q_DEPTH),
        Ok(0),
        "what does not match is nobody else's"
    );
    assert!(!manager.holds("SECRET"));
}

#[test]
fn a_durable_subscription_keeps_its_selector_sealed_and_is_resumed_without_it() {
    let site = Site::new(&rule("properties.searchable = ['amount']"));
    let manager = site.manager("QM", &[]);
    let selector = "amount IN ('LITERAL') OR amount > 1";
    let durable = |client: &Client, selector, options| {
        let mut to = Subscription {
            name: "kept".into(),
            ..asking("pay/#", selector, options | mq::MQSO_DURABLE | mq::MQSO_MANAGED)
        };
        client.subscribe(&mut to, mq::MQHO_NONE).map(|handles| (handles.0, to.selector))
    };
    durable(&manager.connect("app"), selector, mq::MQSO_CREATE).unwrap();
    site.run(&["key", "rotate", "pay"]).ok();
    (1..4).for_each(|number| publish(&manager, "pay/eu", number));
    assert_eq!(durable(&manager.connect("stranger"), "", mq::MQSO_RESUME), Err(NOT_AUTHORIZED));
    let client = manager.connect("app");
    let (hobj, resumed) = durable(&client, "", mq::MQSO_RESUME).unwrap();
    assert_eq!(
        (drain(&client, hobj), &*resumed),
        (vec!["SECRET 2".into(), "SECRET 3".into()], selector)
    );
    assert!(manager.holds("mqseal.s") && !manager.holds("LITERAL") && !manager.holds("SECRET"));
}

#[test]
fn an_unmanaged_subscription_opens_and_takes_only_a_selector_that_mq_can_evaluate() {
    let site = Site::new(&rule("properties.searchable = ['amount']"));
    let manager = site.manager("QM", &["SHARED"]);
    let client = manager.connect("app");
    let hobj =
        client.open(&mut Target::queue("SHARED"), mq::MQOO_INPUT_SHARED | mq::MQOO_OUTPUT).unwrap();
    let onto = |selector| {
        client.subscribe(&mut asking("pay/#", selector, mq::MQSO_CREATE), hobj).map(drop)
    };
    assert_eq!([onto("amount > 1"), onto("amount = 2")], [Err(NO_SELECTION), Ok(())]);
    assert!(site.log().contains("properties.clear = [\"amount\"]"));
    [1, 2, 2].into_iter().for_each(|number| publish(&manager, "pay/eu", number));
    manager.put("stranger", "SHARED", "direct").unwrap();

    let stranger = manager.connect("stranger");
    assert_eq!(drain(&stranger, open(&stranger, "SHARED", "").unwrap()), ["direct"]);
    assert_eq!(
        [next(&client, hobj).unwrap(), manager.get("app", "SHARED").unwrap()],
        ["SECRET 2"; 2]
    );
    assert!(manager.depth("SHARED") == 0 && !manager.holds("SECRET"));

    std::fs::remove_dir_all(site.dir().join("audit/queues")).unwrap();
    site.run(&["key", "rotate", "pay"]).ok();
    settle();
    manager.put_with("app", Target::topic("pay/eu"), &amount(2), "SECRET still").unwrap();
    assert_eq!(next(&client, hobj).unwrap(), "SECRET still", "an open handle outlives the note");
}

#[test]
fn a_wide_subscription_gets_only_what_its_reader_may_see() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &[]);
    let (app, stranger) = (manager.connect("app"), manager.connect("stranger"));
    let [allowed, barred] =
        [&app, &stranger].map(|client| subscribe(client, "#", "amount = 1").unwrap());
    publish(&manager, "pay/eu", 1);
    manager.put_with("app", Target::topic("news"), &amount(1), "CONTROL").unwrap();
    assert_eq!(drain(&app, allowed), ["SECRET 1", "CONTROL"]);
    assert_eq!(drain(&stranger, barred), ["CONTROL"]);
    assert!(manager.holds("CONTROL") && !manager.holds("SECRET"));
}

#[test]
fn a_covered_queue_is_subscribed_only_to_what_arrives_sealed() {
    let other = "[[protect]]\nname = 'hr'\ntopics = ['hr/#']\nallow.get = ['*']";
    for (settings, unsealed) in [("", Err(SECURITY_ERROR)), ("plaintext = 'allow'", Ok(()))] {
        let site = Site::new(&rule(&format!("allow.put = ['user:app']\n{settings}\n{other}")));
        let manager = site.manager("QM", &["PAY.Q"]);
        let onto = |user, topic| {
            let client = manager.connect(user);
            let hobj = open(&client, "PAY.Q", "").unwrap();
            client.subscribe(&mut asking(topic, "", mq::MQSO_CREATE), hobj).map(drop)
        };
        assert_eq!([onto("trainee", "pay/#"), onto("app", "hr/#")], [Ok(()); 2]);
        assert_eq!([onto("app", "news"), onto("app", "#")], [unsealed; 2]);
        assert_eq!(onto("trainee", "hr/#"), Err(NOT_AUTHORIZED));
    }
}

#[test]
fn resuming_an_unmanaged_subscription_gives_a_handle_that_opens_and_records() {
    for queue in ["SHARED", "PAY.Q"] {
        let site = Site::new(&rule(""));
        let manager = site.manager("QM", &[]);
        manager.define(Queue { propctl: mq::MQPROP_NONE, ..Queue::local(queue) });
        let durable = |client: &Client, options, hobj| {
            let asked = asking("pay/#", "", options | mq::MQSO_DURABLE);
            client
                .subscribe(&mut Subscription { name: "kept".into(), ..asked }, hobj)
                .map(|it| it.0)
        };
        // As DEFINE SUB makes it, out of the exit's sight.
        let admin = manager.bypass();
        durable(&admin, mq::MQSO_CREATE, open(&admin, queue, "").unwrap()).unwrap();
        publish(&manager, "pay/eu", 1);
        manager.put("app", queue, "direct").unwrap();
        publish(&manager, "pay/eu", 2);

        let resume = |client: &Client| durable(client, mq::MQSO_RESUME, mq::MQHO_NONE);
        assert_eq!(resume(&manager.connect("stranger")), Err(NOT_AUTHORIZED));
        let client = manager.connect("app");
        let hobj = resume(&client).unwrap();
        assert_eq!(client.receive(hobj, defaults::MD, gmo(0)).unwrap().data, b"SECRET 1");
        assert_eq!(
            run(&client, &listen(&client, hobj)),
            [Ok("direct".into()), Ok("SECRET 2".into())]
        );
        let recorded = site.records(&["--action", "get", "--outcome", "ok"]).len();
        assert_eq!(recorded, if queue == "PAY.Q" { 3 } else { 2 });
    }
}
