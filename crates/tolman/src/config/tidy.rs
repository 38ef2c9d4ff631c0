//! Brings what people type to the one form that the settings know.

use toml::{Table, Value};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::agents::{AGENTS, BY_NAME};
use super::env::KWARGS;
use crate::{Error, Result};

/// Real run files reach three levels.
pub(super) const MAX_NESTING: usize = 32;

/// Trims text, and puts keys in lower case with underscores.
pub(super) fn tidy(value: Value) -> Result<Value> {
    tidy_at(value, 0, true, "")
}

pub(super) fn tidy_key(typed: &str) -> String {
    typed.trim().to_lowercase().replace('-', "_")
}

fn tidy_at(value: Value, depth: usize, is_ours: bool, parent: &str) -> Result<Value> {
    if depth > MAX_NESTING {
        return Err(too_deep());
    }
    Ok(match value {
        Value::String(text) if is_ours => text.trim().into(),
        Value::Array(items) => {
            let items = items.into_iter().map(|item| tidy_at(item, depth + 1, is_ours, parent));
            Value::Array(items.collect::<Result<_>>()?)
        }
        Value::Table(table) => {
            let mut tidied = Table::new();
            for (typed, value) in table {
                let key = if is_ours { tidy_key(&typed) } else { typed };
                let is_foreign = key == KWARGS || (parent == AGENTS && BY_NAME.contains(&&*key));
                let value = tidy_at(value, depth + 1, is_ours && !is_foreign, &key)?;
                if tidied.insert(key.clone(), value).is_some() {
                    let key = key.escape_debug();
                    return Err(Error::Setting(format!(
                        "`{key}` is given twice, in two spellings"
                    )));
                }
            }
            tidied.into()
        }
        other => other,
    })
}

/// Whether the brackets of a text, or the dots of one of its keys, go past the limit. The text need
/// not be valid TOML.
pub(super) fn nests_too_deep(text: &str) -> bool {
    let mut brackets = 0usize;
    let mut dots = 0;
    Source::new(text).lex().any(|token| {
        match token.kind() {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => brackets += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                brackets = brackets.saturating_sub(1);
            }
            TokenKind::Dot => dots += 1,
            TokenKind::Equals | TokenKind::Comma | TokenKind::Newline => dots = 0,
            _ => {}
        }
        brackets.max(dots) > MAX_NESTING
    })
}

pub(super) fn too_deep() -> Error {
    Error::Setting(format!("settings may nest at most {MAX_NESTING} levels deep"))
}

/// The table that a value is known to be.
pub(super) fn into_table(value: Value) -> Table {
    if let Value::Table(table) = value { table } else { Table::new() }
}
