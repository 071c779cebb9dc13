//! `audit scan` against `sha256sum`. `MQSEAL_SCAN_GIB` sets how much is read.

use std::process::{Command, Stdio};

use mqseal_benches::site;
use mqseal_tests::succeeds;

use crate::{count, median, ratio, time};

const EXTENT: usize = 64 << 20;

pub fn run() {
    let gib: usize =
        std::env::var("MQSEAL_SCAN_GIB").map_or(1, |gib| gib.parse().expect("a number"));
    let site = site(false, "");
    let manager = site.manager("QM", &["PAY.Q"]);
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..4000 {
        manager.put("app", "PAY.Q", &"x".repeat(rng.usize(100..4000))).expect("the put works");
    }
    // Without its first line it is an unknown format, as IBM MQ's log extents are.
    let records = std::fs::read(manager.dir.join(mqseal_sandbox::LOG_FILE))
        .expect("it has a log")
        .split_off(30);
    let (dir, extent) =
        (site.dir().join("logs"), &records.repeat(EXTENT / records.len() + 1)[..EXTENT]);
    std::fs::create_dir(&dir).expect("the folder is made");
    let files: Vec<_> =
        (0..(gib << 30) / EXTENT).map(|number| dir.join(format!("S{number:07}.LOG"))).collect();
    files.iter().for_each(|file| std::fs::write(file, extent).expect("the disk has room"));

    let mut peak = 0;
    let round = |_| {
        let theirs = time(1, || drop(succeeds(Command::new("sha256sum").args(&files))));
        let ours = time(1, || {
            let mut scan = site
                .command(&["audit", "scan", "logs", "--find", "a secret"])
                .stdout(Stdio::null())
                .spawn()
                .expect("it runs");
            while scan.try_wait().expect("it is ours").is_none() {
                let status = std::fs::read_to_string(format!("/proc/{}/status", scan.id()))
                    .unwrap_or_default();
                let kib = status
                    .split("VmHWM:")
                    .nth(1)
                    .and_then(|rest| rest.split_whitespace().next()?.parse().ok());
                peak = peak.max(kib.unwrap_or(0));
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            assert!(scan.wait().expect("it is ours").success());
        });
        (ours, theirs)
    };
    let rounds: Vec<_> = (0..3).map(round).collect();
    let beside = format!("{:.1} s, verifying every envelope", median(rounds.iter().map(|it| it.0)));
    ratio(
        &format!("`audit scan` of {gib} GiB, over `sha256sum`"),
        rounds.iter().map(|it| it.0 / it.1),
        "at most 2",
        &beside,
    );
    count("Its peak memory", &format!("{} MiB", peak / 1024), "under 100 MiB", "");
}
