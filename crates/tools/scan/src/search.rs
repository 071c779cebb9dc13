//! The search of a stream for what should not be in it, however it is cut into pieces.

use aho_corasick::{AhoCorasick, MatchKind};
use mqseal_keys::{MASTER_KEY_TEXT_LEN, find_master_key};
use mqseal_mqformat::codepage;

use crate::cards;

/// The longest text that can be looked for, in bytes.
const MAX_NEEDLE: usize = 4096;

/// The most texts.
const MAX_NEEDLES: usize = 10_000;

/// A stream is searched when this much of it has gathered.
const BATCH: usize = 256 << 10;

const ENCODINGS: [(i32, bool, &str); 7] = [
    (1208, false, "UTF-8"),
    (819, false, "ISO 8859-1"),
    (1200, false, "UTF-16"),
    (1200, true, "UTF-16"),
    (37, false, "EBCDIC"),
    (500, false, "EBCDIC"),
    (1047, false, "EBCDIC"),
];

/// The texts to look for, in every encoding.
pub struct Needles {
    /// How each text is shown: numbered, and masked.
    pub shown: Vec<String>,
    matcher: Option<AhoCorasick>,
    /// For each pattern, its text's number and its encoding.
    patterns: Vec<(usize, &'static str)>,
    /// How far past a match's start the search must be able to see.
    reach: usize,
}

/// Something that should not be there.
pub(crate) struct Hit {
    pub kind: &'static str,
    pub offset: u64,
    pub detail: String,
}

/// The search of one stream.
#[derive(Default)]
pub(crate) struct Searcher {
    window: Vec<u8>,
    /// The stream's offset of the window, and how far in it all has been reported.
    start: u64,
    reported: usize,
    /// Where in the window the last text that was found ends.
    matched: usize,
}

impl Needles {
    /// Fails, with the cause, for a text that is empty or too long.
    pub fn new(texts: &[String]) -> Result<Self, String> {
        if texts.len() > MAX_NEEDLES {
            return Err(format!(
                "there are over {MAX_NEEDLES} texts to find: scan for fewer at a time"
            ));
        }
        let (mut all, mut patterns, mut shown) = (Vec::new(), Vec::new(), Vec::new());
        for (number, text) in texts.iter().enumerate() {
            if text.is_empty() || text.len() > MAX_NEEDLE {
                return Err(format!("text {} must have from 1 to {MAX_NEEDLE} bytes", number + 1));
            }
            let first = all.len();
            for (ccsid, big_endian, name) in ENCODINGS {
                let survives = |bytes: &Vec<u8>| {
                    codepage::decode(ccsid, big_endian, bytes).as_ref() == Some(text)
                };
                let bytes = codepage::encode(ccsid, big_endian, text).filter(survives);
                if let Some(bytes) = bytes.filter(|bytes| !all[first..].contains(bytes)) {
                    all.push(bytes);
                    patterns.push((number, name));
                }
            }
            let length = text.chars().count();
            let start: String = text.chars().take((length / 4).min(3)).collect();
            shown.push(format!("text {} ({start}…, {length} characters)", number + 1));
        }
        let reach =
            all.iter().map(Vec::len).fold(cards::REACH.max(MASTER_KEY_TEXT_LEN), usize::max);
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&all);
        let matcher =
            (!all.is_empty()).then(build).transpose().map_err(|error| error.to_string())?;
        Ok(Self { shown, matcher, patterns, reach })
    }
}

impl Searcher {
    pub fn feed(&mut self, needles: &Needles, bytes: &[u8], hit: &mut impl FnMut(Hit)) {
        for piece in bytes.chunks(BATCH) {
            self.window.extend_from_slice(piece);
            if self.window.len() >= BATCH + needles.reach {
                let settled = self.window.len() - needles.reach;
                self.search(needles, settled, hit);
                let dropped = settled - cards::REACH;
                self.window.drain(..dropped);
                self.start += dropped as u64;
                (self.reported, self.matched) =
                    (cards::REACH, self.matched.saturating_sub(dropped));
            }
        }
    }

    pub fn finish(mut self, needles: &Needles, hit: &mut impl FnMut(Hit)) {
        self.search(needles, self.window.len(), hit);
    }

    /// Reports what starts before `end` in the window, and was not reported before.
    fn search(&mut self, needles: &Needles, end: usize, hit: &mut impl FnMut(Hit)) {
        let (window, new) = (&self.window, self.reported..end);
        let mut report =
            |kind, at: usize, detail| hit(Hit { kind, offset: self.start + at as u64, detail });
        cards::find(window, |card| {
            if new.contains(&card.at) {
                report(
                    "card",
                    card.at,
                    format!("card number {} in {}", card.masked, card.encoding),
                );
            }
        });
        let mut from = new.start;
        while let Some(at) =
            find_master_key(&window[from..]).map(|at| from + at).filter(|at| *at < end)
        {
            report(
                "master-key",
                at,
                "a master key, which opens what it guards: keep it elsewhere".into(),
            );
            from = at + 1;
        }
        let from = new.start.max(self.matched);
        let all = needles.matcher.iter().flat_map(|matcher| matcher.find_iter(&window[from..]));
        for found in all.take_while(|found| from + found.start() < end) {
            let (number, encoding) = needles.patterns[found.pattern()];
            report(
                "text",
                from + found.start(),
                format!("{} in {encoding}", needles.shown[number]),
            );
            self.matched = from + found.end();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hits(texts: &[&str], bytes: &[u8], piece: usize) -> Vec<(u64, String)> {
        let texts: Vec<_> = texts.iter().map(|text| text.to_string()).collect();
        let (needles, mut searcher, mut all) =
            (Needles::new(&texts).unwrap(), Searcher::default(), Vec::new());
        let mut hit = |hit: Hit| all.push((hit.offset, hit.detail));
        bytes.chunks(piece).for_each(|piece| searcher.feed(&needles, piece, &mut hit));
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
}
