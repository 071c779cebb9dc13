//! Three-valued evaluation. `None` is unknown, or NULL.

use std::borrow::Cow;
use std::cmp::Ordering;

use mqseal_property::{Lookup, Value};

use crate::expr::{Comparison, Expr};
use crate::number::Number;

pub(crate) fn truth(expr: &Expr, message: &dyn Lookup) -> Option<bool> {
    match expr {
        Expr::Or(terms) => join(true, terms.iter().map(|term| truth(term, message))),
        Expr::And(terms) => join(false, terms.iter().map(|term| truth(term, message))),
        Expr::Not(operand) => truth(operand, message).map(|truth| !truth),
        Expr::Compare(comparison, operands) => {
            let (left, right) = (value(&operands[0], message)?, value(&operands[1], message)?);
            Some(compare(*comparison, &left, &right))
        }
        Expr::Between { operands, negated } => {
            let subject = value(&operands[0], message)?;
            let tests = Comparison::of_between(*negated).into_iter().zip(&operands[1..]);
            let test = |(op, bound)| Some(compare(op, &subject, &*value(bound, message)?));
            join(*negated, tests.map(test))
        }
        Expr::In { name, list, negated } => {
            let found = matches!(&*property(name, message)?, Value::Text(t) if list.contains(t));
            Some(found != *negated)
        }
        Expr::Like { name, pattern, negated } => {
            let found = matches!(&*property(name, message)?, Value::Text(t) if pattern.matches(t));
            Some(found != *negated)
        }
        Expr::IsNull { name, negated } => Some(property(name, message).is_none() != *negated),
        Expr::Literal(_) | Expr::Name(_) | Expr::Sign { .. } | Expr::Arithmetic(..) => {
            Some(*value(expr, message)? == Value::Bool(true))
        }
    }
}

pub(crate) fn value<'a>(expr: &'a Expr, message: &'a dyn Lookup) -> Option<Cow<'a, Value>> {
    let number = |operand| Number::of(&*value(operand, message)?);
    let computed = match expr {
        Expr::Literal(value) => return Some(Cow::Borrowed(value)),
        Expr::Name(name) => return property(name, message),
        Expr::Sign { operand, negative: true } => number(operand)?.negate().into_value(),
        Expr::Sign { operand, negative: false } => number(operand)?.into_value(),
        Expr::Arithmetic(first, rest) => {
            let mut total = number(first)?;
            for (operator, operand) in rest {
                total = total.apply(*operator, number(operand)?)?;
            }
            total.into_value()
        }
        condition => Value::Bool(truth(condition, message)?),
    };
    Some(Cow::Owned(computed))
}

fn property<'a>(name: &str, message: &'a dyn Lookup) -> Option<Cow<'a, Value>> {
    message.value(name).filter(|value| !matches!(**value, Value::Null))
}

/// OR when `decisive` is true, AND when it is false.
fn join(decisive: bool, terms: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(!decisive);
    for term in terms {
        match term {
            Some(truth) if truth == decisive => return term,
            Some(_) => {}
            None => result = None,
        }
    }
    result
}

/// Values of unlike types compare as false, under `<>` too.
fn compare(comparison: Comparison, left: &Value, right: &Value) -> bool {
    if let (Some(left), Some(right)) = (Number::of(left), Number::of(right)) {
        let order = left.compare(right);
        return match comparison {
            Comparison::Equal => order.is_some_and(Ordering::is_eq),
            Comparison::NotEqual => order.is_none_or(Ordering::is_ne),
            Comparison::Less => order.is_some_and(Ordering::is_lt),
            Comparison::LessOrEqual => order.is_some_and(Ordering::is_le),
            Comparison::Greater => order.is_some_and(Ordering::is_gt),
            Comparison::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        };
    }
    let alike = std::mem::discriminant(left) == std::mem::discriminant(right);
    alike && !comparison.orders() && (left == right) == (comparison == Comparison::Equal)
}
