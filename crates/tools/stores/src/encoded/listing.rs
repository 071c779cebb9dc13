//! Hex listings, as `xxd`, `hexdump`, `od -t x1` and IBM MQ's traces and error reports have them.
//!
//! ```text
//! 00000010: 3431 3131 3131 3131 3131 3131 3131 3131  4111111111111111
//! ```
//!
//! Only the next line's offset says where a line's hex ends and its text begins.

use super::digits::{Alphabet, decode_hex};
use super::{Decoder, STEP};
use crate::input::first_line;

/// How many lines that `*` stands for are put back.
const MAX_REPEATS: u64 = 1 << 16;

#[derive(Clone)]
pub(super) struct Listing {
    /// What a log or a trace puts before each offset.
    prefix: usize,
    is_first: bool,
    radix: u32,
    /// The bytes on a line.
    width: usize,
    /// `hexdump` and `od -x` show each two bytes as a little-endian number.
    swapped: bool,
    /// The offset at which the next line should be.
    next: u64,
    last: Vec<u8>,
}

struct Line<'t> {
    offset: &'t [u8],
    has_colon: bool,
    groups: Vec<&'t [u8]>,
}

impl Listing {
    /// The listing whose first offset `text` begins with, `column` bytes into its line.
    pub fn at(text: &[u8], column: usize) -> Option<Self> {
        let text = &text[..text.len().min(STEP / 2)];
        let (first, len) = first_line(text);
        let first = Line::parse(first)?;
        let (mut rest, mut repeats) = (&text[len..], false);
        if let (b"*", len) = first_line(rest) {
            (rest, repeats) = (&rest[len..], true);
        }
        let second = Line::parse(first_line(rest).0.get(column..)?)?;
        let shown: usize = first.groups.iter().map(|group| group.len() / 2).sum();
        [16, 8, 10].into_iter().find_map(|radix| {
            let next = first.offset(radix)?;
            let step = second.offset(radix)?.checked_sub(next)?;
            let width = if repeats { 16 } else { usize::try_from(step).ok()? };
            let is_words = first.groups.first()?.len() == 4 && first.offset.len() == 7;
            let swapped = is_words && !first.has_colon;
            let last = Vec::new();
            let listing =
                Self { prefix: column, is_first: true, radix, width, swapped, next, last };
            // The text at the end of a line may look like more hex, and never like twice as much.
            (width <= shown && shown < width * 3 / 2 && width >= 8).then_some(listing)
        })
    }
}

impl Decoder for Listing {
    fn name(&self) -> &'static str {
        "hex listing"
    }

    fn prefix(&self) -> usize {
        if self.is_first { 0 } else { self.prefix }
    }

    fn step(&mut self, text: &[u8], out: &mut Vec<u8>) -> usize {
        let text = &text[..text.len().min(STEP / 2)];
        let prefix = if std::mem::take(&mut self.is_first) { 0 } else { self.prefix };
        let starred = if let (b"*", len) = first_line(text) { len } else { 0 };
        let (line, len) = first_line(&text[starred..]);
        let Some(line) = line.get(prefix..).and_then(Line::parse) else { return 0 };
        let Some(offset) = line.offset(self.radix) else { return 0 };
        match offset.checked_sub(self.next) {
            Some(0) => {}
            Some(gap) if starred > 0 => {
                (0..MAX_REPEATS.min(gap / self.width as u64)).for_each(|_| out.extend(&self.last));
            }
            _ => return 0,
        }
        self.last.clear();
        line.groups.iter().for_each(|group| decode_hex(group, &mut self.last));
        self.last.truncate(self.width);
        if self.swapped {
            self.last.as_chunks_mut::<2>().0.iter_mut().for_each(|word| word.reverse());
        }
        out.extend(&self.last);
        self.next = offset.saturating_add(self.width as u64);
        starred + len
    }
}

impl<'t> Line<'t> {
    fn parse(line: &'t [u8]) -> Option<Self> {
        let line = line.strip_prefix(b"0x").unwrap_or(line);
        let (offset, rest) = line.split_at(Alphabet::Hex.run(line));
        let (has_colon, mut rest) =
            (rest.starts_with(b":"), rest.strip_prefix(b":").unwrap_or(rest));
        let mut groups = Vec::<&[u8]>::new();
        loop {
            let blanks = rest.iter().take_while(|byte| b" \t".contains(byte)).count();
            let (group, after) = rest[blanks..].split_at(Alphabet::Hex.run(&rest[blanks..]));
            let size = groups.first().map_or(group.len(), |first| first.len());
            let is_group = matches!(group.len(), 2 | 4 | 6 | 8) && group.len() <= size;
            let is_apart = blanks > 0 && after.first().is_none_or(|byte| *byte == b' ');
            if !is_group || !is_apart || blanks > 2 && !groups.is_empty() {
                break;
            }
            groups.push(group);
            rest = after;
        }
        (4..=16).contains(&offset.len()).then_some(Self { offset, has_colon, groups })
    }

    fn offset(&self, radix: u32) -> Option<u64> {
        u64::from_str_radix(str::from_utf8(self.offset).ok()?, radix).ok()
    }
}
