//! Where a payload is written: in the caller's buffer, or else in one of ours.

use mqseal_interceptor::{Appended, Output, Refusal, RefusalKind};

use crate::arguments::{fill, sized, slice};
use crate::error::{Failure, MQSEAL_TOO_SMALL};
use crate::mqseal_buffer;

/// Bytes that an object points to.
pub(crate) enum Payload {
    Owned(Vec<u8>),
    Callers(*const [u8]),
}

/// The place for one payload.
#[derive(Default)]
pub(crate) struct Buffer {
    /// The caller's structure, and what it held.
    callers: Option<(*mut mqseal_buffer, mqseal_buffer)>,
    owned: Vec<u8>,
    /// The length that was asked for.
    length: usize,
}

impl Payload {
    pub fn bytes(&self) -> *const [u8] {
        match self {
            Self::Owned(bytes) => &raw const bytes[..],
            Self::Callers(bytes) => *bytes,
        }
    }
}

impl Buffer {
    /// For what becomes of the payload `input`. It must not outlive the call from C.
    pub unsafe fn read(buffer: *mut mqseal_buffer, input: &[u8]) -> Result<Self, Failure> {
        if buffer.is_null() {
            return Ok(Self::default());
        }
        // SAFETY: by the header's contract.
        let given = unsafe { sized(buffer, "buffer") }?;
        // SAFETY: the same.
        let room =
            unsafe { slice(given.bytes, given.capacity, isize::MAX as usize, "buffer.bytes") };
        let (room, input) = (room?.as_ptr_range(), input.as_ptr_range());
        if room.start.max(input.start) < room.end.min(input.end) {
            return Err(Failure::argument("buffer.bytes", "overlaps the message's payload"));
        }
        Ok(Self { callers: Some((buffer, given)), ..Self::default() })
    }

    /// Fails, and tells the caller the length, if their buffer lacked the room that was asked for.
    pub fn check_length(&self) -> Result<(), Failure> {
        let (needed, Some((to, given))) = (self.length, self.callers) else { return Ok(()) };
        if needed <= given.capacity {
            return Ok(());
        }
        // SAFETY: `read` has read it, in this call.
        unsafe { fill(to, &mqseal_buffer { needed, ..given }, "buffer") }?;
        let cause = format!("the buffer has {} bytes, and {needed} are needed", given.capacity);
        Err(Failure::new(MQSEAL_TOO_SMALL, cause))
    }

    /// What was written.
    pub fn take(&mut self) -> Payload {
        match self.callers {
            Some((_, given)) => {
                Payload::Callers(std::ptr::slice_from_raw_parts(given.bytes, self.length))
            }
            None => Payload::Owned(std::mem::take(&mut self.owned)),
        }
    }

    /// A payload that stays as it is. A caller who manages the memory is spared a copy.
    pub fn unchanged(&self, input: &[u8]) -> Payload {
        if self.callers.is_some() { Payload::Callers(input) } else { Payload::Owned(input.into()) }
    }
}

impl Output for Buffer {
    fn room(&mut self, length: usize) -> Result<&mut [u8], Refusal> {
        self.length = length;
        match self.callers {
            _ if length == 0 => Ok(&mut []),
            Some((_, given)) if length > given.capacity => {
                Err(Refusal::new(RefusalKind::Unsealable, "the buffer is too small"))
            }
            // SAFETY: `read` has checked that it is there, and is not the input.
            Some((_, given)) => Ok(unsafe { std::slice::from_raw_parts_mut(given.bytes, length) }),
            None => {
                Appended { buffer: &mut self.owned, at: 0 }.room(length)?;
                Ok(&mut self.owned[..length])
            }
        }
    }
}
