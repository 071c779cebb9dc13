//! Shows warnings, as text and as JSON.

use std::path::Path;

use mqseal_policy::Warning;
use serde_json::{Value, json};

use crate::context::{printable, say};

pub fn print_warnings(file: &Path, warnings: &[Warning]) -> std::io::Result<()> {
    warnings.iter().try_for_each(|Warning { code, line, rule, message }| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let rule = rule.as_ref().map(|rule| format!("rule {rule:?}: ")).unwrap_or_default();
        say(printable(&format!("{}{line}: warning: {rule}{message} [{code}]", file.display())))
    })
}

pub fn warnings_json(warnings: &[Warning]) -> Value {
    let each = warnings.iter().map(|Warning { code, line, rule, message }| {
        json!({ "code": code, "line": line, "rule": rule, "message": message })
    });
    each.collect()
}

/// `1 rule`, `2 rules`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
