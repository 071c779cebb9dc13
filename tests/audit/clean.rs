//! What is clean passes, and every byte of it is accounted for.

use std::fs;

use mqseal_tests::Site;
use mqseal_tests::activemq::scan;
use serde_json::json;

use crate::RULES;
use crate::stores::{count, envelope, scan_files};

#[test]
fn a_data_folder_passes_with_its_log_folder_and_the_shares_add_up() {
    let site = Site::new(RULES);
    let manager = site.manager("QM", &["PAY.Q"]);
    manager.put("app", "PAY.Q", "sealed").unwrap();
    let (logs, whole) = (site.dir().join("logs"), manager.stored("PAY.Q").data);
    fs::create_dir(&logs).unwrap();
    assert_eq!(scan(&site, &[&manager.dir, &logs], &[])["verdict"], "inconclusive");
    fs::write(logs.join("S0000001.LOG"), [&b"HLRH"[..], &[0; 70_000]].concat()).unwrap();
    assert_eq!(scan(&site, &[&logs], &[])["verdict"], "inconclusive");

    let report = scan(&site, &[&manager.dir, &logs], &[]);
    assert_eq!(report["verdict"], "pass");
    assert!(report["notes"].to_string().contains("their format is not published"));
    assert_eq!(
        [&report["shares"]["envelopes"], &report["shares"]["padding"]],
        [whole.len(), 70_000]
    );
    for file in report["files"].as_array().unwrap() {
        let shares = file["shares"].as_object().unwrap().values();
        assert_eq!(json!(shares.map(|it| it.as_u64().unwrap()).sum::<u64>()), file["bytes"]);
    }
}

#[test]
fn a_short_text_is_not_found_in_ciphertext_and_is_found_behind_a_pasted_header() {
    let site = Site::new(RULES);
    let manager = site.manager("QM", &["PAY.Q"]);
    (0..3).for_each(|_| manager.put("app", "PAY.Q", &"x".repeat(1 << 20)).unwrap());
    let log = fs::read(manager.dir.join(mqseal_sandbox::LOG_FILE)).unwrap();
    let whole = manager.stored("PAY.Q").data;
    // A text that the ciphertext does hold, and that nothing else does.
    let word =
        whole[100..].windows(3).find(|it| it[0] == b'Z' && it.iter().all(u8::is_ascii_uppercase));
    let word = str::from_utf8(word.unwrap()).unwrap();
    let report = scan_files(&site, &[("queues.log", &log)], &["--find", word]);
    assert!(report["verdict"] == "pass" && !report["notes"].to_string().contains("by chance"));

    let mut pasted = whole[..76].to_vec();
    pasted
        .extend(format!("Dear Mr {word}, your payment is due").bytes().chain(vec![b' '; 1 << 21]));
    pasted.truncate(whole.len());
    assert_eq!(count(&scan_files(&site, &[("q", &pasted)], &["--find", word]), "text"), 1);

    fs::remove_file(site.dir().join("master.key")).unwrap();
    assert_eq!(count(&scan_files(&site, &[("q", &pasted)], &["--find", word]), "text"), 1);
    let mut unverified = whole[..76].to_vec();
    let mut rng = fastrand::Rng::with_seed(1);
    unverified.extend((76..whole.len()).map(|_| rng.u8(..)));
    unverified[5000..5003].copy_from_slice(b"Lee");
    let report = scan_files(&site, &[("q", &unverified)], &["--find", "Lee"]);
    assert!(report["verdict"] == "pass" && report["notes"].to_string().contains("by chance"));
}

#[test]
fn the_trails_ids_are_no_cards_and_the_rest_of_it_is_searched() {
    const NUMBER: &str = "4111111111111111";
    let site = Site::new(&format!("checkpoints = 'checkpoints'\n{RULES}"));
    let whole = envelope(&site);
    let records = site.run(&["audit", "log", "--json"]).ok();
    let checkpoints = fs::read_to_string(site.dir().join("checkpoints")).unwrap();
    let mut trail = format!("{records}{checkpoints}");
    for record in site.records(&[]) {
        for id in
            ["stream", "audit_key", "key", "keyring"].iter().filter_map(|it| record[it].as_str())
        {
            trail = trail.replace(id, NUMBER);
        }
    }
    assert!(
        trail.contains(&format!("stream={NUMBER}"))
            && trail.contains(&format!("\"key\":\"{NUMBER}\""))
    );
    let cards = |text: &str| {
        count(&scan_files(&site, &[("q", &whole), ("trail", text.as_bytes())], &[]), "card")
    };
    assert_eq!(cards(&trail), 0);
    assert_eq!(cards(&trail.replace("\"app\"", &format!("\"{NUMBER}\""))), 1);
    assert_eq!(cards(&format!("{{\"v\":1,\"time\":\"now\",\"key\":\"{NUMBER}\"}}")), 1);
}
