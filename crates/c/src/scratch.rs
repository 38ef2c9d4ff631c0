//! Shares one array among results that are not needed at the same time.

use std::collections::BTreeMap;

use crate::code::Span;

/// The array that `$_act` calls `s`.
#[derive(Default)]
pub struct Scratch {
    /// The start and the end of each part that is in use.
    used: BTreeMap<usize, usize>,
    len: usize,
}

impl Scratch {
    /// The first gap that has room for `len` numbers.
    pub fn take(&mut self, len: usize) -> Span {
        let mut start = 0;
        for (&first, &end) in &self.used {
            if first - start >= len {
                break;
            }
            start = end;
        }
        self.used.insert(start, start + len);
        self.len = self.len.max(start + len);
        Span::of("s", self.len).part(start, len)
    }

    /// Lets later results overwrite something that was [taken](Self::take).
    pub fn release(&mut self, span: &Span) {
        self.used.remove(&span.start);
    }

    /// How long the array must be.
    pub fn needed(&self) -> usize {
        self.len
    }
}
