//! Seeded selectors and properties for differential tests.
//!
//! Both draw on the same few names and values, so that a fair share of selectors match.

use mqseal_property::{Property, Value};

/// The property names that generated selectors and messages use.
pub const NAMES: [&str; 6] = ["account", "region", "amount", "count", "rate", "urgent"];

/// The strings that they use. The first three are long enough to search a log for.
pub const TEXTS: [&str; 7] =
    ["secret-alpha", "secret-beta", "secret_100%", "it's", "zürich <&>", "7", ""];

/// A source of selectors and properties.
pub struct Generator(fastrand::Rng, Vec<String>);

impl Generator {
    /// The same seed gives the same sequence.
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed), Vec::new())
    }

    /// A valid JMS selector over [`NAMES`].
    pub fn selector(&mut self) -> String {
        let depth = self.0.u32(0..4);
        self.1.clear();
        self.condition(depth)
    }

    /// The tests that the last selector joins with AND, OR and NOT.
    pub fn predicates(&self) -> &[String] {
        &self.1
    }

    /// Some of [`NAMES`], mostly with the type that selectors expect of each.
    pub fn properties(&mut self) -> Vec<Property> {
        let mut properties = Vec::new();
        for (index, name) in NAMES.into_iter().enumerate() {
            let value = match self.0.u32(0..20) {
                0..3 => continue,
                3 => Value::Null,
                4 => {
                    let other = self.0.usize(..NAMES.len());
                    self.value(other)
                }
                _ => self.value(index),
            };
            properties.push(Property::new(name, value));
        }
        properties
    }

    fn value(&mut self, name_index: usize) -> Value {
        let small = self.0.i8(-1..4);
        match (name_index, self.0.u32(0..10)) {
            (0 | 1, _) => Value::Text(self.pick(&TEXTS).to_owned()),
            (5, _) => Value::Bool(self.0.bool()),
            (_, 0) => Value::I8(small),
            (_, 1) => Value::I16(small.into()),
            (_, 2 | 3) => Value::I32(small.into()),
            (_, 4) => Value::I64(small.into()),
            (_, 5) => Value::F64(f64::from(small) / 2.0),
            (_, 6) => Value::I32(self.pick(&[16_777_216, 16_777_217, i32::MAX, i32::MIN])),
            (_, 7) => Value::I64(self.pick(&[16_777_217, 1 << 53, (1 << 53) + 1, i64::MAX])),
            (_, 8) => Value::F32(self.pick(&[0.1, 1.0, 1.5, 16_777_216.0, 9.007_199e15])),
            _ => Value::F64(self.pick(&[0.1, -0.0, 16_777_217.0, 9_007_199_254_740_992.0])),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self.predicate();
        }
        let first = self.condition(depth - 1);
        let join = self.pick(&["AND", "OR", "and", "or"]);
        match self.0.u32(0..5) {
            0 => format!("NOT ({first})"),
            1 => format!("{first} {join} {}", self.predicate()),
            _ => format!("({first}) {join} ({})", self.condition(depth - 1)),
        }
    }

    fn predicate(&mut self) -> String {
        let predicate = self.any_predicate();
        self.1.push(predicate.clone());
        predicate
    }

    fn any_predicate(&mut self) -> String {
        let (text, number) = (self.name(0..2), self.name(2..5));
        let not = self.pick(&["", "", "NOT "]);
        let equality = self.pick(&["=", "=", "<>"]);
        let comparison = self.pick(&["=", "<>", "<", "<=", ">", ">="]);
        match self.0.u32(0..16) {
            0..3 => format!("{text} {equality} {}", self.string()),
            3 | 4 => format!("{number} {equality} {}", self.number()),
            5 => format!("{} {comparison} {number}", self.number()),
            6 => format!("{number} {comparison} {}", self.number()),
            7 => format!("{} {comparison} {}", self.arithmetic(2), self.arithmetic(1)),
            8 => format!("{number} {not}BETWEEN {} AND {}", self.arithmetic(0), self.number()),
            9 | 10 => format!("{text} {not}IN ({}, {})", self.string(), self.string()),
            11 => {
                let patterns =
                    ["'secret%'", "'%a'", "'_'", "'%e_a%'", "'%'", "'z_r%'", "'%!_%!%' ESCAPE '!'"];
                format!("{text} {not}LIKE {}", self.pick(&patterns))
            }
            12 => format!("{} IS {not}NULL", self.name(0..6)),
            13 => format!("{not}{}", self.name(5..6)),
            14 => format!("{} {equality} {}", self.name(5..6), self.pick(&["TRUE", "false"])),
            _ => format!("{text} {equality} {}", self.name(0..2)),
        }
    }

    fn arithmetic(&mut self, depth: u32) -> String {
        let operator = self.pick(&["+", "-", "*", "/"]);
        match self.0.u32(0..if depth == 0 { 2 } else { 6 }) {
            0 => self.number().to_owned(),
            1 => self.name(2..5).to_owned(),
            2 => format!("-({})", self.arithmetic(depth - 1)),
            3 => format!("({} {operator} {})", self.arithmetic(depth - 1), self.arithmetic(0)),
            _ => format!("{} {operator} {}", self.arithmetic(0), self.arithmetic(depth - 1)),
        }
    }

    /// Mostly one of the `usual` names, so that types sometimes clash.
    fn name(&mut self, usual: std::ops::Range<usize>) -> &'static str {
        if self.0.u32(0..16) == 0 { self.pick(&NAMES) } else { self.pick(&NAMES[usual]) }
    }

    fn number(&mut self) -> &'static str {
        const PLAIN: [&str; 9] = ["0", "1", "2", "3", "-1", "1.0", "1.5", "0.0", "2L"];
        const EDGES: [&str; 11] = [
            "0.1",
            "0x2",
            "03",
            "1E0",
            "16777216",
            "16777217",
            "16777217.0",
            "2147483647",
            "9007199254740993",
            "9007199254740992.0",
            "9223372036854775807",
        ];
        if self.0.u32(0..4) == 0 { self.pick(&EDGES) } else { self.pick(&PLAIN) }
    }

    fn string(&mut self) -> String {
        crate::expr::Quoted(self.pick(&TEXTS)).to_string()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }
}
