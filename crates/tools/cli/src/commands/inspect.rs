//! `mqseal inspect`: what an envelope is, and whether it opens.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use mqseal_envelope::{Envelope, Head, Header};
use mqseal_keys::{Error, Found, Keyring};
use mqseal_stores::{Content, Gap, Limits, Visitor};
use mqseal_trail::{Action, Event};
use serde_json::{Map, Value, json};

use super::key::session::{Session, warn};
use crate::context::{Context, Refused, Status, printable, say};

#[derive(clap::Args)]
pub struct Args {
    /// An envelope, or a stored message or dump that holds some. - is standard input
    file: PathBuf,
}

/// The keys, or why there are none.
type Keys<'a> = Result<&'a Keyring, String>;

struct Inspector<'a> {
    keys: Keys<'a>,
    envelopes: Vec<Map<String, Value>>,
    status: Status,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<Status> {
    let (envelopes, status) = if context.has_policy() {
        Session::run(context, Action::Inspect, "inspect", |session| {
            let keyring = session.open();
            let found = inspect(&args.file, keyring.as_ref().map_err(Error::to_string))?;
            let count = Some(found.0.len() as u64);
            session.record(&Event { count, ..session.event() }).unwrap_or_else(warn);
            Ok(found)
        })?
    } else {
        inspect(&args.file, Err("there is no policy to name the keys: give --policy".into()))?
    };
    for (number, facts) in envelopes.iter().enumerate() {
        if context.json {
            say(json!(facts))?;
            continue;
        } else if number > 0 {
            say("")?;
        }
        for name in
            ORDER.iter().filter(|name| facts.get(**name).is_some_and(|fact| !fact.is_null()))
        {
            let fact = &facts[*name];
            let fact = fact.as_str().map_or_else(|| fact.to_string(), printable);
            say(format!("{:16}{fact}", name.replace('_', " ")))?;
        }
    }
    Ok(status)
}

const ORDER: [&str; 16] = [
    "offset",
    "destination",
    "message",
    "cipher",
    "key",
    "rule",
    "tenant",
    "key_state",
    "properties",
    "head_bytes",
    "body_bytes",
    "sealed_by",
    "sender",
    "sealed_at",
    "opens",
    "why",
];

fn inspect(path: &Path, keys: Keys<'_>) -> anyhow::Result<(Vec<Map<String, Value>>, Status)> {
    let mut source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ if path.is_dir() => bail!("{} is a folder: try `mqseal audit scan`", path.display()),
        _ => Box::new(
            std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?,
        ),
    };
    let mut inspector = Inspector { keys, envelopes: Vec::new(), status: Status::Fine };
    mqseal_stores::read(path, 0, &mut source, Limits::default(), &mut inspector);
    if inspector.envelopes.is_empty() {
        bail!(Refused(format!("{} holds no envelope: it is not sealed", path.display())));
    }
    Ok((inspector.envelopes, inspector.status))
}

impl Visitor for Inspector<'_> {
    fn found(&mut self, found: &mqseal_stores::Found<'_>) {
        let bytes = match found.content {
            Content::Clear { .. } => return,
            Content::Sealed { bytes, .. } => bytes,
            Content::Broken { .. } => None,
        };
        let mut facts = Map::new();
        let mut add = |more: Value| facts.extend(more.as_object().cloned().unwrap_or_default());
        add(
            json!({"offset": found.offset, "destination": found.message.map(|it| &it.destination.name)}),
        );
        let opened = match found.content.header() {
            Some(header) => self.describe(header, bytes, &mut add),
            None => Err((Status::Finding, "its header is damaged, or from a later version".into())),
        };
        match opened {
            Ok(()) => add(json!({"opens": true})),
            Err((status, why)) => {
                add(json!({"opens": (status == Status::Finding).then_some(false), "why": why}));
                self.status = if self.status == Status::Finding { self.status } else { status };
            }
        }
        self.envelopes.push(facts);
    }

    fn gap(&mut self, gap: Gap) {
        warn(gap);
    }
}

impl Inspector<'_> {
    fn describe(
        &self,
        header: &Header,
        bytes: Option<&[u8]>,
        add: &mut impl FnMut(Value),
    ) -> Result<(), (Status, String)> {
        let no = |why: &dyn std::fmt::Display| (Status::Finding, why.to_string());
        add(json!({
            "message": hex::encode(header.nonce),
            "cipher": header.suite.name(),
            "key": header.key.short(),
            "properties": if header.clear_properties { "readable" } else { "sealed" },
            "head_bytes": header.head_len,
            "body_bytes": header.body_len,
        }));
        if let Some(key) =
            self.keys.as_ref().ok().and_then(|keys| keys.inventory().find(&header.key))
        {
            add(json!({"rule": key.rule, "tenant": key.tenant, "key_state": key.state.name()}));
        }
        let bytes =
            bytes.ok_or_else(|| no(&"it does not have the length that its header gives"))?;
        let key =
            match self.keys.clone().map_err(|why| (Status::Inconclusive, why))?.find(&header.key) {
                Found::Usable(key) => key,
                Found::Disabled(key) => {
                    let id = key.id.short();
                    let why =
                        format!("its key is disabled: bring it back with `mqseal key enable {id}`");
                    return Err((Status::Inconclusive, why));
                }
                Found::Destroyed(_) => return Err(no(&"its key was destroyed")),
                Found::Unknown => {
                    return Err(no(
                        &"its key is not in this keyring: bring it with `mqseal key merge`",
                    ));
                }
            };
        let envelope = key.unlock(Envelope::parse(bytes).map_err(|error| no(&error))?);
        let head = envelope.head().map_err(|error| no(&format_args!("its head: {error}")))?;
        let head = Head::decode(&head).map_err(|error| no(&error))?;
        let time =
            jiff::Timestamp::from_millisecond(head.time as i64).ok().map(|time| time.to_string());
        add(json!({"sealed_by": head.dialect.name(), "sender": head.sender, "sealed_at": time}));
        envelope.body().map(drop).map_err(|error| no(&format_args!("its body: {error}")))
    }
}
