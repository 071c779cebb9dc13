//! The structures that C fills in or reads.

use std::ffi::c_char;
use std::mem::offset_of;

use crate::arguments::Structure;
use crate::{mqseal_sealed, mqseal_selector};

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

/// The caller is your broker itself, which needs no authority to put.
pub const MQSEAL_ROLE_BROKER: u32 = 1;
/// The caller passes messages on as they are stored, as if it were in every rule's allow.move:
/// your broker as it forwards or dead-letters, or its link to another broker.
pub const MQSEAL_ROLE_MOVER: u32 = 2;

/// The message was sent to where it is.
pub const MQSEAL_DIRECT: u32 = 0;
/// It is a dead letter, which could not be delivered at `source`.
pub const MQSEAL_DEAD_LETTER: u32 = 1;
/// Your broker brought it from `source`.
pub const MQSEAL_FORWARDED: u32 = 2;

/// The message is on its queue, and can stay there.
pub const MQSEAL_QUEUED: u32 = 0;
/// Your broker has removed it already.
pub const MQSEAL_REMOVED: u32 = 1;
/// It is one subscriber's own copy of a publication.
pub const MQSEAL_SUBSCRIPTION: u32 = 2;

/// Fail the get. Leave the message, or put it back if you have removed it.
pub const MQSEAL_FATE_FAIL: u32 = 0;
/// Deliver it.
pub const MQSEAL_FATE_DELIVER: u32 = 1;
/// Leave it for other readers, and try the next.
pub const MQSEAL_FATE_SKIP: u32 = 2;
/// Store `quarantine` on its queue, and only then remove the message.
pub const MQSEAL_FATE_QUARANTINE: u32 = 3;
/// Drop it: it is a copy for a subscriber who was never to have it.
pub const MQSEAL_FATE_DISCARD: u32 = 4;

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
    /// 1 if your broker made up the destination's name, for a client's replies. Since version 2.
    pub is_temporary: u32,
    /// 0 for an application, or MQSEAL_ROLE_ bits. Since version 2.
    pub roles: u32,
}

/// A destination that a message names. It is part of mqseal_message, and has no size of its own.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mqseal_destination {
    /// Its name, or NULL for none.
    pub name: *const c_char,
    /// 1 for a topic, 0 for a queue.
    pub is_topic: u32,
    /// 1 if your broker made up its name, for a client's replies.
    pub is_temporary: u32,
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
    /// Your broker's id for it, or NULL. This and the fields below are from version 2, and are
    /// never sealed: store them, and give them back with the message.
    pub id: *const c_char,
    /// MQSEAL_DIRECT, MQSEAL_DEAD_LETTER or MQSEAL_FORWARDED. Never take it from a client.
    pub route: u32,
    /// Where it came from, unless it is MQSEAL_DIRECT.
    pub source: mqseal_destination,
    /// Where its replies are to go.
    pub reply_to: mqseal_destination,
}

/// Memory of yours for a payload. It must not overlap the payload that you pass.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mqseal_buffer {
    /// sizeof(mqseal_buffer).
    pub size: usize,
    /// Where it starts.
    pub bytes: *mut u8,
    /// How many bytes it has.
    pub capacity: usize,
    /// Set with MQSEAL_TOO_SMALL: how many it must have.
    pub needed: usize,
}

/// What your broker can do with a message that it reads, and what it is then to do.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mqseal_reading {
    /// sizeof(mqseal_reading).
    pub size: usize,
    /// MQSEAL_QUEUED, MQSEAL_REMOVED or MQSEAL_SUBSCRIPTION.
    pub custody: u32,
    /// For a subscription: 1 if your broker keeps a copy that is not delivered.
    pub is_durable: u32,
    /// For a subscription: 1 if the subscriber named the topic, and used no wildcard.
    pub is_by_name: u32,
    /// Set by the get, whatever it returns: one of MQSEAL_FATE_.
    pub fate: u32,
    /// The reader's selector, or NULL. There can be none with MQSEAL_REMOVED.
    pub selector: *const mqseal_selector,
    /// Set by the get: with MQSEAL_FATE_QUARANTINE, an object for you to free. Otherwise NULL.
    pub quarantine: *mut mqseal_sealed,
}

impl Structure for mqseal_call {
    const FIRST_SIZE: usize = offset_of!(Self, is_temporary);
}

impl Structure for mqseal_message {
    const FIRST_SIZE: usize = offset_of!(Self, id);
}

impl Structure for mqseal_property {}
impl Structure for mqseal_buffer {}
impl Structure for mqseal_reading {}
