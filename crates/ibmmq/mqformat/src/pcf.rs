//! Commands for the command server, and its responses, in Programmable Command Format.

use crate::wire::Wire;
use crate::{Reason, Shape, field, format};

/// How a message that is built here is described.
pub const SHAPE: Shape = Shape::new(format::ADMIN, libmqm_sys::MQENC_NATIVE, 1208);

/// Where the command server takes commands from.
pub const COMMAND_QUEUE: &str = "SYSTEM.ADMIN.COMMAND.QUEUE";
/// The model queue that every queue manager has.
pub const MODEL_QUEUE: &str = "SYSTEM.DEFAULT.MODEL.QUEUE";

/// MQCFT_COMMAND.
pub const COMMAND: i32 = 1;
/// MQCFT_RESPONSE.
pub const RESPONSE: i32 = 2;
/// MQCMD_INQUIRE_Q_NAMES.
pub const INQUIRE_Q_NAMES: i32 = 18;
/// MQCACF_Q_NAMES.
pub const Q_NAMES: i32 = 3011;

const HEADER_LENGTH: usize = 36;
const NAME_LENGTH: usize = 48;
const INTEGER: i32 = 3;
const STRING: i32 = 4;
const STRING_LIST: i32 = 6;

/// An MQCFH and its parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// [`COMMAND`] or [`RESPONSE`].
    pub kind: i32,
    /// `MQCMD_*`.
    pub command: i32,
    /// No other message of this command or response follows.
    pub is_last: bool,
    /// Why the command failed, or 0.
    pub reason: Reason,
    /// Each with its identifier.
    pub parameters: Vec<(i32, Parameter)>,
}

/// A parameter's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// MQCFIN.
    Number(i32),
    /// MQCFST.
    Text(String),
    /// MQCFSL, of objects' names.
    Names(Vec<String>),
}

impl Message {
    /// Its bytes, which [`SHAPE`] describes.
    pub fn build(&self) -> Vec<u8> {
        let (wire, mut out) = (Wire::of(SHAPE), Vec::new());
        let mut push = |kind, numbers: &[i32], text: &[u8]| {
            let length = 8 + 4 * numbers.len() + text.len().next_multiple_of(4);
            let end = out.len() + length;
            [kind, length as i32].iter().chain(numbers).for_each(|&it| wire.push_int(&mut out, it));
            out.extend(text);
            out.resize(end, b' ');
        };
        let code = if self.reason == 0 { libmqm_sys::MQCC_OK } else { libmqm_sys::MQCC_FAILED };
        let count = self.parameters.len() as i32;
        push(self.kind, &[1, self.command, 1, self.is_last.into(), code, self.reason, count], &[]);
        for (id, value) in &self.parameters {
            match value {
                Parameter::Number(number) => push(INTEGER, &[*id, *number], &[]),
                Parameter::Text(text) => {
                    push(STRING, &[*id, 0, text.len() as i32], text.as_bytes());
                }
                Parameter::Names(names) => {
                    let padded = |name: &String| field::bytes(field::padded::<NAME_LENGTH>(name));
                    let text: Vec<_> = names.iter().flat_map(padded).collect();
                    push(STRING_LIST, &[*id, 0, names.len() as i32, NAME_LENGTH as i32], &text);
                }
            }
        }
        out
    }

    /// `None` if it is malformed. Parameters of other types are passed over.
    pub fn read(shape: Shape, data: &[u8]) -> Option<Self> {
        let wire = Wire::of(shape);
        let text = |bytes: &[u8]| {
            let decoded: Vec<_> = bytes.iter().map(|&byte| wire.decode(byte)).collect();
            String::from_utf8_lossy(field::trimmed(&decoded)).into_owned()
        };
        wire.length(data, 4).filter(|&length| length == HEADER_LENGTH)?;
        let (mut rest, mut parameters) = (data.get(HEADER_LENGTH..)?, Vec::new());
        for _ in 0..wire.length(data, 32)? {
            let one = rest.split_off(..wire.length(rest, 4).filter(|&length| length >= 16)?)?;
            let value = match wire.int(one, 0)? {
                INTEGER => Parameter::Number(wire.int(one, 12)?),
                STRING => Parameter::Text(text(one.get(20..)?.get(..wire.length(one, 16)?)?)),
                STRING_LIST => {
                    let (count, each) = (wire.length(one, 16)?, wire.length(one, 20)?);
                    let all = one.get(24..)?.get(..count.checked_mul(each)?)?;
                    Parameter::Names(all.chunks(each.max(1)).map(text).collect())
                }
                _ => continue,
            };
            parameters.push((wire.int(one, 8)?, value));
        }
        Some(Self {
            kind: wire.int(data, 0)?,
            command: wire.int(data, 12)?,
            is_last: wire.int(data, 20)? == 1,
            reason: wire.int(data, 28)?,
            parameters,
        })
    }

    /// The parameter with this identifier.
    pub fn parameter(&self, id: i32) -> Option<&Parameter> {
        self.parameters.iter().find(|(own, _)| *own == id).map(|(_, value)| value)
    }
}
