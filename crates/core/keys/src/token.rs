//! Keyed tokens, which let a broker match a property that it cannot read.

use std::sync::Arc;

use hmac::Mac;

use crate::arena::{Arena, Handle};
use crate::crypto;

/// Makes the tokens of one property under one rule. It may outlive its [`crate::Keyring`].
pub struct Tokenizer {
    arena: Arc<Arena>,
    token_key: Handle,
    property: String,
    label: String,
}

impl Tokenizer {
    /// Sixteen hex digits that stand for the property's name and key. Rotation and rewrapping
    /// do not change them.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The token of a value. The caller encodes equal values as equal bytes, type included.
    pub fn token(&self, canonical: &[u8]) -> [u8; 16] {
        // Derived for each call, so that no key rests outside the locked pages.
        crypto::scrubbed_lightly(|| {
            let key = property_key(&self.arena, self.token_key, &self.property);
            let mac = crypto::hmac(&key).chain_update(canonical).finalize().into_bytes();
            std::array::from_fn(|index| mac[index])
        })
    }

    pub(crate) fn new(arena: Arc<Arena>, token_key: Handle, property: &str) -> Self {
        let label = crypto::scrubbed_lightly(|| {
            let key = property_key(&arena, token_key, property);
            hex::encode(*crypto::derive::<8>(&key, "token label", b""))
        });
        Self { arena, token_key, property: property.to_owned(), label }
    }
}

fn property_key(arena: &Arena, token_key: Handle, name: &str) -> zeroize::Zeroizing<crypto::Key> {
    arena.lock_after_fork();
    crypto::derive(arena.key(token_key), "property", name.as_bytes())
}
