//! Writes Markdown tables.

use std::fmt::Display;

pub fn code(text: impl Display) -> String {
    format!("`{text}`")
}

pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.map(|text| cell(&text)).join(" | "));
    let mut table = line(head.map(Into::into)) + &"|---".repeat(N) + "|\n";
    table.extend(rows.into_iter().map(line));
    table
}

/// A line break or a bar would end the cell, inside code too.
fn cell(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}
