//! Columns of text for a terminal.

use crate::context::{printable, say};

/// A longer cell is printed whole, and does not widen its column.
const WIDEST: usize = 60;

/// Prints rows under their headings. Cells are escaped, so that names stay text.
pub fn print<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> std::io::Result<()> {
    let rows = [headings.map(String::from)].into_iter().chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST)
    });
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        say(cells.collect::<String>().trim_end())
    })
}
