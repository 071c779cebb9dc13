//! The key of one message, which both ciphers derive from a data key and the nonce.

use zeroize::Zeroizing;

use crate::cipher::derive_key;
use crate::header::fresh_nonce;
use crate::{Error, Header, KeyId, Nonce, Suite};

/// More stack than a derivation uses, on any of the ciphers' backends.
const WIPED_STACK: usize = 8 * 1024;

/// Opens one message, and tells nothing about the key that it was derived from.
pub struct MessageKey(pub(crate) Zeroizing<[u8; 32]>);

/// The key and nonce for one new message. Sealing uses it up, so no nonce is used twice.
pub struct SealingKey {
    pub(crate) id: KeyId,
    pub(crate) suite: Suite,
    pub(crate) nonce: Nonce,
    pub(crate) key: MessageKey,
}

impl MessageKey {
    /// The key of the message with this header, from the data key's secret for its suite.
    pub fn derive(secret: &[u8; 32], header: &Header) -> Self {
        Self::for_nonce(header.suite, secret, &header.nonce)
    }

    pub(crate) fn for_nonce(suite: Suite, secret: &[u8; 32], nonce: &Nonce) -> Self {
        let key = Self(derive_key(suite, secret, nonce));
        // The ciphers copy the secret to the stack, where a core dump would find it.
        zeroize::zeroize_stack::<WIPED_STACK>();
        key
    }
}

impl SealingKey {
    /// Chooses a fresh nonce, and derives its key from the secret of data key `id` for `suite`.
    pub fn derive(secret: &[u8; 32], id: KeyId, suite: Suite) -> Result<Self, Error> {
        let nonce = fresh_nonce()?;
        Ok(Self { id, suite, nonce, key: MessageKey::for_nonce(suite, secret, &nonce) })
    }
}
