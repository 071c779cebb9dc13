//! The keyring through its Rust interface. tests/keys drives it through the command.

mod damage;
mod disable;
mod life;
mod merge;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use mqseal_envelope::{Envelope, KeyId, Suite, seal, sealed_len};
use mqseal_keys::{Edit, Error, Found, Keyring, State, create_keyring, provide_master};
use mqseal_policy::Master;

const RULES: [(&str, Option<&str>); 3] =
    [("pay", None), ("a", Some("a.com")), ("b", Some("b.com"))];

/// One host's copy of a keyring.
struct Host {
    dir: tempfile::TempDir,
    master: Master,
}

impl Host {
    /// A new keyring with the keys of [`RULES`].
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let host = Self { master: key_file(dir.path(), "master.key"), dir };
        create_keyring(&host.path(), &host.master).unwrap();
        host.edit(|edit| edit.sync(RULES));
        host
    }

    fn copy(&self) -> Self {
        let copy = Self { dir: tempfile::tempdir().unwrap(), master: self.master.clone() };
        fs::copy(self.path(), copy.path()).unwrap();
        copy
    }

    fn path(&self) -> PathBuf {
        self.dir.path().join("keyring.json")
    }

    fn text(&self) -> String {
        fs::read_to_string(self.path()).unwrap()
    }

    #[track_caller]
    fn open(&self) -> Keyring {
        Keyring::open(&self.path(), &self.master).unwrap()
    }

    fn try_edit<T>(&self, change: impl FnOnce(&mut Edit) -> Result<T, Error>) -> Result<T, Error> {
        let mut edit = Edit::begin(&self.path(), &self.master)?;
        let result = change(&mut edit)?;
        edit.commit().map(|_| result)
    }

    #[track_caller]
    fn edit<T>(&self, change: impl FnOnce(&mut Edit) -> Result<T, Error>) -> T {
        self.try_edit(change).unwrap()
    }

    /// The active key of one of [`RULES`].
    fn active(&self, rule: &str) -> KeyId {
        let (_, tenant) = RULES.into_iter().find(|(name, _)| *name == rule).unwrap();
        self.open().active(rule, tenant).unwrap().id()
    }

    fn state(&self, id: &KeyId) -> State {
        self.open().inventory().find(id).unwrap().state
    }
}

fn key_file(dir: &Path, name: &str) -> Master {
    let master = Master::File(dir.join(name));
    assert!(provide_master(&master).unwrap());
    master
}

fn write_secret(path: &Path, text: impl AsRef<[u8]>) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
}

/// Whether `reader` opens what `writer` seals with a key. False if either lacks it.
fn opens(writer: &Keyring, reader: &Keyring, id: &KeyId) -> bool {
    let (Found::Usable(sealing), Found::Usable(opening)) = (writer.find(id), reader.find(id))
    else {
        return false;
    };
    Suite::ALL.into_iter().all(|suite| {
        let mut sealed = vec![0; sealed_len(0, 4)];
        seal(sealing.sealing_key(suite).unwrap(), false, b"", b"body", &mut sealed).unwrap();
        opening.unlock(Envelope::parse(&sealed).unwrap()).body().unwrap() == b"body"
    })
}

fn is_usable(keyring: &Keyring, id: &KeyId) -> bool {
    matches!(keyring.find(id), Found::Usable(_))
}

#[track_caller]
fn refusal<T>(result: Result<T, Error>) -> String {
    result.err().expect("it should be refused").to_string()
}
