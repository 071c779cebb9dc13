//! What earlier versions stored still opens. `tests/fixtures/README.md` says how each was made.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use mqseal_sandbox::{Config, QueueManager};
use mqseal_tests::ibmmq::{Manager, drain, open};
use mqseal_tests::{Site, root, succeeds};

#[test]
fn version_1_opens_whole() {
    let site = Site::new("");
    std::fs::remove_dir_all(site.dir().join("audit")).unwrap();
    succeeds(
        Command::new("cp").arg("-r").arg(root().join("tests/fixtures/1/site/.")).arg(site.dir()),
    );
    std::fs::set_permissions(site.dir().join("master.key"), std::fs::Permissions::from_mode(0o600))
        .unwrap();
    let verified = site.run(&["audit", "verify", "--checkpoints", "checkpoints"]).ok();
    assert!(
        verified.contains("PASS") && site.records(&["--action", "put"]).len() == 8,
        "{verified}"
    );

    site.run(&["recover", "kahadb", "--out", "out"]).ok();
    let read = |name: &str| std::fs::read_to_string(site.dir().join(name)).unwrap();
    assert!(
        read("out/000001.body") == "from ActiveMQ"
            && read("out/000001.json").contains("\"account\": \"A-1\"")
    );

    // Its stanza names the place where it was made.
    let mut config: Config = serde_json::from_str(&read("sandbox/qm.json")).unwrap();
    config.exit = Some(site.stanza());
    std::fs::write(site.dir().join("sandbox/qm.json"), serde_json::to_vec(&config).unwrap())
        .unwrap();
    let dir = site.dir().join("sandbox");
    let manager = Manager { sandbox: QueueManager::open(&dir).unwrap(), dir };
    let client = manager.connect("app");
    let got = |queue, selector| drain(&client, open(&client, queue, selector).unwrap());
    assert_eq!(got("PAY.IN", "account = 'A-2' AND region = 'EU'"), ["PAY.IN 2"]);
    assert_eq!(
        manager.sandbox.whole_reads(),
        1,
        "the stored tokens are no longer the ones that selectors get"
    );
    assert_eq!(got("PAY.IN", "amount > 0"), ["PAY.IN 1", "PAY.IN under a new key"]);
    assert_eq!(got("ORDERS", "amount > 0"), ["ORDERS 1", "ORDERS 2"]);
    assert_eq!(got("a.com/IN", "amount > 0"), ["a.com/IN 1", "a.com/IN 2"]);
}
