//! Bytes written as text: hex, base64, a hex listing, or a database's escapes.
//!
//! Text that might be one of these is decoded on trial. If that shows an envelope, a message, a store
//! or an archive, it is read as a stream in the text's place. Otherwise it stays a guess, and both
//! the text and what it would decode to are searched.

mod digits;
mod escapes;
mod listing;
mod run;

use std::io::{self, BufRead, Read};

pub(crate) use self::digits::decode_hex;
use self::digits::{Alphabet, Digits, Spaced};
use self::escapes::Escapes;
pub(crate) use self::escapes::XML_FIELD;
use self::listing::Listing;
pub(crate) use self::run::Run;
use crate::input::{Input, Part};
use crate::search::{has_start, search};
use crate::{Span, signature};

/// How much text a decoder is shown, unless there is no more. It uses at most half.
const STEP: usize = 4096;

/// Enough text to show how most things begin.
const QUICK_TRIAL: usize = 1024;

/// Text that goes on for longer is tried in pieces.
const TRIAL: usize = 128 << 10;

/// How much two pieces share: more than the longest text to find, in any encoding.
const OVERLAP: usize = 36 << 10;

trait Decoder: Clone {
    const IS_DIGITS: bool = false;

    fn name(&self) -> &'static str;

    /// Decodes some of `text`, and gives how much. 0 is the end.
    fn step(&mut self, text: &[u8], out: &mut Vec<u8>) -> usize;

    /// How much of the next step's text is not part of the encoding.
    fn prefix(&self) -> usize {
        0
    }

    /// Whether it has joined lines that may each have been a value of their own.
    fn may_have_slipped(&self) -> bool {
        false
    }
}

/// A decoder's output.
struct Decoded<'i, 'a, D> {
    input: &'i mut Input<'a>,
    decoder: D,
    ended: bool,
    ready: Vec<u8>,
    taken: usize,
    /// The last text that was decoded.
    tail: Vec<u8>,
}

struct Trial<D> {
    decoder: D,
    used: usize,
    decoded: Vec<u8>,
    ended: bool,
    /// Where the next piece should begin, in the text and in what was decoded: at a line's start.
    resume: (usize, usize),
}

/// What came of a trial.
enum Tried {
    Read,
    /// So many bytes of the text need not be tried again.
    Guessed(usize),
}

/// Tries the run that comes next, and gives how many bytes need not be tried again.
pub(crate) fn follow(input: &mut Input<'_>, run: Run) -> usize {
    match run {
        Run::Hex => {
            let column = input.line_so_far().len();
            attempt(input, 0, [0, 1].map(|skip| Digits::new(Alphabet::Hex, skip, column))).len()
        }
        Run::Base64 => follow_base64(input),
        _ => follow_spaced(input),
    }
}

/// Tries the escapes that come next.
pub(crate) fn follow_escapes(input: &mut Input<'_>) -> usize {
    let before = input.line_so_far().to_vec();
    let Some((back, escapes)) = Escapes::at(&before, input.peek(16)) else { return 0 };
    attempt(input, back, [escapes]).len()
}

fn follow_base64(input: &mut Input<'_>) -> usize {
    let before = input.line_so_far();
    let (column, is_escaped) = (before.len(), before.ends_with(b"\\"));
    let text = input.peek(STEP);
    if is_escaped && matches!(text, [b'n' | b'r' | b't', ..]) {
        return 1;
    }
    let word = &text[..Alphabet::Base64.run(&text[..text.len().min(STEP)])];
    // Hex, perhaps after `0x` or `\x`, has a trial of its own.
    if word.get(2..).is_none_or(|rest| Alphabet::Hex.run(rest) == rest.len()) || is_name(word) {
        return word.len();
    }
    attempt(input, 0, [0, 1, 2, 3].map(|skip| Digits::new(Alphabet::Base64, skip, column))).len()
}

/// Logs are full of names, paths and UUIDs. Of base64's characters, about two in five are capitals.
fn is_name(word: &[u8]) -> bool {
    let capitals = word.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    let is_uuid = word.len() == 36 && word[8] == b'-' && word[23] == b'-';
    is_uuid || word.len() < 60 && capitals * 8 <= word.len()
}

fn follow_spaced(input: &mut Input<'_>) -> usize {
    let column = input.line_so_far().len();
    let text = input.peek(STEP);
    let token = Alphabet::Hex.run(text);
    let tried = match Listing::at(text, column) {
        Some(listing) => attempt(input, 0, [listing]),
        None if Spaced::begins(text) => attempt(input, 0, [Spaced]),
        None => Tried::Guessed(0),
    };
    token.max(tried.len())
}

impl Tried {
    fn len(self) -> usize {
        match self {
            Self::Read => 0,
            Self::Guessed(len) => len,
        }
    }
}

/// Tries the text from `start` with each of `decoders`, of which at most one is right.
fn attempt<D: Decoder, const N: usize>(
    input: &mut Input<'_>,
    start: usize,
    decoders: [D; N],
) -> Tried {
    let mut trials = decoders.clone().map(Trial::new);
    for limit in [QUICK_TRIAL, TRIAL] {
        for (trial, decoder) in trials.iter_mut().zip(&decoders) {
            if trial.advance(input, start, limit) && signature::confirms(&trial.decoded) {
                input.consume(start);
                let lead =
                    memchr::memmem::find(&trial.decoded, &mqseal_envelope::MAGIC).unwrap_or(0);
                read(input, decoder.clone(), lead * trial.used / trial.decoded.len());
                return Tried::Read;
            }
        }
    }
    let (offset, mut passed) = (input.offset() + start as u64, 0);
    for Trial { decoder, used, decoded, ended, resume } in trials {
        let (used, new) = if ended { (used, decoded.len()) } else { resume };
        guess(input, decoder.name(), offset, &decoded, new);
        passed = passed.max(used);
    }
    Tried::Guessed(passed)
}

impl<D: Decoder> Trial<D> {
    fn new(decoder: D) -> Self {
        Self { decoder, used: 0, decoded: Vec::new(), ended: false, resume: (0, 0) }
    }

    /// Decodes up to about `limit` bytes of text, and says whether there was more to decode.
    fn advance(&mut self, input: &mut Input<'_>, start: usize, limit: usize) -> bool {
        let before = self.used;
        while !self.ended && self.used < limit && self.decoded.len() < 16 * TRIAL {
            let text = &input.peek(start + self.used + STEP)[start + self.used..];
            let is_line_end = D::IS_DIGITS && Alphabet::Base64.run(&text[..text.len().min(1)]) == 0;
            if self.used < TRIAL - OVERLAP && !is_line_end {
                self.resume = (self.used, self.decoded.len());
            }
            let step = self.decoder.step(text, &mut self.decoded);
            (self.used, self.ended) = (self.used + step, step == 0);
        }
        self.used > before
    }
}

/// About `lead` bytes of the text come before its first envelope.
fn read<D: Decoder>(input: &mut Input<'_>, decoder: D, lead: usize) {
    let (reader, offset, how) = (input.reader, input.offset(), decoder.name());
    let (place, row) = (input.place.inner(format!("{how} at {offset}")), input.row.take());
    let lead: Vec<_> =
        input.peek(lead + 4).iter().take(lead + 4).copied().filter(|_| D::IS_DIGITS).collect();
    let searched = reader.shares.get().searched;
    let mut unread_row = None;
    let (tail, slipped) = input.counting_as(Part::Packed, |input| {
        let (ready, tail) = (Vec::new(), Vec::new());
        let mut decoded = Decoded { input, decoder, ended: false, ready, taken: 0, tail };
        reader.unpack(&mut decoded, &place, |inner| {
            inner.row = row;
            crate::reader::as_content(inner);
            unread_row = inner.row.take();
        });
        (decoded.tail, decoded.decoder.may_have_slipped())
    });
    input.row = unread_row;
    if reader.shares.get().searched == searched {
        return;
    } else if slipped {
        input.doubt(
            offset,
            "lines of base64 with no padding cannot be told apart: put a space between them",
        );
    }
    // A word that is glued to the front, or on the line after a full one, was taken for digits.
    for (offset, bytes) in [(offset, &lead), (input.offset() - tail.len() as u64, &tail)] {
        reader.visit(|it| it.guess("", &Span { offset, bytes, random: false }, bytes.len()));
    }
}

fn guess(input: &Input<'_>, how: &'static str, offset: u64, decoded: &[u8], new: usize) {
    let reader = input.reader;
    if !has_start(decoded) {
        return reader
            .visit(|it| it.guess(how, &Span { offset, bytes: decoded, random: true }, new));
    }
    // The text itself is accounted for, as searched.
    let shares = reader.shares.get();
    reader.unpack(&mut &*decoded, &input.place.inner(format!("{how} at {offset}")), |inner| {
        inner.expect_random(u64::MAX);
        search(inner);
    });
    reader.shares.set(shares);
}

impl<D: Decoder> Read for Decoded<'_, '_, D> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.ready.drain(..self.taken);
        while self.ready.len() < out.len() && !self.ended {
            let (prefix, text) = (self.decoder.prefix(), self.input.peek(STEP));
            let used = self.decoder.step(text, &mut self.ready);
            self.ended = used == 0;
            if D::IS_DIGITS && used > 0 {
                self.tail.clear();
                self.tail.extend(text[..used].iter().filter(|_| used <= digits::MAX_WIDTH));
            }
            self.input.consume_as(Part::Structure, prefix.min(used));
            self.input.consume(used.saturating_sub(prefix));
        }
        self.taken = self.ready.as_slice().read(out)?;
        Ok(self.taken)
    }
}
