//! What is wrong with a policy file, and where.

use std::fmt;
use std::path::{Path, PathBuf};

/// A policy file that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The file, as the caller named it.
    pub file: PathBuf,
    /// The line, counted from 1, if the mistake is on one.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub suggestion: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}; {}", self.cause, self.suggestion)
    }
}

impl std::error::Error for Error {}

/// An [`Error`] that does not know its file yet. Line 0 means the file as a whole.
#[derive(Debug)]
pub(crate) struct Mistake {
    line: usize,
    cause: String,
    suggestion: String,
}

impl Mistake {
    pub fn new(line: usize, cause: impl Into<String>, suggestion: impl Into<String>) -> Self {
        Self { line, cause: cause.into(), suggestion: suggestion.into() }
    }

    pub fn in_file(self, file: &Path) -> Error {
        let Self { line, cause, suggestion } = self;
        Error { file: file.to_owned(), line: (line > 0).then_some(line), cause, suggestion }
    }
}

/// A user's text in quotes, escaped and cut to a length that suits a message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The choice that is spelled most like `word`.
pub(crate) fn nearest<'a>(
    word: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word: String = word.chars().take(80).flat_map(char::to_lowercase).collect();
    choices.into_iter().min_by_key(|choice| {
        let choice = choice.to_lowercase();
        let abbreviated = word.len() > 2 && (choice.contains(&word) || word.contains(&choice));
        let distance = strsim::osa_distance(&word, &choice);
        (if abbreviated { distance.min(2) } else { distance }, distance)
    })
}
