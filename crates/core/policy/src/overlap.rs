//! Whether patterns have a name in common.

use std::collections::{BTreeSet, VecDeque};

use crate::pattern::{ANY, Glob, LEVEL, SUBTREE, is_separator};

/// The outcome of [`find_name`].
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Name(String),
    Nothing,
    /// The search hit its limit. Callers assume whichever answer is safe.
    TooHard,
}

/// The steps that searches may still take. They share it, so that their total is bounded.
pub(crate) struct Budget(usize);

impl Budget {
    /// Several times what ordinary patterns need.
    pub fn for_patterns(count: usize) -> Self {
        Self(1_000_000 + 1_000 * count)
    }

    fn spend(&mut self, steps: usize) -> bool {
        self.0 = self.0.saturating_sub(steps);
        self.0 > 0
    }
}

/// Searches for the shortest name that matches each of `all` and none of `none`.
///
/// Runs all the patterns side by side as automata, over the few bytes that tell them apart.
pub(crate) fn find_name(all: &[&Glob], none: &[&Glob], budget: &mut Budget) -> Found {
    if !budget.spend(none.len()) {
        return Found::TooHard;
    }
    let none = none.iter().filter(|glob| all.iter().all(|other| may_overlap(glob, other)));
    let globs: Vec<&Glob> = all.iter().chain(none).copied().collect();
    let mut start = State::new();
    for (index, glob) in globs.iter().enumerate() {
        enter(&mut start, index, glob, 0);
    }
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from([(start, Vec::new())]);
    while let Some((state, name)) = queue.pop_front() {
        let ended = state.iter().filter(|&&(index, at)| at >= globs[index].tokens.len());
        let matched: BTreeSet<_> = ended.map(|&(index, _)| index).collect();
        if !name.is_empty() && matched.into_iter().eq(0..all.len()) {
            return Found::Name(String::from_utf8_lossy(&name).into_owned());
        }
        for byte in telling_bytes(&globs, &state) {
            if !budget.spend(state.len()) {
                return Found::TooHard;
            }
            let next = step(&globs, &state, byte);
            let alive = |wanted| next.iter().any(|&(index, _)| index == wanted);
            if (0..all.len()).all(alive) && seen.insert(next.clone()) {
                queue.push_back((next, [&name[..], &[byte]].concat()));
            }
        }
    }
    Found::Nothing
}

/// A quick test that rules most pairs out: false means that no name matches both.
pub(crate) fn may_overlap(a: &Glob, b: &Glob) -> bool {
    let (a, b) = (&a.tokens, &b.tokens);
    ends_agree(a.iter().zip(b)) && ends_agree(a.iter().rev().zip(b.iter().rev()))
}

/// Pairs of a pattern's index and a position in it. The position after the pattern's
/// end stands for the inside of a `SUBTREE`.
type State = BTreeSet<(usize, usize)>;

fn ends_agree<'a>(mut pairs: impl Iterator<Item = (&'a u8, &'a u8)>) -> bool {
    let parting = pairs.find(|&(a, b)| a != b || *a == ANY || *a == SUBTREE);
    parting.is_none_or(|(a, b)| *a >= SUBTREE || *b >= SUBTREE)
}

fn enter(state: &mut State, index: usize, glob: &Glob, mut at: usize) {
    state.insert((index, at));
    while glob.tokens.get(at).is_some_and(|&token| token >= SUBTREE) {
        at += 1;
        state.insert((index, at));
    }
}

fn step(globs: &[&Glob], state: &State, byte: u8) -> State {
    let mut next = State::new();
    for &(index, at) in state {
        let glob = globs[index];
        let to = match glob.tokens.get(at).copied() {
            None if at > glob.tokens.len() => at,
            Some(ANY) => at,
            Some(LEVEL) if !is_separator(byte) => at,
            Some(SUBTREE) if is_separator(byte) => at + 2,
            Some(literal) if literal == byte => at + 1,
            _ => continue,
        };
        enter(&mut next, index, glob, to);
    }
    next
}

/// One byte that no pattern expects next, the separators, and the bytes that are expected.
fn telling_bytes(globs: &[&Glob], state: &State) -> Vec<u8> {
    let expected = state.iter().filter_map(|&(index, at)| globs[index].tokens.get(at).copied());
    let mut bytes: BTreeSet<u8> = expected.filter(|&token| token < SUBTREE).collect();
    bytes.extend(globs.iter().take(1).flat_map(|glob| [glob.kind.fold(b'.'), b'/']));
    let other = (b'X'..=b'Z').chain(b'0'..b'X').chain(1..SUBTREE).find(|b| !bytes.contains(b));
    other.into_iter().chain(bytes).collect()
}
