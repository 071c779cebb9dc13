//! The texts to find, in each spelling and encoding.
//!
//! Only the first bytes of each are matched, and the rest is compared by its hash. So memory
//! follows the number of texts, and not their length.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use aho_corasick::{AhoCorasick, MatchKind};
use mqseal_mqformat::codepage;
use mqseal_policy::{is_invisible, plain_quote};
use unicode_normalization::UnicodeNormalization;

/// The longest text that can be looked for, in bytes.
const MAX_NEEDLE: usize = 4096;

/// The most texts.
const MAX_NEEDLES: usize = 10_000;

/// How many of a text's first bytes are matched.
const ANCHOR: usize = 10;

pub(crate) const ENCODINGS: [(i32, bool, &str); 7] = [
    (1208, false, "UTF-8"),
    (819, false, "ISO 8859-1"),
    (1200, false, "UTF-16"),
    (1200, true, "UTF-16"),
    (37, false, "EBCDIC"),
    (500, false, "EBCDIC"),
    (1047, false, "EBCDIC"),
];

/// The texts to look for.
pub struct Needles {
    /// How each text is shown: numbered, and masked.
    pub shown: Vec<String>,
    /// The length of the longest, in any encoding.
    pub(crate) longest: usize,
    anchors: Option<AhoCorasick>,
    /// For each anchor, the lengths of the patterns that may begin where it does, longest first.
    lengths: Vec<Vec<usize>>,
    /// For each pattern's hash, its text's number and its encoding.
    patterns: HashMap<u64, (usize, &'static str)>,
    hasher: RandomState,
}

/// A text that was found.
pub(crate) struct Match<'a> {
    pub at: usize,
    pub len: usize,
    pub shown: &'a str,
    pub encoding: &'static str,
}

impl Needles {
    /// Fails, with the cause, for too many texts, or one that is empty or too long.
    pub fn new(texts: &[&str]) -> Result<Self, String> {
        if texts.len() > MAX_NEEDLES {
            return Err(format!(
                "there are over {MAX_NEEDLES} texts to find: scan for fewer at a time"
            ));
        }
        let (hasher, mut patterns, mut shown) = (RandomState::new(), HashMap::new(), Vec::new());
        let mut anchors = BTreeMap::<Vec<u8>, BTreeSet<usize>>::new();
        for (number, text) in texts.iter().map(|text| trim(text)).enumerate() {
            if text.is_empty() || text.len() > MAX_NEEDLE {
                let number = number + 1;
                return Err(format!(
                    "text {number} must have from 1 to {MAX_NEEDLE} bytes, besides spaces"
                ));
            }
            for (bytes, encoding) in spellings(text).iter().flat_map(|it| encodings(it)) {
                patterns.entry(hasher.hash_one(&bytes[..])).or_insert((number, encoding));
                let anchor = bytes[..bytes.len().min(ANCHOR)].into();
                anchors.entry(anchor).or_default().insert(bytes.len());
            }
            let length = text.chars().count();
            let start: String = text.chars().take((length / 4).min(3)).collect();
            shown.push(format!("text {} ({start}…, {length} characters)", number + 1));
        }
        let lengths_at = |anchor: &Vec<u8>| {
            let shorter = (1..anchor.len()).filter(|&len| anchors.contains_key(&anchor[..len]));
            shorter.chain(anchors[anchor].iter().copied()).rev().collect::<Vec<_>>()
        };
        let lengths: Vec<_> = anchors.keys().map(lengths_at).collect();
        let longest = lengths.iter().map(|lengths| lengths[0]).max().unwrap_or(0);
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).dense_depth(2);
        let anchors = (longest > 0).then(|| builder.build(anchors.into_keys()));
        let anchors = anchors.transpose().map_err(|error| error.to_string())?;
        Ok(Self { shown, longest, anchors, lengths, patterns, hasher })
    }

    /// The first text in `bytes` that begins within `starts`.
    pub(crate) fn find(
        &self,
        bytes: &[u8],
        mut starts: std::ops::Range<usize>,
    ) -> Option<Match<'_>> {
        loop {
            let anchor = self.anchors.as_ref()?.find(bytes.get(starts.start..)?)?;
            let at = Some(starts.start + anchor.start()).filter(|at| *at < starts.end)?;
            for &len in &self.lengths[anchor.pattern().as_usize()] {
                let hash = bytes.get(at..at + len).map(|bytes| self.hasher.hash_one(bytes));
                if let Some(&(number, encoding)) = hash.and_then(|hash| self.patterns.get(&hash)) {
                    return Some(Match { at, len, shown: &self.shown[number], encoding });
                }
            }
            starts.start = at + 1;
        }
    }
}

/// A line without what cannot be seen at its ends.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c| c == ' ' || is_invisible(c))
}

/// The text as given, and as it was before an editor, a spreadsheet or a typist had it.
fn spellings(text: &str) -> BTreeSet<String> {
    let plain = text.chars().filter_map(|c| match c {
        _ if c.is_whitespace() && !c.is_control() => Some(' '),
        _ if is_invisible(c) && c != '\t' => None,
        _ => Some(plain_quote(c).unwrap_or(c)),
    });
    let plain: String = plain.collect();
    let plain = plain.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let is_bullet = |word: &str| {
        let is_number = word.strip_suffix(['.', ')']).is_some_and(|it| it.parse::<u16>().is_ok());
        is_number || ["-", "*", "•"].contains(&word)
    };
    let item =
        plain.split_once(' ').filter(|(first, _)| is_bullet(first)).map_or(&*plain, |it| it.1);
    let cell = trim(item.trim_matches([',', ';', '|']));
    // A spreadsheet is told in these ways to keep a number as text.
    let cell = cell.strip_prefix('=').filter(|it| it.starts_with('"')).unwrap_or(cell);
    let cell = cell.strip_prefix('\'').filter(|it| !it.ends_with('\'')).unwrap_or(cell);
    let unquoted = ['"', '\''].into_iter().find_map(|quote| {
        Some(trim(cell.strip_prefix(quote)?.strip_suffix(quote)?).replace("\"\"", "\""))
    });
    let cell = unquoted.unwrap_or_else(|| cell.into());
    // An account's or a card's number is typed in groups, and stored without them.
    let is_number = cell.chars().filter(char::is_ascii_digit).count() >= 8
        && cell.chars().all(|c| c.is_ascii_digit() || c.is_ascii_uppercase() || " -".contains(c));
    let joined = if is_number { cell.replace([' ', '-'], "") } else { String::new() };
    let forms = |text: String| match text.is_ascii() {
        true => vec![text],
        false => vec![text.nfc().collect(), text.nfd().collect(), text],
    };
    // As SQL and XML escape it.
    let escaped = [cell.replace('\'', "''"), cell.replace('\'', "\\'"), cell.replace('&', "&amp;")];
    [text.into(), cell, joined]
        .into_iter()
        .chain(escaped)
        .filter(|it| !it.is_empty())
        .flat_map(forms)
        .collect()
}

fn encodings(text: &str) -> impl Iterator<Item = (Vec<u8>, &'static str)> {
    ENCODINGS.into_iter().filter_map(move |(ccsid, big_endian, name)| {
        let bytes = codepage::encode(ccsid, big_endian, text)?;
        let survives = text.is_ascii() || codepage::decode(ccsid, big_endian, &bytes)? == text;
        survives.then_some((bytes, name))
    })
}
