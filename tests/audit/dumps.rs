//! Messages written as text: IBM's dumps and listings, hex and base64.

use std::fs;

use mqseal_mqformat::codepage;
use mqseal_tests::{Site, tool};
use serde_json::json;

use crate::stores::{assert_all_read, count, envelope, output_of, retire, rows, scan_files};
use crate::{CARD, RULES};

const BANNER: &str =
    "5724-H72 (C) Copyright IBM Corp. 1994, 2024.\nIBM MQ Queue Load/Unload Utility\n";

const TITLE: &str =
    "* DMPMQMSG Version:9.4 Created:Tue Mar 31 10:00:00 2026\n* Qmgr  = QM1\n* Queue = PAY.Q\n\n";

const SUMMARY: &str = "Read    - Files:   0  Messages:     1  Bytes:       600\n";

fn text_column(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| if (32..127).contains(&byte) { byte as char } else { '.' }).collect()
}

fn dumped(data: &[u8], with_column: bool) -> String {
    let line = |bytes: &[u8]| match with_column {
        true => format!("X {:50}  <{}>\n", hex::encode_upper(bytes), text_column(bytes)),
        false => format!("X {}\n", hex::encode_upper(bytes)),
    };
    let lines: String = data.chunks(25).map(line).collect();
    format!("A VER 2\nA RPT 0\nA ENC 546\nA CCS 1208\nA FMT         \nA MSI 414D51\n{lines}\n")
}

fn listed(data: &[u8], len: usize) -> String {
    let line = |(index, bytes): (usize, &[u8])| {
        let groups: Vec<_> = bytes.chunks(2).map(hex::encode_upper).collect();
        let pause = if index % 20 == 19 { " \n" } else { "" };
        format!("{:08X}:  {:39} '{:16}'\n{pause}", index * 16, groups.join(" "), text_column(bytes))
    };
    format!(
        "\nAMQSBCG0 - starts here\n**********************\n \n MQOPEN - 'PAY.Q'\n \n \n \
         MQGET of message number 1, CompCode:0 Reason:0\n****Message descriptor****\n\n  \
         Encoding : 546  CodedCharSetId : 1208\n  Format : '        '\n \n****   Message      ****\n \n \
         length - {} of {len} bytes\n \n{} \n No more messages \n MQCLOSE\n MQDISC",
        data.len(),
        data.chunks(16).enumerate().map(line).collect::<String>()
    )
}

/// The files that these tools make of one message.
fn layouts(data: &[u8]) -> Vec<Vec<u8>> {
    let (dump, listing) = (format!("{TITLE}{}", dumped(data, false)), listed(data, data.len()));
    let mut all = Vec::new();
    for text in [
        format!("{BANNER}{dump}{SUMMARY}"),
        format!("{TITLE}* Index 1\n{}", dumped(data, true)),
        dump.replace("A VER 2\n", ""),
        dump.lines().map(|line| format!("    {line}  \n")).collect(),
        listing.replace(&format!(" of {} bytes", data.len()), " bytes"),
        listing,
        dump,
    ] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        all.push(codepage::encode(1200, false, &windows).unwrap());
        all.extend([windows, text.replace('\n', "\r"), text].map(String::into_bytes));
    }
    all
}

#[test]
fn ibms_dumps_and_listings_are_read_message_by_message_however_they_were_saved() {
    let site = Site::new(RULES);
    let whole = envelope(&site);
    let (key, path) = (retire(&site), site.dir().join("saved"));
    for (index, layout) in layouts(&whole).iter().enumerate() {
        fs::write(&path, layout).unwrap();
        assert_all_read(&site, &key, &path, 1, &format!("layout {index}"));
    }
    // The card begins on one line and ends on the next.
    for layout in layouts(format!("payment by a{CARD}").as_bytes()) {
        let report = scan_files(&site, &[("saved", &layout)], &[]);
        assert_eq!(rows(&report), [json!(["PAY.Q", 0, 1, 0])]);
        assert_eq!([count(&report, "clear-message"), count(&report, "card")], [1, 1]);
    }
    let mixed = format!(
        "{TITLE}N\nS \"4111 ~\"~~ 4111 1111\"\nX 2031313131\nT  1111\n\n{}",
        dumped(&whole[..100], false)
    );
    let report = scan_files(&site, &[("saved", mixed.as_bytes())], &[]);
    assert_eq!((rows(&report), count(&report, "card")), (vec![json!(["PAY.Q", 0, 1, 1])], 1));
}

#[test]
fn a_dump_or_listing_that_is_not_whole_is_named() {
    let site = Site::new(RULES);
    let whole = envelope(&site);
    let dump =
        format!("{TITLE}{}", dumped(b"nothing to see here, on this line or the next", false));
    let public = dump.replace("PAY.Q", "NEWS");
    let stamped: String = dump.lines().map(|line| format!("10:00:01 {line}\n")).collect();
    for (bytes, named) in [
        (stamped.into_bytes(), "before each line"),
        (dump.replace(TITLE, "").into(), "name no destination"),
        (format!("{public}{}", dump.replace("* Queue = PAY.Q", "")).into(), "name no destination"),
        (public.replace("X 6E6F", &format!("X 6E{SUMMARY}6F")).into(), "not understood"),
        (codepage::encode(500, false, &dump).unwrap(), "EBCDIC"),
        (listed(&whole[..160], whole.len()).into(), "only part"),
    ] {
        let report = scan_files(&site, &[("q", &whole), ("saved", &bytes)], &[]);
        assert_eq!(report["verdict"], "inconclusive", "{named}");
        assert!(report["doubts"].to_string().contains(named), "{report:#}");
    }
}

#[test]
fn a_body_is_read_however_a_tool_encodes_it() {
    let (Some(_), site) = (tool("archivers"), Site::new(RULES)) else { return };
    let whole = envelope(&site);
    let (key, path) = (retire(&site), site.dir().join("saved"));
    for command in [
        "base64 body",
        "printf '{\"payload\":\"%s\"}' $(base64 -w0 body | sed 's,/,\\\\/,g')",
        "printf 'body%s' $(basenc --base64url -w0 body)",
        "openssl base64 <body | sed 's/^/    /; s/$/\\r/'",
        "base64 body | sed -z 's/\\n/\\\\n/g'",
        "gzip <body | base64",
        "base64 body | xxd -p",
        "xxd -p body",
        "printf -- '-%.0s' {1..80}; echo; xxd -p body",
        "printf '\\xff\\xfeH\\0i\\0\\n\\0'; base64 body",
        "printf 0x%s $(basenc --base16 -w0 body) | fold -w 80",
        "xxd body",
        "xxd -g4 -c32 -u body | sed 's/^/10:00:01.5 trace  0x/'",
        "xxd -i body",
        "hexdump body",
        "hexdump -C body",
        "od -t x1z body",
        "od -An -v -t x1 body",
        "xxd -p -c0 body | sed 's/../\\\\x&/g'",
    ] {
        let encoded = |body: &[u8]| {
            fs::write(site.dir().join("body"), body).unwrap();
            output_of(site.dir(), command)
        };
        fs::write(&path, encoded(&whole)).unwrap();
        assert_all_read(&site, &key, &path, 1, command);
        for lead in [0, 1, 2, 27, 50, 200_000] {
            let body = format!(
                "{}paid with {CARD} by Lee, thank you",
                "ab.".repeat(lead).split_at(lead).0
            );
            let report =
                scan_files(&site, &[("log", &encoded(body.as_bytes()))], &["--find", "Lee"]);
            assert!(count(&report, "card") > 0 && count(&report, "text") > 0, "{command}, {lead}");
        }
    }
    fs::write(site.dir().join("body"), &whole).unwrap();
    for command in [
        "printf /pay/4111111111111111/%s $(base64 -w0 body)",
        "xxd body | sed 's/^/0000000000000000 /; 3s/^0*/4111111111111111/'",
    ] {
        let report = scan_files(&site, &[("log", &output_of(site.dir(), command))], &[]);
        assert_eq!((count(&report, "card"), &report["verified"]), (1, &json!(1)), "{command}");
    }
    // A card on the line after a full line of hex is not more of the hex.
    fs::write(site.dir().join("body"), [&vec![0; 30 - whole.len() % 30], &whole[..]].concat())
        .unwrap();
    let followed = output_of(site.dir(), "xxd -p body; echo 4111111111111111");
    let report = scan_files(&site, &[("log", &followed)], &[]);
    assert_eq!((count(&report, "card"), &report["verified"]), (1, &json!(1)));
}
