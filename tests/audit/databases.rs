//! A JDBC store on PostgreSQL, in each form that its tools export.

use std::fs;

use mqseal_tests::activemq::{Clients, scan};
use mqseal_tests::postgres::Postgres;
use mqseal_tests::{Site, succeeds};
use serde_json::json;

use crate::stores::{assert_all_read, count, retire, rows};
use crate::{CARD, RULES};

/// A program, the server's setting for binary values, and the program's options.
const EXPORTS: [(&str, &str, &[&str]); 13] = [
    ("pg_dump", "hex", &[]),
    ("pg_dump", "hex", &["--inserts"]),
    ("pg_dump", "escape", &[]),
    ("pg_dump", "escape", &["--column-inserts"]),
    ("pg_dump", "hex", &["-Fc"]),
    ("pg_dump", "hex", &["-Fc", "-Z0"]),
    ("pg_dump", "hex", &["-Fd"]),
    ("pg_dump", "hex", &["-Ft"]),
    ("psql", "hex", &["-c", "TABLE activemq_msgs"]),
    ("psql", "hex", &["-x", "-c", "TABLE activemq_msgs"]),
    ("psql", "escape", &["--csv", "-c", "TABLE activemq_msgs"]),
    ("psql", "hex", &["-c", "SELECT id, encode(msg, 'base64') FROM activemq_msgs"]),
    ("psql", "hex", &["-c", "COPY activemq_msgs TO STDOUT (FORMAT binary)"]),
];

#[test]
fn rows_are_read_from_every_export_and_the_databases_own_files_prove_nothing() {
    let (Some(mut clients), Some(postgres)) = (Clients::start(), Postgres::start()) else { return };
    let site = Site::new(RULES);
    let mut broker = postgres.broker(&site);
    let who = broker.as_user("app");
    broker.start();
    clients.run(&["send", &who, "PAY.Q", CARD, "n=#", "20"]);
    clients.send(&who, "PAY.Q", &CARD.repeat(9000), "");
    broker.stop();
    let key = retire(&site);
    let export = |(program, output, options): (&str, &str, &[&str])| {
        let dir = tempfile::tempdir_in(site.dir()).unwrap();
        let mut command = postgres.client(program);
        command.env("PGOPTIONS", format!("-c bytea_output={output}")).args(options);
        succeeds(
            command.arg(if program == "psql" { "-o" } else { "-f" }).arg(dir.path().join("out")),
        );
        dir
    };
    for form in EXPORTS {
        assert_all_read(&site, &key, export(form).path(), 21, &format!("{form:?}"));
    }

    postgres.rows("CHECKPOINT");
    let own_files = scan(&site, &[&postgres.data()], &[]);
    assert!(own_files["doubts"].to_string().contains("a file of PostgreSQL"), "{own_files:#}");
    let columns = "SELECT id, container, msgid_prod FROM activemq_msgs";
    let without_bodies = export(("psql", "hex", &["-c", columns]));
    fs::copy(export(EXPORTS[0]).path().join("out"), without_bodies.path().join("whole")).unwrap();
    assert_eq!(scan(&site, &[without_bodies.path()], &[])["verdict"], "inconclusive");

    broker.settings.first_plugins.clear();
    broker.start();
    clients.send(&who, "PAY.Q", CARD, "");
    clients.send(
        &format!("{who}?jms.useCompression=true"),
        "PAY.Q",
        &format!("{CARD}{:99}", ""),
        "",
    );
    broker.stop();
    for form in EXPORTS {
        let report = scan(&site, &[export(form).path()], &[]);
        assert_eq!(rows(&report), [json!(["PAY.Q", 21, 2, 0])], "{form:?}");
        assert_eq!([count(&report, "clear-message"), count(&report, "card")], [2, 2], "{form:?}");
    }
}

/// MySQL's manual lists what a string escapes.
#[test]
fn a_value_is_read_as_mysql_escapes_it() {
    let site = Site::new(RULES);
    let mut sql = b"INSERT INTO `outbox` VALUES (1,_binary '".to_vec();
    for byte in crate::stores::envelope(&site) {
        match b"\0\n\r\x1a\\'\"".iter().position(|&special| special == byte) {
            Some(at) => sql.extend([b'\\', b"0nrZ\\'\""[at]]),
            None => sql.push(byte),
        }
    }
    let path = site.dir().join("dump.sql");
    fs::write(&path, [&sql[..], b"',NULL);\n"].concat()).unwrap();
    let report = scan(&site, &[&path], &[]);
    assert_eq!(json!([report["verdict"], report["verified"]]), json!(["pass", 1]));
}
