//! A policy, its keys and an interceptor in a temporary folder.

#[path = "message.rs"]
mod message;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use message::Message;
use mqseal_envelope::{Header, KeyId};
use mqseal_interceptor::{
    Arrival, Caller, Custody, Destination, Fate, Form, Interceptor, Refusal, RefusalKind, Replies,
    Route, Session, Totals,
};
use mqseal_keys::{Edit, Error, create_keyring, provide_master};
use mqseal_policy::{Identity, Policy, Verb};
use mqseal_property::{Property, Value};

pub const FILE: &str = r#"{ file = "master.key" }"#;
pub const SECRET: &[u8] = b"card 4111-1111-1111-1111";
pub const RULES: &str = r#"
[[protect]]
name = "pay"
queues = ["PAY.*"]
allow.get = ["user:settle", "group:trainees", "user:both"]
allow.browse = ["user:support"]
allow.put = ["user:shop"]
allow.move = ["user:mover", "user:both"]
properties.clear = ["region"]
properties.searchable = ["account"]

[[protect.boundary]]
who = ["group:trainees"]
selector = "amount < 1000"

[[protect]]
name = "open"
queues = ["OPEN.*"]
cipher = "chacha20-poly1305"
encrypt_rfh2_header = false
plaintext = "allow"
allow.get = ["*"]

[[protect]]
name = "a"
queues = ["A.*"]
tenant = "a.com"
allow.get = ["*"]

[[tenant]]
name = "a.com"
members = ["user:*@a.com"]
"#;

pub struct Site {
    pub interceptor: Interceptor,
    replies: Arc<Replies>,
    dir: tempfile::TempDir,
}

impl Site {
    pub fn new() -> Self {
        Self::with(FILE, RULES)
    }

    /// `rules` follow the `[audit]` table's `dir`.
    pub fn with(master: &str, rules: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("audit")).unwrap();
        let path = dir.path().join("policy.toml");
        fs::write(&path, policy_text(master, rules)).unwrap();
        let interceptor = Interceptor::load(&path, "test").unwrap();
        let site = Self { interceptor, replies: Arc::default(), dir };
        let keys = site.policy().keys;
        provide_master(&keys.master).unwrap();
        create_keyring(&keys.keyring, &keys.master).unwrap();
        site.sync();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn policy(&self) -> Policy {
        Policy::load(self.path("policy.toml")).unwrap()
    }

    pub fn set_policy(&self, master: &str, rules: &str) {
        self.replace("policy.toml", policy_text(master, rules));
    }

    pub fn replace(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path("draft"), bytes).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    /// Starts again, as a new process would.
    pub fn restart(&mut self) {
        self.interceptor = Interceptor::load(&self.path("policy.toml"), "test").unwrap();
        self.replies = Arc::default();
    }

    pub fn edit<T>(&self, change: impl FnOnce(&mut Edit) -> Result<T, Error>) -> T {
        let keys = self.policy().keys;
        let mut edit = Edit::begin(&keys.keyring, &keys.master).unwrap();
        let result = change(&mut edit).unwrap();
        edit.commit().unwrap();
        result
    }

    pub fn sync(&self) {
        let policy = self.policy();
        self.edit(|edit| edit.sync(policy.rules.iter().map(|r| (&*r.name, r.tenant_name()))));
    }

    pub fn session(&self, who: Caller, verb: Verb, name: &str) -> Session {
        let snapshot = self.interceptor.snapshot();
        Session::new(snapshot, Arc::new(who), verb, destination(name), self.replies.clone())
    }

    /// Seals and records [`SECRET`], with an `amount` of 5000, on any queue.
    pub fn put(&self, queue: &str) -> Result<Vec<u8>, Refusal> {
        let message = Message { properties: Some(amount(5000)), ..Message::of(SECRET) };
        let shop = Caller { is_broker: true, ..caller("shop") };
        put(&self.session(shop, Verb::Put, queue), message, &[])
    }

    /// What a get gives `user`, in a word, and then the cause if there is one.
    pub fn get(&self, user: &str, queue: &str, stored: &[u8]) -> String {
        self.read(caller(user), Verb::Get, queue, stored, Arrival::Direct)
    }

    pub fn read(
        &self,
        who: Caller,
        verb: Verb,
        queue: &str,
        stored: &[u8],
        how: Arrival,
    ) -> String {
        read(&self.session(who, verb, queue), &Message::of(stored), how)
    }

    pub fn records(&self) -> Vec<serde_json::Value> {
        let files = fs::read_dir(self.path("audit")).unwrap().map(|entry| entry.unwrap().path());
        let files = files.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
        let text: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
        serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
    }

    pub fn count(&self, action: &str, outcome: &str) -> usize {
        self.records().iter().filter(|r| r["action"] == action && r["outcome"] == outcome).count()
    }

    /// What a monitor would count now, under any rule.
    pub fn counted(&self, action: &str, outcome: &str) -> u64 {
        let totals = Totals::read(&self.path("audit")).unwrap();
        totals.counts().filter(|it| it.1 == action && it.2.name() == outcome).map(|it| it.3).sum()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("audit/mqseal.log")).unwrap_or_default()
    }
}

/// `user`, or `user+group`.
pub fn caller(name: &str) -> Caller {
    let mut parts = name.split('+');
    Caller { identity: Identity::new(parts.next().unwrap(), parts), ..Caller::default() }
}

/// A queue, which is temporary if its name starts with `TEMP.`.
pub fn destination(name: &str) -> Destination {
    Destination { name: name.into(), is_topic: false, is_temporary: name.starts_with("TEMP.") }
}

/// What the broker stores.
pub fn put(session: &Session, mut message: Message, routes: &[Route]) -> Result<Vec<u8>, Refusal> {
    let put = session.put(&mut message, routes)?;
    Ok(put.and_then(|put| put.stored).unwrap_or(message.body))
}

/// As [`Site::get`], for a message that can stay on its queue.
pub fn read(session: &Session, message: &Message, how: Arrival) -> String {
    let released = session.get(message, how, Custody::Queued).and_then(|delivery| {
        let mut payload = vec![0; delivery.length()];
        delivery.release(&mut payload)?;
        let (word, expected) = match delivery.form()? {
            Form::AsStored => ("as stored", &message.body[..]),
            Form::WithoutEnvelope => ("report without its envelope", &[][..]),
            Form::Opened(..) => ("opened", SECRET),
        };
        assert_eq!(payload, expected);
        Ok(word.into())
    });
    released.unwrap_or_else(|withheld| match (withheld.fate, withheld.why.kind) {
        (Fate::Skip, _) => "left for others".into(),
        (Fate::Quarantine, _) => format!("quarantined: {}", withheld.why),
        (Fate::Fail, RefusalKind::NotAllowed) => {
            format!("refused: {}", session.refuse_get(withheld))
        }
        (Fate::Fail, _) => format!("kept: {}", session.refuse_get(withheld)),
        (Fate::Discard, _) => panic!("a queue's message was discarded"),
    })
}

pub fn amount(value: i32) -> Vec<Property> {
    vec![Property::new("amount", Value::I32(value))]
}

pub fn key_of(envelope: &[u8]) -> KeyId {
    Header::parse(envelope).unwrap().key
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

fn policy_text(master: &str, rules: &str) -> String {
    format!(
        "version = 1\n[keys]\nkeyring = \"keyring.json\"\nmaster = {master}\n\
         [audit]\ndir = \"audit\"\n{rules}"
    )
}
