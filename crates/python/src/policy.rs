//! Policies, and acting with them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tolman::policy;
use tolman::spaces::{Rng, Stream};

use crate::codec::Codec;
use crate::error::{OrRaise, guarded};

/// The observation and the action space.
pub(crate) type Codecs = Arc<[Codec; 2]>;

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Policy {
    pub policy: policy::Policy,
    pub codecs: Codecs,
}

impl Policy {
    pub fn new(py: Python<'_>, policy: policy::Policy) -> PyResult<Self> {
        let observations = Codec::of_layout(py, policy.observation_layout())?;
        let actions = Codec::of_layout(py, policy.action_layout())?;
        Ok(Self { policy, codecs: Arc::new([observations, actions]) })
    }
}

#[pymethods]
impl Policy {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let load = || policy::Policy::load(tolman::policy_path(path)).or_raise();
        Self::new(py, guarded(|| py.detach(load))?)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.policy.save(path)).or_raise()
    }

    fn export_onnx(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let model = tolman_onnx::to_onnx(&self.policy)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        py.detach(|| tolman_store::write_bytes(&path, &model)).or_raise()
    }

    fn spaces(&self) -> (&Py<PyAny>, &Py<PyAny>) {
        (&self.codecs[0].space, &self.codecs[1].space)
    }

    #[getter]
    fn frame_stack(&self) -> usize {
        self.policy.preparer().frame_stack()
    }

    #[getter]
    fn normalizes(&self) -> bool {
        self.policy.preparer().normalizer().is_some()
    }

    #[getter]
    fn epsilon(&self) -> f32 {
        self.policy.network().spec().head.epsilon()
    }

    #[getter]
    fn labels(&self) -> &BTreeMap<String, String> {
        &self.policy.origin().labels
    }

    fn weights_hash(&self) -> String {
        self.policy.weights_hash()
    }
}

/// What acting remembers: random streams, and frames of as many episodes as the latest batch had rows.
#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Predictor(Mutex<Memory>);

struct Memory {
    seeds: Rng,
    at_work: Option<AtWork>,
}

struct AtWork {
    predictor: policy::Predictor,
    rows: usize,
    /// The policy that was given, and whether its normaliser was left out.
    follows: (policy::Policy, bool),
}

impl Memory {
    fn predictor(
        &mut self,
        given: &policy::Policy,
        normalized: bool,
        rows: usize,
    ) -> policy::Result<&mut policy::Predictor> {
        let acting = || match normalized {
            true => policy::Policy::new(
                given.origin().clone(),
                given.preparer().clone().without_normalizer(),
                given.network().clone(),
            ),
            false => Ok(given.clone()),
        };
        let at_work = match self.at_work.take().filter(|at_work| at_work.rows == rows) {
            // Each state of a policy has an origin of its own.
            Some(same)
                if std::ptr::eq(same.follows.0.origin(), given.origin())
                    && same.follows.1 == normalized =>
            {
                same
            }
            older => {
                let predictor = match older {
                    Some(AtWork { mut predictor, .. }) => {
                        predictor.set_policy(&acting()?).map(|()| predictor)?
                    }
                    None => policy::Predictor::stochastic(&acting()?, rows, self.seeds.next_u64()),
                };
                AtWork { predictor, rows, follows: (given.clone(), normalized) }
            }
        };
        Ok(&mut self.at_work.insert(at_work).predictor)
    }
}

#[pymethods]
impl Predictor {
    #[new]
    fn new(seed: u64) -> Self {
        Self(Mutex::new(Memory { seeds: Rng::stream(seed, Stream::Evaluation, 0), at_work: None }))
    }

    /// Acts on the last of some `frames`. `starts` marks the rows whose episodes begin with them.
    fn predict<'py>(
        &self,
        policy: &Bound<'py, Policy>,
        frames: Vec<Bound<'py, PyAny>>,
        normalized: bool,
        starts: Vec<bool>,
        deterministic: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, Policy { policy, codecs }) = (policy.py(), policy.get());
        let (frames, axes) = codecs[0].read_frames(&frames)?;
        let actions = guarded(|| {
            let (latest, older) = frames.split_last().expect("there is a frame");
            let mut memory = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let predictor = memory.predictor(policy, normalized, latest.rows()).or_raise()?;
            predictor.set_deterministic(deterministic);
            (0..starts.len())
                .filter(|&row| starts[row])
                .for_each(|row| predictor.start_episode(row));
            older.iter().try_for_each(|frame| predictor.remember(frame)).or_raise()?;
            predictor.predict_batch(latest).cloned().or_raise()
        })?;
        codecs[1].write_shaped(py, &actions, &axes)
    }
}
