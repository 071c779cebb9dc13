//! Mutated and cut messages.

use fastrand::Rng;
use mqseal_mqformat::Chain;
use mqseal_mqformat::properties::{self, MqProperty};
use mqseal_property::Value;

use crate::messages::{HEADERS, bodies};
use crate::{HOST, PC, UTF8, get_into, shape};

const EDGES: [i32; 12] = [0, 1, -1, -2, 4, 16, 36, 48, 108, 1200, i32::MAX, i32::MIN];

fn damage(rng: &mut Rng, data: &mut Vec<u8>) {
    for _ in 0..rng.usize(..4) {
        let at = rng.usize(..data.len() / 4) * 4;
        let edge = EDGES[rng.usize(..EDGES.len())];
        match rng.u8(..3) {
            0 => data[at + rng.usize(..4)] = rng.u8(..),
            1 => data[at..at + 4].copy_from_slice(&edge.to_le_bytes()),
            _ => data[at..at + 4].copy_from_slice(&edge.to_be_bytes()),
        }
    }
    if rng.u8(..4) == 0 {
        data.truncate(rng.usize(..data.len()));
    }
}

#[test]
fn damaged_messages_fit_the_buffer_and_never_panic() {
    let (mut rng, bodies) = (Rng::with_seed(7), bodies());
    let by_handle = [MqProperty::new("ab", Value::I32(2))];
    let (mut converted, mut refused) = (0, 0);
    for _ in 0..20_000 {
        let (mut format, mut message) = bodies[rng.usize(..bodies.len())].clone();
        for _ in 0..rng.usize(..3) {
            let (name, header) = HEADERS[rng.usize(..HEADERS.len())];
            (message, format) = (header(format).then(message), name);
        }
        let (from, mut data) = if rng.bool() { (PC, message.pc) } else { (HOST, message.host) };
        damage(&mut rng, &mut data);

        let to = [PC, HOST, UTF8, (273, 1200)][rng.usize(..4)];
        let room = [data.len(), data.len() * 3, rng.usize(..=data.len())][rng.usize(..3)];
        let (side, got, reason) = get_into(room, format, from, &data, to);
        assert!(side == to || side == from && got == data[..room.min(data.len())]);
        assert_eq!(reason == 2079, room < data.len());
        converted += usize::from(reason == 0 && side != from);
        refused += usize::from(reason == 2110);

        let shape = shape(format, from);
        let offset = Chain::new(shape, &data).payload().offset;
        assert_eq!(properties::strip(shape, &data).payload, offset);
        assert_eq!(properties::merge(shape, &data, &by_handle).unwrap().payload, offset);
        assert!(properties::read(shape, &data, &by_handle).contains(&by_handle[0]));
    }
    assert!(converted > 1000 && refused > 1000, "{converted} converted, {refused} refused");
}
