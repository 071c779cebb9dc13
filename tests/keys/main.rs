//! The life of keys, through the installed command, with real key managers.

mod disable;
mod life;
mod masters;
mod sealers;
mod vault;

use mqseal_tests::Site;

const RULES: &str = "[[protect]]\nname = 'pay'\nqueues = ['PAY']\nallow.get = ['*']\n";

/// A site with a sandbox, whose queue PAY holds one message.
fn with_backlog() -> Site {
    let site = Site::new(RULES);
    site.manager("QM", &["PAY", "PLAIN"]);
    put(&site, "SECRET early").ok();
    site
}

fn put(site: &Site, body: &str) -> mqseal_tests::Run {
    site.run_with_input(&["sandbox", "put", "QM", "PAY", "--property", "amount=5"], body.as_bytes())
}

#[track_caller]
fn assert_backlog_opens(site: &Site) {
    assert_eq!(site.run(&["sandbox", "browse", "QM", "PAY"]).ok(), "SECRET early");
}

/// Moves the keyring under another master key, as the runbook says.
#[track_caller]
fn rewrap(site: &Site, master: &str) {
    let policy = std::fs::read_to_string(site.policy()).unwrap();
    let swap = |line: &str| {
        if line.starts_with("master =") {
            format!("master = {master}\n")
        } else {
            format!("{line}\n")
        }
    };
    std::fs::write(site.dir().join("new.toml"), policy.lines().map(swap).collect::<String>())
        .unwrap();
    site.run(&["key", "rewrap", "--stage", "--to", "new.toml"]).ok();
    assert_backlog_opens(site);
    site.run(&["policy", "apply", "new.toml"]).ok();
    assert_backlog_opens(site);
}

fn write_secret(site: &Site, name: &str, secret: &str) {
    std::fs::write(site.dir().join(name), secret).unwrap();
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
    std::fs::set_permissions(site.dir().join(name), private).unwrap();
}
