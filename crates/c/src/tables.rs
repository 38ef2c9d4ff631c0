//! Numbers as C constants.

use std::collections::HashMap;
use std::fmt;

use crate::code::Span;

/// A type of C.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Type {
    Float,
    Double,
    Byte,
    Int32,
    Int64,
}

impl Type {
    pub fn bytes(self) -> usize {
        match self {
            Self::Byte => 1,
            Self::Float | Self::Int32 => 4,
            Self::Double | Self::Int64 => 8,
        }
    }

    /// The nearest value of this type, in digits that read back as exactly that.
    fn literal(self, value: f64) -> String {
        let digits = match self {
            Self::Float => format!("{:?}f", value as f32),
            Self::Double => format!("{value:?}"),
            Self::Byte | Self::Int32 | Self::Int64 => (value as i64).to_string(),
        };
        match &*digits {
            "inf" | "inff" => "INFINITY".into(),
            "-inf" | "-inff" => "-INFINITY".into(),
            "NaN" | "NaNf" => "NAN".into(),
            // C would negate a number that is too large.
            "-9223372036854775808" => "INT64_MIN".into(),
            _ => digits,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Float => "float",
            Self::Double => "double",
            Self::Byte => "uint8_t",
            Self::Int32 => "int32_t",
            Self::Int64 => "int64_t",
        })
    }
}

/// A `float` constant.
pub fn float(value: f32) -> String {
    Type::Float.literal(value.into())
}

/// The constant arrays of a header. Equal ones, such as tied weights, are kept once.
#[derive(Default)]
pub struct Tables {
    /// The number of each, by its type and its elements.
    numbers: HashMap<(Type, String), usize>,
    bytes: usize,
}

impl Tables {
    /// An array of some values, of which there must be at least one.
    pub fn add(&mut self, of: Type, values: impl IntoIterator<Item = f64>) -> Span {
        let (mut elements, mut len) = (String::new(), 0);
        let in_line = if of == Type::Byte { 16 } else { 6 };
        for value in values {
            elements += if len % in_line == 0 { "\n    " } else { " " };
            elements += &of.literal(value);
            elements += ",";
            len += 1;
        }
        let next = self.numbers.len();
        let number = *self.numbers.entry((of, elements)).or_insert(next);
        if number == next {
            self.bytes += len * of.bytes();
        }
        Span::of(format!("$_table_{number}"), len)
    }

    pub fn floats(&mut self, values: &[f32]) -> Span {
        self.add(Type::Float, values.iter().map(|&value| value.into()))
    }

    pub fn sizes(&mut self, values: &[usize]) -> Span {
        self.add(Type::Int32, values.iter().map(|&value| value as f64))
    }

    /// The flash that they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl fmt::Display for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tables: Vec<_> = self.numbers.iter().collect();
        tables.sort_by_key(|&(_, number)| number);
        tables.into_iter().try_for_each(|((of, elements), number)| {
            write!(f, "static const {of} $_table_{number}[] = {{{elements}\n}};\n\n")
        })
    }
}
