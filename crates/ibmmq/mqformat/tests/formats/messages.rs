//! An example of each structure, in the order of its C declaration.

use crate::pair::{Pair, ints, text};

/// Each header's format name, and the header given the format that follows it.
pub type Header = (&'static str, fn(&str) -> Pair);

pub const HEADERS: [Header; 12] = [
    ("MQXMIT", xqh),
    ("MQDEAD", dlh),
    ("MQHMDE", mde),
    ("MQHRF", rfh),
    ("MQHRF2", rfh2),
    ("MQCICS", cih_1),
    ("MQCICS", cih_2),
    ("MQIMS", iih),
    ("MQHDIST", dh),
    ("MQHREF", rmh),
    ("MQHWIH", wih),
    ("MQHEPCF", eph),
];

pub fn bodies() -> [(&'static str, Pair); 8] {
    [
        ("MQSTR", hello()),
        ("MQCMD1", text("CSQN205I COUNT 2", 16)),
        ("MQCMD2", text("DISPLAY QMGR", 12)),
        ("MQPCF", pcf()),
        ("MQADMIN", pcf()),
        ("MQEVENT", pcf()),
        ("MQTRIG", tm()),
        ("MQIMSVS", ims_strings()),
    ]
}

pub fn hello() -> Pair {
    Pair::default().each(b"Hello", b"\xc8\x85\x93\x93\x96")
}

fn start(id: &str, version: i32, length: i32, next: &str) -> Pair {
    text(id, 4).ints(&[version, length]).describing(next)
}

fn xqh(next: &str) -> Pair {
    let route = text("XQH", 4).ints(&[1]).text("ORDERS", 48).text("QM2", 48);
    let md = text("MD", 4).ints(&[1, 256, 8, 600, 65536]).describing(next).ints(&[4, 1]);
    let md = md.id(24).id(24).ints(&[3]).text("REPLIES", 48).text("QM1", 48).text("ALICE", 12);
    let md = md.id(32).text("IDENTITY", 32).ints(&[6]).text("PAYROLL", 28);
    route.then(md.text("20240229", 8).text("23595999", 8).text("ORIG", 4)).of_length(428)
}

pub fn dlh(next: &str) -> Pair {
    let dlh = text("DLH", 4).ints(&[1, 2053]).text("ORDERS", 48).text("QM2", 48).describing(next);
    dlh.ints(&[6]).text("PAYROLL", 28).text("20240229", 8).text("23595999", 8).of_length(172)
}

fn mde(next: &str) -> Pair {
    start("MDE", 2, 72, next).ints(&[0]).id(24).ints(&[2, 300, 8, 900]).of_length(72)
}

fn rfh(next: &str) -> Pair {
    start("RFH", 1, 44, next).ints(&[0]).text("TOPIC A/B", 12)
}

fn rfh2(next: &str) -> Pair {
    start("RFH", 2, 64, next).ints(&[0, 1208, 24]).bytes(b"<usr><ab>1</ab></usr>   ")
}

/// The two fields after a bridge header's StrucLength are reserved.
fn bridge(id: &str, version: i32, length: i32, next: &str) -> Pair {
    text(id, 4).ints(&[version, length, 0, 0]).text(next, 8)
}

fn cih(version: i32, length: i32, next: &str) -> Pair {
    let cih =
        bridge("CIH", version, length, next).ints(&[1, 2, 3, 4, 273, -2, 7, 8, 9, 10, 11, 12]);
    let cih = cih.id(8).text("FUNCABND", 8).text("PASSWORD", 8).text("", 8).text("MQSTR", 8);
    cih.text("SYS1RTRNTRANLIKEATTNSTRTCNCLNEXT", 32).text("", 8).text("", 8).of_length(164)
}

fn cih_1(next: &str) -> Pair {
    cih(1, 164, next)
}

fn cih_2(next: &str) -> Pair {
    cih(2, 180, next).ints(&[13, 14, 15, 16])
}

pub fn iih(next: &str) -> Pair {
    let iih = bridge("IIH", 1, 84, next).ints(&[8]).text("LTERM", 8).text("MAP", 8);
    iih.text("MQIMSVS", 8).text("PASSWORD", 8).id(16).text("C0F ", 4).of_length(84)
}

fn destinations() -> Pair {
    text("Q1", 48).text("QM1", 48).text("Q2", 48).text("QM2", 48)
}

pub fn dh(next: &str) -> Pair {
    let put = |feedback| Pair::default().id(24).id(24).id(24).ints(&[feedback]).id(32);
    let dh = start("DH", 1, 456, next).ints(&[1, 31, 2, 48, 240]).then(destinations());
    dh.then(put(258)).then(put(259)).of_length(456)
}

/// The put records hold only CorrelId and Feedback, and come first.
pub fn dh_with_short_records() -> Pair {
    let dh = start("DH", 1, 296, "MQSTR").ints(&[0, 10, 2, 104, 48]);
    dh.id(24).ints(&[258]).id(24).ints(&[259]).then(destinations()).of_length(296)
}

pub fn dh_without_put_records() -> Pair {
    start("DH", 1, 240, "MQSTR").ints(&[0, 0, 2, 48, 0]).then(destinations())
}

/// `strings` are the four pairs of length and offset.
pub fn rmh_fixed(length: i32, strings: [i32; 8], next: &str) -> Pair {
    let rmh = start("RMH", 1, length, next).ints(&[1]).text("FLATFILE", 8).id(24);
    rmh.ints(&strings).ints(&[5, 700, 2]).of_length(108)
}

pub fn rmh(next: &str) -> Pair {
    let rmh = rmh_fixed(128, [3, 124, 5, 108, 0, 0, 6, 116], next);
    rmh.text("/A/IN", 8).text("/B/OUT", 8).text("ENV", 4)
}

pub fn wih(next: &str) -> Pair {
    let wih = start("WIH", 1, 120, next).ints(&[0]).text("SERVICE", 32).text("STEP", 8);
    wih.id(16).text("", 32).of_length(120)
}

/// With one MQCFST, whose fixed part is given, and not its string.
pub fn eph_fixed(length: i32, string: [i32; 5], next: &str) -> Pair {
    start("EPH", 1, length, next).ints(&[0]).ints(&[8, 36, 3, 75, 1, 1, 0, 0, 1]).ints(&string)
}

pub fn eph(next: &str) -> Pair {
    eph_fixed(104, [4, 24, 2016, 0, 4], next).text("Q.IN", 4).text("", 12).of_length(104)
}

pub fn tm() -> Pair {
    let tm = text("TM", 4).ints(&[1]).text("ORDERS", 48).text("PROCESS", 48).text("DATA", 64);
    tm.ints(&[6]).text("/BIN/RUN", 256).text("ENV\0", 4).bytes(&[0; 124]).text("USER", 128)
}

pub fn ims_strings() -> Pair {
    let first = Pair::default().each(b"\x0a\0", b"\0\x0a").bytes(b"AB").text("TRAN", 6);
    let empty = first.each(b"\x04\0", b"\0\x04").bytes(b"\0\x01");
    empty.each(b"\x30\x01", b"\x01\x30").bytes(b"\0\0").text("LONG", 300)
}

pub fn pcf() -> Pair {
    let long =
        || Pair::default().each(b"\x08\x07\x06\x05\x04\x03\x02\x01", &[1, 2, 3, 4, 5, 6, 7, 8]);
    let own_ccsid = Pair::default().each(b"\x33\x03\0\0", b"\0\0\x01\xf4");
    [
        ints(&[1, 36, 3, 13, 1, 1, 0, 0, 11]),
        // MQCFIN, MQCFIL, MQCFIF, then an MQCFGR of one MQCFIN.
        ints(&[3, 16, 20, 1]),
        ints(&[5, 24, 1002, 2, 3, 2016]),
        ints(&[13, 20, 3, 4, 100]),
        ints(&[20, 16, 8011, 1, 3, 16, 3, 9]),
        // MQCFIN64 and MQCFIL64.
        ints(&[23, 24, 748, 0]).then(long()),
        ints(&[25, 32, 748, 2]).then(long()).then(long()),
        // MQCFBS and MQCFBF.
        ints(&[9, 24, 7006, 8]).id(8),
        ints(&[15, 24, 7006, 2, 4]).id(4),
        // MQCFST, MQCFSL and MQCFSF.
        ints(&[4, 28, 2016, 0, 5]).text("Q.OUT", 5).bytes(&[0; 3]),
        ints(&[6, 32, 3011]).then(own_ccsid).ints(&[2, 4]).text("Q1", 4).text("Q2", 4),
        ints(&[14, 28, 2013, 18, 0, 4]).text("DESC", 4),
    ]
    .into_iter()
    .fold(Pair::default(), Pair::then)
}
