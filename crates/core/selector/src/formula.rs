//! What the planner hands to the broker: tests joined by AND and OR, with no NOT above
//! them, so that replacing any part by "true" only lets more through.

use std::collections::HashSet;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Formula {
    Constant(bool),
    Test(String),
    Join(Join, Vec<Formula>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Join {
    All,
    Any,
}

impl Formula {
    pub(crate) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(Join::All, parts)
    }

    pub(crate) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(Join::Any, parts)
    }

    /// Flattens, folds constants and drops repeated tests.
    pub(crate) fn join(join: Join, parts: impl IntoIterator<Item = Self>) -> Self {
        let decisive = join == Join::Any;
        let mut kept = Vec::new();
        for part in parts {
            match part {
                Self::Constant(truth) if truth == decisive => return part,
                Self::Constant(_) => {}
                Self::Join(inner, parts) if inner == join => kept.extend(parts),
                other => kept.push(other),
            }
        }
        let mut seen = HashSet::new();
        kept.retain(|part| !matches!(part, Self::Test(test) if !seen.insert(test.clone())));
        match kept.len() {
            0 | 1 => kept.pop().unwrap_or(Self::Constant(!decisive)),
            _ => Self::Join(join, kept),
        }
    }

    pub(crate) fn text(&self) -> String {
        match self {
            Self::Constant(truth) => if *truth { "TRUE" } else { "FALSE" }.to_owned(),
            Self::Test(test) => test.clone(),
            Self::Join(join, parts) => {
                let texts = parts.iter().map(|part| match part {
                    Self::Join(..) => format!("({})", part.text()),
                    _ => part.text(),
                });
                texts.collect::<Vec<_>>().join(if *join == Join::All { " AND " } else { " OR " })
            }
        }
    }

    /// A formula that this one implies, at most `budget` bytes long or plain "true".
    pub(crate) fn weaken(self, budget: usize) -> Self {
        let length = self.length();
        match self {
            fits if length <= budget => fits,
            Self::Join(Join::All, mut parts) => {
                parts.sort_by_cached_key(Self::length);
                let mut left = budget;
                Self::all(parts.into_iter().map(|part| {
                    let part = part.weaken(left.saturating_sub(GLUE));
                    left = left.saturating_sub(part.length() + GLUE);
                    part
                }))
            }
            Self::Join(Join::Any, mut parts) => {
                // No alternative may be dropped, so the long ones share what the short leave.
                parts.sort_by_cached_key(Self::length);
                let (mut left, count) = (budget, parts.len());
                Self::any(parts.into_iter().enumerate().map(|(done, part)| {
                    let part = part.weaken((left / (count - done)).saturating_sub(GLUE));
                    left = left.saturating_sub(part.length() + GLUE);
                    part
                }))
            }
            _ => Self::Constant(true),
        }
    }

    /// At least the length of its text.
    fn length(&self) -> usize {
        match self {
            Self::Constant(_) => 0,
            Self::Test(test) => test.len(),
            Self::Join(_, parts) => parts.iter().map(|part| part.length() + GLUE).sum(),
        }
    }
}

/// The most that joining adds to a part: ` AND ` and a pair of parentheses.
const GLUE: usize = 7;
