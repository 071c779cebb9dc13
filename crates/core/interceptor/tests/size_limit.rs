//! A host with a low `ulimit -f` never gets SIGXFSZ. This is a program of its own, since the
//! limit holds for the whole process.

#[allow(dead_code, reason = "shared with the other tests")]
#[path = "interceptor/site.rs"]
mod site;

use std::fs;

use mqseal_trail::{Scope, Verdict};
use site::{FILE, RULES, Site, assert_says};

const LIMIT: usize = 32 << 10;

#[test]
fn a_low_file_size_limit_begins_new_files_or_refuses_and_never_kills() {
    let site = Site::with(FILE, &format!("checkpoints = 'checkpoints'\n{RULES}"));
    let put = |count| (0..count).for_each(|_| drop(site.put("PAY.IN").unwrap()));
    put(300);
    for beyond in ["checkpoints", "audit/mqseal.log"] {
        fs::write(site.path(beyond), [b'\n'; LIMIT]).unwrap();
    }
    let (snapshot, dir) = (site.interceptor.snapshot(), site.path("audit"));

    with_limit(LIMIT, || {
        put(300);
        snapshot.log().warn(format_args!("a line that does not fit"));
        let spooled = snapshot.spool().keep("QM", "Q", &[0; LIMIT]);
        assert_says(spooled.unwrap_err(), &["ulimit -f"]);
    });
    let files = || {
        fs::read_dir(&dir).unwrap().flatten().filter(|it| it.path().extension().is_some()).count()
    };
    let before = files();
    for bytes in [1024, 0] {
        assert_says(with_limit(bytes, || site.put("PAY.IN")).unwrap_err(), &["ulimit -f"]);
    }
    assert_eq!(files(), before, "a refusal leaves no empty file");
    put(1);

    site.interceptor.close_trail();
    assert_eq!((site.count("put", "ok"), site.count("checkpoint", "failed")), (601, 1));
    assert_eq!((site.counted("put", "ok"), site.counted("put", "refused")), (601, 2));
    let key = Some(snapshot.keys().unwrap().audit_key());
    let scope = Scope { dir: &dir, key, checkpoints: None, hosts: &[], since: None };
    let verified = mqseal_trail::verify(scope).unwrap();
    assert_ne!(verified.verdict, Verdict::Fail, "{:?}", verified.findings);

    put(1);
    with_limit(0, || site.interceptor.close_trail());
}

fn with_limit<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let set = |rlim_cur| {
        let limit = libc::rlimit { rlim_cur, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` is valid for the call.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit) }, 0);
    };
    set(bytes as libc::rlim_t);
    let result = work();
    set(libc::RLIM_INFINITY);
    result
}
