//! `audit scan` against `sha256sum`. `MQSEAL_SCAN_GIB` sets how much of each kind is read.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use mqseal_benches::site;
use mqseal_tests::activemq::Clients;
use mqseal_tests::{Site, succeeds};

use crate::{count, median, ratio, time};

const FILE: usize = 64 << 20;

pub fn run() {
    let gib: usize =
        std::env::var("MQSEAL_SCAN_GIB").map_or(1, |gib| gib.parse().expect("a number"));
    let site = site(false, "");
    let manager = site.manager("QM", &["PAY.Q"]);
    let mut rng = fastrand::Rng::with_seed(7);
    let mut dump = String::from("* Queue = PAY.Q\n");
    let mut rows = String::new();
    for number in 0..2000 {
        manager.put("app", "PAY.Q", &"x".repeat(rng.usize(100..4000))).expect("the put works");
        let data = manager.stored("PAY.Q").data;
        manager.get("app", "PAY.Q").expect("the get works");
        dump += "A VER 2\nA ENC 546\nA CCS 1208\nA FMT         \n";
        dump.extend(data.chunks(25).map(|line| format!("X {}\n", hex::encode_upper(line))));
        rows += &format!("{number}\t\\\\x{}\n", hex::encode(data));
    }
    // Without its first line it is an unknown format, as IBM MQ's log extents are.
    let log = fs::read(manager.dir.join(mqseal_sandbox::LOG_FILE)).expect("it has a log");
    let kinds = [
        ("log extents", Some(log[30..].to_vec())),
        ("KahaDB journals", journal(&site)),
        ("`dmpmqmsg` files", Some(dump.into_bytes())),
        ("rows in hex", Some(rows.into_bytes())),
    ];
    let (dir, mut peak) = (site.dir().join("scanned"), 0);
    for (kind, content) in kinds {
        let Some(content) = content else { continue };
        let content = content.repeat(FILE.div_ceil(content.len()));
        fs::create_dir(&dir).expect("the folder is made");
        let files: Vec<_> =
            (1..=(gib << 30) / FILE).map(|it| dir.join(format!("{it}.log"))).collect();
        files.iter().for_each(|file| fs::write(file, &content).expect("the disk has room"));
        let round = |_| {
            let theirs = time(1, || drop(succeeds(Command::new("sha256sum").args(&files))));
            (time(1, || peak = peak.max(scan(&site, &dir))), theirs)
        };
        let rounds: Vec<_> = (0..3).map(round).collect();
        ratio(
            &format!("`audit scan` of {gib} GiB of {kind}, over `sha256sum`"),
            rounds.iter().map(|it| it.0 / it.1),
            "at most 2",
            &format!("{:.1} s, verifying every envelope", median(rounds.iter().map(|it| it.0))),
        );
        fs::remove_dir_all(&dir).expect("the folder is ours");
    }
    count("Its peak memory", &format!("{} MiB", peak / 1024), "under 100 MiB", "");
}

/// The batches that a real broker wrote for messages of 1 KiB, and for their acknowledgements.
fn journal(site: &Site) -> Option<Vec<u8>> {
    let (mut clients, mut broker) = (Clients::start()?, site.broker("broker"));
    broker.start();
    clients.run(&["send", &broker.as_user("app"), "PAY.Q", &"x".repeat(1024), "n=#", "2000"]);
    clients.receive(&broker.as_user("app"), "PAY.Q", "", 2000);
    broker.stop();
    let mut journal = fs::read(broker.data().join("kahadb/db-1.log")).expect("it has a journal");
    journal.truncate(memchr::memmem::find(&journal, b"-qMa4\0")?);
    Some(journal)
}

/// Gives its peak memory in KiB.
fn scan(site: &Site, dir: &Path) -> u64 {
    let mut command = site.command(&["audit", "scan", "--find", "a secret"]);
    let mut scan = command.arg(dir).stdout(Stdio::null()).spawn().expect("it runs");
    let mut peak = 0;
    while scan.try_wait().expect("it is ours").is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", scan.id())).unwrap_or_default();
        let kib =
            status.split("VmHWM:").nth(1).and_then(|it| it.split_whitespace().next()?.parse().ok());
        peak = peak.max(kib.unwrap_or(0));
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(scan.wait().expect("it is ours").success());
    peak
}
