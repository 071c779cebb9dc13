//! Why a selector is refused.

use std::fmt;

use crate::{MAX_DEPTH, MAX_LENGTH};

/// Why a selector is refused. It never quotes the selector, so it is safe to log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SelectorError {
    /// Longer than [`MAX_LENGTH`].
    TooLong {
        /// Its length in bytes.
        length: usize,
    },
    /// Nested deeper than [`MAX_DEPTH`].
    TooDeep {
        /// The character at which the limit was passed, counted from 1.
        position: usize,
    },
    /// Not a selector.
    Syntax {
        /// The character at which it goes wrong, counted from 1.
        position: usize,
        /// What is wrong there.
        problem: &'static str,
    },
}

impl SelectorError {
    pub(crate) fn syntax(text: &str, offset: usize, problem: &'static str) -> Self {
        Self::Syntax { position: position(text, offset), problem }
    }

    pub(crate) fn too_deep(text: &str, offset: usize) -> Self {
        Self::TooDeep { position: position(text, offset) }
    }
}

impl fmt::Display for SelectorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLong { length } => {
                write!(f, "the selector is {length} bytes long, and the limit is {MAX_LENGTH}")
            }
            Self::TooDeep { position } => {
                write!(f, "the selector nests more than {MAX_DEPTH} deep at character {position}")
            }
            Self::Syntax { position, problem } => {
                write!(f, "syntax error at character {position} of the selector: {problem}")
            }
        }
    }
}

impl std::error::Error for SelectorError {}

fn position(text: &str, offset: usize) -> usize {
    text.char_indices().take_while(|&(at, _)| at < offset).count() + 1
}
