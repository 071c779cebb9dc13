//! The key derivation of XChaCha20-Poly1305, as in section 2 of draft-irtf-cfrg-xchacha-03.
//!
//! The `chacha20poly1305` crate's own type keeps the long-term key for as long as it lives.
//! Deriving first leaves only one message's key in the cipher. Tests hold this code to that type.

use chacha20::{R20, hchacha};
use zeroize::Zeroizing;

use crate::Nonce;

/// The ChaCha20-Poly1305 key for the first 16 bytes of `nonce`.
pub(super) fn derive_key(secret: &[u8; 32], nonce: &Nonce) -> Zeroizing<[u8; 32]> {
    let prefix: &[u8; 16] = &nonce.as_chunks().0[0];
    Zeroizing::new(hchacha::<R20>(secret.into(), prefix.into()).into())
}

/// Four zero bytes, and the last 8 bytes of `nonce`.
pub(super) fn short_nonce(nonce: &Nonce) -> [u8; 12] {
    let mut short = [0; 12];
    short[4..].copy_from_slice(&nonce[16..]);
    short
}
