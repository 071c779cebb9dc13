//! Binary values as PostgreSQL's and MySQL's dumps escape them.

use super::{Decoder, STEP};

/// What comes before a message in `mysqldump --xml`.
pub(crate) const XML_FIELD: &[u8] = b"name=\"MSG\">";

const ENTITIES: [(&[u8], u8); 4] =
    [(b"&lt;", b'<'), (b"&gt;", b'>'), (b"&amp;", b'&'), (b"&quot;", b'"')];

#[derive(Clone, Copy)]
pub(super) enum Escapes {
    /// `\000` and `\\`, in a value that `quote` ends unless it is doubled.
    Octal {
        quote: Option<u8>,
    },
    /// The same, with each backslash escaped again, as `COPY` does.
    Copied {
        quote: Option<u8>,
    },
    /// `\0`, `\n`, `\'` and so on.
    MySql {
        quote: Option<u8>,
    },
    Xml,
}

impl Escapes {
    /// The value that `text` begins, after `before` on its line, and where in `text` it starts.
    pub fn at(before: &[u8], text: &[u8]) -> Option<(usize, Self)> {
        let quote = before.last().copied().filter(|byte| b"'\"".contains(byte));
        let begins_field = quote.is_some() || matches!(before.last(), None | Some(b'\t'));
        Some(match text {
            _ if text.starts_with(XML_FIELD) => (XML_FIELD.len(), Self::Xml),
            [b'\\', b'\\', ..] => (0, Self::Copied { quote }),
            [b'\\', b'0'..=b'3', b'0'..=b'7', b'0'..=b'7', ..] => (0, Self::Octal { quote }),
            [b'\\', ..] if !begins_field => return None,
            _ => (0, Self::MySql { quote }),
        })
    }

    /// The next byte, and the length of its spelling.
    fn next(self, text: &[u8]) -> Option<(u8, usize)> {
        let octal = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok();
        let (Self::Octal { quote } | Self::Copied { quote } | Self::MySql { quote }) = self else {
            let entity = ENTITIES.into_iter().find(|(entity, _)| text.starts_with(entity));
            let plain = text.first().filter(|&&byte| byte != b'<').map(|&byte| (byte, 1));
            return entity.map(|(entity, byte)| (byte, entity.len())).or(plain);
        };
        Some(match (self, text) {
            (Self::Octal { .. }, [b'\\', b'\\', ..]) => (b'\\', 2),
            (Self::Octal { .. }, [b'\\', rest @ ..]) => (octal(rest.get(..3)?)?, 4),
            (Self::Copied { .. }, [b'\\', b'\\', b'\\', b'\\', ..]) => (b'\\', 4),
            (Self::Copied { .. }, [b'\\', b'\\', rest @ ..]) => (octal(rest.get(..3)?)?, 5),
            (_, [b'\\', escaped, ..]) => {
                let at = b"0bnrtZ".iter().position(|letter| letter == escaped);
                (at.map_or(*escaped, |at| b"\0\x08\n\r\t\x1a"[at]), 2)
            }
            (_, &[one, two, ..]) if Some(one) == quote && one == two => (one, 2),
            (_, &[end, ..]) if quote.map_or(end == b'\t', |quote| end == quote) => return None,
            (_, [] | [b'\n', ..]) => return None,
            (_, &[byte, ..]) => (byte, 1),
        })
    }
}

impl Decoder for Escapes {
    fn name(&self) -> &'static str {
        "escapes"
    }

    fn step(&mut self, text: &[u8], out: &mut Vec<u8>) -> usize {
        let mut used = 0;
        while used < STEP / 2
            && let Some((byte, len)) = self.next(&text[used..])
        {
            out.push(byte);
            used += len;
        }
        used
    }
}
