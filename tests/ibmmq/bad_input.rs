//! Null pointers, negative lengths and short structures get the answers that they get without the exit.

use std::ffi::c_void;
use std::ptr::null_mut;

use libmqm_sys::{self as mq, MQGMO, MQMD, MQOD, MQPMO};
use mqseal_mqformat::{defaults, field};
use mqseal_sandbox::{Config, face};
use mqseal_tests::Site;
use mqseal_tests::ibmmq::{Manager, text_md};

use crate::rule;

/// The first `length` bytes of a value, with nothing after them that may be touched.
fn at_the_edge<T>(value: T, length: usize) -> *mut T {
    // SAFETY: two fresh pages, of which the first takes `length` bytes of the value.
    unsafe {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let end = libc::mmap(null_mut(), 8192, access, kind, -1, 0).byte_add(4096);
        assert_eq!(libc::mprotect(end, 4096, libc::PROT_NONE), 0);
        std::ptr::copy_nonoverlapping(
            (&raw const value).cast::<u8>(),
            end.byte_sub(length).cast(),
            length,
        );
        end.byte_sub(length).cast()
    }
}

fn reasons(manager: &Manager) -> Vec<i32> {
    let (client, mut reasons) = (manager.connect("app"), Vec::new());
    let (hconn, [code, reason, hobj, length]) = (client.hconn, [0; 4].map(|_| at_the_edge(0, 4)));
    let od = || {
        at_the_edge(MQOD { Version: 1, ObjectName: field::padded("PAY.Q"), ..defaults::OD }, 168)
    };
    let md = |version| at_the_edge(MQMD { Version: version, ..text_md() }, 324);
    let pmo = |version| at_the_edge(MQPMO { Version: version, ..defaults::PMO }, 128);
    let gmo = |version| at_the_edge(MQGMO { Version: version, ..defaults::GMO }, 72);
    let data = || at_the_edge(*b"SECRET!", 7).cast::<c_void>();
    let wrong_id = at_the_edge(MQMD { StrucId: field::padded("XX"), ..text_md() }, 8);
    let selecting = |length| {
        let text = mq::MQCHARV { VSLength: length, ..defaults::CHARV };
        at_the_edge(
            MQOD { ObjectName: field::padded("PAY.Q"), SelectionString: text, ..defaults::OD },
            424,
        )
    };
    let listing = |count| at_the_edge(MQOD { Version: 2, RecsPresent: count, ..defaults::OD }, 208);
    // SAFETY: each pointer is null or has the bytes that its version says, as the MQI requires.
    unsafe {
        for od in [null_mut(), selecting(5), selecting(-7), listing(-1), listing(3), od()] {
            face::MQOPEN(hconn, od, mq::MQOO_OUTPUT | mq::MQOO_INPUT_SHARED, hobj, code, reason);
            reasons.push(*reason);
        }
        let puts = [
            (null_mut(), pmo(1), 7, data()),
            (md(0), pmo(1), 7, data()),
            (md(99), pmo(1), 7, data()),
            (wrong_id, pmo(1), 7, data()),
            (md(1), null_mut(), 7, data()),
            (md(1), pmo(-1), 7, data()),
            (md(1), pmo(1), -1, data()),
            (md(1), pmo(1), i32::MIN, data()),
            (md(1), pmo(1), 7, null_mut()),
            (md(1), pmo(1), 0, null_mut()),
            (md(1), pmo(1), 7, data()),
            (md(1), pmo(1), 7, data()),
        ];
        for (md, pmo, room, data) in puts {
            face::MQPUT(hconn, *hobj, md, pmo, room, data, code, reason);
            reasons.push(*reason);
            face::MQPUT1(hconn, od(), md, pmo, room, data, code, reason);
            reasons.push(*reason);
        }
        face::MQPUT(hconn, 999, md(1), pmo(1), 7, data(), code, reason);
        reasons.push(*reason);
        face::MQPUT1(hconn, null_mut(), md(1), pmo(1), 7, data(), code, reason);
        reasons.push(*reason);
        let roomy = || at_the_edge([0u8; 1000], 1000).cast::<c_void>();
        let gets = [
            (null_mut(), gmo(1), 7, data(), length),
            (md(7), gmo(1), 7, data(), length),
            (md(1), null_mut(), 7, data(), length),
            (md(1), gmo(0), 7, data(), length),
            (md(1), gmo(1), -1, data(), length),
            (md(1), gmo(1), 7, null_mut(), length),
            (md(1), gmo(1), 7, data(), null_mut()),
            (md(1), gmo(1), 0, null_mut(), length),
            (md(1), gmo(1), 0, null_mut(), length),
            (md(1), gmo(1), 0, null_mut(), length),
            (md(1), gmo(1), 7, data(), length),
            (md(1), gmo(1), 1000, roomy(), length),
        ];
        for (md, gmo, room, data, length) in gets {
            face::MQGET(hconn, *hobj, md, gmo, room, data, length, code, reason);
            reasons.push(*reason);
        }
        face::MQCB(hconn, mq::MQOP_REGISTER, null_mut(), *hobj, null_mut(), gmo(1), code, reason);
        reasons.push(*reason);
        face::MQSUB(hconn, null_mut(), null_mut(), null_mut(), code, reason);
        reasons.push(*reason);
        face::MQCLOSE(hconn, null_mut(), 0, code, reason);
        reasons.extend([*reason, manager.depth("PAY.Q") as i32]);
    }
    reasons
}

#[test]
fn bad_parameters_fail_as_they_do_without_the_exit() {
    let site = Site::new(&rule(""));
    let expected = reasons(&site.manager_with("plain", Config::default(), &["PAY.Q"]));
    assert!(
        [0, 2004, 2005, 2010, 2019, 2026, 2044, 2080, 2173, 2186]
            .iter()
            .all(|it| expected.contains(it)),
        "{expected:?}"
    );
    let manager = site.manager("QM", &["PAY.Q"]);
    assert_eq!(reasons(&manager), expected);
    assert!(!manager.holds("SECRET"));
}

#[test]
fn the_sandbox_and_the_exit_are_clean_under_valgrind() {
    let Some(valgrind) = mqseal_tests::tool("valgrind") else { return };
    let mut command = std::process::Command::new(valgrind);
    command.args(["-q", "--error-exitcode=9"]).arg(std::env::current_exe().unwrap());
    let tests = [
        "bad_parameters_fail",
        "a_started_consumer",
        "managed_and_retained",
        "a_data_conversion_exit",
    ];
    assert!(mqseal_tests::succeeds(command.args(tests)).contains("4 passed"));
}
