//! The probe that is shipped for real queue managers reports what the sandbox's switches say.
//! That checks the probe, and that the switches do something.

use std::process::Command;

use mqseal_sandbox::{Config, Stanza, Switches};
use mqseal_tests::{Site, installed, succeeds};

#[test]
fn the_probe_tells_each_setting_from_the_other() {
    let (site, library) = (Site::new(""), installed("lib/mqseal/sandbox"));
    let cc = || {
        let mut cc = Command::new("cc");
        cc.arg(installed("share/mqseal/ibmmq/probe.c")).current_dir(site.dir());
        cc
    };
    succeeds(cc().args(["-shared", "-fPIC", "-DPROBE_EXIT", "-o", "exit_r"]));
    succeeds(cc().args(["-o", "probe", "-lmqm_r", "-L"]).arg(&library));
    let [module, notes] = ["exit", "notes"].map(|name| site.dir().join(name).display().to_string());
    let answers = [0, u32::MAX].map(|bits| {
        let exit = Some(Stanza {
            module: Some(module.clone()),
            function: "ProbeInit".into(),
            data: notes.clone(),
        });
        let config = Config { exit, switches: Switches::from_bits(bits), ..Config::default() };
        let manager = site.manager_with(&bits.to_string(), config, &["Q"]);
        let mut probe = Command::new(site.dir().join("probe"));
        probe
            .args(["QM", "Q", &notes])
            .env("LD_LIBRARY_PATH", &library)
            .env("MQSEAL_SANDBOX", &manager.dir);
        let output = succeeds(probe.env("MQSEAL_SANDBOX_USER", "adopted"));
        assert!(output.contains("UserId is adopted") && manager.depth("Q") == 0, "{output}");
        output.lines().filter_map(|line| line.trim_start().chars().next()).collect::<String>()
    });
    assert_eq!(answers, ["ynyynnyynynyyyynM", "yynnyynynyyyyynyM"]);
}
