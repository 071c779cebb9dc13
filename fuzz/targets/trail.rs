//! The audit trail's reader, exports and verifier. Only genuine records may pass.
//!
//! The input is a trail file, and also the checkpoints that it is held against.

#![no_main]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use mqseal_fuzz::{scratch, seed};
use mqseal_trail::{
    Action, Checkpoints, Config, Event, Outcome, Records, Scope, Status, Trail, Verdict, verify,
};

const KEY: [u8; 32] = [7; 32];

struct Site {
    dir: PathBuf,
    file: PathBuf,
    genuine: Vec<u8>,
    checkpoints: Vec<u8>,
    records: Vec<String>,
}

static SITE: LazyLock<Site> = LazyLock::new(|| {
    let [written, dir] = ["trail/written", "trail/input"].map(scratch);
    let checkpoints = written.join("checkpoints");
    if !checkpoints.exists() {
        let checkpoints = Checkpoints::File(checkpoints.clone());
        let trail = Trail::new(Config { dir: written.clone(), checkpoints, program: "f".into() });
        trail.record(&Event::new(Action::Load, Outcome::Failed)).unwrap();
        trail.set_key(&KEY);
        let put = Event::new(Action::Put, Outcome::Ok);
        trail.record(&Event { user: "é\"\n", rule: "r", key: &[1; 32], ..put }).unwrap();
        trail.record(&Event { policy: "p", ..Event::new(Action::Load, Outcome::Ok) }).unwrap();
    }
    let mut files = fs::read_dir(&written).unwrap().map(|entry| entry.unwrap().path());
    let file = files.find(|path| *path != checkpoints).unwrap();
    Site {
        genuine: fs::read(&file).unwrap(),
        checkpoints: fs::read(checkpoints).unwrap(),
        records: records(&written),
        file: dir.join(file.file_name().unwrap()),
        dir,
    }
});

fuzz_target!(
    init: {
        seed("trail", [&SITE.genuine, &SITE.checkpoints]);
        assert_eq!(verdict(&SITE.genuine, &SITE.checkpoints), Verdict::Pass);
    },
    |input: &[u8]| {
        verdict(&SITE.genuine, input);
        if verdict(input, &SITE.checkpoints) == Verdict::Pass {
            assert_eq!(records(&SITE.dir), SITE.records);
        }
        Status::of(Records::open(&SITE.dir, None), None);
        for record in Records::open(&SITE.dir, None) {
            for line in [record.to_json(), record.to_cef(), record.to_rfc5424()] {
                assert!(!line.contains(char::is_control), "{line:?}");
            }
        }
    }
);

fn verdict(trail: &[u8], mut checkpoints: &[u8]) -> Verdict {
    // Some file systems flush a file that is overwritten.
    let _ = fs::remove_file(&SITE.file);
    fs::write(&SITE.file, trail).unwrap();
    let (dir, key) = (&*SITE.dir, Some(&KEY));
    let scope = Scope { dir, key, checkpoints: Some(&mut checkpoints), hosts: &[], since: None };
    verify(scope).unwrap().verdict
}

fn records(dir: &Path) -> Vec<String> {
    let mut records: Vec<_> = Records::open(dir, None).map(|record| record.to_json()).collect();
    records.sort();
    records
}
