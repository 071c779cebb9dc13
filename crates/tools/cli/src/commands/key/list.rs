//! `mqseal key list`, and how every key command shows a key.

use jiff::Timestamp;
use mqseal_keys::{Error, Inventory, KeyInfo};
use mqseal_trail::Action;
use serde_json::{Value, json};

use super::session::{Session, warn};
use crate::commands::policy::report::count;
use crate::context::{Context, Status, printable, say};

pub fn run(context: &Context) -> anyhow::Result<Status> {
    let keys = Session::run(context, Action::Key, "list", |session| {
        let keys = match session.open() {
            Ok(keyring) => keyring.inventory().clone(),
            // Whoever is mending a key manager needs the list most.
            Err(error @ (Error::Unreachable { .. } | Error::SecretFile { .. })) => {
                let keys = Inventory::read(&session.policy.keys.keyring)?;
                warn(format_args!("this list is not authenticated, since {error}"));
                return Ok(keys);
            }
            Err(error) => return Err(error.into()),
        };
        // It changes nothing and shows no secret, so a broken trail does not stop it.
        session.record(&session.event()).unwrap_or_else(warn);
        Ok(keys)
    })?;
    if context.json {
        keys.keys().iter().try_for_each(|key| say(key_json(key)))?;
    } else if keys.keys().is_empty() {
        say("There are no keys. `mqseal key sync` makes one for each rule.")?;
    } else {
        print_table(keys.keys())?;
    }
    if keys.is_rewrapping() {
        warn("two master keys open the keyring until `mqseal policy apply` names the new one");
    }
    Ok(if keys.is_authenticated() { Status::Fine } else { Status::Inconclusive })
}

pub fn key_json(key: &KeyInfo) -> Value {
    json!({
        "id": key.id.short(),
        "fingerprint": key.id.to_string(),
        "rule": key.rule,
        "tenant": key.tenant,
        "state": key.state.name(),
        "age_seconds": age_seconds(key),
        "created": key.created.to_string(),
        "activated": key.activated.map(|time| time.to_string()),
        "destroyed": key.destroyed.map(|time| time.to_string()),
    })
}

/// The id and the rule, for a sentence.
pub fn describe(key: &KeyInfo) -> String {
    printable(&format!("{} of rule {:?}", key.id.short(), key.rule))
}

fn print_table(keys: &[KeyInfo]) -> std::io::Result<()> {
    let rows = keys.iter().map(|key| {
        let tenant = key.tenant.clone().unwrap_or_else(|| "-".into());
        [key.id.short(), key.rule.clone(), tenant, key.state.name().into(), age(key)]
    });
    crate::table::print(["ID", "RULE", "TENANT", "STATE", "AGE"], rows)
}

fn age(key: &KeyInfo) -> String {
    let seconds = age_seconds(key) as usize;
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|unit| seconds >= unit.0).unwrap_or((1, "second"));
    count(seconds / length, unit)
}

/// Never negative, though the key may come from a host whose clock is ahead.
fn age_seconds(key: &KeyInfo) -> i64 {
    Timestamp::now().duration_since(key.created).as_secs().max(0)
}
