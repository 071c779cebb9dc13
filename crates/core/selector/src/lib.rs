//! The selector language: JMS's grammar with IBM MQ's additions, and a planner that
//! says how much of a selector a broker can evaluate on a sealed message.

#![forbid(unsafe_code)]

mod error;
mod evaluate;
mod expr;
mod formula;
mod lex;
mod like;
mod number;
mod parse;
mod plan;
#[cfg(feature = "testing")]
pub mod testing;
mod token;

use std::fmt;

use mqseal_property::Lookup;

pub use error::SelectorError;
pub use plan::{Blocker, Exposure, Plan, Remedy, Visibility, plan, plan_readable};
pub use token::{ABSENT, canonical, stored_token};

/// The longest selector, in bytes: IBM MQ's own limit.
pub const MAX_LENGTH: usize = 10_240;

/// How deep parentheses, `NOT` and signs may nest. Flat chains do not count.
pub const MAX_DEPTH: usize = 64;

/// A parsed selector.
///
/// `Display` gives the text back. `Debug` shows only the identifiers, since a literal
/// is as secret as the property it is compared with.
#[derive(Clone, PartialEq)]
pub struct Selector {
    text: String,
    root: expr::Expr,
}

impl Selector {
    /// Parses `text`. Blank text is an error: callers decide what "no selector" means.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        if text.len() > MAX_LENGTH {
            return Err(SelectorError::TooLong { length: text.len() });
        }
        Ok(Self { root: parse::parse(text)?, text: text.to_owned() })
    }

    /// True, false, or `None` for unknown.
    pub fn evaluate(&self, message: &dyn Lookup) -> Option<bool> {
        evaluate::truth(&self.root, message)
    }

    /// Whether the selector is true of `message`. Unknown is no match.
    pub fn matches(&self, message: &dyn Lookup) -> bool {
        self.evaluate(message) == Some(true)
    }

    /// The names it reads, each once, in order of appearance. `usr.x` is given as `x`.
    pub fn identifiers(&self) -> Vec<&str> {
        self.root.identifiers()
    }

    /// Whether its constants alone keep it from ever matching, as in `a = 1 AND 1 = 2`.
    pub fn is_constant_false(&self) -> bool {
        plan::never_true(&self.root)
    }

    /// The text it was parsed from.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Selector").field("reads", &self.identifiers()).finish_non_exhaustive()
    }
}
