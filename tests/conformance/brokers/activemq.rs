//! The installed plugin, in a real broker. `Conformance.java` is the client.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mqseal_property::Value;
use mqseal_tests::activemq::{self, Clients};
use mqseal_tests::{Site, tool};

use crate::broker::{
    Broker, DeadLetters, Failure, OwnedReplies, QuarantineRecord, Reading, Request,
};
use crate::message::Message;
use crate::policy::{APP, MOVER};
use crate::shared::shared;

const STORE_ACCESS: &str =
    "<bean xmlns='http://www.springframework.org/schema/beans' class='StoreAccess'/>";

const A_DEAD_LETTER_QUEUE_EACH: &str = "<destinationPolicy><policyMap><policyEntries>
    <policyEntry queue='>'><deadLetterStrategy>
    <individualDeadLetterStrategy queuePrefix='DLQ.' useQueueForQueueMessages='true'/>
    </deadLetterStrategy></policyEntry></policyEntries></policyMap></destinationPolicy>";

pub struct ActiveMq {
    broker: activemq::Broker,
    clients: Arc<Mutex<Clients>>,
}

impl Broker for ActiveMq {
    const REPORTS_FAILED_GETS: bool = false;

    fn start(site: &Site) -> Option<Self> {
        let class_path = tool("activemq-clients")?;
        let clients = shared("clients", || Clients::start().map(Mutex::new))?;
        let mut broker = site.broker("activemq");
        // The broker loads classes from its `conf` folder.
        let (classes, name) =
            (std::env::split_paths(&class_path).next().unwrap(), "StoreAccess.class");
        fs::copy(classes.join(name), broker.dir.join("conf").join(name)).unwrap();
        broker.settings.last_plugins = STORE_ACCESS.into();
        broker.settings.elements = A_DEAD_LETTER_QUEUE_EACH.into();
        broker.start();
        Some(Self { broker, clients })
    }

    /// ActiveMQ makes a queue when it is first used.
    fn define(&self, _queue: &str) {}

    fn put(&self, user: &str, queue: &str, message: &Message) -> Result<(), Failure> {
        let words = ["putWhole", &self.login(user), queue, &write(message)];
        self.clients().ask(&words).map(drop).map_err(failure)
    }

    fn read(&self, request: &Request) -> Result<Reading, Failure> {
        let Request { queue, selector, .. } = *request;
        let (who, count) = (self.login(request.user), request.expected.to_string());
        let answer = match request.browse {
            true => self.clients().ask(&["browseWhole", &who, queue, selector]),
            false => self.clients().ask(&["getWhole", &who, queue, selector, &count]),
        };
        let mut answer = answer.map_err(failure)?;
        let dropped = answer.pop_if(|last| last == "dropped").is_some();
        let (messages, headers) = answer.iter().map(|it| parse(it)).unzip();
        Ok(Reading { messages, headers, failed_gets: dropped.into() })
    }

    fn plant(&self, queue: &str, message: &Message) -> Option<String> {
        let words = ["putWhole", &self.login(APP), &format!("PLANT.{queue}"), &write(message)];
        Some(self.clients().run(&words).remove(0))
    }

    fn stored(&self, queue: &str) -> Vec<Vec<u8>> {
        // The lock is held until the file is read, since every listing goes to the same one.
        let mut clients = self.clients();
        clients.send(&self.login(APP), &format!("LIST.{queue}"), "", "");
        let listed = fs::read_to_string(self.broker.dir.join("listed")).unwrap();
        listed.lines().map(|line| hex::decode(line).unwrap()).collect()
    }

    fn quarantine_records(&self, queue: &str) -> Vec<QuarantineRecord> {
        let request = Request { user: MOVER, queue, browse: true, ..Request::default() };
        self.read(&request).unwrap().messages.iter().map(QuarantineRecord::in_properties).collect()
    }

    fn put_back(&self, user: &str, quarantine: &str, queue: &str) {
        self.clients().run(&["move", &self.login(user), quarantine, queue, "1"]);
    }

    fn folder(&self) -> PathBuf {
        self.broker.dir.clone()
    }

    fn process_id(&self) -> u32 {
        self.broker.process_id()
    }
}

impl DeadLetters for ActiveMq {
    const OPENS_DEAD_LETTERS: bool = true;

    fn dead_letter(&self, user: &str, queue: &str, message: &Message) -> String {
        self.put(user, queue, message).unwrap();
        self.clients().run(&["rejectUntilDead", &self.login(user), queue]);
        format!("DLQ.{queue}")
    }
}

impl OwnedReplies for ActiveMq {
    fn put_request(&self, user: &str, queue: &str, message: &Message) -> String {
        self.clients().run(&["putRequest", &self.login(user), queue, &write(message)]).remove(0)
    }

    fn read_replies(&self, destination: &str, expected: usize) -> Vec<Message> {
        let replies = self.clients().run(&["getReplies", destination, &expected.to_string()]);
        replies.iter().map(|it| parse(it).0).collect()
    }
}

impl ActiveMq {
    /// One test's failure must not fail those that follow it.
    fn clients(&self) -> MutexGuard<'_, Clients> {
        self.clients.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A client that watches advisories refuses a temporary queue until it has heard of it.
    fn login(&self, user: &str) -> String {
        self.broker.as_user(user) + "?jms.watchTopicAdvisories=false"
    }
}

fn failure(thrown: String) -> Failure {
    assert!(thrown.contains("mqseal"), "{thrown}");
    if thrown.contains("JMSSecurityException") { Failure::NotAllowed } else { Failure::Failed }
}

fn write(message: &Message) -> String {
    let property = |(name, value): (&String, &Value)| match value {
        Value::Bool(value) => format!("{name}:Boolean:{value}"),
        Value::I32(value) => format!("{name}:Integer:{value}"),
        Value::I64(value) => format!("{name}:Long:{value}"),
        Value::F64(value) => format!("{name}:Double:{value}"),
        Value::Text(value) => format!("{name}:String:{}", hex::encode(value)),
        _ => panic!("the client cannot send {value:?}"),
    };
    let properties: Vec<_> = message.properties.iter().map(property).collect();
    let kind = if message.is_text { "text" } else { "bytes" };
    format!("{kind}|{}|{}", hex::encode(&message.body), properties.join(","))
}

/// A message and its headers.
fn parse(written: &str) -> (Message, String) {
    let [kind, body, properties, headers] =
        written.splitn(4, '|').collect::<Vec<_>>().try_into().unwrap();
    let property = |written: &str| {
        let [name, kind, value] = written.splitn(3, ':').collect::<Vec<_>>().try_into().unwrap();
        let value = match kind {
            "Boolean" => Value::Bool(value.parse().unwrap()),
            "Integer" => Value::I32(value.parse().unwrap()),
            "Long" => Value::I64(value.parse().unwrap()),
            "Double" => Value::F64(value.parse().unwrap()),
            "String" => Value::Text(String::from_utf8(hex::decode(value).unwrap()).unwrap()),
            _ => panic!("no test sends a property such as {written}"),
        };
        (name.to_owned(), value)
    };
    let properties = properties.split_terminator(',').map(property).collect();
    let body = hex::decode(body).unwrap();
    (Message { is_text: kind == "text", body, properties }, headers.into())
}
