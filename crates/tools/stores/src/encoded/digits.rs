//! Hex and base64, on one line or wrapped.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::run::{BASE64, CLASSES, HEX, SEPARATOR};
use super::{Decoder, STEP};

/// The widths at which tools wrap.
const MIN_WIDTH: usize = 20;
pub(super) const MAX_WIDTH: usize = 256;

/// A guess may end in the middle of a group.
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// How an envelope begins in base64, and so a value of its own.
const ENVELOPE: &[u8] = b"iU1RU0VBTA";

/// How JSON writers spell two of base64's digits.
const ESCAPED_DIGITS: [(&[u8], u8); 3] = [(b"\\/", b'/'), (b"\\u002B", b'+'), (b"\\u002b", b'+')];

/// A line's end, in a file, in a string of JSON or SQL, or in XML.
const LINE_ENDS: [&[u8]; 8] =
    [b"\r", b"\n", b"\\r", b"\\n", b"&#13;", b"&#10;", b"&#xD;", b"&#xA;"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Alphabet {
    Hex,
    Base64,
}

#[derive(Clone)]
pub(super) struct Digits {
    alphabet: Alphabet,
    /// How many digits at the start belong to something else.
    skip: usize,
    /// Less than a group, still to be decoded.
    pending: Vec<u8>,
    /// Where on its line the first digit is.
    column: usize,
    line: usize,
    width: Option<usize>,
    has_joined: bool,
}

/// Hex in short groups with something between them: `34 31`, `0x34, 0x31`, `\x34\x31`, `%34%31`.
#[derive(Clone)]
pub(super) struct Spaced;

impl Alphabet {
    /// How many digits `text` begins with.
    pub fn run(self, text: &[u8]) -> usize {
        let class = if self == Self::Hex { HEX } else { BASE64 };
        let is_digit = |byte: &u8| CLASSES[usize::from(*byte)] & class != 0;
        let all = |chunk: &&[u8; 16]| chunk.iter().fold(true, |all, byte| all & is_digit(byte));
        let whole = 16 * text.as_chunks().0.iter().take_while(all).count();
        whole + text[whole..].iter().take_while(|byte| is_digit(byte)).count()
    }

    fn decode(self, digits: &mut [u8], out: &mut Vec<u8>) {
        if self == Self::Hex {
            return decode_hex(&digits[..digits.len() & !1], out);
        }
        for digit in &mut *digits {
            *digit = match *digit {
                b'-' => b'+',
                b'_' => b'/',
                other => other,
            };
        }
        let whole = digits.len() - usize::from(digits.len() % 4 == 1);
        LENIENT.decode_vec(&digits[..whole], out).expect("they are base64's digits");
    }
}

/// Appends what an even number of hex digits stand for.
pub(crate) fn decode_hex(digits: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + digits.len() / 2, 0);
    const_hex::decode_to_slice(digits, &mut out[start..]).expect("they are hex digits");
}

impl Digits {
    pub fn new(alphabet: Alphabet, skip: usize, column: usize) -> Self {
        Self {
            alphabet,
            skip,
            pending: Vec::new(),
            column,
            line: 0,
            width: None,
            has_joined: false,
        }
    }

    fn take(&mut self, digits: &[u8], out: &mut Vec<u8>) {
        let skipped = self.skip.min(digits.len());
        self.skip -= skipped;
        self.line += digits.len();
        self.pending.extend_from_slice(&digits[skipped..]);
        let whole = self.pending.len() & !3;
        self.alphabet.decode(&mut self.pending[..whole], out);
        self.pending.drain(..whole);
    }

    /// The digits that `text` begins with, without the `+` with which psql continues a cell.
    fn digits<'t>(&self, text: &'t [u8]) -> &'t [u8] {
        let (digits, rest) = text.split_at(self.alphabet.run(&text[..text.len().min(STEP / 2)]));
        let continues = || rest.starts_with(b"\n") && rest[..line_break(rest)].contains(&b'|');
        digits.strip_suffix(b"+").filter(|_| continues()).unwrap_or(digits)
    }

    /// How far it is to the next line's digits. Every line but the last is of one width.
    fn wrap(&mut self, text: &[u8]) -> Option<usize> {
        let gap = Some(line_break(text)).filter(|&gap| gap > 0)?;
        let next = self.digits(&text[gap..]).len();
        let is_first = self.width.is_none();
        let indented = is_first && next == self.column + self.line;
        let width = *self.width.get_or_insert(if indented { next } else { self.line });
        let fits = (is_first || self.line == width) && (1..=width).contains(&next);
        self.line = 0;
        let joins =
            fits && (MIN_WIDTH..=MAX_WIDTH).contains(&width) && !text[gap..].starts_with(ENVELOPE);
        self.has_joined |= joins;
        joins.then_some(gap)
    }
}

impl Decoder for Digits {
    const IS_DIGITS: bool = true;

    fn name(&self) -> &'static str {
        if self.alphabet == Alphabet::Hex { "hex" } else { "base64" }
    }

    fn may_have_slipped(&self) -> bool {
        self.has_joined
            && self.alphabet == Alphabet::Base64
            && self.width.is_some_and(|it| it % 4 != 0)
    }

    fn step(&mut self, text: &[u8], out: &mut Vec<u8>) -> usize {
        let digits = self.digits(text);
        if !digits.is_empty() {
            self.take(digits, out);
            return digits.len();
        }
        let escaped = ESCAPED_DIGITS.into_iter().find(|(escape, _)| text.starts_with(escape));
        if let Some((escape, digit)) = escaped.filter(|_| self.alphabet == Alphabet::Base64) {
            self.take(&[digit], out);
            return escape.len();
        }
        self.wrap(text).unwrap_or_else(|| {
            self.alphabet.decode(&mut std::mem::take(&mut self.pending), out);
            0
        })
    }
}

/// The length of the line's end that `text` begins with, and of the next line's indentation.
fn line_break(text: &[u8]) -> usize {
    let text = &text[..text.len().min(STEP / 4)];
    let blanks = |from: usize, set: &[u8]| {
        from + text[from..].iter().take_while(|byte| set.contains(byte)).count()
    };
    let start = blanks(0, b" +");
    let mut end = start;
    for _ in 0..2 {
        end += LINE_ENDS.iter().find(|it| text[end..].starts_with(it)).map_or(0, |it| it.len());
    }
    if end == start { 0 } else { blanks(end, b" \t|") }
}

impl Spaced {
    /// Whether `text` begins with four groups of one size.
    pub fn begins(text: &[u8]) -> bool {
        let (size, mut rest) = (Alphabet::Hex.run(text), text);
        (0..4).all(|_| match group(rest) {
            Some((digits, used)) if digits.len() == size => {
                rest = &rest[used..];
                true
            }
            _ => false,
        })
    }
}

impl Decoder for Spaced {
    fn name(&self) -> &'static str {
        "hex"
    }

    fn step(&mut self, text: &[u8], out: &mut Vec<u8>) -> usize {
        let Some((digits, used)) = group(text) else { return 0 };
        decode_hex(digits, out);
        used
    }
}

/// The next group of digits, and where it ends.
fn group(text: &[u8]) -> Option<(&[u8], usize)> {
    let separates =
        |byte: &&u8| CLASSES[usize::from(**byte)] & SEPARATOR != 0 || b"\r\n".contains(byte);
    let mut start = text.iter().take(16).take_while(separates).count();
    start += if text[start..].starts_with(b"0x") { 2 } else { 0 };
    let end = start + Alphabet::Hex.run(&text[start..text.len().min(start + 9)]);
    matches!(end - start, 2 | 4 | 8).then(|| (&text[start..end], end))
}
