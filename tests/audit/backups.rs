//! Real stores, packed and damaged as backups are.

use std::fs;
use std::path::Path;

use mqseal_tests::activemq::{Clients, scan};
use mqseal_tests::{Site, tool};
use serde_json::json;

use crate::RULES;
use crate::stores::{assert_all_read, count, output_of, retire, rows, scan_files};

/// It holds nothing that is searched for, so only a reader can tell that it is clear.
const BODY: &str = "nothing to see here";

const SEALED: usize = 40;

/// Ways to make one file of the folder `kahadb`.
const PACKED: [&str; 31] = [
    "tar --format=v7 -cf - kahadb",
    "tar --format=ustar -cf - kahadb",
    "tar --format=gnu -cSf - kahadb",
    "tar --format=posix -cSf - kahadb",
    "tar --format=posix --sparse-version=0.0 -cSf - kahadb",
    "tar --format=posix --sparse-version=0.1 -cSf - kahadb",
    "tar --transform 's,^,'$(printf 'long/%.0s' {1..60})',' -cSf - kahadb",
    "tar -cf - kahadb/db.data; tar -cSf - kahadb/db-1.log",
    "bsdtar -cf - kahadb",
    "tar -czf - kahadb",
    "tar -czf - kahadb | dd bs=10k conv=sync iflag=fullblock status=none",
    "echo 'Authorised users only'; tar -czf - kahadb",
    "tar -cSf - kahadb | split -b 7777 --filter=gzip",
    "tar -cSjf - kahadb",
    "tar -cf - kahadb | pbzip2 -b1",
    "tar -cSf - kahadb | xz -9",
    "tar -cSf - kahadb | split -b 7777 --filter=xz",
    "tar -cf - kahadb | zstd",
    "tar -cf - kahadb | pzstd -q -1",
    "zip -qr ../$$.zip kahadb; cat ../$$.zip",
    "zip -qr0 ../$$.zip kahadb; cat ../$$.zip",
    "zip -qr -fz -Z bzip2 ../$$.zip kahadb; cat ../$$.zip",
    "zip -qr - kahadb | cat",
    "zip -qr0 - kahadb | cat",
    "jar -cM kahadb",
    "tar -cSzf - kahadb | zip -q | xz -1",
    "gzip -c kahadb/db-1.log",
    "tar -cSzf - kahadb | base64",
    "tar -cSzf - kahadb | xxd -p",
    "xxd -a kahadb/db-1.log",
    "hexdump -C kahadb/db-1.log",
];

/// Ways to hide it, and how the report names each.
const HIDDEN: [(&str, &str); 14] = [
    (
        "tar -cf - kahadb/db.data | { head -c $((512 + $(stat -c %s kahadb/db.data))); cat >/dev/null; }",
        "cut short",
    ),
    ("echo a | gzip; gzip <kahadb/db-1.log | tail -c +2", "damaged part"),
    (
        "zip -q ../$$.zip kahadb/db.data kahadb/db-1.log; sed -z 's/PK\\x03\\x04/PJ\\x03\\x04/' <(tail -c +2 ../$$.zip) | cat <(printf P) -",
        "zip archive is damaged",
    ),
    ("echo rows | gzip >../t.ibd.gz; tar -C .. -cf - t.ibd.gz", "MySQL"),
    ("tar -czf - kahadb | head -c -100", "join its parts"),
    ("tar -cf - kahadb | lz4", "lz4"),
    ("bsdtar --format 7zip -cf - kahadb", "7z"),
    ("bsdtar -cZf - kahadb", "compress"),
    ("bsdtar --uuencode -czf - kahadb", "uuencoded"),
    ("zip -qr -P secret - kahadb", "password"),
    ("tar -czf - kahadb | openssl aes-256-cbc -pbkdf2 -k secret", "encrypted"),
    ("tar -czf - kahadb | openssl aes-256-cbc -pbkdf2 -k secret -a", "encrypted"),
    ("tar -czf - kahadb | openssl aes-256-cbc -pbkdf2 -k secret -nosalt", "looks compressed"),
    ("tar -cf - kahadb | zstd --long=28", "cannot be unpacked"),
];

/// A site, its old key, and two folders with a `kahadb`. The second has one clear message too.
fn stores() -> Option<(Site, String, [std::path::PathBuf; 2])> {
    let (mut clients, site) = (Clients::start()?, Site::new(RULES));
    tool("archivers")?;
    let mut broker = site.broker("broker");
    broker.settings.elements = format!(
        "<persistenceAdapter><kahaDB directory='{}/kahadb' journalMaxFileLength='512kb'/></persistenceAdapter>",
        broker.data().display()
    );
    let who = broker.as_user("app");
    broker.start();
    clients.run(&["send", &who, "PAY.Q", "Lee #", "n=#", &SEALED.to_string()]);
    broker.stop();
    let copy = |name| {
        output_of(
            site.dir(),
            &format!("mkdir {name}; cp -r --sparse=always broker/data/kahadb {name}"),
        );
        site.dir().join(name)
    };
    let sealed = copy("sealed");
    broker.settings.first_plugins.clear();
    broker.start();
    clients.send(&who, "PAY.Q", BODY, "");
    clients.run(&["send", &who, "NEWS", "public", "", "3"]);
    broker.stop();
    let (clear, key) = (copy("clear"), retire(&site));
    Some((site, key, [sealed, clear]))
}

#[test]
fn a_real_store_is_read_however_it_is_packed_and_never_passes_with_plaintext_however_it_is_damaged()
{
    let Some((site, key, [sealed, clear])) = stores() else { return };
    let (backup, beside) = (site.dir().join("backup"), sealed.join("kahadb"));
    for command in PACKED {
        fs::write(&backup, output_of(&sealed, command)).unwrap();
        assert_all_read(&site, &key, &backup, SEALED, command);
        fs::write(&backup, output_of(&clear, command)).unwrap();
        let report = scan(&site, &[&backup], &[]);
        assert_eq!(
            rows(&report),
            [json!(["NEWS", 0, 3, 0]), json!(["PAY.Q", SEALED, 1, 0])],
            "{command}"
        );
        assert_eq!(
            (count(&report, "clear-message"), &report["doubts"]),
            (1, &json!([])),
            "{command}"
        );
    }
    for (command, name) in HIDDEN {
        fs::write(&backup, output_of(&clear, command)).unwrap();
        let report = scan(&site, &[&backup, &beside], &[]);
        assert!(report["doubts"].to_string().contains(name), "{command}: {report:#}");
    }
    // Containers that are not known do not hide what is in them.
    for command in ["find kahadb | cpio --quiet -o -H newc", "echo Welcome; tar -cSf - kahadb"] {
        fs::write(&backup, output_of(&clear, command)).unwrap();
        assert_eq!(count(&scan(&site, &[&backup], &[]), "clear-message"), 1, "{command}");
    }
    damage_never_hides_plaintext(&site, &sealed, &clear);
}

fn damage_never_hides_plaintext(site: &Site, sealed: &Path, clear: &Path) {
    let beside = fs::read(sealed.join("kahadb/db-1.log")).unwrap();
    let verdict = |name, bytes: &[u8]| {
        scan_files(site, &[("sealed", &beside), (name, bytes)], &[])["verdict"].clone()
    };
    assert_eq!(verdict("db-1.log", &beside), "pass");
    let mut rng = fastrand::Rng::with_seed(15);
    let forms = [
        ("db-1.log", "cat kahadb/db-1.log", 150),
        ("backup", "tar --format=posix -cSf - kahadb", 60),
        ("backup", "tar -czf - kahadb", 20),
        ("backup", "tar -cf - kahadb | zstd", 20),
        ("backup", "zip -qr - kahadb | cat", 20),
    ];
    for (name, command, rounds) in forms {
        let whole = output_of(clear, command);
        let body = memchr::memmem::find(&whole, BODY.as_bytes());
        for round in 0..rounds {
            // Mostly in what says whose the clear message is.
            let near = body.filter(|_| round % 4 > 0).map(|body| body - 400..body);
            let (at, mut bytes) = (rng.usize(near.unwrap_or(0..whole.len())), whole.clone());
            let end = whole.len().min(at + rng.usize(1..300));
            match round % 5 {
                0 => bytes[at] ^= 1 << rng.u8(..8),
                1 => bytes[at..end].fill(0),
                2 => rng.fill(&mut bytes[at..end]),
                3 => drop(bytes.drain(at..end)),
                _ if name == "db-1.log" => drop(bytes.drain(..at)),
                _ => bytes.truncate(whole.len() - rng.usize(1..whole.len() / 4)),
            }
            if body.is_none() || memchr::memmem::find(&bytes, BODY.as_bytes()).is_some() {
                assert_ne!(verdict(name, &bytes), "pass", "{command}, round {round} at {at}");
            }
        }
    }
}

#[test]
fn a_damaged_sandbox_log_never_passes_with_plaintext() {
    let site = Site::new(RULES);
    let manager = site.manager("QM", &["PAY.Q"]);
    manager.put("app", "PAY.Q", "sealed").unwrap();
    let path = manager.dir.join(mqseal_sandbox::LOG_FILE);
    let start = fs::metadata(&path).unwrap().len() as usize;
    manager.plant("PAY.Q", mqseal_tests::ibmmq::text_md(), BODY.as_bytes());
    let whole = fs::read(path).unwrap();
    let put = start + memchr::memmem::find(&whole[start..], b"{\"do\":\"put\"").unwrap();
    for at in put..put + memchr::memchr(b'\n', &whole[put..]).unwrap() + 8 {
        let mut bytes = whole.clone();
        bytes[at] ^= 1;
        assert_ne!(scan_files(&site, &[("queues.log", &bytes)], &[])["verdict"], "pass", "{at}");
    }
}
