//! Plans, checked against a model of the stored form.

use mqseal_property::{Lookup, Property, Value};
use mqseal_selector::testing::{Generator, NAMES, TEXTS};
use mqseal_selector::{
    Exposure, MAX_LENGTH, Plan, Remedy, Selector, Visibility, canonical, plan, plan_readable,
    stored_token,
};

/// One letter for each of `NAMES`: routing, clear, token or sealed.
struct Rule([u8; 6]);

impl Exposure for Rule {
    fn visibility(&self, name: &str) -> Visibility {
        match NAMES.iter().position(|known| *known == name).map(|index| self.0[index]) {
            Some(b'r') => Visibility::Routing,
            Some(b'c') => Visibility::Clear { marker: format!("m.c{name}") },
            Some(b't') => Visibility::Searchable { token_name: format!("m.t{name}") },
            _ => Visibility::Sealed,
        }
    }

    fn token(&self, _: &str, canonical: &[u8]) -> String {
        hex(canonical)
    }
}

impl Rule {
    /// Routing fields are the broker's, so they are the same under every rule.
    fn numbered(number: usize) -> Self {
        let mut kinds = std::array::from_fn(|place| b"cts"[number / 3usize.pow(place as u32) % 3]);
        kinds[4] = b'r';
        Self(kinds)
    }

    fn store(&self, message: &Vec<Property>) -> Vec<Property> {
        let mut stored = Vec::new();
        for name in NAMES {
            let value = message.value(name);
            let copy = value.clone().map(|value| Property::new(name, value.into_owned()));
            match self.visibility(name) {
                Visibility::Routing => stored.extend(copy),
                Visibility::Clear { marker } => {
                    stored.push(Property::new(marker, Value::Bool(true)));
                    stored.extend(copy);
                }
                Visibility::Searchable { token_name } => {
                    let token = stored_token(value.as_deref(), hex);
                    stored.push(Property::new(token_name, Value::Text(token)));
                }
                Visibility::Sealed => {}
            }
        }
        stored
    }

    fn plan(&self, text: &str) -> Plan {
        plan(&Selector::parse(text).unwrap(), self)
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn broker(plan: &Plan) -> Selector {
    Selector::parse(plan.broker.as_deref().unwrap_or("TRUE")).unwrap()
}

#[test]
fn a_plan_excludes_no_match_and_an_exact_one_admits_nothing_else() {
    let mut generator = Generator::new(4);
    let (mut matches, mut exact, mut excluded) = (0, 0, 0);
    for round in 0..3000 {
        let selector = Selector::parse(&generator.selector()).unwrap();
        let (today, earlier) = (Rule::numbered(round), Rule::numbered(round * 7 + 5));
        let plan = plan(&selector, &today);
        let broker = broker(&plan);
        assert_eq!(plan.exact, plan.blockers.is_empty());
        exact += usize::from(plan.exact);
        for _ in 0..12 {
            let message = generator.properties();
            let (wanted, passed) =
                (selector.matches(&message), broker.matches(&today.store(&message)));
            let case = || format!("{selector}\n{broker}\n{message:?}");
            if wanted {
                let backlog = broker.matches(&earlier.store(&message)) && broker.matches(&message);
                assert!(passed && backlog, "{}", case());
            }
            assert!(!plan.exact || passed == wanted, "{}", case());
            matches += usize::from(wanted);
            excluded += usize::from(!plan.exact && !passed);
        }
    }
    assert!(matches > 8000 && exact > 800 && excluded > 2000, "{matches} {exact} {excluded}");
}

#[test]
fn the_remedies_make_a_plan_exact() {
    let mut generator = Generator::new(5);
    for _ in 0..1000 {
        let (text, mut rule) = (generator.selector(), Rule(*b"ssssss"));
        let before = rule.plan(&text);
        for blocker in &before.blockers {
            let index = NAMES.iter().position(|name| *name == blocker.identifier).unwrap();
            rule.0[index] = if blocker.remedy == Remedy::Clear { b'c' } else { b't' };
        }
        assert!(rule.plan(&text).exact, "{text}");
    }
}

#[test]
fn no_literal_of_a_hidden_property_is_handed_on() {
    let mut generator = Generator::new(6);
    let mut shown_when_clear = 0;
    for _ in 0..1000 {
        let text = generator.selector();
        if Selector::parse(&text).unwrap().identifiers().is_empty() {
            continue;
        }
        let shows = |rule: Rule| {
            let broker = rule.plan(&text).broker.unwrap_or_default();
            TEXTS[..3].iter().chain(&["1.5"]).any(|literal| broker.contains(literal))
        };
        assert!(!shows(Rule(*b"tststs")) && !shows(Rule(*b"ststst")), "{text}");
        shown_when_clear += usize::from(shows(Rule(*b"cccccc")));
    }
    assert!(shown_when_clear > 200);
    let mixed = Rule(*b"ssscss").plan("amount + count > 4711").broker.unwrap();
    assert_eq!(mixed, "count IS NOT NULL OR m.ccount IS NULL");
}

#[test]
fn plans_read_as_documented() {
    let rule = Rule(*b"tcssrs");
    let cases = [
        ("rate > 1", Some("rate > 1"), true),
        ("account = 'A'", Some("m.taccount = 's7341' OR m.taccount IS NULL"), true),
        (
            "NOT (account IN ('A'))",
            Some("m.taccount NOT IN ('s7341', '-') OR m.taccount IS NULL"),
            true,
        ),
        ("usr.region = 'EU' AND amount > 5", Some("region = 'EU' OR m.cregion IS NULL"), false),
        ("region = 'EU' OR amount > 5", None, false),
        ("amount > 5 AND 1 = 2", Some("FALSE"), true),
    ];
    for (text, broker, exact) in cases {
        let plan = rule.plan(text);
        assert_eq!((plan.broker.as_deref(), plan.exact), (broker, exact), "{text}");
        assert_eq!(plan.needs_filter, text != "rate > 1");
    }
}

#[test]
fn a_plan_that_outgrows_the_limit_is_weakened() {
    let list: Vec<_> = (0..1200).map(|number| format!("'{number}'")).collect();
    let long = format!("account IN ({})", list.join(","));
    let rule = Rule(*b"tcssrs");
    let plan = rule.plan(&format!("{long} AND region = 'EU'"));
    assert_eq!(plan.broker.as_deref(), Some("region = 'EU' OR m.cregion IS NULL"));
    assert!(!plan.exact && plan.blockers.is_empty());
    assert_eq!(rule.plan(&format!("{long} OR region = 'EU'")).broker, None);

    let pairs: Vec<_> = (0..280).map(|n| format!("account='{n}' AND region='{n}'")).collect();
    let plan = rule.plan(&pairs.join(" OR "));
    assert!(plan.broker.as_ref().is_none_or(|text| text.len() <= MAX_LENGTH));
    let last = ["account", "region"].map(|name| Property::new(name, Value::Text("279".into())));
    assert!(broker(&plan).matches(&rule.store(&last.to_vec())));
}

#[test]
fn a_readable_queue_still_offers_its_sealed_backlog() {
    let mut generator = Generator::new(7);
    let mut excluded = 0;
    for round in 0..1000 {
        let selector = Selector::parse(&generator.selector()).unwrap();
        let broker = broker(&plan_readable(&selector, &|name| name == "rate", "m.outer"));
        let message = generator.properties();
        let mut with_outer_header = Rule::numbered(round).store(&message);
        with_outer_header.push(Property::new("m.outer", Value::Bool(true)));
        let forms = [&message, &with_outer_header, &Rule(*b"ssssrs").store(&message)];
        let offered = forms.iter().all(|form| broker.matches(*form));
        assert!(offered || !selector.matches(&message), "{selector}");
        excluded += usize::from(!broker.matches(&message));
    }
    assert!(excluded > 300);
}

/// Tokens on disk were computed from these bytes, so they can never change.
#[test]
fn canonical_bytes_are_fixed() {
    let cases = [
        (
            vec![Value::I8(1), Value::I64(1), Value::F32(1.0), Value::F64(1.0)],
            "6e690000000000000001",
        ),
        (vec![Value::I16(0), Value::F64(-0.0)], "6e690000000000000000"),
        (vec![Value::F32(1.5), Value::F64(1.5)], "6e643ff8000000000000"),
        (vec![Value::I32(1 << 24), Value::I64(1 << 24)], "6e690000000001000000"),
        (vec![Value::F32(16_777_216.0)], "6e664170000000000000"),
        (vec![Value::F64(16_777_216.0)], "6e644170000000000000"),
        (vec![Value::F32(f32::NAN), Value::F64(-f64::NAN)], "6e6e"),
        (vec![Value::Bool(true)], "6201"),
        (vec![Value::Text("é".into())], "73c3a9"),
        (vec![Value::Bytes(vec![0xfe])], "78fe"),
    ];
    for (values, expected) in cases {
        for value in values {
            assert_eq!(hex(&canonical(&value).unwrap()), expected, "{value:?}");
        }
    }
    assert_eq!(stored_token(Some(&Value::Null), hex), "-");
}
