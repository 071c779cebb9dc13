//! Converting text, whose length may change.

use libmqm_sys as mq;

use super::Job;
use crate::{Reason, Shape, codepage};

impl Job<'_, '_> {
    pub(super) fn text(&mut self, shape: Shape, source: &[u8]) -> Result<Vec<u8>, Reason> {
        let target = self.wanted(shape);
        let same_order = shape.is_big_endian() == target.is_big_endian();
        let same = shape.ccsid == target.ccsid && (same_order || !codepage::is_utf16(shape.ccsid));
        if same || source.is_empty() {
            return Ok(source.to_vec());
        }
        // No character takes more than three times as many bytes in another character set.
        let mut out = vec![0; source.len() * 3];
        let options = codepage::options(shape.is_big_endian(), target.is_big_endian());
        let length = (self.chars)(options, shape.ccsid, source, target.ccsid, &mut out)?;
        out.truncate(length);
        Ok(out)
    }

    /// Text that may end in the first one to three bytes of a character.
    pub(super) fn cut_text(&mut self, shape: Shape, source: &[u8]) -> Result<Vec<u8>, Reason> {
        let mut result = self.text(shape, source);
        for end in (source.len().saturating_sub(3)..source.len()).rev() {
            if matches!(result, Err(mq::MQRC_NOT_CONVERTED | mq::MQRC_DBCS_ERROR)) {
                result = self.text(shape, &source[..end]);
            }
        }
        result
    }

    /// A padded field, which a NUL ends. It keeps its width unless its text alone is wider.
    pub(super) fn padded_text(&mut self, shape: Shape, field: &[u8]) -> Result<Vec<u8>, Reason> {
        let blank = self.wires(shape).1.encode(b' ');
        let end = field.iter().position(|&byte| byte == 0);
        let mut out = self.text(shape, &field[..end.unwrap_or(field.len())])?;
        while out.len() > field.len() && out.pop_if(|byte| *byte == blank).is_some() {}
        out.resize(out.len().max(field.len()), if end.is_some() { 0 } else { blank });
        Ok(out)
    }
}
