//! Reading and writing through the pointers that C passes.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::Failure;

/// The most properties, or groups, in one call.
pub(crate) const MOST: usize = 100_000;
/// No header's structure will be longer, so a larger size was never set.
const LARGEST_SIZE: usize = 4096;

/// A structure that starts with its size, and in which every field may be zero.
pub(crate) trait Structure: Copy {
    /// Its size in the first header that had it.
    const FIRST_SIZE: usize = size_of::<Self>();
}

/// How many bytes the caller's structure and ours have in common.
pub(crate) unsafe fn shared_size<T: Structure>(of: *const T, name: &str) -> Result<usize, Failure> {
    // SAFETY: it is not null, so it starts with its size.
    let size = (!of.is_null()).then(|| unsafe { of.cast::<usize>().read_unaligned() });
    let fault = match size {
        None => "is NULL",
        Some(size) if size < T::FIRST_SIZE => "has too small a size: set it to sizeof",
        Some(size) if size > LARGEST_SIZE || size % align_of::<T>() != 0 => {
            "has an impossible size: set it to sizeof"
        }
        Some(size) => return Ok(size.min(size_of::<T>())),
    };
    Err(Failure::argument(name, fault))
}

/// Reads a structure. The fields that an earlier header lacks are zero.
pub(crate) unsafe fn sized<T: Structure>(from: *const T, name: &str) -> Result<T, Failure> {
    let mut ours = MaybeUninit::<T>::zeroed();
    // SAFETY: both have that many bytes, and zero is valid in the rest.
    unsafe {
        let size = shared_size(from, name)?;
        ours.as_mut_ptr().cast::<u8>().copy_from(from.cast(), size);
        Ok(ours.assume_init())
    }
}

/// Writes the fields that the caller's structure has, and leaves its size.
pub(crate) unsafe fn fill<T: Structure>(to: *mut T, ours: &T, name: &str) -> Result<(), Failure> {
    let (from, start) = (std::ptr::from_ref(ours).cast::<u8>(), size_of::<usize>());
    // SAFETY: both have that many bytes, which is more than `start`.
    unsafe {
        let size = shared_size(to, name)?;
        to.cast::<u8>().add(start).copy_from(from.add(start), size - start);
    }
    Ok(())
}

pub(crate) unsafe fn object<'a, T>(from: *const T, name: &str) -> Result<&'a T, Failure> {
    // SAFETY: it is null, or an object that `boxed` made and that has not been freed.
    unsafe { from.as_ref() }.ok_or_else(|| Failure::argument(name, "is NULL"))
}

pub(crate) unsafe fn text<'a>(from: *const c_char, name: &str) -> Result<&'a str, Failure> {
    // SAFETY: it is not null, so it ends in a NUL.
    let text = (!from.is_null()).then(|| unsafe { CStr::from_ptr(from) });
    text.ok_or_else(|| Failure::argument(name, "is NULL"))?
        .to_str()
        .map_err(|_| Failure::argument(name, "is not UTF-8"))
}

pub(crate) unsafe fn optional<'a>(from: *const c_char, name: &str) -> Result<&'a str, Failure> {
    // SAFETY: as for `text`.
    if from.is_null() { Ok("") } else { unsafe { text(from, name) } }
}

pub(crate) unsafe fn slice<'a, T>(
    from: *const T,
    length: usize,
    most: usize,
    name: &str,
) -> Result<&'a [T], Failure> {
    match length {
        0 => Ok(&[]),
        _ if length > most => Err(Failure::argument(name, "is too long")),
        _ if from.is_null() || !from.is_aligned() => {
            Err(Failure::argument(name, "is NULL or misaligned"))
        }
        // SAFETY: it is not null, so it has that many items.
        _ => Ok(unsafe { std::slice::from_raw_parts(from, length) }),
    }
}

pub(crate) unsafe fn out<T>(to: *mut T, value: T) -> Result<(), Failure> {
    if to.is_null() {
        return Err(Failure::argument("the place for the result", "is NULL"));
    }
    // SAFETY: it is not null, so it is writable.
    unsafe { to.write_unaligned(value) };
    Ok(())
}

/// Gives C a new object, or NULL with a failure.
pub(crate) unsafe fn boxed<T>(
    to: *mut *mut T,
    make: impl FnOnce() -> Result<T, Failure>,
) -> Result<(), Failure> {
    // SAFETY: as for `out`.
    unsafe {
        out(to, std::ptr::null_mut())?;
        out(to, Box::into_raw(Box::new(make()?)))
    }
}

pub(crate) unsafe fn free<T>(object: *mut T) {
    if !object.is_null() {
        // SAFETY: `boxed` made it, and C frees it once.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(object) })));
    }
}
