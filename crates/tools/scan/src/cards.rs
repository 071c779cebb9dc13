//! Card numbers: an issuer's prefix, its length and a valid check digit.

/// The most bytes before or after a card's start that are looked at.
pub(crate) const REACH: usize = 128;

/// Any card covers a whole chunk of this size, wherever the chunks start.
const CHUNK: usize = 7;

/// How cards are written with separators: the sizes of the groups.
const GROUPINGS: [&[usize]; 6] =
    [&[4, 4, 4, 4, 3], &[4, 4, 4, 4], &[4, 6, 5], &[4, 6, 4], &[4, 4, 4, 3], &[4, 4, 5]];

/// A digit-and-letter word this long, with only hex digits in it, is an id or a hash.
const HEX_WORD: usize = 24;

const DIGIT: u8 = 1;
const FOREIGN: u8 = 2;

const CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([FOREIGN; 256], 0);
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' | 0xf0..=0xf9 => DIGIT,
            0 | b' ' | b'-' | b'+' | 0x40 | 0x60 => 0,
            _ => FOREIGN,
        };
        byte += 1;
    }
    classes
};

#[derive(Clone, Copy)]
enum Encoding {
    Ascii,
    Ebcdic,
    Utf16,
}

/// A card number that was found.
pub(crate) struct Card {
    pub at: usize,
    pub digits: String,
    pub encoding: &'static str,
}

/// Bytes read as characters of one encoding, of which only a few matter.
#[derive(Clone, Copy)]
struct Text<'a>(&'a [u8], Encoding);

/// Every card in `bytes`.
pub(crate) fn find(bytes: &[u8], mut found: impl FnMut(Card)) {
    let mut done = 0;
    for (index, chunk) in bytes.as_chunks::<CHUNK>().0.iter().enumerate() {
        if chunk.iter().fold(0, |all, &byte| all | CLASSES[usize::from(byte)]) != DIGIT {
            continue;
        }
        // The longest card, in UTF-16 and with separators, starts within this of the chunk.
        let end = (index + 1) * CHUNK;
        for at in done.max(end.saturating_sub(CHUNK + 48))..end {
            let encodings: &[_] = match bytes[at] {
                b'2'..=b'6' => &[(Encoding::Ascii, "ASCII"), (Encoding::Utf16, "UTF-16")],
                0xf2..=0xf6 => &[(Encoding::Ebcdic, "EBCDIC")],
                _ => &[],
            };
            for &(encoding, name) in encodings {
                if let Some(digits) = Text(bytes, encoding).card(at) {
                    found(Card { at, digits, encoding: name });
                }
            }
        }
        done = end;
    }
}

impl Text<'_> {
    /// The character `index` characters from the one at `at`, in ASCII, or 0.
    fn char(self, at: usize, index: isize) -> u8 {
        let byte = |offset| at.checked_add_signed(offset).and_then(|at| self.0.get(at)).copied();
        match self.1 {
            Encoding::Ascii => byte(index).unwrap_or(0),
            // In either byte order, a zero lies between each character and the next one.
            Encoding::Utf16 if index != 0 && byte(index * 2 - index.signum()) != Some(0) => 0,
            Encoding::Utf16 => byte(index * 2).unwrap_or(0),
            Encoding::Ebcdic => match byte(index).unwrap_or(0) {
                digit @ 0xf0..=0xf9 => digit - 0xf0 + b'0',
                letter @ (0x81..=0x86 | 0xc1..=0xc6) => (letter & 15) - 1 + b'a',
                0x40 => b' ',
                0x60 => b'-',
                0x4b => b'.',
                _ => 0,
            },
        }
    }

    /// The digits of the card that starts at `at`.
    fn card(self, at: usize) -> Option<String> {
        let char = |index: usize| self.char(at, index as isize);
        let before = self.char(at, -1);
        let is_fraction = before == b'.' && self.char(at, -2).is_ascii_digit();
        if before.is_ascii_digit() && !self.follows_a_code(at) || is_fraction {
            return None;
        }
        let group =
            |from: usize| (from..from + 20).take_while(|&i| char(i).is_ascii_digit()).count();
        let checked = |span: usize| {
            let digits: Vec<_> = (0..span).map(char).filter(u8::is_ascii_digit).collect();
            is_card(&digits).then(|| digits.into_iter().map(char::from).collect())
        };
        match group(0) {
            length @ 13..=19 => checked(length).filter(|_| !self.is_in_hex_word(at, length)),
            4 if matches!(char(4), b' ' | b'-' | b'+')
                && !self.is_in_iban(at)
                && !self.is_in_uuid(at) =>
            {
                GROUPINGS.iter().find_map(|sizes| {
                    let mut end = 0;
                    for &size in *sizes {
                        (group(end) == size && (end == 0 || char(end - 1) == char(4)))
                            .then_some(())?;
                        end += size + 1;
                    }
                    checked(end - 1)
                })
            }
            _ => None,
        }
    }

    /// Whether the digit before `at` ends an escape such as `%22` or `\u0022`, or a binary length.
    fn follows_a_code(self, at: usize) -> bool {
        let is_length = matches!(self.0[..at], [.., ..9, _] | [.., 0, _, _]);
        let is_escape =
            self.char(at, -3) == b'%' || [self.char(at, -6), self.char(at, -5)] == *b"\\u";
        is_escape || is_length && matches!(self.1, Encoding::Ascii)
    }

    /// Whether groups of four lead back to a country's code and two check digits.
    fn is_in_iban(self, at: usize) -> bool {
        let group = |back: isize| [0, 1, 2, 3, 4].map(|index| self.char(at, index - 5 * back));
        let groups = (1..=4)
            .map(group)
            .take_while(|it| it[4] == b' ' && it[..4].iter().all(u8::is_ascii_alphanumeric));
        groups
            .into_iter()
            .any(|it| matches!(it, [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', _]))
    }

    /// Whether it lies in hex digits that are grouped 8-4-4-4-12.
    fn is_in_uuid(self, at: usize) -> bool {
        let fits = |start: isize, index: isize| match (index, self.char(at, index - start)) {
            (8 | 13 | 18 | 23, char) => char == b'-',
            (_, char) => char.is_ascii_hexdigit(),
        };
        [4, 9, 14].into_iter().any(|start| (0..36).all(|index| fits(start, index)))
    }

    fn is_in_hex_word(self, at: usize, length: usize) -> bool {
        let side = |start: isize, step: isize| {
            let word = (0..HEX_WORD as isize).map(|index| self.char(at, start + index * step));
            let mut word = word.take_while(u8::is_ascii_alphanumeric);
            word.try_fold(0, |count, char| char.is_ascii_hexdigit().then_some(count + 1))
        };
        let sides = side(-1, -1).zip(side(length as isize, 1));
        sides.is_some_and(|(before, after)| before + length + after >= HEX_WORD)
    }
}

fn is_card(digits: &[u8]) -> bool {
    let values = digits.iter().map(|digit| u32::from(digit - b'0'));
    let prefix = values.clone().take(4).fold(0, |prefix, value| prefix * 10 + value);
    let issued = match prefix {
        4000..=4999 => matches!(digits.len(), 13 | 16 | 19),
        2221..=2720 | 5100..=5599 | 2200..=2204 => digits.len() == 16,
        3400..=3499 | 3700..=3799 => digits.len() == 15,
        3000..=3059 | 3600..=3699 | 3800..=3999 => matches!(digits.len(), 14 | 16),
        3528..=3589 | 6011 | 6200..=6299 | 6440..=6599 => digits.len() >= 16,
        5018 | 5020 | 5038 | 5893 | 6304 | 6759 | 6761..=6763 => digits.len() >= 16,
        _ => false,
    };
    let luhn = values.rev().enumerate().map(|(place, value)| match place % 2 {
        0 => value,
        _ => value * 2 % 10 + value / 5,
    });
    issued && luhn.sum::<u32>() % 10 == 0
}

impl Card {
    /// Its first six and last four digits.
    pub fn masked(&self) -> String {
        let len = self.digits.len();
        format!("{}{}{}", &self.digits[..6], "*".repeat(len - 10), &self.digits[len - 4..])
    }
}
