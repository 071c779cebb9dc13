//! The pieces of a page. Whatever is given as text is escaped.

use crate::context::printable;

/// A longer table is cut, since its file has every row.
pub const ROWS: usize = 200;

pub fn text(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// `1,234,567`.
pub fn number(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

pub fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    lines.into_iter().map(|line| text(line.as_ref())).collect::<Vec<_>>().join("<br>")
}

pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let facts =
        facts.into_iter().map(|(name, fact)| format!("<dt>{}<dd>{}\n", text(name), text(&fact)));
    format!("<dl>\n{}</dl>\n", facts.collect::<String>())
}

/// Cells are markup. A heading that starts with `#` is over numbers. Without rows it is empty.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    most: usize,
    whole: &str,
) -> String {
    let class =
        |column: usize| if headings[column].starts_with('#') { " class=\"number\"" } else { "" };
    let row = |tag: &str, cells: [&str; N]| {
        let cells = cells
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("<{tag}{}>{cell}", class(column)));
        format!("<tr>{}\n", cells.collect::<String>())
    };
    let mut rows = rows.into_iter();
    let shown = rows.by_ref().take(most);
    let body: String = shown.map(|cells| row("td", cells.each_ref().map(String::as_str))).collect();
    let more = match rows.count() {
        0 => String::new(),
        more => {
            format!(
                "<p class=\"note\">At least {more} more: see <a href=\"{whole}\">{whole}</a>.</p>\n"
            )
        }
    };
    let head = row("th", headings.map(|heading| heading.trim_start_matches('#')));
    if body.is_empty() {
        body
    } else {
        format!("<table>\n<thead>{head}<tbody>{body}</table>\n{more}")
    }
}
