//! A player that is a function of Python's.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyWeakrefProxy;
use tolman::env::{Batch, EnvResult, Script, Value};
use tolman::spaces::{Rng, ValueMut};

use crate::codec::Codec;

pub(super) struct PythonScript {
    function: Py<PyAny>,
    /// The spaces of each agent that it could play for.
    codecs: Arc<[[Codec; 2]]>,
}

impl PythonScript {
    /// The caller keeps `function` alive, as it may refer to the model.
    pub fn new(function: &Bound<'_, PyAny>, codecs: Arc<[[Codec; 2]]>) -> PyResult<Self> {
        Ok(Self { function: PyWeakrefProxy::new(function)?.into_any().unbind(), codecs })
    }
}

impl Script for PythonScript {
    fn act(&self, obs: Value<'_>, _: &mut Rng, action: ValueMut<'_>) -> EnvResult {
        let fits =
            |own: &&[Codec; 2]| own[0].layout == *obs.layout() && own[1].layout == *action.layout();
        let [observations, actions] =
            self.codecs.iter().find(fits).ok_or("no agent has these spaces")?;
        let mut seen = Batch::new(&observations.layout, 1);
        seen.row_mut(0).copy_from(obs)?;
        Ok(Python::attach(|py| {
            let chosen = self.function.bind(py).call1((observations.write(py, &seen, 0)?,))?;
            actions.read(&chosen, action, "the action of a player")
        })?)
    }
}
