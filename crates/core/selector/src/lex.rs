//! Splits a selector into words, literals and symbols.

use mqseal_property::Value;

use crate::SelectorError;
use crate::expr::{Comparison, Operator};

#[derive(PartialEq)]
pub(crate) enum Lexeme {
    Keyword(Keyword),
    Name(String),
    /// Kept without a sign, since the most negative `long` has no positive twin.
    Integer {
        magnitude: u64,
        long: bool,
    },
    Literal(Value),
    Comparison(Comparison),
    Operator(Operator),
    Open,
    Close,
    Comma,
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keyword {
    And,
    Between,
    Escape,
    False,
    In,
    Is,
    Like,
    Not,
    Null,
    Or,
    True,
}

impl Keyword {
    pub(crate) fn of(word: &str) -> Option<Self> {
        const ALL: [(&str, Keyword); 11] = [
            ("AND", Keyword::And),
            ("BETWEEN", Keyword::Between),
            ("ESCAPE", Keyword::Escape),
            ("FALSE", Keyword::False),
            ("IN", Keyword::In),
            ("IS", Keyword::Is),
            ("LIKE", Keyword::Like),
            ("NOT", Keyword::Not),
            ("NULL", Keyword::Null),
            ("OR", Keyword::Or),
            ("TRUE", Keyword::True),
        ];
        ALL.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|&(_, keyword)| keyword)
    }
}

/// The lexemes of `text`, each with its byte offset.
pub(crate) fn lex(text: &str) -> Result<Vec<(usize, Lexeme)>, SelectorError> {
    let mut lexemes = Vec::new();
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', '\x0c']);
        if rest.is_empty() {
            return Ok(lexemes);
        }
        let offset = text.len() - rest.len();
        let (lexeme, after) = next(rest).map_err(|why| SelectorError::syntax(text, offset, why))?;
        lexemes.push((offset, lexeme));
        rest = after;
    }
}

/// A lexeme and the text after it, or what is wrong.
type Lexed<'a> = Result<(Lexeme, &'a str), &'static str>;

const BAD_BYTES: &str = "a byte string is pairs of hex digits, as in \"0x0AFC\"; \
    text goes in single quotes";
const BAD_NUMBER: &str = "this is not a number, or it is out of range";

fn next(text: &str) -> Lexed<'_> {
    let symbol = |lexeme, length| Ok((lexeme, &text[length..]));
    match text.as_bytes() {
        [b'=', b'=', ..] => Err("equality is written ="),
        [b'!', b'=', ..] => Err("inequality is written <>"),
        [b'&' | b'|' | b'!', ..] => Err("the logical operators are AND, OR and NOT"),
        [b'<', b'>', ..] => symbol(Lexeme::Comparison(Comparison::NotEqual), 2),
        [b'<', b'=', ..] => symbol(Lexeme::Comparison(Comparison::LessOrEqual), 2),
        [b'>', b'=', ..] => symbol(Lexeme::Comparison(Comparison::GreaterOrEqual), 2),
        [b'<', ..] => symbol(Lexeme::Comparison(Comparison::Less), 1),
        [b'>', ..] => symbol(Lexeme::Comparison(Comparison::Greater), 1),
        [b'=', ..] => symbol(Lexeme::Comparison(Comparison::Equal), 1),
        [b'+', ..] => symbol(Lexeme::Operator(Operator::Add), 1),
        [b'-', ..] => symbol(Lexeme::Operator(Operator::Subtract), 1),
        [b'*', ..] => symbol(Lexeme::Operator(Operator::Multiply), 1),
        [b'/', ..] => symbol(Lexeme::Operator(Operator::Divide), 1),
        [b'(', ..] => symbol(Lexeme::Open, 1),
        [b')', ..] => symbol(Lexeme::Close, 1),
        [b',', ..] => symbol(Lexeme::Comma, 1),
        [b'\'', ..] => string(&text[1..]),
        [b'"', b'0', b'x' | b'X', ..] | [b'0', b'x' | b'X', b'"', ..] => {
            let (digits, rest) = text[3..].split_once('"').ok_or(BAD_BYTES)?;
            Ok((byte_string(digits)?, rest))
        }
        [b'"', ..] => Err(BAD_BYTES),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text),
        _ if text.starts_with(starts_name) => word(text),
        _ => Err("this character has no meaning in a selector"),
    }
}

fn starts_name(c: char) -> bool {
    c.is_alphabetic() || matches!(c, '_' | '$' | '£' | '¥' | '€')
}

fn continues_name(c: char) -> bool {
    starts_name(c) || c.is_numeric() || c == '.'
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn word(text: &str) -> Lexed<'_> {
    let (word, rest) = split_while(text, continues_name);
    if let Some(keyword) = Keyword::of(word) {
        return Ok((Lexeme::Keyword(keyword), rest));
    }
    if word.split('.').any(str::is_empty) {
        return Err("a name must follow each dot");
    }
    // `usr.jms.Dst` must not turn into another folder's property.
    let bare = word.strip_prefix("usr.").filter(|n| n.starts_with(starts_name) && !n.contains('.'));
    Ok((Lexeme::Name(bare.unwrap_or(word).to_owned()), rest))
}

fn string(mut rest: &str) -> Lexed<'_> {
    let mut value = String::new();
    loop {
        let (part, after) = rest.split_once('\'').ok_or("this string has no closing quote")?;
        value.push_str(part);
        match after.strip_prefix('\'') {
            Some(more) => rest = more,
            None => return Ok((Lexeme::Literal(Value::Text(value)), after)),
        }
        value.push('\'');
    }
}

fn byte_string(digits: &str) -> Result<Lexeme, &'static str> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let pairs = digits.as_bytes().chunks(2);
    let bytes: Option<Vec<u8>> =
        pairs.map(|pair| Some((digit(pair[0])? * 16 + digit(*pair.get(1)?)?) as u8)).collect();
    let bytes = bytes.filter(|bytes| !bytes.is_empty()).ok_or(BAD_BYTES)?;
    Ok(Lexeme::Literal(Value::Bytes(bytes)))
}

fn number(text: &str) -> Lexed<'_> {
    if let [b'0', b'x' | b'X', ..] = text.as_bytes() {
        let (digits, rest) = split_while(&text[2..], |c| c.is_ascii_hexdigit());
        // Too long for a number: a message or correlation id, as MQ's tools write them.
        return if digits.len() > 16 {
            Ok((byte_string(digits)?, rest))
        } else {
            integer(digits, 16, rest)
        };
    }
    let (whole, after_whole) = split_while(text, |c| c.is_ascii_digit());
    let mut rest = after_whole;
    if let Some(fraction) = rest.strip_prefix('.') {
        rest = split_while(fraction, |c| c.is_ascii_digit()).1;
    }
    if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
        let unsigned = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        rest = split_while(unsigned, |c| c.is_ascii_digit()).1;
    }
    let digits = &text[..text.len() - rest.len()];
    let value = if let Some(after) = rest.strip_prefix(['f', 'F']) {
        rest = after;
        digits.parse().ok().filter(|value: &f32| value.is_finite()).map(Value::F32)
    } else if digits.len() > whole.len() || rest.starts_with(['d', 'D']) {
        rest = rest.strip_prefix(['d', 'D']).unwrap_or(rest);
        digits.parse().ok().filter(|value: &f64| value.is_finite()).map(Value::F64)
    } else {
        return integer(whole, if whole.starts_with('0') { 8 } else { 10 }, rest);
    };
    Ok((Lexeme::Literal(value.ok_or(BAD_NUMBER)?), rest))
}

fn integer<'a>(digits: &str, radix: u32, rest: &'a str) -> Lexed<'a> {
    let magnitude = u64::from_str_radix(digits, radix).map_err(|_| BAD_NUMBER)?;
    let suffixed = rest.strip_prefix(['l', 'L']);
    Ok((Lexeme::Integer { magnitude, long: suffixed.is_some() }, suffixed.unwrap_or(rest)))
}
