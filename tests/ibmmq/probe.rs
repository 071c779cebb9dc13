//! The probe that is shipped for real queue managers reports what the sandbox's settings say.
//! That checks the probe, and that each setting does something.

mod script;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use mqseal_sandbox::{Config, Queue, QueueManager, Stanza};
use mqseal_tests::{installed, succeeds};
use serde_json::json;
use tempfile::TempDir;

type Answers = BTreeMap<String, String>;
type Listed = &'static [(&'static str, &'static str)];

const AS_CALLBACKS: &str = "client_gets_arrive_as_callbacks";

/// The answers with every setting off.
const USUAL: Listed = &[
    ("get-route", "GET"),
    ("consumer-route", "CALLBACK"),
    ("put-properties", "handle"),
    ("skip-reason", "yes"),
    ("skip-after", "no"),
    ("before-get", "yes"),
    ("after-get", "yes"),
    ("unit-of-work", "yes"),
    ("open-selector", "yes"),
    ("backout-mark", "yes"),
    ("callback-replace", "yes"),
    ("callback-get", "yes"),
    ("callback-resume", "yes"),
    ("callback-register", "yes"),
    ("callback-suppress", "yes"),
    ("register-move", "yes"),
    ("convert-needed", "yes"),
    ("convert-unasked", "no"),
    ("convert-blank", "yes"),
    ("convert-same", "yes"),
    ("convert-cut", "no"),
    ("convert-empty", "no"),
    ("convert-swap", "yes"),
    ("token-in-order", "yes"),
    ("token-of-removal", "yes"),
    ("complete-if-persistent", "yes 2046"),
    ("complete-mark", "yes 2046"),
    ("fresh-format", "none 2471"),
    ("caller-type", "EXTERNAL"),
    ("user-changes", "no"),
];

/// The answers that a setting changes for a client.
fn changed_by(setting: &str) -> Listed {
    match setting {
        "conversion_exit_without_convert" => &[("convert-unasked", "yes")],
        "conversion_exit_on_truncation" => &[("convert-cut", "yes"), ("convert-empty", "yes")],
        "conversion_exit_only_if_needed" => &[("convert-blank", "no"), ("convert-same", "no")],
        "conversion_exit_cannot_swap" => &[("convert-swap", "no")],
        "after_exit_follows_skip" => &[("skip-after", "yes")],
        "handles_arrive_as_rfh2" => &[("put-properties", "RFH2")],
        "user_adopted_late" => &[("user-changes", "yes")],
        "callback_cannot_be_suppressed" => &[("callback-suppress", "no")],
        AS_CALLBACKS => &[("get-route", "CALLBACK"), ("before-get", "n/a"), ("after-get", "n/a")],
        "token_refused_in_logical_order" => &[("token-in-order", "no 2247")],
        "removal_returns_no_token" => &[("token-of-removal", "no")],
        "moved_consumers" => &[("register-move", "no 2019")],
        "calls_in_callback_exits" => &[
            ("callback-get", "no 2500"),
            ("callback-resume", "no 2500"),
            ("callback-register", "no 2500"),
        ],
        _ => panic!("the probe has no question for {setting}"),
    }
}

/// A line of questions.txt.
struct Row {
    part: String,
    id: String,
    question: String,
}

fn rows() -> Vec<Row> {
    let text = std::fs::read_to_string(installed("share/mqseal/ibmmq/questions.txt")).unwrap();
    let row = |line: &str| {
        let fields: Vec<_> = line.split('|').collect();
        Row { part: fields[0].into(), id: fields[1].into(), question: fields[3].into() }
    };
    text.lines().filter(|line| !line.starts_with('#')).map(row).collect()
}

fn ids(part: &str) -> Vec<String> {
    rows().into_iter().filter(|row| row.part == part).map(|row| row.id).collect()
}

/// The names of the settings in one group of the sandbox's [`Config`].
fn settings(group: &str) -> Vec<String> {
    json!(Config::default())[group].as_object().unwrap().keys().cloned().collect()
}

fn expected(settings: &[&str]) -> Answers {
    let changes = settings.iter().flat_map(|setting| changed_by(setting));
    USUAL.iter().chain(changes).map(|&(id, answer)| (id.into(), answer.into())).collect()
}

fn compile(source: &str, dir: &Path, arguments: &[&str]) {
    let mut cc = Command::new("cc");
    cc.args(["-std=c11", "-Wall", "-Wextra", "-Werror"]).current_dir(dir);
    cc.arg(installed("share/mqseal/ibmmq").join(source)).args(arguments);
    succeeds(cc.arg("-L").arg(installed("lib/mqseal/sandbox")));
}

/// The folder in which the probe and its exit are built.
struct Probe(TempDir);

impl Probe {
    fn new() -> Self {
        // A short path, since IBM MQ cuts the exit's `Data=` at 32 characters.
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        compile("probe-exit.c", dir.path(), &["-shared", "-fPIC", "-o", "exit_r"]);
        compile("probe.c", dir.path(), &["-o", "probe", "-lmqm_r"]);
        Self(dir)
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// A sandbox that loads the probe's exit, with these settings on.
    fn config(&self, on: &[&str]) -> Config {
        let (module, data) = (Some(self.path("exit")), self.path("notes"));
        let exit = Some(Stanza { module, function: "ProbeInit".into(), data });
        let mut config = json!(Config { exit, sync: false, ..Config::default() });
        for group in ["switches", "turns_down"] {
            for name in settings(group) {
                config[group][&name] = on.contains(&name.as_str()).into();
            }
        }
        serde_json::from_value(config).unwrap()
    }

    /// What a client is answered.
    fn answers(&self, config: &Config) -> Answers {
        let dir = tempfile::tempdir().unwrap();
        QueueManager::create(dir.path(), config).unwrap().define(Queue::local("PROBE")).unwrap();
        let ask = |id: String| {
            let output = succeeds(
                Command::new(self.path("probe"))
                    .args(["QM", &id, &self.path("notes")])
                    .env("LD_LIBRARY_PATH", installed("lib/mqseal/sandbox"))
                    .env("MQSEAL_SANDBOX", dir.path())
                    .env("MQSEAL_SANDBOX_USER", "app"),
            );
            (id, output.trim().into())
        };
        ids("probe").into_iter().map(ask).collect()
    }

    #[track_caller]
    fn assert_answers(&self, on: &[&str], expected: &Answers) {
        let answers = self.answers(&self.config(on));
        assert!(answers.keys().eq(expected.keys()));
        for (id, answer) in &answers {
            assert_eq!(answer, &expected[id], "{id} under {on:?}");
        }
    }
}

#[test]
fn each_setting_changes_its_own_answers_and_no_other() {
    let probe = Probe::new();
    probe.assert_answers(&[], &expected(&[]));
    for setting in [settings("switches"), settings("turns_down")].concat() {
        assert_ne!(expected(&[&setting]), expected(&[]));
        probe.assert_answers(&[&setting], &expected(&[&setting]));
    }
}

#[test]
fn only_what_is_not_exercised_has_no_answer_when_gets_arrive_as_callbacks() {
    let (probe, switches) = (Probe::new(), settings("switches"));
    let all: Vec<_> = switches.iter().map(String::as_str).collect();
    probe.assert_answers(&all, &expected(&all));

    let without_calls = [AS_CALLBACKS, "calls_in_callback_exits"];
    let mut answers = expected(&without_calls);
    answers.insert("unit-of-work".into(), "n/a".into());
    probe.assert_answers(&without_calls, &answers);
}

#[test]
fn without_its_exit_the_probe_answers_nothing() {
    let probe = Probe::new();
    let answers = probe.answers(&Config { exit: None, ..probe.config(&[]) });
    assert_eq!(answers.into_values().collect::<Vec<_>>(), ["no exit"; USUAL.len()]);
}

#[test]
fn the_trial_builds_without_warnings_and_gives_the_reason_of_a_failed_connection() {
    let dir = tempfile::tempdir().unwrap();
    compile("trial.c", dir.path(), &["-o", "trial", "-lmqm_r"]);
    let output = succeeds(
        Command::new(dir.path().join("trial"))
            .args(["QM", "stores", "Q", "text"])
            .env("LD_LIBRARY_PATH", installed("lib/mqseal/sandbox"))
            .env("MQSEAL_SANDBOX", dir.path()),
    );
    assert_eq!(output, "error 2059\n");
}
