//! The operations on one message that need a key.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use mqseal_envelope::{Envelope, Head, Header, Unlocked, seal, sealed_len};
use mqseal_keys::Found;
use mqseal_policy::Rule;

use crate::put::unsealable;
use crate::snapshot::no_key;
use crate::{Cause, Output, Receipt, Refusal, RefusalKind, Snapshot, stop_note};

/// An envelope whose head has verified.
pub struct Opening<'a> {
    header: Header,
    envelope: Unlocked<'a>,
    head: Vec<u8>,
    sealing_rule: Option<&'a Arc<Rule>>,
}

impl Snapshot {
    /// Writes the envelope of a message to `out`, under `rule`'s active key. It
    /// neither authorises nor records.
    pub(crate) fn seal_into(
        &self,
        rule: &Rule,
        head: &Head<'_>,
        has_clear_properties: bool,
        payload: &[u8],
        out: &mut dyn Output,
    ) -> Result<Header, Refusal> {
        self.ready()?;
        let mut encoded = Vec::with_capacity(128 + head.headers.len() + head.attached.len());
        head.encode(&mut encoded);

        let out = out.room(sealed_len(encoded.len(), payload.len()))?;
        let key = self.with_key(|loaded| {
            let key = loaded.keyring.active(&rule.name, rule.tenant_name())?;
            if (loaded.is_behind || self.policy_is_behind.load(Ordering::Relaxed))
                && let Err(why) = stop_note::check(&self.policy().audit.dir, &key.id())
            {
                return Some(Err(why));
            }
            Some(key.sealing_key(rule.cipher).map_err(unsealable))
        })?;
        let key = key.ok_or_else(|| self.no_sealing_key(rule))??;
        seal(key, has_clear_properties, &encoded, payload, out).map_err(unsealable)
    }

    fn no_sealing_key(&self, rule: &Rule) -> Refusal {
        match self.key_cache.last_good().filter(|keyring| !keyring.shortfall().is_empty()) {
            Some(keyring) => Refusal::new(
                RefusalKind::Keys,
                format_args!(
                    "rule {:?} has no key to seal with: {}",
                    rule.name,
                    keyring.shortfall()
                ),
            ),
            None => no_key(rule),
        }
    }

    /// The rule that owns the key which an envelope names. Nothing is verified.
    pub(crate) fn rule_named_by(&self, stored: &[u8]) -> Option<&Arc<Rule>> {
        let key = self.keys().ok()?.inventory().find(&Header::parse(stored).ok()?.key)?;
        self.policy().rule_for_key(&key.rule, key.tenant.as_deref())
    }

    /// Opens a head with no regard to who asks, for the broker's own use, such as
    /// evaluating a selector. Nothing of it may reach a reader.
    pub fn open<'a>(&'a self, stored: &'a [u8]) -> Result<Opening<'a>, Refusal> {
        let envelope = Envelope::parse(stored)?;
        let header = *envelope.header();
        let id = header.key;
        let found = self.with_key(|loaded| match loaded.keyring.find(&id) {
            Found::Usable(key) => {
                let info = key.info();
                let rule = self.policy().rule_for_key(&info.rule, info.tenant.as_deref());
                Some(Ok((key.unlock(envelope), rule)))
            }
            Found::Disabled(_) => {
                let id = id.short();
                let cause =
                    format!("key {id} is disabled: bring it back with `mqseal key enable {id}`");
                Some(Err(Refusal {
                    code: Cause::KeyDisabled,
                    ..Refusal::new(RefusalKind::Keys, cause)
                }))
            }
            Found::Destroyed(_) => Some(Err(Refusal::unopenable(
                Cause::KeyDestroyed,
                format_args!("key {id:?} was destroyed"),
            ))),
            Found::Unknown => None,
        })?;
        let (envelope, sealing_rule) = found.ok_or_else(|| {
            let cause = format!(
                "key {id:?} is not in this host's keyring: bring it with `mqseal key merge`"
            );
            Refusal::new(RefusalKind::Keys, cause)
        })??;
        let head = envelope.head()?;
        Ok(Opening { header, envelope, head, sealing_rule })
    }
}

impl<'a> Opening<'a> {
    /// The envelope's header, which the head's tag has authenticated.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The head's fields.
    pub fn head(&self) -> Result<Head<'_>, Refusal> {
        Ok(Head::decode(&self.head)?)
    }

    /// The rule that owns the key, unless the policy has dropped it.
    pub fn sealing_rule(&self) -> Option<&'a Arc<Rule>> {
        self.sealing_rule
    }

    /// Verifies the payload and writes it to `out`, which is `body_len` bytes long.
    pub fn payload_into(&self, out: &mut [u8]) -> Result<(), Refusal> {
        Ok(self.envelope.body_into(out)?)
    }

    /// Verifies the payload and returns it.
    pub fn payload(&self) -> Result<Vec<u8>, Refusal> {
        Ok(self.envelope.body()?)
    }

    /// For [`Snapshot::record`].
    pub(crate) fn receipt(&self) -> Receipt {
        Receipt { header: Some(self.header), ..Receipt::default() }
    }
}
