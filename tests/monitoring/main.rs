//! `status --check`, `metrics` and the alert rules, as whoever is on call meets them.

mod conditions;
mod hosts;
mod metrics;

use mqseal_tests::{Run, Site};

const RULES: &str = "[[protect]]\nname = 'pay'\nqueues = ['PAY']\nallow.get = ['user:app']\n";

/// A site with a sandbox, QM. `audit` has more settings for the trail.
fn site(audit: &str) -> Site {
    let site = Site::new(&format!("{audit}\n{RULES}"));
    site.manager("QM", &["PAY"]);
    site
}

fn put(site: &Site) -> Run {
    site.run_with_input(&["sandbox", "put", "QM", "PAY"], b"SECRET")
}

fn get(site: &Site) -> Run {
    site.run(&["sandbox", "get", "QM", "PAY", "--user", "app"])
}

/// The value of the sample with this name and these labels.
fn sample(metrics: &str, series: &str) -> Option<u64> {
    metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

/// Asserts that the check and the metrics show just these conditions, and gives the check's line.
#[track_caller]
fn assert_conditions(site: &Site, expected: &[&str]) -> String {
    let (check, metrics) = (site.run(&["status", "--check"]), site.run(&["metrics"]).ok());
    let raised = metrics.lines().filter_map(|line| {
        line.strip_prefix("mqseal_condition{condition=\"")?.strip_suffix("\"} 1")
    });
    assert_eq!(raised.collect::<Vec<_>>(), expected, "{check:?}");
    let (status, word) = if expected.is_empty() { (0, "OK: ") } else { (1, "ACT: ") };
    assert_eq!((check.status, check.stdout.lines().count(), &*check.stderr), (status, 1, ""));
    assert!(check.stdout.starts_with(word), "{check:?}");
    check.stdout
}
