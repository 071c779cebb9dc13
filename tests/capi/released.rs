//! Programs that were built against version 1, and messages that it wrote.

use std::fs;

use mqseal_tests::{Site, root};

use crate::{RULES, run_in_c};

const FOLDER: &str = "tests/fixtures/1/c";

/// What a program prints, when it is compiled against the first header.
fn printed(site: &Site, program: &str) -> Option<String> {
    let source = root().join(FOLDER).join(program);
    let output = run_in_c(site, &source, &format!("-I{FOLDER}"), &["PAY", "app"])?;
    assert!(output.status.success(), "{output:?}");
    Some(String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_program_built_against_the_first_header_still_runs() {
    let Some(printed) = printed(&Site::new(RULES), "program.c") else { return };
    assert_eq!(printed, "1 7 0 abc MQSEAL.QUARANTINE\n");
}

#[test]
fn it_gets_the_same_results_and_records_and_nothing_is_written_past_its_structures() {
    let fixture = |name| fs::read_to_string(root().join(FOLDER).join(name)).unwrap();
    let site = Site::new(&fixture("results.toml"));
    let Some(mut printed) = printed(&site, "results.c") else { return };
    for record in site.records(&[]).iter().filter(|record| record["destination"].is_string()) {
        let fields = ["action", "outcome", "user", "destination", "rule"];
        printed += &(fields.map(|name| record[name].as_str().unwrap_or("-")).join(" ") + "\n");
    }
    assert_eq!(printed, fixture("results.txt"));
}

#[test]
fn what_the_first_version_quarantined_is_still_read() {
    let site = Site::new(RULES);
    for name in ["policy.toml", "keyring.json", "master.key"] {
        let bytes = fs::read(root().join("tests/fixtures/1/site").join(name)).unwrap();
        fs::write(site.dir().join(name), bytes).unwrap();
    }
    let folder = root().join(FOLDER).join("quarantined");
    crate::sessions::run(&site, "released", &[folder.to_str().unwrap()]);
}
