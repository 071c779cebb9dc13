//! IBM's own Node.js client, unmodified, on the sandbox as `libmqm_r.so`.

use std::path::Path;
use std::process::Command;

use mqseal_sandbox::{Config, Switches};
use mqseal_tests::ibmmq::each_switch;
use mqseal_tests::{Site, installed, root, succeeds, tool};

#[test]
fn ibms_node_client_sees_no_difference() {
    let Some(modules) = tool("ibmmq-node") else { return };
    each_switch().for_each(|switches| compare(&modules, switches));
}

fn compare(modules: &Path, switches: Switches) {
    let site = Site::new(&crate::rule(""));
    let config = Config { exit: Some(site.stanza()), switches, ..Config::default() };
    let manager = site.manager_with("QM", config, &["PAY.Q", "PLAIN"]);
    let [sealed, plain] = ["PAY.Q", "PLAIN"].map(|queue| {
        assert!(!manager.holds("SECRET"));
        let mut node = Command::new("node");
        node.arg(root().join("tests/ibmmq/client.js")).arg(queue).env("NODE_PATH", modules);
        node.env("LD_LIBRARY_PATH", installed("lib/mqseal/sandbox"))
            .env("MQSEAL_SANDBOX", &manager.dir);
        succeeds(node.env("MQSEAL_SANDBOX_USER", "app"))
    });
    let expected = "browsed MQSTR SECRET 0 amount=0 payee=SECRET payee\nshort 2080\n\
        selected MQSTR SECRET 2 amount=2 payee=SECRET payee\ngot MQSTR SECRET 0 amount=0 payee=SECRET payee\ncalled back SECRET 1\n";
    assert_eq!([sealed, plain], [expected; 2], "{switches:?}");
    assert!(manager.holds("SECRET"));
}
