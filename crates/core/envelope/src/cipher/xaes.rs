//! The key derivation of XAES-256-GCM, as specified at c2sp.org/XAES-256-GCM.
//!
//! The `xaes-256-gcm` crate derives again for every call and is tied to one GCM. An
//! envelope derives once for both sections, and tests hold this code to that crate.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes256Enc, Block};
use zeroize::Zeroizing;

use crate::Nonce;

/// The AES-256-GCM key for the first half of `nonce`.
pub(super) fn derive_key(secret: &[u8; 32], nonce: &Nonce) -> Zeroizing<[u8; 32]> {
    let aes = Aes256Enc::new(secret.into());
    let mut l = Zeroizing::new([0; 16]);
    aes.encrypt_block((&mut *l).into());
    let l = Zeroizing::new(u128::from_be_bytes(*l));
    let k1 = Zeroizing::new(((*l << 1) ^ ((*l >> 127) * 0x87)).to_be_bytes());

    let mut key = Zeroizing::new([0; 32]);
    for (counter, half) in (1..).zip(key.as_chunks_mut::<16>().0) {
        half[..4].copy_from_slice(&[0, counter, b'X', 0]);
        half[4..].copy_from_slice(&nonce[..12]);
        half.iter_mut().zip(k1.iter()).for_each(|(byte, mask)| *byte ^= mask);
        aes.encrypt_block(<&mut Block>::from(half));
    }
    key
}

/// The second half of `nonce`.
pub(super) fn gcm_nonce(nonce: &Nonce) -> &[u8; 12] {
    &nonce.as_chunks().0[1]
}
