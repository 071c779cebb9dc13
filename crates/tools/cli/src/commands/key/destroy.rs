//! `mqseal key destroy`.

use std::path::PathBuf;

use anyhow::bail;
use mqseal_envelope::KeyId;
use mqseal_interceptor::Spool;
use mqseal_trail::Action;

use super::list::{describe, key_json};
use super::needs::{Objection, objection, waiting_in};
use super::sealers::{Sealers, Stopped};
use super::session::{Session, find_key, warn};
use crate::brokers::Broker;
use crate::context::{Context, Refused, Status, say};

#[derive(clap::Args)]
pub struct Args {
    /// The key's id, from `key list`
    #[arg(required_unless_present = "tenant")]
    id: Option<String>,
    /// Destroy every key of this tenant instead
    #[arg(long, value_name = "NAME", conflicts_with = "id")]
    tenant: Option<String>,
    /// The stores, logs and backups that must not need the key
    #[arg(long, value_name = "PATH", num_args = 1.., required_unless_present_any = ["force", "broker"])]
    scan: Vec<PathBuf>,
    /// A running broker in which no waiting message may need the key. It may be repeated
    #[arg(long, value_name = "BROKER")]
    broker: Vec<Broker>,
    /// Another host, or one process there, that the trail shows as running and you know is not
    #[arg(long, value_name = "HOST[:PID]")]
    stopped: Vec<Stopped>,
    /// Destroy it whatever needs it. Those messages can never be read again
    #[arg(long)]
    force: bool,
}

pub fn run(args: &Args, context: &Context) -> anyhow::Result<Status> {
    let command = if args.force { "destroy --force" } else { "destroy" };
    Session::run(context, Action::Key, command, |session| {
        // Tried first, so that a mistake does not wait for a long scan. No lock is held during it.
        let (edit, doomed) = destroy(args, session)?;
        let inventory = edit.before().inventory().clone();
        drop(edit);
        let sealers = Sealers::before_scan(session, &doomed, &args.stopped, args.force)?;
        let spool = Spool::new(&session.policy.audit.dir);
        let waiting = args.broker.iter().find_map(|it| waiting_in(it, session, &doomed));
        match waiting.or_else(|| objection(&args.scan, spool.dir(), &doomed, &inventory)) {
            Some(Objection { cause, .. }) if args.force => warn(cause.replace('\n', ";")),
            Some(Objection { cause, next }) => {
                bail!(Refused(format!("{cause}\nNothing was destroyed. {next}, or add --force")));
            }
            None => {}
        }
        let (edit, destroyed) = destroy(args, session)?;
        if destroyed != doomed && !args.force {
            bail!(Refused("the keyring changed during the scan: run the command again".into()));
        }
        sealers.after_scan(edit.before().inventory())?;
        let keyring = session.commit(edit, &destroyed)?;
        for key in destroyed.iter().filter_map(|id| keyring.inventory().find(id)) {
            if context.json {
                say(key_json(key))?
            } else {
                say(format!("Destroyed key {}.", describe(key)))?
            }
        }
        if !context.json {
            say(
                "Merge this keyring into every other host's. Older backups of it still hold the key.",
            )?;
        }
        Ok(Status::Fine)
    })
}

fn destroy(args: &Args, session: &Session) -> anyhow::Result<(mqseal_keys::Edit, Vec<KeyId>)> {
    let mut edit = session.edit()?;
    let keys = match (&args.tenant, &args.id) {
        (Some(tenant), _) => {
            let rule = session.policy.rules.iter().find(|rule| rule.tenant_name() == Some(tenant));
            if let Some(rule) = rule.filter(|_| !args.force) {
                bail!(Refused(format!(
                    "rule {:?} still seals for this tenant: take its rules out of the policy, or add --force",
                    rule.name
                )));
            }
            edit.destroy_tenant(tenant)?
        }
        (None, id) => {
            let id = find_key(edit.before().inventory(), id.as_deref().unwrap_or_default())?.id;
            edit.destroy(&id)?;
            vec![id]
        }
    };
    Ok((edit, keys))
}
