//! The byte search, which has every byte that no reader has claimed.
//!
//! It looks out for the start of anything that a reader knows, wherever that is, since stores and
//! dumps turn up behind banners, inside one another, and with their first bytes damaged.

use std::io::BufRead;

use crate::body::LooseEnvelopes;
use crate::encoded::{self, Run};
use crate::input::Input;
use crate::signature::{self, Signature};
use crate::unread;

/// How much is looked through at a time.
const WINDOW: usize = 16 << 10;

/// Whatever starts this close to a window's end is left for the next window.
const MARGIN: usize = 512;

/// How many messages and records may lie inside one another.
const MAX_DEPTH: usize = 32;

/// Zeros that padding leaves, since a record that follows may begin with some.
const LEADING_ZEROS: usize = 16;

#[derive(Clone, Copy)]
enum Start {
    Signature(&'static Signature),
    Run(Run),
}

/// The look-out for one kind of start.
#[derive(Clone, Copy, Default)]
struct Lookout {
    /// There is none before this offset.
    from: u64,
    /// What is at that offset, if that is known.
    start: Option<Start>,
}

/// Consumes the rest of `input`, and says whether anything in it was recognised.
pub(crate) fn search(input: &mut Input<'_>) -> bool {
    if input.peek(1).is_empty() {
        return false;
    }
    let depth = input.reader.searches.get();
    if depth == MAX_DEPTH {
        input.doubt(input.offset(), "messages lie too deep inside one another");
        // An error is kept by the stream.
        let _ = input.skip_to(u64::MAX);
        return false;
    }
    input.reader.searches.set(depth + 1);
    let unread = unread::packing(input.peek(unread::LOOK)).filter(|_| !input.expects_random());
    unread.inspect(|reason| input.doubt(input.offset(), reason));
    let recognised = follow_starts(input);
    input.reader.searches.set(depth);
    recognised || unread.is_some()
}

/// Consumes the current line, which a reader has recognised by its first byte.
pub(crate) fn search_line(input: &mut Input<'_>) {
    let (_, len) = input.peek_line();
    input.consume(len.min(1));
    input.within(len.saturating_sub(1) as u64, search);
}

/// Whether the search would do more with `bytes` than show them.
pub(crate) fn has_start(bytes: &[u8]) -> bool {
    let has_run = |run: &Run| *run != Run::Zeros && run.find(bytes, bytes.len()).is_some();
    signature::find(bytes, 0).is_some() || Run::ALL.iter().any(has_run)
}

fn follow_starts(input: &mut Input<'_>) -> bool {
    let mut lookouts = [Lookout::default(); 1 + Run::ALL.len()];
    let (mut envelopes, mut escaped_until, mut recognised) = (LooseEnvelopes::default(), 0, false);
    loop {
        let offset = input.offset();
        let window = input.peek(WINDOW + MARGIN);
        let window = &window[..window.len().min(WINDOW + MARGIN)];
        if window.is_empty() {
            envelopes.finish(input);
            return recognised;
        }
        let (len, first) = first_start(&mut lookouts, window, offset);
        input.consume(len);
        let Some(lookout) = first.map(|index| &mut lookouts[index]) else { continue };
        let offset = input.offset();
        let mut passed = 1;
        match lookout.start.take() {
            Some(Start::Run(Run::Zeros)) => input.skip_zeros(LEADING_ZEROS),
            Some(Start::Run(run)) => passed = encoded::follow(input, run),
            Some(Start::Signature(signature)) => {
                signature.follow(input, &mut envelopes, &mut escaped_until);
                recognised |= input.offset() > offset;
            }
            None => {}
        }
        lookout.from = offset + passed.max(1) as u64;
    }
}

/// How far it is to the first start in `window`, and whose it is.
fn first_start(lookouts: &mut [Lookout], window: &[u8], offset: u64) -> (usize, Option<usize>) {
    let whole = window.len() < WINDOW + MARGIN;
    let (mut len, mut first) = (if whole { window.len() } else { WINDOW }, None);
    for (index, lookout) in lookouts.iter_mut().enumerate() {
        if lookout.from < offset {
            *lookout = Lookout { from: offset, start: None };
        }
        let Some(from) = usize::try_from(lookout.from - offset).ok().filter(|&from| from < len)
        else {
            continue;
        };
        if lookout.start.is_none() {
            let found = match index.checked_sub(1).map(|index| Run::ALL[index]) {
                None => signature::find(window, from).map(|(at, it)| (at, Start::Signature(it))),
                Some(run) => {
                    run.find(&window[from..], len - from).map(|at| (from + at, Start::Run(run)))
                }
            };
            let found = found.filter(|(at, _)| *at < len);
            lookout.from = offset + found.map_or(len, |(at, _)| at) as u64;
            lookout.start = found.map(|(_, start)| start);
        }
        if lookout.start.is_some() {
            (len, first) = ((lookout.from - offset) as usize, Some(index));
        }
    }
    (len, first)
}
