//! Inquire Queue Names, laid out as IBM documents MQCFH, MQCFST, MQCFIN and MQCFSL.

use mqseal_mqformat::pcf::{self, Message, Parameter};

fn ints(all: &[i32], bytes: fn(i32) -> [u8; 4]) -> Vec<u8> {
    all.iter().copied().flat_map(bytes).collect()
}

#[test]
fn a_command_has_ibms_layout() {
    let parameters = vec![(2016, Parameter::Text("*".into())), (20, Parameter::Number(1))];
    let (kind, command) = (pcf::COMMAND, pcf::INQUIRE_Q_NAMES);
    let built = Message { kind, command, is_last: true, reason: 0, parameters }.build();
    let start = ints(&[1, 36, 1, 18, 1, 1, 0, 0, 2, 4, 24, 2016, 0, 1], i32::to_ne_bytes);
    assert_eq!(built, [start, b"*   ".into(), ints(&[3, 16, 20, 1], i32::to_ne_bytes)].concat());
}

#[test]
fn a_response_is_read_past_its_other_parameters_and_never_when_cut() {
    let start = ints(&[2, 36, 1, 18, 1, 1, 0, 0, 2, 6, 120, 3011, 819, 2, 48], i32::to_be_bytes);
    let types = ints(&[5, 24, 1261, 2, 1, 1], i32::to_be_bytes);
    let data = [start, format!("{:48}{:48}", "PAY.IN", "B").into(), types].concat();
    let shape = crate::shape("MQADMIN", (273, 819));
    let names = Parameter::Names(vec!["PAY.IN".into(), "B".into()]);
    assert_eq!(Message::read(shape, &data).unwrap().parameter(pcf::Q_NAMES), Some(&names));
    assert!((0..data.len()).all(|end| Message::read(shape, &data[..end]).is_none()));
}
