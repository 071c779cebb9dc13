//! Structures and buffers behind a caller's pointers.
//!
//! A caller's structure is only as long as its version says, and may be misaligned, so it is
//! copied and never borrowed.

use std::ffi::{CStr, c_void};
use std::ptr;

use libmqm_sys::{self as mq, MQCHARV};
use mqseal_mqformat::codepage;
use mqseal_mqformat::defaults::{CHARV, Versioned};

/// The length of StrucId and Version, with which every structure starts.
const PREFIX: usize = 8;

/// The caller's structure, with initial values in the fields that its version lacks. `None`
/// if the pointer is null, or StrucId or Version is wrong.
///
/// # Safety
/// `from` is null, or readable for 8 bytes and for as many as a valid Version there says.
pub unsafe fn read<T: Versioned>(from: *const T) -> Option<T> {
    let mut copy = T::DEFAULT;
    // SAFETY: the caller vouches for `size` bytes, which are no more than a `T` has. MQ's
    // structures are plain data, valid with any bytes.
    unsafe {
        let size = size(from)?;
        ptr::copy_nonoverlapping(from.cast::<u8>(), (&raw mut copy).cast(), size);
    }
    Some(copy)
}

/// Writes the fields that the caller's version has, leaving its StrucId and Version.
///
/// # Safety
/// As for [`read`], and those bytes are writable.
pub unsafe fn write<T: Versioned>(to: *mut T, value: &T) {
    // SAFETY: both sides have at least `size` bytes, and `value` is a copy of ours.
    unsafe {
        if let Some(size) = size(to) {
            let from = ptr::from_ref(value).cast::<u8>();
            ptr::copy_nonoverlapping(from.add(PREFIX), to.cast::<u8>().add(PREFIX), size - PREFIX);
        }
    }
}

unsafe fn size<T: Versioned>(of: *const T) -> Option<usize> {
    let initial = T::DEFAULT;
    // SAFETY: a `T` starts with two 4-byte fields, and the caller vouches for its own.
    let ([id, version], expected) = unsafe {
        (load(of.cast::<[i32; 2]>())?, (&raw const initial).cast::<i32>().read_unaligned())
    };
    T::size(version).filter(|&size| id == expected && size <= size_of::<T>())
}

/// The value behind a pointer that may be null.
///
/// # Safety
/// `from` is null or readable.
pub unsafe fn load<T: Copy>(from: *const T) -> Option<T> {
    // SAFETY: not null, so readable.
    (!from.is_null()).then(|| unsafe { from.read_unaligned() })
}

/// Writes through a pointer that may be null.
///
/// # Safety
/// `to` is null or writable.
pub unsafe fn store<T: Copy>(to: *mut T, value: T) {
    if !to.is_null() {
        // SAFETY: not null, so writable.
        unsafe { to.write_unaligned(value) }
    }
}

/// A caller's buffer, or the reason for which MQ refuses it.
///
/// # Safety
/// `data` is null, or readable for `length` bytes during `'a`.
pub unsafe fn bytes<'a>(data: *const c_void, length: i32) -> Result<&'a [u8], i32> {
    Ok(match check(data, length)? {
        0 => &[],
        // SAFETY: not null, so readable for that length.
        length => unsafe { std::slice::from_raw_parts(data.cast(), length) },
    })
}

/// The same, to write to.
///
/// # Safety
/// `data` is null, or writable for `length` bytes that nothing else uses during `'a`.
pub unsafe fn bytes_mut<'a>(data: *mut c_void, length: i32) -> Result<&'a mut [u8], i32> {
    Ok(match check(data, length)? {
        0 => &mut [],
        // SAFETY: not null, so writable for that length.
        length => unsafe { std::slice::from_raw_parts_mut(data.cast(), length) },
    })
}

fn check(data: *const c_void, length: i32) -> Result<usize, i32> {
    match usize::try_from(length) {
        Err(_) => Err(mq::MQRC_BUFFER_LENGTH_ERROR),
        Ok(1..) if data.is_null() => Err(mq::MQRC_BUFFER_ERROR),
        Ok(length) => Ok(length),
    }
}

/// What a pointer field, or else an offset from the structure at `base`, points to.
pub fn locate(base: *const c_void, pointer: *mut c_void, offset: i32) -> *mut c_void {
    match offset {
        _ if !pointer.is_null() => pointer,
        0 => ptr::null_mut(),
        _ => base.wrapping_byte_offset(offset as isize).cast_mut(),
    }
}

/// Turns an offset from `base` into a pointer, so that `text` holds in a copy of its structure.
pub fn anchor(base: *const c_void, text: &mut MQCHARV) {
    (text.VSPtr, text.VSOffset) = (locate(base, text.VSPtr, text.VSOffset), 0);
}

/// The text of an [anchored](anchor) MQCHARV. `None` if it is malformed, or not valid in a
/// character set that is known here.
///
/// # Safety
/// Its pointer is null, or readable for its length or up to a NUL, as VSLength says.
pub unsafe fn text(text: &MQCHARV) -> Option<String> {
    // SAFETY: as the caller vouches; `bytes` refuses a null pointer with a length.
    let bytes = unsafe {
        match text.VSLength {
            mq::MQVS_NULL_TERMINATED if text.VSPtr.is_null() => &[],
            mq::MQVS_NULL_TERMINATED => CStr::from_ptr(text.VSPtr.cast()).to_bytes(),
            length => bytes(text.VSPtr, length).ok()?,
        }
    };
    match text.VSCCSID {
        _ if bytes.is_empty() => Some(String::new()),
        mq::MQCCSI_APPL | mq::MQCCSI_Q_MGR => {
            codepage::decode(1208, false, bytes).or_else(|| codepage::decode(819, false, bytes))
        }
        ccsid => codepage::decode(ccsid, cfg!(target_endian = "big"), bytes),
    }
}

/// Fills an [anchored](anchor) MQCHARV that is an output, as far as its buffer goes.
///
/// # Safety
/// Its pointer is null, or writable for VSBufSize bytes.
pub unsafe fn set_text(out: &mut MQCHARV, text: &str) {
    // SAFETY: as the caller vouches.
    if let Ok(buffer) = unsafe { bytes_mut(out.VSPtr, out.VSBufSize) } {
        let length = buffer.len().min(text.len());
        buffer[..length].copy_from_slice(&text.as_bytes()[..length]);
    }
    out.VSLength = text.len() as i32;
}

/// An input MQCHARV that points at `text`, which must outlive its use.
pub fn input(text: &str) -> MQCHARV {
    let pointer = if text.is_empty() { ptr::null_mut() } else { text.as_ptr().cast_mut().cast() };
    MQCHARV { VSPtr: pointer, VSLength: text.len() as i32, VSCCSID: 1208, ..CHARV }
}

/// An output MQCHARV that points at `buffer`, which must outlive its use.
pub fn output(buffer: &mut [u8]) -> MQCHARV {
    let size = buffer.len() as i32;
    MQCHARV { VSPtr: buffer.as_mut_ptr().cast(), VSBufSize: size, VSCCSID: 1208, ..CHARV }
}

/// What a call wrote to an [`output`] over `buffer`.
pub fn written(out: &MQCHARV, buffer: &[u8]) -> String {
    let length = usize::try_from(out.VSLength).unwrap_or(0).min(buffer.len());
    String::from_utf8_lossy(&buffer[..length]).into_owned()
}
