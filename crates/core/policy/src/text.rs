//! From a file's bytes to its text, whichever editor saved it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::error::{Error, Mistake};

/// The size of the largest policy file.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// The bytes of a policy file, or of a draft on a pipe.
pub fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&error).in_file(path))?;
    Ok(bytes)
}

/// The text of any file that people write, read as a policy's is.
pub fn decode_file(path: &Path, bytes: &[u8]) -> Result<String, Error> {
    decode(bytes).map_err(|mistake| mistake.in_file(path))
}

pub(crate) fn unreadable(error: &io::Error) -> Mistake {
    let suggestion = match error.kind() {
        ErrorKind::NotFound => "check the path, or create a policy with `mqseal init DIR`",
        ErrorKind::PermissionDenied => "let this user read the file and enter its folders",
        ErrorKind::IsADirectory => "name the policy.toml inside this folder",
        _ => "check the path and the disk",
    };
    Mistake::new(0, format!("cannot read the policy: {error}"), suggestion)
}

/// Decodes UTF-8 or UTF-16, drops byte order marks and makes every line end in LF.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, Mistake> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let cause = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Mistake::new(0, cause, "check that it is the right file"));
    }
    // TOML starts with an ASCII character, so UTF-16 shows in the first two bytes.
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => {
            return Err(Mistake::new(0, "the file is neither UTF-8 nor UTF-16", SAVE_AS_UTF8));
        }
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    // Files joined with `cat` have a mark at the start of each part, and DOS ends with ^Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    Ok(text.replace("\n\u{feff}", "\n"))
}

/// Whether `c` cannot be seen, or passes for a plain space, in an editor.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || (c.is_whitespace() && c != ' ')
        || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}')
}

pub(crate) fn is_curly_quote(c: char) -> bool {
    matches!(c, '\u{2018}'..='\u{201f}' | '\u{ab}' | '\u{bb}')
}

/// The quote that was typed, if `c` is what a word processor makes of one.
pub fn plain_quote(c: char) -> Option<char> {
    let is_single = matches!(c, '\u{2018}'..='\u{201b}');
    is_curly_quote(c).then_some(if is_single { '\'' } else { '"' })
}

const SAVE_AS_UTF8: &str = "save it as UTF-8";

fn utf8(bytes: &[u8]) -> Result<String, Mistake> {
    let text = std::str::from_utf8(bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        Mistake::new(line, "this line is not valid UTF-8", SAVE_AS_UTF8)
    })?;
    Ok(text.to_owned())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Mistake> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    let complete = char::decode_utf16(pairs.iter().copied().map(unit))
        .try_for_each(|c| c.map(|c| text.push(c)))
        .is_ok();
    if complete && odd.is_empty() {
        return Ok(text);
    }
    let line = 1 + text.matches('\n').count();
    Err(Mistake::new(line, "this line is not valid UTF-16", SAVE_AS_UTF8))
}
