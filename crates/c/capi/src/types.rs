//! The structures that C fills in or reads.

use std::ffi::c_char;

/// A put or publish.
pub const MQSEAL_PUT: u32 = 1;
/// A get, or a delivery to a subscriber.
pub const MQSEAL_GET: u32 = 2;
/// A read that leaves the message.
pub const MQSEAL_BROWSE: u32 = 3;

/// A property with no value.
pub const MQSEAL_NULL: u32 = 0;
/// `integer` is 0 or 1.
pub const MQSEAL_BOOL: u32 = 1;
/// `integer` fits 8 bits.
pub const MQSEAL_INT8: u32 = 2;
/// `integer` fits 16 bits.
pub const MQSEAL_INT16: u32 = 3;
/// `integer` fits 32 bits.
pub const MQSEAL_INT32: u32 = 4;
/// `integer`.
pub const MQSEAL_INT64: u32 = 5;
/// `real`, as a float.
pub const MQSEAL_FLOAT: u32 = 6;
/// `real`.
pub const MQSEAL_DOUBLE: u32 = 7;
/// `bytes` and `length`, in UTF-8.
pub const MQSEAL_TEXT: u32 = 8;
/// `bytes` and `length`.
pub const MQSEAL_BYTES: u32 = 9;

/// Who does what, and where.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mqseal_call {
    /// sizeof(mqseal_call).
    pub size: usize,
    /// MQSEAL_PUT, MQSEAL_GET or MQSEAL_BROWSE.
    pub verb: u32,
    /// 1 for a topic, 0 for a queue.
    pub is_topic: u32,
    /// The destination's name, with no wildcard.
    pub destination: *const c_char,
    /// The user whom your broker authenticated, or NULL.
    pub user: *const c_char,
    /// Their groups.
    pub groups: *const *const c_char,
    /// How many groups.
    pub group_count: usize,
    /// From where, for the trail, or NULL.
    pub origin: *const c_char,
}

/// A named value. In an array, step from each to the next by its `size`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mqseal_property {
    /// sizeof(mqseal_property).
    pub size: usize,
    /// Its name.
    pub name: *const c_char,
    /// Which of the fields below holds the value, such as MQSEAL_TEXT.
    pub kind: u32,
    /// A truth or a whole number.
    pub integer: i64,
    /// A floating-point number.
    pub real: f64,
    /// Text or bytes.
    pub bytes: *const u8,
    /// How many bytes.
    pub length: usize,
}

/// A message, as an application sent it or as it is stored.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mqseal_message {
    /// sizeof(mqseal_message).
    pub size: usize,
    /// Your broker's name for the payload's type, or NULL.
    pub format: *const c_char,
    /// Its properties.
    pub properties: *const mqseal_property,
    /// How many properties.
    pub property_count: usize,
    /// Its payload.
    pub payload: *const u8,
    /// How many bytes.
    pub payload_length: usize,
}
