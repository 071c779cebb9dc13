//! Messages that wait on disk for a quarantine queue.

use std::fs;
use std::sync::Mutex;

use mqseal_interceptor::Spool;

use crate::site::Site;

fn drained(spool: &Spool, broker: &str) -> Vec<(String, Vec<u8>)> {
    let mut all = Vec::new();
    spool.drain(broker, |spooled| {
        all.push((spooled.queue.clone(), spooled.message.clone()));
        true
    });
    all
}

#[test]
fn a_message_waits_until_its_own_broker_takes_it() {
    let site = Site::new();
    let spool = site.interceptor.snapshot().spool();
    assert_eq!(drained(&spool, "QM1"), []);
    for _ in 0..2 {
        spool.keep("QM1", "HELD\n../x", b"one\n\0two").unwrap();
    }
    fs::write(site.path("audit/spool/junk.msg"), "junk").unwrap();
    assert_eq!(drained(&spool, "QM2"), []);
    spool.drain("QM1", |_| false);
    assert_eq!(drained(&spool, "QM1"), [("HELD\n../x".into(), b"one\n\0two".into())]);
    assert_eq!(drained(&spool, "QM1"), []);
    assert!(site.path("audit/spool/junk.msg").exists());
}

#[test]
fn competing_drains_deliver_each_message_once() {
    let site = Site::new();
    let spool = site.interceptor.snapshot().spool();
    (0..40).for_each(|number| spool.keep("QM1", "HELD", &[number]).unwrap());
    let all = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mine = drained(&spool, "QM1");
                all.lock().unwrap().extend(mine.into_iter().map(|(_, message)| message[0]));
            });
        }
    });
    let mut all = all.into_inner().unwrap();
    all.sort_unstable();
    assert_eq!(all, (0..40).collect::<Vec<_>>());
}
