//! The policy's patterns against the names that a broker's files give.

use std::collections::{HashMap, HashSet};

use mqseal_policy::{Kind, Pattern, Policy};

use super::report::{At, Report};

/// Reports each pattern of `kind` that fits none of `names`, and says whether any does.
pub fn unmatched(policy: &Policy, kind: Kind, names: &[&str], report: &mut Report) -> bool {
    let fitting = |name: &str| {
        let passed = policy.passed_over(kind, name).into_iter().map(|(fit, _)| fit);
        let fits = policy.find(kind, name).into_iter().chain(passed);
        fits.map(|fit| std::ptr::from_ref(fit.pattern)).collect::<Vec<*const Pattern>>()
    };
    let used: HashSet<_> = names.iter().flat_map(|name| fitting(name)).collect();
    let uncovered: Vec<_> = names.iter().filter(|name| policy.find(kind, name).is_none()).collect();
    let mut near = HashMap::new();
    for name in &uncovered {
        let others = [name.to_lowercase(), name.to_uppercase()];
        near.extend(others.iter().flat_map(|it| fitting(it)).map(|pattern| (pattern, **name)));
    }
    for rule in &policy.rules {
        for pattern in rule.patterns(kind) {
            let id = std::ptr::from_ref(pattern);
            if used.contains(&id) {
                continue;
            }
            let at = At { file: &policy.path, line: Some(pattern.line) };
            let start = format!(
                "{:?} of rule {:?} matches no {} that the broker's files name",
                pattern.text,
                rule.name,
                kind.name()
            );
            match near.get(&id) {
                Some(name) => {
                    let text =
                        format!("{start}, and {name:?} stays clear; mend its upper and lower case");
                    report.problem("matches-nothing", at, text);
                }
                None => {
                    let text = format!("{start}; check its spelling, unless they are elsewhere");
                    report.warning("matches-nothing", at, text);
                }
            }
        }
    }
    uncovered.len() < names.len()
}

/// Says what loading the plugin does to a backlog.
pub fn backlog(policy: &Policy, report: &mut Report) {
    if let Some(rule) = policy.rules.iter().find(|rule| !rule.plaintext_allowed) {
        let at = At { file: &policy.path, line: Some(rule.lines.plaintext) };
        let text = format!(
            "rule {:?} quarantines any clear message that is still waiting; before the first \
             start, take step 1 of `mqseal setup`",
            rule.name
        );
        report.note("refuses-backlog", at, text);
    }
}

/// Checks that a plugin's setting leads to the policy that was checked.
pub fn same_policy(
    named: &std::path::Path,
    at: At,
    policy: &Policy,
    account: &super::access::Account,
    report: &mut Report,
) {
    if named == policy.path {
        return;
    }
    if named.is_relative() {
        let text =
            format!("{} depends on where the broker starts; give the whole path", named.display());
        return report.problem("other-policy", at, text);
    }
    match named.canonicalize() {
        Ok(real) if real == policy.path => {}
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            account.reads("the policy that the broker names", named, report);
        }
        found => {
            let missing = if found.is_err() { ", which does not exist" } else { "" };
            let text = format!(
                "the broker will load {}{missing}, and not {}; correct this, or --policy",
                named.display(),
                policy.path.display()
            );
            report.problem("other-policy", at, text);
        }
    }
}
