//! The rows of a JDBC store's table of messages, in a database's dump or a query's output.
//!
//! A row has its destination, then its producer, and later its message in whichever encoding the
//! tool chose. The byte search decodes that. What is noted here is whose it is, and that it is due.

use crate::input::Input;
use crate::{Destination, Format};

/// Enough for the column's 250 characters, and for a table's padding.
const LOOK: usize = 1024;

const XML_COLUMNS: &[u8] = b"</field>";
const XML_PRODUCER: &[u8] = b"<field name=\"MSGID_PROD\">";

pub(crate) fn note(input: &mut Input<'_>) {
    let next = input.peek(LOOK);
    let next = &next[..next.len().min(LOOK)];
    let (topic, rest) = (next.starts_with(b"topic"), &next["queue://".len()..]);
    let len = rest.iter().take_while(|byte| !b"\t'\",|<\r\n".contains(byte)).count();
    let (name, mut rest) = rest.split_at(len);
    if let Some(next) = rest.strip_prefix(XML_COLUMNS) {
        rest = next.trim_ascii_start().strip_prefix(XML_PRODUCER).unwrap_or(rest);
    }
    let between = rest.iter().take_while(|byte| b" \t'\",|N".contains(byte)).count();
    if rest[between..].starts_with(b"ID:") {
        let name = String::from_utf8_lossy(name.trim_ascii_end()).into();
        finish(input);
        input.recognise(Format::Jdbc);
        input.row = Some((input.offset(), Destination { name, topic }));
    }
}

/// Reports the last row, if no message followed it.
pub(crate) fn finish(input: &mut Input<'_>) {
    if let Some((offset, _)) = input.row.take() {
        let reason = "a row of ActiveMQ's table of messages has no message that can be read: \
            dump the table with its MSG column whole, in hex";
        input.doubt(offset, reason);
    }
}
