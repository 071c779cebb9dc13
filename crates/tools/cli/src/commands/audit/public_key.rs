//! `mqseal audit public-key`.

use mqseal_keys::Keyring;
use mqseal_policy::Policy;
use serde_json::json;

use crate::context::{Context, Status, say};
use crate::signing::{self, Signer};

pub fn run(context: &Context) -> anyhow::Result<Status> {
    let keys = Policy::load(&context.policy)?.keys;
    let signer = Signer::new(&Keyring::open(&keys.keyring, &keys.master)?);
    let (key, line) = (signer.public_key(), signing::allowed_signer(signer.public_key())?);
    if context.json {
        let (public, fingerprint) = (key.to_openssh()?, signing::fingerprint(key));
        say(json!({ "allowed_signer": line, "public_key": public, "fingerprint": fingerprint }))?;
    } else {
        say(line)?;
    }
    Ok(Status::Fine)
}
