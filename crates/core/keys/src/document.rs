//! The keyring as it is stored: JSON, with every secret wrapped.

use std::path::Path;

use hmac::Mac;
use serde::{Deserialize, Serialize};

use crate::crypto::{self, Fields, Key};
use crate::switch::Switch;
use crate::{Error, KeyringId};

pub const FORMAT: &str = "mqseal-keyring";
/// The latest version that can be read.
const VERSION: u64 = 2;
/// Each slot can cost a call to a key manager before the file is known to be genuine.
pub const MAX_SLOTS: usize = 8;

/// Milliseconds since 1970.
pub type Millis = u64;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    pub format: String,
    pub version: u64,
    pub id: String,
    pub generation: u64,
    pub root: String,
    pub masters: Vec<Slot>,
    pub selector_key: String,
    pub audit_key: String,
    pub tenants: Vec<TenantRecord>,
    pub keys: Vec<KeyRecord>,
    pub mac: String,
}

/// The root key, wrapped by one master key.
#[derive(Clone, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(deny_unknown_fields)]
pub struct Slot {
    /// Whether this is the master that an unfinished rewrap is moving to.
    pub next: bool,
    pub kind: String,
    pub parameters: String,
    pub wrapped: String,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TenantRecord {
    pub name: Option<String>,
    pub epoch: u64,
    pub destroyed: Option<Millis>,
    pub wrapped: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct KeyRecord {
    pub id: String,
    pub purpose: Purpose,
    pub rule: String,
    pub tenant: Option<String>,
    pub epoch: u64,
    pub created: Millis,
    pub activated: Option<Millis>,
    pub destroyed: Option<Millis>,
    pub wrapped: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled_after: Option<Millis>,
}

impl KeyRecord {
    pub fn switch(&self) -> Switch {
        Switch { changes: self.changes.unwrap_or(0), disabled_after: self.disabled_after }
    }
}

/// The lowest version that holds these keys, so that earlier releases read all that they can.
pub fn version_for(keys: &[KeyRecord]) -> u64 {
    if keys.iter().any(|key| key.changes.or(key.disabled_after).is_some()) { 2 } else { 1 }
}

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Data,
    Token,
}

impl Purpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Token => "token",
        }
    }
}

impl Document {
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        match serde_json::from_slice::<Self>(text) {
            // Version 1's MAC does not cover version 2's fields.
            Ok(document)
                if document.format == FORMAT && document.version == version_for(&document.keys) =>
            {
                if !(1..=MAX_SLOTS).contains(&document.masters.len()) {
                    return Err(Error::edited(path, "it lists no master key, or too many"));
                }
                Ok(document)
            }
            Ok(_) => Err(diagnose(path, text, "its format or version is wrong".into())),
            Err(cause) if cause.is_eof() => {
                Err(Error::Cut { path: path.to_owned(), length: bytes.len() })
            }
            // The parser's own message may quote the file, which could be anything.
            Err(cause) => Err(diagnose(path, text, format!("see line {}", cause.line()))),
        }
    }

    pub fn keyring_id(&self, path: &Path) -> Result<KeyringId, Error> {
        let id = crypto::from_hex(&self.id).map(KeyringId);
        id.ok_or_else(|| Error::edited(path, "its id is malformed"))
    }

    pub fn has_root(&self, root: &Key) -> bool {
        self.root == hex::encode(crypto::fingerprint(root))
    }

    pub fn authenticate(&mut self, root: &Key) {
        self.mac = hex::encode(self.hmac(root).finalize().into_bytes());
    }

    pub fn is_authentic(&self, root: &Key) -> bool {
        crypto::from_hex::<32>(&self.mac)
            .is_some_and(|mac| self.hmac(root).verify_slice(&mac).is_ok())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec_pretty(self).expect("strings and numbers serialise");
        bytes.push(b'\n');
        bytes
    }

    /// Covers the values rather than the text, so that changed line ends lose nobody their keys.
    fn hmac(&self, root: &Key) -> hmac::Hmac<sha2::Sha256> {
        let mut fields = Fields::default().text(&self.format).number(self.version).text(&self.id);
        fields = fields.number(self.generation).text(&self.root).number(self.masters.len() as u64);
        for Slot { next, kind, parameters, wrapped } in &self.masters {
            fields = fields.number((*next).into()).text(kind).text(parameters).text(wrapped);
        }
        fields = fields.text(&self.selector_key).text(&self.audit_key);
        fields = fields.number(self.tenants.len() as u64);
        for TenantRecord { name, epoch, destroyed, wrapped } in &self.tenants {
            fields = fields.optional_text(name.as_deref()).number(*epoch);
            fields = fields.optional_number(*destroyed).optional_text(wrapped.as_deref());
        }
        fields = fields.number(self.keys.len() as u64);
        for key in &self.keys {
            fields = fields.text(&key.id).text(key.purpose.name()).text(&key.rule);
            fields = fields.optional_text(key.tenant.as_deref()).number(key.epoch);
            fields = fields.number(key.created).optional_number(key.activated);
            fields = fields.optional_number(key.destroyed).optional_text(key.wrapped.as_deref());
            if self.version >= 2 {
                fields = fields.optional_number(key.changes).optional_number(key.disabled_after);
            }
        }
        crypto::hmac(&crypto::derive(root, "keyring mac", b"")).chain_update(fields.0)
    }
}

/// Tells a later format and an unrelated file from a damaged keyring.
fn diagnose(path: &Path, text: &[u8], cause: String) -> Error {
    #[derive(Deserialize)]
    struct Preamble {
        format: String,
        version: u64,
    }
    let holds = |word: &str| memchr::memmem::find(text, word.as_bytes()).is_some();
    match serde_json::from_slice(text) {
        Ok(Preamble { format, version }) if format == FORMAT && version > VERSION => {
            Error::Newer { path: path.to_owned(), version }
        }
        _ if holds(FORMAT) || holds("selector_key") => Error::edited(path, cause),
        _ => Error::NotKeyring { path: path.to_owned() },
    }
}
