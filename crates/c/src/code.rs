//! Collects statements, with the memory that they use. It knows nothing of policies.
//!
//! In all of this crate's C, `$` stands for the prefix and `$$` for the same in capitals.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use crate::scratch::Scratch;
use crate::tables::{Tables, Type};

/// Some neighbouring elements of an array. It is displayed as a pointer to the first.
#[derive(Clone, PartialEq, Eq)]
pub struct Span {
    array: String,
    pub start: usize,
    pub len: usize,
}

impl Span {
    /// All of an array.
    pub fn of(array: impl Into<String>, len: usize) -> Self {
        Self { array: array.into(), start: 0, len }
    }

    pub fn part(&self, start: usize, len: usize) -> Self {
        Self { array: self.array.clone(), start: self.start + start, len }
    }

    /// Splits off its first `len` elements.
    pub fn take(&mut self, len: usize) -> Self {
        let first = self.part(0, len);
        *self = self.part(len, self.len - len);
        first
    }

    /// The element at an index, which is an expression.
    pub fn at(&self, index: &str) -> String {
        match self.start {
            0 => format!("{}[{index}]", self.array),
            start => format!("{}[{start} + {index}]", self.array),
        }
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.start {
            0 => f.write_str(&self.array),
            start => write!(f, "{} + {start}", self.array),
        }
    }
}

/// A header under construction.
#[derive(Default)]
pub struct Code {
    pub tables: Tables,
    pub scratch: Scratch,
    /// The type and length of each array that the state carries from step to step, by name.
    pub carried: BTreeMap<String, (Type, usize)>,
    lines: Vec<String>,
}

impl Code {
    pub fn line(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    /// Runs a statement for each `i` below `count`.
    pub fn repeat(&mut self, count: usize, statement: impl Display) {
        self.line(format!("for (int32_t i = 0; i < {count}; i++) {statement}"));
    }

    /// Sets each element `i` of `y` to an expression.
    pub fn fill(&mut self, y: &Span, value: impl Display) {
        self.repeat(y.len, format_args!("{} = {value};", y.at("i")));
    }

    pub fn copy(&mut self, x: &Span, y: &Span) {
        if x != y {
            self.fill(y, x.at("i"));
        }
    }

    /// An array of the state that is zeros when an episode starts. One name is always one array.
    pub fn carry(&mut self, name: &str, of: Type, len: usize) -> Span {
        // Whole words leave a compiler no reason to pad the state, so its size is known.
        let padded = len.next_multiple_of(4 / of.bytes());
        self.carried.insert(name.into(), (of, padded));
        Span::of(format!("state->{name}"), len)
    }

    /// Hands over the lines so far, indented by some levels.
    pub fn finish(&mut self, levels: usize) -> String {
        self.lines.drain(..).map(|line| "    ".repeat(levels) + &line + "\n").collect()
    }
}

/// A statement that ends `$_act` with an error unless something holds.
pub fn require(condition: impl Display, error: &str) -> String {
    format!("if (!{condition}) return $$_{error};")
}
