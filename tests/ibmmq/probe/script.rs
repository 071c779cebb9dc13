//! check.sh from end to end, with stand-ins for IBM MQ's commands.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use mqseal_tests::{installed, root, succeeds};
use tempfile::TempDir;

use super::{ids, rows};

const COMMANDS: &str =
    "crtmqm strmqm endmqm dltmqm dspmqver runmqsc amqsput amqsget amqsputc amqsgetc chgrp";

const PASSWORD: &str = "correct horse";

/// A folder that is laid out as an installation of IBM MQ, and holds its data too.
struct Installation(TempDir);

struct Report(String);

impl Installation {
    fn new() -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        let support = root().join("tests/ibmmq/probe");
        for folder in ["bin", "lib64", "qmgrs", "log"] {
            fs::create_dir(this.path(folder)).unwrap();
        }
        for name in COMMANDS.split(' ') {
            symlink(support.join("commands.sh"), this.path("bin").join(name)).unwrap();
        }
        let (library, object) =
            (installed("lib/mqseal/sandbox/libmqm_r.so"), this.path("client.o"));
        symlink(library, this.path("lib64/libmqm_r.so")).unwrap();
        succeeds(Command::new("cc").arg("-c").arg(support.join("client.c")).arg("-o").arg(&object));
        let linker_script = format!("INPUT(\"{}\" -lmqm_r)", object.display());
        fs::write(this.path("lib64/libmqic_r.so"), linker_script).unwrap();
        fs::write(this.path("password"), format!("{PASSWORD}\n")).unwrap();
        this
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn has_manager(&self) -> bool {
        self.path("qmgrs/MQSEALCHECK").exists()
    }

    /// Runs the check, and asserts what holds of every report.
    fn check(&self, config: &str, variables: &[(&str, &str)]) -> Report {
        let output = Command::new(installed("share/mqseal/ibmmq/check.sh"))
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .envs(["MQ_INSTALLATION_PATH", "MQ_DATA_PATH"].map(|name| (name, self.0.path())))
            .env("MQSEAL_SANDBOX", self.path("log/MQSEALCHECK"))
            .env("STAND_IN_CONFIG", format!("{config} \"sync\": false"))
            .envs(variables.iter().copied())
            .current_dir(self.0.path())
            .stdin(fs::File::open(self.path("password")).unwrap())
            .output()
            .unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        println!("{err}\n{out}");
        let (first, text) = out.split_once("\n\n").unwrap();
        let file = first.strip_prefix("This report is saved in ").unwrap();
        assert_eq!(fs::read_to_string(file).unwrap(), text);
        assert!(text.lines().count() < 60);
        let verdict = if output.status.success() { "PASS" } else { "FAIL" };
        assert_eq!(text.lines().last(), Some(verdict));
        assert_eq!(text.lines().skip(3).any(|line| line.starts_with('!')), verdict == "FAIL");
        for private in ["SECRET", "CONTROL", "on the host", "/tmp", "somebody", PASSWORD] {
            assert!(!text.contains(private), "{private}");
        }
        Report(text.into())
    }
}

impl Report {
    fn line(&self, id: &str) -> &str {
        let row = rows().into_iter().find(|row| row.id == id).unwrap();
        self.0.lines().find(|line| line.contains(&format!("  {}", row.question))).unwrap()
    }

    /// A row's answers in bindings mode and for a client.
    fn cells(&self, id: &str) -> Vec<&str> {
        let cells = self.line(id)[1..].split("  ").map(str::trim);
        cells.filter(|cell| !cell.is_empty()).take(2).collect()
    }

    fn failed(&self) -> Vec<String> {
        rows().into_iter().map(|row| row.id).filter(|id| self.line(id).starts_with('!')).collect()
    }

    fn failed_steps(&self) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix("! Steps that failed: "))
    }
}

#[test]
fn it_passes_on_the_sandbox_and_deletes_its_queue_manager() {
    let installation = Installation::new();
    let report = installation.check("", &[]);
    assert!(report.0.ends_with("\nPASS\n") && !installation.has_manager());
    let versions = report.0.lines().nth(1).unwrap();
    assert!(versions.starts_with("IBM MQ 0.0.0.0; "));
    assert!(versions.ends_with(concat!("; mqseal ", env!("CARGO_PKG_VERSION"))));
    for id in ids("trial") {
        assert_eq!(report.cells(&id), ["yes/yes"; 2], "{id}");
    }
    assert_eq!(report.cells("adopted"), ["n/a", "not set"]);
}

#[test]
fn it_passes_with_every_switch_on_and_a_password() {
    let switches = serde_json::to_string(&mqseal_sandbox::Switches::from_bits(u32::MAX)).unwrap();
    let config = format!("\"switches\": {switches},");
    let report = Installation::new().check(&config, &[("MQSAMP_USER_ID", "somebody")]);
    assert!(report.0.ends_with("\nPASS\n"));
    assert_eq!(report.cells("get-route"), ["GET", "CALLBACK"]);
    assert_eq!(report.cells("before-get"), ["yes", "n/a"]);
    assert_eq!(report.cells("adopted"), ["n/a", "yes"]);
}

#[test]
fn it_fails_where_consumers_cannot_be_moved() {
    let report = Installation::new().check(r#""turns_down": {"moved_consumers": true},"#, &[]);
    assert_eq!(report.failed(), ["consumer-selector", "register-move"]);
    assert_eq!(report.cells("consumer-selector"), ["no 2551/yes"; 2]);
    assert_eq!(report.cells("register-move"), ["no 2019"; 2]);
}

#[test]
fn it_fails_where_a_callback_exit_can_make_no_calls() {
    let config = r#""turns_down": {"calls_in_callback_exits": true},"#;
    let report = Installation::new().check(config, &[]);
    let needing_calls = ["consumer-fitted", "consumer-selector"];
    let calls = ["callback-get", "callback-resume", "callback-register"];
    assert_eq!(report.failed(), [&needing_calls[..], &calls].concat());
    assert_eq!(report.cells("consumer-fitted"), ["no 2500/yes"; 2]);
}

#[test]
fn without_the_exit_no_trial_is_shown_as_passed() {
    let report = Installation::new().check("", &[("STAND_IN_IGNORES", "MqsealInit")]);
    assert_eq!(report.failed(), ids("trial"));
    for id in ids("trial") {
        let expected = if id == "loaded" { "no/yes" } else { "not run" };
        assert_eq!(report.cells(&id), [expected; 2], "{id}");
    }
}

#[test]
fn without_a_client_library_the_other_column_is_still_filled() {
    let installation = Installation::new();
    fs::remove_file(installation.path("lib64/libmqic_r.so")).unwrap();
    let report = installation.check("", &[]);
    assert_eq!(report.failed_steps(), Some("building for client (status 1)"));
    assert_eq!(report.cells("get-route"), ["GET", "not run"]);
    assert_eq!(report.cells("boundary"), ["yes/yes", "not run"]);
}

#[test]
fn a_failure_a_hang_or_a_signal_is_named_and_the_queue_manager_deleted() {
    for (fault, step) in [
        ("STAND_IN_FAILS", "strmqm (status 71)"),
        ("STAND_IN_HANGS", "strmqm (timeout)"),
        ("STAND_IN_STOPS", "interrupted"),
    ] {
        let installation = Installation::new();
        let report = installation.check("", &[(fault, "strmqm"), ("MQSEAL_CHECK_SECONDS", "3")]);
        assert_eq!(report.failed_steps(), Some(step));
        assert_eq!(report.failed(), [ids("trial"), ids("probe")].concat());
        assert!(!installation.has_manager());
    }
}

#[test]
fn a_queue_manager_of_the_same_name_is_left_alone() {
    let installation = Installation::new();
    fs::create_dir(installation.path("qmgrs/MQSEALCHECK")).unwrap();
    let report = installation.check("", &[]);
    assert_eq!(report.failed_steps(), Some("crtmqm MQSEALCHECK (status 1)"));
    assert!(installation.has_manager());
}
