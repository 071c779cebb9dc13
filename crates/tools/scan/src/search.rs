//! The search of a stream for what should not be in it, however it is cut into pieces.

use std::ops::Range;

use mqseal_keys::{MASTER_KEY_TEXT_LEN, find_master_key};
use mqseal_stores::Span;

use crate::cards;
use crate::needles::Needles;

/// A stream is searched when this much of it has gathered.
const BATCH: usize = 256 << 10;

/// A text of fewer bytes than this turns up in ciphertext by chance.
const SHORT: usize = 6;

/// How many bytes on each side show whether a short text lies in noise.
const NEIGHBOURS: usize = 16;

/// Something that should not be there.
pub(crate) struct Hit {
    pub kind: &'static str,
    pub offset: u64,
    pub detail: String,
    /// A card's digits, which no report may show.
    pub card: Option<String>,
}

/// The kind of a hit that is no finding: a short text in the midst of noise.
pub(crate) const CHANCE: &str = "chance";

/// The search of one stream.
#[derive(Default)]
pub(crate) struct Searcher {
    window: Vec<u8>,
    /// The stream's offset of the window, and how far in it all has been reported.
    start: u64,
    reported: usize,
    /// Where in the window the last text that was found ends.
    matched: usize,
    /// The offsets at which noise is expected.
    random: Vec<Range<u64>>,
}

impl Searcher {
    pub fn feed(&mut self, needles: &Needles, span: &Span<'_>, hit: &mut impl FnMut(Hit)) {
        if span.offset != self.start + self.window.len() as u64 {
            self.finish(needles, hit);
            self.start = span.offset;
        }
        if span.random {
            self.random.push(span.offset..span.offset + span.bytes.len() as u64);
        }
        let reach = needles.longest.max(cards::REACH).max(MASTER_KEY_TEXT_LEN);
        for piece in span.bytes.chunks(BATCH) {
            self.window.extend_from_slice(piece);
            if self.window.len() >= BATCH + reach {
                let settled = self.window.len() - reach;
                self.search(needles, settled, hit);
                let dropped = settled - cards::REACH;
                self.window.drain(..dropped);
                self.start += dropped as u64;
                self.random.retain(|range| range.end > self.start);
                (self.reported, self.matched) =
                    (cards::REACH, self.matched.saturating_sub(dropped));
            }
        }
    }

    /// Searches what has gathered, which nothing will follow.
    pub fn finish(&mut self, needles: &Needles, hit: &mut impl FnMut(Hit)) {
        self.search(needles, self.window.len(), hit);
        self.window.clear();
        self.random.clear();
        (self.reported, self.matched) = (0, 0);
    }

    /// Reports what starts before `end` in the window, and was not reported before.
    fn search(&mut self, needles: &Needles, end: usize, hit: &mut impl FnMut(Hit)) {
        let (start, random) = (self.start, &self.random);
        let is_random = |at| random.iter().any(|range| range.contains(&(start + at as u64)));
        let mut hit = |found: Hit| hit(Hit { offset: start + found.offset, ..found });
        secrets(&self.window, self.reported..end, &mut hit);
        let from = self.reported.max(self.matched);
        self.matched = texts(needles, &self.window, from..end, is_random, &mut hit);
    }
}

/// Searches bytes that stand alone, and reports what starts in the first `new`.
pub(crate) fn search_once(
    needles: &Needles,
    span: &Span<'_>,
    new: usize,
    hit: &mut impl FnMut(Hit),
) {
    secrets(span.bytes, 0..new, hit);
    texts(needles, span.bytes, 0..new, |_| span.random, hit);
}

fn secrets(bytes: &[u8], starts: Range<usize>, hit: &mut impl FnMut(Hit)) {
    cards::find(bytes, |card| {
        if starts.contains(&card.at) {
            let detail = format!("card number {} in {}", card.masked(), card.encoding);
            hit(Hit { kind: "card", offset: card.at as u64, detail, card: Some(card.digits) });
        }
    });
    let mut from = starts.start;
    while bytes.len() - from >= MASTER_KEY_TEXT_LEN
        && let Some(at) = find_master_key(&bytes[from..]).map(|at| from + at)
        && at < starts.end
    {
        let detail = "a master key, which opens what it guards: keep it elsewhere".into();
        hit(Hit { kind: "master-key", offset: at as u64, detail, card: None });
        from = at + 1;
    }
}

/// Gives where the last text ends.
fn texts(
    needles: &Needles,
    bytes: &[u8],
    mut starts: Range<usize>,
    is_random: impl Fn(usize) -> bool,
    hit: &mut impl FnMut(Hit),
) -> usize {
    while let Some(found) = needles.find(bytes, starts.clone()) {
        let text = found.at..found.at + found.len;
        let by_chance = found.len < SHORT && is_random(found.at) && lies_in_noise(bytes, &text);
        let detail = format!("{} in {}", found.shown, found.encoding);
        hit(Hit {
            kind: if by_chance { CHANCE } else { "text" },
            offset: found.at as u64,
            detail,
            card: None,
        });
        starts.start = text.end;
    }
    starts.start
}

/// Whether its neighbours seldom repeat, and come from both halves of the byte's range. Text in any
/// encoding, and numbers and packed fields, do neither.
fn lies_in_noise(bytes: &[u8], text: &Range<usize>) -> bool {
    let before = &bytes[text.start.saturating_sub(NEIGHBOURS)..text.start];
    let mut around = [before, &bytes[text.end..bytes.len().min(text.end + NEIGHBOURS)]].concat();
    let (len, high) = (around.len(), around.iter().filter(|&&byte| byte >= 0x80).count());
    around.sort_unstable();
    around.dedup();
    around.len() * 4 >= len * 3 && high * 8 > len && high * 8 < len * 7
}

#[cfg(test)]
mod tests {
    use mqseal_mqformat::codepage;

    use super::*;
    use crate::needles::ENCODINGS;

    fn hits(texts: &[&str], bytes: &[u8], piece: usize) -> Vec<(u64, String)> {
        let (needles, mut searcher, mut all) =
            (Needles::new(texts).unwrap(), Searcher::default(), Vec::new());
        let mut hit = |hit: Hit| all.push((hit.offset, hit.detail));
        for (offset, bytes) in (0..).step_by(piece).zip(bytes.chunks(piece)) {
            searcher.feed(&needles, &Span { offset, bytes, random: false }, &mut hit);
        }
        searcher.finish(&needles, &mut hit);
        all
    }

    #[test]
    fn finds_cards_in_every_encoding_and_grouping() {
        let cards = [
            "4111111111111111",
            "4111 1111 1111 1111",
            "5555-5555-5555-4444",
            "3782 822463 10005",
            "4222222222222",
            "6011111111111117",
        ];
        for (card, (ccsid, big_endian, _)) in
            cards.iter().flat_map(|card| ENCODINGS.map(|it| (card, it)))
        {
            for lead in 0..8 {
                let text = format!("{}SMITH{card}GBP", ".".repeat(lead));
                let found = hits(&[], &codepage::encode(ccsid, big_endian, &text).unwrap(), 5);
                assert_eq!(found.len(), 1, "{text} in {ccsid}");
                assert!(found[0].1.contains("**") && found[0].1.contains(&card[card.len() - 4..]));
            }
        }
    }

    #[test]
    fn takes_no_id_time_or_fraction_for_a_card() {
        let texts = [
            "4111111111111112",
            "ID:host-41234-1703491200000-1:1:1:1",
            "2026122508300012",
            "0.4111111111111111",
            "9f4111111111111111c0ffee00c0ffee",
            "94111111111111111",
            "4111 1111-1111 1111",
            "abcd4111-1111-1111-1111-abcdef012345",
            "abcdef01-4111-1111-1111-1111abcdef01",
            "DE89 4111 1111 1111 1111 00",
        ];
        texts.iter().for_each(|text| assert_eq!(hits(&[], text.as_bytes(), 64), [], "{text}"));
        let mut noise = vec![0; 4 << 20];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        assert_eq!(hits(&[], &noise, 1 << 16), []);
        assert_eq!(hits(&[], hex::encode(&noise[..1 << 20]).as_bytes(), 1 << 16), []);
    }

    #[test]
    fn finds_each_thing_once_across_any_boundary() {
        for (ccsid, big_endian, _) in ENCODINGS {
            let planted =
                codepage::encode(ccsid, big_endian, "Zoë Müller 4111111111111111").unwrap();
            for at in (BATCH - 60..BATCH + 200).step_by(13) {
                let mut bytes = vec![0; BATCH + 1000];
                bytes[at..at + planted.len()].copy_from_slice(&planted);
                let found = hits(&["Zoë Müller"], &bytes, 64);
                assert_eq!(found.len(), 2, "{ccsid} at {at}: {found:?}");
                assert!(
                    found.iter().any(|(offset, detail)| offset.abs_diff(at as u64) <= 1
                        && detail.contains("(Zo…"))
                );
            }
        }
    }

    #[test]
    fn finds_a_card_after_an_escape_or_a_length_that_ends_in_a_digit() {
        for before in ["%22", "%20", "\\u0022", "\0\0\x002", "\0\0\x7f5"] {
            assert_eq!(
                hits(&[], format!("{before}4111111111111111%22").as_bytes(), 9).len(),
                1,
                "{before:?}"
            );
        }
        assert_eq!(hits(&[], b"pan=4111+1111+1111+1111&", 9).len(), 1);
    }

    #[test]
    fn tells_texts_apart_that_begin_alike() {
        let texts = ["Acme", "Acme Holdings Limited", "Acme Holdings plc", "Holdings Inc"];
        let found = hits(&texts, b"Acme Holdings plc, Acme Holdings Inc, Acme Holdings Limite", 7);
        let numbers: Vec<_> =
            found.iter().map(|(offset, detail)| (*offset, &detail[..6])).collect();
        assert_eq!(numbers, [(0, "text 3"), (19, "text 1"), (24, "text 4"), (38, "text 1")]);
    }

    #[test]
    fn finds_a_text_however_it_was_typed() {
        for (typed, stored) in [
            ("Zoe\u{308} Mu\u{308}ller", "Zoë Müller"),
            ("Zoë Müller", "Zoe\u{308} Mu\u{308}ller"),
            ("\u{200b}Acme\u{a0}Ltd \t", "Acme Ltd"),
            ("O\u{2019}Brien", "O'Brien"),
            ("O\u{2019}Brien", "O\u{2019}Brien"),
            ("\"Smith, John\";;", "Smith, John"),
            ("O'Brien & Sons", "O''Brien & Sons"),
            ("O'Brien & Sons", "O\\'Brien & Sons"),
            ("O'Brien & Sons", "O'Brien &amp; Sons"),
            ("- Acme  Ltd", "Acme Ltd"),
            ("12. Acme Ltd", "Acme Ltd"),
            ("=\"00123456\"", "00123456"),
            ("'00123456", "00123456"),
            ("GB82 WEST 1234 5698 7654 32", "GB82WEST12345698765432"),
        ] {
            assert_eq!(hits(&[typed], format!("<{stored}>").as_bytes(), 3).len(), 1, "{typed}");
        }
    }
}
