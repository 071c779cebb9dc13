//! What takes root to arrange: a small disk, and several system users.

use std::io::Write;
use std::process::Command;

use mqseal_tests::{Site, installed, succeeds};

use crate::{RULES, sample, site};

/// Runs a script in the site's folder, with mounts of its own. `None` where that is not allowed.
fn as_root(site: &Site, script: &str) -> Option<String> {
    let may = Command::new("unshare").args(["--mount", "true"]).output();
    if !may.is_ok_and(|it| it.status.success()) {
        std::io::stderr().write_all(b"SKIPPED: a test needs root, to mount a disk\n").unwrap();
        return None;
    }
    // Other users may not be able to reach the checkout.
    std::fs::copy(installed("bin/mqseal"), site.dir().join("mqseal")).unwrap();
    let script = format!(
        "set -euo pipefail; PATH=$PWD:$PATH
         check() {{ \"$@\" mqseal status --check || echo \"status $?\"; }}\n{script}"
    );
    let mut shell = Command::new("unshare");
    shell.args(["--mount", "bash", "-c", &script]).env("MQSEAL_POLICY", site.policy());
    Some(succeeds(shell.current_dir(site.dir())))
}

#[test]
fn on_a_full_disk_the_check_fails_and_the_counting_goes_on() {
    let site = site("on_failure = 'continue'");
    let script = "mount -t tmpfs -o size=1m,mode=2770 small audit
        put() { echo SECRET | mqseal sandbox put QM PAY 2>/dev/null; }
        put; check
        cat /dev/zero >audit/filler 2>/dev/null || true
        for _ in {1..20}; do put; done; check
        rm audit/filler; check
        mount -o remount,ro,bind audit; check
        mount -o remount,ro audit; check
        echo recorded $(mqseal audit log --action put 2>/dev/null | wc -l); mqseal metrics";
    let Some(said) = as_root(&site, script) else { return };
    let lines: Vec<_> = said.lines().collect();
    let expected = ["OK", "disk is full", "status 1", "OK", "OK", "read-only", "status 1"];
    assert!(expected.iter().zip(&lines).all(|(part, line)| line.contains(part)), "{said}");
    let puts = sample(&said, r#"mqseal_messages_total{rule="pay",action="put",outcome="ok"}"#);
    let [recorded, lost] =
        ["recorded", "mqseal_unrecorded_events_total"].map(|it| sample(&said, it).unwrap());
    assert!(puts == Some(21) && lost > 0 && recorded + lost == 21, "{said}");
}

#[test]
fn users_share_the_folder_and_a_monitor_reads_neither_the_trail_nor_the_master_key() {
    let site = Site::new(RULES);
    let script = "chmod 755 .; mqseal sandbox create QM >/dev/null; mqseal sandbox define QM PAY >/dev/null
        chgrp -R 4000 . ; chmod -R g+rwX QM; chmod 640 master.key; chmod 644 policy.toml keyring.json
        chmod o+x audit; umask 077
        as() { setpriv --reuid \"$1\" --regid \"$1\" --groups \"$2\" \"${@:3}\"; }
        for user in 4001 4002 4001; do echo SECRET | as $user 4000 mqseal sandbox put QM PAY; done
        check as 4003 4003
        as 4003 4003 cat master.key audit/*.jsonl 2>/dev/null || echo nothing is readable
        echo SECRET | as 4004 4004 mqseal status --check >/dev/null
        chgrp 0 master.key; echo SECRET | as 4001 4000 mqseal sandbox put QM PAY 2>/dev/null || true
        echo SECRET | mqseal sandbox put QM PAY; check as 4003 4003
        chgrp 4000 master.key; check as 4003 4003
        chmod o-x audit; check as 4003 4003
        chmod o+x audit; chgrp 0 audit/metrics; check as 4003 4003
        as 4003 4003 mqseal metrics";
    let Some(said) = as_root(&site, script) else { return };
    let expected = [
        "OK",
        "nothing is readable",
        "ibmmq (uid 4001 on",
        "status 1",
        "OK",
        "Permission denied",
        "status 1",
        "cannot keep counts",
        "status 1",
    ];
    assert!(expected.iter().zip(said.lines()).all(|(part, line)| line.contains(part)), "{said}");
    let puts = sample(&said, r#"mqseal_messages_total{rule="pay",action="put",outcome="ok"}"#);
    assert_eq!(puts, Some(4));
}
