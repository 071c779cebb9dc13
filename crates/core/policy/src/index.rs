//! Finds the few patterns that can match a name, however many there are.

use crate::pattern::{ANY, Glob, Kind};

/// A trie of patterns, keyed by literal prefix, then `ANY`, then literal suffix backwards.
/// An exact name is keyed by itself.
#[derive(Debug)]
pub(crate) struct Index {
    kind: Kind,
    nodes: Vec<Node>,
}

#[derive(Debug, Default)]
struct Node {
    children: Vec<(u8, usize)>,
    values: Vec<usize>,
}

impl Index {
    pub fn new(kind: Kind) -> Self {
        Self { kind, nodes: vec![Node::default()] }
    }

    /// Adds a value, and returns how many now share its key.
    pub fn insert(&mut self, glob: &Glob, value: usize) -> usize {
        let mut node = 0;
        let rest = std::iter::once(ANY).chain(glob.suffix()).filter(|_| !glob.is_exact());
        for byte in glob.prefix().iter().copied().chain(rest) {
            node = self.child(node, byte).unwrap_or_else(|| {
                let new = self.nodes.len();
                self.nodes[node].children.push((byte, new));
                self.nodes.push(Node::default());
                new
            });
        }
        self.nodes[node].values.push(value);
        self.nodes[node].values.len()
    }

    /// Visits the values of the patterns whose literal ends fit `name`.
    pub fn candidates(&self, name: &[u8], mut visit: impl FnMut(usize)) {
        let mut node = 0;
        for (at, &byte) in name.iter().enumerate() {
            self.suffixes(node, name[at..].iter().rev().copied(), &mut visit);
            let Some(child) = self.child(node, self.kind.fold(byte)) else { return };
            node = child;
        }
        self.suffixes(node, std::iter::empty(), &mut visit);
        self.nodes[node].values.iter().copied().for_each(visit);
    }

    /// Visits the values whose key is `glob`'s, or `glob`'s with a shorter suffix.
    pub fn peers(&self, glob: &Glob, mut visit: impl FnMut(usize)) {
        match glob.prefix().iter().try_fold(0, |node, &byte| self.child(node, byte)) {
            Some(node) if glob.is_exact() => self.nodes[node].values.iter().for_each(|&v| visit(v)),
            Some(node) => self.suffixes(node, glob.suffix(), &mut visit),
            None => {}
        }
    }

    fn suffixes(
        &self,
        prefix: usize,
        mut backwards: impl Iterator<Item = u8>,
        visit: &mut impl FnMut(usize),
    ) {
        let mut next = self.child(prefix, ANY);
        while let Some(node) = next {
            self.nodes[node].values.iter().for_each(|&value| visit(value));
            next = backwards.next().and_then(|byte| self.child(node, self.kind.fold(byte)));
        }
    }

    fn child(&self, node: usize, byte: u8) -> Option<usize> {
        self.nodes[node].children.iter().find(|child| child.0 == byte).map(|child| child.1)
    }
}
