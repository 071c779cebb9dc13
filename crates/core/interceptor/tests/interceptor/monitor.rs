//! The counts and notices that a process leaves for a monitor.

use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use mqseal_interceptor::{
    Administration, Notice, Outcome, Quarantine, Refusal, RefusalKind, Sent, Totals, Trouble,
};
use mqseal_policy::Verb;

use crate::site::{FILE, Message, RULES, SECRET, Site, caller, eventually};

const QUEUE: &str = "MQSEAL.QUARANTINE";

fn in_quarantine(site: &Site) -> u64 {
    Totals::read(&site.path("audit")).unwrap().quarantined().map(|(_, depth)| depth).sum()
}

fn notices(site: &Site) -> Vec<Notice> {
    Notice::read_all(&site.path("audit"), None).unwrap()
}

fn troubles(site: &Site) -> Vec<Trouble> {
    notices(site).iter().map(|notice| notice.trouble).collect()
}

fn age(notice: &Notice, seconds: u64) {
    let then = SystemTime::now() - Duration::from_secs(seconds);
    File::open(&notice.path).unwrap().set_modified(then).unwrap();
}

fn counts_file(site: &Site) -> std::path::PathBuf {
    fs::read_dir(site.path("audit/metrics")).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn a_reader_never_sees_a_count_go_back_and_none_is_lost() {
    let site = Site::with(FILE, &format!("messages = false\n{RULES}"));
    let is_done = AtomicBool::new(false);
    let write = || {
        for _ in 0..100 {
            site.put("PAY.IN").unwrap();
            site.interceptor.close_trail();
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut last = 0;
            while !is_done.load(SeqCst) {
                let now = site.counted("put", "ok");
                assert!(now >= last, "{now} after {last}");
                last = now;
            }
        });
        let ends = [(); 4].map(|()| scope.spawn(write)).map(|writer| writer.join());
        is_done.store(true, SeqCst);
        assert!(ends.iter().all(Result::is_ok));
    });
    assert_eq!((site.counted("put", "ok"), site.count("put", "ok")), (400, 0));
}

#[test]
fn a_write_that_is_cut_at_any_byte_leaves_the_count_before_it() {
    let site = Site::new();
    let put = || {
        site.put("PAY.IN").unwrap();
        site.interceptor.close_trail();
        fs::read(counts_file(&site)).unwrap()
    };
    let mut before = put();
    for count in 1..12 {
        let after = put();
        assert_eq!(after.len(), before.len(), "it needs no new room");
        for cut in (0..after.len()).filter(|&at| before[at] != after[at]) {
            fs::write(counts_file(&site), [&after[..cut], &before[cut..]].concat()).unwrap();
            assert!((count..=count + 1).contains(&site.counted("put", "ok")), "{count} at {cut}");
        }
        fs::write(counts_file(&site), &after).unwrap();
        before = after;
    }
}

#[test]
fn a_file_that_is_cut_damaged_or_a_link_harms_nothing() {
    let site = Site::new();
    site.put("PAY.IN").unwrap();
    let file = counts_file(&site);
    let put = || {
        site.put("PAY.IN").unwrap();
        site.interceptor.close_trail();
    };
    for text in ["", "junk"] {
        fs::write(&file, text).unwrap();
        assert_eq!(Totals::read(&site.path("audit")).is_ok(), text.is_empty());
        put();
        assert_eq!(site.counted("put", "ok"), 1);
    }
    fs::write(site.path("other"), "kept").unwrap();
    fs::remove_file(&file).unwrap();
    std::os::unix::fs::symlink(site.path("other"), &file).unwrap();
    put();
    fs::remove_file(&file).unwrap();
    assert_eq!((site.counted("put", "ok"), fs::read(site.path("other")).unwrap().len()), (1, 4));
}

#[test]
fn quarantine_is_counted_in_and_out_and_corrected_broker_by_broker() {
    let site = Site::new();
    let (sealed, snapshot) = (site.put("PAY.IN").unwrap(), site.interceptor.snapshot());
    let session = site.session(caller("settle"), Verb::Get, "PAY.IN");
    let set_aside = |broker, sent| {
        let rule = snapshot.policy().rule("pay").unwrap().clone();
        let message = Quarantine::of(rule, Refusal::new(RefusalKind::Unopenable, "why"), &sealed);
        session.quarantined(&message.with_broker(broker), sent);
        in_quarantine(&site)
    };
    let look = |broker, depth| {
        snapshot.note_quarantine_depth(broker, QUEUE, depth);
        in_quarantine(&site)
    };
    let release = |is_retry| {
        session.record_release(&sealed, "id", is_retry).unwrap();
        in_quarantine(&site)
    };
    assert_eq!(
        [set_aside("", Ok(())), set_aside("", Err("full")), set_aside("", Ok(()))],
        [1, 1, 2]
    );
    assert_eq!([release(true), release(false), release(false)], [1, 0, 0]);
    assert_eq!([look("A", 5), look("A", 5), set_aside("B", Ok(())), look("A", 0)], [5, 5, 6, 1]);
    assert_eq!([look("B", 0), set_aside("", Ok(())), look("A", 0)], [0, 1, 0]);
    let counted = ["quarantine", "retry", "discard"].map(|action| site.counted(action, "ok"));
    assert_eq!(counted, [4, 1, 2]);
}

#[test]
fn a_reseal_is_counted_apart_from_puts() {
    for setting in ["", "messages = false"] {
        let site = Site::with(FILE, &format!("{setting}\n{RULES}"));
        let session = site.session(caller("shop"), Verb::Put, "PAY.IN");
        assert!(session.reseal(&mut Message::of(SECRET), Sent { user: "", time: 1 }).is_ok());
        site.interceptor.close_trail();
        assert_eq!([site.counted("reseal", "ok"), site.counted("put", "ok")], [1, 0]);
        let trail =
            mqseal_trail::Status::of(mqseal_trail::Records::open(&site.path("audit"), None), None);
        assert!(
            trail
                .rules
                .values()
                .map(|it| (it.resealed, it.put))
                .eq(setting.is_empty().then_some((1, 0)))
        );
    }
}

#[test]
fn a_queue_is_held_up_until_the_waiting_message_has_left_it() {
    let (site, foreign) = (Site::new(), Site::new().put("PAY.IN").unwrap());
    let sealed = site.put("PAY.IN").unwrap();
    let hold_up = || assert!(site.get("settle", "PAY.IN", &foreign).starts_with("kept"));
    hold_up();
    // Others pass it, as on ActiveMQ, while its reader keeps trying.
    site.get("settle", "PAY.IN", &sealed);
    assert_eq!(troubles(&site), [Trouble::Key]);
    age(&notices(&site)[0], 60);
    site.interceptor.close_trail();
    site.get("settle", "PAY.OTHER", &sealed);
    assert_eq!(troubles(&site), [Trouble::Key]);
    site.get("settle", "PAY.IN", &sealed);
    assert_eq!(troubles(&site), []);

    hold_up();
    assert_eq!(troubles(&site), [Trouble::Key]);
    let (user, origin, cause, outcome) = ("admin", "JMX", "purged", Outcome::Ok);
    let purge = Administration { user, origin, cause, outcome, body: &[], count: Some(1) };
    site.session(caller(user), Verb::Get, "PAY.IN").record_administration(&purge).unwrap();
    assert_eq!(troubles(&site), []);
}

#[test]
fn a_running_process_says_what_it_turns_down_until_that_is_mended() {
    let site = Site::new();
    site.put("PAY.IN").unwrap();
    let files = ["policy.toml", "keyring.json"].map(|it| (it, fs::read(site.path(it)).unwrap()));
    files.iter().for_each(|(name, _)| site.replace(name, "broken"));
    eventually(|| site.put("PAY.IN").is_ok() && troubles(&site).len() == 2);
    files.iter().for_each(|(name, good)| site.replace(name, good));
    assert_eq!(troubles(&site), [], "even while it is idle");
    let is_tidy = || fs::read_dir(site.path("audit/metrics")).unwrap().count() == 1;
    eventually(|| site.put("PAY.IN").is_ok() && is_tidy());
}

#[test]
fn the_notice_of_a_program_that_never_runs_again_lapses() {
    let site = Site::new();
    fs::remove_file(site.path("master.key")).unwrap();
    site.put("PAY.IN").unwrap_err();
    assert_eq!(troubles(&site), [Trouble::Keyring]);
    age(&notices(&site)[0], 25 * 60 * 60);
    assert_eq!(troubles(&site), []);
}

#[test]
fn the_refusal_on_a_shared_quarantine_queue_names_each_rule() {
    let why = Site::new().session(caller("eve"), Verb::Get, QUEUE).authorize().unwrap_err();
    assert!(why.cause.ends_with(r#"rule "pay" or "open""#), "{why}");
}
