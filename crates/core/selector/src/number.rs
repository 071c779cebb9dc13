//! Numbers under Java's promotion rules, which JMS adopts.

use std::cmp::Ordering;

use mqseal_property::Value;

use crate::expr::Operator;

#[derive(Clone, Copy)]
pub(crate) enum Number {
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
}

/// Two numbers promoted to one type.
enum Pair {
    Int(i32, i32),
    Long(i64, i64),
    Float(f32, f32),
    Double(f64, f64),
}

impl Number {
    pub(crate) fn of(value: &Value) -> Option<Self> {
        Some(match *value {
            Value::I8(n) => Self::Int(n.into()),
            Value::I16(n) => Self::Int(n.into()),
            Value::I32(n) => Self::Int(n),
            Value::I64(n) => Self::Long(n),
            Value::F32(n) => Self::Float(n),
            Value::F64(n) => Self::Double(n),
            _ => return None,
        })
    }

    pub(crate) fn into_value(self) -> Value {
        match self {
            Self::Int(n) => Value::I32(n),
            Self::Long(n) => Value::I64(n),
            Self::Float(n) => Value::F32(n),
            Self::Double(n) => Value::F64(n),
        }
    }

    pub(crate) fn negate(self) -> Self {
        match self {
            Self::Int(n) => Self::Int(n.wrapping_neg()),
            Self::Long(n) => Self::Long(n.wrapping_neg()),
            Self::Float(n) => Self::Float(-n),
            Self::Double(n) => Self::Double(-n),
        }
    }

    /// `None` if either is NaN.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        match self.promote(other) {
            Pair::Int(a, b) => a.partial_cmp(&b),
            Pair::Long(a, b) => a.partial_cmp(&b),
            Pair::Float(a, b) => a.partial_cmp(&b),
            Pair::Double(a, b) => a.partial_cmp(&b),
        }
    }

    /// `None` for a whole number divided by zero.
    pub(crate) fn apply(self, operator: Operator, other: Self) -> Option<Self> {
        Some(match self.promote(other) {
            // Cutting the 64-bit result gives Java's 32-bit wrap-around.
            Pair::Int(a, b) => Self::Int(exact(operator, a.into(), b.into())? as i32),
            Pair::Long(a, b) => Self::Long(exact(operator, a, b)?),
            // A double is wide enough that rounding twice gives the float's own result.
            Pair::Float(a, b) => Self::Float(approximate(operator, a.into(), b.into()) as f32),
            Pair::Double(a, b) => Self::Double(approximate(operator, a, b)),
        })
    }

    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Int(n) => n.into(),
            Self::Long(n) => n as f64,
            Self::Float(n) => n.into(),
            Self::Double(n) => n,
        }
    }

    pub(crate) fn to_f32(self) -> f32 {
        match self {
            Self::Long(n) => n as f32,
            other => other.to_f64() as f32,
        }
    }

    pub(crate) fn to_i64(self) -> i64 {
        match self {
            Self::Long(n) => n,
            other => other.to_f64() as i64,
        }
    }

    fn promote(self, other: Self) -> Pair {
        match (self, other) {
            (Self::Double(_), _) | (_, Self::Double(_)) => {
                Pair::Double(self.to_f64(), other.to_f64())
            }
            (Self::Float(_), _) | (_, Self::Float(_)) => Pair::Float(self.to_f32(), other.to_f32()),
            (Self::Int(a), Self::Int(b)) => Pair::Int(a, b),
            _ => Pair::Long(self.to_i64(), other.to_i64()),
        }
    }
}

fn exact(operator: Operator, a: i64, b: i64) -> Option<i64> {
    match operator {
        Operator::Add => Some(a.wrapping_add(b)),
        Operator::Subtract => Some(a.wrapping_sub(b)),
        Operator::Multiply => Some(a.wrapping_mul(b)),
        Operator::Divide => (b != 0).then(|| a.wrapping_div(b)),
    }
}

fn approximate(operator: Operator, a: f64, b: f64) -> f64 {
    match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
    }
}
