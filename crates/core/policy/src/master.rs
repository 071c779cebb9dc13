//! Where the master key lives.

use std::path::{Path, PathBuf};

/// The `[keys].master` setting, with every path made absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Master {
    /// A key in a file.
    File(PathBuf),
    /// A key stretched from the passphrase in a file.
    Passphrase(PathBuf),
    /// A key that never leaves a PKCS#11 token.
    Pkcs11 {
        /// The token's driver, a shared library.
        module: PathBuf,
        /// The token's label.
        token: String,
        /// The key's label.
        key: String,
        /// The file that holds the user PIN.
        pin_file: PathBuf,
    },
    /// A key in Vault's transit engine.
    Vault {
        /// The server's URL.
        address: String,
        /// Where the transit engine is mounted.
        mount: String,
        /// The transit key's name.
        key: String,
        /// The file that holds the Vault token.
        token_file: PathBuf,
        /// A private certificate authority, in PEM, trusted instead of the public ones.
        ca_file: Option<PathBuf>,
    },
}

impl Master {
    /// The file that holds the key, or the secret that gives the use of it.
    pub fn secret_file(&self) -> &Path {
        match self {
            Self::File(path) | Self::Passphrase(path) => path,
            Self::Pkcs11 { pin_file: path, .. } | Self::Vault { token_file: path, .. } => path,
        }
    }
}
