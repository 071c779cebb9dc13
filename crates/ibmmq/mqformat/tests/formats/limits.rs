//! Messages that convert in part or not at all.

use crate::messages::{self as m, HEADERS, hello};
use crate::pair::Pair;
use crate::{HOST, PC, UTF8, get, get_into, hex};

/// A big-endian header that leaves what follows it as little-endian ASCII.
fn before_pc_data(header: Pair, at: usize, data: &[u8]) -> Vec<u8> {
    let mut bytes = [&header.host, data].concat();
    bytes[at..at + 8].copy_from_slice(&hex("00000222 00000333"));
    bytes
}

#[test]
fn data_without_a_format_warns_only_at_the_start() {
    assert_eq!(get("", PC, b"raw", HOST), (PC, b"raw".to_vec(), 2110));
    assert_eq!(get("", PC, b"raw", PC), (PC, b"raw".to_vec(), 0));
    for (format, header) in &HEADERS[8..] {
        let got = get(format, PC, &header("").bytes(b"raw").pc, HOST);
        assert_eq!(got, (HOST, before_pc_data(header(""), 12, b"raw"), 0), "{format}");
    }
}

#[test]
fn data_of_an_unknown_format_keeps_its_description() {
    for (format, header) in &HEADERS[8..] {
        let got = get(format, PC, &header("PAYROLL").bytes(b"raw").pc, HOST);
        assert_eq!(got, (HOST, before_pc_data(header("PAYROLL"), 12, b"raw"), 2110), "{format}");
    }
}

#[test]
fn a_bridge_header_stays_with_data_that_does_not_convert() {
    let request = m::iih("PAYROLL").bytes(b"raw").pc;
    assert_eq!(get("MQIMS", PC, &request, HOST), (PC, request.clone(), 2110));
    let got = get("MQHWIH", PC, &m::wih("MQIMS").bytes(&request).pc, HOST);
    assert_eq!(got, (HOST, before_pc_data(m::wih("MQIMS"), 12, &request), 2110));
}

#[test]
fn a_malformed_structure_is_left_alone() {
    let cases = [
        ("MQHWIH", m::wih(""), 0, 0),
        ("MQHWIH", m::wih(""), 4, 2),
        ("MQHWIH", m::wih(""), 8, 116),
        ("MQHDIST", m::dh(""), 8, 460),
        ("MQHDIST", m::dh(""), 32, 32),
        ("MQHDIST", m::dh(""), 36, i32::MAX),
        ("MQHDIST", m::dh(""), 36, -1),
        ("MQHDIST", m::dh(""), 40, 44),
        ("MQHDIST", m::dh(""), 44, 236),
        ("MQHREF", m::rmh(""), 64, 5),
        ("MQHREF", m::rmh(""), 68, 104),
        ("MQHREF", m::rmh(""), 72, -1),
        ("MQHEPCF", m::eph(""), 36, 0),
        ("MQHEPCF", m::eph(""), 68, 99),
        ("MQHEPCF", m::eph(""), 72, 400),
        ("MQTRIG", m::tm(), 0, 0),
        ("MQTRIG", m::tm(), 4, 2),
        ("MQTRIG", m::tm().text("", 4), 4, 1),
        ("MQIMSVS", m::ims_strings(), 0, 3),
        ("MQIMSVS", m::ims_strings(), 14, 305),
        ("MQIMSVS", m::ims_strings(), 14, 303),
    ];
    for (format, Pair { mut pc, .. }, at, value) in cases {
        pc[at..at + 4].copy_from_slice(&value.to_le_bytes());
        assert_eq!(get(format, PC, &pc, HOST), (PC, pc, 2110), "{format}: {value} at {at}");
    }
}

#[test]
fn an_unusable_encoding_or_character_set_is_named() {
    let tm = m::tm().pc;
    for (from, to, reason) in [
        ((546, 9999), HOST, 2111),
        ((0, 819), HOST, 2112),
        (PC, (785, 9999), 2115),
        (PC, (785, 1200), 2115),
        (PC, (0, 500), 2116),
    ] {
        assert_eq!(get("MQTRIG", from, &tm, to), (from, tm.clone(), reason));
    }
}

#[test]
fn text_that_outgrows_its_field_gives_2190() {
    let mut tm = m::tm().host;
    tm[104..168].fill(0xc1);
    assert_eq!(get("MQTRIG", HOST, &tm, UTF8).2, 0);
    tm[104] = 0x51;
    assert_eq!(get("MQTRIG", HOST, &tm, UTF8), (HOST, tm, 2190));

    let string =
        |ll: u16| [&ll.to_be_bytes()[..], &[0, 0, 0x51], &vec![0x40; ll as usize - 5]].concat();
    assert_eq!(get("MQIMSVS", HOST, &string(32766), UTF8).1[..6], hex("ff7f 0000 c3a9"));
    assert_eq!(get("MQIMSVS", HOST, &string(32767), UTF8), (HOST, string(32767), 2190));
}

#[test]
fn a_message_that_outgrows_the_buffer_gives_2120() {
    let rmh = m::rmh_fixed(112, [0, 0, 4, 108, 0, 0, 0, 0], "").host;
    for (format, host, growth) in [
        ("MQSTR", hex("c151"), 1),
        ("MQIMSVS", hex("0006 0000 c151"), 1),
        ("MQHREF", [rmh, hex("c3c1c651 010203")].concat(), 4),
    ] {
        let room = host.len() + growth;
        assert_eq!(get_into(room, format, HOST, &host, UTF8).2, 0, "{format}");
        assert_eq!(get_into(room - 1, format, HOST, &host, UTF8), (HOST, host, 2120), "{format}");
    }
}

#[test]
fn truncated_data_converts_up_to_its_last_whole_element() {
    for (format, message, room, kept) in [
        ("MQSTR", hello(), 3, 3),
        ("MQHWIH", m::wih("MQSTR").then(hello()), 122, 122),
        ("MQPCF", m::pcf(), 60, 52),
        ("MQTRIG", m::tm(), 12, 12),
        ("MQTRIG", m::tm(), 170, 168),
        ("MQTRIG", m::tm(), 175, 175),
        ("MQIMSVS", m::ims_strings(), 7, 7),
        ("MQIMSVS", m::ims_strings(), 11, 10),
    ] {
        let expected = (HOST, message.host[..kept].to_vec(), 2079);
        assert_eq!(get_into(room, format, PC, &message.pc, HOST), expected, "{format} in {room}");
    }
    assert_eq!(get_into(2, "MQSTR", UTF8, "Aé".as_bytes(), HOST), (HOST, hex("c1"), 2079));
}

#[test]
fn a_truncated_header_keeps_its_description() {
    let message = m::dlh("MQHWIH").then(m::wih("MQSTR")).pc;
    let expected = before_pc_data(m::dlh("MQHWIH"), 108, &message[172..200]);
    assert_eq!(get_into(200, "MQDEAD", PC, &message, HOST), (HOST, expected, 2079));
}
