//! A policy, its keys and an interceptor in a temporary folder.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mqseal_envelope::{Head, Header, KeyId};
use mqseal_interceptor::{Arrival, Call, Caller, Interceptor, Refusal, Snapshot, Verdict};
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
        let site = Self { interceptor: Interceptor::load(&path, "test").unwrap(), dir };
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

    /// Seals and records [`SECRET`], with an `amount` of 5000.
    pub fn put(&self, queue: &str) -> Result<Vec<u8>, Refusal> {
        self.put_with(queue, Head::default())
    }

    pub fn put_with(&self, queue: &str, head: Head<'_>) -> Result<Vec<u8>, Refusal> {
        let (snapshot, shop) = (self.interceptor.snapshot(), caller("shop"));
        let call = call(&snapshot, &shop, Verb::Put, queue);
        let head = Head { properties: amount(5000).into(), ..head };
        let mut out = Vec::new();
        let sealed = snapshot.seal(call.rule.unwrap(), &shop, head, SECRET, (&mut out, 0))?;
        snapshot.record(&call, &sealed.receipt).map(|()| out)
    }

    /// What a get gives `user`, in a word, and then the cause if there is one.
    pub fn get(&self, user: &str, queue: &str, stored: &[u8]) -> String {
        self.read(&caller(user), Verb::Get, queue, stored, Arrival::Put)
    }

    pub fn read(
        &self,
        who: &Caller,
        verb: Verb,
        queue: &str,
        stored: &[u8],
        how: Arrival,
    ) -> String {
        let snapshot = self.interceptor.snapshot();
        let call = call(&snapshot, who, verb, queue);
        if let Err(why) = snapshot.authorize(&call) {
            return format!("refused: {why}");
        }
        let verdict = match snapshot.judge(&call, stored, how) {
            Verdict::Open(opening) => match opening.payload() {
                Ok(payload) => {
                    assert_eq!(payload, SECRET);
                    let properties = opening.head().unwrap().properties.into_owned();
                    let offered =
                        snapshot.within_boundaries(&call, Some(&opening), Some(&properties));
                    return if offered { "opened" } else { "left for others" }.into();
                }
                Err(why) => snapshot.unopenable(&call, why, how),
            },
            other => other,
        };
        match verdict {
            Verdict::AsStored(None) => "as stored".into(),
            Verdict::AsStored(Some(_)) => "as stored, recorded".into(),
            Verdict::Clear(receipt) => format!("clear, always recorded: {}", receipt.always),
            Verdict::Report(_) => "report without its envelope".into(),
            Verdict::Keep(why) => format!("kept: {why}"),
            Verdict::Quarantine(why) => format!("quarantined: {why}"),
            Verdict::Open(_) => panic!("an unopenable message was opened"),
        }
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

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("audit/mqseal.log")).unwrap_or_default()
    }
}

/// `user`, or `user+group`.
pub fn caller(name: &str) -> Caller {
    let mut parts = name.split('+');
    Caller { identity: Identity::new(parts.next().unwrap(), parts), ..Caller::default() }
}

pub fn call<'a>(
    snapshot: &'a Snapshot,
    caller: &'a Caller,
    verb: Verb,
    destination: &'a str,
) -> Call<'a> {
    let rule = snapshot.policy().rule_for_queue(destination).map(|rule| &**rule);
    Call { caller, verb, destination, rule }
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
