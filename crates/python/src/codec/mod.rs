//! Converts between Gymnasium's spaces and values, and ours.

mod offsets;
mod read;
mod spaces;
mod write;

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::PyString;
use tolman::spaces::Layout;

use self::offsets::Offsets;
use crate::error::OrRaise;

/// A space in both forms, with what it takes to move values between them.
pub(crate) struct Codec {
    pub layout: Layout,
    pub space: Py<PyAny>,
    root: Node,
    /// The layout as `space` gave it. An equal one may not know the bounds of a float64 Box.
    unshared: Layout,
    /// Present for the observations of environments.
    offsets: Option<Offsets>,
}

enum Node {
    /// An index into the layout's leaves, and the type that Python wants its numbers in.
    Leaf(usize, Py<PyArrayDescr>),
    Dict(Vec<(Py<PyString>, Node)>),
    Tuple(Vec<Node>),
}

impl Codec {
    pub fn of_space(space: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (ours, root) = spaces::from_gymnasium(space, &mut 0, 0)?;
        let layout = Layout::new(&ours).or_raise()?;
        let space = space.clone().unbind();
        Ok(Self { unshared: layout.clone(), layout, space, root, offsets: None })
    }

    pub fn of_layout(py: Python<'_>, layout: &Layout) -> PyResult<Self> {
        let codec = Self::of_space(&spaces::to_gymnasium(py, layout.space())?)?;
        Ok(codec.sharing(layout))
    }

    /// The observation and the action space of an environment.
    pub fn of_env(env: &Bound<'_, PyAny>) -> PyResult<[Self; 2]> {
        let of = |name| Self::of_space(&env.getattr(name)?);
        let observations = Self { offsets: Some(Offsets::default()), ..of("observation_space")? };
        Ok([observations, of("action_space")?])
    }

    /// Takes `layout` if it is equal, because shared layouts compare without looking inside.
    pub fn sharing(mut self, layout: &Layout) -> Self {
        if self.layout == *layout {
            self.layout = layout.clone();
        }
        self
    }
}
