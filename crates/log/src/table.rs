//! The table that the console shows.

use crate::{Metric, Metrics};

/// The table that [`ConsoleWriter`](crate::ConsoleWriter) prints, for those who print it elsewhere.
///
/// Text is cut short after `longest_text` characters. Keys never are, as two of them could then
/// look the same.
pub fn render_table(metrics: &Metrics, longest_text: usize) -> String {
    let rows = rows(metrics, longest_text);
    let width = |text: &str| text.chars().count();
    let key_width = rows.iter().map(|(key, _)| width(key)).max().unwrap_or(0);
    let value_width = rows.iter().map(|(_, value)| width(value)).max().unwrap_or(0);
    // Padding with `format!` would panic on a width above 65,535.
    let pad = |text: &str, to: usize| text.to_owned() + &" ".repeat(to - width(text));

    let rule = "-".repeat(key_width + value_width + "|  |  |".len()) + "\n";
    let mut table = rule.clone();
    for (key, value) in &rows {
        table += &format!("| {} | {} |\n", pad(key, key_width), pad(value, value_width));
    }
    table + &rule
}

/// A row per key, indented under a row for its group. Sorted keys keep each group together.
fn rows(metrics: &Metrics, longest_text: usize) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    let mut heading = None;
    for (key, value) in metrics.iter() {
        let label = match key.split_once('/') {
            Some((group, name)) => {
                if heading.replace(group) != Some(group) {
                    rows.push((escape(group) + "/", String::new()));
                }
                format!("   {}", escape(name))
            }
            None => escape(key),
        };
        rows.push((label, show(value, longest_text)));
    }
    rows
}

fn show(value: &Metric, longest_text: usize) -> String {
    match value {
        Metric::Real(real) => show_real(*real),
        Metric::Integer(integer) => integer.to_string(),
        Metric::Bool(flag) => flag.to_string(),
        Metric::Text(text) => match text.char_indices().nth(longest_text) {
            Some((end, _)) => escape(&text[..end]) + "...",
            None => escape(text),
        },
    }
}

/// Three significant digits, or all the whole digits of a number below a billion.
fn show_real(real: f64) -> String {
    let scientific = format!("{real:.2e}");
    match real.abs() {
        0.0 | 100.0..1e9 => format!("{real:.0}"),
        1e-4..100.0 => scientific.parse().unwrap_or(real).to_string(),
        _ => scientific,
    }
}

/// Spells out control characters, which would break the layout or drive the terminal.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
