//! The installed API exit, on the sandbox.

use std::path::PathBuf;

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_mqformat::routing::{DeadLetter, Destination};
use mqseal_mqformat::{MqProperty, Shape, defaults, field, format};
use mqseal_mqi::{Reason, Target};
use mqseal_sandbox::{Client, Queue, Received};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, gmo, next, open, text_md};

use crate::broker::{
    Broker, CODES, DeadLetters, Failure, QuarantineRecord, Reading, RemovesFirst, Reports, Request,
};
use crate::envelope;
use crate::message::Message;

/// Offsets in an MQDLH, from IBM's cmqc.h.
const DEST_Q_NAME: usize = 12;
const ENCODING: usize = 108;
const CODED_CHAR_SET_ID: usize = 112;
const FORMAT: usize = 116;
const PUT_APPL_TYPE: usize = 124;
const DLH_SIZE: usize = 172;

/// MQAT_USER_FIRST, to which a cause's number is added.
const FIRST_CODE: i32 = 65536;

pub struct IbmMq(Manager);

impl Broker for IbmMq {
    const REPORTS_FAILED_GETS: bool = true;

    fn start(site: &Site) -> Option<Self> {
        Some(Self(site.manager("QM", &[])))
    }

    fn define(&self, queue: &str) {
        if self.0.sandbox.definition(queue).is_none() {
            self.0.define(Queue::local(queue));
        }
    }

    fn put(&self, user: &str, queue: &str, message: &Message) -> Result<(), Failure> {
        send(&self.0.connect(user), queue, descriptor(message), message).map(drop).map_err(failure)
    }

    fn read(&self, request: &Request) -> Result<Reading, Failure> {
        let (access, step) = match request.browse {
            true => (mq::MQOO_BROWSE, mq::MQGMO_BROWSE_NEXT),
            false => (mq::MQOO_INPUT_SHARED, mq::MQGMO_NO_SYNCPOINT),
        };
        let client = self.0.connect(request.user);
        let mut target = Target::queue(request.queue).selecting(request.selector);
        let hobj = client.open(&mut target, access).map_err(failure)?;
        let (depth, mut reading) = (self.0.depth(request.queue), Reading::default());
        // A message that waits fails every get, so stop once each has had its turn.
        while reading.failed_gets <= depth {
            let handle = client.create_handle().unwrap();
            let options = MQGMO { MsgHandle: handle, ..gmo(step | mq::MQGMO_PROPERTIES_IN_HANDLE) };
            match client.receive(hobj, defaults::MD, options) {
                Ok(got) => {
                    let properties = client.properties(handle).unwrap().into_iter();
                    reading.headers.push(headers(&got));
                    reading.messages.push(Message {
                        is_text: got.shape().format == format::STRING,
                        body: after_dead_letter_header(&got).into(),
                        properties: properties.map(|it| (it.name, it.value)).collect(),
                    });
                }
                Err(mq::MQRC_NO_MSG_AVAILABLE) => break,
                Err(mq::MQRC_SECURITY_ERROR) => reading.failed_gets += 1,
                Err(reason) => panic!("{request:?}: a get failed with {reason}"),
            }
        }
        Ok(reading)
    }

    fn plant(&self, queue: &str, message: &Message) -> Option<String> {
        Some(hex::encode(
            send(&self.0.bypass(), queue, descriptor(message), message).unwrap().MsgId,
        ))
    }

    fn stored(&self, queue: &str) -> Vec<Vec<u8>> {
        self.browse_store(queue).iter().map(|it| after_dead_letter_header(it).into()).collect()
    }

    fn quarantine_records(&self, queue: &str) -> Vec<QuarantineRecord> {
        let record = |letter: &Received| {
            assert_eq!(letter.shape().format, format::DLH);
            let number = usize::try_from(integer(letter, PUT_APPL_TYPE) - FIRST_CODE).ok();
            let from = String::from_utf8_lossy(&letter.data[DEST_Q_NAME..][..48]);
            QuarantineRecord {
                code: number.map(|number| CODES[number].into()),
                from: Some(from.trim_end().into()),
                id: Some(hex::encode(letter.md.MsgId)),
                key: envelope::key_id(after_dead_letter_header(letter)),
            }
        };
        self.browse_store(queue).iter().map(record).collect()
    }

    fn put_back(&self, user: &str, quarantine: &str, queue: &str) {
        let mover = self.0.connect(user);
        let options = mq::MQGMO_PROPERTIES_FORCE_MQRFH2;
        let mut letter = mover.receive_from(Target::queue(quarantine), options).unwrap();
        let format = letter.data[FORMAT..][..8].try_into().unwrap();
        Shape::new(format, integer(&letter, ENCODING), integer(&letter, CODED_CHAR_SET_ID))
            .apply(&mut letter.md);
        mover.send(Target::queue(queue), letter.md, &[], &letter.data[DLH_SIZE..]).unwrap();
    }

    fn folder(&self) -> PathBuf {
        self.0.dir.clone()
    }

    fn process_id(&self) -> u32 {
        std::process::id()
    }
}

impl DeadLetters for IbmMq {
    const OPENS_DEAD_LETTERS: bool = false;

    fn dead_letter(&self, user: &str, queue: &str, message: &Message) -> String {
        let (dead, mut md) = (format!("DLQ.{queue}"), descriptor(message));
        self.define(&dead);
        let own = Shape::new(format::DLH, 546, 1208);
        let destination = Destination { queue: queue.into(), queue_manager: "QM".into() };
        let header = DeadLetter { destination, ..DeadLetter::default() }.build(own, Shape::of(&md));
        own.apply(&mut md);
        let letter = Message { body: [&header[..], &message.body].concat(), ..message.clone() };
        send(&self.0.connect(user), &dead, md, &letter).unwrap();
        dead
    }
}

impl Reports for IbmMq {
    fn put_with_report(&self, user: &str, queue: &str, message: &Message, reports: &str) {
        let md =
            MQMD { Report: mq::MQRO_COA, ReplyToQ: field::padded(reports), ..descriptor(message) };
        send(&self.0.connect(user), queue, md, message).unwrap();
    }
}

impl RemovesFirst for IbmMq {
    fn fail_after_removal(&self, user: &str, queue: &str, between: impl FnOnce()) {
        // After a get that went well, the exit lets MQ remove a handle's next message unseen.
        let client = self.0.connect(user);
        let hobj = open(&client, queue, "").unwrap();
        next(&client, hobj).unwrap();
        between();
        assert_eq!(next(&client, hobj), Err(mq::MQRC_SECURITY_ERROR));
    }
}

impl IbmMq {
    fn browse_store(&self, queue: &str) -> Vec<Received> {
        let client = self.0.bypass();
        let hobj = client.open(&mut Target::queue(queue), mq::MQOO_BROWSE).unwrap();
        let options = gmo(mq::MQGMO_BROWSE_NEXT | mq::MQGMO_NO_PROPERTIES);
        let next = || match client.receive(hobj, defaults::MD, options) {
            Err(mq::MQRC_NO_MSG_AVAILABLE) => None,
            got => Some(got.unwrap()),
        };
        std::iter::from_fn(next).collect()
    }
}

fn descriptor(message: &Message) -> MQMD {
    let md = if message.is_text { text_md() } else { defaults::MD };
    MQMD { Persistence: mq::MQPER_PERSISTENT, ..md }
}

fn send(client: &Client, queue: &str, md: MQMD, message: &Message) -> Result<MQMD, Reason> {
    let properties = message.properties.iter();
    let properties: Vec<_> =
        properties.map(|(name, value)| MqProperty::new(name, value.clone())).collect();
    client.send(Target::queue(queue), md, &properties, &message.body)
}

fn failure(reason: Reason) -> Failure {
    match reason {
        mq::MQRC_NOT_AUTHORIZED => Failure::NotAllowed,
        mq::MQRC_SECURITY_ERROR => Failure::Failed,
        _ => panic!("a call failed with {reason}"),
    }
}

fn headers(got: &Received) -> String {
    let md = MQMD { MsgId: [0; 24], PutDate: [0; 8], PutTime: [0; 8], ..got.md };
    format!("{md:?}, warning {}", got.warning)
}

fn after_dead_letter_header(message: &Received) -> &[u8] {
    &message.data[if message.shape().format == format::DLH { DLH_SIZE } else { 0 }..]
}

fn integer(letter: &Received, offset: usize) -> i32 {
    let bytes = letter.data[offset..][..4].try_into().unwrap();
    if letter.shape().is_big_endian() {
        i32::from_be_bytes(bytes)
    } else {
        i32::from_le_bytes(bytes)
    }
}
