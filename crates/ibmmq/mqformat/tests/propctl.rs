//! Where a get delivers properties: IBM's table of PROPCTL against the MQGMO options.

use mqseal_mqformat::Shape;
use mqseal_mqformat::properties::{MqProperty, Request, deliver};
use mqseal_property::Value;

const AS_Q_DEF: i32 = 0;
const FORCE_MQRFH2: i32 = 0x0200_0000;
const NO_PROPERTIES: i32 = 0x0400_0000;
const IN_HANDLE: i32 = 0x0800_0000;
const COMPATIBILITY: i32 = 0x1000_0000;

const COMPAT: i32 = 0;
const NONE: i32 = 1;
const ALL: i32 = 2;
const FORCE: i32 = 3;
const V6COMPAT: i32 = 4;

const USR: &str = "<usr><colour>red</colour></usr> ";
const MQPS: &str = "<mqps><Top>news</Top></mqps>";
const PSC: &str = "<psc><Command>Publish</Command></psc>   ";

/// What an MQMD says, and the data.
type Message = (Shape, Vec<u8>);

/// A message, and the content of the handle.
type Got = (Message, Vec<MqProperty>);

fn bare() -> Message {
    (Shape::new(*b"MQSTR   ", 546, 819), b"body".to_vec())
}

fn with(folders: &[&str]) -> Message {
    let mut data =
        b"RFH \x02\0\0\0....\x22\x02\0\0\x33\x03\0\0MQSTR   \0\0\0\0\xb8\x04\0\0".to_vec();
    for folder in folders {
        assert_eq!(folder.len() % 4, 0, "{folder}");
        data.extend((folder.len() as i32).to_le_bytes());
        data.extend(folder.bytes());
    }
    let length = data.len() as i32;
    data[8..12].copy_from_slice(&length.to_le_bytes());
    data.extend(b"body");
    (Shape::new(*b"MQHRF2  ", 546, 819), data)
}

fn text(name: &str, value: &str) -> Vec<MqProperty> {
    vec![MqProperty::new(name, Value::Text(value.into()))]
}

fn get(request: Request, (shape, data): &Message, by_handle: &[MqProperty]) -> Got {
    assert_eq!(request.check(), Ok(()));
    let delivery = deliver(request, *shape, data, by_handle).unwrap();
    ((delivery.message.shape, delivery.message.join(data)), delivery.properties)
}

fn ask(options: i32, has_handle: bool, propctl: i32) -> Request {
    Request { options, has_handle, propctl }
}

#[derive(Clone, Copy, Debug)]
enum Cell {
    Dropped,
    Rfh2,
    Rfh2IfJms,
    Handle,
}

/// The columns are NONE, COMPAT, ALL and FORCE.
#[rustfmt::skip]
const TABLE: [(i32, bool, [Cell; 4]); 7] = {
    use Cell::*;
    [
        (AS_Q_DEF,      false, [Dropped, Rfh2IfJms, Rfh2,    Rfh2]),
        (AS_Q_DEF,      true,  [Handle,  Handle,    Handle,  Rfh2]),
        (IN_HANDLE,     true,  [Handle,  Handle,    Handle,  Handle]),
        (NO_PROPERTIES, false, [Dropped, Dropped,   Dropped, Dropped]),
        (NO_PROPERTIES, true,  [Dropped, Dropped,   Dropped, Dropped]),
        (FORCE_MQRFH2,  false, [Rfh2,    Rfh2,      Rfh2,    Rfh2]),
        (FORCE_MQRFH2,  true,  [Rfh2,    Rfh2,      Rfh2,    Rfh2]),
    ]
};

/// One property, put in an RFH2 and then by handle, in a JMS folder and then in another.
fn check_cell(request: Request, cell: Cell) {
    for (folder, property, is_jms) in
        [(USR, text("colour", "red"), true), (MQPS, text("mqps.Top", "news"), false)]
    {
        let expected = match cell {
            Cell::Rfh2 => (with(&[folder]), vec![]),
            Cell::Rfh2IfJms if is_jms => (with(&[folder]), vec![]),
            Cell::Dropped | Cell::Rfh2IfJms => (bare(), vec![]),
            Cell::Handle => (bare(), property.clone()),
        };
        assert_eq!(get(request, &with(&[folder]), &[]), expected, "{request:?}, put in {folder}");
        assert_eq!(get(request, &bare(), &property), expected, "{request:?}, put as {property:?}");
    }
    assert_eq!(get(request, &bare(), &[]), (bare(), vec![]), "{request:?}, no properties");
}

#[test]
fn every_cell_of_the_table() {
    for (options, has_handle, row) in TABLE {
        for (propctl, cell) in [NONE, COMPAT, ALL, FORCE].into_iter().zip(row) {
            check_cell(ask(options, has_handle, propctl), cell);
            // WAIT, SYNCPOINT and CONVERT have no say.
            check_cell(ask(options | 0x4003, has_handle, propctl), cell);
        }
    }
}

#[test]
fn v6compat_delivers_the_rfh2_as_sent() {
    let sent = with(&["<usr> <a dt=\"i4\" x='y'>01</a> </usr>        ", PSC, MQPS]);
    let set = text("colour", "red");
    assert_eq!(get(ask(AS_Q_DEF, false, V6COMPAT), &sent, &[]), (sent.clone(), vec![]));
    assert_eq!(get(ask(AS_Q_DEF, false, V6COMPAT), &sent, &set), (sent.clone(), vec![]));
    assert_eq!(get(ask(AS_Q_DEF, true, V6COMPAT), &sent, &set), (sent, set));
}

#[test]
fn force_mqrfh2_overrides_v6compat() {
    check_cell(ask(FORCE_MQRFH2, false, V6COMPAT), Cell::Rfh2);
    check_cell(ask(FORCE_MQRFH2, true, V6COMPAT), Cell::Rfh2);
}

#[test]
fn in_handle_needs_a_handle() {
    let (shape, data) = with(&[USR]);
    for propctl in [NONE, COMPAT, ALL, FORCE, V6COMPAT] {
        let request = ask(IN_HANDLE, false, propctl);
        assert_eq!(request.check(), Err(2460));
        assert_eq!(deliver(request, shape, &data, &[]), Err(2460));
    }
}

/// IBM does not document this: it is the project's reading of the option.
#[test]
fn the_compatibility_option_acts_as_compat_on_any_queue() {
    for propctl in [NONE, COMPAT, ALL, FORCE, V6COMPAT] {
        check_cell(ask(COMPATIBILITY, false, propctl), Cell::Rfh2IfJms);
    }
}

fn folder(name: &str) -> String {
    let text = format!("<{name}><a>1</a></{name}>");
    format!("{text:0$}", text.len().next_multiple_of(4))
}

#[test]
fn one_jms_folder_brings_all_the_properties_under_compat() {
    for name in ["mcd", "jms", "usr", "mqext"] {
        let sent = with(&[MQPS, &folder(name)]);
        assert_eq!(get(ask(AS_Q_DEF, false, COMPAT), &sent, &[]), (sent, vec![]), "{name}");
    }
}

#[test]
fn only_property_folders_leave_the_rfh2() {
    let names = "jms mcd usr mq_usr sib sib_context sib_usr ibm mq mqema mqext mqps mq_svc mqtt";
    let marked = "<own content='properties'><a>1</a></own>".to_owned();
    for properties in names.split(' ').map(folder).chain([marked]) {
        let sent = with(&[PSC, &properties, &folder("pscr"), &folder("other")]);
        let left = with(&[PSC, &folder("pscr"), &folder("other")]);
        let dropped = get(ask(NO_PROPERTIES, false, ALL), &sent, &[]);
        assert_eq!(dropped, (left.clone(), vec![]), "{properties}");
        let (message, handle) = get(ask(IN_HANDLE, true, ALL), &sent, &[]);
        assert_eq!((message, handle.len()), (left, 1), "{properties}");
    }
}

#[test]
fn a_value_put_by_handle_wins_and_else_the_first() {
    let (sent, blue) = (with(&[USR]), text("colour", "blue"));
    assert_eq!(get(ask(IN_HANDLE, true, ALL), &sent, &blue), (bare(), blue.clone()));
    let merged = with(&["<usr><colour>blue</colour></usr>"]);
    assert_eq!(get(ask(AS_Q_DEF, false, ALL), &sent, &blue), (merged, vec![]));
    let twice = with(&[USR, "<usr><colour>blue</colour></usr>"]);
    assert_eq!(get(ask(IN_HANDLE, true, ALL), &twice, &[]), (bare(), text("colour", "red")));
}

#[test]
fn a_removed_rfh2_hands_its_description_to_the_mqmd() {
    let data = b"\xd9\xc6\xc8\x40\0\0\0\x02\0\0\0\x48\0\0\x02\x22\0\0\x03\x33\
        \xd4\xd8\xe2\xe3\xd9\x40\x40\x40\0\0\0\0\0\0\x04\xb8\
        \0\0\0\x20<usr><colour>red</colour></usr> body";
    let sent = (Shape::new(*b"MQHRF2  ", 785, 500), data.to_vec());
    assert_eq!(get(ask(AS_Q_DEF, true, COMPAT), &sent, &[]), (bare(), text("colour", "red")));
}
