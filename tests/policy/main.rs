//! `init`, `policy check`, `policy explain` and `policy apply`, as an administrator runs them.

mod apply;
mod check;
mod edits;
mod examples;
mod explain;
mod init;

use mqseal_tests::Site;
use serde_json::Value;

const PAYMENTS: &str = "[[protect]]\nname = 'pay'\nqueues = ['PAY.*']\nallow.get = ['user:ann']\n";

/// What a command that succeeds prints under `--json`.
#[track_caller]
fn json(site: &Site, args: &[&str]) -> Value {
    serde_json::from_str(&site.run(&[args, &["--json"]].concat()).ok()).unwrap()
}

/// The codes of a report's warnings.
fn codes(report: &Value) -> Vec<&str> {
    let warnings = report["warnings"].as_array().unwrap();
    warnings.iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

/// Writes the live policy, with `from` replaced by `to`, as `edit.toml`.
fn draft(site: &Site, from: &str, to: &str) -> &'static str {
    let live = std::fs::read_to_string(site.policy()).unwrap();
    assert!(live.contains(from), "{from}");
    std::fs::write(site.dir().join("edit.toml"), live.replace(from, to)).unwrap();
    "edit.toml"
}
