//! Built-in environments, which Python and a trainer can both step.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use numpy::PyArray1;
use pyo3::prelude::*;
use tolman::env::{Batch, Goal, Layout, Monitor, Result, VecEnv, VecStep};
use tolman::train::fresh_seed;

use crate::codec::Codec;
use crate::envs::infos_of;
use crate::error::{OrRaise, guarded};
use crate::settings::resolve;

struct State {
    envs: Box<dyn VecEnv>,
    /// A seed that was asked for, which the next reset takes in place of any other.
    next_seed: Option<u64>,
    /// The seed of the next reset from Python without one.
    later_seed: u64,
    monitor: Monitor,
}

/// One more handle on the same environments.
#[derive(Clone)]
pub(crate) struct SharedEnvs {
    state: Arc<Mutex<State>>,
    layouts: [Layout; 2],
    n_envs: usize,
}

impl SharedEnvs {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl VecEnv for SharedEnvs {
    fn n_envs(&self) -> usize {
        self.n_envs
    }

    fn observation_layout(&self) -> &Layout {
        &self.layouts[0]
    }

    fn action_layout(&self) -> &Layout {
        &self.layouts[1]
    }

    fn reset(&mut self, seed: u64, obs: &mut Batch) -> Result<()> {
        let state = &mut *self.lock();
        let seed = state.next_seed.take().unwrap_or(seed);
        (state.later_seed, state.monitor) =
            (tolman::env::Rng::new(seed).next_u64(), Monitor::new(self.n_envs));
        state.envs.reset(seed, obs)
    }

    fn number_from(&mut self, first: usize) -> Result<()> {
        self.lock().envs.number_from(first)
    }

    fn step(&mut self, actions: &Batch, step: &mut VecStep) -> Result<()> {
        let state = &mut *self.lock();
        state.envs.step(actions, step)?;
        state.monitor.record(step);
        Ok(())
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.lock().envs.goal()
    }

    fn has_time_limit(&self) -> bool {
        self.lock().envs.has_time_limit()
    }

    fn save_state(&self) -> Result<Option<Vec<u8>>> {
        self.lock().envs.save_state()
    }

    fn load_state(&mut self, state: &[u8]) -> Result<()> {
        self.lock().envs.load_state(state)
    }
}

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct BuiltinEnvs {
    pub envs: SharedEnvs,
    observations: Codec,
    actions: Codec,
}

#[pymethods]
impl BuiltinEnvs {
    /// `settings` is a run file's content, of which `env`, `env_kwargs` and `n_envs` count.
    #[new]
    fn new(settings: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = settings.py();
        let config = resolve(settings)?;
        let envs = config.env.vector(config.n_envs).or_raise()?;
        let n_envs = config.n_envs;
        let layouts = [envs.observation_layout().clone(), envs.action_layout().clone()];
        let later_seed = fresh_seed().or_raise()?;
        let monitor = Monitor::new(n_envs);
        let state = Arc::new(Mutex::new(State { envs, next_seed: None, later_seed, monitor }));
        Ok(Self {
            observations: Codec::of_layout(py, &layouts[0])?,
            actions: Codec::of_layout(py, &layouts[1])?,
            envs: SharedEnvs { state, layouts, n_envs },
        })
    }

    fn spaces(&self) -> (&Py<PyAny>, &Py<PyAny>) {
        (&self.observations.space, &self.actions.space)
    }

    fn has_time_limit(&self) -> bool {
        self.envs.has_time_limit()
    }

    fn seed(&self, seed: Option<u64>) {
        self.envs.lock().next_seed = seed;
    }

    fn reset<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut obs = Batch::new(&self.observations.layout, self.envs.n_envs);
        let seed = self.envs.lock().later_seed;
        self.envs.clone().reset(seed, &mut obs).or_raise()?;
        self.observations.write_batch(py, &obs)
    }

    fn step<'py>(&self, actions: &Bound<'py, PyAny>) -> PyResult<[Bound<'py, PyAny>; 4]> {
        let py = actions.py();
        let n_envs = self.envs.n_envs;
        let mut batch = Batch::new(&self.actions.layout, n_envs);
        self.actions.read_batch(actions, &mut batch, "the actions")?;
        let mut step = VecStep::new(&self.observations.layout, n_envs);
        guarded(|| self.envs.clone().step(&batch, &mut step).or_raise())?;
        let finished = self.envs.lock().monitor.finished().to_vec();
        let infos = infos_of(py, &step, &finished, &self.observations)?.into_pyobject(py)?;
        let [obs, rewards, dones] = columns(py, &step, &self.observations)?;
        Ok([obs, rewards, dones, infos])
    }
}

/// A step's observations, rewards and ends, as SB3's `VecEnv` gives them.
pub(crate) fn columns<'py>(
    py: Python<'py>,
    step: &VecStep,
    observations: &Codec,
) -> PyResult<[Bound<'py, PyAny>; 3]> {
    Ok([
        observations.write_batch(py, &step.obs)?,
        PyArray1::from_iter(py, step.rewards.iter().map(|&reward| reward as f32)).into_any(),
        PyArray1::from_iter(py, step.endings.iter().map(Option::is_some)).into_any(),
    ])
}
