//! The grammar and its meaning.

use mqseal_property::{Property, Value};
use mqseal_selector::testing::Generator;
use mqseal_selector::{MAX_DEPTH, MAX_LENGTH, Selector, SelectorError, plan_readable};

fn message() -> Vec<Property> {
    let text = |text: &str| Value::Text(text.to_owned());
    let properties = [
        ("n", Value::I32(7)),
        ("small", Value::I8(-3)),
        ("big", Value::I32(i32::MAX)),
        ("long", Value::I64(i64::MIN)),
        ("f", Value::F32(0.1)),
        ("nan", Value::F64(f64::NAN)),
        ("digits", text("5")),
        ("s", text("it's 100%_é")),
        ("yes", Value::Bool(true)),
        ("nil", Value::Null),
        ("id", Value::Bytes(vec![0x0a, 0xfc, 0, 1, 2, 3, 4, 5, 6])),
        ("like", Value::I32(1)),
        ("größe", Value::I32(1)),
        ("jms.Dst", text("queue:///A")),
        ("Root.MQMD.Priority", Value::I32(4)),
    ];
    properties.into_iter().map(|(name, value)| Property::new(name, value)).collect()
}

#[track_caller]
fn all_are(expected: Option<bool>, selectors: &[&str]) {
    for text in selectors {
        let selector = Selector::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(selector.evaluate(&message()), expected, "{text}");
    }
}

#[test]
fn numbers_follow_javas_literals_and_promotion() {
    all_are(
        Some(true),
        &[
            "n = 7.0 AND n = 7L AND n = 07 AND n = 0x7 AND n = .7E1 AND n = 7. AND n = +7",
            "010 = 8 AND 0 = -0.0 AND 7D = 7",
            "n / 2 = 3 AND n / 2.0 = 3.5 AND small / 2 = -1",
            "1 + 2 * 3 - 4 = 3 AND (1 + 2) * 3 = 9 AND 8 / 4 / 2 = 1 AND 1 - 2 - 3 = -4",
            "-small = 3 AND - -n = 7 AND n -1 = 6",
            "big + 1 < 0 AND big + 1L > 0",
            "long = -9223372036854775808 AND long / -1 = long",
            "f = 0.1F AND f <> 0.1",
            "n / 0.0 > 1 AND nan <> nan",
            "n BETWEEN 7 AND 7 AND n NOT BETWEEN 8 AND 9",
        ],
    );
    all_are(Some(false), &["nan = nan", "nan < 1", "nan NOT BETWEEN 1 AND 2"]);
    all_are(None, &["n / 0 > 1", "digits * 2 = 10"]);
}

#[test]
fn null_is_unknown() {
    all_are(
        None,
        &[
            "x = 1",
            "1 = x",
            "x = y",
            "nil <> 1",
            "NOT (x = 1)",
            "x NOT IN ('a')",
            "x NOT LIKE 'a'",
            "x",
            "x + 1 > 0",
            "x = 1 AND TRUE",
            "x = 1 OR FALSE",
            "n BETWEEN 1 AND x",
        ],
    );
    all_are(Some(true), &["x IS NULL", "nil is null", "x = 1 OR yes", "n NOT BETWEEN x AND 1"]);
    all_are(Some(false), &["x = 1 AND FALSE", "n IS NULL", "n BETWEEN x AND 1"]);
}

#[test]
fn unlike_types_compare_as_false() {
    all_are(Some(false), &["digits = 5", "digits <> 5", "digits > 1", "n IN ('7')", "s > digits"]);
    all_are(Some(true), &["NOT (digits = 5)", "n NOT IN ('7')", "n NOT LIKE '7'", "NOT n"]);
}

#[test]
fn like_matches_whole_strings_by_character() {
    all_are(
        Some(true),
        &[
            "s LIKE 'it''s%'",
            "s LIKE '%!%!__' ESCAPE '!'",
            "s LIKE '___________'",
            "s LIKE '%%0%é%'",
            "s NOT LIKE 'IT%' AND s NOT LIKE '%100' AND s NOT LIKE '' AND s NOT LIKE '.*'",
        ],
    );
}

#[test]
fn like_is_not_exponential() {
    let selector = Selector::parse(&format!("s LIKE '{}b'", "%a".repeat(2000))).unwrap();
    assert!(!selector.matches(&vec![Property::new("s", Value::Text("a".repeat(20_000)))]));
}

#[test]
fn ibm_mq_additions() {
    all_are(
        Some(true),
        &[
            "usr.n = 7 AND jms.Dst LIKE 'queue:%' AND Root.MQMD.Priority = 4",
            "usr.like = 1 AND größe = 1 AND usr.jms.Dst IS NULL AND N IS NULL",
            "id = \"0x0AFC00010203040506\" AND id <> \"0X0a\"",
            "id = 0x\"0afc00010203040506\" AND id = 0x0AFC00010203040506",
        ],
    );
    let selector = Selector::parse("usr.b = a OR b + jms.Pri > 1").unwrap();
    assert_eq!(selector.identifiers(), ["b", "a", "jms.Pri"]);
}

#[test]
fn errors_give_a_position_and_no_literal() {
    let cases = [
        ("", 1),
        ("é == 'secret'", 3),
        ("a != 'secret'", 3),
        ("a = 'secret' && b", 14),
        ("a = 'secret", 5),
        ("a = \"secret\"", 5),
        ("a = \"0xABC\"", 5),
        ("a > 'secret'", 5),
        ("'secret' + 1 = 2", 1),
        ("a = NULL", 5),
        ("a IS 'secret'", 6),
        ("a IN ()", 7),
        ("a IN (1)", 7),
        ("a LIKE 'secret!' ESCAPE '!'", 8),
        ("a LIKE 'x' ESCAPE 'secret'", 19),
        ("a = 1 = 2", 7),
        ("a = 1 'secret'", 7),
        ("(a = 1", 7),
        ("a + 1", 1),
        ("a = 9223372036854775808", 5),
        ("a = 09", 5),
        ("a = 1e999", 5),
        ("usr. = 1", 1),
    ];
    for (text, expected) in cases {
        let error = Selector::parse(text).unwrap_err();
        let SelectorError::Syntax { position, .. } = error else { panic!("{text}: {error}") };
        assert_eq!(position, expected, "{text}: {error}");
        assert!(!error.to_string().contains("secret"), "{error}");
    }
    assert!(!format!("{:?}", Selector::parse("a = 'secret'")).contains("secret"));
}

#[test]
fn constants_alone_can_make_a_selector_false() {
    for (text, expected) in
        [("1 = 2", true), ("a = 1 AND NOT TRUE", true), ("a OR FALSE", false), ("TRUE", false)]
    {
        assert_eq!(Selector::parse(text).unwrap().is_constant_false(), expected, "{text}");
    }
}

#[test]
fn everything_within_the_limits_fits_a_small_stack() {
    let nested = |open: &str, core: &str, close: &str, depth| {
        format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
    };
    let check = move || {
        let longest = [
            format!("{}n=7", "x OR ".repeat(2047)),
            format!("{}n=7", "yes AND ".repeat(1279)),
            format!("{}n=7", "0+".repeat(5118)),
            nested("x OR yes AND (", "n=7", ")", MAX_DEPTH),
            nested("x OR yes AND yes = (", "n=7", ")", MAX_DEPTH),
            nested("NOT ", "n=7", "", MAX_DEPTH),
            nested("0+1*(", "n", ")", MAX_DEPTH) + "=7",
        ];
        for text in longest {
            let selector = Selector::parse(&text).unwrap();
            assert!(selector.clone().matches(&message()) && !selector.is_constant_false());
            assert!(plan_readable(&selector, &|_| false, "marker").needs_filter);
        }
        for text in [nested("(", "a", ")", MAX_DEPTH + 1), "(".repeat(9000), "-".repeat(9000)] {
            let expected = SelectorError::TooDeep { position: MAX_DEPTH + 1 };
            assert_eq!(Selector::parse(&text), Err(expected));
        }
    };
    // An unoptimised build's frames are several times larger.
    std::thread::Builder::new()
        .stack_size(if cfg!(debug_assertions) { 1 << 20 } else { 192 << 10 })
        .spawn(check)
        .unwrap()
        .join()
        .unwrap();
    let length = MAX_LENGTH + 1;
    assert_eq!(Selector::parse(&"a".repeat(length)), Err(SelectorError::TooLong { length }));
}

#[test]
fn mangled_selectors_never_panic() {
    let mut generator = Generator::new(1);
    let mut refused = 0;
    for round in 0..5000 {
        let mut chars: Vec<char> = generator.selector().chars().collect();
        let at = round * 31 % chars.len();
        chars[at] = ['\'', '"', '(', ')', 'é', '.', '0', 'x', '-', ' ', 'E'][round % 11];
        match Selector::parse(&String::from_iter(chars)) {
            Ok(selector) => _ = selector.evaluate(&generator.properties()),
            Err(_) => refused += 1,
        }
    }
    assert!((1000..5000).contains(&refused), "{refused}");
}
