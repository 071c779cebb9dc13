//! An IBM MQ message's data: a chain of clear headers, then the payload.

use std::io::{self, BufRead};

use mqseal_mqformat::{Chain, Shape, format, routing};

use crate::body::Body;
use crate::input::Input;
use crate::reader::Reader;
use crate::{Destination, Found, Message, Place};

/// The longest header chain that is walked. An envelope behind a longer one is found loose.
const MAX_HEADERS: usize = 4 << 20;

/// What an MQMD that says nothing describes: bytes, from a little-endian host, in UTF-8.
pub(crate) const DEFAULT_SHAPE: Shape = Shape::new(format::NONE, 546, 1208);

/// Reads the rest of `input` as a message's data, and reports the message.
pub(crate) fn read(
    reader: &Reader<'_>,
    input: &mut Input<'_>,
    shape: Shape,
    mut message: Message,
    place: &Place,
    offset: u64,
) -> io::Result<()> {
    let mut wanted = 1024;
    loop {
        let data = input.peek(wanted);
        let payload = Chain::new(shape, data).payload();
        if payload.malformed.is_none() || data.len() < wanted || wanted >= MAX_HEADERS {
            let named =
                Chain::new(shape, data).filter_map(|h| routing::Destination::read(&h, data));
            let named = named.last().map(|to| Destination::queue(&to.queue));
            message.bound_for = named.or(message.bound_for);
            message.headers = data[..payload.offset].to_vec();
            break;
        }
        wanted *= 4;
    }
    message.shape = Some(shape);
    input.consume(message.headers.len());
    let body = Body::read(reader, input, place, offset)?;
    reader.found(&Found { place, offset, message: Some(&message), content: body.content() });
    Ok(())
}
