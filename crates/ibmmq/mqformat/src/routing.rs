//! The headers that the queue manager routes by: MQDLH, MQXQH and MQMDE.
//!
//! A builder's `own` gives the byte order and character set in which to write.

use libmqm_sys::MQMD;

use crate::wire::Wire;
use crate::{Chain, Header, Kind, Reason, Shape, descriptor, field, format};

/// A queue at a queue manager.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Destination {
    /// The queue's name.
    pub queue: String,
    /// The queue manager's name.
    pub queue_manager: String,
}

/// The content of an MQDLH.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeadLetter {
    /// Why the message was not delivered: an `MQRC_*` or `MQFB_*` value.
    pub reason: Reason,
    /// Where it was going.
    pub destination: Destination,
    /// The kind of program that gave up on it: an `MQAT_*` value.
    pub application_type: i32,
    /// That program.
    pub application: String,
    /// When, as `YYYYMMDD`.
    pub date: String,
    /// When, as `HHMMSSTH`.
    pub time: String,
}

impl Destination {
    /// Where an MQDLH or MQXQH says the message is going. `None` for other headers.
    pub fn read(header: &Header, data: &[u8]) -> Option<Self> {
        let at = match header.kind {
            Kind::Dlh => 12,
            Kind::Xqh => 8,
            _ => return None,
        };
        let (wire, bytes) = (Wire::of(header.own), header.bytes(data));
        Some(Self { queue: wire.name(bytes, at)?, queue_manager: wire.name(bytes, at + 48)? })
    }

    fn push(&self, wire: Wire, out: &mut Vec<u8>) {
        push_text::<48>(wire, out, &self.queue);
        push_text::<48>(wire, out, &self.queue_manager);
    }
}

impl DeadLetter {
    /// Reads an MQDLH. `None` for other headers.
    pub fn read(header: &Header, data: &[u8]) -> Option<Self> {
        let (wire, bytes) = (Wire::of(header.own), header.bytes(data));
        Some(Self {
            reason: wire.int(bytes, 8).filter(|_| header.kind == Kind::Dlh)?,
            destination: Destination::read(header, data)?,
            application_type: wire.int(bytes, 124)?,
            application: field::text(&field::chars(wire.chars::<28>(bytes, 128)?)),
            date: field::text(&field::chars(wire.chars::<8>(bytes, 156)?)),
            time: field::text(&field::chars(wire.chars::<8>(bytes, 164)?)),
        })
    }

    /// The MQDLH's 172 bytes.
    pub fn build(&self, own: Shape, following: Shape) -> Vec<u8> {
        let (wire, mut out) = begin(own, b"DLH ", 1);
        wire.push_int(&mut out, self.reason);
        self.destination.push(wire, &mut out);
        wire.push_shape(&mut out, following);
        wire.push_int(&mut out, self.application_type);
        push_text::<28>(wire, &mut out, &self.application);
        push_text::<8>(wire, &mut out, &self.date);
        push_text::<8>(wire, &mut out, &self.time);
        out
    }
}

/// The version 1 MQMD inside an MQXQH. `None` for other headers.
pub fn embedded_descriptor(header: &Header, data: &[u8]) -> Option<MQMD> {
    let bytes = header.bytes(data).get(104..).filter(|_| header.kind == Kind::Xqh)?;
    descriptor::from_bytes(bytes, header.own)
}

/// An MQXQH that carries `md`, followed by an MQMDE if `md` needs one.
pub fn build_xqh(own: Shape, destination: &Destination, md: &MQMD) -> Vec<u8> {
    let (wire, mut out) = begin(own, b"XQH ", 1);
    destination.push(wire, &mut out);
    let mut embedded = MQMD { Version: 1, ..*md };
    let extended = descriptor::needs_version_2(md);
    if extended {
        own.with_format(format::MDE).apply(&mut embedded);
    }
    out.extend(descriptor::to_bytes(&embedded, own));
    if extended {
        out.extend(build_mde(own, md));
    }
    out
}

/// An MQMDE with the version 2 fields of `md`, followed by what `md` describes.
pub fn build_mde(own: Shape, md: &MQMD) -> Vec<u8> {
    let (wire, mut out) = begin(own, b"MDE ", 2);
    wire.push_int(&mut out, 72);
    wire.push_shape(&mut out, Shape::of(md));
    wire.push_int(&mut out, 0);
    out.extend(md.GroupId);
    for value in [md.MsgSeqNumber, md.Offset, md.MsgFlags, md.OriginalLength] {
        wire.push_int(&mut out, value);
    }
    out
}

/// Moves a leading MQMDE into `md`, as a put does, and returns how many bytes it took up.
///
/// It stays message data if `md` has version 2 values of its own. `md.Version` is left alone.
pub fn absorb_mde(md: &mut MQMD, data: &[u8]) -> usize {
    let header = Chain::new(Shape::of(md), data).next();
    let Some(header) = header.filter(|header| header.kind == Kind::Mde) else { return 0 };
    if md.Version >= 2 && descriptor::needs_version_2(md) {
        return 0;
    }
    let int = |at| Wire::of(header.own).int(data, at).unwrap_or_default();
    header.following.apply(md);
    md.GroupId.copy_from_slice(&data[32..56]);
    (md.MsgSeqNumber, md.Offset) = (int(56), int(60));
    (md.MsgFlags, md.OriginalLength) = (int(64), int(68));
    header.range.end
}

fn begin(own: Shape, id: &[u8; 4], version: i32) -> (Wire, Vec<u8>) {
    let (wire, mut out) = (Wire::of(own), Vec::new());
    wire.push_chars(&mut out, id);
    wire.push_int(&mut out, version);
    (wire, out)
}

fn push_text<const N: usize>(wire: Wire, out: &mut Vec<u8>, text: &str) {
    wire.push_chars(out, &field::bytes(field::padded::<N>(text)));
}
