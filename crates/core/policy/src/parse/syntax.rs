//! Advice for text that is not TOML.

use super::value::LineEnds;
use crate::error::Mistake;
use crate::text::{is_curly_quote, is_invisible};

pub fn mistake(error: &toml::de::Error, text: &str, ends: &LineEnds) -> Mistake {
    let last = text.trim_end().len().saturating_sub(1);
    let line = error.span().map_or(0, |span| ends.line(span.start.min(last)));
    let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let code = source.split(" #").next().unwrap_or_default().trim_matches([' ', '\t']);
    let message = error.message();
    let (cause, suggestion) = if code.contains(is_curly_quote) {
        ("this line has curly quotes".to_owned(), "replace them with straight ones: \"")
    } else if let Some(c) = code.chars().find(|&c| c != '\t' && is_invisible(c)) {
        let cause = format!("this line holds the invisible character U+{:04X}", u32::from(c));
        (cause, "type the line again")
    } else {
        (format!("not valid TOML: {message}"), advice(code, message))
    };
    Mistake::new(line, cause, suggestion)
}

fn advice(code: &str, message: &str) -> &'static str {
    let starts = |marks: &[&str]| marks.iter().any(|mark| code.starts_with(mark));
    let value = code.split_once('=').map(|(_, value)| value.trim());
    let is_flag = |value: &str| ["true", "false"].iter().any(|f| value.eq_ignore_ascii_case(f));
    if starts(&["<<<<<<<", "=======", ">>>>>>>"]) {
        "finish the merge and remove its conflict markers"
    } else if starts(&["```"]) {
        "remove the Markdown fence"
    } else if starts(&["//", ";", "/*", "*", "--"]) {
        "start a comment with #"
    } else if starts(&["{", "<"]) {
        "a policy is TOML, not JSON or XML: `mqseal init DIR` writes one to start from"
    } else if message.contains("duplicate") && starts(&["[protect]", "[tenant]"]) {
        "a table that repeats takes double brackets, as in [[protect]]"
    } else if message.contains("duplicate") {
        "set it once, or add the [[protect]] line that starts the next rule"
    } else if code.contains('\\') {
        "put text with a backslash in 'single quotes'"
    } else if value.is_none() && code.contains(':') && !starts(&["\"", "'"]) {
        "write key = value"
    } else if value.is_some_and(is_flag) && !code.ends_with("true") && !code.ends_with("false") {
        "write true or false in lower case"
    } else if code.matches('"').count() % 2 == 1 {
        "close the quotes"
    } else if value.is_some_and(|value| !value.contains(['"', '\''])) {
        "put each piece of text in quotes"
    } else {
        "check the brackets, commas and quotes on this line and the one before"
    }
}
