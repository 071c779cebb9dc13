//! Edited, cut and foreign keyrings.

use std::fs;

use mqseal_keys::{Error, Keyring, create_keyring};
use serde_json::{Value, json};

use crate::{Host, RULES, refusal};

/// Asserts that `text` is refused by the file's name, and gives the error.
#[track_caller]
fn refused(host: &Host, text: impl AsRef<[u8]>) -> Error {
    fs::write(host.path(), &text).unwrap();
    let shown = String::from_utf8_lossy(text.as_ref());
    let error = host.try_edit(|edit| edit.sync(RULES)).expect_err(&shown);
    assert!(error.to_string().contains(host.path().to_str().unwrap()), "{error}");
    assert_eq!(fs::read(host.path()).unwrap(), text.as_ref(), "it must not be replaced");
    error
}

/// A keyring in which every kind of field has a value.
fn used() -> Host {
    let host = Host::new();
    let old = host.active("pay");
    host.edit(|edit| edit.rotate("pay", None).and_then(|_| edit.destroy(&old)));
    host.edit(|edit| edit.destroy_tenant("b.com"));
    host
}

#[test]
fn every_cut_is_refused() {
    let host = used();
    let text = host.text();
    for length in 0..text.trim_end().len() {
        let error = refused(&host, &text[..length]);
        assert!(matches!(error, Error::Cut { .. }), "{length}: {error}");
    }
}

#[test]
fn every_changed_byte_is_refused() {
    let host = used();
    let text = host.text().into_bytes();
    for at in 0..text.len() {
        let mut edited = text.clone();
        edited[at] ^= 1;
        refused(&host, edited);
    }
}

#[test]
fn well_formed_edits_are_refused() {
    let host = used();
    let original: Value = serde_json::from_str(&host.text()).unwrap();
    let edits: [fn(&mut Value); 8] = [
        |ring| ring["keys"] = json!([]),
        |ring| _ = ring["keys"].as_array_mut().unwrap().pop(),
        |ring| ring["keys"].as_array_mut().unwrap().swap(0, 1),
        |ring| ring["keys"][0]["rule"] = json!("a"),
        |ring| ring["keys"][0]["activated"] = json!(7),
        |ring| ring["tenants"][2]["destroyed"] = Value::Null,
        |ring| ring["masters"] = json!([]),
        |ring| ring["note"] = json!("mine"),
    ];
    for edit in edits {
        let mut ring = original.clone();
        edit(&mut ring);
        assert!(matches!(refused(&host, ring.to_string()), Error::Edited { .. }), "{ring}");
    }
}

#[test]
fn a_change_of_layout_is_no_edit() {
    let host = used();
    let (text, digest) = (host.text(), host.open().digest().to_owned());
    let compact = serde_json::from_str::<Value>(&text).unwrap().to_string();
    for saved in [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), compact] {
        fs::write(host.path(), saved).unwrap();
        assert_eq!(host.open().digest(), digest);
    }
}

#[test]
fn other_files_are_told_apart() {
    let host = Host::new();
    let (loaded, newer) = (host.open(), host.text().replace("\"version\": 1", "\"version\": 3"));
    assert!(matches!(refused(&host, newer), Error::Newer { version: 3, .. }));
    assert!(matches!(refused(&host, Host::new().text()), Error::WrongMaster { .. }));
    let error = refused(&host, "\"a secret\"");
    assert!(matches!(error, Error::NotKeyring { .. }) && !error.to_string().contains("secret"));
    assert!(matches!(refused(&host, "[".repeat(100_000)), Error::NotKeyring { .. }));

    fs::remove_file(host.path()).unwrap();
    assert!(matches!(host.try_edit(|edit| edit.sync(RULES)), Err(Error::Missing { .. })));
    assert!(!host.path().exists());
    // Even under the same master key, a process never swaps its keyring for another.
    create_keyring(&host.path(), &host.master).unwrap();
    assert!(matches!(loaded.reload(&host.master), Err(Error::Foreign { .. })));
}

#[test]
fn a_huge_file_or_a_pipe_is_refused_without_reading_it() {
    let host = Host::new();
    let why = || refusal(Keyring::open(&host.path(), &host.master));
    fs::File::create(host.path()).unwrap().set_len(1 << 30).unwrap();
    assert!(why().contains("256 MiB"));
    fs::remove_file(host.path()).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, host.path(), 0o600.into()).unwrap();
    assert!(why().contains("not a file"));
}
