//! Whether a key is disabled, in a form that copies of a keyring agree on in any order.

use crate::document::Millis;

/// Of two copies the greater wins, so the order of the fields matters.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Switch {
    /// Grows with each change. It is odd after `disable`, and even after `enable`.
    pub changes: u64,
    /// The key's last activation, as the copy that disabled it knew it.
    pub disabled_after: Option<Millis>,
}

impl Switch {
    /// An activation that the disabling copy had not seen undoes it: some host has sealed with
    /// the key since, and nobody asked for those messages to wait.
    pub fn is_off(self, activated: Option<Millis>) -> bool {
        self.changes % 2 == 1 && activated <= self.disabled_after
    }

    pub fn disable(&mut self, activated: Option<Millis>) {
        *self = Self { changes: self.changes.saturating_add(1) | 1, disabled_after: activated };
    }

    pub fn enable(&mut self) {
        *self =
            Self { changes: self.changes.saturating_add(self.changes % 2), disabled_after: None };
    }
}
