//! JSON as Python writes it.

use serde::de::DeserializeOwned;

/// Python's words for numbers that JSON lacks.
const WORDS: [&str; 3] = ["-Infinity", "Infinity", "NaN"];

/// Parses JSON, with `Infinity`, `-Infinity` and `NaN` as strings.
pub fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    let mut strict = String::with_capacity(text.len());
    let (mut rest, mut in_string, mut is_escaped) = (text, false, false);
    while let Some(next) = rest.chars().next() {
        if !in_string && let Some(word) = WORDS.iter().find(|word| rest.starts_with(**word)) {
            strict.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        strict.push(next);
        rest = &rest[next.len_utf8()..];
    }
    serde_json::from_str(&strict)
}

/// A real number, which may be infinite.
pub fn real(number: f64) -> String {
    format!("{number:?}").replace("inf", "Infinity")
}

/// Nested lists of this shape, given the text of the element at each row-major index.
pub fn nested(shape: &[usize], element: &dyn Fn(usize) -> String) -> String {
    let Some((&len, inner)) = shape.split_first() else { return element(0) };
    let stride: usize = inner.iter().product();
    let items: Vec<_> = (0..len).map(|i| nested(inner, &|at| element(i * stride + at))).collect();
    format!("[{}]", items.join(","))
}
