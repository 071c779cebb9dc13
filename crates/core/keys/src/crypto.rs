//! The three operations that the keyring is built from: HKDF, HMAC and AES-SIV.

use aes_siv::siv::Aes256Siv;
use hkdf::Hkdf;
use hmac::{Hmac, KeyInit};
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::Error;

pub type Key = [u8; 32];

pub fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    fill(&mut bytes).map(|()| bytes)
}

pub fn random_key() -> Result<Zeroizing<Key>, Error> {
    let mut key = Zeroizing::new([0; 32]);
    fill(&mut *key).map(|()| key)
}

/// HKDF-Expand. Every key here is uniformly random already, so none needs extracting.
pub fn derive<const N: usize>(key: &Key, label: &str, context: &[u8]) -> Zeroizing<[u8; N]> {
    const { assert!(N <= 255 * 32) };
    let mut derived = Zeroizing::new([0; N]);
    Hkdf::<Sha256>::from_prk(key)
        .expect("a key is as long as the hash")
        .expand_multi_info(&[b"mqseal 1 ", label.as_bytes(), b"\0", context], &mut *derived)
        .expect("the length is checked above");
    derived
}

/// A public name for a key, which also commits to it.
pub fn fingerprint(key: &Key) -> [u8; 32] {
    *derive(key, "fingerprint", b"")
}

pub fn hmac(key: &Key) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

/// Deterministic authenticated encryption under one key.
pub struct Wrapper(Aes256Siv);

impl Wrapper {
    pub fn new(key: &Key) -> Self {
        Self(Aes256Siv::new((&*derive::<64>(key, "wrap", b"")).into()))
    }

    pub fn wrap(&mut self, identity: &[u8], secret: &[u8]) -> Vec<u8> {
        self.0.encrypt([identity], secret).expect("one header is within the limit")
    }

    pub fn unwrap(&mut self, identity: &[u8], wrapped: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        self.0.decrypt([identity], wrapped).ok().map(Zeroizing::new)
    }

    pub fn wrap_key(&mut self, identity: &[u8], key: &Key) -> String {
        hex::encode(self.wrap(identity, key))
    }

    pub fn unwrap_key(&mut self, identity: &[u8], wrapped: &str) -> Option<Zeroizing<Key>> {
        to_key(&self.unwrap(identity, &from_hex::<48>(wrapped)?)?)
    }
}

/// An unambiguous encoding of a list of fields, for associated data and for the file's MAC.
#[derive(Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn text(self, text: &str) -> Self {
        self.optional_text(Some(text))
    }

    pub fn number(self, number: u64) -> Self {
        self.optional_number(Some(number))
    }

    pub fn optional_text(self, text: Option<&str>) -> Self {
        let mut fields = self.optional_number(text.map(|text| text.len() as u64));
        fields.0.extend_from_slice(text.unwrap_or_default().as_bytes());
        fields
    }

    pub fn optional_number(mut self, number: Option<u64>) -> Self {
        self.0.push(number.is_some().into());
        if let Some(number) = number {
            self.0.extend_from_slice(&number.to_be_bytes());
        }
        self
    }
}

pub fn to_key(bytes: &[u8]) -> Option<Zeroizing<Key>> {
    bytes.try_into().ok().map(Zeroizing::new)
}

pub fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
}

/// Runs `work`, then wipes the copies of keys that it left on the stack.
pub fn scrubbed<T>(work: impl FnOnce() -> T) -> T {
    wiping_stack::<{ 32 * 1024 }, T>(work)
}

/// [`scrubbed`] for HKDF and HMAC alone, which run for each message and use little stack.
pub fn scrubbed_lightly<T>(work: impl FnOnce() -> T) -> T {
    wiping_stack::<{ 8 * 1024 }, T>(work)
}

fn wiping_stack<const BYTES: usize, T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn below<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = below(work);
    zeroize::zeroize_stack::<BYTES>();
    result
}

fn fill(bytes: &mut [u8]) -> Result<(), Error> {
    getrandom::fill(bytes)
        .map_err(|cause| Error::System(format!("the system gives no random bytes: {cause}")))
}
