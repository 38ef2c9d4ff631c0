//! A trainer, as the Python algorithms drive it.

mod adapting;
mod episodes;
mod guard;
mod rollout;
mod schedules;
mod statistics;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::available_parallelism;
use std::time::Instant;

use adapting::{Trials, play_trials};
use episodes::{Episodes, Finished};
pub(crate) use guard::lock;
use guard::{Guarded, PATIENCE, Raised};
use numpy::{PyArray1, PyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
pub(crate) use rollout::Rollout;
use statistics::Loan;
use tolman::buffers::ReplayBuffer;
use tolman::env::VecEnv;
use tolman::log::{Metrics, Writer};
use tolman::spaces::{Rng, Stream};
use tolman::train::{CheckpointHead, Evaluation, Trainer};
use tolman::{Pretrained, sb3};

use crate::buffer::{Buffer, Home};
use crate::builtin::{BuiltinEnvs, columns};
use crate::codec::Codec;
use crate::dataset::Dataset;
use crate::envs::{infos_of, no_envs, vector};
use crate::error::{OrRaise, guarded};
use crate::games::Seating;
use crate::policy::{Codecs, Policy, codecs_for};
use crate::remote::PythonTransport;
use crate::sb3::{Arrays, GivenArrays, Sb3Model, to_arrays, to_tensors};
use crate::settings::{resolve, to_dict};

/// Rows of the log on their way to Python's logger.
#[derive(Clone, Default)]
struct Rows(Arc<Mutex<Vec<Metrics>>>);

impl Writer for Rows {
    fn write(&mut self, _: u64, metrics: &Metrics) -> tolman::log::Result<()> {
        lock(&self.0).push(metrics.clone());
        Ok(())
    }

    fn flush(&mut self) -> tolman::log::Result<()> {
        Ok(())
    }
}

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Model {
    trainer: Guarded,
    codecs: Codecs,
    rows: Rows,
    /// Where it learns.
    #[pyo3(get)]
    device: &'static str,
    /// How many rows a step has. A game has one for each of the first learner's agents.
    #[pyo3(get)]
    n_envs: usize,
    /// Those of the latest step, if the environments are Python's.
    infos: Py<PyList>,
    episodes: Episodes,
    /// Whether Python wants a turn after the present step.
    is_wanted: AtomicBool,
}

/// How many processors this process may use, within any quota of its container.
#[pyfunction]
pub(crate) fn cores() -> usize {
    available_parallelism().map_or(1, usize::from)
}

impl Model {
    /// `spaces` is anything with the spaces in the types that actions should have.
    fn around(
        mut trainer: Trainer,
        spaces: &Bound<'_, PyAny>,
        infos: Py<PyList>,
        raised: Raised,
    ) -> PyResult<Self> {
        let rows = Rows::default();
        trainer.agent_mut().log_to(rows.clone());
        Ok(Self {
            codecs: codecs_for(&trainer.policy(), &spaces.extract()?)?,
            device: trainer.agent().device().name(),
            n_envs: trainer.agent().n_envs(),
            trainer: Guarded::new(trainer, raised),
            rows,
            infos,
            episodes: Episodes::default(),
            is_wanted: false.into(),
        })
    }

    fn note_kind_of(&self, envs: &Bound<'_, PyAny>) {
        let lacks_infos = envs.is_instance_of::<BuiltinEnvs>() || envs.is_instance_of::<Seating>();
        self.episodes.are_pythons.store(!lacks_infos, Ordering::Relaxed);
    }

    pub fn with<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Trainer) -> PyResult<T>,
    ) -> PyResult<T> {
        self.trainer.with(py, work)
    }
}

#[pymethods]
impl Model {
    /// With `None` for `envs`, it has the `spaces` alone.
    #[new]
    fn new(
        settings: &Bound<'_, PyAny>,
        envs: &Bound<'_, PyAny>,
        spaces: &Bound<'_, PyAny>,
        device: &str,
        schedules: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let py = envs.py();
        let mut config = resolve(settings)?;
        let device = device.parse().or_raise()?;
        let raised = Raised::default();
        schedules::attach(&mut config, schedules, &raised)?;
        let infos = PyList::empty(py).unbind();
        let stepped: Box<dyn VecEnv> = if envs.is_none() {
            let codec = |index: usize| Codec::of_space(&spaces.get_item(index)?);
            Box::new(no_envs([&codec(0)?.layout, &codec(1)?.layout], config.n_envs))
        } else {
            vector(envs, &infos)?
        };
        let trainer = guarded(|| py.detach(|| config.trainer_on(stepped, device)).or_raise())?;
        Self::around(trainer, spaces, infos, raised).inspect(|model| model.note_kind_of(envs))
    }

    /// Loads for `n_envs` environments, or as many as were saved. Built-in `envs` return to their
    /// saved state.
    #[staticmethod]
    fn load(
        path: PathBuf,
        n_envs: Option<usize>,
        envs: Option<&BuiltinEnvs>,
        spaces: &Bound<'_, PyAny>,
        device: &str,
    ) -> PyResult<Self> {
        let device = device.parse().or_raise()?;
        let load = || match envs {
            Some(built_in) => tolman::load_trainer(&path, built_in.envs.clone(), device),
            None => {
                let head = CheckpointHead::read(&path)?;
                let (policy, n_envs) = (head.policy(), n_envs.unwrap_or(head.n_envs()));
                let envs = no_envs([policy.observation_layout(), policy.action_layout()], n_envs);
                tolman::load_trainer(&path, envs, device)
            }
        };
        let py = spaces.py();
        Self::around(
            guarded(|| py.detach(load).or_raise())?,
            spaces,
            PyList::empty(py).unbind(),
            Raised::default(),
        )
    }

    fn save(&self, py: Python<'_>, path: PathBuf, with_replay_buffer: bool) -> PyResult<()> {
        let save = |trainer: &mut Trainer| match with_replay_buffer {
            true => trainer.save(path),
            false => trainer.save_without_replay_buffer(path),
        };
        self.with(py, |trainer| py.detach(|| save(trainer)).or_raise())
    }

    /// Moves to other environments. With `keeps_state`, returns whether there is a saved state for
    /// `restore_episodes` to put them in.
    fn set_envs(&self, envs: &Bound<'_, PyAny>, keeps_state: bool) -> PyResult<bool> {
        let py = envs.py();
        let stepped = vector(envs, &self.infos)?;
        let has_state = self.with(py, |trainer| match keeps_state {
            true => trainer.hand_over_to(stepped).or_raise(),
            false => trainer.set_envs(stepped).map(|()| false).or_raise(),
        })?;
        self.note_kind_of(envs);
        self.infos.bind(py).del_slice(0, usize::MAX).map(|()| has_state)
    }

    /// Returns the reason if that fails.
    fn restore_episodes(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |trainer| {
            trainer.restore_episodes().or_raise()?;
            Ok(trainer.restart_reason().map(String::from))
        })
    }

    /// Lets the workers behind `transport` step the environments. `settings` has their `[workers]`.
    fn collect_on(&self, transport: Py<PyAny>, settings: &Bound<'_, PyAny>) -> PyResult<()> {
        let workers = resolve(settings)?.workers.unwrap_or_default();
        let transport = Box::new(PythonTransport(transport));
        self.with(settings.py(), |trainer| trainer.collect_on(transport, workers).or_raise())
    }

    /// Moves to games, whose placeholder it has. Returns the reason if saved ones cannot go on.
    fn play_in(&self, seating: &Seating, settings: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
        let py = settings.py();
        let (config, games) = (resolve(settings)?, seating.games(py)?);
        self.with(py, |trainer| {
            config.seat(trainer, games, seating.roles.clone()).or_raise()?;
            Ok(trainer.restart_reason().map(String::from))
        })
    }

    /// The policies of the learners after the first.
    fn other_policies(&self, py: Python<'_>) -> PyResult<Vec<Policy>> {
        self.with(py, |trainer| {
            trainer.agents_mut().skip(1).map(|agent| Policy::new(py, agent.policy())).collect()
        })
    }

    /// The earlier policies that self-play meets, oldest first.
    fn pool(&self, py: Python<'_>) -> PyResult<Vec<Policy>> {
        let mut pool = self
            .with(py, |trainer| Ok(trainer.arena().map_or(Vec::new(), |own| own.pool().into())))?;
        pool.sort_by_key(|policy| policy.origin().steps);
        Ok(pool.into_iter().map(|policy| Policy { policy, codecs: self.codecs.clone() }).collect())
    }

    /// Takes new settings, and returns them with every default filled in.
    fn configure<'py>(
        &self,
        settings: &Bound<'py, PyAny>,
        schedules: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = settings.py();
        let mut config = resolve(settings)?;
        schedules::attach(&mut config, schedules, &self.trainer.raised)?;
        self.trainer.change(py, |trainer| {
            config.seed = Some(trainer.agent().seed());
            // In games it counts those, which have several rows.
            if !config.is_game() {
                config.n_envs = self.n_envs;
            }
            trainer.agents_mut().try_for_each(|agent| config.apply_to(agent)).or_raise()
        })?;
        to_dict(py, &config)
    }

    fn set_data(&self, py: Python<'_>, data: &Dataset) -> PyResult<()> {
        let data = &data.data;
        self.trainer
            .change(py, |trainer| py.detach(|| trainer.agent_mut().set_data(data)).or_raise())
    }

    fn set_label(&self, py: Python<'_>, name: &str, text: &str) -> PyResult<()> {
        self.trainer.change(py, |trainer| {
            trainer.agent_mut().set_label(name, text);
            Ok(())
        })
    }

    fn reseed(&self, py: Python<'_>, seed: u64) -> PyResult<()> {
        self.with(py, |trainer| {
            trainer.agent_mut().reseed(seed);
            for (index, other) in (0..).zip(trainer.agents_mut()).skip(1) {
                other.reseed(Rng::stream(seed, Stream::Learners, index).next_u64());
            }
            Ok(())
        })
    }

    /// Without a number, it may use every core.
    fn set_threads(&self, py: Python<'_>, threads: Option<usize>) -> PyResult<()> {
        let threads = threads.unwrap_or_else(cores);
        self.with(py, |trainer| {
            trainer.agents_mut().try_for_each(|agent| agent.set_threads(threads)).or_raise()
        })
    }

    fn restart_episodes(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |trainer| {
            trainer.restart_episodes();
            Ok(())
        })
    }

    /// Starts a call of `learn` that ends at `total_steps`.
    fn begin(&self, py: Python<'_>, total_steps: u64, set_clock_back: bool) -> PyResult<()> {
        self.trainer.change(py, |trainer| {
            trainer.agent_mut().set_total_steps(total_steps).or_raise()?;
            if set_clock_back {
                trainer.agents_mut().for_each(|agent| agent.set_clock_back());
                trainer.restart_episodes();
            }
            Ok(())
        })
    }

    /// Steps `once`, or until Python should have a turn. Returns whether the last step was
    /// completed, whether a round has just ended, and whether the run has. Meanwhile it borrows
    /// the statistics from their `home`.
    fn advance(&self, once: bool, home: &Bound<'_, PyDict>) -> PyResult<(bool, bool, bool)> {
        let advance = |trainer: &mut Trainer| -> tolman::train::Result<_> {
            let started = Instant::now();
            loop {
                let before = trainer.agent().clock();
                let has_stepped = trainer.try_step();
                self.trainer.after_step(trainer);
                if trainer.agent().clock().episodes != before.episodes {
                    self.episodes.note(trainer, &self.infos);
                }
                let has_stepped = has_stepped?;
                let agent = trainer.agent();
                if once
                    || agent.is_finished()
                    || self.is_wanted.load(Ordering::Relaxed)
                    || lock(&self.trainer.raised).is_some()
                    || !lock(&self.rows.0).is_empty()
                    || started.elapsed() >= PATIENCE
                {
                    // One that adapts may end its run after any step, but a round needs an update.
                    let is_collecting = agent.adapts() && agent.clock().updates == before.updates;
                    let has_ended = has_stepped && agent.is_between_rounds() && !is_collecting;
                    return Ok((has_stepped, has_ended, agent.is_finished()));
                }
            }
        };
        let py = home.py();
        self.trainer.change(py, |trainer| {
            let loan = Loan::begin(trainer.agent_mut(), home)?;
            let outcome = py.detach(|| advance(trainer)).or_raise();
            let returned = loan.end(trainer.agent(), home);
            outcome.and_then(|outcome| returned.map(|()| outcome))
        })
    }

    /// Says whether `advance` should return after the present step, and whether it `pauses` a long
    /// update for that.
    fn want_turn(&self, is_wanted: bool, pauses: bool) {
        self.is_wanted.store(is_wanted, Ordering::Relaxed);
        self.trainer.pauses.store(pauses, Ordering::Relaxed);
    }

    /// The rows of the log that have not been taken yet. With `now`, there is at least one.
    fn take_rows<'py>(&self, py: Python<'py>, now: bool) -> PyResult<Vec<Bound<'py, PyDict>>> {
        if now {
            self.with(py, |trainer| trainer.agent_mut().write_row().or_raise())?;
        }
        let rows = std::mem::take(&mut *lock(&self.rows.0));
        rows.iter().map(|row| crate::log::to_dict(py, row)).collect()
    }

    /// What a callback's `locals` holds of the latest step.
    fn latest_step<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.with(py, |trainer| {
            let step = trainer.latest_step();
            let agent = trainer.agent();
            let [observations, actions] = &*self.codecs;
            let locals = PyDict::new(py);
            let infos = self.infos.bind(py);
            for (name, column) in
                ["new_obs", "rewards", "dones"].into_iter().zip(columns(py, step, observations)?)
            {
                locals.set_item(name, column)?;
            }
            locals.set_item("actions", actions.write_batch(py, agent.latest_actions())?)?;
            match infos.is_empty() {
                true => locals.set_item(
                    "infos",
                    infos_of(py, step, agent.pipeline().finished_episodes(), observations)?,
                )?,
                false => locals.set_item("infos", infos.get_slice(0, usize::MAX))?,
            }
            Ok(locals)
        })
    }

    fn policy(&self) -> Policy {
        Policy { policy: self.trainer.latest().0.clone(), codecs: self.codecs.clone() }
    }

    /// The steps, episodes and minibatches so far.
    fn clock(&self) -> (u64, u64, u64) {
        let clock = self.trainer.latest().1;
        (clock.steps, clock.episodes, clock.updates)
    }

    fn recent_episodes(&self, py: Python<'_>) -> PyResult<Vec<(f64, u64)>> {
        self.with(py, |trainer| Ok(trainer.agent().recent_episodes().collect()))
    }

    fn recent_successes(&self, py: Python<'_>) -> PyResult<Vec<f64>> {
        self.with(py, |trainer| Ok(trainer.agent().recent_successes().collect()))
    }

    fn set_recent_episodes(
        &self,
        py: Python<'_>,
        episodes: Vec<(f64, u64)>,
        successes: Vec<f64>,
    ) -> PyResult<()> {
        self.with(py, |trainer| {
            trainer.agent_mut().set_recent_episodes(&episodes, &successes);
            Ok(())
        })
    }

    /// The latest `count` of the episodes that have ended since the last call.
    fn take_episodes(&self, count: usize) -> Vec<Finished> {
        self.episodes.take(count)
    }

    /// The critic's outputs for the last of some `frames`, a row after another, and the batch axis.
    fn predict_values<'py>(
        &self,
        py: Python<'py>,
        frames: Vec<Bound<'py, PyAny>>,
        normalized: bool,
    ) -> PyResult<(Bound<'py, PyArray1<f32>>, Vec<usize>)> {
        let (frames, axes) = self.codecs[0].read_frames(&frames)?;
        let values = self.with(py, |trainer| {
            let preparer = trainer.agent().pipeline().preparer().clone();
            let preparer = if normalized { preparer.without_normalizer() } else { preparer };
            trainer.agent().values_of_prepared(&preparer.prepare(&frames).or_raise()?).or_raise()
        })?;
        Ok((PyArray1::from_vec(py, values), axes))
    }

    fn weights<'py>(&self, py: Python<'py>) -> PyResult<Arrays<'py>> {
        let weights = self.with(py, |trainer| trainer.agent_mut().weights().or_raise())?;
        Ok(weights
            .into_iter()
            .map(|(name, array)| (name, PyArrayDyn::from_owned_array(py, array)))
            .collect())
    }

    fn set_weights(&self, py: Python<'_>, weights: GivenArrays<'_>) -> PyResult<()> {
        let weights =
            weights.into_iter().map(|(name, array)| (name, array.as_array().to_owned())).collect();
        self.trainer.change(py, |trainer| trainer.agent_mut().set_weights(&weights).or_raise())
    }

    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Arrays<'py>> {
        to_arrays(py, &self.with(py, |trainer| sb3::state_dict(trainer.agent_mut()).or_raise())?)
    }

    fn load_state_dict(
        &self,
        py: Python<'_>,
        arrays: GivenArrays<'_>,
        strict: bool,
    ) -> PyResult<()> {
        let tensors = to_tensors(arrays);
        self.trainer.change(py, |trainer| {
            sb3::load_state_dict(trainer.agent_mut(), &tensors, strict).or_raise()
        })
    }

    /// Takes the weights of any file.
    fn start_from(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let give =
            |trainer: &mut Trainer| Pretrained::open(path, None)?.give_to(trainer.agent_mut());
        self.trainer.change(py, |trainer| py.detach(|| give(trainer)).or_raise())
    }

    /// Takes the weights, optimizers and counts of a model whose settings it has.
    fn restore(&self, py: Python<'_>, model: &Sb3Model) -> PyResult<()> {
        self.trainer.change(py, |trainer| sb3::restore(&model.0, trainer.agent_mut()).or_raise())
    }

    fn policy_with_critic(&self, py: Python<'_>) -> PyResult<Policy> {
        let policy = self.with(py, |trainer| trainer.agent().policy_with_critic().or_raise())?;
        Ok(Policy { policy, codecs: self.codecs.clone() })
    }

    /// The policy that one trial in the first of `envs` leads to.
    fn adapt(&self, envs: &Bound<'_, PyAny>, seed: u64) -> PyResult<Policy> {
        let (policy, _) = self.visit(envs, |agent, envs| agent.adapt(envs, seed))?;
        Ok(Policy { policy, codecs: self.codecs.clone() })
    }

    fn play_trials(
        &self,
        envs: &Bound<'_, PyAny>,
        trials: usize,
        deterministic: bool,
        max_steps: Option<u64>,
        seed: u64,
    ) -> PyResult<Trials> {
        let mut evaluation = Evaluation::new(trials);
        (evaluation.deterministic, evaluation.max_steps, evaluation.seed) =
            (deterministic, max_steps, seed);
        self.visit(envs, |agent, envs| play_trials(agent, envs, evaluation))
    }

    fn rollout(this: &Bound<'_, Self>) -> Rollout {
        Rollout(this.clone().unbind())
    }

    /// Does nothing while the model is at work, as it has the statistics then.
    fn take_statistics(&self, home: &Bound<'_, PyDict>) -> PyResult<()> {
        if self.trainer.is_held() {
            return Ok(());
        }
        self.with(home.py(), |trainer| {
            if statistics::take(trainer.agent_mut(), home)? {
                self.trainer.publish(trainer);
            }
            Ok(())
        })
    }

    fn give_statistics(&self, home: &Bound<'_, PyDict>) -> PyResult<()> {
        self.with(home.py(), |trainer| statistics::give(trainer.agent(), home))
    }

    fn freeze_statistics(&self, py: Python<'_>, frozen: bool) -> PyResult<()> {
        self.with(py, |trainer| {
            trainer.agent_mut().set_moments_frozen(frozen);
            Ok(())
        })
    }

    fn replay_buffer(this: &Bound<'_, Self>) -> PyResult<Buffer> {
        let (py, model) = (this.py(), this.get());
        let [observations, actions] = &*model.codecs;
        let stored = model.with(py, |trainer| {
            Ok(trainer.agent().replay_buffer().map(|buffer| buffer.action_layout().clone()))
        })?;
        // ACER stores more than the action.
        let codecs = match stored.filter(|layout| *layout != actions.layout) {
            None => model.codecs.clone(),
            Some(layout) => Arc::new([
                Codec::of_space(observations.space.bind(py))?.sharing(&observations.layout),
                Codec::of_layout(py, &layout)?,
            ]),
        };
        Ok(Buffer { home: Home::Model(this.clone().unbind()), codecs })
    }

    fn stored_episodes(&self, py: Python<'_>) -> PyResult<Buffer> {
        let episodes = self.with(py, |trainer| trainer.agent().stored_episodes().or_raise())?;
        Ok(Buffer { home: Home::Own(Box::new(episodes.into())), codecs: self.codecs.clone() })
    }

    fn stall(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |trainer| Ok(trainer.agent().stall()))
    }

    fn will_restart_episodes(&self, py: Python<'_>) -> PyResult<bool> {
        self.with(py, |trainer| Ok(trainer.will_restart_episodes()))
    }

    fn set_replay_buffer(&self, py: Python<'_>, buffer: &Buffer) -> PyResult<()> {
        let copy = buffer.with(py, |buffer| Ok(buffer.clone()))?;
        self.with(py, |trainer| trainer.agent_mut().set_replay_buffer(copy).or_raise())
    }

    /// Whether the caller is one of its environments, and so can only predict.
    fn is_in_this_threads_step(&self) -> bool {
        self.trainer.is_held_here()
    }

    fn load_replay_buffer(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let load = |trainer: &mut Trainer| {
            let agent = trainer.agent_mut();
            let buffer = match agent.replay_buffer() {
                Some(own) => ReplayBuffer::load_as(path, own.config().kind)?,
                None => ReplayBuffer::load(path)?,
            };
            agent.set_replay_buffer(buffer)
        };
        self.with(py, |trainer| py.detach(|| load(trainer)).or_raise())
    }
}
