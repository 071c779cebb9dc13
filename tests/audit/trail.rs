//! `mqseal audit log`, `audit verify` and `status`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;

use mqseal_tests::{Site, files_holding};
use serde_json::Value;

use crate::{HOSTILE, RULES};

/// Five puts by one process, which has then closed its chain.
fn with_trail(settings: &str) -> Site {
    let site = Site::new(&format!("{settings}\n{RULES}"));
    let manager = site.manager("QM", &["PAY.Q"]);
    let client = manager.connect("app");
    (0..5).for_each(|_| manager.put("app", "PAY.Q", "SECRET").unwrap());
    drop(client);
    site
}

fn file_with_puts(site: &Site) -> PathBuf {
    files_holding(&site.dir().join("audit"), "\"action\":\"put\"").remove(0)
}

/// The exit status, and the kind of the worst finding.
fn verify(site: &Site, options: &[&str]) -> (i32, String) {
    let run = site.run(&[&["audit", "verify", "--json"], options].concat());
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    (run.status, report["findings"][0]["kind"].as_str().unwrap_or_default().into())
}

#[test]
fn each_kind_of_tampering_is_caught() {
    let site = with_trail("checkpoints = 'heads'");
    let (path, against) = (file_with_puts(&site), ["--checkpoints", "heads"]);
    let good: Vec<_> =
        fs::read_to_string(&path).unwrap().split_inclusive('\n').map(String::from).collect();
    let at = good.iter().position(|line| line.contains("\"action\":\"put\"")).unwrap() + 1;
    assert_eq!(verify(&site, &against), (0, String::new()));

    type Edit = fn(&mut Vec<String>, usize);
    let edits: [(Edit, &str); 6] = [
        (|lines, at| lines[at] = lines[at].replace("\"app\"", "\"bob\""), "edited"),
        (|lines, at| drop(lines.remove(at)), "removed"),
        (|lines, at| lines.insert(at, lines[at].clone()), "inserted"),
        (|lines, at| lines.insert(at, lines[at].replace("\"app\"", "\"bob\"")), "inserted"),
        (|lines, at| lines.swap(at, at + 1), "reordered"),
        (|lines, at| lines.truncate(at), "cut"),
    ];
    for (edit, kind) in edits {
        let mut lines = good.clone();
        edit(&mut lines, at);
        fs::write(&path, lines.concat()).unwrap();
        assert_eq!(verify(&site, &against), (1, kind.into()));
    }
    assert_eq!(
        verify(&site, &[]),
        (0, "open".into()),
        "a cut shows only against checkpoints while its writer runs"
    );
    fs::remove_file(&path).unwrap();
    assert_eq!(verify(&site, &against), (1, "deleted".into()));

    fs::write(&path, good.concat()).unwrap();
    fs::remove_file(site.dir().join("master.key")).unwrap();
    assert_eq!(verify(&site, &against), (3, "unauthenticated".into()));
}

#[test]
fn a_chain_that_its_successor_vouches_for_cannot_be_passed_off_as_keyless() {
    let site = with_trail("checkpoints = 'heads'");
    site.manager("OTHER", &["PAY.Q"]).put("app", "PAY.Q", "SECRET").unwrap();
    let (path, against) = (file_with_puts(&site), ["--checkpoints", "heads"]);
    let good = fs::read_to_string(&path).unwrap();
    assert_eq!(verify(&site, &against), (0, String::new()));
    let put = good.lines().find(|line| line.contains("\"action\":\"put\"")).unwrap();
    let first: Value = serde_json::from_str(put).unwrap();
    let stream = first["stream"].as_str().unwrap();
    assert!(good.contains(&format!("\"after\":\"{stream}:")));

    // Every record of the chain changes, and keeps its place and its tag.
    let forge = |line: &str| match line.contains(&format!("\"stream\":\"{stream}\"")) {
        true => (line.replace("\"chain-start\"", "\"other-start\""))
            .replace("\"load\"", "\"chain-start\",\"audit_key\":\"none\"")
            .replace("\"ok\"", "\"no\""),
        false => line.to_owned(),
    };
    fs::write(&path, good.split_inclusive('\n').map(forge).collect::<String>()).unwrap();
    assert_eq!(verify(&site, &against), (1, "edited".into()));
}

#[test]
fn a_crash_is_told_from_a_cut_only_where_checkpoints_allow() {
    let site = Site::new(&format!("checkpoints = 'heads'\n{RULES}"));
    let manager = site.manager("QM", &["PAY.Q"]);
    site.run_with_input(&["sandbox", "put", "QM", "PAY.Q"], &[b'x'; 1 << 20]).ok();
    // It blocks on its output, after the get is recorded.
    let mut reader = site
        .command(&["sandbox", "get", "QM", "PAY.Q", "--user", "app"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    mqseal_tests::ibmmq::eventually(|| !site.records(&["--action", "get"]).is_empty());
    let status = site.run(&["status"]).ok();
    assert!(
        status.contains(&format!("{}  ibmmq    running  current  current", reader.id())),
        "{status}"
    );
    reader.kill().unwrap();
    reader.wait().unwrap();
    assert_eq!(verify(&site, &[]), (3, "crashed-or-cut".into()));
    assert_eq!(verify(&site, &["--checkpoints", "heads"]).1.split('-').next(), Some("crashed"));
    assert_eq!(manager.get("app", "PAY.Q").unwrap().len(), 1 << 20);
}

#[test]
fn checkpoints_reach_syslog() {
    let dir = tempfile::tempdir().unwrap();
    let socket = std::os::unix::net::UnixDatagram::bind(dir.path().join("log")).unwrap();
    socket.set_nonblocking(true).unwrap();
    let site = with_trail(&format!("checkpoints = 'syslog:{}'", dir.path().join("log").display()));
    let (mut buffer, mut lines) = ([0; 2000], Vec::new());
    while let Ok(length) = socket.recv(&mut buffer) {
        lines.extend([b"Mar 31 10:00:00 host ", &buffer[..length], b"\nsomething else\n"].concat());
    }
    fs::write(site.dir().join("syslog"), lines).unwrap();
    assert_eq!(verify(&site, &["--checkpoints", "syslog"]).0, 0);
    fs::remove_file(file_with_puts(&site)).unwrap();
    assert_eq!(verify(&site, &["--checkpoints", "syslog"]), (1, "deleted".into()));
}

#[test]
fn the_log_filters_and_exports_and_names_stay_text() {
    let site = with_trail("");
    assert_eq!(site.run(&["sandbox", "get", "QM", "PAY.Q", "--user", HOSTILE]).status, 1);
    let count = |filters: &[&str]| site.records(filters).len();
    assert_eq!(
        [
            count(&["--user", "app"]),
            count(&["--destination", "PAY.Q"]),
            count(&["--outcome", "refused"])
        ],
        [5, 6, 1]
    );
    assert_eq!(
        [
            count(&["--since", "1h", "--action", "put"]),
            count(&["--until", "1h"]),
            count(&["--since", "2999-01-01"])
        ],
        [5, 0, 0]
    );
    assert_eq!(site.records(&["--outcome", "refused"])[0]["user"], HOSTILE);
    for (format, start) in [("text", "20"), ("jsonl", "{"), ("cef", "CEF:0|"), ("rfc5424", "<")] {
        let line = site.run(&["audit", "log", "--outcome", "refused", "--format", format]).ok();
        assert!(
            line.starts_with(start)
                && line.lines().count() == 1
                && !line.contains('\u{1b}')
                && line.contains("PAY.Q"),
            "{line}"
        );
    }
    assert!(
        site.log().lines().count() == 1
            && files_holding(&site.dir().join("audit"), "SECRET").is_empty()
    );
    let status: Value = serde_json::from_str(&site.run(&["status", "--json"]).ok()).unwrap();
    assert_eq!([&status["rules"]["pay"]["put"], &status["rules"]["pay"]["refused"]], [5, 1]);
}

#[test]
fn without_messages_only_successful_calls_go_unrecorded() {
    let site = with_trail("messages = false");
    site.run(&["sandbox", "get", "QM", "PAY.Q", "--user", "app"]).ok();
    site.run(&["sandbox", "get", "QM", "PAY.Q", "--user", "bob"]);
    let calls = site.records(&["--destination", "PAY.Q"]);
    assert!(
        calls.len() == 1
            && calls[0]["user"] == "bob"
            && !site.records(&["--action", "load"]).is_empty()
    );
}

#[test]
fn many_processes_write_at_once_and_files_do_not_grow_with_them() {
    let site = with_trail("");
    // Only root can be several users.
    // SAFETY: it has no arguments, and cannot fail.
    let (own, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    let users = if own == 0 { [60_001, 60_002, 60_003] } else { [own; 3] };
    let program = site.dir().join("mqseal");
    fs::copy(mqseal_tests::installed("bin/mqseal"), &program).unwrap();
    mqseal_tests::succeeds(
        std::process::Command::new(&program)
            .args(["--policy", "policy.toml", "sandbox", "create", "shared"])
            .current_dir(site.dir()),
    );
    site.run(&["sandbox", "define", "shared", "PAY.Q"]).ok();
    for (name, mode) in
        [("", 0o750), ("master.key", 0o640), ("keyring.json", 0o640), ("shared/queues.log", 0o660)]
    {
        fs::set_permissions(site.dir().join(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    for _ in 0..10 {
        let put = |user: &u32| {
            let mut command = std::process::Command::new(&program);
            command.args(["sandbox", "put", "shared", "PAY.Q"]).current_dir(site.dir());
            command.uid(*user).gid(group).stdin(Stdio::null()).spawn().unwrap()
        };
        let all: Vec<_> = users.iter().chain(&users).map(put).collect();
        assert!(all.into_iter().all(|mut child| child.wait().unwrap().success()));
    }
    assert_eq!((site.records(&["--action", "put"]).len(), verify(&site, &[]).0), (65, 0));
    assert!(files_holding(&site.dir().join("audit"), "\"stream\"").len() <= 8);
}
