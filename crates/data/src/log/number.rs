//! Numbers and flags as programs and spreadsheets spell them.

/// Characters that can only part thousands.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// What is known of a log's decimal mark.
#[derive(Clone, Copy, PartialEq)]
pub enum Decimal {
    /// The settings name it, so the other mark parts thousands.
    Given(char),
    /// The log shows it. A lone other mark may come from a row that was typed in another way.
    Seen(char),
    /// Nothing shows it.
    Unknown,
}

/// Why a cell gives no number.
pub enum Fault {
    NoNumber,
    /// It would be one, with either mark.
    Ambiguous,
    /// It would be one, but only with the other mark.
    OtherMark,
}

/// `true` or `false` in any case.
fn word(cell: &[u8]) -> Option<f64> {
    let is = |word: &[u8]| cell.eq_ignore_ascii_case(word);
    if is(b"true") { Some(1.0) } else { is(b"false").then_some(0.0) }
}

/// The number if `mark` is the decimal mark. Anything that parts thousands must do so in threes.
fn with_mark(cell: &str, mark: char) -> Option<f64> {
    let cell = cell.replace(['−', '–'], "-");
    let (whole, fraction) = cell.split_at(cell.find(mark).unwrap_or(cell.len()));
    let is_spacer = |c| SPACERS.contains(&c) || c == '.' || c == ',';
    if whole.contains(is_spacer) {
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        let mut groups = whole.trim_start_matches(['-', '+']).split(is_spacer);
        let first = groups.next()?;
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0') && is_digits(first);
        if !(leads && groups.all(|group| group.len() == 3 && is_digits(group))) {
            return None;
        }
    }
    (whole.replace(is_spacer, "") + &fraction.replacen(mark, ".", 1)).parse().ok()
}

/// The decimal mark, if the cell is a number with only one of the two.
pub fn mark_shown_by(cell: &[u8]) -> Option<char> {
    if !cell.iter().any(|byte| b".,".contains(byte)) {
        return None;
    }
    let cell = str::from_utf8(cell).ok()?;
    match (with_mark(cell, '.'), with_mark(cell, ',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    }
}

/// The number in a cell, which may be infinite or NaN. `true` and `false` are 1 and 0.
#[inline]
pub fn parse(cell: &[u8], decimal: Decimal) -> Result<f64, Fault> {
    let text = str::from_utf8(cell).map_err(|_| Fault::NoNumber)?;
    let mark = match decimal {
        Decimal::Given(mark) | Decimal::Seen(mark) => Some(mark),
        Decimal::Unknown => None,
    };
    // Nearly every cell is spelt as Rust spells it, but for the mark.
    let plain = match mark {
        Some('.') => text.parse().ok(),
        _ if text.contains('.') => None,
        Some(_) => text.replacen(',', ".", 1).parse().ok(),
        None => text.parse().ok(),
    };
    if let Some(number) = plain.or_else(|| word(cell)) {
        return Ok(number);
    }
    let (own, other) = if mark == Some(',') { (',', '.') } else { ('.', ',') };
    let is_sure = matches!(decimal, Decimal::Given(_)) || (mark.is_some() && text.contains(own));
    match (with_mark(text, own), with_mark(text, other)) {
        (Some(a), Some(b)) if a != b && !is_sure => Err(Fault::Ambiguous),
        (Some(number), _) => Ok(number),
        (None, Some(_)) => Err(Fault::OtherMark),
        (None, None) => Err(Fault::NoNumber),
    }
}
