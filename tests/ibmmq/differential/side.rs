//! One queue manager's side of a comparison: it makes a call, and tells all that came of it.

use std::sync::{Arc, Mutex};

use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_mqformat::defaults;
use mqseal_mqformat::options::BROWSE;
use mqseal_mqi::{Hmsg, Hobj, Mqi, Status, Subscription, Target};
use mqseal_sandbox::{Client, face};
use mqseal_tests::ibmmq::{Manager, gmo, open};

use super::messages::Message;

/// The name that stands for a topic and a managed subscription to it, in place of a queue.
pub const TOPIC: &str = "TOPIC";

#[derive(Clone, Debug)]
pub enum Step {
    Put {
        message: Box<Message>,
        pmo: MQPMO,
        one: bool,
    },
    Get(Get),
    /// A consumer is registered, takes up to one message, and is deregistered.
    Consume(Get),
    Reopen(String),
    Commit,
    BackOut,
}

#[derive(Clone, Copy, Debug)]
pub struct Get {
    pub md: MQMD,
    pub gmo: MQGMO,
    pub room: i32,
    pub with_handle: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub code: i32,
    pub reason: i32,
    pub length: usize,
    pub descriptor: String,
    pub options: String,
    pub data: Vec<u8>,
    pub properties: Vec<String>,
}

pub struct Program {
    client: Client,
    target: Target,
    reading: Hobj,
    subscription: Option<Hobj>,
    writing: Hobj,
    handle: Hmsg,
    token: [u8; 16],
    /// The message under the cursor, and whether it may have been removed since.
    cursor: Option<([u8; 16], bool)>,
}

impl Program {
    pub fn new(manager: &Manager, queue: &str) -> Self {
        let client = manager.connect("app");
        let target = if queue == TOPIC { Target::topic(queue) } else { Target::queue(queue) };
        let writing = client.open(&mut target.clone(), mq::MQOO_OUTPUT).unwrap();
        let (reading, subscription) = start_reading(&client, &target, "").unwrap();
        let handle = client.create_handle().unwrap();
        Self {
            client,
            target,
            reading,
            subscription,
            writing,
            handle,
            token: [0; 16],
            cursor: None,
        }
    }

    pub fn has_lost_its_place(&self) -> bool {
        self.cursor.is_some_and(|(_, is_gone)| is_gone)
    }

    fn follow_cursor(&mut self, get: &Get, reason: i32, token: [u8; 16]) {
        match &mut self.cursor {
            _ if reason == mq::MQRC_TRUNCATED_MSG_FAILED => {}
            _ if get.gmo.Options & BROWSE != 0 => self.cursor = Some((token, false)),
            Some((under, is_gone)) => {
                *is_gone |= [*under, [0; 16]].contains(&token) || *under == [0; 16]
            }
            None => {}
        }
    }

    fn reopen(&mut self, selector: &str) -> Result<(), i32> {
        self.token = [0; 16];
        let (reading, subscription) = start_reading(&self.client, &self.target, selector)?;
        let old = [Some(self.reading), self.subscription];
        (self.reading, self.subscription) = (reading, subscription);
        old.into_iter().flatten().try_for_each(|hobj| self.client.close(hobj, 0))
    }

    pub fn make(&mut self, step: &Step) -> Outcome {
        let client = *self.client;
        match step {
            Step::Put { message, pmo, one } => self.put(message, *pmo, *one),
            Step::Get(get) => self.get(get),
            Step::Consume(get) => {
                let outcome = self.consume(get);
                if outcome.code != mq::MQCC_FAILED {
                    self.follow_cursor(get, outcome.reason, [0; 16]);
                }
                outcome
            }
            Step::Reopen(selector) => outcome(self.reopen(selector).into()),
            Step::Commit => outcome(client.commit().into()),
            Step::BackOut => outcome(client.back_out().into()),
        }
    }

    fn put(&self, message: &Message, mut pmo: MQPMO, one: bool) -> Outcome {
        let mut md = message.md;
        if !message.attached.is_empty() {
            self.client.replace_properties(self.handle, &message.attached).unwrap();
            (pmo.Version, pmo.NewMsgHandle) = (3, self.handle);
        }
        let status = match one {
            true => self.client.put1(&mut self.target.clone(), &mut md, &mut pmo, &message.data),
            false => self.client.put(self.writing, &mut md, &mut pmo, &message.data),
        };
        pmo.NewMsgHandle = (pmo.NewMsgHandle == self.handle).into();
        Outcome { descriptor: timeless(md), options: format!("{pmo:?}"), ..outcome(status) }
    }

    fn options(&self, get: &Get) -> MQGMO {
        let handle = if get.with_handle { self.handle } else { mq::MQHM_NONE };
        MQGMO { MsgHandle: handle, MsgToken: self.token, ..get.gmo }
    }

    fn get(&mut self, get: &Get) -> Outcome {
        let (mut md, mut gmo, mut buffer) = (get.md, self.options(get), vec![0; get.room as usize]);
        let got = self.client.get(self.reading, &mut md, &mut gmo, &mut buffer);
        if got.status.check().is_err() || gmo.Options & mq::MQGMO_UNLOCK != 0 {
            assert!(buffer.iter().all(|byte| *byte == 0), "a failed get left data behind");
            return outcome(got.status);
        }
        self.token = gmo.MsgToken;
        self.follow_cursor(
            get,
            got.status.reason,
            if gmo.Version < 3 { [0; 16] } else { gmo.MsgToken },
        );
        buffer.truncate(if gmo.Version >= 3 { gmo.ReturnedLength as usize } else { got.length });
        received(*self.client, got.status, got.length, (md, gmo, &buffer))
    }

    fn consume(&self, get: &Get) -> Outcome {
        let (client, seen) = (*self.client, Arc::new(Mutex::new(None)));
        // With the exit, registering may lift the handle's lock.
        client.get(self.reading, &mut get.md.clone(), &mut gmo(mq::MQGMO_UNLOCK), &mut []);
        let (hobj, tell) = (self.reading, seen.clone());
        let consumer = move |cbc: &mq::MQCBC, message: Option<(MQMD, MQGMO, &[u8])>| {
            assert_eq!(cbc.Hobj, hobj);
            let status = Status { code: cbc.CompCode, reason: cbc.Reason };
            let found = match message.filter(|_| status.check().is_ok()) {
                None if cbc.Reason == mq::MQRC_NO_MSG_AVAILABLE => return,
                None => outcome(status),
                Some((md, gmo, data)) => {
                    let gmo = MQGMO { Options: cbc.CallType, Signal1: cbc.State, ..gmo };
                    received(client, status, cbc.DataLength as usize, (md, gmo, data))
                }
            };
            *tell.lock().unwrap() = Some(found);
        };
        let (md, gmo, limit) = (get.md, self.options(get), get.room);
        if let Err(reason) = face::consume(client, hobj, md, gmo, limit, Box::new(consumer)) {
            return outcome(Status::failed(reason));
        }
        while seen.lock().unwrap().is_none() && face::dispatch(client) {}
        // SAFETY: deregistering calls nothing.
        unsafe { client.callback(mq::MQOP_DEREGISTER, &defaults::CBD, hobj, get.md, &get.gmo) }
            .unwrap();
        seen.lock()
            .unwrap()
            .take()
            .unwrap_or_else(|| outcome(Status::failed(mq::MQRC_NO_MSG_AVAILABLE)))
    }
}

fn start_reading(
    client: &Client,
    of: &Target,
    selector: &str,
) -> Result<(Hobj, Option<Hobj>), i32> {
    if of.topic.is_empty() {
        return open(client, &of.name, selector).map(|hobj| (hobj, None));
    }
    let (options, topic) = (mq::MQSO_CREATE | mq::MQSO_MANAGED, of.topic.clone());
    let mut to =
        Subscription { options, topic, selector: selector.into(), ..Subscription::default() };
    client.subscribe(&mut to, mq::MQHO_NONE).map(|(hobj, hsub)| (hobj, Some(hsub)))
}

fn outcome(status: Status) -> Outcome {
    Outcome { code: status.code, reason: status.reason, ..Outcome::default() }
}

fn received(
    client: Mqi,
    status: Status,
    length: usize,
    (md, gmo, data): (MQMD, MQGMO, &[u8]),
) -> Outcome {
    let mut properties = Vec::new();
    if gmo.Version == 4 && gmo.MsgHandle != mq::MQHM_NONE {
        properties
            .extend(client.properties(gmo.MsgHandle).unwrap().iter().map(|it| format!("{it:?}")));
        // MQ promises no order.
        properties.sort();
    }
    let mut gmo = MQGMO { MsgToken: [0; 16], MsgHandle: 0, ..gmo };
    let mut md = md;
    // The sandbox numbers these by its own count of changes.
    if md.MsgId.starts_with(b"AMQ ") {
        (gmo.ResolvedQName, md.MsgId) = ([0; 48], [0; 24]);
    }
    let options = format!("{gmo:?}");
    Outcome {
        length,
        descriptor: timeless(md),
        options,
        data: data.into(),
        properties,
        ..outcome(status)
    }
}

fn timeless(md: MQMD) -> String {
    format!("{:?}", MQMD { PutDate: [0; 8], PutTime: [0; 8], ..md })
}
