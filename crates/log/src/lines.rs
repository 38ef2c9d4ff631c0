//! Reading a log of JSON lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use crate::error::malformed;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A line without its ending. It is bytes because a kill can cut a character in two.
pub(crate) struct Line {
    pub bytes: Vec<u8>,
    /// Whether its writer seems to have stopped in the middle of it.
    pub torn: bool,
}

pub(crate) struct Lines {
    reader: BufReader<File>,
    number: usize,
    /// Another program saved the file, so a last line without an ending is no sign of a kill.
    resaved: bool,
}

impl Lines {
    pub fn new(mut reader: BufReader<File>) -> io::Result<Self> {
        let resaved = reader.fill_buf()?.starts_with(BYTE_ORDER_MARK);
        if resaved {
            reader.consume(BYTE_ORDER_MARK.len());
        }
        Ok(Self { reader, number: 0, resaved })
    }

    /// The next line that is not blank.
    pub fn next(&mut self) -> io::Result<Option<Line>> {
        let mut bytes = Vec::new();
        while self.reader.read_until(b'\n', &mut bytes)? > 0 {
            self.number += 1;
            let is_ended = bytes.pop_if(|byte| *byte == b'\n').is_some();
            self.resaved |= is_ended && bytes.pop_if(|byte| *byte == b'\r').is_some();
            if !bytes.is_empty() {
                return Ok(Some(Line { bytes, torn: !is_ended && !self.resaved }));
            }
        }
        Ok(None)
    }

    /// An error about the line read last.
    pub fn error(&self, problem: &str) -> io::Error {
        malformed(format!("line {} {problem}", self.number))
    }
}
