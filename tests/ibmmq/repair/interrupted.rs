//! A reseal that is killed, on a queue that is deeper than a unit of work.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use libmqm_sys::MQMD;
use mqseal_sandbox::Config;
use mqseal_tests::ibmmq::text_md;

use super::{ALLOW, Host, assert_refused, old_md};

fn host() -> Host {
    Host::with(ALLOW, Config { max_uncommitted: Some(15), ..Config::default() })
}

/// Starts a reseal, and kills it once it has added this many bytes to the queue manager's log.
fn kill_after(host: &Host, bytes: u64) {
    let log = File::open(host.manager.dir.join("queues.log")).unwrap();
    let end = log.metadata().unwrap().len() + bytes;
    let mut command = host.site.command(&["queue", "reseal", "--broker", "ibmmq:QM"]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while log.metadata().unwrap().len() < end && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(status.success() || status.signal() == Some(9), "{status}");
}

#[test]
fn kill_9_loses_and_doubles_nothing_and_a_rerun_restores_the_order() {
    let host = host();
    // Their descriptors and lengths are alike, so only their places tell them apart.
    let md = |n: i32| MQMD { MsgId: [1; 24], Priority: n % 2, ..old_md() };
    host.backlog((0..600).map(|n| (md(n), &[][..], format!("SECRET {n:04}"))));
    let mut expected = host.bodies();
    for round in 0..8 {
        kill_after(&host, 3000 + 9973 * round);
        let late = format!("SECRET late {round}");
        host.manager.put("app", "PAY.Q", &late).unwrap();
        expected.push(late);
        let (mut found, mut all) = (host.bodies(), expected.clone());
        found.sort();
        all.sort();
        assert_eq!(found, all);
    }
    host.run("queue reseal").ok();
    assert_eq!((host.counts("PAY.Q"), host.bodies()), ([608, 0], expected));
    assert!(!host.site.dir().join("audit/reseal").exists());
}

#[test]
fn the_order_is_restored_although_no_message_needs_resealing_any_more() {
    let host = host();
    host.plant(old_md(), "SECRET first");
    let client = host.manager.connect("app");
    for n in 0..9 {
        let (to, body) = (mqseal_mqi::Target::queue("PAY.Q"), format!("SECRET {n}"));
        // The queue manager has no room for this one's segments in one unit of work.
        let (flags, body) = if n == 7 { (1, body.repeat(2000)) } else { (0, body) };
        host.alter(|queue| queue.max_length = 800);
        client.send(to, MQMD { MsgFlags: flags, ..text_md() }, &[], body.as_bytes()).unwrap();
    }
    let expected = host.bodies();
    assert_refused(&host.run("queue reseal"), "MAXUMSGS");
    let list = host.run("queue list");
    assert!(list.stderr.contains("PAY.Q is out of order"), "{list:?}");
    assert_eq!(host.counts("PAY.Q"), [10, 0]);

    let note = std::fs::read_dir(host.site.dir().join("audit/reseal")).unwrap().next();
    let note = note.unwrap().unwrap().path();
    let noted = std::fs::read_to_string(&note).unwrap();
    std::fs::write(&note, format!("{noted}not a rank\n")).unwrap();
    assert!(host.run("queue reseal").stderr.contains("the order of PAY.Q, is damaged"));
    // As a kill leaves it, halfway through a line.
    std::fs::write(&note, format!("{noted}3 0a")).unwrap();

    let settings = host.manager.dir.join("qm.json");
    let text = std::fs::read_to_string(&settings).unwrap();
    std::fs::write(settings, text.replace("\"max_uncommitted\": 15", "\"max_uncommitted\": 99"))
        .unwrap();
    host.run("queue reseal").ok();
    assert_eq!((host.bodies(), host.run("queue list").stderr), (expected, String::new()));
}
