//! The selector's parser, evaluator and planner. A plan must never exclude a true match.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mqseal_fuzz::{properties, seed};
use mqseal_property::{Lookup, Property, Value};
use mqseal_selector::{Exposure, Selector, Visibility, plan, stored_token};

const SEEDS: [&str; 4] = [
    "a = 1 AND b <> 'x''y' OR NOT (c BETWEEN -1 AND 2.5e0)",
    "b NOT LIKE 'E_%!%' ESCAPE '!' AND b NOT IN ('a', 'b') AND j IS NULL",
    "(e / -1) * h + i - f >= 0x1F OR d = TRUE OR g = 0x\"ab\"",
    "usr.a < 10L AND Root.MQMD.Priority IS NOT NULL AND NOT d",
];

fuzz_target!(init: seed("selector", SEEDS), |text: &str| {
    let Ok(selector) = Selector::parse(text) else { return };
    let message = properties();
    let matches = selector.matches(&message);
    assert!(!(matches && selector.is_constant_false()));
    for exposure in (0..3).map(Rotating) {
        let plan = plan(&selector, &exposure);
        let broker = plan.broker.map(|text| Selector::parse(&text).unwrap());
        let passes = |stored| broker.as_ref().is_none_or(|broker| broker.matches(stored));
        let (stored, backlog) = (exposure.stored(&message), Vec::<Property>::new());
        assert!(!matches || (passes(&stored) && passes(&backlog)));
        assert!(!plan.exact || passes(&stored) == matches);
    }
});

/// Makes the names `a` to `k` clear, searchable and sealed in turn, from some starting point.
struct Rotating(u8);

impl Rotating {
    fn stored(&self, message: &dyn Lookup) -> Vec<Property> {
        let mut stored = Vec::new();
        for name in ('a'..='k').map(String::from) {
            let value = message.value(&name);
            match self.visibility(&name) {
                Visibility::Clear { marker } => {
                    stored.push(Property::new(marker, Value::Text("1".into())));
                    stored.extend(value.map(|value| Property::new(name, value.into_owned())));
                }
                Visibility::Searchable { token_name } => {
                    let token = stored_token(value.as_deref(), |bytes| self.token(&name, bytes));
                    stored.push(Property::new(token_name, Value::Text(token)));
                }
                Visibility::Routing | Visibility::Sealed => {}
            }
        }
        stored
    }
}

impl Exposure for Rotating {
    fn visibility(&self, name: &str) -> Visibility {
        match name.as_bytes() {
            [letter @ b'a'..=b'k'] if (letter + self.0).is_multiple_of(3) => {
                Visibility::Clear { marker: format!("mqseal.c{name}") }
            }
            [letter @ b'a'..=b'k'] if (letter + self.0) % 3 == 1 => {
                Visibility::Searchable { token_name: format!("mqseal.t{name}") }
            }
            _ => Visibility::Sealed,
        }
    }

    fn token(&self, _: &str, canonical: &[u8]) -> String {
        canonical.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
