//! The commands that a new user meets first.

use mqseal_tests::Site;

use crate::rule;

#[test]
fn the_demo_shows_a_leak_and_then_none() {
    let output = Site::new("").run(&["demo"]).ok();
    let part = |number: usize| {
        output
            .split(&format!("\n{number}. "))
            .nth(1)
            .unwrap()
            .split("\n\n")
            .next()
            .unwrap()
            .replace("\n    ", "")
    };
    assert!(part(1).contains("4111 1111") && part(1).contains("Acme"));
    assert!(!part(2).contains("4111") && !part(2).contains("Acme"));
    assert!(!part(3).contains("4111") && part(3).contains("Acme"));
    assert!(part(5).contains("PAY.IN  MQSTR") && part(6).contains("Pay 9000.00"), "{output}");
    assert!(part(7).contains("Pay 250.00") && part(7).contains("Pay 40.00"), "{output}");
    assert!(output.contains("\nFAIL: ") && output.contains("\nPASS: "));
}

#[test]
fn the_sandbox_commands_cope_with_a_long_policy_path() {
    let site = Site::new("");
    let folder = "a folder whose name is longer than 32 characters";
    site.run(&["init", folder, "--queue", "PAY.*", "--reader", "app"]).ok();
    let policy = format!("{folder}/policy.toml");
    site.run(&["sandbox", "create", "sb", "--policy", &policy]).ok();
    assert_eq!(site.run(&["sandbox", "create", "sb", "--policy", &policy]).status, 1);
    site.run(&["sandbox", "define", "sb", "PAY.IN"]).ok();
    site.run(&["sandbox", "define", "sb", "BARE", "--alias-of", "PAY.IN", "--propctl", "none"])
        .ok();
    let put =
        ["sandbox", "put", "sb", "PAY.IN", "--property", "amount=5", "--property", "code=007"];
    site.run_with_input(&put, b"SECRET").ok();
    assert!(mqseal_tests::files_holding(&site.dir().join("sb"), "SECRET").is_empty());

    let browse =
        |queue| site.run(&["sandbox", "browse", "sb", queue, "--user", "app", "--json"]).ok();
    assert!(
        browse("PAY.IN").contains(r#""properties":{"amount":5,"code":"007"}"#)
            && browse("BARE").contains(r#""properties":{}"#)
    );
    let get = |selector, user| {
        site.run(&["sandbox", "get", "sb", "PAY.IN", "--selector", selector, "--user", user])
    };
    for (run, reason) in [
        (get("amount = 5", "stranger"), "2035"),
        (get("amount = 6", "app"), "2033"),
        (get("amount ==", "app"), "2459"),
    ] {
        assert!(run.status == 1 && run.stderr.contains(reason) && run.stdout.is_empty(), "{run:?}");
    }
    assert_eq!(get("amount = 5", "app").ok(), "SECRET");

    let setup = site.run(&["setup", "ibmmq", "--policy", &policy]).ok();
    let data = setup.lines().find_map(|line| line.trim().strip_prefix("Data=")).unwrap();
    assert!(data.len() <= 32 && setup.contains(&format!("policy.toml' {data}")), "{setup}");
    assert!(
        ["+get +browse +inq", "seal = false", "not been run on a real"]
            .iter()
            .all(|text| setup.contains(text))
    );
}

#[test]
fn inspect_says_why_an_envelope_does_not_open_and_never_shows_content() {
    let (site, other) = (Site::new(&rule("")), Site::new(&rule("")));
    let manager = site.manager("QM", &["PAY.Q"]);
    manager.put("app", "PAY.Q", "SECRET").unwrap();
    let (whole, damaged) = (manager.stored("PAY.Q").data, crate::plant_damaged(&manager, "PAY.Q"));
    let cases = [
        (&site, &whole[..], 0, "opens           true"),
        (&site, &damaged, 1, "its body"),
        (&site, &whole[..100], 1, "does not have the length"),
        (&other, &whole, 1, "not in this keyring"),
        (&site, b"SECRET", 1, "holds no envelope"),
    ];
    for (site, bytes, status, text) in cases {
        let run = site.run_with_input(&["inspect", "-"], bytes);
        let output = format!("{}{}", run.stdout, run.stderr);
        assert!(
            run.status == status && output.contains(text) && !output.contains("SECRET"),
            "{run:?}"
        );
    }
}

#[test]
fn a_reader_without_the_printed_authorities_is_told_which_are_missing() {
    let site = Site::new(&rule(""));
    site.run(&["sandbox", "create", "sb"]).ok();
    site.run(&["sandbox", "define", "sb", "PAY.IN"]).ok();
    site.run_with_input(&["sandbox", "put", "sb", "PAY.IN"], b"SECRET").ok();
    let grant = |rest: &[&str]| site.run(&[&["sandbox", "grant", "sb", "app"], rest].concat());
    let get = || site.run(&["sandbox", "get", "sb", "PAY.IN", "--user", "app"]);
    assert!(grant(&["get"]).stderr.contains("+get"));
    grant(&["+connect"]).ok();
    grant(&["+get", "--queue", "PAY.*"]).ok();
    assert!(get().stderr.contains("2035") && site.log().contains("grant +browse +inq"));
    grant(&["+browse", "+inq", "--queue", "PAY.IN"]).ok();
    assert_eq!(get().ok(), "SECRET");
    let scan = mqseal_tests::activemq::scan(&site, &[&site.dir().join("sb")], &[]);
    assert_eq!(scan["verdict"], "pass");
}
