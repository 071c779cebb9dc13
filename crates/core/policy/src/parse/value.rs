//! TOML values that know their key and line, so that every mistake can be placed.

use toml::de::{DeTable, DeValue};

use super::schema;
use crate::error::{Mistake, nearest, quoted};
use crate::text::{is_curly_quote, is_invisible};

/// The longest name, pattern or path, in bytes.
const MAX_NAME_BYTES: usize = 1024;

/// The most entries in a list, and the most rules or tenants.
const MAX_ITEMS: usize = 100_000;

/// The most entries in a list that is searched from end to end for each call.
pub const MAX_SEARCHED_ITEMS: usize = 1024;

/// The offsets at which a text's lines end.
pub struct LineEnds(Vec<usize>);

impl LineEnds {
    pub fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn line(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&end| end < offset)
    }
}

/// A table whose keys are all known.
pub struct Table<'a> {
    pub line: usize,
    shape: &'static schema::Shape,
    entries: Vec<Value<'a>>,
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub key: &'a str,
    pub line: usize,
    value: &'a DeValue<'a>,
    ends: &'a LineEnds,
}

impl<'a> Table<'a> {
    pub fn new(
        table: &'a DeTable<'a>,
        line: usize,
        shape: &'static schema::Shape,
        ends: &'a LineEnds,
    ) -> Result<Self, Mistake> {
        let entries = table.iter().map(|(key, value)| Value {
            key: key.get_ref(),
            line: ends.line(key.span().start),
            value: value.get_ref(),
            ends,
        });
        let entries: Vec<_> = entries.collect();
        let unknown = entries.iter().filter(|entry| !shape.keys.contains(&entry.key));
        match unknown.min_by_key(|entry| entry.line) {
            Some(entry) => Err(shape.unknown(entry.key, entry.line)),
            None => Ok(Self { line, shape, entries }),
        }
    }

    pub fn optional(&self, key: &str) -> Option<Value<'a>> {
        self.entries.iter().find(|entry| entry.key == key).copied()
    }

    /// The value of `key`. `example` is what to add if it is missing.
    pub fn required(&self, key: &str, example: &str) -> Result<Value<'a>, Mistake> {
        self.optional(key).ok_or_else(|| {
            let cause = format!("`{key}` is missing from {}", self.shape.title);
            Mistake::new(self.line, cause, format!("add {example}"))
        })
    }

    /// The value of `key` through `read`, or `default`.
    pub fn or<T>(
        &self,
        key: &str,
        default: T,
        read: impl FnOnce(Value<'a>) -> Result<T, Mistake>,
    ) -> Result<T, Mistake> {
        self.optional(key).map_or(Ok(default), read)
    }

    pub fn entries(&self) -> &[Value<'a>] {
        &self.entries
    }
}

impl<'a> Value<'a> {
    pub fn table(self, shape: &'static schema::Shape) -> Result<Table<'a>, Mistake> {
        match self.value {
            DeValue::Table(table) => Table::new(table, self.line, shape, self.ends),
            _ => Err(self.not("a table", format!("write {}", shape.example))),
        }
    }

    pub fn tables(self, shape: &'static schema::Shape) -> Result<Vec<Table<'a>>, Mistake> {
        let wrong = || self.not("a list of tables", format!("start each with {}", shape.example));
        self.at_most(MAX_ITEMS)?.items().ok_or_else(wrong)?.map(|item| item.table(shape)).collect()
    }

    pub fn text(self) -> Result<&'a str, Mistake> {
        self.value.as_str().ok_or_else(|| self.not("a string", "write one value, in quotes"))
    }

    /// A string that names something. One stray character would make it name nothing.
    pub fn name(self) -> Result<&'a str, Mistake> {
        let name = self.text()?;
        let (cause, suggestion) = if name.is_empty() {
            ("is empty".to_owned(), "fill it in, or remove it")
        } else if name.len() > MAX_NAME_BYTES {
            (format!("is longer than {MAX_NAME_BYTES} bytes"), "shorten it")
        } else if let Some(c) = name.chars().find(|&c| is_invisible(c)) {
            let cause = format!("holds the invisible character U+{:04X}", u32::from(c));
            (cause, "type it again, and use 'single quotes' around a backslash")
        } else if name.trim() != name {
            ("starts or ends with a blank".to_owned(), "remove the blank")
        } else if name.starts_with(is_curly_quote) {
            ("starts with a curly quote".to_owned(), "remove the curly quotes")
        } else {
            return Ok(name);
        };
        Err(self.bad(&cause, suggestion))
    }

    /// The items of a list of strings.
    pub fn list(self) -> Result<impl Iterator<Item = Value<'a>>, Mistake> {
        self.at_most(MAX_ITEMS)?.items().ok_or_else(|| {
            let item = quoted(self.value.as_str().unwrap_or("..."));
            self.not("a list", format!("write {} = [{item}]", self.key))
        })
    }

    pub fn flag(self) -> Result<bool, Mistake> {
        self.value.as_bool().ok_or_else(|| self.not("true or false", "write it without quotes"))
    }

    /// A flag that may also be written as in an IBM MQ stanza.
    pub fn yes_or_no(self) -> Result<bool, Mistake> {
        match self.value.as_str().map(str::to_ascii_lowercase).as_deref() {
            Some("y" | "yes" | "true") => Ok(true),
            Some("n" | "no" | "false") => Ok(false),
            Some(_) => Err(self.bad("is neither yes nor no", "write true, false, \"Y\" or \"N\"")),
            None => self.flag(),
        }
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, Mistake> {
        let names = || choices.iter().map(|choice| choice.0);
        let all = || names().map(quoted).collect::<Vec<_>>().join(" or ");
        let text = self.value.as_str();
        let text = text.ok_or_else(|| self.not("a string", format!("write {}", all())))?;
        let chosen = choices.iter().find(|choice| choice.0 == text);
        chosen.map(|choice| choice.1).ok_or_else(|| {
            let near = quoted(nearest(text, names()).unwrap_or_default());
            self.bad(&format!("is not {}", all()), format!("the nearest is {near}"))
        })
    }

    pub fn integer(self) -> Option<i64> {
        let integer = self.value.as_integer()?;
        i64::from_str_radix(integer.as_str(), integer.radix()).ok()
    }

    /// A mistake in this string value. `cause` continues a sentence about it.
    pub fn bad(self, cause: &str, suggestion: impl Into<String>) -> Mistake {
        let text = quoted(self.value.as_str().unwrap_or_default());
        Mistake::new(self.line, format!("{text} in `{}` {cause}", self.key), suggestion)
    }

    /// Refuses a list of over `limit` items.
    pub fn at_most(self, limit: usize) -> Result<Self, Mistake> {
        if self.value.as_array().is_some_and(|items| items.len() > limit) {
            let cause = format!("`{}` has over {limit} entries", self.key);
            return Err(Mistake::new(self.line, cause, "use fewer, with wildcards or groups"));
        }
        Ok(self)
    }

    fn items(self) -> Option<impl Iterator<Item = Value<'a>>> {
        let items = self.value.as_array()?.iter();
        Some(items.map(move |item| Self {
            line: self.ends.line(item.span().start),
            value: item.get_ref(),
            ..self
        }))
    }

    fn not(self, wanted: &str, suggestion: impl Into<String>) -> Mistake {
        let found = match self.value {
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
            DeValue::String(_) => "a string",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date",
            DeValue::Integer(_) | DeValue::Float(_) => "a number",
        };
        Mistake::new(self.line, format!("`{}` needs {wanted}, not {found}", self.key), suggestion)
    }
}
