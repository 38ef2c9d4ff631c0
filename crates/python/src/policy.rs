//! Policies, and acting with them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use numpy::ndarray::Array4;
use numpy::{PyArray1, PyArray4, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tolman::RunConfig;
use tolman::policy::{self, MemorySpec};
use tolman::spaces::{Rng, Stream};
use tolman_onnx::Output;

use crate::assessment::Assessment;
use crate::codec::Codec;
use crate::error::{OrRaise, guarded};
use crate::log::value_error;
use crate::settings::to_dict;

/// The observation and the action space.
pub(crate) type Codecs = Arc<[Codec; 2]>;

/// Those of a policy, in the types that `spaces` name.
pub(crate) fn codecs_for(
    policy: &policy::Policy,
    spaces: &[Bound<'_, PyAny>; 2],
) -> PyResult<Codecs> {
    Ok(Arc::new([
        Codec::of_space(&spaces[0])?.sharing(policy.observation_layout()),
        Codec::of_space(&spaces[1])?.sharing(policy.action_layout()),
    ]))
}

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

/// The policy, for observations that may be `normalized` already.
fn acting(policy: &policy::Policy, normalized: bool) -> policy::Policy {
    if normalized { policy.without_normalizer() } else { policy.clone() }
}

fn onnx_outputs(names: &[String]) -> PyResult<Vec<Output>> {
    names.iter().map(|name| name.parse().map_err(value_error)).collect()
}

#[pymethods]
impl Policy {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let load = || policy::Policy::load(tolman::policy_path(path)).or_raise();
        Self::new(py, guarded(|| py.detach(load))?)
    }

    /// That of a checkpoint, with its critic.
    #[staticmethod]
    fn load_with_critic(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Self::new(py, guarded(|| py.detach(|| tolman::load_policy_with_critic(path).or_raise()))?)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.policy.save(path)).or_raise()
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        tolman::store::save_to_bytes(policy::POLICY_FORMAT, |file| self.policy.write(file))
            .or_raise()
    }

    /// `spaces` are those of the policy that was turned into the bytes.
    #[staticmethod]
    fn from_bytes(bytes: &[u8], spaces: [Bound<'_, PyAny>; 2]) -> PyResult<Self> {
        let policy = guarded(|| policy::Policy::from_bytes(bytes).or_raise())?;
        Ok(Self { codecs: codecs_for(&policy, &spaces)?, policy })
    }

    fn export_onnx(&self, py: Python<'_>, path: PathBuf, outputs: Vec<String>) -> PyResult<()> {
        let outputs = onnx_outputs(&outputs)?;
        match py.detach(|| tolman_onnx::save_onnx_with(&self.policy, &outputs, &path)) {
            Err(tolman_onnx::Error::File(error)) => Err(error).or_raise(),
            other => other.map_err(value_error),
        }
    }

    fn export_c(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        match py.detach(|| tolman_c::save_c(&self.policy, &path)) {
            Err(tolman_c::Error::File(error)) => Err(error).or_raise(),
            other => other.map_err(value_error),
        }
    }

    /// Whether any of these outputs of an ONNX model comes of a critic.
    #[staticmethod]
    fn needs_critic(outputs: Vec<String>) -> PyResult<bool> {
        Ok(onnx_outputs(&outputs)?.into_iter().any(Output::needs_critic))
    }

    /// What it thinks of the last of some `frames`, going on from `state`.
    fn assess(
        &self,
        frames: Vec<Bound<'_, PyAny>>,
        normalized: bool,
        state: Option<PyReadonlyArrayDyn<'_, f32>>,
    ) -> PyResult<Assessment> {
        let (frames, axes) = self.codecs[0].read_frames(&frames)?;
        guarded(|| {
            let (latest, older) = frames.split_last().expect("there is a frame");
            let mut predictor =
                policy::Predictor::deterministic(&acting(&self.policy, normalized), latest.rows());
            if let Some(spec) = MemorySpec::of(&self.policy.network().spec().graph) {
                predictor.set_memories(&read_state(spec, latest.rows(), state)?).or_raise()?;
            }
            older.iter().try_for_each(|frame| predictor.stack_frames(frame)).or_raise()?;
            let assessment = predictor.assess_batch(latest).or_raise()?;
            Ok(Assessment { assessment, codecs: self.codecs.clone(), axes })
        })
    }

    /// What its network reads of the last of some `frames`, as a batch, and whether they were one.
    fn prepare<'py>(
        &self,
        py: Python<'py>,
        frames: Vec<Bound<'py, PyAny>>,
        normalized: bool,
    ) -> PyResult<(Bound<'py, PyAny>, bool)> {
        let (frames, axes) = self.codecs[0].read_frames(&frames)?;
        let prepared = acting(&self.policy, normalized).preparer().prepare(&frames).or_raise()?;
        Ok((Codec::of_layout(py, prepared.layout())?.write_batch(py, &prepared)?, !axes.is_empty()))
    }

    /// What a step of its network makes of a batch that is so prepared.
    fn result_of<'py>(
        &self,
        step: usize,
        prepared: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let py = prepared.py();
        let (frames, _) =
            Codec::of_layout(py, self.policy.preparer().layout())?.read_frames(&[prepared])?;
        Ok(PyArray1::from_vec(
            py,
            guarded(|| self.policy.network().result_of(step, &frames[0]).or_raise())?,
        ))
    }

    #[getter]
    fn algo(&self) -> &str {
        &self.policy.origin().algo
    }

    #[getter]
    fn squashes(&self) -> bool {
        self.policy.network().distribution().is_squashed()
    }

    #[getter]
    fn has_critic(&self) -> bool {
        self.policy.critic().is_some()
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
    fn has_memory(&self) -> bool {
        self.policy.network().spec().memory_width() > 0
    }

    #[getter]
    fn epsilon(&self) -> f32 {
        self.policy.network().spec().head.epsilon()
    }

    #[getter]
    fn labels(&self) -> &BTreeMap<String, String> {
        &self.policy.origin().labels
    }

    /// The settings of its run, if that had several agents.
    fn game_settings<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let config = RunConfig::of_policy(&self.policy).ok().flatten().filter(RunConfig::is_game);
        config.map(|config| to_dict(py, &config)).transpose()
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

#[derive(Clone)]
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
        let acting = || acting(given, normalized);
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
                        predictor.set_policy(&acting()).map(|()| predictor)?
                    }
                    None => policy::Predictor::stochastic(&acting(), rows, self.seeds.next_u64()),
                };
                AtWork { predictor, rows, follows: (given.clone(), normalized) }
            }
        };
        Ok(&mut self.at_work.insert(at_work).predictor)
    }
}

/// The state of recurrent layers, in the order of axes that sb3-contrib has: the part (an LSTM's h
/// or c), the layer, the row and the unit. A predictor has the part and the row the other way round.
type State<'py> = Bound<'py, PyArray4<f32>>;

/// What a predictor's memories are for `state`, or at the start of episodes.
fn read_state(
    spec: MemorySpec,
    rows: usize,
    state: Option<PyReadonlyArrayDyn<'_, f32>>,
) -> PyResult<Vec<f32>> {
    let Some(state) = state else {
        return Ok(vec![0.0; rows * parts(spec) * spec.layers * spec.size]);
    };
    let mut state = state.as_array();
    let parts = parts(spec);
    let shape = (spec.layers, rows, spec.size);
    if state.shape() != [parts, shape.0, shape.1, shape.2] {
        return Err(PyValueError::new_err(format!(
            "state must be None or what `predict` returned, here a tuple of {parts} with arrays \
             of shape {shape:?}, but its axes are {:?}",
            state.shape()
        )));
    }
    state.swap_axes(0, 2);
    Ok(state.iter().copied().collect())
}

fn state_of(spec: MemorySpec, predictor: &policy::Predictor) -> Array4<f32> {
    let memories: Vec<_> = predictor.memories().collect();
    let parts = parts(spec);
    let shape = (parts, spec.layers, memories.len(), spec.size);
    Array4::from_shape_fn(shape, |(part, layer, row, unit)| {
        memories[row][(layer * parts + part) * spec.size + unit]
    })
}

fn parts(spec: MemorySpec) -> usize {
    match spec.kind {
        policy::CellKind::Lstm => 2,
        policy::CellKind::Gru => 1,
    }
}

#[pymethods]
impl Predictor {
    #[new]
    fn new(seed: u64) -> Self {
        Self(Mutex::new(Memory { seeds: Rng::stream(seed, Stream::Evaluation, 0), at_work: None }))
    }

    /// A copy that takes over the random streams. This one gets new ones, so that the next copy
    /// does not repeat its actions.
    fn fork(&self) -> Self {
        let Memory { seeds, at_work } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let copy = Memory { seeds: Rng::new(seeds.next_u64()), at_work: at_work.clone() };
        at_work.iter_mut().for_each(|own| own.predictor.reseed(seeds.next_u64()));
        Self(Mutex::new(copy))
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.fork()
    }

    /// Acts on the last of some `frames`. `starts` marks the rows whose episodes begin with them.
    /// A policy with memory goes on from `state`, and returns the next beside its actions.
    fn predict<'py>(
        &self,
        policy: &Bound<'py, Policy>,
        frames: Vec<Bound<'py, PyAny>>,
        normalized: bool,
        starts: Vec<bool>,
        state: Option<PyReadonlyArrayDyn<'py, f32>>,
        deterministic: bool,
    ) -> PyResult<(Bound<'py, PyAny>, Option<State<'py>>)> {
        let py = policy.py();
        let Policy { policy, codecs } = policy.get();
        let (frames, axes) = codecs[0].read_frames(&frames)?;
        let (actions, state) = guarded(|| {
            let (latest, older) = frames.split_last().expect("there is a frame");
            let rows = latest.rows();
            let spec = MemorySpec::of(&policy.network().spec().graph);
            if ![0, rows].contains(&starts.len()) {
                return Err(PyValueError::new_err(format!(
                    "episode_start has {} entries for {rows} observations",
                    starts.len()
                )));
            }
            let mut memory = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let predictor = memory.predictor(policy, normalized, rows).or_raise()?;
            if let Some(spec) = spec {
                predictor.set_memories(&read_state(spec, rows, state)?).or_raise()?;
            }
            predictor.set_deterministic(deterministic);
            (0..starts.len())
                .filter(|&row| starts[row])
                .for_each(|row| predictor.start_episode(row));
            older.iter().try_for_each(|frame| predictor.stack_frames(frame)).or_raise()?;
            let actions = predictor.predict_batch(latest).cloned().or_raise()?;
            Ok((actions, spec.map(|spec| state_of(spec, predictor))))
        })?;
        let state = state.map(|state| PyArray4::from_owned_array(py, state));
        Ok((codecs[1].write_shaped(py, &actions, &axes)?, state))
    }
}
