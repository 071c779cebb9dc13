//! Reads the objects out of MQSC, as `dmpmqcfg` prints it or people write it.

use std::collections::{BTreeMap, HashMap};

use super::Config;
use super::report::{At, Report};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Manager,
    Local,
    Model,
    Alias,
    Remote,
    Topic,
    Subscription,
}

pub struct Object<'a> {
    pub at: At<'a>,
    attributes: HashMap<String, String>,
}

impl Object<'_> {
    /// An attribute, unless it is left out or blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(|value| value.trim_end()).filter(|value| !value.is_empty())
    }
}

/// What the commands leave defined.
pub type Objects<'a> = BTreeMap<(Type, String), Object<'a>>;

/// The attributes that say where messages go, or how long they may be.
const KEPT: [&str; 16] = [
    "ACTVTRC", "BOQNAME", "DEADQ", "DEST", "DESTCLAS", "DESTQMGR", "LIKE", "MAXMSGL", "RNAME",
    "STREAMQ", "TARGET", "TARGTYPE", "TOPICOBJ", "TOPICSTR", "USAGE", "WSCHEMA",
];

const DEFINING: [&str; 4] = ["DEFINE", "DEF", "ALTER", "ALT"];

/// Commands that define nothing of interest.
const OTHER_VERBS: [&str; 20] = [
    "ARCHIVE", "BACKUP", "CLEAR", "DIS", "DISPLAY", "END", "EXIT", "MOVE", "PING", "PURGE", "QUIT",
    "RECOVER", "REFRESH", "RESET", "RESOLVE", "RESUME", "SET", "START", "STOP", "SUSPEND",
];

pub fn is_script(text: &str) -> bool {
    let mut verbs = text.lines().filter_map(|line| line.split_whitespace().next());
    verbs.any(|verb| DEFINING.iter().any(|it| it.eq_ignore_ascii_case(verb)))
}

pub fn read<'a>(configs: &[&'a Config], report: &mut Report) -> Objects<'a> {
    let mut objects = Objects::new();
    for config in configs {
        let (mut command, mut start, mut keeps_blanks) = (String::new(), 0, false);
        for (index, line) in config.text.lines().enumerate() {
            // `dmpmqcfg -a` puts comments among the lines of a command.
            if line.trim().is_empty() || line.trim_start().starts_with('*') {
                continue;
            }
            if command.is_empty() {
                start = index + 1;
            }
            let line = if keeps_blanks { line.trim_end() } else { line.trim() };
            keeps_blanks = line.ends_with('-');
            match line.strip_suffix(['+', '-']) {
                Some(part) => command.push_str(part),
                None => {
                    let whole = std::mem::take(&mut command) + line;
                    if words(&whole)
                        .and_then(|it| apply(it, config.at(start), &mut objects))
                        .is_none()
                    {
                        let text =
                            "this is not a whole MQSC command, so what it defines is not checked";
                        report.unchecked("not-understood", config.at(start), text);
                    }
                }
            }
        }
        if !command.is_empty() {
            report.unchecked(
                "not-understood",
                config.at(start),
                "the file ends within this command",
            );
        }
    }
    objects
}

/// Each keyword in capitals, with its value. MQ puts a value without quotes in capitals too.
fn words(command: &str) -> Option<Vec<(String, String)>> {
    let (mut words, mut rest) = (Vec::new(), command);
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',');
        if let Some(after) = rest.strip_prefix(';').or(rest.is_empty().then_some("")) {
            let after = after.trim_start();
            return (after.is_empty() || after.starts_with('*')).then_some(words);
        }
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len());
        let keyword = Some(rest[..end].to_ascii_uppercase()).filter(|it| !it.is_empty())?;
        let mut value = String::new();
        rest = rest[end..].trim_start();
        if let Some(inside) = rest.strip_prefix('(') {
            let (mut chars, mut is_quoted, mut last) = (inside.chars(), false, ' ');
            loop {
                let c = chars.next()?;
                match c {
                    '\'' => {
                        value.extend((!is_quoted && last == '\'').then_some(c));
                        is_quoted = !is_quoted;
                    }
                    _ if is_quoted => value.push(c),
                    ')' => break,
                    _ if c.is_whitespace() => {}
                    _ => value.push(c.to_ascii_uppercase()),
                }
                last = c;
            }
            rest = chars.as_str();
        }
        words.push((keyword, value));
    }
}

fn apply<'a>(words: Vec<(String, String)>, at: At<'a>, objects: &mut Objects<'a>) -> Option<()> {
    // A stray `+` has joined two commands.
    if words.iter().skip(1).any(|(word, _)| DEFINING.contains(&word.as_str())) {
        return None;
    }
    let mut words = words.into_iter();
    let Some((verb, _)) = words.next() else { return Some(()) };
    if OTHER_VERBS.contains(&verb.as_str()) {
        return Some(());
    }
    if !DEFINING.contains(&verb.as_str()) && verb != "DELETE" {
        return None;
    }
    let (kind, name) = words.next()?;
    let kind = match &*kind {
        "QMGR" => Type::Manager,
        "QLOCAL" | "QL" => Type::Local,
        "QMODEL" | "QM" => Type::Model,
        "QALIAS" | "QA" => Type::Alias,
        "QREMOTE" | "QR" => Type::Remote,
        "TOPIC" => Type::Topic,
        "SUB" => Type::Subscription,
        _ => return Some(()),
    };
    let key = (kind, name.trim_end().to_owned());
    if verb == "DELETE" {
        objects.remove(&key);
        return Some(());
    }
    let renamed =
        words.map(|(name, value)| (if name == "TARGQ" { "TARGET".into() } else { name }, value));
    let given: HashMap<_, _> = renamed.filter(|(name, _)| KEPT.contains(&name.as_str())).collect();
    let base = match verb.starts_with("ALT") {
        true => objects.get(&key),
        false => given.get("LIKE").and_then(|like| objects.get(&(kind, like.clone()))),
    };
    let mut attributes = base.map(|base| base.attributes.clone()).unwrap_or_default();
    attributes.extend(given);
    objects.insert(key, Object { at, attributes });
    Some(())
}
