//! Random messages, with headers as real programs write them.

use fastrand::Rng;
use libmqm_sys::{self as mq, MQMD};
use mqseal_mqformat::rfh2::Rfh2;
use mqseal_mqformat::routing::{DeadLetter, Destination};
use mqseal_mqformat::{MqProperty, Shape, codepage, defaults, field, format, properties};
use mqseal_property::Value;
use mqseal_selector::testing::Generator;

pub const BODY_MARK: &str = "BODY-SECRET";
pub const PROPERTY_MARK: &str = "PROPERTY-SECRET";

#[derive(Clone, Debug)]
pub struct Message {
    pub md: MQMD,
    pub data: Vec<u8>,
    pub attached: Vec<MqProperty>,
    pub kinds: Vec<&'static str>,
}

pub fn pick<T: Copy>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())]
}

pub fn id(number: u8) -> [u8; 24] {
    [number; 24]
}

pub fn message(rng: &mut Rng, generator: &mut Generator) -> Message {
    let mut kinds = Vec::new();
    let name = pick(rng, &[format::STRING, format::STRING, format::NONE, *b"MQSTR\0xx"]);
    let ccsid = pick(rng, &[1208, 1208, 819, 500, 1200, 0]);
    let mut shape = Shape::new(name, pick(rng, &[546, 273]), ccsid);
    let text = match rng.u8(..12) {
        0 => String::new(),
        1 => format!("{BODY_MARK} {}", "é".repeat(rng.usize(..4000))),
        _ => format!("{BODY_MARK} é {}", rng.u32(..)),
    };
    let page = if ccsid == 0 { 1208 } else { ccsid };
    let mut data = codepage::encode(page, shape.is_big_endian(), &text).unwrap();
    kinds.extend(text.is_empty().then_some("an empty payload"));

    if ccsid != 1200 && rng.u8(..8) == 0 {
        let (name, id, length) =
            pick(rng, &[(format::CIH, "CIH ", 164), (format::IIH, "IIH ", 84)]);
        data = [fixed(shape, id, length, shape), data].concat();
        shape = shape.with_format(name);
        kinds.push("a bridge header");
    }
    let mut sent: Vec<_> = generator.properties().into_iter().map(MqProperty::from).collect();
    sent.push(MqProperty::new("secret", Value::Text(PROPERTY_MARK.into())));
    let attached = sent.split_off(pick(rng, &[0, sent.len(), sent.len(), sent.len() / 2]));
    kinds.extend((!attached.is_empty()).then_some("a message handle"));
    if !sent.is_empty() {
        let merged = properties::merge(shape, &data, &sent).unwrap();
        (shape, data) = (merged.shape, merged.join(&data));
    }
    for _ in 0..pick(rng, &[0, 0, 0, 1, 1, 2]) {
        let own = Shape::new(format::RFH2, pick(rng, &[546, 273]), pick(rng, &[1208, 819, 500]));
        let (own, header) = header(rng, own, shape, &mut kinds);
        (shape, data) = (own, [header, data].concat());
    }
    if rng.u8(..25) == 0 {
        // An RFH2 that claims more bytes than there are.
        let own = Shape::new(format::RFH2, 546, 1208);
        let mut header = Rfh2::new(own, shape).build();
        header[10] = 0x7f;
        (shape, data) = (own, [header, data].concat());
        kinds.push("a malformed RFH2");
    }
    if rng.u8(..20) == 0 {
        let own = Shape::new(format::DLH, 546, 819);
        let destination = Destination { queue: "ELSEWHERE".into(), queue_manager: String::new() };
        let normal = shape.with_format(field::normalised(shape.format));
        let letter = DeadLetter { destination, ..DeadLetter::default() }.build(own, normal);
        (shape, data) = (own, [letter, data].concat());
        kinds.push("a dead letter");
    }

    let mut md = MQMD {
        Version: pick(rng, &[1, 2, 2]),
        MsgId: id(rng.u8(1..6)),
        CorrelId: id(rng.u8(..3)),
        Priority: pick(rng, &[0, 0, 4, 9]),
        Persistence: rng.i32(0..2),
        ..defaults::MD
    };
    shape.apply(&mut md);
    if rng.u8(..6) == 0 {
        md.MsgFlags = pick(rng, &[mq::MQMF_MSG_IN_GROUP, mq::MQMF_LAST_MSG_IN_GROUP]);
        (md.GroupId, md.MsgSeqNumber) = (id(rng.u8(1..3)), rng.i32(1..3));
    }
    Message { md, data, attached, kinds }
}

fn header(rng: &mut Rng, own: Shape, following: Shape, kinds: &mut Vec<&str>) -> (Shape, Vec<u8>) {
    if rng.u8(..5) == 0 {
        kinds.push("an RFH");
        return (own.with_format(format::RFH), fixed(own, "RFH ", 32, following));
    }
    let inherits = following.ccsid == own.ccsid && rng.bool();
    let mut rfh2 =
        Rfh2::new(own, Shape { ccsid: if inherits { -2 } else { following.ccsid }, ..following });
    rfh2.name_value_ccsid = pick(rng, &[1208, 1208, 1200]);
    let folders = [
        "<mcd><Msd>jms_text</Msd><Type>order</Type></mcd>",
        "<jms><Dst>queue:///Q</Dst><Tms>1700000000000</Tms><Dlv>2</Dlv></jms>\0",
        "<usr><count dt=\"i4\">7</count><nothing xsi:nil='true'/><tag dt='bin.hex'>0a0B</tag></usr>",
        "<psc><Command>RegSub</Command></psc>",
        "<own content='properties'><level>2</level></own>",
    ];
    folders.iter().filter(|_| rng.bool()).for_each(|folder| rfh2.push(folder));
    rfh2.push("<mq_usr><note>a &amp; b</note></mq_usr>");
    kinds.extend((rfh2.name_value_ccsid == 1200).then_some("UTF-16 folders"));
    kinds.extend((own.ccsid == 500).then_some("an EBCDIC header"));
    kinds.extend((following.format == format::RFH2).then_some("chained headers"));
    (own, rfh2.build())
}

/// A version 1 header with nothing in it but its length and what follows.
fn fixed(own: Shape, id: &str, length: usize, following: Shape) -> Vec<u8> {
    let int =
        |value: i32| if own.is_big_endian() { value.to_be_bytes() } else { value.to_le_bytes() };
    let chars = |text: &str| codepage::encode(own.inheriting(819).ccsid, false, text).unwrap();
    let name = String::from_utf8(field::normalised(following.format).into()).unwrap();
    let numbers = [1, length as i32, following.encoding, following.ccsid].map(int).concat();
    let mut bytes = [chars(id), numbers, chars(&name)].concat();
    bytes.resize(length, 0);
    bytes
}
