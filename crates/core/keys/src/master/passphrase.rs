//! A master key stretched from a passphrase with Argon2id.

use std::path::Path;

use argon2::{Algorithm, Argon2, Block, Params, Version};
use zeroize::Zeroizing;

use super::{Failure, Guard, secret_file};
use crate::Error;
use crate::crypto::{self, Key, Wrapper};
use crate::document::Slot;

/// KiB of memory, passes and lanes: RFC 9106's choice for machines short of memory.
const COST: [u32; 3] = [64 * 1024, 3, 4];
/// The cost is read before the keyring can be authenticated, inside a broker.
const MAX_COST: [u32; 3] = [1024 * 1024, 16, 16];

pub struct Passphrase(Zeroizing<Vec<u8>>);

impl Passphrase {
    pub fn read(path: &Path) -> Result<Self, Error> {
        secret_file::read("passphrase file", path).map(Self)
    }

    fn stretch(&self, parameters: &str) -> Result<Wrapper, Failure> {
        let (params, salt) = parse(parameters).ok_or_else(|| {
            Failure::Malformed("its Argon2id parameters are malformed or out of bounds".into())
        })?;
        let mut memory = Zeroizing::new(Vec::new());
        memory.try_reserve_exact(params.block_count()).map_err(|_| {
            Failure::Unavailable(format!("no memory for Argon2id's {} KiB", params.m_cost()))
        })?;
        memory.resize(params.block_count(), Block::new());
        let mut key = Zeroizing::new([0; 32]);
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into_with_memory(&self.0, &salt, &mut *key, &mut memory[..])
            .map_err(|cause| Failure::Unavailable(format!("Argon2id failed: {cause}")))?;
        Ok(Wrapper::new(&key))
    }
}

impl Guard for Passphrase {
    fn wrap(&self, identity: &[u8], root: &Key) -> Result<(String, String), Failure> {
        let ([memory, passes, lanes], salt) = (COST, hex::encode(crypto::random::<16>()?));
        let parameters = format!("m={memory},t={passes},p={lanes},salt={salt}");
        let wrapped = self.stretch(&parameters)?.wrap_key(identity, root);
        Ok((parameters, wrapped))
    }

    fn unwrap(&self, identity: &[u8], slot: &Slot) -> Result<Zeroizing<Key>, Failure> {
        let root = self.stretch(&slot.parameters)?.unwrap_key(identity, &slot.wrapped);
        root.ok_or_else(|| Failure::Rejected("the passphrase does not match".into()))
    }
}

fn parse(parameters: &str) -> Option<(Params, [u8; 16])> {
    let mut parts = parameters.split(',');
    let mut cost = [0; 3];
    for ((value, name), limit) in cost.iter_mut().zip(["m=", "t=", "p="]).zip(MAX_COST) {
        *value = parts.next()?.strip_prefix(name)?.parse().ok().filter(|n| *n <= limit)?;
    }
    let salt = crypto::from_hex(parts.next()?.strip_prefix("salt=")?)?;
    Some((Params::new(cost[0], cost[1], cost[2], Some(32)).ok()?, salt))
}
