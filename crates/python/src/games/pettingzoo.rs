//! A PettingZoo environment, behind the adaptor that hides which of the two APIs it has.

use numpy::{AllowTypeChange, PyArrayLike3};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefProxy;
use tolman::env::{Actions, AgentSpec, Batch, EnvResult, MultiAgentEnv, Outcomes, Picture};
use tolman::spaces::{Ending, Rng, Space, ValueMut};
use tolman::train::games::Games;

use super::tape::Tape;
use crate::codec::Codec;
use crate::error::{OrRaise, unless_refused};

const CAME_OUT_DIFFERENTLY: &str = "it came out differently when it was played again";

/// A `Turn` of `tolman.common.vec_env._pettingzoo`.
type Turn<'py> = (
    Vec<(usize, Bound<'py, PyAny>)>,
    Vec<(usize, Bound<'py, PyAny>)>,
    Vec<(usize, Option<Bound<'py, PyAny>>, bool)>,
);

/// Takes the GIL once for a step, and keeps all that the trainer will ask about it.
struct PythonGame {
    adaptor: Py<PyAny>,
    /// Whether it was made for the command, which has no Python caller to close it or to show an
    /// exception's traceback.
    for_command: bool,
    agents: Vec<Agent>,
    /// Those who act, in the order in which the adaptor takes their actions.
    acting: Vec<usize>,
    global_state: Option<Codec>,
    frames_per_second: f64,
    may_replay: bool,
    tape: Tape,
}

struct Agent {
    name: String,
    /// Names its observation in errors.
    what: String,
    observations: Codec,
    actions: Codec,
    latest: Batch,
}

/// The games behind some adaptors. Unless they are `for_command`, the caller keeps those alive.
pub(crate) fn python_games(adaptors: &[Bound<'_, PyAny>], for_command: bool) -> PyResult<Games> {
    let games = adaptors.iter().map(|adaptor| PythonGame::new(adaptor, for_command));
    let mut games = games.collect::<PyResult<Vec<_>>>()?.into_iter();
    Games::new(adaptors.len(), |_| games.next().expect("there is one for each adaptor")).or_raise()
}

impl Agent {
    fn new(seat: &Bound<'_, PyAny>) -> PyResult<Self> {
        let name: String = seat.getattr("name")?.extract()?;
        let [observations, actions] = Codec::of_env(seat)?;
        let latest = Batch::try_new(&observations.layout, 1).or_raise()?;
        Ok(Self { what: format!("the observation of {name}"), name, observations, actions, latest })
    }
}

impl PythonGame {
    fn new(adaptor: &Bound<'_, PyAny>, for_command: bool) -> PyResult<Self> {
        let agents = adaptor.getattr("seats")?.try_iter()?.map(|seat| Agent::new(&seat?));
        let agents: Vec<_> = agents.collect::<PyResult<_>>()?;
        // Python's collector cannot see a cycle that passes through Rust.
        let held =
            if for_command { adaptor.clone() } else { PyWeakrefProxy::new(adaptor)?.into_any() };
        // A state that is absent or unusable matters only to a run that asks for it.
        let global_state = Codec::of_space(&adaptor.getattr("state_space")?);
        Ok(Self {
            adaptor: held.unbind(),
            for_command,
            acting: Vec::new(),
            global_state: unless_refused(adaptor.py(), global_state)?,
            frames_per_second: adaptor.getattr("frames_per_second")?.extract()?,
            may_replay: adaptor.getattr("may_replay")?.extract()?,
            tape: Tape::new(0, agents.iter().map(|agent| &agent.actions.layout)),
            agents,
        })
    }

    fn start(&mut self, seed: u64) -> EnvResult {
        self.tape = Tape::new(seed, self.agents.iter().map(|agent| &agent.actions.layout));
        attached(self.for_command, |py| {
            let turn = self.adaptor.bind(py).call_method1(intern!(py, "reset"), (seed,))?;
            self.take(&turn, &mut Outcomes::new(self.agents.len()))
        })
    }

    fn play(&mut self, actions: &Actions, outcomes: &mut Outcomes) -> EnvResult {
        attached(self.for_command, |py| {
            let mut given = Vec::with_capacity(self.acting.len());
            for &agent in &self.acting {
                let action = actions.batch(agent)?;
                self.tape.push(agent, action);
                given.push(self.agents[agent].actions.write(py, action, 0)?);
            }
            self.tape.steps += 1;
            let turn = self.adaptor.bind(py).call_method1(intern!(py, "step"), (given,))?;
            self.take(&turn, outcomes)
        })
    }

    fn take(&mut self, turn: &Bound<'_, PyAny>, outcomes: &mut Outcomes) -> EnvResult {
        let (acting, rewards, ended): Turn<'_> = turn.extract()?;
        for (agent, reward) in rewards {
            outcomes.reward(agent, Codec::number(&reward, "a reward")?)?;
        }
        outcomes.rewards().iter().for_each(|reward| self.tape.note(reward.to_bits()));
        for (agent, last, is_terminated) in ended {
            outcomes
                .end(agent, if is_terminated { Ending::Terminated } else { Ending::Truncated })?;
            // Without a last observation, the one before stands in.
            last.iter().try_for_each(|obs| self.see(agent, obs))?;
        }
        self.acting.clear();
        for (agent, obs) in acting {
            self.see(agent, &obs)?;
            self.acting.push(agent);
        }
        Ok(())
    }

    fn see(&mut self, agent: usize, obs: &Bound<'_, PyAny>) -> PyResult<()> {
        let Agent { observations, latest, what, .. } = &mut self.agents[agent];
        observations.read(obs, latest.row_mut(0), what)?;
        self.tape.note(agent as u64);
        self.tape.note_observation(latest.row(0));
        Ok(())
    }
}

/// Does some work with the GIL, and `shows` the traceback of any exception.
fn attached<T>(shows: bool, work: impl FnOnce(Python<'_>) -> EnvResult<T>) -> EnvResult<T> {
    Python::attach(|py| {
        work(py).inspect_err(|error| {
            error.downcast_ref::<PyErr>().iter().filter(|_| shows).for_each(|own| own.display(py));
        })
    })
}

impl Drop for PythonGame {
    fn drop(&mut self) {
        if self.for_command {
            attached(true, |py| Ok(self.adaptor.call_method0(py, "close")?)).ok();
        }
    }
}

impl MultiAgentEnv for PythonGame {
    fn agents(&self) -> Vec<AgentSpec> {
        let space = |codec: &Codec| codec.layout.space().clone();
        let spec =
            |own: &Agent| AgentSpec::new(&*own.name, space(&own.observations), space(&own.actions));
        self.agents.iter().map(spec).collect()
    }

    fn reset(&mut self, rng: &mut Rng) -> EnvResult {
        // Many environments pass their seed to something that takes only 31 bits.
        self.start(rng.next_u64() >> 33)
    }

    fn acts(&self, agent: usize) -> bool {
        self.acting.contains(&agent)
    }

    fn observe(&self, agent: usize, mut obs: ValueMut<'_>) -> EnvResult {
        Ok(obs.copy_from(self.agents[agent].latest.row(0))?)
    }

    fn step(&mut self, actions: &Actions, _: &mut Rng, outcomes: &mut Outcomes) -> EnvResult {
        self.play(actions, outcomes)
    }

    fn global_state_space(&self) -> Option<Space> {
        self.global_state.as_ref().map(|codec| codec.layout.space().clone())
    }

    fn global_state(&self, out: ValueMut<'_>) -> EnvResult {
        let codec = self.global_state.as_ref().ok_or("the environment has no `state_space`")?;
        attached(self.for_command, |py| {
            let state = self.adaptor.bind(py).call_method0(intern!(py, "state"))?;
            Ok(codec.read(&state, out, "the global state")?)
        })
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        attached(self.for_command, |py| {
            let image = self.adaptor.bind(py).call_method1("render", ("rgb_array",))?;
            let Some(image) = image.extract::<Option<PyArrayLike3<'_, u8, AllowTypeChange>>>()?
            else {
                return Ok(None);
            };
            let (height, width, _) = image.as_array().dim();
            Ok(Some(Picture::new(width, height, image.as_array().iter().copied().collect())?))
        })
    }

    fn text(&self, _agent: usize) -> EnvResult<Option<String>> {
        attached(self.for_command, |py| {
            Ok(self.adaptor.bind(py).call_method1("render", ("ansi",))?.extract()?)
        })
    }

    fn frames_per_second(&self) -> f64 {
        self.frames_per_second
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        if self.may_replay { self.tape.encode() } else { Ok(None) }
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        if !self.may_replay {
            return Err("it says that it is no simulator".into());
        }
        let saved = Tape::decode(state)?;
        let mut actions = Actions::new(self.agents.iter().map(|agent| &agent.actions.layout));
        let mut taken = vec![0; self.agents.len()];
        self.start(saved.seed)?;
        while self.tape.steps < saved.steps && !self.acting.is_empty() {
            for &agent in &self.acting {
                let action = saved.action(agent, taken[agent]).ok_or(CAME_OUT_DIFFERENTLY)?;
                actions.of_mut(agent)?.copy_from(action)?;
                taken[agent] += 1;
            }
            self.play(&actions, &mut Outcomes::new(taken.len()))?;
        }
        if self.tape.checksum == saved.checksum { Ok(()) } else { Err(CAME_OUT_DIFFERENTLY.into()) }
    }
}
