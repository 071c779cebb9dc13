//! MQCB consumers over time. The differential test compares single deliveries.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::mpsc::{Receiver, channel};

use libmqm_sys::{self as mq};
use mqseal_mqformat::defaults;
use mqseal_mqi::{Hobj, Target};
use mqseal_sandbox::{Client, Config, TurnsDown, face};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, drain, gmo, open, settle, text_md};

use crate::{
    NO_SELECTION, NOT_AUTHORIZED, QUARANTINE, SECURITY_ERROR, amount, plant_damaged, rule,
};

pub type Heard = Receiver<Result<String, i32>>;

pub fn listen(client: &Client, hobj: Hobj) -> Heard {
    listen_for(client, hobj, mq::MQCBD_FULL_MSG_LENGTH)
}

pub fn listen_for(client: &Client, hobj: Hobj, longest: i32) -> Heard {
    listen_with(client, hobj, 0, longest).unwrap()
}

pub fn listen_with(client: &Client, hobj: Hobj, options: i32, longest: i32) -> Result<Heard, i32> {
    let (tell, heard) = channel();
    let consumer = move |cbc: &mq::MQCBC, message: Option<(_, _, &[u8])>| {
        let text = message
            .filter(|_| cbc.Reason == 0)
            .map(|(.., data)| String::from_utf8_lossy(data).into_owned());
        let _ = tell.send(text.ok_or(cbc.Reason));
    };
    face::consume(
        **client,
        hobj,
        defaults::MD,
        gmo(options | mq::MQGMO_NO_PROPERTIES),
        longest,
        Box::new(consumer),
    )
    .map(|()| heard)
}

pub fn run(client: &Client, heard: &Heard) -> Vec<Result<String, i32>> {
    while face::dispatch(**client) {}
    heard.try_iter().collect()
}

#[test]
fn a_message_that_mq_removed_for_a_consumer_goes_back_if_its_key_was_disabled() {
    for options in [0, mq::MQGMO_SYNCPOINT] {
        let site = Site::new(&rule(""));
        let manager = site.manager("QM", &["PAY.Q"]);
        let (client, key) = (manager.connect("app"), site.keys("active").remove(0));
        let hobj = open(&client, "PAY.Q", "").unwrap();
        let heard = listen_with(&client, hobj, options, mq::MQCBD_FULL_MSG_LENGTH).unwrap();
        manager.put("app", "PAY.Q", "SECRET").unwrap();
        site.run(&["key", "rotate", "pay"]).ok();
        site.run(&["key", "disable", &key]).ok();
        settle();
        assert!(face::dispatch(*client));
        assert_eq!(heard.try_iter().collect::<Vec<_>>(), [Err(SECURITY_ERROR)]);
        client.commit().unwrap();
        assert_eq!([manager.depth("PAY.Q"), manager.depth(QUARANTINE)], [1, 0]);
        site.run(&["key", "enable", &key]).ok();
        settle();
        assert_eq!(run(&client, &heard), [Ok("SECRET".into())]);
    }
}

#[test]
fn a_started_consumer_takes_only_its_matches_and_is_told_of_damage() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("app");
    let hobj = open(&client, "PAY.Q", "amount > 1 OR amount IS NULL").unwrap();
    let (heard, mut status) = (listen(&client, hobj), [0; 2]);
    let [code, reason] = &mut status;
    // SAFETY: every pointer is to a local.
    unsafe { face::MQCTL(client.hconn, mq::MQOP_START, &defaults::CTLO, code, reason) };
    for number in 0..3 {
        manager
            .put_with("app", Target::queue("PAY.Q"), &amount(number), &format!("SECRET {number}"))
            .unwrap();
    }
    plant_damaged(&manager, "PAY.Q");
    manager.put("app", "PAY.Q", "SECRET last").unwrap();
    let all = [0; 3].map(|_| heard.recv_timeout(std::time::Duration::from_secs(60)).unwrap());
    assert_eq!(all, [Ok("SECRET 2".into()), Err(SECURITY_ERROR), Ok("SECRET last".into())]);
    assert_eq!(client.close(hobj, 0), Err(mq::MQRC_HCONN_ASYNC_ACTIVE));
    manager.put("app", "PAY.Q", "SECRET later").unwrap();
    assert_eq!(
        heard.recv_timeout(std::time::Duration::from_secs(60)).unwrap().unwrap(),
        "SECRET later"
    );
    // SAFETY: every pointer is to a local.
    unsafe { face::MQCTL(client.hconn, mq::MQOP_STOP, &defaults::CTLO, code, reason) };
    client.close(hobj, 0).unwrap();
    assert_eq!((manager.depth("PAY.Q"), manager.depth(QUARANTINE)), (2, 1));
}

#[test]
fn a_consumer_follows_its_queue_under_a_rule_and_stops_when_it_loses_access() {
    let site = Site::new("");
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("trainee");
    let heard = listen(&client, open(&client, "PAY.Q", "").unwrap());
    site.set_rules(&rule(""));
    settle();
    ["SECRET 1", "SECRET 2"].iter().for_each(|text| manager.put("app", "PAY.Q", text).unwrap());
    assert_eq!(run(&client, &heard), [Ok("SECRET 1".into()), Ok("SECRET 2".into())]);

    site.set_rules(&rule("").replace(", 'user:trainee'", ""));
    settle();
    ["SECRET 3", "SECRET 4"].iter().for_each(|text| manager.put("app", "PAY.Q", text).unwrap());
    // MQ has removed the first before the exit is asked. The others stay.
    for _ in 0..3 {
        face::dispatch(*client);
        assert_eq!(heard.try_recv().unwrap(), Err(NOT_AUTHORIZED));
        assert_eq!((manager.depth("PAY.Q"), manager.depth(QUARANTINE)), (1, 1));
    }
    site.set_rules(&rule(""));
    settle();
    crate::failed_deliveries::retry(&manager, QUARANTINE).unwrap();
    assert_eq!(run(&client, &heard), [Ok("SECRET 4".into()), Ok("SECRET 3".into())]);
}

/// A consumer that asks for control calls, and puts a message in each.
struct Busy<'a> {
    client: &'a Client,
    hobj: Hobj,
    calls: RefCell<Vec<i32>>,
}

impl Busy<'_> {
    /// It must outlive the registration.
    fn register(&self, options: i32) {
        extern "C" fn call(_: i32, _: usize, _: usize, _: usize, cbc: &mq::MQCBC) {
            // SAFETY: the area is the `Busy` that registered this function.
            let busy = unsafe { &*cbc.CallbackArea.cast::<Busy<'_>>() };
            let sent = busy.client.send(Target::queue("PAY.OUT"), text_md(), &[], b"SECRET within");
            let is_right = cbc.Hobj == busy.hobj && sent.is_ok();
            busy.calls.borrow_mut().push(if is_right { cbc.CallType } else { 0 });
        }
        let cbd = mq::MQCBD {
            Options: mq::MQCBDO_REGISTER_CALL | mq::MQCBDO_DEREGISTER_CALL,
            CallbackFunction: call as *mut c_void,
            CallbackArea: std::ptr::from_ref(self).cast_mut().cast(),
            ..defaults::CBD
        };
        // SAFETY: the function is an MQ_CALLBACK, and the caller keeps its area.
        unsafe {
            self.client.callback(mq::MQOP_REGISTER, &cbd, self.hobj, defaults::MD, &gmo(options))
        }
        .unwrap();
    }
}

#[test]
fn control_calls_come_once_each_and_what_they_put_is_sealed() {
    let output_only = "[[protect]]\nname = 'pay'\nqueues = ['PAY.OUT']\nallow.get = ['*']";
    for first_rules in [&rule(""), output_only] {
        let site = Site::new(first_rules);
        let manager = site.manager("QM", &["PAY.Q", "PAY.OUT"]);
        let client = manager.connect("app");
        let hobj = open(&client, "PAY.Q", "").unwrap();
        let busy = Busy { client: &client, hobj, calls: RefCell::default() };
        busy.register(0);
        site.set_rules(&rule(""));
        settle();
        manager.put("app", "PAY.Q", "SECRET 1").unwrap();
        while face::dispatch(*client) {}

        assert_eq!(client.close(hobj, mq::MQCO_DELETE), Err(mq::MQRC_OPTION_NOT_VALID_FOR_TYPE));
        manager.put("app", "PAY.Q", "SECRET 2").unwrap();
        while face::dispatch(*client) {}
        client.close(hobj, 0).unwrap();
        let message = mq::MQCBCT_MSG_REMOVED;
        let expected = [mq::MQCBCT_REGISTER_CALL, message, message, mq::MQCBCT_DEREGISTER_CALL];
        assert_eq!(*busy.calls.borrow(), expected);
        assert!(manager.depth("PAY.OUT") == 4 && !manager.holds("SECRET"));
    }
}

#[test]
fn registering_again_under_a_new_rule_leaves_no_unguarded_consumer() {
    let site = Site::new("");
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("app");
    let hobj = open(&client, "PAY.Q", "").unwrap();
    let replaced = listen(&client, hobj);
    site.set_rules(&rule(""));
    settle();
    let heard = listen(&client, hobj);
    manager.put("app", "PAY.Q", "SECRET").unwrap();
    assert_eq!((run(&client, &heard), replaced.try_iter().count()), (vec![Ok("SECRET".into())], 0));
}

#[test]
fn a_consumer_from_before_the_rule_gets_a_message_that_fits_only_once_opened() {
    let site = Site::new("");
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("app");
    let heard = listen_for(&client, open(&client, "PAY.Q", "").unwrap(), 6);
    site.set_rules(&rule(""));
    settle();
    manager.put("app", "PAY.Q", "SECRET").unwrap();
    assert_eq!(run(&client, &heard), [Ok("SECRET".into())]);
}

#[test]
fn a_browsing_consumer_is_told_when_its_queue_is_closed() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q", "PAY.OUT"]);
    let client = manager.connect("app");
    let hobj = client.open(&mut Target::queue("PAY.Q"), mq::MQOO_BROWSE).unwrap();
    let busy = Busy { client: &client, hobj, calls: RefCell::default() };
    busy.register(mq::MQGMO_BROWSE_NEXT);
    client.close(hobj, 0).unwrap();
    assert_eq!(*busy.calls.borrow(), [mq::MQCBCT_REGISTER_CALL, mq::MQCBCT_DEREGISTER_CALL]);
}

fn turning_down(site: &Site, turns_down: TurnsDown) -> Manager {
    let mut config = Config { exit: Some(site.stanza()), turns_down, ..Config::default() };
    config.switches.callback_cannot_be_suppressed = true;
    let manager = site.manager_with("QM", config, &["PAY.Q", QUARANTINE]);
    for number in 0..3 {
        let text = format!("SECRET {number}");
        manager.put_with("app", Target::queue("PAY.Q"), &amount(number), &text).unwrap();
    }
    manager
}

fn texts(numbers: std::ops::Range<i32>) -> Vec<Result<String, i32>> {
    numbers.map(|number| Ok(format!("SECRET {number}"))).collect()
}

#[test]
fn an_ordinary_consumer_needs_no_move_no_suppression_and_no_call_of_the_exits() {
    let site = Site::new(&rule(""));
    let manager =
        turning_down(&site, TurnsDown { moved_consumers: true, calls_in_callback_exits: true });
    let client = manager.connect("app");
    let heard = listen(&client, open(&client, "PAY.Q", "").unwrap());
    let published = listen(&client, crate::topics::subscribe(&client, "#", "").unwrap());
    manager.put_with("app", Target::topic("pay/eu"), &[], "SECRET 7").unwrap();
    assert_eq!((run(&client, &heard), run(&client, &published)), (texts(0..3), texts(7..8)));
    assert!(site.log().is_empty() && !manager.sandbox.exit_failures().contains(&2500));
}

#[test]
fn a_consumer_whose_buffer_fits_only_plaintext_stays_on_its_own_handle() {
    let site = Site::new(&rule(""));
    let manager = turning_down(&site, TurnsDown { moved_consumers: true, ..TurnsDown::default() });
    let client = manager.connect("app");
    let heard = listen_for(&client, open(&client, "PAY.Q", "").unwrap(), "SECRET 0".len() as i32);
    assert_eq!(run(&client, &heard), texts(0..3));
}

#[test]
fn a_selector_that_mq_turns_down_fails_clearly_and_loses_nothing() {
    let moved = TurnsDown { moved_consumers: true, ..TurnsDown::default() };
    let calls = TurnsDown { calls_in_callback_exits: true, ..TurnsDown::default() };
    for (turns_down, reason, advice) in
        [(moved, NO_SELECTION, "read with MQGET"), (calls, 2500, "MQGET")]
    {
        let site = Site::new(&rule(""));
        let manager = turning_down(&site, turns_down);
        let client = manager.connect("app");
        let hobj = open(&client, "PAY.Q", "amount > 0").unwrap();
        let told = listen_with(&client, hobj, 0, -1).and_then(|heard| {
            face::dispatch(*client);
            heard.try_recv().unwrap()
        });
        assert_eq!((told, manager.depth("PAY.Q")), (Err(reason), 3));
        assert!(site.log().contains(advice), "{}", site.log());
        assert_eq!(drain(&client, hobj), ["SECRET 1", "SECRET 2"]);
    }
}

#[test]
fn a_failed_registration_ends_the_one_before_it() {
    let site = Site::new(&rule(""));
    let manager = site.manager("QM", &["PAY.Q", "PLAIN"]);
    let clash = mq::MQGMO_SYNCPOINT | mq::MQGMO_NO_SYNCPOINT;
    // The exit refuses the first options itself, and MQ the second.
    for (options, reason) in [(clash, 2046), (mq::MQGMO_BROWSE_NEXT, 2036)] {
        for (queue, selector) in [("PLAIN", ""), ("PAY.Q", ""), ("PAY.Q", "amount IS NULL")] {
            let client = manager.connect("app");
            let mut target = Target::queue(queue).selecting(selector);
            let hobj = client.open(&mut target, mq::MQOO_INPUT_SHARED).unwrap();
            let heard = listen(&client, hobj);
            assert_eq!(listen_with(&client, hobj, options, -1).unwrap_err(), reason);
            manager.put("app", queue, "text").unwrap();
            assert_eq!(run(&client, &heard), []);
            // SAFETY: deregistering calls nothing.
            let ended = unsafe {
                client.callback(mq::MQOP_DEREGISTER, &defaults::CBD, hobj, defaults::MD, &gmo(0))
            };
            assert_eq!((ended, drain(&client, hobj).len()), (Err(2448), 1));
        }
    }
}
