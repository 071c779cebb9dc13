//! A message as C passes it, and as C is given it.

use std::ffi::{CString, c_char};

use ::mqseal_property::Property;
use mqseal_interceptor::Destination;
use serde::{Deserialize, Serialize};

use crate::arguments::{fill, optional, sized, slice};
use crate::buffer::Payload;
use crate::error::{Failure, c_text};
use crate::properties;
use crate::types::*;

/// An `mqseal_message` that C passed.
#[derive(Default)]
pub(crate) struct Message<'a> {
    pub format: &'a str,
    pub properties: Vec<Property>,
    pub payload: &'a [u8],
    pub routing: Routing,
}

/// The fields of a message that are the broker's own, and are never sealed. The spool stores them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Routing {
    pub id: String,
    pub route: u32,
    #[serde(with = "StoredDestination")]
    pub source: Destination,
    #[serde(with = "StoredDestination")]
    reply_to: Destination,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Destination")]
struct StoredDestination {
    name: String,
    is_topic: bool,
    is_temporary: bool,
}

/// A message that C is given, with everything that it points to.
pub(crate) struct Kept {
    pub format: CString,
    pub properties: Vec<Property>,
    pub payload: Payload,
    pub routing: Routing,
    described: Vec<mqseal_property>,
    _names: Vec<CString>,
    /// The id, and the names of `source` and `reply_to`.
    routing_texts: [Option<CString>; 3],
}

impl Message<'_> {
    pub unsafe fn read(message: *const mqseal_message) -> Result<Self, Failure> {
        // SAFETY: by the header's contract.
        unsafe {
            let it = sized(message, "message")?;
            let routing = Routing {
                id: optional(it.id, "message.id")?.into(),
                route: it.route,
                source: read_destination(&it.source, "message.source")?,
                reply_to: read_destination(&it.reply_to, "message.reply_to")?,
            };
            if it.route > MQSEAL_FORWARDED {
                return Err(Failure::argument("message.route", "is not a route"));
            } else if (it.route == MQSEAL_DIRECT) != routing.source.name.is_empty() {
                let fault = "must be named for a dead letter or a forwarded message, and no other";
                return Err(Failure::argument("message.source", fault));
            }
            Ok(Self {
                properties: properties::read(&it)?,
                payload: slice(
                    it.payload,
                    it.payload_length,
                    u32::MAX as usize,
                    "message.payload",
                )?,
                format: optional(it.format, "message.format")?,
                routing,
            })
        }
    }

    /// It, with this in place of its payload.
    pub fn kept(&self, payload: Payload) -> Kept {
        Kept::new(self.format, self.properties.clone(), payload, &self.routing)
    }
}

impl Routing {
    pub fn reply_to(&self) -> Option<&Destination> {
        Some(&self.reply_to).filter(|it| !it.name.is_empty())
    }
}

impl Kept {
    pub fn new(
        format: &str,
        properties: Vec<Property>,
        payload: Payload,
        routing: &Routing,
    ) -> Self {
        let names: Vec<_> = properties.iter().map(|property| c_text(&property.name)).collect();
        let described = properties.iter().zip(&names);
        let texts = [&routing.id, &routing.source.name, &routing.reply_to.name];
        Self {
            described: described.map(|(it, name)| properties::describe(name, &it.value)).collect(),
            routing_texts: texts.map(|text| (!text.is_empty()).then(|| c_text(text))),
            format: c_text(format),
            routing: routing.clone(),
            _names: names,
            properties,
            payload,
        }
    }

    pub fn describe(&self) -> mqseal_message {
        let pointer =
            |text: &Option<CString>| text.as_ref().map_or(std::ptr::null(), |it| it.as_ptr());
        let [id, source, reply_to] = self.routing_texts.each_ref().map(pointer);
        mqseal_message {
            size: size_of::<mqseal_message>(),
            format: self.format.as_ptr(),
            properties: self.described.as_ptr(),
            property_count: self.described.len(),
            payload: self.payload.bytes().cast(),
            payload_length: self.payload.bytes().len(),
            id,
            route: self.routing.route,
            source: describe_destination(source, &self.routing.source),
            reply_to: describe_destination(reply_to, &self.routing.reply_to),
        }
    }

    pub unsafe fn write(&self, to: *mut mqseal_message) -> Result<(), Failure> {
        // SAFETY: by the header's contract.
        unsafe { fill(to, &self.describe(), "message") }
    }
}

unsafe fn read_destination(from: &mqseal_destination, name: &str) -> Result<Destination, Failure> {
    // SAFETY: by the header's contract.
    let name = unsafe { optional(from.name, name) }?.into();
    Ok(Destination { name, is_topic: from.is_topic != 0, is_temporary: from.is_temporary != 0 })
}

fn describe_destination(name: *const c_char, of: &Destination) -> mqseal_destination {
    mqseal_destination { name, is_topic: of.is_topic.into(), is_temporary: of.is_temporary.into() }
}
