//! The syntax tree, and its rendering as selector text.

use std::collections::HashSet;
use std::fmt::{self, Write};

use mqseal_property::Value;

use crate::lex::Keyword;
use crate::like::Pattern;

/// Chains are lists, so a tree is only as deep as its text is nested.
#[derive(Clone, PartialEq)]
pub(crate) enum Expr {
    Literal(Value),
    Name(String),
    Or(Vec<Expr>),
    And(Vec<Expr>),
    Not(Box<Expr>),
    Compare(Comparison, Box<[Expr; 2]>),
    /// The value, then its bounds.
    Between {
        operands: Box<[Expr; 3]>,
        negated: bool,
    },
    In {
        name: String,
        list: Vec<String>,
        negated: bool,
    },
    Like {
        name: String,
        pattern: Box<Pattern>,
        negated: bool,
    },
    IsNull {
        name: String,
        negated: bool,
    },
    Sign {
        operand: Box<Expr>,
        negative: bool,
    },
    /// Operators of one precedence, applied from the left.
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// How tightly a construct binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Level {
    Or,
    And,
    Not,
    Predicate,
    Sum,
    Product,
    Sign,
    Atom,
}

impl Comparison {
    pub(crate) fn orders(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    /// What `[NOT] BETWEEN` tests against its lower and its upper bound.
    pub(crate) fn of_between(negated: bool) -> [Self; 2] {
        if negated {
            [Self::Less, Self::Greater]
        } else {
            [Self::GreaterOrEqual, Self::LessOrEqual]
        }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

impl Operator {
    pub(crate) fn level(self) -> Level {
        match self {
            Self::Add | Self::Subtract => Level::Sum,
            Self::Multiply | Self::Divide => Level::Product,
        }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
        }
    }
}

impl Expr {
    pub(crate) fn identifiers(&self) -> Vec<&str> {
        let (mut names, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![self]);
        while let Some(expr) = pending.pop() {
            match expr {
                Self::Literal(_) => {}
                Self::Name(name)
                | Self::In { name, .. }
                | Self::Like { name, .. }
                | Self::IsNull { name, .. } => {
                    if seen.insert(name) {
                        names.push(name.as_str());
                    }
                }
                Self::Or(terms) | Self::And(terms) => pending.extend(terms.iter().rev()),
                Self::Not(operand) | Self::Sign { operand, .. } => pending.push(operand),
                Self::Compare(_, operands) => pending.extend(operands.iter().rev()),
                Self::Between { operands, .. } => pending.extend(operands.iter().rev()),
                Self::Arithmetic(first, rest) => {
                    pending.extend(rest.iter().rev().map(|(_, operand)| operand));
                    pending.push(first);
                }
            }
        }
        names
    }

    fn level(&self) -> Level {
        match self {
            Self::Or(_) => Level::Or,
            Self::And(_) => Level::And,
            Self::Not(_) => Level::Not,
            Self::Arithmetic(_, rest) => rest.first().map_or(Level::Sum, |(op, _)| op.level()),
            Self::Sign { .. } => Level::Sign,
            Self::Literal(_) | Self::Name(_) => Level::Atom,
            _ => Level::Predicate,
        }
    }

    /// Writes an operand of something at `parent`, in parentheses unless it binds tighter.
    fn write_under(&self, parent: Level, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.level() > parent { write!(f, "{self}") } else { write!(f, "({self})") }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = self.level();
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        match self {
            Self::Literal(value) => write_literal(value, f),
            Self::Name(name) => Name(name).fmt(f),
            Self::Or(terms) | Self::And(terms) => {
                for (index, term) in terms.iter().enumerate() {
                    if index > 0 {
                        f.write_str(if level == Level::Or { " OR " } else { " AND " })?;
                    }
                    term.write_under(level, f)?;
                }
                Ok(())
            }
            Self::Not(operand) => write!(f, "NOT ({operand})"),
            Self::Compare(comparison, operands) => {
                operands[0].write_under(level, f)?;
                write!(f, " {} ", comparison.symbol())?;
                operands[1].write_under(level, f)
            }
            Self::Between { operands, negated } => {
                operands[0].write_under(level, f)?;
                write!(f, " {}BETWEEN ", not(negated))?;
                operands[1].write_under(level, f)?;
                f.write_str(" AND ")?;
                operands[2].write_under(level, f)
            }
            Self::In { name, list, negated } => {
                let list: Vec<_> = list.iter().map(|text| Quoted(text).to_string()).collect();
                write!(f, "{} {}IN ({})", Name(name), not(negated), list.join(", "))
            }
            Self::Like { name, pattern, negated } => {
                write!(f, "{} {}LIKE {pattern}", Name(name), not(negated))
            }
            Self::IsNull { name, negated } => write!(f, "{} IS {}NULL", Name(name), not(negated)),
            Self::Sign { operand, negative } => {
                write!(f, "{}({operand})", if *negative { '-' } else { '+' })
            }
            Self::Arithmetic(first, rest) => {
                first.write_under(level, f)?;
                rest.iter().try_for_each(|(operator, operand)| {
                    write!(f, " {} ", operator.symbol())?;
                    operand.write_under(level, f)
                })
            }
        }
    }
}

/// An identifier as it must be written: a property named like a keyword needs its folder.
pub(crate) struct Name<'a>(pub &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if Keyword::of(self.0).is_some() {
            f.write_str("usr.")?;
        }
        f.write_str(self.0)
    }
}

/// A string literal.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.0.replace('\'', "''"))
    }
}

fn write_literal(value: &Value, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match value {
        Value::Null => f.write_str("NULL"),
        Value::Bool(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
        Value::I8(value) => write!(f, "{value}"),
        Value::I16(value) => write!(f, "{value}"),
        Value::I32(value) => write!(f, "{value}"),
        Value::I64(value) if i32::try_from(*value).is_ok() => write!(f, "{value}L"),
        Value::I64(value) => write!(f, "{value}"),
        Value::F32(value) => write!(f, "{value:?}F"),
        Value::F64(value) => write!(f, "{value:?}"),
        Value::Text(text) => write!(f, "{}", Quoted(text)),
        Value::Bytes(bytes) => {
            f.write_str("\"0x")?;
            bytes.iter().try_for_each(|byte| write!(f, "{byte:02X}"))?;
            f.write_char('"')
        }
    }
}
