//! The RustCrypto ciphers.

use aes_gcm::aead::AeadInOut;
use aes_gcm::aead::consts::U16;
use aes_gcm::aead::inout::InOutBuf;

use super::TAG_LEN;

#[cfg(any(test, not(feature = "aws-lc")))]
pub(crate) struct Gcm(aes_gcm::Aes256Gcm);

#[cfg(any(test, not(feature = "aws-lc")))]
impl Gcm {
    pub(super) fn new(key: &[u8; 32]) -> Self {
        Self(aes_gcm::KeyInit::new(key.into()))
    }

    pub(super) fn seal(
        &self,
        nonce: &[u8; 12],
        associated: &[u8],
        plain: &[u8],
        out: &mut [u8],
    ) -> Option<[u8; TAG_LEN]> {
        seal(&self.0, nonce, associated, plain, out)
    }

    pub(super) fn open(
        &self,
        nonce: &[u8; 12],
        associated: &[u8],
        text: &[u8],
        tag: &[u8; TAG_LEN],
        out: &mut [u8],
    ) -> Option<()> {
        open(&self.0, nonce, associated, text, tag, out)
    }
}

pub(super) fn seal(
    cipher: &impl AeadInOut<TagSize = U16>,
    nonce: &[u8],
    associated: &[u8],
    plain: &[u8],
    out: &mut [u8],
) -> Option<[u8; TAG_LEN]> {
    let buffer = InOutBuf::new(plain, out).ok()?;
    Some(cipher.encrypt_inout_detached(nonce.try_into().ok()?, associated, buffer).ok()?.into())
}

pub(super) fn open(
    cipher: &impl AeadInOut<TagSize = U16>,
    nonce: &[u8],
    associated: &[u8],
    text: &[u8],
    tag: &[u8; TAG_LEN],
    out: &mut [u8],
) -> Option<()> {
    let buffer = InOutBuf::new(text, out).ok()?;
    cipher.decrypt_inout_detached(nonce.try_into().ok()?, associated, buffer, tag.into()).ok()
}
