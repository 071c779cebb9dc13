//! Text saved as UTF-16, as PowerShell saves a command's output.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::input::{Input, Part};
use crate::search::search;

pub(crate) fn begins(first: &[u8]) -> bool {
    matches!(first, [0xff, 0xfe, 1..=255, 0, ..] | [0xfe, 0xff, 0, 1..=255, ..])
}

/// The bytes are searched as they stand too, since a text may run on past where this stops.
pub(crate) fn read(input: &mut Input<'_>) {
    let (reader, place) = (input.reader, input.place.inner("UTF-16"));
    input.counting_as(Part::PackedText, |input| {
        let unit = if input.peek(1)[0] == 0xff { u16::from_le_bytes } else { u16::from_be_bytes };
        let mut text = DecodeReaderBytesBuilder::new().build(Units { input, unit });
        let format = reader.unpack(&mut text, &place, |input| _ = search(input));
        input.recognise(format.unwrap_or_default());
    });
}

/// The stream as far as it looks like UTF-16. Other tools may have appended to it.
struct Units<'i, 'a> {
    input: &'i mut Input<'a>,
    unit: fn([u8; 2]) -> u16,
}

impl Read for Units<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let odd = (self.input.offset() % 2) as usize;
        let units = self.input.peek(out.len() + 9).get(odd..).unwrap_or_default().as_chunks().0;
        // Two bytes of ASCII make a unit above this, and a run of those is seldom UTF-16.
        let is_high = |pair: &[u8; 2]| (self.unit)(*pair) >= 0x2000;
        let ends = |at: &usize| {
            units[*at] == [0, 0] || units.get(*at..at + 4).is_some_and(|it| it.iter().all(is_high))
        };
        let wanted = units.len().min(out.len().div_ceil(2));
        let len = odd + 2 * (0..wanted).find(ends).unwrap_or(wanted);
        self.input.take(len as u64).read(out)
    }
}
