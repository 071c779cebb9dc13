//! `doctor` on files, modes and keys.

use mqseal_tests::Site;

use crate::{DAEMON, RULES, codes, doctor, is_root, shell, whoami};

#[test]
fn it_meets_the_files_as_the_brokers_user_and_its_remedies_work() {
    if !is_root() {
        let run = Site::new(RULES).run(&["doctor", "--user", DAEMON]);
        return assert!(run.status == 2 && run.stderr.contains("only root"), "{run:?}");
    }
    let site = Site::new(RULES);
    shell(site.dir(), "chmod 750 . && chmod 640 policy.toml && mkdir audit/brokers");
    assert_eq!(site.run(&["policy", "check", "--strict"]).status, 0);
    assert_eq!(codes(&doctor(&site, &[]).1), ["unchecked no-user"]);

    // First the folder, then the files in it, then what is in the audit folder.
    for problems in [4, 4, 1] {
        let (status, report) = doctor(&site, &["--user", DAEMON]);
        let findings = report["findings"].as_array().unwrap().iter();
        let findings: Vec<_> = findings.filter(|it| it["level"] == "problem").collect();
        assert_eq!((status, findings.len()), (1, problems), "{report}");
        for finding in findings {
            shell(site.dir(), finding["message"].as_str().unwrap().split('`').nth(1).unwrap());
        }
    }
    let before = shell(site.dir(), "find . -type f | sort | xargs sha256sum");
    let (status, report) = doctor(&site, &["--user", DAEMON]);
    assert_eq!((status, codes(&report).len(), &report["user"]), (0, 0, &DAEMON.into()), "{report}");
    assert_eq!(shell(site.dir(), "find . -type f | sort | xargs sha256sum"), before);
}

#[test]
fn what_would_fail_a_call_is_a_problem() {
    for (damage, found) in [
        ("chmod o+r master.key", "problem keys-unusable"),
        ("rm keyring.json", "problem missing"),
        ("rm -r audit", "problem missing"),
        ("chmod o+w policy.toml", "problem anyone-writes"),
        ("echo 'seel = false' >>policy.toml", "problem policy-invalid"),
        ("sed -i \"s/'pay'/'new'/\" policy.toml", "problem no-key"),
    ] {
        let site = Site::new(RULES);
        shell(site.dir(), damage);
        let (status, report) = doctor(&site, &["--user", &whoami()]);
        assert!(status == 1 && codes(&report).contains(&found.into()), "{damage}: {report}");
    }
}

#[test]
fn bad_input_names_its_cause() {
    let site = Site::new(RULES);
    shell(site.dir(), "touch empty; echo '<beans><broker>' >cut.xml; echo '<beans/>' >jetty.xml");
    for (option, value, cause) in [
        ("--user", "no such user", "has no user"),
        ("--config", "absent", "cannot read absent"),
        ("--config", "empty", "dmpmqcfg"),
        ("--config", "policy.toml", "is not an activemq.xml"),
        ("--config", "cut.xml", "not well-formed"),
        ("--config", "jetty.xml", "no <broker>"),
    ] {
        let run = site.run(&["doctor", option, value]);
        assert!(run.status == 2 && run.stderr.contains(cause), "{run:?}");
    }
}
