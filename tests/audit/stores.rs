//! What the scan's tests share.

use std::fs;
use std::path::Path;
use std::process::Command;

use mqseal_tests::activemq::scan;
use mqseal_tests::{Site, succeeds};
use serde_json::{Value, json};

use crate::CARD;

/// One envelope, whose payload is card numbers.
pub fn envelope(site: &Site) -> Vec<u8> {
    let manager = site.manager("source", &["PAY.Q"]);
    manager.put("app", "PAY.Q", &CARD.repeat(30)).unwrap();
    manager.stored("PAY.Q").data
}

/// Scans a new folder with these files.
pub fn scan_files(site: &Site, files: &[(&str, &[u8])], options: &[&str]) -> Value {
    let dir = tempfile::tempdir_in(site.dir()).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(dir.path().join(name), bytes).unwrap());
    scan(site, &[dir.path()], options)
}

/// Each destination's name, and its sealed, clear and damaged messages.
pub fn rows(report: &Value) -> Vec<Value> {
    let all = report["destinations"].as_array().unwrap().iter();
    all.map(|row| json!([row["name"], row["sealed"], row["clear"], row["damaged"]])).collect()
}

pub fn count(report: &Value, kind: &str) -> usize {
    report["findings"].as_array().unwrap().iter().filter(|it| it["kind"] == kind).count()
}

/// What a shell command prints, when it is run in `dir`.
pub fn output_of(dir: &Path, command: &str) -> Vec<u8> {
    let out = tempfile::NamedTempFile::new().unwrap();
    let script = format!("set -o pipefail; {{ {command}; }} >\"$0\"");
    succeeds(Command::new("bash").args(["-c", &script]).arg(out.path()).current_dir(dir));
    fs::read(out.path()).unwrap()
}

/// Makes the active key an old one, and gives its id.
pub fn retire(site: &Site) -> String {
    site.run(&["key", "rotate", "pay"]).ok();
    site.keys("retired").remove(0)
}

/// Asserts that the scan, `recover` and `key destroy` all find `sealed` messages of `key` in `path`.
#[track_caller]
pub fn assert_all_read(site: &Site, key: &str, path: &Path, sealed: usize, what: &str) {
    let report = scan(site, &[path], &["--find", "Lee"]);
    let counts = json!([report["verdict"], report["verified"], report["partial"]]);
    assert_eq!(counts, json!(["pass", sealed, 0]), "{what}: {report:#}");
    let (path, out) = (path.to_str().unwrap(), tempfile::tempdir_in(site.dir()).unwrap());
    let recovered = site.run(&["recover", path, "--out", out.path().to_str().unwrap()]).ok();
    assert!(recovered.starts_with(&format!("Recovered {sealed} m")), "{what}: {recovered}");
    let run = site.run(&["key", "destroy", key, "--scan", path]);
    assert!(run.stderr.contains(&format!("needed by {sealed} m")), "{what}: {run:?}");
}
