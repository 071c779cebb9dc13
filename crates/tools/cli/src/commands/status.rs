//! `mqseal status`: what the trail says about the present.

use jiff::Timestamp;
use mqseal_interceptor::Spool;
use mqseal_keys::Inventory;
use mqseal_policy::Policy;
use mqseal_trail::{Liveness, Process, Records};
use serde_json::json;

use super::audit::log::warn_of_unread;
use super::audit::parse_time;
use crate::context::{Context, Status, printable, say};
use crate::table;

#[derive(clap::Args)]
pub struct Args {
    /// Count from this time on: a date, or an age such as 24h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<Status> {
    let policy = Policy::load(&context.policy)?;
    let keyring = Inventory::read(&policy.keys.keyring).map(|keys| keys.digest().to_owned()).ok();
    let mut records = Records::open(&policy.audit.dir, None);
    let trail = mqseal_trail::Status::of(records.by_ref(), args.since);
    let waiting = Spool::new(&policy.audit.dir).waiting();
    let status = match warn_of_unread(&records) {
        _ if !waiting.is_empty() => Status::Finding,
        status => status,
    };
    if context.json {
        let spool = waiting.iter().map(
            |((broker, queue), count)| json!({"broker": broker, "queue": queue, "messages": count}),
        );
        say(json!({
            "policy": policy.digest,
            "keyring": keyring,
            "processes": trail.processes,
            "ended": trail.ended,
            "rules": trail.rules,
            "unrecorded": trail.unrecorded,
            "spool": spool.collect::<Vec<_>>(),
        }))?;
        return Ok(status);
    }

    let keyring = keyring.unwrap_or_else(|| "unreadable".into());
    say(format!("Policy {}, keyring {keyring}.\n", policy.digest))?;
    if trail.processes.is_empty() {
        say(format!("No process is using them. {} did, and have ended.", trail.ended))?;
    } else {
        let rows = trail.processes.iter().map(|process| row(process, &policy.digest, &keyring));
        table::print(
            ["HOST", "PID", "PROGRAM", "STATE", "POLICY", "KEYRING", "LAST RECORD"],
            rows,
        )?;
    }
    for (process, why) in trail.processes.iter().filter_map(|it| Some((it, it.rejected.as_ref()?)))
    {
        say(printable(&format!(
            "Process {} turned down a policy: {why}",
            process.pid.unwrap_or(0)
        )))?;
    }
    for process in &trail.processes {
        if let (Some(why), Some(when)) = (&process.keyring_error, process.loaded) {
            say(printable(&format!(
                "Process {} cannot reload the keyring, and has used its last good copy since \
                 {when:.0}: {why}",
                process.pid.unwrap_or(0)
            )))?;
        }
        if let (Some(lacks), Some(when)) = (&process.keyring_lacks, process.loaded) {
            let pid = process.pid.unwrap_or(0);
            say(printable(&format!("Process {pid} found at {when:.0} that {lacks}.")))?;
        }
    }
    if !trail.rules.is_empty() {
        say("")?;
        let rows = trail.rules.iter().map(|(rule, it)| {
            let [put, get, browse, refused, failed, quarantined, recovered] =
                [it.put, it.get, it.browse, it.refused, it.failed, it.quarantined, it.recovered]
                    .map(|n| n.to_string());
            [rule.clone(), put, get, browse, refused, failed, quarantined, recovered]
        });
        table::print(
            ["RULE", "PUT", "GET", "BROWSE", "REFUSED", "FAILED", "QUARANTINED", "RECOVERED"],
            rows,
        )?;
    }
    if trail.unrecorded > 0 {
        say(format!("\n{} events could not be recorded when they happened.", trail.unrecorded))?;
    }
    for ((broker, queue), count) in &waiting {
        say(printable(&format!(
            "In the spool: {count} for {queue} on {broker}. Define that queue, or make room on it."
        )))?;
    }
    Ok(status)
}

fn row(process: &Process, policy: &str, keyring: &str) -> [String; 7] {
    let compared =
        |used: &str, now: &str| if used == now { "current".into() } else { used.to_owned() };
    [
        process.host.clone(),
        process.pid.map(|pid| pid.to_string()).unwrap_or_default(),
        process.program.clone(),
        if process.state == Liveness::Running { "running" } else { "unknown" }.into(),
        compared(&process.policy, policy),
        compared(&process.keyring, keyring),
        format!("{:.0}", process.last_record),
    ]
}
