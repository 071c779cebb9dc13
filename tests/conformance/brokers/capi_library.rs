//! The installed `libmqseal.so` behind safe functions, declared from `mqseal.h` as a host would.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;
use mqseal_property::Value;
use mqseal_tests::installed;

use crate::message::Message;

pub type Status = i32;
pub const NOT_ALLOWED: Status = 3;
pub const NO_KEYS: Status = 4;
pub const NO_TRAIL: Status = 5;
pub const HIDDEN: Status = 6;
pub const UNOPENABLE: Status = 7;

pub const PUT: u32 = 1;
pub const GET: u32 = 2;
pub const BROWSE: u32 = 3;

const BOOL: u32 = 1;
const INT32: u32 = 4;
const INT64: u32 = 5;
const DOUBLE: u32 = 7;
const TEXT: u32 = 8;

const TEXT_FORMAT: &CStr = c"text/plain";

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: it is the library under test.
    unsafe { Library::new(installed("lib/libmqseal.so")) }.unwrap()
});

/// Calls `mqseal_NAME`, all of whose arguments are pointers. It needs an `unsafe` block.
macro_rules! call {
    ($name:ident($($argument:expr),*) -> $result:ty) => {{
        type Function = unsafe extern "C" fn($(call!(@pointer $argument)),*) -> $result;
        let function = LIBRARY.get::<Function>(concat!("mqseal_", stringify!($name))).unwrap();
        function($($argument as *const c_void),*)
    }};
    (@pointer $argument:expr) => { *const c_void };
}

/// A `mqseal_policy`.
pub struct Policy(*mut c_void);

// SAFETY: the header lets threads share every object.
unsafe impl Send for Policy {}
// SAFETY: as above.
unsafe impl Sync for Policy {}

/// A `mqseal_call`, with the texts that it points to.
pub struct Call {
    raw: RawCall,
    _texts: [CString; 2],
}

impl Call {
    pub fn new(verb: u32, user: &str, queue: &str) -> Self {
        let texts = [user, queue].map(|text| CString::new(text).unwrap());
        let raw = RawCall {
            size: size_of::<RawCall>(),
            verb,
            is_topic: 0,
            destination: texts[1].as_ptr(),
            user: texts[0].as_ptr(),
            groups: null(),
            group_count: 0,
            origin: null(),
        };
        Self { raw, _texts: texts }
    }
}

impl Policy {
    pub fn load(path: &Path) -> Self {
        let (path, mut policy) = (CString::new(path.to_str().unwrap()).unwrap(), null_mut());
        // SAFETY: a text, and a place for the object.
        check(unsafe { call!(load(path.as_ptr(), &raw mut policy) -> Status) }).unwrap();
        Self(policy)
    }

    pub fn authorize(&self, call: &Call) -> Result<(), Status> {
        // SAFETY: both are alive.
        check(unsafe { call!(authorize(self.0, &raw const call.raw) -> Status) })
    }

    /// What to store for a put.
    pub fn seal(&self, call: &Call, message: &Message) -> Result<Message, Status> {
        let (lent, mut sealed) = (LentMessage::new(message), null_mut());
        // SAFETY: the arguments are alive, and `sealed` is used only if the call made it.
        unsafe {
            check(call!(
                seal(self.0, &raw const call.raw, &raw const lent.raw, &raw mut sealed) -> Status
            ))?;
            Ok(take_sealed(sealed).1)
        }
    }

    /// Where to quarantine a message, and what to store there.
    pub fn quarantine(
        &self,
        call: &Call,
        stored: &Message,
        cause: &str,
    ) -> Result<(String, Message), Status> {
        let (lent, mut sealed) = (LentMessage::new(stored), null_mut());
        let cause = CString::new(cause).unwrap();
        let (call, stored) = (&raw const call.raw, &raw const lent.raw);
        // SAFETY: the arguments are alive, and `sealed` is used only if the call made it.
        unsafe {
            check(
                call!(quarantine(self.0, call, stored, cause.as_ptr(), &raw mut sealed) -> Status),
            )?;
            Ok(take_sealed(sealed))
        }
    }

    /// Opens a message and, if it matches the selector or there is none, delivers it.
    pub fn deliver(
        &self,
        call: &Call,
        stored: &Message,
        selector: &str,
    ) -> Result<Option<Message>, Status> {
        let (lent, mut opened) = (LentMessage::new(stored), null_mut::<c_void>());
        let (mut matches, mut got) = (true, RawMessage::EMPTY);
        // SAFETY: the arguments are alive, and each object is used between its making and its free.
        unsafe {
            check(call!(
                open(self.0, &raw const call.raw, &raw const lent.raw, &raw mut opened) -> Status
            ))?;
            if !selector.is_empty() {
                let (source, mut parsed) = (CString::new(selector).unwrap(), null_mut::<c_void>());
                check(call!(selector_parse(source.as_ptr(), &raw mut parsed) -> Status)).unwrap();
                check(call!(matches(opened, parsed, &raw mut matches) -> Status)).unwrap();
                call!(selector_free(parsed) -> ());
            }
            let delivered = matches.then(|| {
                check(call!(deliver(opened, &raw mut got) -> Status)).map(|()| got.copied())
            });
            call!(opened_free(opened) -> ());
            delivered.transpose()
        }
    }
}

impl Drop for Policy {
    fn drop(&mut self) {
        // SAFETY: nothing else uses it now.
        unsafe { call!(policy_free(self.0) -> ()) }
    }
}

/// The cause of this thread's last failure.
pub fn last_error() -> String {
    // SAFETY: it gives a text that lasts until this thread's next failure.
    unsafe { text(call!(last_error() -> *const c_char)) }
}

fn check(status: Status) -> Result<(), Status> {
    if status == 0 { Ok(()) } else { Err(status) }
}

/// Copies the queue and the message out of a `mqseal_sealed`, and frees it.
unsafe fn take_sealed(sealed: *mut c_void) -> (String, Message) {
    let mut message = RawMessage::EMPTY;
    // SAFETY: the caller gives a live object, and all is copied before it is freed.
    unsafe {
        check(call!(sealed_message(sealed, &raw mut message) -> Status)).unwrap();
        let taken = (text(call!(sealed_queue(sealed) -> *const c_char)), message.copied());
        call!(sealed_free(sealed) -> ());
        taken
    }
}

unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller gives a text that ends in a NUL.
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap().into()
}

unsafe fn bytes(pointer: *const u8, length: usize) -> Vec<u8> {
    if length == 0 {
        return Vec::new();
    }
    // SAFETY: the caller gives that many bytes.
    unsafe { std::slice::from_raw_parts(pointer, length) }.into()
}

#[repr(C)]
struct RawCall {
    size: usize,
    verb: u32,
    is_topic: u32,
    destination: *const c_char,
    user: *const c_char,
    groups: *const *const c_char,
    group_count: usize,
    origin: *const c_char,
}

#[repr(C)]
struct RawProperty {
    size: usize,
    name: *const c_char,
    kind: u32,
    integer: i64,
    real: f64,
    bytes: *const u8,
    length: usize,
}

#[repr(C)]
struct RawMessage {
    size: usize,
    format: *const c_char,
    properties: *const RawProperty,
    property_count: usize,
    payload: *const u8,
    payload_length: usize,
}

impl RawMessage {
    const EMPTY: Self = Self {
        size: size_of::<Self>(),
        format: null(),
        properties: null(),
        property_count: 0,
        payload: null(),
        payload_length: 0,
    };

    /// The library must have filled it in, from an object that is still alive.
    unsafe fn copied(&self) -> Message {
        // SAFETY: the caller vouches for every pointer, and the header says to step by `size`.
        unsafe {
            let mut message = Message::bytes(bytes(self.payload, self.payload_length));
            message.is_text = !self.format.is_null() && CStr::from_ptr(self.format) == TEXT_FORMAT;
            let mut next = self.properties;
            for _ in 0..self.property_count {
                let property = &*next;
                let value = match property.kind {
                    BOOL => Value::Bool(property.integer != 0),
                    INT32 => Value::I32(property.integer.try_into().unwrap()),
                    INT64 => Value::I64(property.integer),
                    DOUBLE => Value::F64(property.real),
                    TEXT => Value::Text(
                        String::from_utf8(bytes(property.bytes, property.length)).unwrap(),
                    ),
                    kind => panic!("no test sends a property of kind {kind}"),
                };
                message.properties.insert(text(property.name), value);
                next = next.byte_add(property.size);
            }
            message
        }
    }
}

/// A `mqseal_message`, with all that it points to.
struct LentMessage<'a> {
    raw: RawMessage,
    _properties: Vec<RawProperty>,
    _names: Vec<CString>,
    _message: &'a Message,
}

impl<'a> LentMessage<'a> {
    fn new(message: &'a Message) -> Self {
        let names: Vec<_> =
            message.properties.keys().map(|name| CString::new(&**name).unwrap()).collect();
        let property = |(name, value): (&CString, &Value)| {
            let (kind, integer, real, text) = match value {
                Value::Bool(value) => (BOOL, i64::from(*value), 0.0, ""),
                Value::I32(value) => (INT32, i64::from(*value), 0.0, ""),
                Value::I64(value) => (INT64, *value, 0.0, ""),
                Value::F64(value) => (DOUBLE, 0, *value, ""),
                Value::Text(value) => (TEXT, 0, 0.0, value.as_str()),
                _ => panic!("this host cannot send {value:?}"),
            };
            let (size, name) = (size_of::<RawProperty>(), name.as_ptr());
            RawProperty {
                size,
                name,
                kind,
                integer,
                real,
                bytes: text.as_ptr(),
                length: text.len(),
            }
        };
        let properties: Vec<_> =
            names.iter().zip(message.properties.values()).map(property).collect();
        let raw = RawMessage {
            format: if message.is_text { TEXT_FORMAT.as_ptr() } else { null() },
            properties: properties.as_ptr(),
            property_count: properties.len(),
            payload: message.body.as_ptr(),
            payload_length: message.body.len(),
            ..RawMessage::EMPTY
        };
        Self { raw, _properties: properties, _names: names, _message: message }
    }
}
