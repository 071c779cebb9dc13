//! The XML-like text of one RFH2 folder.

use std::borrow::Cow;
use std::ops::Range;

use libmqm_sys as mq;
use mqseal_property::Value;

use crate::properties::{Attributes, MAX_NAME, MqProperty};

const PROPERTY_FOLDERS: [&str; 14] = [
    "usr",
    "jms",
    "mcd",
    "mq_usr",
    "sib",
    "sib_context",
    "sib_usr",
    "ibm",
    "mq",
    "mqema",
    "mqext",
    "mqps",
    "mq_svc",
    "mqtt",
];

const COPY_OPTIONS: [(&str, i32); 5] = [
    ("all", mq::MQCOPY_ALL),
    ("forward", mq::MQCOPY_FORWARD),
    ("publish", mq::MQCOPY_PUBLISH),
    ("reply", mq::MQCOPY_REPLY),
    ("report", mq::MQCOPY_REPORT),
];

/// A well-formed folder of properties.
pub struct Folder<'a> {
    pub name: &'a str,
    /// Each property, with where its element lies in the text.
    pub elements: Vec<(MqProperty, Range<usize>)>,
    /// Where the closing tag starts, unless the folder closes itself.
    pub end: Option<usize>,
}

/// Whether the text gets as far as naming a folder. Blank text names none and needs none.
pub fn is_named(text: &str) -> bool {
    text.chars().all(is_padding) || Reader { text, at: 0 }.open_tag().is_some()
}

/// `None` for a folder that holds no properties, whether by its name or by a syntax error.
pub fn parse(text: &str) -> Option<Folder<'_>> {
    let mut reader = Reader { text, at: 0 };
    let root = reader.open_tag()?;
    if !root.holds_properties && !PROPERTY_FOLDERS.contains(&root.name) {
        return None;
    }
    let mut folder = Folder { name: root.name, elements: Vec::new(), end: None };
    let mut path = root.name.to_owned();
    let mut open = if root.empty { Vec::new() } else { vec![root.name] };
    while let Some(&group) = open.last() {
        reader.skip_padding();
        let start = reader.at;
        if reader.rest().starts_with("</") {
            reader.close_tag(group)?;
            open.pop();
            path.truncate(path.len().saturating_sub(group.len() + 1));
            folder.end = Some(start);
            continue;
        }
        let tag = reader.open_tag()?;
        if path.len() + tag.name.len() > MAX_NAME + "usr".len() {
            return None;
        }
        let content = if tag.empty { "" } else { reader.take(|c| c != '<') };
        if !tag.empty && !reader.rest().starts_with("</") {
            content.chars().all(is_padding).then_some(())?;
            open.push(tag.name);
            path.extend([".", tag.name]);
            continue;
        }
        if !tag.empty {
            reader.close_tag(tag.name)?;
        }
        let bare = path == "usr" && !tag.name.contains('.');
        let name = if bare { tag.name.to_owned() } else { format!("{path}.{}", tag.name) };
        let value = tag.value(&name, &unescape(content)).filter(|_| is_valid_name(&name))?;
        let property = MqProperty { name, value, attributes: tag.attributes };
        folder.elements.push((property, start..reader.at));
    }
    reader.rest().chars().all(is_padding).then_some(folder)
}

/// Whether a property of this name can be written as an element.
pub fn is_valid_name(name: &str) -> bool {
    name.strip_prefix("usr.").unwrap_or(name).len() <= MAX_NAME
        && name.split('.').all(|part| !part.is_empty() && part.chars().all(is_name_char))
}

/// The folder in which a property lives, and its name there.
pub fn split_name(name: &str) -> (&str, &str) {
    name.split_once('.').unwrap_or(("usr", name))
}

/// A whole folder around elements from [`write_element`].
pub fn wrap(name: &str, elements: &str) -> String {
    let content = if PROPERTY_FOLDERS.contains(&name) { "" } else { " content='properties'" };
    format!("<{name}{content}>{elements}</{name}>")
}

/// Appends a property's element, inside its groups.
pub fn write_element(out: &mut String, property: &MqProperty) {
    let path = split_name(&property.name).1;
    let (groups, leaf) = path.rsplit_once('.').unwrap_or(("", path));
    out.extend(groups.split_terminator('.').flat_map(|group| ["<", group, ">"]));
    out.extend(["<", leaf]);
    let (kind, text) = typed_text(&property.value);
    if property.value == Value::Null {
        out.push_str(" xsi:nil='true'");
    } else if kind != implied_type(&property.name) {
        out.extend([" dt='", kind, "'"]);
    }
    write_attributes(out, property.attributes);
    out.push('>');
    escape(out, &text);
    out.extend(["</", leaf, ">"]);
    out.extend(groups.rsplit_terminator('.').flat_map(|group| ["</", group, ">"]));
}

pub fn is_padding(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n' | '\0')
}

fn is_name_char(c: char) -> bool {
    !c.is_control() && !matches!(c, ' ' | '<' | '>' | '/' | '&' | '\'' | '"' | '=' | '%')
}

/// The type of an element without `dt`. JMS writes its numeric headers so.
fn implied_type(name: &str) -> &'static str {
    match name {
        "jms.Tms" | "jms.Exp" => "i8",
        "jms.Dlv" | "jms.Pri" | "jms.Seq" => "i4",
        _ => "string",
    }
}

fn typed_text(value: &Value) -> (&'static str, Cow<'_, str>) {
    // Java reads "Infinity" and not Rust's "inf".
    let float = |text: String| text.replace("inf", "Infinity").into();
    match value {
        Value::Null => ("string", "".into()),
        Value::Bool(value) => ("boolean", if *value { "1" } else { "0" }.into()),
        Value::I8(value) => ("i1", value.to_string().into()),
        Value::I16(value) => ("i2", value.to_string().into()),
        Value::I32(value) => ("i4", value.to_string().into()),
        Value::I64(value) => ("i8", value.to_string().into()),
        Value::F32(value) => ("r4", float(format!("{value:?}"))),
        Value::F64(value) => ("r8", float(format!("{value:?}"))),
        Value::Text(text) => ("string", text.into()),
        Value::Bytes(bytes) => ("bin.hex", hex::encode_upper(bytes).into()),
    }
}

fn parse_typed(kind: &str, text: &str) -> Option<Value> {
    let word = text.trim_matches(is_padding);
    Some(match kind.to_ascii_lowercase().as_str() {
        "boolean" if word == "1" || word.eq_ignore_ascii_case("true") => Value::Bool(true),
        "boolean" if word == "0" || word.eq_ignore_ascii_case("false") => Value::Bool(false),
        "boolean" => return None,
        "i1" => Value::I8(word.parse().ok()?),
        "i2" => Value::I16(word.parse().ok()?),
        "i4" => Value::I32(word.parse().ok()?),
        "i8" | "int" => Value::I64(word.parse().ok()?),
        "r4" => Value::F32(word.parse().ok()?),
        "r8" => Value::F64(word.parse().ok()?),
        "bin.hex" => Value::Bytes(hex::decode(word).ok()?),
        _ => Value::Text(text.to_owned()),
    })
}

fn write_attributes(out: &mut String, attributes: Attributes) {
    match attributes.support {
        mq::MQPD_SUPPORT_REQUIRED => out.push_str(" sr='required'"),
        mq::MQPD_SUPPORT_REQUIRED_IF_LOCAL => out.push_str(" sx='local'"),
        _ => {}
    }
    if attributes.context == mq::MQPD_USER_CONTEXT {
        out.push_str(" context='user'");
    }
    if attributes.copy != mq::MQCOPY_DEFAULT {
        let chosen = COPY_OPTIONS.iter().filter(|(_, bit)| attributes.copy & bit != 0);
        let words = chosen.map(|(word, _)| *word).collect::<Vec<_>>().join(",");
        out.extend([" copy='", if words.is_empty() { "none" } else { &words }, "'"]);
    }
}

fn escape(out: &mut String, text: &str) {
    for c in text.chars() {
        match c {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '\'' => out.push_str("&apos;"),
            '"' => out.push_str("&quot;"),
            // Other readers end a folder at a NUL.
            '\0' => out.push_str("&#x0;"),
            _ => out.push(c),
        }
    }
}

/// An ampersand that starts no known reference stands for itself.
fn unescape(text: &str) -> String {
    let mut parts = text.split('&');
    let mut out = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(';').and_then(|(name, rest)| Some((entity(name)?, rest))) {
            Some((c, rest)) => out.extend([c.encode_utf8(&mut [0; 4]), rest]),
            None => out.extend(["&", part]),
        }
    }
    out
}

fn entity(name: &str) -> Option<char> {
    match name {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "apos" => Some('\''),
        "quot" => Some('"'),
        _ => char::from_u32(match name.strip_prefix("#x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok()?,
            None => name.strip_prefix('#')?.parse().ok()?,
        }),
    }
}

#[derive(Default)]
struct Tag<'a> {
    name: &'a str,
    kind: Option<&'a str>,
    nil: bool,
    holds_properties: bool,
    attributes: Attributes,
    empty: bool,
}

impl<'a> Tag<'a> {
    fn note(&mut self, attribute: &str, value: &'a str) {
        match (attribute, value) {
            ("dt", _) => self.kind = Some(value),
            ("xsi:nil", "true" | "1") => self.nil = true,
            ("content", "properties") => self.holds_properties = true,
            ("sr", "required") => self.attributes.support = mq::MQPD_SUPPORT_REQUIRED,
            ("sx", "local") => self.attributes.support = mq::MQPD_SUPPORT_REQUIRED_IF_LOCAL,
            ("context", "user") => self.attributes.context = mq::MQPD_USER_CONTEXT,
            ("copy", _) => {
                let has = |word: &str| value.split(',').any(|given| given.trim() == word);
                let chosen = COPY_OPTIONS.iter().filter(|(word, _)| has(word));
                let default = if has("default") { mq::MQCOPY_DEFAULT } else { 0 };
                self.attributes.copy = chosen.fold(default, |bits, (_, bit)| bits | bit);
            }
            _ => {}
        }
    }

    fn value(&self, name: &str, text: &str) -> Option<Value> {
        match self.kind {
            _ if self.nil => Some(Value::Null),
            Some(kind) => parse_typed(kind, text),
            None => parse_typed(implied_type(name), text).or_else(|| parse_typed("string", text)),
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    fn open_tag(&mut self) -> Option<Tag<'a>> {
        self.skip_padding();
        self.eat("<")?;
        let mut tag = Tag { name: self.name()?, ..Tag::default() };
        loop {
            self.skip_padding();
            tag.empty = self.eat("/>").is_some();
            if tag.empty || self.eat(">").is_some() {
                return Some(tag);
            }
            let attribute = self.name()?;
            self.skip_padding();
            self.eat("=")?;
            self.skip_padding();
            let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote).is_some())?;
            let value = self.take(|c| !quote.starts_with(c));
            self.eat(quote)?;
            tag.note(attribute, value);
        }
    }

    fn close_tag(&mut self, name: &str) -> Option<()> {
        self.eat("</")?;
        self.eat(name)?;
        self.skip_padding();
        self.eat(">")
    }

    fn name(&mut self) -> Option<&'a str> {
        Some(self.take(is_name_char)).filter(|name| !name.is_empty())
    }

    fn skip_padding(&mut self) {
        self.take(is_padding);
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn eat(&mut self, literal: &str) -> Option<()> {
        self.rest().starts_with(literal).then(|| self.at += literal.len())
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }
}
