//! Text saved as UTF-16, as PowerShell saves a command's output.

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::input::{Input, Part};
use crate::search::search;

pub(crate) fn begins(first: &[u8]) -> bool {
    matches!(first, [0xff, 0xfe, 1..=255, 0, ..] | [0xfe, 0xff, 0, 1..=255, ..])
}

/// The bytes are searched as they stand too, since other text may have been appended.
pub(crate) fn read(input: &mut Input<'_>) {
    let (reader, place) = (input.reader, input.place.inner("UTF-16"));
    input.counting_as(Part::PackedText, |input| {
        let mut text = DecodeReaderBytesBuilder::new().build(&mut *input);
        let format = reader.unpack(&mut text, &place, |input| _ = search(input));
        input.recognise(format.unwrap_or_default());
    });
}
