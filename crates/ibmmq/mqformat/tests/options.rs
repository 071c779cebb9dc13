//! The combinations of options that MQ refuses and accepts, with IBM's values written out.

use libmqm_sys::MQGMO;
use mqseal_mqformat::options::{
    Getter, check_get, check_open, check_put, check_put1, check_subscribe,
};
use mqseal_mqformat::{defaults, properties::Request};

const OPTIONS_ERROR: Result<(), i32> = Err(2046);

/// Every two different options of a group, together.
fn pairs(group: &[i32]) -> Vec<i32> {
    (0..group.len()).flat_map(|i| group[..i].iter().map(move |other| other | group[i])).collect()
}

#[track_caller]
fn all_give(
    expected: Result<(), i32>,
    check: impl Fn(i32) -> Result<(), i32>,
    cases: impl IntoIterator<Item = i32>,
) {
    for options in cases {
        assert_eq!(check(options), expected, "options {options:#x}");
    }
}

mod get {
    use super::*;

    const WAIT: i32 = 0x1;
    const SYNCPOINT: i32 = 0x2;
    const NO_SYNCPOINT: i32 = 0x4;
    const SET_SIGNAL: i32 = 0x8;
    const FIRST: i32 = 0x10;
    const NEXT: i32 = 0x20;
    const ACCEPT_TRUNCATED: i32 = 0x40;
    const MARK_SKIP_BACKOUT: i32 = 0x80;
    const UNDER_CURSOR: i32 = 0x100;
    const LOCK: i32 = 0x200;
    const UNLOCK: i32 = 0x400;
    const BROWSE_UNDER_CURSOR: i32 = 0x800;
    const IF_PERSISTENT: i32 = 0x1000;
    const FAIL_IF_QUIESCING: i32 = 0x2000;
    const CONVERT: i32 = 0x4000;
    const LOGICAL_ORDER: i32 = 0x8000;
    const COMPLETE_MSG: i32 = 0x1_0000;
    const ALL_MSGS: i32 = 0x2_0000;
    const ALL_SEGMENTS: i32 = 0x4_0000;
    const MARK_HANDLE: i32 = 0x10_0000;
    const MARK_CO_OP: i32 = 0x20_0000;
    const UNMARK_CO_OP: i32 = 0x40_0000;
    const UNMARK_HANDLE: i32 = 0x80_0000;
    const UNMARKED: i32 = 0x100_0000;
    const FORCE_MQRFH2: i32 = 0x200_0000;
    const NO_PROPERTIES: i32 = 0x400_0000;
    const IN_HANDLE: i32 = 0x800_0000;
    const COMPATIBILITY: i32 = 0x1000_0000;

    const BROWSES: [i32; 3] = [FIRST, NEXT, BROWSE_UNDER_CURSOR];
    const MARKS: [i32; 4] = [MARK_HANDLE, MARK_CO_OP, UNMARK_HANDLE, UNMARK_CO_OP];
    const MATCH_TOKEN: i32 = 0x20;

    fn gmo(version: i32, options: i32, matching: i32) -> MQGMO {
        let (gmo, handle) = (defaults::GMO, 77);
        MQGMO {
            Version: version,
            Options: options,
            MatchOptions: matching,
            MsgHandle: handle,
            ..gmo
        }
    }

    fn get_with(version: i32, options: i32, matching: i32) -> Result<(), i32> {
        check_get(&gmo(version, options, matching), Some(2), Getter::Get)
    }

    fn get(options: i32) -> Result<(), i32> {
        get_with(4, options, 0)
    }

    fn consume(options: i32) -> Result<(), i32> {
        check_get(&gmo(4, options, 0), Some(2), Getter::Consumer)
    }

    #[track_caller]
    fn both_give(expected: Result<(), i32>, cases: impl IntoIterator<Item = i32> + Clone) {
        all_give(expected, get, cases.clone());
        all_give(expected, consume, cases);
    }

    #[test]
    fn one_syncpoint_option() {
        both_give(Ok(()), [0, SYNCPOINT, NO_SYNCPOINT, IF_PERSISTENT]);
        both_give(OPTIONS_ERROR, pairs(&[SYNCPOINT, NO_SYNCPOINT, IF_PERSISTENT]));
    }

    #[test]
    fn one_browse_or_cursor_option() {
        let group = [FIRST, NEXT, BROWSE_UNDER_CURSOR, UNDER_CURSOR];
        all_give(Ok(()), get, group);
        all_give(OPTIONS_ERROR, get, pairs(&group));
    }

    #[test]
    fn no_browse_under_syncpoint() {
        both_give(OPTIONS_ERROR, BROWSES.map(|browse| browse | SYNCPOINT));
        both_give(OPTIONS_ERROR, BROWSES.map(|browse| browse | IF_PERSISTENT));
        all_give(Ok(()), get, BROWSES.map(|browse| browse | NO_SYNCPOINT));
        all_give(Ok(()), get, [UNDER_CURSOR | SYNCPOINT, UNDER_CURSOR | IF_PERSISTENT]);
    }

    #[test]
    fn no_complete_message_if_persistent() {
        both_give(OPTIONS_ERROR, [COMPLETE_MSG | IF_PERSISTENT]);
        both_give(Ok(()), [COMPLETE_MSG, COMPLETE_MSG | SYNCPOINT, COMPLETE_MSG | NO_SYNCPOINT]);
    }

    #[test]
    fn lock_needs_a_browse() {
        both_give(OPTIONS_ERROR, [LOCK, LOCK | UNDER_CURSOR]);
        all_give(Ok(()), get, BROWSES.map(|browse| browse | LOCK));
    }

    #[test]
    fn unlock_allows_only_no_syncpoint() {
        all_give(Ok(()), get, [UNLOCK, UNLOCK | NO_SYNCPOINT]);
        let others = (0..29).map(|bit| 1 << bit).filter(|&o| o != UNLOCK && o != NO_SYNCPOINT);
        all_give(OPTIONS_ERROR, get, others.map(|other| UNLOCK | other));
    }

    #[test]
    fn skipping_backout_needs_syncpoint() {
        let without = [0, NO_SYNCPOINT, IF_PERSISTENT];
        both_give(OPTIONS_ERROR, without.map(|other| MARK_SKIP_BACKOUT | other));
        all_give(Ok(()), get, [MARK_SKIP_BACKOUT | SYNCPOINT]);
    }

    #[test]
    fn no_signal_while_waiting() {
        both_give(OPTIONS_ERROR, [WAIT | SET_SIGNAL]);
    }

    #[test]
    fn marks_exclude_locks_and_groups() {
        let others = [LOCK, LOGICAL_ORDER, COMPLETE_MSG, ALL_MSGS, ALL_SEGMENTS];
        both_give(Ok(()), others.map(|other| NEXT | other));
        for mark in MARKS.into_iter().chain([UNMARKED]) {
            both_give(Ok(()), [NEXT | mark]);
            both_give(OPTIONS_ERROR, others.map(|other| NEXT | mark | other));
        }
    }

    #[test]
    fn marks_need_a_browse() {
        both_give(OPTIONS_ERROR, MARKS);
        both_give(OPTIONS_ERROR, MARKS.map(|mark| mark | UNDER_CURSOR));
        all_give(Ok(()), get, MARKS.map(|mark| mark | FIRST));
        all_give(Ok(()), get, MARKS.map(|mark| mark | BROWSE_UNDER_CURSOR));
    }

    #[test]
    fn an_unmark_excludes_its_mark_and_unmarked() {
        for (unmark, own) in [(UNMARK_HANDLE, MARK_HANDLE), (UNMARK_CO_OP, MARK_CO_OP)] {
            both_give(OPTIONS_ERROR, [NEXT | unmark | own, NEXT | unmark | UNMARKED]);
        }
        both_give(Ok(()), [NEXT | UNMARK_HANDLE | MARK_CO_OP, NEXT | UNMARK_CO_OP | MARK_HANDLE]);
    }

    #[test]
    fn only_a_consumer_browses_first_and_next() {
        all_give(Ok(()), consume, [FIRST | NEXT]);
        all_give(OPTIONS_ERROR, get, [FIRST | NEXT]);
        let others = [MARK_HANDLE, MARK_CO_OP, BROWSE_UNDER_CURSOR, UNDER_CURSOR];
        all_give(OPTIONS_ERROR, consume, others.map(|other| FIRST | NEXT | other));
    }

    #[test]
    fn one_property_option_or_in_handle_with_compatibility() {
        let request = |options| Request { options, has_handle: true, propctl: 0 }.check();
        let group = [FORCE_MQRFH2, NO_PROPERTIES, IN_HANDLE, COMPATIBILITY];
        let good = group.into_iter().chain([IN_HANDLE | COMPATIBILITY]);
        both_give(Ok(()), good.clone());
        all_give(Ok(()), request, good);
        let mut bad = pairs(&group);
        bad.retain(|&options| options != IN_HANDLE | COMPATIBILITY);
        bad.extend([FORCE_MQRFH2, NO_PROPERTIES].map(|third| third | IN_HANDLE | COMPATIBILITY));
        both_give(OPTIONS_ERROR, bad.clone());
        all_give(OPTIONS_ERROR, request, bad);
    }

    #[test]
    fn a_token_cannot_be_waited_for_or_unlocked() {
        let by_token = |options| get_with(3, options, MATCH_TOKEN);
        all_give(Err(2331), by_token, [WAIT, SET_SIGNAL, UNLOCK]);
        all_give(Ok(()), by_token, [0, SYNCPOINT, FIRST, NEXT, UNDER_CURSOR]);
    }

    #[test]
    fn a_token_needs_version_3() {
        assert_eq!(get_with(2, 0, MATCH_TOKEN), Err(2256));
        assert_eq!(get_with(3, 0, MATCH_TOKEN), Ok(()));
    }

    #[test]
    fn in_handle_needs_version_4() {
        all_give(Err(2256), |version| get_with(version, IN_HANDLE, 0), 1..=3);
    }

    #[test]
    fn logical_order_needs_both_structures_at_version_2() {
        let check = |version, md| check_get(&gmo(version, LOGICAL_ORDER, 0), Some(md), Getter::Get);
        assert_eq!(check(1, 2), Err(2256));
        assert_eq!(check(2, 1), Err(2257));
        assert_eq!(check(2, 2), Ok(()));
    }

    #[test]
    fn six_match_options_are_known() {
        let matching = |matching| get_with(3, 0, matching);
        all_give(Ok(()), matching, 0..0x40);
        all_give(Err(2247), matching, (6..32).map(|bit| 1 << bit));
    }

    #[test]
    fn an_rfh2_cannot_be_forced_without_a_descriptor() {
        let check = |options, propctl| {
            Request { options, has_handle: true, propctl }.check_without_descriptor()
        };
        all_give(Err(2026), |propctl| check(FORCE_MQRFH2, propctl), 0..=4);
        assert_eq!(check(0, 3), Err(2026));
        all_give(Ok(()), |propctl| check(0, propctl), 0..=2);
        all_give(Ok(()), |propctl| check(IN_HANDLE, propctl), 0..=3);
        assert_eq!(check_get(&gmo(4, IN_HANDLE, 0), None, Getter::Get), Ok(()));
    }

    #[test]
    fn ordinary_getters_pass() {
        assert_eq!(check_get(&defaults::GMO, Some(1), Getter::Get), Ok(()));
        let jms = FAIL_IF_QUIESCING | FORCE_MQRFH2;
        both_give(
            Ok(()),
            [
                // A JMS receiver, transacted or not, and a queue browser.
                jms | WAIT | SYNCPOINT | CONVERT,
                jms | WAIT | IF_PERSISTENT,
                jms | WAIT | NO_SYNCPOINT,
                jms | NEXT,
                // MQGMO_BROWSE_CO_OP, as a connection consumer uses it, and MQGMO_BROWSE_HANDLE.
                jms | WAIT | ACCEPT_TRUNCATED | 18_874_384,
                jms | WAIT | 17_825_808,
                // A reader of whole groups.
                WAIT | SYNCPOINT | LOGICAL_ORDER | ALL_MSGS | COMPLETE_MSG | CONVERT,
            ],
        );
        // The session to which a connection consumer hands a token.
        assert_eq!(get_with(3, jms | SYNCPOINT, MATCH_TOKEN | 0x3), Ok(()));
    }
}

mod open {
    use super::*;

    const INPUTS: [i32; 3] = [0x1, 0x2, 0x4];
    const BROWSE: i32 = 0x8;
    const OUTPUT: i32 = 0x10;
    const INQUIRE: i32 = 0x20;
    const SET: i32 = 0x40;
    const SAVE_ALL_CONTEXT: i32 = 0x80;
    const PASS_AND_SET_CONTEXT: [i32; 4] = [0x100, 0x200, 0x400, 0x800];
    const ALTERNATE_USER: i32 = 0x1000;
    const FAIL_IF_QUIESCING: i32 = 0x2000;
    const BINDS: [i32; 3] = [0x4000, 0x8000, 0x40_0000];
    const CO_OP: i32 = 0x2_0000;
    const READ_AHEADS: [i32; 2] = [0x8_0000, 0x10_0000];
    const NO_MULTICAST: i32 = 0x20_0000;

    #[test]
    fn some_access_is_needed() {
        all_give(OPTIONS_ERROR, check_open, [0, FAIL_IF_QUIESCING, ALTERNATE_USER, BINDS[0]]);
        all_give(Ok(()), check_open, INPUTS.into_iter().chain([BROWSE, OUTPUT, INQUIRE, SET]));
    }

    #[test]
    fn one_option_of_each_group() {
        for (group, access) in [(&INPUTS[..], 0), (&BINDS, OUTPUT), (&READ_AHEADS, INPUTS[1])] {
            all_give(Ok(()), |options| check_open(options | access), group.iter().copied());
            all_give(OPTIONS_ERROR, |options| check_open(options | access), pairs(group));
        }
    }

    #[test]
    fn saving_context_needs_input() {
        let check = |access| check_open(access | SAVE_ALL_CONTEXT);
        all_give(Ok(()), check, INPUTS);
        all_give(OPTIONS_ERROR, check, [BROWSE, OUTPUT, INQUIRE, SET]);
    }

    #[test]
    fn giving_context_and_no_multicast_need_output() {
        for option in PASS_AND_SET_CONTEXT.into_iter().chain([NO_MULTICAST]) {
            let check = |access| check_open(access | option);
            all_give(Ok(()), check, [OUTPUT]);
            all_give(OPTIONS_ERROR, check, INPUTS.into_iter().chain([BROWSE, INQUIRE, SET]));
        }
    }

    #[test]
    fn co_op_needs_browse() {
        all_give(Ok(()), check_open, [CO_OP | BROWSE]);
        all_give(OPTIONS_ERROR, check_open, [CO_OP | INPUTS[1], CO_OP | OUTPUT]);
    }

    #[test]
    fn ordinary_opens_pass() {
        let consumer = INPUTS[0] | BROWSE | INQUIRE | SAVE_ALL_CONTEXT | CO_OP;
        let mover = INPUTS[1] | SAVE_ALL_CONTEXT | OUTPUT | 0xf00 | ALTERNATE_USER;
        all_give(Ok(()), |options| check_open(options | FAIL_IF_QUIESCING), [consumer, mover]);
    }
}

mod put {
    use super::*;

    const SYNCPOINTS: [i32; 2] = [0x2, 0x4];
    /// Default, pass identity, pass all, set identity, set all, and none.
    const CONTEXTS: [i32; 6] = [0x20, 0x100, 0x200, 0x400, 0x800, 0x4000];
    const RESPONSES: [i32; 2] = [0x1_0000, 0x2_0000];
    const NEW_IDS: i32 = 0x40 | 0x80;
    const ALTERNATE_USER: i32 = 0x1000;
    const FAIL_IF_QUIESCING: i32 = 0x2000;
    const LOGICAL_ORDER: i32 = 0x8000;

    #[test]
    fn one_option_of_each_group() {
        for check in [check_put, check_put1] {
            for group in [&SYNCPOINTS[..], &CONTEXTS, &RESPONSES] {
                all_give(Ok(()), check, group.iter().copied());
                all_give(OPTIONS_ERROR, check, pairs(group));
            }
            let one_of_each = SYNCPOINTS[0] | CONTEXTS[4] | RESPONSES[1];
            all_give(Ok(()), check, [0, one_of_each | NEW_IDS | FAIL_IF_QUIESCING]);
        }
    }

    #[test]
    fn an_alternate_user_is_for_mqput1_only() {
        assert_eq!((check_put(ALTERNATE_USER), check_put1(ALTERNATE_USER)), (Err(2046), Ok(())));
    }

    #[test]
    fn logical_order_is_for_mqput_only() {
        assert_eq!((check_put(LOGICAL_ORDER), check_put1(LOGICAL_ORDER)), (Ok(()), Err(2046)));
    }
}

#[test]
fn a_subscription_is_created_resumed_or_altered() {
    let (alter, create, resume, durable, managed) = (0x1, 0x2, 0x4, 0x8, 0x20);
    all_give(OPTIONS_ERROR, check_subscribe, [0, managed, durable | managed]);
    let verbs = [create, resume, alter, create | resume, create | alter];
    all_give(Ok(()), check_subscribe, verbs.map(|verb| verb | durable | managed));
    all_give(Ok(()), check_subscribe, [create, create | managed]);
}
