//! `LIKE` patterns.

use std::fmt;

use crate::expr::Quoted;

#[derive(Clone, PartialEq)]
pub(crate) struct Pattern {
    source: String,
    escape: Option<char>,
    pieces: Vec<Piece>,
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Exactly(char),
    AnyOne,
    AnyRun,
}

impl Pattern {
    /// `None` if the pattern ends in its escape character.
    pub(crate) fn new(source: String, escape: Option<char>) -> Option<Self> {
        let mut pieces = Vec::new();
        let mut chars = source.chars();
        while let Some(c) = chars.next() {
            pieces.push(match c {
                _ if Some(c) == escape => Piece::Exactly(chars.next()?),
                '_' => Piece::AnyOne,
                '%' => Piece::AnyRun,
                _ => Piece::Exactly(c),
            });
        }
        Some(Self { source, escape, pieces })
    }

    /// Takes at most pattern × text steps: only the latest `%` is ever retried, because
    /// whatever an earlier one could absorb, that one can too.
    pub(crate) fn matches(&self, text: &str) -> bool {
        let (mut pieces, mut text) = (self.pieces.iter(), text.chars());
        let mut retry = None;
        loop {
            let fits = match pieces.next() {
                Some(Piece::AnyRun) if pieces.len() == 0 => return true,
                Some(Piece::AnyRun) => {
                    retry = Some((pieces.clone(), text.clone()));
                    true
                }
                Some(Piece::AnyOne) => text.next().is_some(),
                Some(Piece::Exactly(c)) => text.next() == Some(*c),
                None if text.as_str().is_empty() => return true,
                None => false,
            };
            if !fits {
                let Some((after_run, start)) = &mut retry else { return false };
                if start.next().is_none() {
                    return false;
                }
                (pieces, text) = (after_run.clone(), start.clone());
            }
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Quoted(&self.source))?;
        self.escape.map_or(Ok(()), |c| write!(f, " ESCAPE {}", Quoted(c.encode_utf8(&mut [0; 4]))))
    }
}
