//! The stack machine of pickle protocols 2 to 5. Instructions go by their names in `pickletools`.

use std::collections::HashMap;

use super::{Id, Kind, Node, Pickle};
use crate::error::{Fault, Result};

const MAX_INSTRUCTIONS: usize = 250_000;
/// Texts matter only as names. A long one could be referred to, and compared, very many times.
const MAX_NAME: usize = 256;

pub fn read<'a>(input: &mut &'a [u8]) -> Result<Pickle<'a>> {
    if !matches!(input, [0x80, 2..=5, ..]) {
        return Err(Fault::damaged("there is no pickle of protocol 2 to 5"));
    }
    let mut machine = Machine { input, ..Machine::default() };
    for _ in 0..MAX_INSTRUCTIONS {
        match machine.take(1)?[0] {
            b'.' /* STOP */ => {
                *input = machine.input;
                return Ok(Pickle { root: machine.pop()?, nodes: machine.nodes });
            }
            instruction => machine.step(instruction)?,
        }
    }
    Err(Fault::TooLarge(format!("the pickle has over {MAX_INSTRUCTIONS} instructions")))
}

#[derive(Default)]
struct Machine<'a> {
    input: &'a [u8],
    nodes: Vec<Node<'a>>,
    stack: Vec<Id>,
    /// The height of the stack at each open mark.
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl<'a> Machine<'a> {
    fn step(&mut self, instruction: u8) -> Result<()> {
        match instruction {
            0x80 /* PROTO */ => self.take(1).map(drop),
            0x95 /* FRAME */ => self.take(8).map(drop),
            b'(' /* MARK */ => {
                self.marks.push(self.stack.len());
                Ok(())
            }
            b'0' /* POP */ => self.pop().map(drop),
            b'1' /* POP_MARK */ => self.pop_marked().map(drop),

            b'q' /* BINPUT */ => self.unsigned(1).and_then(|key| self.remember(key)),
            b'r' /* LONG_BINPUT */ => self.unsigned(4).and_then(|key| self.remember(key)),
            0x94 /* MEMOIZE */ => self.remember(self.memo.len() as u64),
            b'h' /* BINGET */ => self.recall(1),
            b'j' /* LONG_BINGET */ => self.recall(4),

            b'a' /* APPEND */ => self.pop_many(1).and_then(|items| self.extend(items)),
            b's' /* SETITEM */ => self.pop_many(2).and_then(|items| self.extend(items)),
            b'e' | b'u' | 0x90 /* APPENDS, SETITEMS, ADDITEMS */ => {
                self.pop_marked().and_then(|items| self.extend(items))
            }
            b'b' /* BUILD */ => {
                let state = self.pop()?;
                let target = self.top()?;
                self.nodes[target].state = Some(state);
                Ok(())
            }

            _ => {
                let node = self.create(instruction)?;
                self.stack.push(self.nodes.len());
                self.nodes.push(node);
                Ok(())
            }
        }
    }

    fn create(&mut self, instruction: u8) -> Result<Node<'a>> {
        let (kind, items) = match instruction {
            b')' | b']' /* EMPTY_TUPLE, EMPTY_LIST */ => (Kind::Sequence, Vec::new()),
            b't' /* TUPLE */ => (Kind::Sequence, self.pop_marked()?),
            0x85..=0x87 /* TUPLE1 to TUPLE3 */ => {
                (Kind::Sequence, self.pop_many(usize::from(instruction - 0x84))?)
            }
            0x91 /* FROZENSET */ => (Kind::Opaque, self.pop_marked()?),
            _ => (self.kind(instruction)?, Vec::new()),
        };
        Ok(Node { kind, items, state: None })
    }

    fn kind(&mut self, instruction: u8) -> Result<Kind<'a>> {
        Ok(match instruction {
            b'N' /* NONE */ => Kind::None,
            0x88 /* NEWTRUE */ => Kind::Bool(true),
            0x89 /* NEWFALSE */ => Kind::Bool(false),
            b'K' /* BININT1 */ => Kind::Int(self.unsigned(1)? as i64),
            b'M' /* BININT2 */ => Kind::Int(self.unsigned(2)? as i64),
            b'J' /* BININT */ => integer(self.take(4)?),
            0x8a /* LONG1 */ => integer(self.counted(1)?),
            0x8b /* LONG4 */ => integer(self.counted(4)?),
            b'G' /* BINFLOAT */ => Kind::Float(f64::from_bits(self.unsigned(8)?.swap_bytes())),
            0x8c /* SHORT_BINUNICODE */ => text(self.counted(1)?),
            b'X' /* BINUNICODE */ => text(self.counted(4)?),
            0x8d /* BINUNICODE8 */ => text(self.counted(8)?),
            b'C' /* SHORT_BINBYTES */ => Kind::Bytes(self.counted(1)?),
            b'B' /* BINBYTES */ => Kind::Bytes(self.counted(4)?),
            0x8e | 0x96 /* BINBYTES8, BYTEARRAY8 */ => Kind::Bytes(self.counted(8)?),
            b'}' /* EMPTY_DICT */ => Kind::Dict,
            0x8f /* EMPTY_SET */ => Kind::Opaque,
            b'c' /* GLOBAL */ => global(text(self.line()?), text(self.line()?))?,
            0x93 /* STACK_GLOBAL */ => {
                let name = self.pop()?;
                let module = self.pop()?;
                global(self.nodes[module].kind, self.nodes[name].kind)?
            }
            b'R' | 0x81 /* REDUCE, NEWOBJ */ => self.call()?,
            0x92 /* NEWOBJ_EX */ => self.pop().and_then(|_keywords| self.call())?,
            b'Q' /* BINPERSID */ => Kind::Persistent(self.pop()?),
            _ => {
                let reason = format!("the pickle has the unknown instruction {instruction:#04x}");
                return Err(Fault::Damaged(reason));
            }
        })
    }

    fn call(&mut self) -> Result<Kind<'a>> {
        let arguments = self.pop()?;
        let callee = self.pop()?;
        Ok(Kind::Call { callee, arguments })
    }

    fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        let taken = usize::try_from(count).ok().and_then(|count| self.input.split_off(..count));
        taken.ok_or_else(|| Fault::damaged("the pickle is cut short"))
    }

    fn unsigned(&mut self, width: u64) -> Result<u64> {
        Ok(self.take(width)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    /// Bytes that follow their own count.
    fn counted(&mut self, width: u64) -> Result<&'a [u8]> {
        self.unsigned(width).and_then(|count| self.take(count))
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let length = self.input.iter().take_while(|&&byte| byte != b'\n').count();
        Ok(&self.take(length as u64 + 1)?[..length])
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(underflow)
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().ok_or_else(underflow)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>> {
        let start = self.stack.len().checked_sub(count).ok_or_else(underflow)?;
        Ok(self.stack.drain(start..).collect())
    }

    fn pop_marked(&mut self) -> Result<Vec<Id>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_many(count.ok_or_else(underflow)?)
    }

    fn extend(&mut self, items: Vec<Id>) -> Result<()> {
        let target = self.top()?;
        self.nodes[target].items.extend(items);
        Ok(())
    }

    fn remember(&mut self, key: u64) -> Result<()> {
        self.memo.insert(key, self.top()?);
        Ok(())
    }

    fn recall(&mut self, width: u64) -> Result<()> {
        let key = self.unsigned(width)?;
        let missing = || Fault::Damaged(format!("the pickle's memo has no entry {key}"));
        self.stack.push(*self.memo.get(&key).ok_or_else(missing)?);
        Ok(())
    }
}

fn underflow() -> Fault {
    Fault::damaged("the pickle takes more from its stack than it put there")
}

/// Reads little-endian two's complement.
fn integer(bytes: &[u8]) -> Kind<'_> {
    if bytes.len() > 8 {
        return Kind::Opaque;
    }
    let sign = -i64::from(bytes.last().is_some_and(|&byte| byte >= 0x80));
    Kind::Int(bytes.iter().rev().fold(sign, |sum, &byte| sum << 8 | i64::from(byte)))
}

fn text(bytes: &[u8]) -> Kind<'_> {
    match str::from_utf8(bytes) {
        Ok(text) if text.len() <= MAX_NAME => Kind::Text(text),
        _ => Kind::Opaque,
    }
}

fn global<'a>(module: Kind<'a>, name: Kind<'a>) -> Result<Kind<'a>> {
    match (module, name) {
        (Kind::Text(module), Kind::Text(name)) => Ok(Kind::Global { module, name }),
        _ => Err(Fault::damaged("the pickle has a class or function without a name")),
    }
}
