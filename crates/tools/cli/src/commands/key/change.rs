//! `mqseal key sync`, `rotate`, `activate`, `disable`, `enable` and `merge`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::anyhow;
use mqseal_envelope::KeyId;
use mqseal_keys::{Edit, Error, Keyring, State, create_keyring, describe_master, provide_master};
use mqseal_policy::Policy;
use mqseal_trail::Action;

use super::list::{describe, key_json};
use super::session::{Session, find_key, warn};
use crate::commands::policy::owners;
use crate::context::{Context, Refused, Status, printable, say};

#[derive(clap::Args)]
pub struct SyncArgs {
    /// Start a keyring where there is none. It opens nothing that an earlier keyring sealed
    #[arg(long)]
    new: bool,
}

#[derive(clap::Args)]
pub struct RotateArgs {
    /// The rule's name in the policy
    rule: String,
    /// Make a key that only opens, to hand to every host before `key activate`
    #[arg(long)]
    stage: bool,
}

#[derive(clap::Args)]
pub struct KeyArgs {
    /// The key's id, from `key list`
    id: String,
}

#[derive(clap::Args)]
pub struct MergeArgs {
    /// The other copy. It is only read
    file: PathBuf,
    /// A policy that names the copy's master key, if the copy is from before a rewrap
    #[arg(long, value_name = "POLICY")]
    from: Option<PathBuf>,
}

pub fn sync(args: &SyncArgs, context: &Context) -> anyhow::Result<Status> {
    let command = if args.new { "sync --new" } else { "sync" };
    Session::run(context, Action::Key, command, |session| {
        let mut edit = if args.new { start_keyring(session, context)? } else { session.edit()? };
        let made = edit.sync(owners(&session.policy))?;
        let keyring = session.commit(edit, &made)?;
        report(context, &keyring, &made, "Every rule has its keys.")
    })
}

pub fn rotate(args: &RotateArgs, context: &Context) -> anyhow::Result<Status> {
    let command = if args.stage { "rotate --stage" } else { "rotate" };
    Session::run(context, Action::Key, command, |session| {
        let (policy, name) = (&session.policy, &args.rule);
        let rule = policy.rule(name).ok_or_else(|| match policy.nearest_rule(name) {
            Some(nearest) => anyhow!("the policy has no rule {name:?}; did you mean {nearest:?}?"),
            None => anyhow!("the policy has no rule {name:?}; `mqseal key list` shows the rules"),
        })?;
        let mut edit = session.edit()?;
        let add = if args.stage { Edit::stage } else { Edit::rotate };
        let id = add(&mut edit, &rule.name, rule.tenant_name())?;
        let keyring = session.commit(edit, &[id])?;
        let staged = format!(
            "Merge the keyring into every other host's, then run: mqseal key activate {}",
            id.short()
        );
        report(context, &keyring, &[id], if args.stage { &staged } else { SEALS_NOW })
    })
}

pub fn activate(args: &KeyArgs, context: &Context) -> anyhow::Result<Status> {
    Session::run(context, Action::Key, "activate", |session| {
        let mut edit = session.edit()?;
        let id = find_key(edit.before().inventory(), &args.id)?.id;
        edit.activate(&id)?;
        report(context, &session.commit(edit, &[id])?, &[id], SEALS_NOW)
    })
}

pub fn disable(args: &KeyArgs, context: &Context) -> anyhow::Result<Status> {
    Session::run(context, Action::Key, "disable", |session| {
        let mut edit = session.edit()?;
        let id = find_key(edit.before().inventory(), &args.id)?.id;
        edit.disable(&id)?;
        let ending = format!(
            "Running brokers follow within 5 seconds. Merge this keyring into every other \
             host's. To undo it, run: mqseal key enable {}",
            id.short()
        );
        report(context, &session.commit(edit, &[id])?, &[id], &ending)
    })
}

pub fn enable(args: &KeyArgs, context: &Context) -> anyhow::Result<Status> {
    Session::run(context, Action::Key, "enable", |session| {
        let mut edit = session.edit()?;
        let id = find_key(edit.before().inventory(), &args.id)?.id;
        edit.enable(&id)?;
        let ending = "Running brokers open its messages within 5 seconds. Merge this keyring into \
                      every other host's.";
        report(context, &session.commit(edit, &[id])?, &[id], ending)
    })
}

pub fn merge(args: &MergeArgs, context: &Context) -> anyhow::Result<Status> {
    Session::run(context, Action::Key, format!("merge {}", args.file.display()), |session| {
        let its_policy = args.from.as_ref().map(Policy::load).transpose()?;
        let mut edit = session.edit()?;
        let merged = edit.merge(&args.file, its_policy.as_ref().map(|policy| &policy.keys.master));
        let changed = merged.map_err(|error| match error {
            Error::Missing { path } => anyhow!("there is no file {}", path.display()),
            Error::WrongMaster { .. } if args.from.is_none() => anyhow!(
                "{} is under another master key than {}. If it is from before a rewrap, name \
                 the policy of that time with --from",
                args.file.display(),
                describe_master(&session.policy.keys.master),
            ),
            other => other.into(),
        })?;
        let labels = token_labels(&session.policy, edit.before());
        let staged = edit.before().inventory().staged_masters();
        let keyring = session.commit(edit, &changed)?;
        if keyring.inventory().staged_masters() > staged.max(1) {
            warn(
                "the two copies were staged for different master keys, and each of those now \
                 opens the keyring. Run `mqseal key rewrap --stage` again with the one to keep",
            );
        }
        let now = token_labels(&session.policy, &keyring);
        for (rule, _) in
            labels.iter().filter(|&(rule, label)| now.get(rule).is_some_and(|now| now != label))
        {
            warn(format_args!(
                "both copies made a token key for rule {rule:?}, and the other's is older and \
                 takes over. On IBM MQ, make again any subscription here that delivers to a named \
                 queue and selects on a searchable property"
            ));
        }
        let summary = if changed.is_empty() { "No key changed" } else { "Merged" };
        let ending = format!("{summary}. Equal copies have the digest {}.", keyring.digest());
        report(context, &keyring, &changed, &ending)
    })
}

/// What tells each rule's token key from another, for the rules that use one.
fn token_labels(policy: &Policy, keyring: &Keyring) -> BTreeMap<String, String> {
    let labels = policy.rules.iter().filter_map(|rule| {
        let tokenizer =
            keyring.tokenizer(&rule.name, rule.tenant_name(), rule.searchable.first()?)?;
        Some((rule.name.clone(), tokenizer.label().to_owned()))
    });
    labels.collect()
}

/// Shows the keys that a command changed, as they now are.
pub fn report(
    context: &Context,
    keyring: &Keyring,
    changed: &[KeyId],
    ending: &str,
) -> anyhow::Result<Status> {
    for key in changed.iter().filter_map(|id| keyring.inventory().find(id)) {
        let meaning = match key.state {
            State::Staged => "staged: it opens, and does not seal yet",
            State::Disabled => "disabled: it opens nothing, and its messages wait",
            state => state.name(),
        };
        if context.json {
            say(key_json(key))?;
        } else {
            say(format_args!("Key {} is {meaning}.", describe(key)))?;
        }
    }
    if !context.json {
        say(printable(ending))?;
    }
    Ok(Status::Fine)
}

const SEALS_NOW: &str = "Running brokers seal with it within 5 seconds. Back up the keyring.";

fn start_keyring(session: &Session, context: &Context) -> anyhow::Result<Edit> {
    let (path, master) = (&session.policy.keys.keyring, &session.policy.keys.master);
    if path.symlink_metadata().is_ok() {
        let path = path.display();
        return Err(Refused(format!("{path} exists and is never replaced; leave out --new")).into());
    }
    if provide_master(master)? && !context.json {
        say(printable(&format!("Made {}. Back it up.", describe_master(master))))?;
    }
    let keyring = create_keyring(path, master)?;
    session.use_key_of(&keyring);
    Ok(Edit::begin_from(&keyring, master)?)
}
