//! `mqseal policy apply`.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use jiff::Timestamp;
use mqseal_keys::{Edit, Inventory, Keyring};
use mqseal_policy::{OnFailure, Policy, Warning};
use mqseal_trail::{Action, Event, Outcome, Trail};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{check, owners, report};
use crate::context::{Context, Refused, Status, printable, say};

#[derive(clap::Args)]
pub struct Args {
    /// The new policy. Its relative paths start at the live policy's folder
    file: PathBuf,
    /// Apply it even if it names a keyring that is no copy of the live one
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<Status> {
    let applied = apply(&args, &context.policy).context("the live policy is unchanged")?;
    let Applied { policy, created, warnings } = applied;
    if context.json {
        say(json!({
            "policy": policy.path.to_string_lossy(),
            "digest": policy.digest,
            "rules": policy.rules.len(),
            "keys_created": created,
            "warnings": report::warnings_json(&warnings),
        }))?;
        return Ok(Status::Fine);
    }
    report::print_warnings(&args.file, &warnings)?;
    say(printable(&format!(
        "Applied to {}: {}, {}. Running brokers follow within 5 seconds.",
        policy.path.display(),
        report::count(policy.rules.len(), "rule"),
        report::count(created.len(), "new key"),
    )))?;
    Ok(Status::Fine)
}

struct Applied {
    policy: Policy,
    created: Vec<String>,
    warnings: Vec<Warning>,
}

/// The rename is the last step that can fail.
fn apply(args: &Args, live: &Path) -> anyhow::Result<Applied> {
    let bytes = mqseal_policy::read_file(&args.file)?;
    let policy = Policy::from_draft(&bytes, &args.file, live)?;
    let unwritable = || format!("cannot write {}", policy.path.display());
    let folder = policy.path.parent().unwrap_or(Path::new("/"));
    let lock = File::open(folder).with_context(|| {
        format!("{}; name the live policy with --policy, or run `mqseal init`", unwritable())
    })?;
    // Keeps two applies in order, on a file system that can lock a folder.
    let _ = lock.lock();
    let master = &policy.keys.master;
    let keyring = Keyring::open(&policy.keys.keyring, master).context("the keys do not open")?;
    let previous = Policy::load(live).ok();
    if let Some(previous) = previous.as_ref().filter(|_| !args.force) {
        refuse_foreign(previous, &keyring)?;
    }
    let staged = stage(&policy.path, folder, &bytes).with_context(unwritable)?;

    let mut edit = Edit::begin_from(&keyring, master)?;
    let created: Vec<_> = edit.sync(owners(&policy))?.iter().map(|id| id.short()).collect();
    let mut keyring = edit.commit()?;

    let mut warnings = policy.warnings();
    let trail = trail(&policy, &keyring);
    let was = previous.map_or("none".to_owned(), |previous| previous.digest);
    let detail = format!("apply, replacing {was}; {}", report::count(created.len(), "new key"));
    let user = super::super::init::current_user().unwrap_or_default();
    let record = |outcome| {
        let (user, policy, detail) = (&*user, &*policy.digest, &*detail);
        trail.record(&Event { user, policy, detail, ..Event::new(Action::Policy, outcome) })
    };
    match (record(Outcome::Ok), policy.audit.on_failure) {
        (Ok(()), _) => {}
        (Err(error), OnFailure::Refuse) => {
            bail!("{error}; make the folder, or correct [audit].dir")
        }
        (Err(error), OnFailure::Continue) => {
            warnings.push(Warning::new("not-recorded", error.to_string()));
        }
    }
    if let Err(failure) = staged.persist(&policy.path) {
        let _ = record(Outcome::Failed);
        return Err(failure.error).with_context(unwritable);
    }
    // The old master key stays valid until the policy that replaces it is safely on disk.
    if lock.sync_all().is_ok() && keyring.inventory().is_rewrapping() {
        let finished = Edit::begin_from(&keyring, master)
            .and_then(|mut edit| edit.finish_rewrap().and_then(|_| edit.commit()));
        keyring = finished.unwrap_or(keyring);
    }
    warnings.extend(check::key_warnings(&policy, keyring.inventory(), Timestamp::now()));
    Ok(Applied { policy, created, warnings })
}

fn refuse_foreign(live: &Policy, keyring: &Keyring) -> Result<(), Refused> {
    match Inventory::read(&live.keys.keyring) {
        Ok(old) if old.id() != keyring.id() && !old.keys().is_empty() => Err(Refused(format!(
            "{} is no copy of the live keyring {}, so no waiting message would open; keep \
             `keyring` as it is, or drain the queues, pass --force and restart the brokers",
            keyring.path().display(),
            live.keys.keyring.display(),
        ))),
        _ => Ok(()),
    }
}

/// Writes the new file beside the old one, with the same owner and access.
fn stage(live: &Path, folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut staged = tempfile::Builder::new().prefix(".policy-").tempfile_in(folder)?;
    let file = staged.as_file_mut();
    match live.metadata() {
        Ok(old) if old.is_file() => {
            fchown(&*file, Some(old.uid()), Some(old.gid())).map_err(|error| {
                io::Error::other(format!("its owner cannot be kept ({error}); run this as root"))
            })?;
            let mut value = vec![0; 64 << 10];
            for name in ["system.posix_acl_access", "security.selinux"] {
                if let Ok(length) = rustix::fs::getxattr(live, name, &mut value[..]) {
                    let flags = rustix::fs::XattrFlags::empty();
                    rustix::fs::fsetxattr(&*file, name, &value[..length], flags)?;
                }
            }
            file.set_permissions(old.permissions())?;
        }
        Err(_) if !live.is_symlink() => file.set_permissions(Permissions::from_mode(0o644))?,
        _ => return Err(io::Error::other("it is not a file, or a link to one")),
    }
    file.write_all(bytes)?;
    file.sync_all()?;
    Ok(staged)
}

fn trail(policy: &Policy, keyring: &Keyring) -> Trail {
    let trail = Trail::new(mqseal_interceptor::trail_config(policy, "mqseal"));
    trail.set_key(keyring.audit_key());
    trail
}
