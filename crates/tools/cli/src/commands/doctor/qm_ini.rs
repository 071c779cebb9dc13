//! The exit's stanza in `qm.ini` or `mqs.ini`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use mqseal_policy::{DEFAULT_POLICY, Policy};

use super::access::Account;
use super::report::{At, Report};
use super::{Config, coverage};

const FUNCTION: &str = "MqsealInit";
const DATA_LENGTH: usize = 32;
const KNOWN: [&str; 12] = [
    "ExitPath",
    "Log",
    "Service",
    "ServiceComponent",
    "Channels",
    "TCP",
    "SSL",
    "ApiExitLocal",
    "ApiExitCommon",
    "ApiExitTemplate",
    "AllQueueManagers",
    "QueueManager",
];

struct Stanza<'a> {
    name: &'a str,
    at: At<'a>,
    /// By the key in lower case. The last of a key counts.
    values: HashMap<String, &'a str>,
}

impl<'a> Stanza<'a> {
    fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    fn get(&self, key: &str) -> &'a str {
        self.values.get(key).copied().unwrap_or_default()
    }

    fn is_mqseal(&self) -> bool {
        let module = self.get("module").rsplit('/').next().unwrap_or_default();
        self.get("function").eq_ignore_ascii_case(FUNCTION)
            || matches!(module, "mqseal" | "mqseal_r")
    }
}

pub fn is_ini(text: &str) -> bool {
    let mut names = text.lines().filter_map(heading);
    names.any(|name| KNOWN.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

fn heading(line: &str) -> Option<&str> {
    let name = line.trim().strip_suffix(':')?.trim_end();
    (!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric())).then_some(name)
}

fn stanzas<'a>(config: &'a Config, report: &mut Report) -> Vec<Stanza<'a>> {
    let mut stanzas: Vec<Stanza> = Vec::new();
    for (index, line) in config.text.lines().map(str::trim).enumerate() {
        let at = config.at(index + 1);
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        match (heading(line), line.split_once('='), stanzas.last_mut()) {
            (Some(name), ..) => stanzas.push(Stanza { name, at, values: HashMap::new() }),
            (_, Some((key, value)), Some(stanza)) => {
                stanza.values.insert(key.trim().to_ascii_lowercase(), value.trim());
            }
            _ => report.unchecked("not-understood", at, "this is no stanza, setting or comment"),
        }
    }
    stanzas
}

pub fn check(configs: &[&Config], policy: &Policy, account: &Account, report: &mut Report) {
    let all: Vec<_> = configs.iter().flat_map(|config| stanzas(config, report)).collect();
    let exits = all.iter().filter(|it| it.is("ApiExitLocal") || it.is("ApiExitCommon"));
    let (ours, others): (Vec<_>, Vec<_>) = exits.partition(|exit| exit.is_mqseal());
    coverage::backlog(policy, report);
    let Some(exit) = ours.first() else {
        let text = "no ApiExitLocal or ApiExitCommon stanza loads mqseal, so nothing is sealed; \
                    add the one that `mqseal setup ibmmq` prints";
        return report.problem("not-loaded", configs[0].at(0), text);
    };
    let at = exit.at;
    for again in &ours[1..] {
        report.problem("loaded-twice", again.at, "mqseal has a stanza already; remove one");
    }
    if exit.get("function") != FUNCTION || exit.get("name").is_empty() {
        report.problem("stanza", at, format!("the stanza needs a Name, and Function={FUNCTION}"));
    }
    match exit.get("sequence").parse::<u64>() {
        Err(_) => report.problem("stanza", at, "the stanza needs a number, as in Sequence=900"),
        Ok(sequence) => {
            let is_later =
                |it: &&&Stanza| !it.get("sequence").parse().is_ok_and(|it: u64| it < sequence);
            let later: Vec<_> = others.iter().filter(is_later).collect();
            if later.is_empty() {
                report.ok("plugin-order", at, "mqseal has the highest Sequence of these exits");
            }
            for other in later {
                let text = format!(
                    "the exit {:?} does not come before mqseal's Sequence={sequence}, so it is shown \
                     envelopes, and what it redirects can be stored in clear; give mqseal the highest",
                    other.get("name")
                );
                report.problem("plugin-order", other.at, text);
            }
        }
    }
    match exit.get("data") {
        data if data.len() > DATA_LENGTH => {
            let text =
                "MQ cuts Data= at 32 characters; make the link that `mqseal setup ibmmq` prints";
            report.problem("stanza", at, text);
        }
        "" => coverage::same_policy(Path::new(DEFAULT_POLICY), at, policy, account, report),
        data => coverage::same_policy(Path::new(data), at, policy, account, report),
    }
    module(exit, &all, account, report);
}

/// Threaded programs load the module with `_r` after its name.
fn module(exit: &Stanza, all: &[Stanza], account: &Account, report: &mut Report) {
    let name = exit.get("module");
    if name.is_empty() {
        return report.problem("stanza", exit.at, "the stanza needs a Module");
    }
    let set = all.iter().rev().find(|it| it.is("ExitPath")).map(|it| it.get("exitsdefaultpath64"));
    let folders = set.filter(|it| !it.is_empty()).unwrap_or("/var/mqm/exits64");
    let places: Vec<_> = folders.split(':').map(|folder| Path::new(folder).join(name)).collect();
    let plain = places.iter().find(|path| path.exists()).unwrap_or(&places[0]);
    let threaded = PathBuf::from(format!("{}_r", plain.display()));
    if account.reads("the exit", plain, report)
        & account.reads("the threaded exit", &threaded, report)
    {
        report.ok("plugin-files", At::file(plain), "the exit and its threaded copy can be read");
    }
}
