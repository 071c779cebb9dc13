//! Where an envelope is written.

use crate::Refusal;
use crate::put::unsealable;

/// A place for an envelope, whose length is known only once its head is encoded.
pub trait Output {
    /// Exactly `length` bytes to fill.
    fn room(&mut self, length: usize) -> Result<&mut [u8], Refusal>;
}

/// A buffer from the offset `at` on. It grows as needed and never shrinks, so one that is kept
/// costs nothing to reuse.
pub struct Appended<'a> {
    /// The buffer.
    pub buffer: &'a mut Vec<u8>,
    /// Where the envelope starts.
    pub at: usize,
}

impl Output for Appended<'_> {
    fn room(&mut self, length: usize) -> Result<&mut [u8], Refusal> {
        let end = self.at + length;
        if self.buffer.len() < end {
            self.buffer.try_reserve_exact(end - self.buffer.len()).map_err(unsealable)?;
            self.buffer.resize(end, 0);
        }
        Ok(&mut self.buffer[self.at..end])
    }
}
