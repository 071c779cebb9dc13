//! A precedence-climbing parser. It recurses only where the text nests.

use mqseal_property::Value;

use crate::expr::{Comparison, Expr, Level, Operator};
use crate::lex::{Keyword, Lexeme, lex};
use crate::like::Pattern;
use crate::number::Number;
use crate::{MAX_DEPTH, SelectorError};

pub(crate) fn parse(text: &str) -> Parsed {
    let mut pending = lex(text)?;
    pending.reverse();
    let mut parser = Parser { text, pending, depth: 0 };
    let root = parser.condition(Level::Or)?;
    parser.expect(&Lexeme::End, "expected AND, OR or the end of the selector")?;
    Ok(root)
}

type Parsed<T = Expr> = Result<T, SelectorError>;

struct Parser<'a> {
    text: &'a str,
    /// Last first.
    pending: Vec<(usize, Lexeme)>,
    depth: usize,
}

// Inlining the branches into `expression` would multiply the stack that each level takes.
impl Parser<'_> {
    /// An expression whose operators bind at least as tightly as `floor`.
    fn expression(&mut self, floor: Level) -> Parsed {
        let start = self.offset();
        let mut left = self.prefixed(floor)?;
        while let Some(level) = self.infix_level().filter(|level| *level >= floor) {
            left = match level {
                Level::Or | Level::And => self.logical(left, start, level),
                Level::Predicate => self.predicate(left, start),
                _ => self.arithmetic(left, start, level),
            }?;
        }
        Ok(left)
    }

    fn infix_level(&self) -> Option<Level> {
        use Keyword::{And, Between, In, Is, Like, Not, Or};
        Some(match self.peek() {
            Lexeme::Keyword(Or) => Level::Or,
            Lexeme::Keyword(And) => Level::And,
            Lexeme::Comparison(_) | Lexeme::Keyword(Between | In | Is | Like | Not) => {
                Level::Predicate
            }
            Lexeme::Operator(operator) => operator.level(),
            _ => return None,
        })
    }

    fn prefixed(&mut self, floor: Level) -> Parsed {
        let nests = match self.peek() {
            Lexeme::Open | Lexeme::Operator(Operator::Add | Operator::Subtract) => true,
            Lexeme::Keyword(Keyword::Not) => floor <= Level::Not,
            _ => false,
        };
        if !nests {
            return self.atom(false);
        }
        if self.depth == MAX_DEPTH {
            return Err(SelectorError::too_deep(self.text, self.offset()));
        }
        self.depth += 1;
        let nested = match self.take() {
            Lexeme::Open => self.parenthesised(),
            Lexeme::Operator(sign) => self.signed(sign == Operator::Subtract),
            _ => self.condition(Level::Not).map(|operand| Expr::Not(Box::new(operand))),
        };
        self.depth -= 1;
        nested
    }

    fn parenthesised(&mut self) -> Parsed {
        let inner = self.expression(Level::Or)?;
        self.expect(&Lexeme::Close, "expected a closing parenthesis")?;
        Ok(inner)
    }

    #[inline(never)]
    fn signed(&mut self, negative: bool) -> Parsed {
        if matches!(self.peek(), Lexeme::Integer { .. }) {
            return self.atom(negative);
        }
        Ok(match self.numeric(Level::Sign)? {
            Expr::Literal(Value::F64(n)) if negative => Expr::Literal(Value::F64(-n)),
            operand => Expr::Sign { operand: Box::new(operand), negative },
        })
    }

    /// `negative` applies to a whole number, whose type depends on its sign.
    #[inline(never)]
    fn atom(&mut self, negative: bool) -> Parsed {
        let start = self.offset();
        Ok(Expr::Literal(match self.take() {
            Lexeme::Name(name) => return Ok(Expr::Name(name)),
            Lexeme::Literal(value) => value,
            Lexeme::Keyword(Keyword::True) => Value::Bool(true),
            Lexeme::Keyword(Keyword::False) => Value::Bool(false),
            Lexeme::Integer { magnitude, long } => {
                let signed = i128::from(magnitude) * if negative { -1 } else { 1 };
                match (i32::try_from(signed), i64::try_from(signed)) {
                    (Ok(int), _) if !long => Value::I32(int),
                    (_, Ok(long)) => Value::I64(long),
                    _ => return Err(self.error(start, "this number does not fit in 64 bits")),
                }
            }
            Lexeme::Keyword(Keyword::Null) => {
                return Err(self.error(start, "test for NULL with IS NULL or IS NOT NULL"));
            }
            _ => return Err(self.error(start, "expected a property name or a value")),
        }))
    }

    #[inline(never)]
    fn logical(&mut self, first: Expr, start: usize, level: Level) -> Parsed {
        self.require_condition(&first, start)?;
        let mut terms = vec![first];
        while self.infix_level() == Some(level) {
            self.take();
            terms.push(self.condition(if level == Level::Or { Level::And } else { Level::Not })?);
        }
        Ok(if level == Level::Or { Expr::Or(terms) } else { Expr::And(terms) })
    }

    #[inline(never)]
    fn arithmetic(&mut self, first: Expr, start: usize, level: Level) -> Parsed {
        self.require_numeric(&first, start)?;
        let tighter = if level == Level::Sum { Level::Product } else { Level::Sign };
        let mut rest = Vec::new();
        while let Lexeme::Operator(operator) = *self.peek()
            && operator.level() == level
        {
            self.take();
            rest.push((operator, self.numeric(tighter)?));
        }
        Ok(Expr::Arithmetic(Box::new(first), rest))
    }

    #[inline(never)]
    fn predicate(&mut self, left: Expr, start: usize) -> Parsed {
        let predicate = if let Lexeme::Comparison(comparison) = *self.peek() {
            self.take();
            self.comparison(left, start, comparison)
        } else {
            let negated = self.accept(Keyword::Not);
            if self.accept(Keyword::Between) {
                self.between(left, start, negated)
            } else {
                self.property_test(left, start, negated)
            }
        };
        if predicate.is_ok() && self.infix_level() == Some(Level::Predicate) {
            return Err(self.error(self.offset(), "join two comparisons with AND or OR"));
        }
        predicate
    }

    fn comparison(&mut self, left: Expr, start: usize, comparison: Comparison) -> Parsed {
        let right = if comparison.orders() {
            self.require_numeric(&left, start)?;
            self.numeric(Level::Sum)
        } else {
            self.expression(Level::Sum)
        };
        Ok(Expr::Compare(comparison, Box::new([left, right?])))
    }

    #[inline(never)]
    fn between(&mut self, left: Expr, start: usize, negated: bool) -> Parsed {
        self.require_numeric(&left, start)?;
        let low = self.numeric(Level::Sum)?;
        self.expect(&Lexeme::Keyword(Keyword::And), "expected the AND of BETWEEN")?;
        let high = self.numeric(Level::Sum)?;
        Ok(Expr::Between { operands: Box::new([left, low, high]), negated })
    }

    #[inline(never)]
    fn property_test(&mut self, left: Expr, start: usize, negated: bool) -> Parsed {
        let Expr::Name(name) = left else {
            return Err(self.error(start, "IN, LIKE and IS apply to a property name"));
        };
        if self.accept(Keyword::In) {
            Ok(Expr::In { name, list: self.list()?, negated })
        } else if self.accept(Keyword::Like) {
            Ok(Expr::Like { name, pattern: Box::new(self.pattern()?), negated })
        } else if !negated && self.accept(Keyword::Is) {
            let negated = self.accept(Keyword::Not);
            self.expect(&Lexeme::Keyword(Keyword::Null), "IS goes only with NULL or NOT NULL")?;
            Ok(Expr::IsNull { name, negated })
        } else {
            Err(self.error(self.offset(), "expected BETWEEN, IN or LIKE"))
        }
    }

    fn list(&mut self) -> Parsed<Vec<String>> {
        self.expect(&Lexeme::Open, "expected a list in parentheses")?;
        let mut list = vec![self.string()?];
        while *self.peek() == Lexeme::Comma {
            self.take();
            list.push(self.string()?);
        }
        self.expect(&Lexeme::Close, "expected a comma or a closing parenthesis")?;
        Ok(list)
    }

    fn pattern(&mut self) -> Parsed<Pattern> {
        let start = self.offset();
        let source = self.string()?;
        let mut escape = None;
        if self.accept(Keyword::Escape) {
            let at = self.offset();
            let single = self.string()?.parse::<char>();
            escape = Some(single.map_err(|_| self.error(at, "the escape must be one character"))?);
        }
        Pattern::new(source, escape)
            .ok_or_else(|| self.error(start, "the pattern ends in its escape character"))
    }

    fn string(&mut self) -> Parsed<String> {
        let start = self.offset();
        match self.take() {
            Lexeme::Literal(Value::Text(text)) => Ok(text),
            _ => Err(self.error(start, "expected a string in single quotes")),
        }
    }

    fn condition(&mut self, floor: Level) -> Parsed {
        let start = self.offset();
        let expr = self.expression(floor)?;
        self.require_condition(&expr, start).map(|()| expr)
    }

    fn numeric(&mut self, floor: Level) -> Parsed {
        let start = self.offset();
        let expr = self.expression(floor)?;
        self.require_numeric(&expr, start).map(|()| expr)
    }

    fn require_condition(&self, expr: &Expr, start: usize) -> Parsed<()> {
        match expr {
            Expr::Literal(Value::Bool(_)) => Ok(()),
            Expr::Literal(_) | Expr::Sign { .. } | Expr::Arithmetic(..) => {
                Err(self.error(start, "expected a condition, not a value"))
            }
            _ => Ok(()),
        }
    }

    fn require_numeric(&self, expr: &Expr, start: usize) -> Parsed<()> {
        match expr {
            Expr::Literal(value) if Number::of(value).is_some() => Ok(()),
            Expr::Name(_) | Expr::Sign { .. } | Expr::Arithmetic(..) => Ok(()),
            _ => Err(self.error(start, "expected a number; other types take only = and <>")),
        }
    }

    fn peek(&self) -> &Lexeme {
        self.pending.last().map_or(&Lexeme::End, |(_, lexeme)| lexeme)
    }

    fn offset(&self) -> usize {
        self.pending.last().map_or(self.text.len(), |(offset, _)| *offset)
    }

    fn take(&mut self) -> Lexeme {
        self.pending.pop().map_or(Lexeme::End, |(_, lexeme)| lexeme)
    }

    fn accept(&mut self, keyword: Keyword) -> bool {
        self.pending.pop_if(|(_, lexeme)| *lexeme == Lexeme::Keyword(keyword)).is_some()
    }

    fn expect(&mut self, wanted: &Lexeme, problem: &'static str) -> Parsed<()> {
        let start = self.offset();
        if self.take() == *wanted { Ok(()) } else { Err(self.error(start, problem)) }
    }

    fn error(&self, offset: usize, problem: &'static str) -> SelectorError {
        SelectorError::syntax(self.text, offset, problem)
    }
}
