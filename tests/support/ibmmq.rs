//! A sandbox that loads the installed exit.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_mqformat::{MqProperty, Shape, defaults, format};
use mqseal_mqi::{Hobj, Reason, Target};
use mqseal_sandbox::{Client, Config, Login, Queue, QueueManager, Received, Stanza};

use crate::{Site, files_holding, installed};

/// A queue manager with a folder of its own.
pub struct Manager {
    /// The sandbox.
    pub sandbox: QueueManager,
    /// Its folder.
    pub dir: PathBuf,
}

impl Site {
    /// The stanza that loads the installed exit with this site's policy.
    pub fn stanza(&self) -> Stanza {
        let module = Some(installed("lib/mqseal/ibmmq/mqseal").display().to_string());
        Stanza { module, function: "MqsealInit".into(), data: self.policy().display().to_string() }
    }

    /// A queue manager that loads the exit, with these local queues and the quarantine queue.
    pub fn manager(&self, name: &str, queues: &[&str]) -> Manager {
        let config = Config { name: name.into(), exit: Some(self.stanza()), ..Config::default() };
        let manager = self.manager_with(name, config, queues);
        manager.define(Queue::local("MQSEAL.QUARANTINE"));
        manager
    }

    /// A queue manager in the folder `name`, with only these local queues.
    pub fn manager_with(&self, name: &str, config: Config, queues: &[&str]) -> Manager {
        let dir = self.dir().join(name);
        let sandbox = QueueManager::create(&dir, &Config { sync: false, ..config }).unwrap();
        let manager = Manager { sandbox, dir };
        queues.iter().for_each(|queue| manager.define(Queue::local(queue)));
        manager
    }

    /// The diagnostic log.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir().join("audit/mqseal.log")).unwrap_or_default()
    }
}

impl Manager {
    /// Defines or alters a queue.
    pub fn define(&self, queue: Queue) {
        self.sandbox.define(queue).unwrap();
    }

    /// A client's connection.
    pub fn connect(&self, user: &str) -> Client {
        self.sandbox.connect(&Login::client(user)).unwrap()
    }

    /// A connection that the exit does not see.
    pub fn bypass(&self) -> Client {
        self.sandbox.connect(&Login::bypassing()).unwrap()
    }

    /// Puts a text message.
    pub fn put(&self, user: &str, queue: &str, body: &str) -> Result<(), Reason> {
        self.put_with(user, Target::queue(queue), &[], body)
    }

    /// Puts a text message with properties.
    pub fn put_with(
        &self,
        user: &str,
        to: Target,
        properties: &[MqProperty],
        body: &str,
    ) -> Result<(), Reason> {
        self.connect(user).send(to, text_md(), properties, body.as_bytes()).map(drop)
    }

    /// Gets a text message on a new connection.
    pub fn get(&self, user: &str, queue: &str) -> Result<String, Reason> {
        self.connect(user).receive_from(Target::queue(queue), mq::MQGMO_NO_PROPERTIES).map(body)
    }

    /// The first message as it is stored, which stays.
    pub fn stored(&self, queue: &str) -> Received {
        let options = mq::MQGMO_BROWSE_FIRST | mq::MQGMO_PROPERTIES_FORCE_MQRFH2;
        self.bypass().receive_from(Target::queue(queue), options).unwrap()
    }

    /// Stores a message without the exit.
    pub fn plant(&self, queue: &str, md: MQMD, data: &[u8]) {
        self.bypass().send(Target::queue(queue), MQMD { MsgId: [0; 24], ..md }, &[], data).unwrap();
    }

    /// How many messages a queue holds.
    pub fn depth(&self, queue: &str) -> usize {
        self.sandbox.depth(queue).unwrap()
    }

    /// Whether the queue manager's files hold this text.
    pub fn holds(&self, text: &str) -> bool {
        !files_holding(&self.dir, text).is_empty()
    }
}

/// The descriptor of a text message in UTF-8.
pub fn text_md() -> MQMD {
    let mut md = defaults::MD;
    Shape::new(format::STRING, 546, 1208).apply(&mut md);
    md
}

/// Get options.
pub fn gmo(options: i32) -> MQGMO {
    MQGMO { Options: options, ..defaults::GMO }
}

/// A message's data as text.
pub fn body(message: Received) -> String {
    String::from_utf8_lossy(&message.data).into_owned()
}

/// Opens a queue to get and browse.
pub fn open(client: &Client, queue: &str, selector: &str) -> Result<Hobj, Reason> {
    client.open(
        &mut Target::queue(queue).selecting(selector),
        mq::MQOO_INPUT_SHARED | mq::MQOO_BROWSE,
    )
}

/// Gets the next text message from a handle.
pub fn next(client: &Client, hobj: Hobj) -> Result<String, Reason> {
    client.receive(hobj, defaults::MD, gmo(mq::MQGMO_NO_PROPERTIES)).map(body)
}

/// Gets text messages until there are none.
#[track_caller]
pub fn drain(client: &Client, hobj: Hobj) -> Vec<String> {
    let mut all = Vec::new();
    loop {
        match next(client, hobj) {
            Err(mq::MQRC_NO_MSG_AVAILABLE) => return all,
            message => all.push(message.unwrap()),
        }
    }
}

/// Waits for a running plugin to take up a change. The deadline only ends a hung test.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to hold");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Waits until every running plugin's next call must see a change that was just made.
pub fn settle() {
    std::thread::sleep(Duration::from_millis(1100));
}
