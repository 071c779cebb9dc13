//! `mqseal key destroy`.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::bail;
use mqseal_envelope::KeyId;
use mqseal_interceptor::Spool;
use mqseal_stores::{Content, Limits};
use mqseal_trail::Action;

use super::list::{describe, key_json};
use super::sealers::{Sealers, Stopped};
use super::session::{Session, find_key, warn};
use crate::commands::policy::report::count;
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
    #[arg(long, value_name = "PATH", num_args = 1.., required_unless_present = "force")]
    scan: Vec<PathBuf>,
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
        let doomed = destroy(args, session)?.1;
        let sealers = Sealers::before_scan(session, &doomed, &args.stopped, args.force)?;
        let mut paths = args.scan.clone();
        let spool = Spool::new(&session.policy.audit.dir);
        paths.extend(spool.dir().exists().then(|| spool.dir().to_owned()));
        match objection(&paths, &doomed, args.scan.is_empty()) {
            Some(objection) if args.force => warn(objection.replace('\n', ";")),
            Some(objection) => bail!(Refused(format!(
                "{objection}\nNothing was destroyed. Wait until the broker has dropped those files, or add --force"
            ))),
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

/// Why the stores do not show that the keys can go.
fn objection(paths: &[PathBuf], keys: &[KeyId], nothing_given: bool) -> Option<String> {
    let (mut messages, mut places) = (HashSet::new(), BTreeMap::<String, usize>::new());
    let coverage =
        mqseal_stores::for_each(paths, Limits { hold: 0, ..Limits::default() }, |found| {
            let is_quote = found.message.is_some_and(|it| it.report)
                && matches!(found.content, Content::Broken { .. });
            if let Some(header) =
                found.content.header().filter(|it| keys.contains(&it.key) && !is_quote)
                && messages.insert(header.nonce)
            {
                let on = found
                    .message
                    .map(|it| format!(" on {}", it.destination.name))
                    .unwrap_or_default();
                *places.entry(format!("{}{on}", found.place.path.display())).or_default() += 1;
            }
        });
    let places = places.iter().take(20).map(|(place, count)| format!("\n  {count} in {place}"));
    match coverage.gaps.first() {
        _ if !messages.is_empty() => Some(format!(
            "the key is needed by {}:{}",
            count(messages.len(), "message"),
            places.collect::<String>()
        )),
        Some(gap) => Some(format!("the scan is not complete: {gap}")),
        None if coverage.files == 0 && !nothing_given => {
            Some("the scan found no file to read".into())
        }
        None => None,
    }
}
