//! The policy file, through the crate's public face.

mod access;
mod coverage;
mod losses;
mod mistakes;
mod oracle;
mod reading;
mod warnings;

use std::path::Path;

use mqseal_policy::{Error, Policy};

/// One line, so that a test's own text starts on line 2.
const PREAMBLE: &str = "version = 1\n";
const ENDING: &str = "\n[keys]\nkeyring = 'k'\nmaster.file = 'm'\n[audit]\ndir = 'a'\n";

fn parse(bytes: impl AsRef<[u8]>) -> Result<Policy, Error> {
    Policy::from_draft(bytes.as_ref(), Path::new("draft.toml"), Path::new("/site/policy.toml"))
}

fn with_rules(rules: &str) -> Result<Policy, Error> {
    parse(format!("{PREAMBLE}{rules}{ENDING}"))
}

/// Three lines that start a rule which `user:ann` reads, and then `settings`.
fn rule(name: &str, settings: &str) -> String {
    format!("[[protect]]\nname = '{name}'\nallow.get = ['user:ann']\n{settings}\n")
}
