//! The sandbox alone refuses what IBM says a queue manager refuses. The numbers are IBM's.
//! `crates/ibmmq/mqformat/tests` has the rules that need no queue.

use std::ffi::c_void;
use std::sync::Mutex;

use libmqm_sys::exits::{self as x, MQAXC, MQAXP, MQXEPO};
use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_mqformat::{MqProperty, defaults};
use mqseal_mqi::{Hobj, Mqi, Status, Subscription, Target, raw};
use mqseal_property::Value;
use mqseal_sandbox::{
    Client, Config, Grant, Login, Profile, Queue, QueueKind, QueueManager, Stanza, face,
};
use mqseal_tests::ibmmq::{gmo, open, text_md};

fn sandbox(config: Config) -> QueueManager {
    let manager = QueueManager::in_memory(config);
    manager.define(Queue { max_length: 32, ..Queue::local("Q") }).unwrap();
    manager
}

fn reading() -> (Client, Hobj) {
    let client = sandbox(Config::default()).connect(&Login::client("app")).unwrap();
    let hobj = open(&client, "Q", "").unwrap();
    (client, hobj)
}

fn send(client: &Client, md: MQMD, length: usize, options: i32) -> i32 {
    let mut pmo = MQPMO { Options: options, ..defaults::PMO };
    client.put1(&mut Target::queue("Q"), &mut md.clone(), &mut pmo, &vec![1; length]).reason
}

fn get(client: &Client, hobj: Hobj, mut md: MQMD, mut gmo: MQGMO) -> (i32, i32) {
    let Status { code, reason } = client.get(hobj, &mut md, &mut gmo, &mut [0; 200]).status;
    (code, reason)
}

#[test]
fn options_are_checked_on_every_verb() {
    let (client, hobj) = reading();
    for clash in
        [mq::MQGMO_SYNCPOINT_IF_PERSISTENT, mq::MQGMO_BROWSE_FIRST | mq::MQGMO_MARK_BROWSE_HANDLE]
    {
        let options = gmo(clash | mq::MQGMO_COMPLETE_MSG);
        assert_eq!(get(&client, hobj, defaults::MD, options), (2, 2046));
        let consumer = Box::new(|_: &_, _: Option<(_, _, &[u8])>| ());
        assert_eq!(face::consume(*client, hobj, defaults::MD, options, -1, consumer), Err(2046));
    }
    assert_eq!(
        client.open(&mut Target::queue("Q"), mq::MQOO_INPUT_SHARED | mq::MQOO_CO_OP),
        Err(2046)
    );
    assert_eq!(send(&client, text_md(), 1, mq::MQPMO_LOGICAL_ORDER), 2046);
    let subscribe = |options| {
        let mut to = Subscription { options, topic: "t".into(), ..Subscription::default() };
        client.subscribe(&mut to, mq::MQHO_NONE)
    };
    assert_eq!([subscribe(mq::MQSO_MANAGED), subscribe(mq::MQSO_CREATE)], [Err(2046), Err(2019)]);
    assert_eq!(client.close(hobj, mq::MQCO_DELETE), Err(2045));
}

#[test]
fn a_cursor_and_a_group_hold_later_calls_to_the_earlier() {
    let (client, hobj) = reading();
    let try_with = |options| get(&client, hobj, defaults::MD, gmo(options));
    assert_eq!(
        [try_with(mq::MQGMO_MSG_UNDER_CURSOR), try_with(mq::MQGMO_UNLOCK)],
        [(2, 2034), (1, 2209)]
    );
    for number in 1..=3 {
        let md = MQMD {
            GroupId: [1; 24],
            MsgSeqNumber: number,
            MsgFlags: mq::MQMF_MSG_IN_GROUP,
            ..text_md()
        };
        assert_eq!(send(&client, md, 1, 0), 0);
    }
    let order = mq::MQGMO_LOGICAL_ORDER;
    assert_eq!(
        [try_with(mq::MQGMO_BROWSE_FIRST | order), try_with(mq::MQGMO_BROWSE_NEXT)],
        [(0, 0), (2, 2259)]
    );
    assert_eq!([try_with(order), try_with(order | mq::MQGMO_SYNCPOINT)], [(0, 0), (2, 2245)]);
    assert_eq!(get(&client, hobj, MQMD { MsgId: [9; 24], ..defaults::MD }, gmo(order)), (2, 2247));
    assert_eq!(try_with(mq::MQGMO_SYNCPOINT), (1, 2245));
    let input = client.open(&mut Target::queue("Q"), mq::MQOO_INPUT_SHARED).unwrap();
    assert_eq!(get(&client, input, defaults::MD, gmo(mq::MQGMO_BROWSE_FIRST)), (2, 2036));
}

#[test]
fn persistent_segments_cannot_be_cut_or_joined_beside_a_unit_of_work() {
    let (client, hobj) = reading();
    let long = MQMD { MsgFlags: mq::MQMF_SEGMENTATION_ALLOWED, ..text_md() };
    let sent = [(long, 100, 0), (text_md(), 1, mq::MQPMO_SYNCPOINT), (long, 100, 0)];
    assert_eq!(sent.map(|(md, length, options)| send(&client, md, length, options)), [0, 0, 2255]);
    let whole = |options| get(&client, hobj, defaults::MD, gmo(mq::MQGMO_COMPLETE_MSG | options));
    assert_eq!([whole(0), whole(mq::MQGMO_SYNCPOINT)], [(2, 2255), (0, 0)]);
}

#[test]
fn reading_ahead_fixes_a_handles_options() {
    let (client, _) = reading();
    let hobj =
        client.open(&mut Target::queue("Q"), mq::MQOO_INPUT_SHARED | mq::MQOO_READ_AHEAD).unwrap();
    let reasons = [0, mq::MQGMO_CONVERT, mq::MQGMO_SYNCPOINT]
        .map(|it| get(&client, hobj, defaults::MD, gmo(it)).1);
    assert_eq!(reasons, [2033, 2457, 2046]);
}

#[test]
fn a_started_connection_is_only_its_callbacks_which_may_not_disconnect() {
    let (client, hobj) = reading();
    let (mqi, (tell, heard)) = (*client, std::sync::mpsc::channel());
    let consumer = Box::new(move |_: &_, _: Option<(_, _, &[u8])>| {
        let [mut hconn, mut code, mut reason] = [mqi.hconn, 0, 0];
        // SAFETY: every pointer is to a local.
        unsafe { face::MQDISC(&mut hconn, &mut code, &mut reason) };
        tell.send((mqi.commit(), reason)).unwrap();
    });
    face::consume(mqi, hobj, defaults::MD, gmo(0), -1, consumer).unwrap();
    send(&client, text_md(), 1, 0);
    let [mut code, mut reason] = [0; 2];
    // SAFETY: every pointer is to a local.
    unsafe { face::MQCTL(mqi.hconn, mq::MQOP_START, &defaults::CTLO, &mut code, &mut reason) };
    assert_eq!(
        (heard.recv().unwrap(), send(&client, text_md(), 1, 0), mqi.commit()),
        ((Ok(()), 2219), 2500, Err(2500))
    );
}

#[test]
fn an_inquiry_is_answered_by_the_object_that_was_named() {
    let manager = sandbox(Config::default());
    manager.define(Queue::of("ALIAS", QueueKind::Alias("Q".into()))).unwrap();
    let client = manager.connect(&Login::client("app")).unwrap();
    let alias = client.open(&mut Target::queue("ALIAS"), mq::MQOO_INQUIRE).unwrap();
    let names = [2016, 2138, 3999].map(|selector| client.name(alias, selector));
    assert_eq!(names, [Ok("ALIAS".into()), Err(2068), Err(2067)]);
}

#[test]
fn a_subscriber_reaches_a_queue_only_through_mqsub() {
    let manager = sandbox(Config::default());
    let grant = |profile, authorities| {
        manager.grant(Grant::new("app", profile, authorities).unwrap()).unwrap()
    };
    grant(Profile::Manager, "+connect");
    grant(Profile::Topic("SYSTEM.BASE.TOPIC".into()), "+sub +resume");
    assert_eq!(manager.connect(&Login::client("other")).map(drop), Err(2035));
    let subscribe = |client: &Client, options, hobj| {
        let name = if options & mq::MQSO_DURABLE == 0 { "" } else { "kept" }.into();
        client.subscribe(
            &mut Subscription { options, name, topic: "t".into(), ..Subscription::default() },
            hobj,
        )
    };
    let client = manager.connect(&Login::client("app")).unwrap();
    let (managed, _) =
        subscribe(&client, mq::MQSO_CREATE | mq::MQSO_MANAGED, mq::MQHO_NONE).unwrap();
    assert_eq!(open(&client, &client.name(managed, mq::MQCA_Q_NAME).unwrap(), ""), Err(2035));
    assert_eq!(client.put(managed, &mut text_md(), &mut defaults::PMO.clone(), b"").reason, 2039);
    assert_eq!(subscribe(&client, mq::MQSO_CREATE, managed), Err(2019));

    let admin = manager.connect(&Login::application("mqm")).unwrap();
    subscribe(&admin, mq::MQSO_CREATE | mq::MQSO_DURABLE, open(&admin, "Q", "").unwrap()).unwrap();
    let resume = || subscribe(&client, mq::MQSO_RESUME | mq::MQSO_DURABLE, mq::MQHO_NONE);
    assert_eq!(resume(), Err(2522));
    grant(Profile::Queue("Q".into()), "+get +browse");
    assert_eq!(
        get(&client, resume().unwrap().0, defaults::MD, gmo(mq::MQGMO_BROWSE_FIRST)),
        (2, 2033)
    );
}

/// What the exit below found after each get: the caller's type, and its own properties.
static SEEN: Mutex<Vec<(i32, Vec<MqProperty>)>> = Mutex::new(Vec::new());

/// An exit that tags each message with a property of its own.
unsafe extern "C" fn start_tagging(
    axp: *mut MQAXP,
    _: *mut MQAXC,
    code: *mut i32,
    reason: *mut i32,
) {
    unsafe extern "C" fn tag(axp: *mut MQAXP, _: *mut MQAXC, hconn: *mut i32) {
        // SAFETY: these are the first parameters of an exit function.
        let (axp, mqi) = unsafe { (*axp, Mqi::new((*axp).Hconfig, *hconn)) };
        match axp.Function {
            x::MQXF_PUT1 => {
                _ = mqi.set_property(axp.ExitMsgHandle, &MqProperty::new("Ours.n", Value::I32(1)))
            }
            _ => SEEN
                .lock()
                .unwrap()
                .push((axp.APICallerType, mqi.properties(axp.ExitMsgHandle).unwrap_or_default())),
        }
    }
    // SAFETY: these are MQ_INIT_EXIT's parameters, and an MQXEPO is plain data.
    unsafe {
        let options = MQXEPO { ExitProperties: raw::input("Ours"), ..std::mem::zeroed() };
        let (table, entry) = ((*axp).Hconfig, tag as *mut c_void);
        for (when, function) in [(x::MQXR_BEFORE, x::MQXF_PUT1), (x::MQXR_AFTER, x::MQXF_GET)] {
            (*table).MQXEP_Call.unwrap()(
                table,
                when,
                function,
                entry,
                Some(&options),
                &mut *code,
                &mut *reason,
            );
        }
    }
}

#[test]
fn an_exits_own_properties_travel_in_its_handle_and_no_application_sees_them() {
    let stanza = Stanza { module: None, function: String::new(), data: String::new() };
    let manager = sandbox(Config { exit: Some(stanza), ..Config::default() });
    manager.link_exit(start_tagging);
    let client = manager.connect(&Login::internal()).unwrap();
    send(&client, text_md(), 1, 0);
    let got = client.receive_from(Target::queue("Q"), mq::MQGMO_PROPERTIES_FORCE_MQRFH2).unwrap();
    assert_eq!(got.data, [1]);
    assert_eq!(*SEEN.lock().unwrap(), [(2, vec![MqProperty::new("Ours.n", Value::I32(1))])]);
}
