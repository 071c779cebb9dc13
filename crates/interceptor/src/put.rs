//! The way in: sealing a message, and letting a mover's envelope through.

use std::time::{SystemTime, UNIX_EPOCH};

use mqseal_envelope::{Head, SealingKey, seal, sealed_len};
use mqseal_policy::Rule;

use crate::view::no_key;
use crate::{Caller, Receipt, Refusal, RefusalKind, View};

/// An envelope that [`View::seal`] wrote.
#[derive(Clone, Copy, Debug)]
pub struct Sealed {
    /// Where it ends in the buffer.
    pub end: usize,
    /// For [`View::record`].
    pub receipt: Receipt,
}

impl View {
    /// Writes the envelope of a message to `out[at..end]`, under `rule`'s active key. It
    /// fills in the head's sender and time, and neither authorises nor records.
    ///
    /// `out` grows as needed and never shrinks, so a buffer that is kept costs nothing to reuse.
    pub fn seal(
        &self,
        rule: &Rule,
        sender: &Caller,
        head: Head<'_>,
        payload: &[u8],
        (out, at): (&mut Vec<u8>, usize),
    ) -> Result<Sealed, Refusal> {
        self.ready()?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let head = Head { sender: &sender.identity.user, time: now.as_millis() as u64, ..head };
        let mut encoded = Vec::with_capacity(128 + head.headers.len() + head.attached.len());
        head.encode(&mut encoded);

        let end = at + sealed_len(encoded.len(), payload.len());
        if out.len() < end {
            out.try_reserve_exact(end - out.len()).map_err(unsealable)?;
            out.resize(end, 0);
        }
        let header = self.with_key(|keyring| {
            let key = keyring.active(&rule.name, rule.tenant_name())?;
            let suite = rule.cipher;
            let key = SealingKey { id: key.id(), suite, secret: key.secret(suite) };
            Some(seal(&key, !rule.encrypt_rfh2_header, &encoded, payload, &mut out[at..end]))
        })?;
        let header = header.ok_or_else(|| no_key(rule))?.map_err(unsealable)?;
        Ok(Sealed { end, receipt: Receipt { header: Some(header), ..Receipt::default() } })
    }

    /// Verifies the whole of an envelope that a mover puts, which may then pass unchanged.
    /// A header alone proves nothing: it could be pasted in front of plaintext.
    pub fn pass(&self, envelope: &[u8]) -> Result<Receipt, Refusal> {
        self.ready()?;
        let opening = self.open(envelope)?;
        opening.payload()?;
        Ok(Receipt { note: "moved still sealed", ..opening.receipt() })
    }
}

fn unsealable(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalKind::Unsealable, format_args!("cannot seal the message: {error}"))
}
