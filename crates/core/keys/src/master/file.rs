//! A master key in a file.

use std::path::Path;

use zeroize::Zeroizing;

use super::{Failure, Guard, secret_file};
use crate::crypto::{self, Key, Wrapper};
use crate::document::Slot;
use crate::{Error, storage};

/// What a master key's text starts with. 64 hex digits follow.
pub const MASTER_KEY_PREFIX: &str = "MQSEAL-MASTER-KEY-1-";
/// The length of a master key's text.
pub const MASTER_KEY_TEXT_LEN: usize = MASTER_KEY_PREFIX.len() + 64;

/// Writes a new master key that only its owner can read. It never overwrites a file.
pub fn create_master_file(path: &Path) -> Result<(), Error> {
    let mut text = Zeroizing::new([b'\n'; MASTER_KEY_TEXT_LEN + 1]);
    let (prefix, digits) = text[..MASTER_KEY_TEXT_LEN].split_at_mut(MASTER_KEY_PREFIX.len());
    prefix.copy_from_slice(MASTER_KEY_PREFIX.as_bytes());
    hex::encode_to_slice(crypto::random_key()?.as_slice(), digits).expect("64 digits fit");
    storage::create(path, 0o600, &*text)
}

/// Where in `bytes` the first whole master key starts.
pub fn find_master_key(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(bytes, MASTER_KEY_PREFIX).find(|start| {
        let digits = bytes.get(start + MASTER_KEY_PREFIX.len()..start + MASTER_KEY_TEXT_LEN);
        digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    })
}

pub struct KeyFile(Zeroizing<Key>);

impl KeyFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = secret_file::read("master key", path)?;
        let mut key = Zeroizing::new([0; 32]);
        match text.trim_ascii().strip_prefix(MASTER_KEY_PREFIX.as_bytes()) {
            Some(digits) if hex::decode_to_slice(digits, &mut *key).is_ok() => Ok(Self(key)),
            _ => Err(Error::SecretFile {
                what: "master key",
                path: path.to_owned(),
                problem: format!(
                    "is not {MASTER_KEY_PREFIX} and 64 hex digits: restore it from a backup. \
                     For a new key, name a file that does not exist, and mqseal makes it"
                ),
            }),
        }
    }

    fn name(&self) -> String {
        hex::encode(&crypto::fingerprint(&self.0)[..8])
    }
}

impl Guard for KeyFile {
    fn wrap(&self, identity: &[u8], root: &Key) -> Result<(String, String), Failure> {
        Ok((self.name(), Wrapper::new(&self.0).wrap_key(identity, root)))
    }

    fn unwrap(&self, identity: &[u8], slot: &Slot) -> Result<Zeroizing<Key>, Failure> {
        Wrapper::new(&self.0).unwrap_key(identity, &slot.wrapped).ok_or_else(|| {
            let (ours, needed) = (self.name(), slot.parameters.escape_debug());
            if ours == slot.parameters {
                Failure::malformed()
            } else {
                Failure::Rejected(format!("its fingerprint is {ours}, and {needed} is needed"))
            }
        })
    }
}
