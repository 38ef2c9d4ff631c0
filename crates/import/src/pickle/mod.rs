//! Python's pickles as plain data. Classes, functions and calls are recorded, and never run.

mod object;
mod reader;

pub use object::Object;

use crate::error::Result;

/// A place in [`Pickle::nodes`].
type Id = usize;

/// The objects of a pickle in one flat table, so that neither sharing nor nesting costs anything.
pub struct Pickle<'a> {
    nodes: Vec<Node<'a>>,
    root: Id,
}

struct Node<'a> {
    kind: Kind<'a>,
    /// The items of a collection. For a mapping, keys and values in turn.
    items: Vec<Id>,
    /// What `__setstate__` would have been given.
    state: Option<Id>,
}

#[derive(Clone, Copy)]
enum Kind<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// A tuple or a list.
    Sequence,
    Dict,
    /// A class or function, by name.
    Global {
        module: &'a str,
        name: &'a str,
    },
    /// The result of calling `callee` with a tuple of arguments.
    Call {
        callee: Id,
        arguments: Id,
    },
    /// A reference to something outside the pickle.
    Persistent(Id),
    /// Something that no conversion looks into: a set, a huge integer or a long text.
    Opaque,
}

impl<'a> Pickle<'a> {
    /// Reads one pickle off the front of `input`.
    pub fn read(input: &mut &'a [u8]) -> Result<Self> {
        reader::read(input)
    }

    /// Everything that the pickle made, whether or not it kept that.
    pub fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        (0..self.nodes.len()).map(|id| Object { pickle: self, id })
    }

    pub fn root(&self) -> Object<'_> {
        Object { pickle: self, id: self.root }
    }
}
