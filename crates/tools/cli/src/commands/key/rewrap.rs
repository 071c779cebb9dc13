//! `mqseal key rewrap`.

use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use mqseal_keys::{Edit, Error, Keyring, describe_master, provide_master};
use mqseal_policy::{Master, Policy};
use mqseal_trail::Action;
use serde_json::json;

use super::session::Session;
use crate::context::{Context, Status, printable, say, shell_word};

#[derive(clap::Args)]
pub struct Args {
    /// A copy of the policy that names the new master key. A missing key file, or a missing
    /// key on a PKCS#11 token, is made
    #[arg(long, value_name = "NEW_POLICY")]
    to: PathBuf,
    /// Let both master keys work until `policy apply NEW_POLICY`, so that no call fails
    #[arg(long)]
    stage: bool,
}

pub fn run(args: &Args, context: &Context) -> anyhow::Result<Status> {
    let stage = if args.stage { " --stage" } else { "" };
    let command = format!("rewrap{stage} --to {}", args.to.display());
    Session::run(context, Action::Key, command, |session| {
        let to = new_master(&args.to, &session.policy)?;
        let mut edit = begin(session, &to)?;
        let made = provide_master(&to)?;
        if let (true, Master::File(file)) = (made, &to) {
            share_like(file, &session.policy.keys.master).with_context(|| {
                format!("cannot give {} the owner and mode of the old secret", file.display())
            })?;
        }
        if args.stage { edit.start_rewrap(&to) } else { edit.rewrap(&to) }?;
        let keyring = session.commit(edit, &[])?;

        let master = describe_master(&to);
        if context.json {
            let (staged, digest) = (args.stage, keyring.digest());
            say(json!({ "master": master, "created": made, "staged": staged, "digest": digest }))?;
            return Ok(Status::Fine);
        }
        if made {
            say(printable(&format!("Made {master}. Back it up.")))?;
        }
        let apply = format!("mqseal policy apply {}", shell_word(&args.to));
        say(printable(&if args.stage {
            format!("The keyring now also opens with {master}. To drop the old one, run: {apply}")
        } else if to == session.policy.keys.master {
            format!("The keyring has a new root key, under {master}. Back up the keyring.")
        } else {
            format!(
                "The keyring now opens only with {master}. Until the live policy names it, a \
                 process that starts has no keys. Run now: {apply}"
            )
        }))?;
        Ok(Status::Fine)
    })
}

/// The brokers that could read the old master's secret must be able to read the new one.
fn share_like(file: &Path, old: &Master) -> std::io::Result<()> {
    let old = old.secret_file().metadata()?;
    chown(file, Some(old.uid()), Some(old.gid()))?;
    std::fs::set_permissions(file, old.permissions())
}

/// Also takes a keyring that is under `to` already, so that a killed command can be repeated.
fn begin(session: &Session, to: &Master) -> Result<Edit, Error> {
    match session.edit() {
        Err(error @ Error::WrongMaster { .. }) => {
            let keyring = Keyring::open(&session.policy.keys.keyring, to).map_err(|_| error)?;
            session.use_key_of(&keyring);
            Edit::begin_from(&keyring, to)
        }
        other => other,
    }
}

/// The file may be a draft for `policy apply`, whose paths start at the live policy's folder,
/// or a policy in a folder of its own. The reading that names the live keyring is the one meant.
fn new_master(file: &Path, live: &Policy) -> anyhow::Result<Master> {
    let bytes = mqseal_policy::read_file(file)?;
    let real = |policy: &Policy| policy.keys.keyring.canonicalize().ok();
    let mut masters = Vec::new();
    for at in [&live.path, file] {
        let policy = Policy::from_draft(&bytes, file, at)?;
        if real(&policy) == real(live) && !masters.contains(&policy.keys.master) {
            masters.push(policy.keys.master);
        }
    }
    match &masters[..] {
        [master] => Ok(master.clone()),
        [] => bail!(
            "{} names another keyring than {}; change only `master` under [keys]",
            file.display(),
            live.keys.keyring.display(),
        ),
        _ => bail!(
            "the relative paths of `master` in {} could start at its folder or at the live \
             policy's; make them absolute, or put the file beside the live policy",
            file.display(),
        ),
    }
}
