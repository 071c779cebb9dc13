//! The way in: sealing a message, and letting a mover's envelope through.

use mqseal_envelope::Head;
use mqseal_policy::Rule;

use crate::{Appended, Caller, Receipt, Refusal, RefusalKind, Snapshot};

/// An envelope that [`Snapshot::seal`] wrote.
#[derive(Clone, Copy, Debug)]
pub struct Sealed {
    /// Where it ends in the buffer.
    pub end: usize,
    /// For [`Snapshot::record`].
    pub receipt: Receipt,
}

impl Snapshot {
    /// [`Snapshot::seal_into`], to `out[at..]`.
    pub fn seal(
        &self,
        rule: &Rule,
        sender: &Caller,
        head: Head<'_>,
        payload: &[u8],
        (out, at): (&mut Vec<u8>, usize),
    ) -> Result<Sealed, Refusal> {
        let header =
            self.seal_into(rule, sender, head, payload, &mut Appended { buffer: out, at })?;
        let receipt = Receipt { header: Some(header), ..Receipt::default() };
        Ok(Sealed { end: at + header.envelope_len(), receipt })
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

pub(crate) fn unsealable(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalKind::Unsealable, format_args!("cannot seal the message: {error}"))
}
