//! Every `sh` block of the manual is run, page by page, as a reader would run it.

use std::process::Command;

use mqseal_tests::{doc_commands, installed, root, succeeds};

#[test]
fn the_commands_on_each_page_work() {
    let pages = std::fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|page| format!("docs/{}", page.unwrap().file_name().display()));
    let mut ran = 0;
    for page in pages.chain(["README.md".into()]) {
        // The README's first block is `make demo` and `make test`, which other tests stand for.
        let blocks: Vec<_> =
            doc_commands(&page).into_iter().filter(|block| !block.contains("make test")).collect();
        if page.ends_with("c-abi.md") && mqseal_tests::tool("valgrind").is_none() {
            continue;
        }
        if page.ends_with("evidence.md") && mqseal_tests::tool("openssh").is_none() {
            continue;
        }
        let dir = tempfile::tempdir().unwrap();
        let path = format!("{}:{}", installed("bin").display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-euxo", "pipefail", "-c", &blocks.join("\n")]).current_dir(&dir);
        succeeds(shell.env("PATH", path).env("PREFIX", installed("")).env_remove("MQSEAL_POLICY"));
        ran += blocks.len();
    }
    assert!(ran >= 15, "{ran}");
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let pages = std::fs::read_dir(root().join("docs")).unwrap().map(|page| page.unwrap().path());
    for page in pages.chain([root().join("README.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            assert!(
                link.contains("://") || page.parent().unwrap().join(link).exists(),
                "{link} in {}",
                page.display()
            );
        }
    }
}
