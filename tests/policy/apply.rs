//! `mqseal policy apply`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use mqseal_policy::Policy;
use mqseal_tests::{Site, files_holding};

use crate::{PAYMENTS, codes, draft, json};

#[test]
fn it_makes_keys_keeps_the_link_and_mode_and_is_recorded() {
    let site = Site::new(PAYMENTS);
    let real = site.dir().join("real.toml");
    fs::rename(site.policy(), &real).unwrap();
    symlink(&real, site.policy()).unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    let more = format!("{PAYMENTS}{}", PAYMENTS.replace("pay", "loans").replace("PAY", "LOAN"));
    let applied = json(&site, &["policy", "apply", draft(&site, PAYMENTS, &more)]);
    assert_eq!(applied["keys_created"].as_array().unwrap().len(), 1);
    assert!(site.policy().is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    let checked = json(&site, &["policy", "check"]);
    assert!(checked["rules"] == 2 && codes(&checked).is_empty(), "{checked}");
    let digest = applied["digest"].as_str().unwrap();
    assert!(!files_holding(&site.dir().join("audit"), digest).is_empty());
}

#[test]
fn a_draft_that_would_not_work_leaves_the_live_policy() {
    let (site, other) = (Site::new(PAYMENTS), Site::new(PAYMENTS));
    let live = fs::read(site.policy()).unwrap();
    let own = "\"keyring.json\"\nmaster = { file = \"master.key\" }";
    let foreign =
        format!("'{0}/keyring.json'\nmaster.file = '{0}/master.key'", other.dir().display());
    for (from, to, status, cause) in [
        ("allow.get", "allow.gets", 2, "unknown key"),
        ("master.key", "absent.key", 2, "the keys do not open"),
        ("\"audit\"", "\"absent\"", 2, "correct [audit].dir"),
        (own, &foreign, 1, "is no copy of the live keyring"),
    ] {
        let run = site.run(&["policy", "apply", draft(&site, from, to)]);
        assert!(run.status == status && run.stderr.contains(cause), "{run:?}");
        assert_eq!(fs::read(site.policy()).unwrap(), live);
    }
}

#[test]
fn a_reader_never_meets_half_a_policy() {
    let site = Site::new(PAYMENTS);
    let padded = |round| format!("{}{PAYMENTS}", format!("# {round}\n").repeat(5_000));
    std::thread::scope(|scope| {
        let applying = scope.spawn(|| (0..10).for_each(|round| site.set_rules(&padded(round))));
        while !applying.is_finished() {
            assert_eq!(Policy::load(site.policy()).unwrap().rules.len(), 1);
        }
    });
}

#[test]
fn a_change_that_would_strand_a_backlog_needs_force() {
    let tenant = "[[tenant]]\nname = 'a'\nmembers = ['*']\n";
    let site = Site::new(&format!("{PAYMENTS}tenant = 'a'\n{tenant}"));
    fs::copy(site.dir().join("keyring.json"), site.dir().join("older.json")).unwrap();
    site.run(&["key", "rotate", "pay"]).ok();
    site.manager("QM", &["PAY.IN"]);
    site.run_with_input(&["sandbox", "put", "QM", "PAY.IN"], b"waiting").ok();
    let live = fs::read(site.policy()).unwrap();
    for (from, to, cause) in [
        ("'pay'", "'payments'", "rule \"pay\""),
        (&*format!("{PAYMENTS}tenant = 'a'\n"), "", "rule \"pay\""),
        ("'a'", "'b'", "rule \"pay\""),
        ("keyring.json", "older.json", "lacks key"),
    ] {
        let run = site.run(&["policy", "apply", draft(&site, from, to)]);
        let explains = run.stderr.contains(cause) && run.stderr.contains("--force");
        assert!(run.status == 1 && explains, "{run:?}");
        assert_eq!(fs::read(site.policy()).unwrap(), live);
    }
    let forced = json(&site, &["policy", "apply", "--force", draft(&site, "'pay'", "'payments'")]);
    assert_eq!(codes(&forced), ["rule-gone"]);
    let narrowed = json(&site, &["policy", "apply", draft(&site, "PAY.*", "PAY.IN")]);
    assert_eq!(codes(&narrowed), ["cover-lost", "rule-gone"]);
}

#[test]
fn a_rule_may_be_renamed_before_any_broker_has_run() {
    let site = Site::new(PAYMENTS);
    site.run(&["policy", "apply", draft(&site, "'pay'", "'payments'")]).ok();
}
