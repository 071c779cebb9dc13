//! Names stay text in the table, the JSON and the page.

use std::fs;
use std::process::Command;

use mqseal_tests::{Site, succeeds, tool};

use crate::{HOSTILE, RULES};

#[test]
fn a_hostile_name_stays_text_in_every_report() {
    let site = Site::new(RULES);
    let manager = site.manager("QM", &["PAY.Q"]);
    manager.put("app", "PAY.Q", "sealed").unwrap();
    let queue = "PAY.<img src=x onerror=alert(1)>";
    manager.define(mqseal_sandbox::Queue::local(queue));
    manager.plant(queue, mqseal_tests::ibmmq::text_md(), b"clear");
    fs::write(manager.dir.join(HOSTILE), "4111111111111111").unwrap();

    let table = site.run(&["audit", "scan", "QM", "--html", "report.html"]);
    assert!(
        table.status == 1
            && table.stdout.contains("\\u{1b}[2J\\n|")
            && !table.stdout.contains('\u{1b}'),
        "{table:?}"
    );
    let report = mqseal_tests::activemq::scan(&site, &[&manager.dir], &[]);
    assert!(report["findings"][0]["file"].as_str().unwrap().ends_with(HOSTILE));

    let Some(chromium) = tool("chromium") else { return };
    let mut command = Command::new(chromium);
    command.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--dump-dom",
    ]);
    command.arg(format!("--user-data-dir={}", site.dir().join("profile").display()));
    let page =
        succeeds(command.arg(format!("file://{}", site.dir().join("report.html").display())));
    assert!(
        page.contains("<title>mqseal disk scan: fail</title>")
            && page.contains("<i class=\"clear\" style=")
    );
    assert!(
        page.contains("&lt;script&gt;")
            && page.contains("&lt;img")
            && !page.contains("<script")
            && !page.contains("<img")
    );
}
