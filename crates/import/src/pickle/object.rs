use super::{Id, Kind, Node, Pickle};
use crate::error::{Fault, Result};

/// One object of a [`Pickle`]. Asking for it as something that it is not is an error.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub(super) pickle: &'a Pickle<'a>,
    pub(super) id: Id,
}

impl<'a> Object<'a> {
    fn node(self) -> &'a Node<'a> {
        &self.pickle.nodes[self.id]
    }

    fn at(self, id: Id) -> Self {
        Self { id, ..self }
    }

    pub fn unexpected(self, expected: &str) -> Fault {
        Fault::Damaged(format!("{} stands where {expected} belongs", self.name()))
    }

    pub fn is_none(self) -> bool {
        matches!(self.node().kind, Kind::None)
    }

    pub fn bool(self) -> Result<bool> {
        match self.node().kind {
            Kind::Bool(value) => Ok(value),
            _ => Err(self.unexpected("True or False")),
        }
    }

    /// One of Python's own numbers, with True as 1.
    pub fn number(self) -> Result<f64> {
        match self.node().kind {
            Kind::Bool(value) => Ok(value.into()),
            Kind::Int(value) => Ok(value as f64),
            Kind::Float(value) => Ok(value),
            _ => Err(self.unexpected("a number")),
        }
    }

    pub fn text(self) -> Result<&'a str> {
        match self.node().kind {
            Kind::Text(text) => Ok(text),
            _ => Err(self.unexpected("a name")),
        }
    }

    pub fn bytes(self) -> Result<&'a [u8]> {
        match self.node().kind {
            Kind::Bytes(bytes) => Ok(bytes),
            _ => Err(self.unexpected("a string of bytes")),
        }
    }

    /// The items of a tuple or list.
    pub fn items(self) -> Result<impl ExactSizeIterator<Item = Self>> {
        match self.node().kind {
            Kind::Sequence => Ok(self.node().items.iter().map(move |&id| self.at(id))),
            _ => Err(self.unexpected("a tuple or list")),
        }
    }

    pub fn item(self, index: usize) -> Result<Self> {
        let length = self.items()?.len();
        let id = self.node().items.get(index).map(|&id| self.at(id));
        id.ok_or_else(|| Fault::Damaged(format!("a tuple of {length} items is too short")))
    }

    /// The keys and values of a `dict` or an `OrderedDict`, in their order.
    pub fn entries(self) -> Result<impl ExactSizeIterator<Item = (Self, Self)>> {
        if !matches!(self.node().kind, Kind::Dict) && !self.is_call_of("collections.OrderedDict") {
            return Err(self.unexpected("a dict"));
        }
        let (pairs, _) = self.node().items.as_chunks();
        Ok(pairs.iter().map(move |&[key, value]| (self.at(key), self.at(value))))
    }

    /// The value of a key in a dict.
    pub fn get(self, key: &str) -> Result<Self> {
        let is_key = |name: Self| matches!(name.node().kind, Kind::Text(name) if name == key);
        let found = self.entries()?.filter(|&(name, _)| is_key(name)).last();
        found.map(|(_, value)| value).ok_or_else(|| Fault::Damaged(format!("`{key}` is missing")))
    }

    pub fn state(self) -> Result<Self> {
        self.node().state.map(|id| self.at(id)).ok_or_else(|| self.unexpected("a whole object"))
    }

    pub fn attribute(self, name: &str) -> Result<Self> {
        self.state()?.get(name)
    }

    /// What was called to make this, and the tuple of its arguments.
    pub fn call(self) -> Result<(Self, Self)> {
        match self.node().kind {
            Kind::Call { callee, arguments } => Ok((self.at(callee), self.at(arguments))),
            _ => Err(self.unexpected("an instance of a class")),
        }
    }

    pub fn is_call_of(self, name: &str) -> bool {
        self.call().is_ok_and(|(callee, _)| callee.name() == name)
    }

    /// The qualified name of a function that cloudpickle spelt out, and the values of its closure.
    pub fn function(self) -> Option<(&'a str, Vec<Self>)> {
        // Up to cloudpickle 1.4, one call made it whole.
        if let Ok((callee, arguments)) = self.call()
            && callee.name().ends_with("._fill_function")
        {
            let state = arguments.item(1).ok()?;
            let values = state.get("closure_values").and_then(Self::items);
            return Some((
                state.get("qualname").and_then(Self::text).ok()?,
                values.ok()?.collect(),
            ));
        }
        let slots = self.pickle.objects().find_map(|object| {
            let (callee, arguments) = object.call().ok()?;
            let is_ours = arguments.item(0).ok()?.id == self.id
                && callee.name().ends_with("._function_setstate");
            arguments.item(1).and_then(|state| state.item(1)).ok().filter(|_| is_ours)
        })?;
        let cells = slots.get("__closure__").and_then(Self::items).ok()?;
        let values =
            cells.map(|cell| cell.call().and_then(|(_, arguments)| arguments.item(0)).ok());
        Some((slots.get("__qualname__").and_then(Self::text).ok()?, values.collect::<Option<_>>()?))
    }

    pub fn integer(self) -> Option<i64> {
        if let Kind::Int(value) = self.node().kind { Some(value) } else { None }
    }

    pub fn persistent_id(self) -> Result<Self> {
        match self.node().kind {
            Kind::Persistent(id) => Ok(self.at(id)),
            _ => Err(self.unexpected("a storage")),
        }
    }

    /// A class or function as `module.name`. Anything else gets a description, which no such name
    /// equals.
    pub fn name(self) -> String {
        match self.node().kind {
            Kind::Global { module, name } => format!("{module}.{name}"),
            Kind::Call { callee, arguments } => match self.at(callee).node().kind {
                // cloudpickle spells out the classes and functions that a script defines.
                Kind::Global { name: "_make_skeleton_class", .. } => {
                    let name = self.at(arguments).item(1).and_then(Self::text);
                    format!("{} (defined in a script)", name.unwrap_or("a class"))
                }
                Kind::Global { name: "_make_function" | "_fill_function", .. } => {
                    "a function (defined in a script)".into()
                }
                Kind::Global { module, name } => format!("{module}.{name}(…)"),
                _ => "an object".into(),
            },
            Kind::None => "None".into(),
            Kind::Bool(_) | Kind::Int(_) | Kind::Float(_) => "a number".into(),
            Kind::Text(text) => format!("{text:?}"),
            Kind::Bytes(_) => "a string of bytes".into(),
            Kind::Sequence => "a tuple or list".into(),
            Kind::Dict => "a dict".into(),
            Kind::Persistent(_) | Kind::Opaque => "an object".into(),
        }
    }
}
