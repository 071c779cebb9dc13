//! What a queue manager does with message properties.
//!
//! They come from two places: RFH2 folders in the message's data, and a message handle. Only an
//! RFH2 in the leading run of MQXQH, MQDLH, MQMDE, MQRFH and MQRFH2 headers holds properties.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use libmqm_sys as mq;
use mqseal_property::{Property, Value};

use crate::rfh2::Rfh2;
use crate::{Chain, Header, Kind, Reason, Shape, codepage, folder, format};

/// The longest property name, in bytes.
pub const MAX_NAME: usize = 4095;

/// A property with its descriptor.
#[derive(Clone, Debug, PartialEq)]
pub struct MqProperty {
    /// Bare in the usr folder, else `folder.name`.
    pub name: String,
    /// The value.
    pub value: Value,
    /// The fields of its MQPD.
    pub attributes: Attributes,
}

/// The fields of an MQPD that travel with a property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    /// `MQPD_SUPPORT_*`.
    pub support: i32,
    /// `MQPD_NO_CONTEXT` or `MQPD_USER_CONTEXT`.
    pub context: i32,
    /// `MQCOPY_*` bits.
    pub copy: i32,
}

/// A message with new headers: `headers`, then the original data from `payload` on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rewritten<'a> {
    /// What the MQMD must now say.
    pub shape: Shape,
    /// All of the headers.
    pub headers: Cow<'a, [u8]>,
    /// Where the payload starts in the original data.
    pub payload: usize,
}

/// How a getter asks for properties.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// MQGMO.Options.
    pub options: i32,
    /// Whether MQGMO names a message handle.
    pub has_handle: bool,
    /// The queue's PROPCTL, an `MQPROP_*` value.
    pub propctl: i32,
}

/// What a getter receives.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery<'a> {
    /// The message in its buffer.
    pub message: Rewritten<'a>,
    /// The new content of its handle.
    pub properties: Vec<MqProperty>,
}

/// All of a message's properties: the data's in order, then the handle's others.
///
/// Of two with one name, a handle's wins, and otherwise the first.
pub fn read(shape: Shape, data: &[u8], by_handle: &[MqProperty]) -> Vec<MqProperty> {
    let in_data = leading(shape, data).filter_map(|header| Rfh2::read(&header, data));
    let mut all: Vec<_> = in_data.flat_map(|header| header.properties()).collect();
    let overriding: HashSet<&str> = by_handle.iter().map(|p| p.name.as_str()).collect();
    all.retain(|property| !overriding.contains(property.name.as_str()));
    all.extend_from_slice(by_handle);
    if all.len() > 1 {
        let mut seen = HashSet::with_capacity(all.len());
        all.retain(|property| seen.insert(property.name.clone()));
    }
    all
}

/// Writes a handle's properties into the headers.
///
/// They join the first RFH2 if it is in UTF-8, and else get their own, ahead of the first header
/// that is not an MQXQH, MQDLH, MQMDE or MQRFH. The headers grow by no more than the length of
/// [`crate::rfh2::encode`] for the same properties.
pub fn merge<'a>(
    shape: Shape,
    data: &'a [u8],
    by_handle: &[MqProperty],
) -> Result<Rewritten<'a>, Reason> {
    if by_handle.is_empty() {
        return Ok(unchanged(shape, data));
    }
    check_names(by_handle)?;
    let overriding: HashSet<&str> = by_handle.iter().map(|p| p.name.as_str()).collect();
    let mut additions = Some(Additions::of(by_handle));
    let mut out = Output::new(shape);
    let mut holds_properties = true;
    for header in Chain::new(shape, data) {
        holds_properties &= header.kind.describes_encoding();
        let mut rfh2 = Rfh2::read(&header, data).filter(|_| holds_properties);
        if let Some(rfh2) = &mut rfh2 {
            remove_elements(rfh2, &overriding);
        }
        let is_place = rfh2.is_some() || !holds_properties;
        if let Some(additions) = additions.take_if(|_| is_place) {
            match rfh2.as_mut().filter(|rfh2| rfh2.name_value_ccsid == 1208) {
                Some(rfh2) => additions.join(rfh2),
                None => out.insert(additions, header.own),
            }
        }
        match rfh2 {
            Some(rfh2) => out.push(&header, &rfh2.build()),
            None => out.push(&header, header.bytes(data)),
        }
    }
    let payload = Chain::new(shape, data).payload();
    if let Some(additions) = additions {
        out.insert(additions, payload.shape);
    }
    Ok(out.finish(payload.offset))
}

/// Removes the property folders. An RFH2 that this empties goes too.
pub fn strip(shape: Shape, data: &[u8]) -> Rewritten<'_> {
    if !leading(shape, data).any(|header| header.kind == Kind::Rfh2) {
        return unchanged(shape, data);
    }
    let mut out = Output::new(shape);
    let (mut holds_properties, mut end) = (true, 0);
    for header in Chain::new(shape, data) {
        end = header.range.end;
        holds_properties &= header.kind.describes_encoding();
        let Some(mut rfh2) = Rfh2::read(&header, data).filter(|_| holds_properties) else {
            out.push(&header, header.bytes(data));
            continue;
        };
        let mut folders = std::mem::take(&mut rfh2.folders);
        let had_folders = !folders.is_empty();
        folders.retain(|bytes| rfh2.text(bytes).is_none_or(|text| folder::parse(&text).is_none()));
        if had_folders && folders.is_empty() {
            out.declare(header.following);
        } else {
            out.push(&header, &Rfh2 { folders, ..rfh2 }.build());
        }
    }
    out.finish(end)
}

/// Applies PROPCTL and the property options of a get to a message as it was put.
pub fn deliver<'a>(
    request: Request,
    shape: Shape,
    data: &'a [u8],
    by_handle: &[MqProperty],
) -> Result<Delivery<'a>, Reason> {
    let is_jms = |property: &MqProperty| {
        matches!(folder::split_name(&property.name).0, "mcd" | "jms" | "usr" | "mqext")
    };
    let (message, properties) = match request.form()? {
        _ if data.is_empty() && by_handle.is_empty() => (unchanged(shape, data), Vec::new()),
        Form::Handle => (strip(shape, data), read(shape, data, by_handle)),
        Form::AsSent if request.has_handle => (unchanged(shape, data), by_handle.to_vec()),
        Form::AsSent => (unchanged(shape, data), Vec::new()),
        Form::Rfh2 => (merge(shape, data, by_handle)?, Vec::new()),
        Form::Compatible if read(shape, data, by_handle).iter().any(is_jms) => {
            (merge(shape, data, by_handle)?, Vec::new())
        }
        Form::Compatible | Form::Dropped => (strip(shape, data), Vec::new()),
    };
    Ok(Delivery { message, properties })
}

/// The reason for which a put of these headers fails, if it does.
///
/// MQ lets a bad RFH or RFH2 through for programs older than message properties.
/// `knows_properties` says that the caller is not one: its MQPMO is at version 3.
pub fn check_put(shape: Shape, data: &[u8], knows_properties: bool) -> Result<(), Reason> {
    let mut next = shape;
    for header in leading(shape, data) {
        next = header.following;
        let Some(rfh2) = Rfh2::read(&header, data).filter(|_| knows_properties) else { continue };
        if rfh2.name_value_ccsid != 1208 && !codepage::is_utf16(rfh2.name_value_ccsid) {
            return Err(mq::MQRC_RFH_ERROR);
        }
        if !rfh2.folders.iter().all(|f| rfh2.text(f).is_some_and(|text| folder::is_named(&text))) {
            return Err(mq::MQRC_RFH_FORMAT_ERROR);
        }
    }
    match Kind::of(crate::field::normalised(next.format)) {
        Some(Kind::Xqh) => Err(mq::MQRC_XQH_ERROR),
        Some(Kind::Dlh) => Err(mq::MQRC_DLH_ERROR),
        Some(Kind::Mde) => Err(mq::MQRC_MDE_ERROR),
        Some(Kind::Rfh | Kind::Rfh2) if knows_properties => Err(mq::MQRC_RFH_ERROR),
        _ => Ok(()),
    }
}

/// Whether an RFH2 can hold a property of this name.
pub fn is_valid_name(name: &str) -> bool {
    folder::is_valid_name(name)
}

impl MqProperty {
    /// A property with the default descriptor.
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        Self { name: name.into(), value, attributes: Attributes::default() }
    }
}

impl From<Property> for MqProperty {
    fn from(property: Property) -> Self {
        Self::new(property.name, property.value)
    }
}

impl From<MqProperty> for Property {
    fn from(property: MqProperty) -> Self {
        Self::new(property.name, property.value)
    }
}

impl Default for Attributes {
    fn default() -> Self {
        Self::of(&crate::defaults::PD)
    }
}

impl Attributes {
    /// The fields of `pd`.
    pub fn of(pd: &mq::MQPD) -> Self {
        Self { support: pd.Support, context: pd.Context, copy: pd.CopyOptions }
    }

    /// An MQPD with these fields.
    pub fn descriptor(self) -> mq::MQPD {
        let Self { support, context, copy } = self;
        mq::MQPD { Support: support, Context: context, CopyOptions: copy, ..crate::defaults::PD }
    }
}

impl Rewritten<'_> {
    /// The whole message, given the data that was rewritten.
    pub fn join(&self, data: &[u8]) -> Vec<u8> {
        [&self.headers, data.get(self.payload..).unwrap_or_default()].concat()
    }
}

impl Request {
    /// The reason for which a get with these options fails before it looks at any message.
    pub fn check(self) -> Result<(), Reason> {
        self.form().map(drop)
    }

    /// The same, for a get with no MQMD, which could not describe an RFH2.
    pub fn check_without_descriptor(self) -> Result<(), Reason> {
        match self.form()? {
            _ if !self.has_handle => Err(mq::MQRC_MD_ERROR),
            Form::Rfh2 => Err(mq::MQRC_MD_ERROR),
            _ => Ok(()),
        }
    }

    fn form(self) -> Result<Form, Reason> {
        let mut asked = self.options & crate::options::PROPERTIES;
        if asked & mq::MQGMO_PROPERTIES_IN_HANDLE != 0 {
            asked &= !mq::MQGMO_PROPERTIES_COMPATIBILITY;
        }
        Ok(match (asked, self.propctl) {
            (mq::MQGMO_PROPERTIES_FORCE_MQRFH2, _) => Form::Rfh2,
            (mq::MQGMO_NO_PROPERTIES, _) => Form::Dropped,
            (mq::MQGMO_PROPERTIES_IN_HANDLE, _) if self.has_handle => Form::Handle,
            (mq::MQGMO_PROPERTIES_IN_HANDLE, _) => return Err(mq::MQRC_HMSG_ERROR),
            (mq::MQGMO_PROPERTIES_COMPATIBILITY, _) => Form::Compatible,
            (0, mq::MQPROP_FORCE_MQRFH2) => Form::Rfh2,
            (0, mq::MQPROP_V6COMPAT) => Form::AsSent,
            (0, _) if self.has_handle => Form::Handle,
            (0, mq::MQPROP_NONE) => Form::Dropped,
            (0, mq::MQPROP_ALL) => Form::Rfh2,
            (0, _) => Form::Compatible,
            _ => return Err(mq::MQRC_OPTIONS_ERROR),
        })
    }
}

pub(crate) fn check_names(properties: &[MqProperty]) -> Result<(), Reason> {
    let valid = properties.iter().all(|property| is_valid_name(&property.name));
    if valid { Ok(()) } else { Err(mq::MQRC_PROPERTY_NAME_ERROR) }
}

enum Form {
    Handle,
    Rfh2,
    Compatible,
    Dropped,
    AsSent,
}

fn leading(shape: Shape, data: &[u8]) -> impl Iterator<Item = Header> {
    Chain::new(shape, data).take_while(|header| header.kind.describes_encoding())
}

fn unchanged(shape: Shape, data: &[u8]) -> Rewritten<'_> {
    let payload = Chain::new(shape, data).payload().offset;
    Rewritten { shape, headers: data[..payload].into(), payload }
}

fn remove_elements(rfh2: &mut Rfh2<'_>, names: &HashSet<&str>) {
    for index in 0..rfh2.folders.len() {
        let Some(text) = rfh2.text(&rfh2.folders[index]) else { continue };
        let Some(parsed) = folder::parse(&text) else { continue };
        let (mut kept, mut from) = (String::new(), 0);
        for (_, range) in parsed.elements.iter().filter(|(p, _)| names.contains(p.name.as_str())) {
            kept.push_str(&text[from..range.start]);
            from = range.end;
        }
        if from > 0 {
            kept.push_str(text[from..].trim_end_matches(folder::is_padding));
            rfh2.folders[index] = rfh2.folder_bytes(&kept).into();
        }
    }
}

/// Elements to add, by folder, in the order in which the folders first appear.
struct Additions<'a> {
    order: Vec<&'a str>,
    elements: HashMap<&'a str, String>,
}

impl<'a> Additions<'a> {
    fn of(properties: &'a [MqProperty]) -> Self {
        let (mut order, mut elements) = (Vec::new(), HashMap::new());
        for property in properties {
            let name = folder::split_name(&property.name).0;
            let text = elements.entry(name).or_insert_with(|| {
                order.push(name);
                String::new()
            });
            folder::write_element(text, property);
        }
        Self { order, elements }
    }

    fn join(mut self, rfh2: &mut Rfh2<'_>) {
        for index in 0..rfh2.folders.len() {
            let Some(text) = rfh2.text(&rfh2.folders[index]) else { continue };
            let Some(folder::Folder { name, end: Some(end), .. }) = folder::parse(&text) else {
                continue;
            };
            if let Some(elements) = self.elements.remove(name) {
                let close = text[end..].trim_end_matches(folder::is_padding);
                let joined = [&text[..end], &elements, close].concat();
                rfh2.folders[index] = rfh2.folder_bytes(&joined).into();
            }
        }
        for name in self.order {
            if let Some(elements) = self.elements.get(name) {
                rfh2.push(&folder::wrap(name, elements));
            }
        }
    }
}

/// A chain being written, in which the last header can still be told what follows it.
struct Output {
    shape: Shape,
    headers: Vec<u8>,
    last: Option<Header>,
}

impl Output {
    fn new(shape: Shape) -> Self {
        Self { shape, headers: Vec::new(), last: None }
    }

    fn push(&mut self, like: &Header, bytes: &[u8]) {
        let start = self.headers.len();
        self.headers.extend_from_slice(bytes);
        self.last = Some(Header { range: start..self.headers.len(), ..like.clone() });
    }

    fn declare(&mut self, following: Shape) {
        match &self.last {
            Some(last) => last.declare(&mut self.headers, following),
            None => self.shape = following,
        }
    }

    fn insert(&mut self, additions: Additions<'_>, following: Shape) {
        // A header's fixed part cannot be in UTF-16.
        let ccsid = if codepage::is_utf16(following.ccsid) { 1208 } else { following.ccsid };
        let own = Shape::new(format::RFH2, following.encoding, ccsid);
        let mut rfh2 = Rfh2::new(own, following);
        additions.join(&mut rfh2);
        self.declare(own);
        self.push(&Header { kind: Kind::Rfh2, range: 0..0, own, following }, &rfh2.build());
    }

    fn finish(self, payload: usize) -> Rewritten<'static> {
        Rewritten { shape: self.shape, headers: self.headers.into(), payload }
    }
}
