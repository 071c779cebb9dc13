//! `mqseal sandbox create` and `define`.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use libmqm_sys as mq;
use mqseal_policy::Policy;
use mqseal_sandbox::{Config, Grant, Profile, Queue, QueueKind, QueueManager, Stanza};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{failure, open};
use crate::commands::setup::ibmmq::{MODULE, fits_stanza};
use crate::context::{Context, Refused, Status, installed, say, shell_word};

/// Where the policy is, for a sandbox whose stanza names only a link to it.
const POLICY_LINK: &str = "policy.toml";

#[derive(clap::Args)]
pub struct CreateArgs {
    /// The folder for its settings and its log
    dir: PathBuf,
}

#[derive(clap::Args)]
pub struct DefineArgs {
    /// The sandbox's folder
    dir: PathBuf,
    /// The queue's name
    queue: String,
    /// How properties reach a reader that has no message handle
    #[arg(long, value_enum, default_value = "compat", ignore_case = true)]
    propctl: Propctl,
    /// Make it an alias of this queue
    #[arg(long, value_name = "QUEUE")]
    alias_of: Option<String>,
    /// Copy each message to this queue, as STREAMQ does
    #[arg(long, value_name = "QUEUE", conflicts_with = "alias_of")]
    streamq: Option<String>,
}

#[derive(clap::Args)]
pub struct GrantArgs {
    /// The sandbox's folder
    dir: PathBuf,
    /// The user, or * for everyone
    user: String,
    /// As for setmqaut, such as +get +browse +inq
    #[arg(required = true)]
    authorities: Vec<String>,
    /// On this queue, or with a final * on all that start so [default: on the queue manager]
    #[arg(long)]
    queue: Option<String>,
    /// On every topic
    #[arg(long, conflicts_with = "queue")]
    topics: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Propctl {
    None,
    Compat,
    All,
    Force,
}

pub fn create(args: &CreateArgs, context: &Context) -> anyhow::Result<Status> {
    let manager = make(&args.dir, &context.policy)?;
    let dir = shell_word(&args.dir);
    if context.json {
        say(json!({"dir": args.dir.to_string_lossy(), "exit": manager.config().exit}))?;
    } else {
        say(format!(
            "Made a sandbox in {dir}. It stands in for IBM MQ, and is no broker.\n\nNext:"
        ))?;
        say(format!(
            "  mqseal sandbox define {dir} QUEUE\n  echo hello | mqseal sandbox put {dir} QUEUE"
        ))?;
        say(format!("  mqseal sandbox get {dir} QUEUE"))?;
    }
    Ok(Status::Fine)
}

/// A new sandbox with the policy's quarantine queues.
pub fn make(dir: &Path, policy: &Path) -> anyhow::Result<QueueManager> {
    let (path, policy) = (std::path::absolute(policy)?, Policy::load(policy)?);
    let data = if fits_stanza(&path) { path.clone() } else { short_link(&path)? };
    let module = installed(MODULE).map(|module| module.display().to_string());
    let stanza = Stanza { module, function: "MqsealInit".into(), data: data.display().to_string() };
    match QueueManager::create(dir, &Config { exit: Some(stanza), ..Config::default() }) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            bail!(Refused(format!(
                "{} is a sandbox already: choose another folder",
                dir.display()
            )));
        }
        made => made.with_context(|| format!("cannot make a sandbox in {}", dir.display()))?,
    };
    if data != path {
        // It fails only if the sandbox shares the policy's folder, and then the policy is there.
        let _ = std::os::unix::fs::symlink(&path, dir.join(POLICY_LINK));
    }
    let manager = open(dir)?;
    for rule in policy.rules.iter().filter(|rule| manager.definition(&rule.quarantine).is_none()) {
        manager
            .define(Queue::local(&rule.quarantine))
            .map_err(|reason| failure("DEFINE", reason))?;
    }
    Ok(manager)
}

/// Makes the stanza's short link again, if the system has cleared it away.
pub fn mend_link(dir: &Path, manager: &QueueManager) {
    let missing =
        manager.config().exit.as_ref().is_some_and(|exit| !Path::new(&exit.data).exists());
    if let Some(policy) = std::fs::read_link(dir.join(POLICY_LINK)).ok().filter(|_| missing) {
        let _ = short_link(&policy);
    }
}

/// A link to `policy` that fits `Data=`, in a folder that only this user can write.
fn short_link(policy: &Path) -> anyhow::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let folder = PathBuf::from(format!("/tmp/mqseal-{user}"));
    let _ = DirBuilder::new().mode(0o755).create(&folder);
    let is_own = |it: std::fs::Metadata| it.is_dir() && it.uid() == user && it.mode() & 0o022 == 0;
    if !folder.symlink_metadata().is_ok_and(is_own) {
        bail!(
            "{} is not this user's own folder: remove it, or give the policy a path of at most 32 characters",
            folder.display()
        );
    }
    let link =
        folder.join(hex::encode(&Sha256::digest(policy.as_os_str().as_encoded_bytes())[..4]));
    if std::fs::read_link(&link).ok().as_deref() != Some(policy) {
        std::os::unix::fs::symlink(policy, &link)
            .with_context(|| format!("cannot make {}", link.display()))?;
    }
    Ok(link)
}

pub fn define(args: &DefineArgs, context: &Context) -> anyhow::Result<Status> {
    let manager = open(&args.dir)?;
    if let Some(bad) = [&args.queue]
        .into_iter()
        .chain(&args.alias_of)
        .chain(&args.streamq)
        .find(|it| !Queue::is_valid_name(it))
    {
        bail!(
            "{bad:?} is not a queue's name: use up to 48 letters, digits and the characters . _ / %"
        );
    }
    if args.alias_of.is_some() && manager.depth(&args.queue).is_some_and(|depth| depth > 0) {
        bail!(Refused(format!("{} holds messages, so it cannot become an alias", args.queue)));
    }
    let propctl = match args.propctl {
        Propctl::None => mq::MQPROP_NONE,
        Propctl::Compat => mq::MQPROP_COMPATIBILITY,
        Propctl::All => mq::MQPROP_ALL,
        Propctl::Force => mq::MQPROP_FORCE_MQRFH2,
    };
    let kind = args.alias_of.clone().map_or(QueueKind::Local, QueueKind::Alias);
    let stream_queue = args.streamq.clone().unwrap_or_default();
    let queue = Queue { propctl, stream_queue, ..Queue::of(&args.queue, kind) };
    manager.define(queue).map_err(|reason| failure("DEFINE", reason))?;
    if context.json {
        say(json!({"queue": args.queue}))?
    } else {
        say(format!("Defined {}.", args.queue))?
    }
    Ok(Status::Fine)
}

pub fn grant(args: &GrantArgs, context: &Context) -> anyhow::Result<Status> {
    let profile = match &args.queue {
        Some(queue) => Profile::Queue(queue.clone()),
        None if args.topics => Profile::Topic("SYSTEM.BASE.TOPIC".into()),
        None => Profile::Manager,
    };
    let grant = Grant::new(&args.user, profile, &args.authorities.join(" ")).map_err(|word| {
        let known: Vec<_> = Grant::names().collect();
        anyhow::anyhow!("{word:?} is not an authority: use +{}", known.join(", +"))
    })?;
    open(&args.dir)?.grant(grant.clone()).map_err(|reason| failure("setmqaut", reason))?;
    if context.json {
        say(json!(grant))?;
    } else {
        say("Granted. Every user but mqm now holds only what they were granted.")?;
    }
    Ok(Status::Fine)
}
