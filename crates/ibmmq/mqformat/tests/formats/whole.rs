//! Messages that convert completely.

use mqseal_mqformat::convert::{self, Request, knows};
use mqseal_mqformat::{Chain, codepage};

use crate::messages::{self as m, HEADERS, bodies, hello};
use crate::pair::{Pair, ints, text};
use crate::{HOST, PC, Side, UTF8, get, hex, shape};

#[track_caller]
fn both_ways(format: &str, (one, first): (Side, &[u8]), (other, second): (Side, &[u8])) {
    assert_eq!(get(format, one, first, other), (other, second.to_vec(), 0), "{format} there");
    assert_eq!(get(format, other, second, one), (one, first.to_vec(), 0), "{format} back");
}

#[track_caller]
fn converts(format: &str, pair: &Pair) {
    both_ways(format, (PC, &pair.pc), (HOST, &pair.host));
}

#[test]
fn the_built_in_formats_are_known_and_no_others() {
    let built_in = "MQADMIN MQCICS MQCMD1 MQCMD2 MQDEAD MQHDIST MQHEPCF MQEVENT MQIMS MQIMSVS \
                    MQHMDE MQPCF MQHREF MQHRF MQHRF2 MQSTR MQTRIG MQHWIH MQXMIT";
    for name in built_in.split(' ') {
        assert!(knows(shape(name, PC).format), "{name}");
    }
    assert!(knows(*b"MQTRIG\0x"));
    for name in ["", "MQCHCOM", "MQAMQP", "MQHSAP", "PAYROLL", "mqstr"] {
        assert!(!knows(shape(name, PC).format), "{name}");
    }
}

#[test]
fn each_body_converts() {
    for (format, body) in bodies() {
        converts(format, &body);
    }
}

#[test]
fn each_header_converts_with_each_body() {
    for (format, header) in HEADERS {
        for (next, body) in bodies() {
            converts(format, &header(next).then(body));
        }
    }
}

#[test]
fn any_header_may_follow_any_other() {
    for (format, first) in HEADERS {
        for (next, second) in HEADERS {
            converts(format, &first(next).then(second("MQSTR")).then(hello()));
        }
    }
}

#[test]
fn a_bridge_request_converts_byte_for_byte() {
    let pc = hex("49494820 01000000 54000000 00000000 00000000 4d51494d53565320 08000000
        4c31202020202020 4d31202020202020 4d51535452202020 5057202020202020
        000102030405060708090a0b0c0d0e0f 20304320 0800 0102 5452414e");
    let host = hex("c9c9c840 00000001 00000054 00000000 00000000 d4d8c9d4e2e5e240 00000008
        d3f1404040404040 d4f1404040404040 d4d8e2e3d9404040 d7e6404040404040
        000102030405060708090a0b0c0d0e0f 40f0c340 0008 0102 e3d9c1d5");
    both_ways("MQIMS", (PC, &pc), (HOST, &host));
}

#[test]
fn utf16_folders_change_byte_order_only() {
    let pc = hex("52464820 02000000 30000000 22020000 33030000 4d51535452202020 00000000
        b0040000 08000000 3c0061002f003e00 e9");
    let host = hex("d9c6c840 00000002 00000030 00000311 000001f4 d4d8e2e3d9404040 00000000
        000004b0 00000008 003c0061002f003e 51");
    both_ways("MQHRF2", (PC, &pc), (HOST, &host));
}

#[test]
fn a_distribution_header_has_only_the_record_fields_it_names() {
    converts("MQHDIST", &m::dh_with_short_records());
    converts("MQHDIST", &m::dh_without_put_records());
}

#[test]
fn a_header_that_needs_nothing_still_leads_to_its_data() {
    for (format, header) in [("MQHWIH", m::wih("MQSTR")), ("MQHREF", m::rmh("MQSTR"))] {
        let mut mixed = [header.pc.clone(), hello().host].concat();
        mixed[12..20].copy_from_slice(&hex("11030000 f4010000"));
        assert_eq!(get(format, PC, &mixed, PC), (PC, header.then(hello()).pc, 0));
    }
}

#[test]
fn data_may_inherit_its_character_set() {
    let message = m::wih("MQSTR").then(hello());
    let mut host = message.host;
    host[16..20].copy_from_slice(&hex("fffffffe"));
    assert_eq!(get("MQHWIH", HOST, &host, PC), (PC, message.pc, 0));
}

#[test]
fn ims_strings_change_length() {
    let host = hex("0007 0102 c15140 0005 0000 c2");
    both_ways("MQIMSVS", (HOST, &host), (UTF8, &hex("0800 0102 41c3a920 0500 0000 42")));
    both_ways(
        "MQIMSVS",
        (HOST, &host),
        ((273, 1200), &hex("000a 0102 004100e90020 0006 0000 0042")),
    );
}

/// The little-endian side of a header, saying that UTF-8 follows it.
fn utf8(header: Pair, tail: &[u8]) -> Vec<u8> {
    let mut bytes = [&header.pc, tail].concat();
    bytes[16..20].copy_from_slice(&hex("b8040000"));
    bytes
}

#[test]
fn reference_strings_change_length_and_move() {
    let narrow = m::rmh_fixed(116, [0, 0, 4, 108, 0, 0, 4, 112], "MQSTR");
    let host = [narrow.host, hex("c3c1c651 61d6e4e3 c1")].concat();
    let wide = m::rmh_fixed(120, [0, 0, 5, 108, 0, 0, 4, 113], "MQSTR");
    both_ways("MQHREF", (HOST, &host), (UTF8, &utf8(wide, "CAFé/OUT   A".as_bytes())));
}

#[test]
fn embedded_parameters_change_length() {
    let host = [m::eph_fixed(92, [4, 24, 2016, 0, 4], "MQSTR").host, hex("c3c1c651 c1")].concat();
    let wide = utf8(m::eph_fixed(96, [4, 28, 2016, 0, 5], "MQSTR"), "CAFé\0\0\0A".as_bytes());
    both_ways("MQHEPCF", (HOST, &host), (UTF8, &wide));
}

#[test]
fn a_name_value_string_grows() {
    let rfh = |length| text("RFH", 4).ints(&[1, length]).describing("MQSTR").ints(&[0]);
    let host = [rfh(36).host, hex("c140c251 c1")].concat();
    assert_eq!(get("MQHRF", HOST, &host, UTF8), (UTF8, utf8(rfh(40), "A Bé   A".as_bytes()), 0));
}

#[test]
fn the_strings_of_a_list_share_the_widest_length() {
    let list = |length, width| ints(&[1, 36, 1, 13, 1, 1, 0, 0, 1, 6, length, 3011, 0, 2, width]);
    let host = [list(28, 2).host, hex("c1c2 c351")].concat();
    let wide = [&list(32, 3).pc, "AB Cé\0\0".as_bytes()].concat();
    assert_eq!(get("MQPCF", HOST, &host, UTF8), (UTF8, wide, 0));
}

#[test]
fn pcf_strings_may_each_state_their_character_set() {
    let string =
        |ccsid| ints(&[1, 36, 1, 13, 1, 1, 0, 0, 1, 4, 24, 2016, ccsid, 4]).text("Q.IN", 4);
    assert_eq!(get("MQPCF", (785, -1), &string(500).host, PC), (PC, string(819).pc, 0));
}

#[test]
fn trigger_text_takes_room_from_its_padding() {
    let Pair { mut pc, mut host } = m::tm().of_length(684);
    host[556..560].copy_from_slice(&hex("c3c1c651"));
    pc[556..561].copy_from_slice("CAFé".as_bytes());
    both_ways("MQTRIG", (HOST, &host), (UTF8, &pc));
}

#[test]
fn an_exit_converts_what_follows_a_header() {
    let message = m::wih("PAYROLL").each(b"mine", b"converted");
    let request = Request { encoding: 785, ccsid: 500, buffer_length: 999, data_length: 124 };
    let got = convert::convert_with(
        shape("MQHWIH", PC),
        &message.pc,
        request,
        &mut codepage::convert_chars,
        &mut |from, to, data| {
            assert_eq!((from, to), (shape("PAYROLL", PC), shape("PAYROLL", HOST)));
            assert_eq!(data, b"mine");
            Ok(b"converted".to_vec())
        },
    );
    assert_eq!((got.data.into_owned(), got.reason), (message.host, 0));
}

#[test]
fn four_headers_are_payload_to_a_chain() {
    for (format, header) in &HEADERS[8..] {
        assert_eq!(Chain::new(shape(format, PC), &header("MQSTR").pc).payload().offset, 0);
    }
}

#[test]
fn a_very_long_run_of_headers_converts() {
    let Pair { pc, host } = m::wih("MQHDIST").then(m::dh("MQDEAD")).then(m::dlh("MQHWIH"));
    let run = Pair { pc: pc.repeat(10_000), host: host.repeat(10_000) };
    let message = run.then(m::wih("MQSTR")).then(hello());
    assert!(get("MQHWIH", PC, &message.pc, HOST) == (HOST, message.host, 0));
}
