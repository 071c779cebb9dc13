//! Keys stay in their own pages, which are locked and are left out of core dumps.
//!
//! Each test runs this program again as the host, so that its memory holds nothing from making
//! the keyring.
#![cfg(target_os = "linux")]

#[allow(dead_code, reason = "shared with the other tests")]
#[path = "interceptor/site.rs"]
mod site;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use mqseal_interceptor::{Interceptor, Session};
use mqseal_policy::Verb;
use site::{FILE, Message, RULES, SECRET, Site, caller, put};

#[test]
fn no_operation_leaves_a_key_where_a_core_dump_would_hold_it() {
    let site = Site::with(FILE, RULES);
    for (queue, file) in [("PAY.IN", "get pay"), ("OPEN.IN", "get open")] {
        fs::write(site.path(file), site.put(queue).unwrap()).unwrap();
    }
    let mut leaking = Vec::new();
    for operation in ["get pay", "get open", "put pay", "put open", "token pay", "selector pay"] {
        let mut host = start_host(&site, operation);
        let memory = File::open(format!("/proc/{}/mem", host.id())).unwrap();
        let read = |mapping: &Mapping| {
            let mut bytes = vec![0; mapping.addresses.clone().count()];
            memory.read_exact_at(&mut bytes, mapping.addresses.start).unwrap();
            bytes
        };
        let (hidden, dumped): (Vec<_>, Vec<_>) =
            writable_mappings(host.id()).into_iter().partition(|mapping| mapping.has("dd"));
        let keys: Vec<u8> = hidden.iter().flat_map(read).collect();
        // By halves, since a cipher may hold a key in two registers.
        let halves: Vec<_> = keys.chunks(16).filter(|half| *half != [0; 16]).collect();
        assert!(halves.len() > 20, "the keys' pages were not found");
        let dump: Vec<u8> = dumped.iter().flat_map(read).collect();
        let is_dumped = |bytes: &[u8]| memchr::memmem::find(&dump, bytes).is_some();
        assert!(is_dumped(operation.as_bytes()), "the search finds what is there");
        if halves.into_iter().any(is_dumped) {
            leaking.push(operation);
        }
        assert!(host.wait().unwrap().success());
    }
    assert_eq!(leaking, [""; 0]);
}

#[test]
fn a_forked_child_locks_the_keys_again() {
    let site = Site::with(FILE, RULES);
    fs::write(site.path("get pay"), site.put("PAY.IN").unwrap()).unwrap();
    assert!(start_host(&site, "fork pay").wait().unwrap().success());
}

#[test]
#[ignore = "a part of other tests"]
fn host() {
    let Some(dir) = std::env::var_os("MQSEAL_TEST_SITE").map(PathBuf::from) else { return };
    let operation = std::env::var("MQSEAL_TEST_OPERATION").unwrap();
    let (verb, rule) = operation.split_once(' ').unwrap();
    let interceptor = Interceptor::load(&dir.join("policy.toml"), "test").unwrap();
    let run = |verb| operate(&interceptor, &dir, verb, rule);
    if verb == "fork" {
        run("put");
        let in_parent = keys_are_locked();
        for verb in ["put", "get", "token", "selector"] {
            assert!(holds_in_a_child(|| {
                run(verb);
                keys_are_locked() == in_parent
            }));
        }
    } else {
        run(verb);
    }
    println!("\ndone");
    let _ = std::io::stdin().read(&mut [0]);
}

fn operate(interceptor: &Interceptor, dir: &Path, verb: &str, rule: &str) {
    let snapshot = interceptor.snapshot();
    match verb {
        "get" => {
            let stored = fs::read(dir.join(format!("get {rule}"))).unwrap();
            assert_eq!(snapshot.open(&stored).unwrap().payload().unwrap(), SECRET);
        }
        "put" => {
            let (shop, rule) = (caller("shop").into(), snapshot.policy().rule(rule).cloned());
            let session = Session::with_rule(snapshot, shop, Verb::Put, "Q", rule);
            assert_ne!(put(&session, Message::of(SECRET), &[]).unwrap(), SECRET);
        }
        "token" => {
            snapshot.keys().unwrap().tokenizer(rule, None, "account").unwrap().token(b"sA");
        }
        _ => {
            let keys = snapshot.keys().unwrap();
            keys.open_selector(&keys.seal_selector("a = 1")).unwrap();
        }
    }
}

/// Returns once the host has done `operation`. It ends when it is waited for.
fn start_host(site: &Site, operation: &str) -> Child {
    let mut host = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", "host", "--nocapture"])
        .env("MQSEAL_TEST_SITE", site.path(""))
        .env("MQSEAL_TEST_OPERATION", operation)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(host.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "done"), "the host failed");
    host
}

fn holds_in_a_child(check: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: the only other thread waits for this test, and the child ends without returning.
    unsafe {
        match libc::fork() {
            0 => {
                let held = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
                libc::_exit(i32::from(!held.unwrap_or(false)))
            }
            pid => libc::waitpid(pid, &raw mut status, 0),
        }
    };
    status == 0
}

fn keys_are_locked() -> bool {
    let mappings = writable_mappings(std::process::id());
    mappings.iter().filter(|mapping| mapping.has("dd")).all(|mapping| mapping.has("lo"))
}

struct Mapping {
    addresses: Range<u64>,
    flags: String,
}

impl Mapping {
    /// `dd` is left out of core dumps, and `lo` is locked.
    fn has(&self, flag: &str) -> bool {
        self.flags.split_whitespace().any(|it| it == flag)
    }
}

fn writable_mappings(pid: u32) -> Vec<Mapping> {
    let range = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    let text = fs::read_to_string(format!("/proc/{pid}/smaps")).unwrap();
    let flags = text.lines().filter_map(|line| line.strip_prefix("VmFlags:"));
    let all = text.lines().filter_map(range).zip(flags);
    let all = all.map(|(addresses, flags)| Mapping { addresses, flags: flags.into() });
    // `dp` is the pool in which the kernel keeps the state of `getrandom`.
    all.filter(|mapping| mapping.has("wr") && !mapping.has("dp")).collect()
}
