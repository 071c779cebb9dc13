//! Splits a selector between a broker that sees only the stored form, and a filter that
//! runs after decryption.
//!
//! Every test handed to the broker also passes a message that lacks the token or marker
//! it relies on, so a plan holds for any backlog and under any later policy.

use mqseal_property::{Property, Value};

use crate::evaluate::{truth, value};
use crate::expr::{Comparison, Expr, Name, Quoted};
use crate::formula::{Formula, Join};
use crate::token::{ABSENT, equal_values, stored_token};
use crate::{MAX_LENGTH, Selector};

/// What the broker can see of each property in today's stored form.
pub trait Exposure {
    /// How `identifier` is stored.
    fn visibility(&self, identifier: &str) -> Visibility;

    /// The keyed token of a searchable `identifier` whose value has these canonical bytes:
    /// the function that the writer gives to [`stored_token`].
    fn token(&self, identifier: &str, canonical: &[u8]) -> String;
}

/// How a property is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// The broker always sees the true value.
    Routing,
    /// Copied under its own name, on every message that has the property `marker`.
    Clear {
        /// The marker's name.
        marker: String,
    },
    /// The property `token_name` holds its [`stored_token`].
    Searchable {
        /// The token property's name.
        token_name: String,
    },
    /// Not visible at all.
    Sealed,
}

/// How a selector is divided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The broker's selector, which excludes no true match. `None` passes everything.
    pub broker: Option<String>,
    /// Whether the broker alone decides for messages in today's stored form.
    pub exact: bool,
    /// Whether what the broker passes must be tested again, if only for older messages.
    pub needs_filter: bool,
    /// The identifiers that keep it from being exact. An inexact plan has none when the
    /// cause is the length of the broker's selector.
    pub blockers: Vec<Blocker>,
}

/// An identifier that the broker cannot test as the selector does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    /// Its name.
    pub identifier: String,
    /// The least exposure that would do.
    pub remedy: Remedy,
}

/// What a property must become for the broker to test it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// Searchable, or clear.
    Searchable,
    /// Only clear will do.
    Clear,
}

/// Plans `selector` for a queue whose properties are sealed.
pub fn plan(selector: &Selector, exposure: &dyn Exposure) -> Plan {
    if selector.identifiers().iter().all(|name| exposure.visibility(name) == Visibility::Routing) {
        return Plan::unchanged(selector);
    }
    let mut planner = Planner { exposure, blockers: Vec::new() };
    let formula = planner.implied(&selector.root, true);
    if formula == Formula::Constant(false) {
        planner.blockers.clear();
    }
    Plan::fitting(formula, planner.blockers)
}

/// Plans `selector` for a queue whose properties are left readable, but which may still
/// hold messages sealed whole. Those show no property at all, or else have `marker`.
pub fn plan_readable(selector: &Selector, is_routing: &dyn Fn(&str) -> bool, marker: &str) -> Plan {
    let mut hidden = selector.identifiers();
    hidden.retain(|name| !is_routing(name));
    if hidden.is_empty() {
        return Plan::unchanged(selector);
    }
    let formula = Formula::any([
        Formula::Test(format!("({selector})")),
        Formula::all(hidden.into_iter().map(is_null)),
        Formula::Test(format!("{} IS NOT NULL", Name(marker))),
    ]);
    Plan::fitting(formula, Vec::new())
}

pub(crate) fn never_true(root: &Expr) -> bool {
    struct Nothing;
    impl Exposure for Nothing {
        fn visibility(&self, _: &str) -> Visibility {
            Visibility::Sealed
        }
        fn token(&self, _: &str, _: &[u8]) -> String {
            String::new()
        }
    }
    Planner { exposure: &Nothing, blockers: Vec::new() }.implied(root, true)
        == Formula::Constant(false)
}

impl Plan {
    fn unchanged(selector: &Selector) -> Self {
        let broker = Some(selector.to_string());
        Self { broker, exact: true, needs_filter: false, blockers: Vec::new() }
    }

    fn fitting(formula: Formula, blockers: Vec<Blocker>) -> Self {
        let whole = formula.text().len() <= MAX_LENGTH;
        let formula = if whole { formula } else { formula.weaken(MAX_LENGTH) };
        let text = (formula != Formula::Constant(true)).then(|| formula.text());
        // The guards add parentheses, which can take a selector past the limit on depth.
        let parses = text.as_deref().is_none_or(|text| Selector::parse(text).is_ok());
        let exact = whole && parses && blockers.is_empty();
        Self { broker: text.filter(|_| parses), exact, needs_filter: true, blockers }
    }
}

struct Planner<'a> {
    exposure: &'a dyn Exposure,
    blockers: Vec<Blocker>,
}

/// A predicate that tokens can decide.
enum TokenTest {
    IsNull,
    OneOf(Vec<Value>),
    /// `<>`: of the same kind as these, and none of them.
    OtherThan(Vec<Value>),
}

const NO_PROPERTIES: &Vec<Property> = &Vec::new();

impl Planner<'_> {
    /// A formula that holds on the stored form whenever `expr` is `wanted`. Unknown is
    /// neither true nor false, which is why NOT flips the question and not the answer.
    fn implied(&mut self, expr: &Expr, wanted: bool) -> Formula {
        let (terms, every) = match expr {
            Expr::Not(operand) => return self.implied(operand, !wanted),
            Expr::And(terms) => (terms, wanted),
            Expr::Or(terms) => (terms, !wanted),
            predicate => return self.predicate(predicate, wanted),
        };
        let parts: Vec<_> = terms.iter().map(|term| self.implied(term, wanted)).collect();
        Formula::join(if every { Join::All } else { Join::Any }, parts)
    }

    fn predicate(&mut self, expr: &Expr, wanted: bool) -> Formula {
        let names = expr.identifiers();
        if names.is_empty() {
            return Formula::Constant(truth(expr, NO_PROPERTIES) == Some(wanted));
        }
        let (mut markers, mut hidden) = (Vec::new(), Vec::new());
        for name in names {
            match self.exposure.visibility(name) {
                Visibility::Routing => {}
                Visibility::Clear { marker } => markers.push(is_null(&marker)),
                Visibility::Searchable { .. } | Visibility::Sealed => hidden.push(name),
            }
        }
        if hidden.is_empty() {
            let test = if wanted { expr.to_string() } else { format!("NOT ({expr})") };
            return Formula::any([Formula::Test(test)].into_iter().chain(markers));
        }
        let remedy = match token_test(expr) {
            Some((name, test, negated)) => match self.exposure.visibility(name) {
                Visibility::Searchable { token_name } => {
                    let test = self.on_tokens(name, &token_name, &test, wanted != negated);
                    return Formula::any([test, is_null(&token_name)]);
                }
                _ => Remedy::Searchable,
            },
            None => Remedy::Clear,
        };
        hidden.into_iter().for_each(|name| self.block(name, remedy));
        // The bounds of a BETWEEN that reads a sealed property may be that property's
        // literals, so nothing more than presence is handed on.
        let operands = match expr {
            Expr::Between { operands, negated } if *negated == wanted => &operands[..1],
            Expr::Between { operands, .. } => &operands[..],
            Expr::Compare(_, operands) => &operands[..],
            other => std::slice::from_ref(other),
        };
        Formula::all(operands.iter().map(|operand| self.known(operand)))
    }

    fn on_tokens(&self, name: &str, token_name: &str, test: &TokenTest, wanted: bool) -> Formula {
        let token = |value| stored_token(Some(value), |bytes| self.exposure.token(name, bytes));
        let among = |tokens: &[String], inside: bool| {
            let list: Vec<_> = tokens.iter().map(|token| Quoted(token).to_string()).collect();
            Formula::Test(match (&list[..], inside) {
                ([one], true) => format!("{token_name} = {one}"),
                ([one], false) => format!("{token_name} <> {one}"),
                (_, true) => format!("{token_name} IN ({})", list.join(", ")),
                (_, false) => format!("{token_name} NOT IN ({})", list.join(", ")),
            })
        };
        let absent = [ABSENT.to_owned()];
        match test {
            TokenTest::IsNull => among(&absent, wanted),
            TokenTest::OneOf(values) => {
                let mut tokens: Vec<_> = values.iter().map(token).collect();
                tokens.extend(absent.into_iter().filter(|_| !wanted));
                among(&tokens, wanted)
            }
            TokenTest::OtherThan(values) => {
                let tokens: Vec<_> = values.iter().map(token).collect();
                let kind = tokens.first().map_or("", |token| &token[..1]);
                let alike = |not| Formula::Test(format!("{token_name} {not}LIKE '{kind}%'"));
                if wanted {
                    Formula::all([alike(""), among(&tokens, false)])
                } else {
                    let unlike = Formula::all([alike("NOT "), among(&absent, false)]);
                    Formula::any([among(&tokens, true), unlike])
                }
            }
        }
    }

    /// A formula that holds whenever `expr` is not unknown.
    fn known(&self, expr: &Expr) -> Formula {
        match expr {
            Expr::Name(name) | Expr::Like { name, .. } => {
                let (test, guard) = match self.exposure.visibility(name) {
                    Visibility::Clear { marker } => (format!("{} IS NOT NULL", Name(name)), marker),
                    Visibility::Searchable { token_name } => {
                        (format!("{token_name} <> {}", Quoted(ABSENT)), token_name)
                    }
                    Visibility::Routing | Visibility::Sealed => return Formula::Constant(true),
                };
                Formula::any([Formula::Test(test), is_null(&guard)])
            }
            Expr::Sign { operand, .. } => self.known(operand),
            Expr::Arithmetic(first, rest) => {
                let operands = [&**first].into_iter().chain(rest.iter().map(|(_, next)| next));
                Formula::all(operands.map(|operand| self.known(operand)))
            }
            _ => Formula::Constant(true),
        }
    }

    fn block(&mut self, name: &str, remedy: Remedy) {
        match self.blockers.iter_mut().find(|blocker| blocker.identifier == name) {
            Some(blocker) => blocker.remedy = blocker.remedy.max(remedy),
            None => self.blockers.push(Blocker { identifier: name.to_owned(), remedy }),
        }
    }
}

/// The property that `expr` tests, the test, and whether it is negated.
fn token_test(expr: &Expr) -> Option<(&str, TokenTest, bool)> {
    Some(match expr {
        Expr::Name(name) => (name, TokenTest::OneOf(vec![Value::Bool(true)]), false),
        Expr::IsNull { name, negated } => (name, TokenTest::IsNull, *negated),
        Expr::In { name, list, negated } => {
            (name, TokenTest::OneOf(list.iter().cloned().map(Value::Text).collect()), *negated)
        }
        Expr::Compare(comparison, operands) if !comparison.orders() => {
            let ([Expr::Name(name), constant] | [constant, Expr::Name(name)]) = &**operands else {
                return None;
            };
            if !constant.identifiers().is_empty() {
                return None;
            }
            let values = equal_values(&*value(constant, NO_PROPERTIES)?)?;
            match comparison {
                Comparison::Equal => (name, TokenTest::OneOf(values), false),
                _ => (name, TokenTest::OtherThan(values), false),
            }
        }
        _ => return None,
    })
}

fn is_null(name: &str) -> Formula {
    Formula::Test(format!("{} IS NULL", Name(name)))
}
