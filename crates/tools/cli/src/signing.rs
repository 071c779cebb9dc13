//! Signed folders, which `ssh-keygen -Y verify` and `sha256sum -c` check with no secret.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context as _, anyhow, bail, ensure};
use mqseal_keys::Keyring;
use sha2::{Digest, Sha256};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

/// The list of a folder's files, as `sha256sum` writes it.
pub const SUMS: &str = "SHA256SUMS";
/// The signature of that list.
pub const SIGNATURE: &str = "SHA256SUMS.sig";
/// Both the namespace (`-n`) and the signer's name (`-I`) for `ssh-keygen`.
pub const NAMESPACE: &str = "mqseal";

/// The SHA-256 of each file, in hex, by its name in the folder.
pub type Sums = BTreeMap<String, String>;

/// A keyring's signing key.
pub struct Signer(PrivateKey);

impl Signer {
    pub fn new(keyring: &Keyring) -> Self {
        Self(keyring.with_signing_seed(|seed| Ed25519Keypair::from_seed(seed).into()))
    }

    pub fn public_key(&self) -> &PublicKey {
        self.0.public_key()
    }

    /// Signs every file that is in `dir` now. To add to a folder that was signed before, use
    /// [`signed_sums`] and [`Self::sign`], so that an edited file is not signed afresh.
    pub fn sign_folder(&self, dir: &Path) -> anyhow::Result<()> {
        let sum = |name: String| {
            let path = dir.join(&name);
            let sum = sha256(&path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok((name, sum))
        };
        self.sign(dir, &names(dir)?.into_iter().map(sum).collect::<anyhow::Result<_>>()?)
    }

    /// Replaces the list and then its signature, each in one step, and syncs them.
    pub fn sign(&self, dir: &Path, sums: &Sums) -> anyhow::Result<()> {
        if let Some(name) = sums.keys().find(|name| !is_plain(name)) {
            bail!("cannot sign the name {name:?} in {}: rename or remove it", dir.display());
        }
        let list: String = sums.iter().map(|(name, sum)| format!("{sum}  {name}\n")).collect();
        let signature = self.0.sign(NAMESPACE, HashAlg::Sha512, list.as_bytes())?;
        let signature = signature.to_pem(LineEnding::LF)?;
        replace(dir, [(SUMS, &list), (SIGNATURE, &signature)])
            .with_context(|| format!("cannot write {}", dir.join(SUMS).display()))
    }
}

/// A line for OpenSSH's `allowed_signers`.
pub fn allowed_signer(key: &PublicKey) -> anyhow::Result<String> {
    Ok(format!("{NAMESPACE} namespaces=\"{NAMESPACE}\" {}", key.to_openssh()?))
}

/// What `ssh-keygen` prints for a key: `SHA256:` and 43 characters.
pub fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

/// The folder's list, if `key` signed it. The files themselves are not read.
pub fn signed_sums(dir: &Path, key: &PublicKey) -> anyhow::Result<Sums> {
    let read = |path: &Path| {
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let (list_path, signature_path) = (dir.join(SUMS), dir.join(SIGNATURE));
    let list = read(&list_path)?;
    let signature = SshSig::from_pem(read(&signature_path)?)
        .map_err(|_| anyhow!("{} is not a signature", signature_path.display()))?;
    ensure!(
        signature.public_key() == key.key_data(),
        "{} was signed by another key than {}",
        list_path.display(),
        fingerprint(key)
    );
    key.verify(NAMESPACE, list.as_bytes(), &signature)
        .map_err(|_| anyhow!("{} was changed after it was signed", list_path.display()))?;
    let entry = |line: &str| {
        let (sum, name) = line.split_once("  ").filter(|(_, name)| is_plain(name))?;
        Some((name.to_owned(), sum.to_owned()))
    };
    let sums = list.lines().map(entry).collect::<Option<_>>();
    sums.with_context(|| format!("{} is not a list of this folder's files", list_path.display()))
}

/// Checks the signature and every file. It gives a sentence for each file that is changed,
/// missing or not listed, and an error if the list itself is not to be trusted.
pub fn verify_folder(dir: &Path, key: &PublicKey) -> anyhow::Result<Vec<String>> {
    let sums = signed_sums(dir, key)?;
    let mut faults = Vec::new();
    for (name, signed) in &sums {
        match sha256(&dir.join(name)) {
            Ok(sum) if sum == *signed => {}
            Ok(_) => faults.push(format!("{name} was changed after it was signed")),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                faults.push(format!("{name} was signed, and is missing"));
            }
            Err(error) => faults.push(format!("{name} cannot be read: {error}")),
        }
    }
    let unlisted = names(dir)?.into_iter().filter(|name| !sums.contains_key(name));
    faults.extend(unlisted.map(|name| format!("{name} is not signed")));
    Ok(faults)
}

/// A file's SHA-256, in hex.
pub fn sha256(path: &Path) -> io::Result<String> {
    // Opening a pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            read => hash.update(&buffer[..read]),
        }
    }
}

fn names(dir: &Path) -> anyhow::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    let names = fs::read_dir(dir).and_then(|entries| entries.map(name).collect());
    let mut names: Vec<String> = names.with_context(|| format!("cannot list {}", dir.display()))?;
    names.retain(|name| name != SUMS && name != SIGNATURE);
    names.sort();
    Ok(names)
}

/// Whether `sha256sum` reads the name as it stands, and as a file of this folder.
fn is_plain(name: &str) -> bool {
    !matches!(name, "" | "-" | "." | "..")
        && !name.contains(|c: char| c.is_control() || c == '/' || c == '\\')
}

fn replace(dir: &Path, files: [(&str, &String); 2]) -> io::Result<()> {
    let mut written = Vec::new();
    for (name, text) in files {
        let mode = fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(dir)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        written.push((name, file));
    }
    for (name, file) in written {
        file.persist(dir.join(name))?;
    }
    File::open(dir)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signer(seed: u8) -> Signer {
        Signer(Ed25519Keypair::from_seed(&[seed; 32]).into())
    }

    #[test]
    fn every_change_to_a_signed_folder_is_named() {
        let dir = tempfile::tempdir().unwrap();
        let (dir, ours) = (dir.path(), signer(1));
        let write = |name: &str, text: &str| fs::write(dir.join(name), text).unwrap();
        ["a", "b c"].into_iter().for_each(|name| write(name, name));
        ours.sign_folder(dir).unwrap();
        let verify = |signer: &Signer| verify_folder(dir, signer.public_key());
        assert_eq!(verify(&ours).unwrap(), [""; 0]);
        assert!(verify(&signer(2)).unwrap_err().to_string().contains("another key"));

        write("a", "edited");
        write("d", "new");
        fs::remove_file(dir.join("b c")).unwrap();
        assert_eq!(
            verify(&ours).unwrap(),
            [
                "a was changed after it was signed",
                "b c was signed, and is missing",
                "d is not signed"
            ]
        );
        write(SUMS, "");
        assert!(verify(&ours).unwrap_err().to_string().contains("was changed"));
    }
}
