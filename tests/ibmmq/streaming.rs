//! Queues with a STREAMQ.

use mqseal_envelope::MAGIC;
use mqseal_mqi::Target;
use mqseal_sandbox::Queue;
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, drain, open};

use crate::{QUARANTINE, SECURITY_ERROR, amount, rule};

fn streaming(site: &Site, from: &str, to: &str) -> Manager {
    let manager = site.manager("QM", &[to]);
    manager.define(Queue { stream_queue: to.into(), ..Queue::local(from) });
    manager
}

#[test]
fn a_copy_opens_for_allowed_readers_whether_or_not_its_queue_is_covered() {
    for copies in ["PAY.COPIES", "COPIES"] {
        let site = Site::new(&rule(""));
        let manager = streaming(&site, "PAY.Q", copies);
        for number in 1..=3 {
            let text = format!("SECRET {number}");
            manager.put_with("shop", Target::queue("PAY.Q"), &amount(number), &text).unwrap();
        }
        let client = manager.connect("app");
        assert_eq!(drain(&client, open(&client, copies, "amount = 2").unwrap()), ["SECRET 2"]);
        assert_eq!(manager.get("app", copies).unwrap(), "SECRET 1");
        let read = site.records(&["--action", "get", "--user", "app"]);
        assert!(
            read.len() == 2
                && read.iter().all(|it| it["destination"] == copies && it["rule"] == "pay")
        );
        assert!(manager.depth("PAY.Q") == 3 && !manager.holds("SECRET"));
        assert_eq!(
            site.log().matches("Add it to the rule's queues").count(),
            usize::from(copies == "COPIES")
        );
    }
}

#[test]
fn an_uncovered_queue_of_copies_is_as_ever_to_others() {
    let site = Site::new(&rule(""));
    let manager = streaming(&site, "PAY.Q", "COPIES");
    manager.put("shop", "PAY.Q", "SECRET").unwrap();
    manager.put("stranger", "COPIES", "direct").unwrap();
    manager.put_with("stranger", Target::queue("COPIES"), &amount(1), "selected").unwrap();
    let stranger = manager.connect("stranger");
    assert_eq!(drain(&stranger, open(&stranger, "COPIES", "amount = 1").unwrap()), ["selected"]);
    let archived = manager.connect("stranger").receive_from(Target::queue("COPIES"), 0).unwrap();
    assert!(archived.data.starts_with(&MAGIC));
    assert_eq!(manager.get("app", "COPIES").unwrap(), "direct");
}

#[test]
fn streaming_plaintext_into_a_covered_queue_is_reported_once() {
    let site = Site::new(&rule(""));
    let manager = streaming(&site, "PLAIN", "PAY.COPIES");
    (0..3).for_each(|_| manager.put("shop", "PLAIN", "CONTROL").unwrap());
    let records = site.records(&["--outcome", "failed"]);
    assert!(records.len() == 1 && records[0]["destination"] == "PAY.COPIES", "{records:?}");
    assert!(
        site.log().contains("puts to \"PLAIN\" succeed, and MQ copies each to this queue unsealed")
    );
    assert_eq!(manager.get("app", "PLAIN").unwrap(), "CONTROL");
    assert_eq!(
        (manager.get("app", "PAY.COPIES"), manager.depth(QUARANTINE)),
        (Err(SECURITY_ERROR), 1)
    );
}
