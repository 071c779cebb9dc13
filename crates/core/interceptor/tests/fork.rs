//! A child of `fork` carries on. This is a program of its own, so that the only other
//! threads at the fork are those that the test starts.

#[allow(dead_code, reason = "shared with the other tests")]
#[path = "interceptor/site.rs"]
mod site;
#[path = "interceptor/transit.rs"]
mod transit;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;

use mqseal_trail::{Scope, Verdict};
use site::{RULES, Site, eventually};
use transit::Transit;

#[test]
fn a_child_forked_during_an_unwrap_or_a_put_carries_on() {
    let vault = Transit::start();
    let site = Site::with(&vault.master, RULES);
    let round_trip =
        || assert_eq!(site.get("settle", "PAY.IN", &site.put("PAY.IN").unwrap()), "opened");
    let child = || {
        in_child(|| {
            round_trip();
            site.interceptor.close_trail();
        })
    };

    vault.take_unwraps();
    vault.switches.hold.store(true, SeqCst);
    std::thread::scope(|scope| {
        scope.spawn(round_trip);
        eventually(|| vault.take_unwraps() > 0);
        let pid = child();
        vault.switches.hold.store(false, SeqCst);
        assert_succeeds(pid);
    });
    std::thread::scope(|scope| {
        scope.spawn(|| (0..2000).for_each(|_| round_trip()));
        (0..10).for_each(|_| assert_succeeds(child()));
    });

    // With no record of its messages, a child still says what it seals with.
    let quiet = Site::with(site::FILE, &format!("messages = false\n{RULES}"));
    let loads = || quiet.records().iter().filter(|record| record["action"] == "load").count();
    quiet.put("PAY.IN").unwrap();
    assert_succeeds(in_child(|| eventually(|| quiet.put("PAY.IN").is_ok() && loads() == 2)));

    site.interceptor.close_trail();
    let puts = site.records().into_iter().filter(|record| record["action"] == "put");
    let nonces: HashSet<_> = puts.map(|record| record["message"].to_string()).collect();
    assert_eq!(nonces.len(), 2 + 2000 + 10);
    assert_eq!([site.counted("put", "ok"), site.counted("get", "ok")], [2 + 2000 + 10; 2]);
    let (snapshot, dir) = (site.interceptor.snapshot(), site.path("audit"));
    let key = Some(snapshot.keys().unwrap().audit_key());
    let scope = Scope { dir: &dir, key, checkpoints: None, hosts: &[], since: None };
    assert_eq!(mqseal_trail::verify(scope).unwrap().verdict, Verdict::Pass);
}

fn in_child(work: impl FnOnce()) -> libc::pid_t {
    // SAFETY: glibc keeps its allocator usable in the child, which ends without returning.
    match unsafe { libc::fork() } {
        -1 => panic!("cannot fork"),
        0 => {
            // SAFETY: it only sets a timer, which ends a child that is stuck.
            unsafe { libc::alarm(60) };
            let failed = catch_unwind(AssertUnwindSafe(work)).is_err();
            // SAFETY: it ends the child without running the parent's destructors.
            unsafe { libc::_exit(failed.into()) }
        }
        pid => pid,
    }
}

fn assert_succeeds(pid: libc::pid_t) {
    let mut status = -1;
    // SAFETY: `status` is valid for the call.
    assert_eq!(unsafe { libc::waitpid(pid, &raw mut status, 0) }, pid);
    assert_eq!(status, 0);
}
