//! `mqseal setup ibmmq`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mqseal_policy::Policy;
use serde_json::json;

use super::{ROLLOUT, access, locate};
use crate::context::{Context, Status, printable, say, shell_word};

/// The exit, under an installation's prefix.
pub const MODULE: &str = "lib/mqseal/ibmmq/mqseal";

/// Where a link stands in for a policy whose own path is too long.
const SHORT_PATH: &str = mqseal_policy::DEFAULT_POLICY;

#[derive(clap::Args)]
pub struct Args {
    /// The queue manager's name, for the commands that are printed
    #[arg(long, value_name = "NAME", default_value = "QM1")]
    queue_manager: String,
}

/// Whether a stanza's `Data=`, which MQ trims and cuts at 32 characters, can hold this path.
pub fn fits_stanza(path: &Path) -> bool {
    let is_plain = |c: char| c.is_ascii_graphic() && c != '#' && c != ';';
    path.to_str().is_some_and(|path| path.len() <= 32 && path.chars().all(is_plain))
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<Status> {
    let (policy, path) = (Policy::load(&context.policy)?, std::path::absolute(&context.policy)?);
    let (module, note) = locate(MODULE);
    let is_free = |link: &&str| {
        std::fs::canonicalize(link).ok().is_none_or(|to| Some(to) == path.canonicalize().ok())
    };
    let spare = format!("/etc/mqseal/{}.toml", &policy.digest[..8]);
    let data = match fits_stanza(&path) {
        true => path.clone(),
        false => PathBuf::from(Some(SHORT_PATH).filter(is_free).unwrap_or(&spare)),
    };
    let stanza = format!(
        "ApiExitLocal:\n   Name=mqseal\n   Sequence=900\n   Function=MqsealInit\n   Module={}\n   Data={}",
        printable(&module.to_string_lossy()),
        data.display()
    );
    if context.json {
        say(
            json!({"stanza": stanza, "module": module.to_string_lossy(), "data": data, "policy": path.to_string_lossy()}),
        )?;
        return Ok(Status::Fine);
    }

    let manager = shell_word(&args.queue_manager);
    say(
        "The exit follows IBM's documented interface and has not been run on a real queue manager.",
    )?;
    say(format!("Try it on a scratch one first.{note}\n"))?;
    say(
        "1. Let the queue manager, and any application in bindings mode, use the keys and the trail:\n",
    )?;
    say(access(&policy, "mqm"))?;
    if data != path {
        say("\n   MQ cuts Data= at 32 characters, so give the policy a short name too:\n")?;
        say(format!("mkdir -p /etc/mqseal && ln -s {} {}", shell_word(&path), data.display()))?;
    }
    say(format!("\n2. Define the quarantine queues, in `runmqsc {manager}`:\n"))?;
    let quarantines: BTreeSet<_> = policy.rules.iter().map(|rule| &rule.quarantine).collect();
    for queue in &quarantines {
        say(format!(
            "DEFINE QLOCAL('{}') DEFPSIST(YES) MAXMSGL(104857600) PROPCTL(ALL)",
            printable(queue).replace('\'', "''")
        ))?;
    }
    say("\n3. Give each group of programs its authorities.")?;
    let grant = |kind: &str, name: &str, rest: &str| {
        let profile = if name.is_empty() { String::new() } else { format!(" -n {name}") };
        say(format!("setmqaut -m {manager} -t {kind}{profile} -g {rest}"))
    };
    say("\n   Readers. The exit may look at a message before it removes it, and quarantines one")?;
    say("   that does not open:\n")?;
    grant("qmgr", "", "GROUP +connect +inq")?;
    grant("queue", "QUEUE", "GROUP +get +browse +inq")?;
    for queue in &quarantines {
        grant("queue", &shell_word(queue), "GROUP +put")?;
    }
    if policy.rules.iter().any(|rule| !rule.topics.is_empty()) {
        say(
            "\n   Subscribers need the topic in place of a queue, and publishers +connect and +pub:\n",
        )?;
        grant("topic", "TOPIC", "GROUP +sub +resume")?;
        grant("topic", "TOPIC", "SENDERS +pub")?;
    }
    say("\n   Senders. With +inq the exit sees where a queue streams to:\n")?;
    grant("qmgr", "", "SENDERS +connect")?;
    grant("queue", "QUEUE", "SENDERS +put +inq")?;
    say(
        "\n4. Add this to the queue manager's qm.ini, with the highest Sequence of any exit there,",
    )?;
    say(format!("   and restart it:\n\n{stanza}\n"))?;
    say("An envelope adds up to 160 bytes and the sender's name to a message: check MAXMSGL.\n")?;
    say(ROLLOUT)?;
    Ok(Status::Fine)
}
