//! The keyed link from one record to the next.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// HMAC-SHA256, cut to 128 bits.
pub(crate) type Tag = [u8; 16];

/// What a chain's first record links to.
pub(crate) const NO_TAG: Tag = [0; 16];

/// The id of [`ChainKey::public`].
pub(crate) const PUBLIC_ID: &str = "none";

/// Reads a tag from its 32 hex digits.
pub(crate) fn parse_tag(digits: &str) -> Option<Tag> {
    let mut tag = NO_TAG;
    hex::decode_to_slice(digits, &mut tag).ok().map(|()| tag)
}

/// Four bits to a letter, from `a` to `p`. With no digits, no scanner takes it for a card number.
pub(crate) fn letters(bytes: &[u8]) -> String {
    bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|n| char::from(b'a' + n)).collect()
}

/// An audit key, set up for use.
#[derive(Clone)]
pub(crate) struct ChainKey {
    hmac: Hmac<Sha256>,
    id: String,
}

impl ChainKey {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        let hmac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
        // Shorter than any link's input, so the id is never a record's tag.
        let id = hmac.clone().chain_update(b"mqseal trail id").finalize().into_bytes();
        Self { hmac, id: hex::encode(&id[..8]) }
    }

    /// The key of a process that has none. Anyone can compute such a chain, so it proves
    /// nothing until a keyed record names its last tag.
    pub(crate) fn public() -> Self {
        Self { id: PUBLIC_ID.into(), ..Self::new(&[0; 32]) }
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    /// The tag of `record`, which is a line up to its `mac` field.
    pub(crate) fn link(&self, previous: &Tag, record: &[u8]) -> Tag {
        let full = self.hmac.clone().chain_update(previous).chain_update(record).finalize();
        let mut tag = NO_TAG;
        tag.copy_from_slice(&full.into_bytes()[..NO_TAG.len()]);
        tag
    }
}
