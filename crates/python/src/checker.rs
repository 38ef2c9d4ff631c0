//! The environment checker, for one Gymnasium environment.

use std::sync::OnceLock;

use pyo3::prelude::*;
use tolman::env::{Env, EnvResult, Rng, Space, Step, Value, ValueMut};
use tolman::spaces::Batch;

use crate::codec::Codec;

struct Checked<'a> {
    env: Py<PyAny>,
    codecs: [Codec; 2],
    /// The checker reports only an error's text, so the exception itself waits here.
    raised: &'a OnceLock<PyErr>,
}

impl Checked<'_> {
    fn call<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> EnvResult<T> {
        Python::attach(|py| {
            work(self.env.bind(py))
                .map_err(|error| self.raised.get_or_init(|| error).to_string().into())
        })
    }
}

impl Env for Checked<'_> {
    fn observation_space(&self) -> Space {
        self.codecs[0].layout.space().clone()
    }

    fn action_space(&self) -> Space {
        self.codecs[1].layout.space().clone()
    }

    fn reset(&mut self, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.call(|env| {
            self.codecs[0].read(
                &env.call_method0("reset")?.get_item(0)?,
                obs,
                "the observation of `reset`",
            )
        })
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let mut batch = Batch::new(&self.codecs[1].layout, 1);
        batch.row_mut(0).copy_from(action)?;
        self.call(|env| {
            let outcome =
                env.call_method1("step", (self.codecs[1].write(env.py(), &batch, 0)?,))?;
            let [seen, reward, terminated, truncated, _]: [Bound<'_, PyAny>; 5] =
                outcome.extract()?;
            self.codecs[0].read(&seen, obs, "the observation of `step`")?;
            let step = Step::new(Codec::number(&reward, "the reward")?);
            Ok(step.terminated_if(terminated.is_truthy()?).truncated_if(truncated.is_truthy()?))
        })
    }
}

/// Plays with random actions, and returns the errors and the warnings.
#[pyfunction]
pub(crate) fn survey_env(env: &Bound<'_, PyAny>) -> PyResult<(Vec<String>, Vec<String>)> {
    let codecs = Codec::of_env(env)?;
    let raised = OnceLock::new();
    let report =
        tolman::env::survey_env(Checked { env: env.clone().unbind(), codecs, raised: &raised });
    raised
        .into_inner()
        .map_or_else(|| Ok((report.errors().to_vec(), report.warnings().to_vec())), Err)
}
