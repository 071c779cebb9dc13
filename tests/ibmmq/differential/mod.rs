//! Random call sequences give the same results with the exit as on a queue manager without it.

mod messages;
mod side;

use std::collections::BTreeSet;
use std::ops::RangeFrom;

use fastrand::Rng;
use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_mqformat::defaults;
use mqseal_mqformat::options::{BROWSE, UNDER_CURSOR};
use mqseal_sandbox::{Config, Queue, QueueKind, Switches};
use mqseal_selector::testing::Generator;
use mqseal_tests::ibmmq::Manager;
use mqseal_tests::{Site, files_holding};

use messages::{BODY_MARK, PROPERTY_MARK, id, pick};
use side::{Get, Outcome, Program, Step, TOPIC};

const RULES: &str = r#"
[[protect]]
name = "whole"
queues = ["WHOLE"]
allow.get = ["user:app"]

[[protect]]
name = "shown"
queues = ["SHOWN"]
cipher = "chacha20-poly1305"
properties.clear = ["CLEAR"]
properties.searchable = ["SEARCHABLE"]
allow.get = ["user:app"]

[[protect]]
name = "topic"
topics = ["TOPIC"]
allow.get = ["user:app"]

[[protect]]
name = "readable"
queues = ["READABLE"]
encrypt_rfh2_header = false
allow.get = ["user:app"]
"#;

const PROPCTL: [(i32, &str); 5] = [
    (mq::MQPROP_NONE, "PROPCTL(NONE)"),
    (mq::MQPROP_COMPATIBILITY, "PROPCTL(COMPAT)"),
    (mq::MQPROP_ALL, "PROPCTL(ALL)"),
    (mq::MQPROP_FORCE_MQRFH2, "PROPCTL(FORCE)"),
    (mq::MQPROP_V6COMPAT, "PROPCTL(V6COMPAT)"),
];

const OPTIONS: [(i32, &str); 19] = [
    (mq::MQGMO_BROWSE_FIRST, "browse first"),
    (mq::MQGMO_BROWSE_NEXT, "browse next"),
    (mq::MQGMO_BROWSE_MSG_UNDER_CURSOR, "browse under the cursor"),
    (mq::MQGMO_MSG_UNDER_CURSOR, "get under the cursor"),
    (mq::MQGMO_LOCK, "lock"),
    (mq::MQGMO_SYNCPOINT, "syncpoint"),
    (mq::MQGMO_CONVERT, "convert"),
    (mq::MQGMO_WAIT, "wait"),
    (mq::MQGMO_LOGICAL_ORDER, "logical order"),
    (mq::MQGMO_NO_PROPERTIES, "no properties"),
    (mq::MQGMO_PROPERTIES_IN_HANDLE, "properties in a handle"),
    (mq::MQGMO_PROPERTIES_FORCE_MQRFH2, "properties in an RFH2"),
    (mq::MQGMO_PROPERTIES_COMPATIBILITY, "compatible properties"),
    (mq::MQGMO_SYNCPOINT_IF_PERSISTENT, "syncpoint if persistent"),
    (mq::MQGMO_MARK_BROWSE_HANDLE, "mark"),
    (mq::MQGMO_UNMARK_BROWSE_HANDLE, "unmark"),
    (mq::MQGMO_UNMARKED_BROWSE_MSG, "unmarked"),
    (mq::MQGMO_COMPLETE_MSG, "complete"),
    (mq::MQGMO_ALL_MSGS_AVAILABLE, "all available"),
];

const BEHAVIOURS: [&str; 26] = [
    "a bridge header",
    "a dead letter",
    "a malformed RFH2",
    "a message handle",
    "an EBCDIC header",
    "an RFH",
    "an empty payload",
    "chained headers",
    "UTF-16 folders",
    "MQPUT1",
    "a refused put",
    "a callback",
    "an exact buffer",
    "a buffer one byte short",
    "an empty probe",
    "2079",
    "2110",
    "2120",
    "to EBCDIC",
    "by MsgId",
    "by CorrelId",
    "by token",
    "a redelivery",
    "a version 1 MQMD",
    "a version 1 MQGMO",
    "a selector",
];

/// A publication has an id of MQ's making, and a place in no group.
const NOT_ON_TOPICS: [&str; 2] = ["by MsgId", "logical order"];

#[test]
fn sealing_whole_messages_changes_nothing() {
    compare("WHOLE", true);
}

#[test]
fn clear_and_searchable_properties_change_nothing() {
    compare("SHOWN", true);
}

#[test]
fn leaving_the_rfh2_readable_changes_nothing() {
    compare("READABLE", false);
}

#[test]
fn sharing_a_subscriptions_handle_changes_nothing() {
    compare(TOPIC, true);
}

/// The four tests share out the settings of the switches, with one sequence for each.
/// `MQSEAL_ROUNDS` multiplies that, and from 4 on gives each test every setting.
fn compare(queue: &str, hides_properties: bool) {
    let share = ["WHOLE", "SHOWN", "READABLE", TOPIC].iter().position(|it| *it == queue).unwrap();
    let names = mqseal_selector::testing::NAMES.map(|name| format!("{name:?}"));
    let rules = RULES
        .replace("\"CLEAR\"", &names[..2].join(","))
        .replace("\"SEARCHABLE\"", &names[2..5].join(","));
    let site = Site::new(&rules);
    let rounds: u64 = std::env::var("MQSEAL_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut reached = BTreeSet::new();
    let each = 1 << (Switches::COUNT - 2);
    for seed in 0..rounds * each {
        let quarter = (share as u64 + seed + seed / each) % 4;
        let switches = Switches::from_bits((seed % each + quarter * each) as u32);
        let config = Config { switches, ..Config::default() };
        let plain = site.manager_with(&format!("plain/{seed}"), config.clone(), &[]);
        let config = Config { exit: Some(site.stanza()), ..config };
        let sealed = site.manager_with(&format!("sealed/{seed}"), config, &[]);
        if seed == 100 {
            site.run(&["key", "rotate", &queue.to_lowercase()]).ok();
        }
        sequence(seed, queue, [&plain, &sealed], &mut reached);
    }

    let names = PROPCTL.iter().chain(&OPTIONS).map(|(_, name)| *name).chain(BEHAVIOURS);
    let applies = |name: &&str| queue != TOPIC || !NOT_ON_TOPICS.contains(name);
    let missed: Vec<_> = names.filter(applies).filter(|name| !reached.contains(*name)).collect();
    assert!(missed.is_empty(), "no sequence reached {missed:?}");
    let holds = |folder, mark| !files_holding(&site.dir().join(folder), mark).is_empty();
    assert!(holds("plain", BODY_MARK) && holds("plain", PROPERTY_MARK));
    assert!(
        !holds("sealed", BODY_MARK) && !holds("audit", BODY_MARK) && !holds("audit", PROPERTY_MARK)
    );
    assert_eq!(holds("sealed", PROPERTY_MARK), !hides_properties);
    assert_eq!(site.log(), "");
}

fn sequence(seed: u64, queue: &str, managers: [&Manager; 2], reached: &mut BTreeSet<String>) {
    let (rng, generator) = (&mut Rng::with_seed(seed), &mut Generator::new(seed));
    let (propctl, propctl_name) = pick(rng, &PROPCTL);
    let name = if queue == TOPIC { TOPIC } else { pick(rng, &[queue, "ALIAS"]) };
    let mut ids = rng.bool().then_some(10..);
    let mut sides = managers.map(|manager| {
        manager.define(Queue { propctl, ..Queue::local(queue) });
        manager.define(Queue { propctl, ..Queue::of("ALIAS", QueueKind::Alias(queue.into())) });
        [Program::new(manager, name), Program::new(manager, name)]
    });
    let (mut history, mut selecting) = (Vec::new(), [false; 2]);
    // A get that did not fit is often tried again, with the length that it gave or one less.
    let mut retry: Option<(usize, Get, i32)> = None;
    for _ in 0..80 {
        let again = retry.take().filter(|_| rng.u8(..4) > 0);
        let (who, step) = match again {
            Some((who, get, length)) => {
                (who, Step::Get(Get { room: length - rng.i32(0..2), ..get }))
            }
            None => (usize::from(rng.u8(..4) == 0), step(rng, generator)),
        };
        let step =
            fit(step, queue, ids.as_mut(), selecting[who], sides[0][who].has_lost_its_place());
        let [expected, found] = sides.each_mut().map(|programs| programs[who].make(&step));
        history.push(format!("{who}: {} -> {}", summary(&step), expected.reason));
        assert!(
            found == expected,
            "seed {seed}, {propctl_name}, {:?}:\n{}\n{}",
            managers[0].sandbox.config().switches,
            history.join("\n"),
            difference(&expected, &found)
        );

        let mut note = |name: &str, holds: bool| reached.extend(holds.then(|| name.to_owned()));
        match &step {
            Step::Put { message, one, .. } => {
                message.kinds.iter().for_each(|kind| note(kind, expected.reason == 0));
                note("MQPUT1", *one);
                note("a refused put", expected.reason == mq::MQRC_RFH_ERROR);
            }
            Step::Get(get) | Step::Consume(get) if expected.code != mq::MQCC_FAILED => {
                note_get(get, &expected, &mut note);
                note(propctl_name, true);
                note("a selector", selecting[who]);
                note("a callback", matches!(step, Step::Consume(_)));
                if expected.reason == mq::MQRC_TRUNCATED_MSG_FAILED {
                    retry = Some((who, *get, expected.length as i32));
                }
            }
            Step::Reopen(selector) if expected.reason == 0 => selecting[who] = !selector.is_empty(),
            _ => {}
        }
    }
    drop(sides);
    assert_eq!(managers[0].depth(queue), managers[1].depth(queue));
}

/// Leaves out what the manual says that an application can notice.
fn fit(
    mut step: Step,
    queue: &str,
    ids: Option<&mut RangeFrom<u8>>,
    selects: bool,
    lost: bool,
) -> Step {
    let has_twins = ids.is_none();
    match &mut step {
        Step::Put { message, .. } => {
            let md = &mut message.md;
            md.MsgId = ids.and_then(Iterator::next).map_or(md.MsgId, id);
            if queue == TOPIC {
                (md.MsgFlags, md.GroupId, md.MsgSeqNumber) = (0, id(0), 1);
            }
        }
        Step::Get(get) | Step::Consume(get) => {
            if queue == TOPIC || has_twins && selects && get.gmo.Options & BROWSE != 0 {
                get.gmo.Options &= !mq::MQGMO_LOGICAL_ORDER;
            }
            let by_cursor = mq::MQGMO_BROWSE_NEXT | UNDER_CURSOR;
            if queue == TOPIC && lost && get.gmo.Options & by_cursor != 0 {
                get.gmo.Options = get.gmo.Options & !by_cursor | mq::MQGMO_BROWSE_FIRST;
            }
        }
        // MQ tests a subscription's selector once, when the message is published.
        Step::Reopen(selector) if queue == TOPIC => {
            *selector = selector.replace(" OR JMSRedelivered", "")
        }
        _ => {}
    }
    step
}

fn note_get(get: &Get, got: &Outcome, note: &mut impl FnMut(&str, bool)) {
    OPTIONS.iter().for_each(|(option, name)| note(name, get.gmo.Options & option != 0));
    let (room, too_long) = (get.room as usize, got.reason == mq::MQRC_TRUNCATED_MSG_FAILED);
    note(&got.reason.to_string(), true);
    note("an exact buffer", got.reason == 0 && room == got.length);
    note("a buffer one byte short", too_long && room + 1 == got.length);
    note("an empty probe", too_long && room == 0);
    let converts = get.gmo.Options & mq::MQGMO_CONVERT != 0;
    note("to EBCDIC", converts && got.reason == 0 && get.md.CodedCharSetId == 500);
    note("by MsgId", get.md.MsgId != id(0));
    note("by CorrelId", get.md.CorrelId != id(0));
    note("by token", get.gmo.MatchOptions == mq::MQMO_MATCH_MSG_TOKEN);
    note("a redelivery", got.descriptor.contains("BackoutCount: 1"));
    note("a version 1 MQMD", get.md.Version == 1);
    note("a version 1 MQGMO", get.gmo.Version == 1);
}

fn step(rng: &mut Rng, generator: &mut Generator) -> Step {
    match rng.u8(..100) {
        0..36 => {
            let options = pick(rng, &[0, 0, 0, mq::MQPMO_SYNCPOINT]);
            let pmo = MQPMO { Version: rng.i32(1..4), Options: options, ..defaults::PMO };
            Step::Put {
                message: messages::message(rng, generator).into(),
                pmo,
                one: rng.u8(..4) == 0,
            }
        }
        36..80 => {
            let (mark, unmarked) = (mq::MQGMO_MARK_BROWSE_HANDLE, mq::MQGMO_UNMARKED_BROWSE_MSG);
            let more = [
                mq::MQGMO_LOCK,
                mq::MQGMO_LOCK,
                mark,
                mark | unmarked,
                mq::MQGMO_UNMARK_BROWSE_HANDLE,
            ];
            let lock = if rng.bool() { 0 } else { pick(rng, &more) };
            let how = [
                0,
                0,
                0,
                mq::MQGMO_SYNCPOINT,
                mq::MQGMO_SYNCPOINT,
                mq::MQGMO_SYNCPOINT_IF_PERSISTENT,
                mq::MQGMO_BROWSE_FIRST | lock,
                mq::MQGMO_BROWSE_NEXT | lock,
                mq::MQGMO_BROWSE_NEXT,
                mq::MQGMO_BROWSE_MSG_UNDER_CURSOR | lock,
                mq::MQGMO_MSG_UNDER_CURSOR,
            ];
            let how = if rng.u8(..40) == 0 { mq::MQGMO_UNLOCK } else { pick(rng, &how) };
            Step::Get(get(rng, how, 40_000))
        }
        80..87 => {
            let sweep = mq::MQGMO_BROWSE_FIRST
                | mq::MQGMO_UNMARKED_BROWSE_MSG
                | mq::MQGMO_MARK_BROWSE_HANDLE;
            let in_unit = [mq::MQGMO_SYNCPOINT, mq::MQGMO_SYNCPOINT_IF_PERSISTENT];
            let how = pick(rng, &[0, 0, in_unit[0], in_unit[1], mq::MQGMO_BROWSE_NEXT, sweep]);
            let mut get = get(rng, how, -1);
            get.gmo.Options &= !mq::MQGMO_WAIT;
            Step::Consume(get)
        }
        87..91 => Step::Reopen(match rng.u8(..8) {
            0 => String::new(),
            1 => format!("secret = '{PROPERTY_MARK}' AND JMSPriority < 9"),
            2 => "JMSType = 'order' OR Root.MQMD.Encoding = 273 OR JMSRedelivered".into(),
            _ => generator.selector(),
        }),
        91..96 => Step::Commit,
        _ => Step::BackOut,
    }
}

fn get(rng: &mut Rng, how: i32, ample: i32) -> Get {
    let mut sometimes = |option, one_in| if rng.u8(..one_in) == 0 { option } else { 0 };
    let mut options = how
        | sometimes(mq::MQGMO_CONVERT, 3)
        | sometimes(mq::MQGMO_ACCEPT_TRUNCATED_MSG, 5)
        | sometimes(mq::MQGMO_LOGICAL_ORDER, 10)
        | sometimes(mq::MQGMO_COMPLETE_MSG, 20)
        | sometimes(mq::MQGMO_ALL_MSGS_AVAILABLE, 30)
        | sometimes(mq::MQGMO_WAIT, 20);
    let (message_id, correlation) = (sometimes(1, 8) * 3, sometimes(1, 8));
    let matching = [mq::MQMO_MATCH_MSG_TOKEN * sometimes(1, 20), defaults::GMO.MatchOptions];
    options |=
        pick(rng, &[0, 0, 0, 0, 0, OPTIONS[9].0, OPTIONS[10].0, OPTIONS[11].0, OPTIONS[12].0]);
    let md = MQMD {
        Version: pick(rng, &[1, 2, 2]),
        MsgId: id(message_id as u8),
        CorrelId: id(correlation as u8),
        Encoding: pick(rng, &[546, 273]),
        CodedCharSetId: pick(rng, &[0, 1208, 819, 500, 1200]),
        ..defaults::MD
    };
    let gmo = MQGMO {
        Version: pick(rng, &[1, 2, 3, 4, 4, 4]),
        Options: options,
        WaitInterval: 1,
        MatchOptions: matching[usize::from(matching[0] == 0)],
        ..defaults::GMO
    };
    let any = rng.i32(0..700);
    Get { md, gmo, room: pick(rng, &[ample, ample, ample, 0, any, any]), with_handle: rng.bool() }
}

fn summary(step: &Step) -> String {
    let describe = |Get { md, gmo, room, with_handle }: &Get| {
        let named = OPTIONS.iter().filter(|(option, _)| gmo.Options & option != 0);
        let names: Vec<_> = named.map(|(_, name)| *name).collect();
        let versions = (md.Version, gmo.Version);
        format!(
            "{names:?} {:#x}, versions {versions:?}, matching {}, room {room}, handle {with_handle}",
            gmo.Options, gmo.MatchOptions
        )
    };
    match step {
        Step::Put { message, pmo, .. } => format!("put {:?} {}", message.kinds, pmo.Options),
        Step::Get(get) => format!("get {}", describe(get)),
        Step::Consume(get) => format!("consume {}", describe(get)),
        other => format!("{other:?}"),
    }
}

fn difference(expected: &Outcome, found: &Outcome) -> String {
    let lines =
        |Outcome { reason, length, descriptor, options, data, properties, .. }: &Outcome| {
            let mut lines =
                vec![format!("{reason}, {length} bytes"), data.escape_ascii().to_string()];
            lines.push(properties.join(" "));
            let fields = descriptor.split(':').chain(options.split(':')).collect::<Vec<_>>();
            lines.extend(
                fields
                    .windows(2)
                    .map(|pair| format!("{}:{}", pair[0].rsplit(' ').next().unwrap(), pair[1])),
            );
            lines
        };
    let pairs = lines(expected).into_iter().zip(lines(found)).filter(|(a, b)| a != b);
    pairs.map(|(a, b)| format!("expected {a:.900}\n   found {b:.900}\n")).collect()
}
