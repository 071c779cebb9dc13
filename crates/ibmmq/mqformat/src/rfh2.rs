//! One MQRFH2: 36 fixed bytes, then folders, each after its length.

use std::borrow::Cow;

use libmqm_sys as mq;

use crate::properties::{self, MqProperty};
use crate::wire::Wire;
use crate::{Chain, Header, Kind, Reason, Shape, codepage, folder, format};

/// How [`encode`] writes its header: little-endian, with ASCII and UTF-8 text.
pub const STANDALONE: Shape = Shape::new(format::RFH2, 546, 1208);

const FIXED: usize = 36;

/// An MQRFH2 taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rfh2<'a> {
    /// Its own byte order and character set.
    pub own: Shape,
    /// What it says follows it.
    pub following: Shape,
    /// The Flags field.
    pub flags: i32,
    /// The folders' character set: 1208, or UTF-16 in the header's byte order.
    pub name_value_ccsid: i32,
    /// Each folder's bytes, padding included.
    pub folders: Vec<Cow<'a, [u8]>>,
}

/// One RFH2, described by [`STANDALONE`], from which [`decode`] returns the same list.
///
/// Fails with 2442 for a name that no element can have.
pub fn encode(properties: &[MqProperty]) -> Result<Vec<u8>, Reason> {
    properties::check_names(properties)?;
    let mut header = Rfh2::new(STANDALONE, STANDALONE.with_format(format::NONE));
    let folder_of = |property: &MqProperty| folder::split_name(&property.name).0.to_owned();
    for run in properties.chunk_by(|a, b| folder_of(a) == folder_of(b)) {
        let mut elements = String::new();
        run.iter().for_each(|property| folder::write_element(&mut elements, property));
        header.push(&folder::wrap(&folder_of(&run[0]), &elements));
    }
    Ok(header.build())
}

/// The properties in a header from [`encode`], or `None` if `bytes` are not one whole RFH2.
pub fn decode(bytes: &[u8]) -> Option<Vec<MqProperty>> {
    let header = Chain::new(STANDALONE, bytes).next().filter(|h| h.range.end == bytes.len())?;
    Some(Rfh2::read(&header, bytes)?.properties())
}

impl<'a> Rfh2<'a> {
    /// A header without folders, which will be in UTF-8.
    pub fn new(own: Shape, following: Shape) -> Self {
        let own = own.with_format(format::RFH2);
        Self { own, following, flags: 0, name_value_ccsid: 1208, folders: Vec::new() }
    }

    /// Takes apart a header found in `data`. `None` for other kinds.
    pub fn read(header: &Header, data: &'a [u8]) -> Option<Self> {
        let (wire, bytes) = (Wire::of(header.own), header.bytes(data));
        let mut rest = bytes.get(FIXED..).filter(|_| header.kind == Kind::Rfh2)?;
        Some(Self {
            own: header.own,
            following: header.declared(data),
            flags: wire.int(bytes, 28)?,
            name_value_ccsid: wire.int(bytes, 32)?,
            folders: std::iter::from_fn(|| next_folder(wire, &mut rest)).map(Cow::from).collect(),
        })
    }

    /// Appends a folder, padded with blanks to a multiple of four bytes.
    pub fn push(&mut self, text: &str) {
        self.folders.push(self.folder_bytes(text).into());
    }

    /// A folder's text, if it is valid in a character set that folders may have.
    pub fn text<'f>(&self, folder: &'f [u8]) -> Option<Cow<'f, str>> {
        match self.name_value_ccsid {
            1208 => std::str::from_utf8(folder).ok().map(Cow::from),
            ccsid if codepage::is_utf16(ccsid) => {
                codepage::decode(ccsid, self.own.is_big_endian(), folder).map(Cow::from)
            }
            _ => None,
        }
    }

    /// Every property in order, duplicates included. A folder with a syntax error holds none.
    pub fn properties(&self) -> Vec<MqProperty> {
        let texts = self.folders.iter().filter_map(|folder| self.text(folder));
        let elements = texts.filter_map(|text| Some(folder::parse(&text)?.elements)).flatten();
        elements.map(|(property, _)| property).collect()
    }

    /// The header's bytes.
    pub fn build(&self) -> Vec<u8> {
        let wire = Wire::of(self.own);
        let length = FIXED + self.folders.iter().map(|folder| 4 + folder.len()).sum::<usize>();
        let mut out = Vec::with_capacity(length);
        wire.push_chars(&mut out, b"RFH ");
        wire.push_int(&mut out, mq::MQRFH_VERSION_2);
        wire.push_int(&mut out, length as i32);
        wire.push_shape(&mut out, self.following);
        wire.push_int(&mut out, self.flags);
        wire.push_int(&mut out, self.name_value_ccsid);
        for folder in &self.folders {
            wire.push_int(&mut out, folder.len() as i32);
            out.extend_from_slice(folder);
        }
        out
    }

    pub(crate) fn folder_bytes(&self, text: &str) -> Vec<u8> {
        let encode = |text: &str| {
            codepage::encode(self.name_value_ccsid, self.own.is_big_endian(), text)
                .unwrap_or_else(|| text.into())
        };
        let mut bytes = encode(text);
        while bytes.len() % 4 != 0 {
            bytes.extend(encode(" "));
        }
        bytes
    }
}

/// Whether the folders' lengths add up to the header's.
pub(crate) fn is_framed(wire: Wire, header: &[u8]) -> bool {
    let mut rest = header.get(FIXED..).unwrap_or_default();
    while next_folder(wire, &mut rest).is_some() {}
    rest.is_empty()
}

fn next_folder<'a>(wire: Wire, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (folder, after) = rest.get(4..)?.split_at_checked(wire.length(rest, 0)?)?;
    *rest = after;
    Some(folder)
}
