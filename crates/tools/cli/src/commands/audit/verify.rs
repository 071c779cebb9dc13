//! `mqseal audit verify`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anyhow::Context as _;
use jiff::civil::Date;
use mqseal_keys::Keyring;
use mqseal_policy::Policy;
use mqseal_trail::{Scope, Verdict};

use crate::commands::key::session::warn;
use crate::context::{Context, Status, printable, say};

#[derive(clap::Args)]
pub struct Args {
    /// Checkpoints that were kept off the host: the checkpoint file, or a syslog file
    #[arg(long, value_name = "FILE")]
    checkpoints: Option<PathBuf>,
    /// Use only this host's checkpoints
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    /// The first day that is kept, if older files were removed on purpose
    #[arg(long, value_name = "DATE")]
    since: Option<Date>,
}

pub fn run(args: &Args, context: &Context) -> anyhow::Result<Status> {
    let policy = Policy::load(&context.policy)?;
    let keyring =
        Keyring::open(&policy.keys.keyring, &policy.keys.master).inspect_err(|error| warn(error));
    let open = |path: &PathBuf| {
        File::open(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let mut checkpoints = args.checkpoints.as_ref().map(open).transpose()?.map(BufReader::new);
    let result = mqseal_trail::verify(Scope {
        dir: &policy.audit.dir,
        key: keyring.as_ref().ok().map(Keyring::audit_key),
        checkpoints: checkpoints.as_mut().map(|file| file as &mut dyn BufRead),
        hosts: &args.hosts,
        since: args.since,
    })
    .context("cannot read the checkpoints")?;
    let (status, verdict) = match result.verdict {
        Verdict::Pass if args.checkpoints.is_some() => (Status::Fine, "PASS: The trail is whole."),
        Verdict::Pass => (
            Status::Fine,
            "PASS: The records are whole. Without --checkpoints, a deleted chain or file may go \
             unseen.",
        ),
        Verdict::Inconclusive => {
            (Status::Inconclusive, "INCONCLUSIVE: Something cannot be told from tampering.")
        }
        Verdict::Fail => (Status::Finding, "FAIL: The trail was changed."),
    };
    if context.json {
        say(serde_json::to_string(&result)?)?;
        return Ok(status);
    }
    let (records, chains, files, checkpoints) =
        (result.records, result.chains, result.files, result.checkpoints);
    say(format!(
        "Records {records}, chains {chains}, files {files}, checkpoints compared {checkpoints}."
    ))?;
    for finding in &result.findings {
        let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
        say(printable(&format!(
            "{}: {}{line}: {}",
            finding.kind.name(),
            finding.file,
            finding.detail
        )))?;
    }
    if result.unlisted > 0 {
        say(format!("and {} more", result.unlisted))?;
    }
    say(verdict)?;
    Ok(status)
}
