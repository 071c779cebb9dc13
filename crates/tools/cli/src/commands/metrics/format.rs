//! Prometheus's text format, version 0.0.4, and the same samples as JSON.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::json;

/// The samples of one metric. Its name ends in `_total` if it is a counter.
pub struct Family {
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
    samples: BTreeMap<Vec<String>, u64>,
}

impl Family {
    pub fn new(name: &'static str, labels: &'static [&'static str], help: &'static str) -> Self {
        Self { name, help, labels, samples: BTreeMap::new() }
    }

    /// Samples with the same labels are added up, since Prometheus takes only one.
    pub fn add(&mut self, labels: &[&str], value: u64) {
        let sum = self.samples.entry(labels.iter().map(|&it| it.into()).collect()).or_default();
        *sum = sum.saturating_add(value);
    }
}

pub fn text(families: &[Family]) -> String {
    let mut text = String::new();
    for Family { name, help, labels, samples } in families {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for (values, value) in samples {
            let pairs = labels.iter().zip(values).map(|(it, text)| format!("{it}={}", quote(text)));
            let _ = match pairs.collect::<Vec<_>>().join(",") {
                pairs if pairs.is_empty() => writeln!(text, "{name} {value}"),
                pairs => writeln!(text, "{name}{{{pairs}}} {value}"),
            };
        }
    }
    text
}

pub fn json(families: &[Family]) -> String {
    let mut text = String::new();
    for Family { name, labels, samples, .. } in families {
        for (values, value) in samples {
            let labels: BTreeMap<_, _> = labels.iter().zip(values).collect();
            let _ = writeln!(text, "{}", json!({"name": name, "labels": labels, "value": value}));
        }
    }
    text
}

/// The format has no escape for other control characters, so those are spelt out. A backslash is
/// doubled first, which keeps different names different.
fn quote(text: &str) -> String {
    let text = crate::context::printable(&text.replace('\\', r"\\"));
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}
