//! Patterns for queue and topic names, and the brokers' own wildcard filters.

use crate::error::{Mistake, quoted};

/// The two kinds of destination. They have separate names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A queue.
    Queue,
    /// A topic, in whose name `/` and `.` are the same separator.
    Topic,
}

/// Whose wildcards a subscriber's filter is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wildcards {
    /// IBM MQ's and MQTT's `#` and `+` levels.
    IbmMq,
    /// IBM MQ's `*` and `?` under `MQSO_WILDCARD_CHAR`.
    IbmMqChar,
    /// ActiveMQ's `>` and `*` segments.
    ActiveMq,
}

/// An entry of `queues`, `topics` or `except`.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// The pattern as written.
    pub text: String,
    /// Its line in the file.
    pub line: usize,
    pub(crate) glob: Glob,
}

impl Pattern {
    /// Whether the pattern has no wildcard.
    pub fn is_exact(&self) -> bool {
        self.glob.is_exact()
    }

    /// The text before the first wildcard.
    pub fn literal_prefix(&self) -> &str {
        self.text.get(..self.glob.rank()).unwrap_or(&self.text)
    }

    pub(crate) fn parse(text: &str, kind: Kind, line: usize) -> Result<Self, Mistake> {
        let mut tokens = Vec::with_capacity(text.len());
        let mut start = 0;
        for segment in text.split(['.', '/']) {
            let end = start + segment.len();
            let separator = text.as_bytes().get(end);
            match segment {
                "#" | ">" if separator.is_some() => {
                    let cause = format!("{segment} is not the last segment of {}", quoted(text));
                    return Err(Mistake::new(line, cause, "write * for a wildcard in the middle"));
                }
                "#" if kind == Kind::Topic && tokens.pop().is_some() => tokens.push(SUBTREE),
                "#" | ">" => tokens.push(ANY),
                "+" => tokens.push(LEVEL),
                _ => tokens.extend(segment.bytes().map(|b| if b == b'*' { ANY } else { b })),
            }
            tokens.extend(separator);
            start = end + 1;
        }
        Ok(Self { text: text.to_owned(), line, glob: Glob::new(tokens, kind) })
    }
}

/// Any run of characters. The wildcard tokens are bytes that UTF-8 never uses.
pub(crate) const ANY: u8 = 0xff;
/// A whole segment: any run without a separator.
pub(crate) const LEVEL: u8 = 0xfe;
/// Only as the last token: nothing, or a separator and then anything.
pub(crate) const SUBTREE: u8 = 0xfd;

/// A compiled pattern: literal bytes and wildcard tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Glob {
    pub tokens: Vec<u8>,
    pub kind: Kind,
    prefix: usize,
}

impl Glob {
    pub fn new(mut tokens: Vec<u8>, kind: Kind) -> Self {
        tokens.dedup_by(|next, previous| *next == ANY && *previous == ANY);
        tokens.iter_mut().for_each(|token| *token = kind.fold(*token));
        let prefix = tokens.iter().take_while(|&&token| token < SUBTREE).count();
        Self { tokens, kind, prefix }
    }

    /// A glob in which `*` is the only wildcard.
    pub fn starred(text: &str, kind: Kind) -> Self {
        Self::new(text.bytes().map(|b| if b == b'*' { ANY } else { b }).collect(), kind)
    }

    /// A glob that matches at least every name that a broker's filter does.
    ///
    /// One level of a filter becomes any run, because each broker allows the other's
    /// separator inside a level: IBM MQ's `a/+` matches `a/b.c`.
    pub fn filter(filter: &str, kind: Kind, wildcards: Wildcards) -> Self {
        let (separator, many, one) = match wildcards {
            Wildcards::IbmMq => ("/", "#", "+"),
            Wildcards::ActiveMq => (".", ">", "*"),
            Wildcards::IbmMqChar => return Self::starred(&unescape_char_filter(filter), kind),
        };
        let mut tokens = Vec::with_capacity(filter.len());
        let mut segments = filter.split(separator).peekable();
        while let Some(segment) = segments.next() {
            // ActiveMQ ignores blanks around a segment, and whatever follows a `>`.
            let activemq = wildcards == Wildcards::ActiveMq;
            let segment = if activemq { segment.trim() } else { segment };
            let last = segments.peek().is_none();
            if segment == many && (last || activemq) {
                let has_parent = tokens.pop_if(|token| *token < SUBTREE).is_some();
                tokens.push(if has_parent { SUBTREE } else { ANY });
                break;
            }
            if segment == many || segment == one {
                tokens.push(ANY);
            } else {
                tokens.extend(segment.bytes());
            }
            if !last && segment != many {
                tokens.extend(separator.bytes());
            }
        }
        Self::new(tokens, kind)
    }

    pub fn is_exact(&self) -> bool {
        self.prefix == self.tokens.len()
    }

    /// The bytes that every match starts with.
    pub fn prefix(&self) -> &[u8] {
        &self.tokens[..self.prefix]
    }

    /// The bytes that every match ends with, last first.
    pub fn suffix(&self) -> impl Iterator<Item = u8> {
        self.tokens.iter().rev().copied().take_while(|&token| token < SUBTREE)
    }

    /// The length of the literal prefix as written, with the separator before a `#`.
    pub fn rank(&self) -> usize {
        self.prefix + usize::from(self.tokens.get(self.prefix) == Some(&SUBTREE))
    }

    /// A name that matches, with a character that no pattern holds for each wildcard.
    pub fn sample(&self) -> String {
        let bytes = self.tokens.iter().flat_map(|token| match *token {
            SUBTREE if self.kind == Kind::Topic => b"/\x01",
            SUBTREE => b".\x01",
            ANY | LEVEL => &b"\x01"[..],
            _ => std::slice::from_ref(token),
        });
        String::from_utf8_lossy(&bytes.copied().collect::<Vec<_>>()).into_owned()
    }

    /// `a/#`, for a wildcard pattern whose literal prefix is `a/`.
    pub fn under_parent(&self) -> Option<Self> {
        let parent = self.prefix().strip_suffix(b"/").filter(|_| !self.is_exact())?;
        Some(Self::new([parent, &[SUBTREE]].concat(), self.kind))
    }

    /// Takes time proportional to the name's length times the pattern's, at worst.
    ///
    /// Between two `ANY`s nothing is left to choose, since a `LEVEL` runs to the next
    /// separator. So it is enough to retry from the latest `ANY`.
    pub fn matches(&self, name: &[u8]) -> bool {
        let (mut token, mut at) = (0, 0);
        let mut retry = None;
        loop {
            let byte = name.get(at).copied();
            match self.tokens.get(token).copied() {
                None if byte.is_none() => return true,
                Some(SUBTREE) if byte.is_none_or(is_separator) => return true,
                Some(ANY) if token + 1 == self.tokens.len() => return true,
                Some(ANY) => {
                    token += 1;
                    retry = Some((token, at));
                }
                Some(LEVEL) => {
                    token += 1;
                    at += name[at..].iter().take_while(|&&byte| !is_separator(byte)).count();
                }
                Some(literal) if byte.map(|byte| self.kind.fold(byte)) == Some(literal) => {
                    token += 1;
                    at += 1;
                }
                _ => match retry {
                    Some((after_any, from)) if from < name.len() => {
                        (token, at) = (after_any, from + 1);
                        retry = Some((token, at));
                    }
                    _ => return false,
                },
            }
        }
    }
}

impl Kind {
    /// `queue` or `topic`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Topic => "topic",
        }
    }

    pub(crate) fn fold(self, byte: u8) -> u8 {
        if self == Self::Topic && byte == b'.' { b'/' } else { byte }
    }
}

pub(crate) fn is_separator(byte: u8) -> bool {
    byte == b'.' || byte == b'/'
}

/// Widens `?`, and the escaped `%*`, to `*`.
fn unescape_char_filter(filter: &str) -> String {
    let mut plain = String::with_capacity(filter.len());
    let mut chars = filter.chars().peekable();
    while let Some(c) = chars.next() {
        plain.push(match c {
            '?' => '*',
            '%' => chars.next_if(|next| "*?%".contains(*next)).unwrap_or('%'),
            c => c,
        });
    }
    plain
}
