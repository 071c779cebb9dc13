//! The keyring file. Whatever opens must hold exactly the keys of the genuine one.

#![no_main]

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use mqseal_fuzz::{scratch, seed};
use mqseal_keys::{Edit, Inventory, Keyring, create_keyring, create_master_file};
use mqseal_policy::Master;

struct Site {
    master: Master,
    genuine: Keyring,
    input: PathBuf,
}

static SITE: LazyLock<Site> = LazyLock::new(|| {
    let [key, path, input] = ["key", "genuine", "input"].map(|name| scratch("keyring").join(name));
    let master = Master::File(key.clone());
    if !key.exists() {
        create_master_file(&key).unwrap();
        let mut edit = Edit::begin_from(&create_keyring(&path, &master).unwrap(), &master).unwrap();
        edit.sync([("a", None), ("b", Some("t"))]).unwrap();
        edit.rotate("a", None).unwrap();
        edit.destroy_tenant("t").unwrap();
        edit.commit().unwrap();
    }
    Site { genuine: Keyring::open(&path, &master).unwrap(), master, input }
});

fuzz_target!(
    init: seed("keyring", [fs::read(SITE.genuine.path()).unwrap()]),
    |input: &[u8]| {
        // Some file systems flush a file that is overwritten.
        let _ = fs::remove_file(&SITE.input);
        fs::write(&SITE.input, input).unwrap();
        let _ = Inventory::read(&SITE.input).map_err(|error| error.to_string());
        if let Ok(keyring) = Keyring::open(&SITE.input, &SITE.master) {
            assert_eq!(keyring.inventory().keys(), SITE.genuine.inventory().keys());
        }
        if let Ok(text) = str::from_utf8(input) {
            assert_eq!(SITE.genuine.open_selector(text), None);
        }
    }
);
