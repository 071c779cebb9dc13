//! The policy file, its warnings and its patterns.

#![no_main]

use std::fs;
use std::path::Path;

use libfuzzer_sys::fuzz_target;
use mqseal_fuzz::seed;
use mqseal_policy::{Kind, Policy, Wildcards};

fuzz_target!(
    init: {
        let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../policies")).unwrap();
        let texts = examples.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
        seed("policy", texts.map(|text| {
            let settings = text.lines().filter(|line| !line.starts_with('#'));
            settings.collect::<Vec<_>>().join("\n")
        }));
    },
    |input: &[u8]| {
        let path = Path::new("/policy.toml");
        match Policy::from_draft(input, path, path) {
            Ok(policy) => exercise(&policy),
            Err(error) => assert!(!error.cause.is_empty() && !error.suggestion.is_empty()),
        }
    }
);

/// Uses each pattern's own text as a name and as a subscriber's filter.
fn exercise(policy: &Policy) {
    policy.warnings();
    for kind in [Kind::Queue, Kind::Topic] {
        for pattern in policy.rules.iter().flat_map(|rule| rule.patterns(kind)) {
            let filter = format!("{}*", pattern.literal_prefix().replace(['%', '?'], "*"));
            let reach = policy.reach(kind, &filter, Wildcards::IbmMqChar);
            if let Some(found) = policy.find(kind, &pattern.text) {
                assert!(reach.rules.iter().any(|rule| rule.name == found.rule.name));
            }
            policy.reach(kind, &pattern.text, Wildcards::IbmMq);
            policy.reach(kind, &pattern.text, Wildcards::ActiveMq);
        }
    }
}
