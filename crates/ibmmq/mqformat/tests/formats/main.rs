//! IBM's built-in formats, with layouts and expected bytes that owe nothing to the crate.

mod damage;
mod limits;
mod messages;
mod pair;
mod pcf;
mod whole;

use mqseal_mqformat::convert::{self, Request};
use mqseal_mqformat::{Shape, codepage};

/// An encoding and a character set.
type Side = (i32, i32);

const PC: Side = (546, 819);
const HOST: Side = (785, 500);
const UTF8: Side = (546, 1208);

/// What the MQMD then says, the data, and the reason.
type Got = (Side, Vec<u8>, i32);

fn shape(format: &str, (encoding, ccsid): Side) -> Shape {
    Shape::new(format!("{format:8}").as_bytes().try_into().unwrap(), encoding, ccsid)
}

fn get_into(buffer_length: usize, format: &str, from: Side, data: &[u8], to: Side) -> Got {
    let request = Request { encoding: to.0, ccsid: to.1, buffer_length, data_length: data.len() };
    let got = convert::convert(shape(format, from), data, request, &mut codepage::convert_chars);
    assert_eq!(got.shape.format, shape(format, from).format);
    assert!(got.data.len() <= buffer_length);
    let truncated = data.len() > buffer_length;
    assert_eq!(got.data_length, if truncated { data.len() } else { got.data.len() });
    ((got.shape.encoding, got.shape.ccsid), got.data.into_owned(), got.reason)
}

fn get(format: &str, from: Side, data: &[u8], to: Side) -> Got {
    get_into(100 << 20, format, from, data, to)
}

fn hex(text: &str) -> Vec<u8> {
    hex::decode(text.split_whitespace().collect::<String>()).unwrap()
}
