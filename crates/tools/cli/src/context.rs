//! What every subcommand shares: the global options, exit statuses and output.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mqseal_policy::DEFAULT_POLICY;

/// The global options.
pub struct Context {
    pub policy: PathBuf,
    pub json: bool,
}

impl Context {
    /// Whether a policy was named or is in its usual place, for commands that can do without.
    pub fn has_policy(&self) -> bool {
        self.policy != Path::new(DEFAULT_POLICY) || self.policy.exists()
    }
}

/// The command's exit status. Any error but [`Refused`] ends in `Usage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Fine = 0,
    Finding = 1,
    Usage = 2,
    Inconclusive = 3,
}

/// A request that was understood and turned down.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// Prints a line, returning the error where `println!` would panic on a closed pipe.
pub fn say(line: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// Escapes what a terminal would act on, so that users' names stay text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Quotes a path or name for a shell command that the user will paste.
pub fn shell_word(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = printable(&word.as_ref().to_string_lossy());
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=@,+".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word;
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A file of this installation, by its path under the prefix, if it is there.
pub fn installed(relative: impl AsRef<Path>) -> Option<PathBuf> {
    let command = std::env::current_exe().ok()?;
    Some(command.parent()?.parent()?.join(relative)).filter(|path| path.exists())
}
