//! Who may do what.

use mqseal_policy::Verb::{Browse, Get, Put};
use mqseal_policy::{Identity, Rule};

use crate::{rule, with_rules};

fn who(user: &str, groups: &[&str]) -> Identity {
    Identity::new(user, groups.iter().copied())
}

fn cut(user: &str, groups: &[&str]) -> Identity {
    Identity { may_be_cut: true, ..who(user, groups) }
}

fn may(rule: &Rule, who: &Identity) -> [bool; 3] {
    [Put, Get, Browse].map(|verb| {
        assert_eq!(rule.allows(who, verb), rule.refusal(who, verb).is_none());
        rule.allows(who, verb)
    })
}

#[test]
fn anyone_puts_by_default_and_those_who_get_also_browse() {
    let policy = with_rules(&rule("r", "queues = ['Q']\nallow.browse = ['group:help*']")).unwrap();
    let rule = &policy.rules[0];
    assert_eq!(may(rule, &who("ann", &[])), [true, true, true]);
    assert_eq!(may(rule, &who("bob", &["helpdesk"])), [true, false, true]);
    for stranger in [who("Ann", &[]), who("anna", &[]), who("helpdesk", &["ann"]), who("", &[])] {
        assert_eq!(may(rule, &stranger), [true, false, false], "{stranger:?}");
    }
    let refusal = rule.refusal(&who("bob", &[]), Get).unwrap();
    assert_eq!(refusal, r#""bob" is not in allow.get of rule "r" (line 4)"#);
}

#[test]
fn an_anonymous_caller_matches_only_the_bare_star() {
    let policy = with_rules(&rule("r", "queues = ['Q']\nallow.browse = ['user:*', 'group:g']"));
    assert_eq!(may(&policy.unwrap().rules[0], &who("", &["g"])), [true, false, false]);
}

#[test]
fn a_tenant_admits_only_its_members_whatever_the_lists_say() {
    let settings = "queues = ['Q']\ntenant = 'a'\nallow.browse = ['*']\nallow.move = ['user:mv*']\n\
        [[tenant]]\nname = 'a'\nmembers = ['group:a', 'user:*@a.com']";
    let policy = with_rules(&rule("r", settings)).unwrap();
    let rule = &policy.rules[0];
    assert_eq!(may(rule, &who("ann", &["a"])), [true, true, true]);
    assert_eq!(may(rule, &who("x@a.com", &[])), [true, false, true]);
    for outsider in ["ann", "x@a.com.evil", "x@a/com", "mv", ""] {
        assert_eq!(may(rule, &who(outsider, &["b"])), [false; 3], "{outsider}");
        assert!(!policy.is_mover_anywhere(&who(outsider, &["b"])));
    }
    assert!(rule.is_mover(&who("mv@a.com", &[])) && policy.is_mover_anywhere(&who("mv", &["a"])));
    assert_eq!(rule.quarantine, "MQSEAL.QUARANTINE.a");
}

#[test]
fn a_name_that_may_be_cut_gains_nothing_and_escapes_no_boundary() {
    let settings = "queues = ['Q']\nallow.browse = ['user:twelve_chars', 'group:g']\n\
        [[protect.boundary]]\nwho = ['user:twelve_chars_and_more']\nselector = 'a = 1'\n\
        [[protect.boundary]]\nwho = ['user:other*']\nselector = 'b = 1'\n\
        [[protect.boundary]]\nwho = ['group:h']\nselector = 'c = 1'";
    let policy = with_rules(&rule("r", settings)).unwrap();
    let rule = &policy.rules[0];
    let bounds = |who| rule.boundaries_for(&who).map(|b| &*b.text).collect::<Vec<_>>();
    assert_eq!(may(rule, &who("twelve_chars", &[])), [true, false, true]);
    assert_eq!(may(rule, &cut("twelve_chars", &["g"])), [true, false, false]);
    assert!(rule.refusal(&cut("twelve_chars", &[]), Browse).unwrap().contains("whole_names"));
    assert_eq!(bounds(cut("twelve_chars", &[])), ["a = 1", "c = 1"]);
    assert_eq!(bounds(who("otherwise", &["h"])), ["b = 1", "c = 1"]);
    assert_eq!(bounds(who("twelve_chars", &[])), [""; 0]);
}

#[test]
fn whole_names_vouches_for_a_name_of_twelve_characters() {
    let settings = "queues = ['Q']\nallow.browse = ['user:twelve_chars']\n\
        [identity]\nwhole_names = ['twelve_chars']";
    let policy = with_rules(&rule("r", settings)).unwrap();
    assert!(policy.rules[0].allows(&cut("twelve_chars", &[]), Browse));
}
