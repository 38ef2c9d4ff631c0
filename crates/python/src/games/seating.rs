//! Some games, and who plays for whom in them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tolman::env::VecEnv;
use tolman::train::Evaluation;
use tolman::train::games::{Games, Player, Roles};
use tolman::train::remote::PlaceholderEnv;
use tolman::{EnvConfig, RunConfig};

use super::python_games;
use super::script::PythonScript;
use crate::codec::Codec;
use crate::error::{OrRaise, guarded};
use crate::policy::Policy;
use crate::settings::{resolve, to_dict};

/// Whether a name is that of a game of several agents.
#[pyfunction]
pub(crate) fn is_game(name: &str) -> bool {
    EnvConfig::new(name).is_game()
}

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Seating {
    /// With all that follows from the games spelt out.
    config: RunConfig,
    /// One for each game, or none if the games are built in.
    adaptors: Vec<Py<PyAny>>,
    pub roles: Roles,
    /// The first learner's, in the types that the environment names.
    #[pyo3(get)]
    spaces: (Py<PyAny>, Py<PyAny>),
    /// How many agents the first learner plays for, in all games together.
    #[pyo3(get)]
    rows: usize,
}

fn make(py: Python<'_>, config: &RunConfig, adaptors: &[Py<PyAny>]) -> PyResult<Games> {
    match adaptors {
        [] => config.env.games(config.n_envs, None).or_raise(),
        _ => python_games(&Vec::from_iter(adaptors.iter().map(|own| own.bind(py).clone())), false),
    }
}

/// Those of each agent.
fn codecs(py: Python<'_>, games: &Games, adaptors: &[Py<PyAny>]) -> PyResult<Arc<[[Codec; 2]]>> {
    let of_agent = |agent| match adaptors.first() {
        Some(adaptor) => Codec::of_env(&adaptor.bind(py).getattr("seats")?.get_item(agent)?),
        None => Ok([
            Codec::of_layout(py, &games.observation_layout(agent, false).or_raise()?)?,
            Codec::of_layout(py, games.action_layout(agent))?,
        ]),
    };
    (0..games.agents().len()).map(of_agent).collect()
}

impl Seating {
    pub fn games(&self, py: Python<'_>) -> PyResult<Games> {
        make(py, &self.config, &self.adaptors)
    }

    pub fn placeholder(&self, py: Python<'_>) -> PyResult<PlaceholderEnv> {
        Ok(self.roles.placeholder(&self.games(py)?))
    }
}

#[pymethods]
impl Seating {
    /// `players` are policies and functions, which take the place of those that `settings` name.
    /// A run's copies of its players lie `beside` its policy file.
    #[new]
    fn new(
        settings: &Bound<'_, PyAny>,
        adaptors: Vec<Py<PyAny>>,
        players: BTreeMap<String, Bound<'_, PyAny>>,
        beside: Option<PathBuf>,
    ) -> PyResult<Self> {
        let py = settings.py();
        let config = resolve(settings)?;
        let games = make(py, &config, &adaptors)?;
        let config = config.for_games(&games).or_raise()?;
        let codecs = codecs(py, &games, &adaptors)?;

        let mut named = config.clone();
        named.agents.get_or_insert_default().players.retain(|own, _| !players.contains_key(own));
        let mut casting = named.casting(&games, beside.as_deref()).or_raise()?;
        for (name, given) in players {
            let player = match given.cast::<Policy>() {
                Ok(policy) => Player::policy(policy.get().policy.clone(), false),
                Err(_) => Player::script(Arc::new(PythonScript::new(&given, codecs.clone())?)),
            };
            casting.players.insert(name, player);
        }
        let roles = Roles::new(&games, &casting).or_raise()?;

        let placeholder = roles.placeholder(&games);
        let first = (0..roles.groups().len()).find(|&group| roles.learner_of(group) == Some(0));
        let [observations, actions] = &codecs[roles.groups()[first.unwrap_or(0)].agents[0]];
        let observations = match casting.global_state {
            true => Codec::of_layout(py, placeholder.observation_layout())?.space,
            false => observations.space.clone_ref(py),
        };
        let spaces = (observations, actions.space.clone_ref(py));
        Ok(Self { config, adaptors, roles, spaces, rows: placeholder.n_envs() })
    }

    fn settings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_dict(py, &self.config)
    }

    fn learners(&self) -> Vec<&str> {
        self.roles.learners().collect()
    }

    /// The first policy's return and the length of each game, its share of wins if it had one side,
    /// and how many games were cut. In self-play it meets random play.
    #[expect(clippy::type_complexity)]
    fn evaluate(
        &self,
        py: Python<'_>,
        policies: Vec<PyRef<'_, Policy>>,
        episodes: usize,
        deterministic: bool,
        max_steps: Option<u64>,
        seed: u64,
    ) -> PyResult<(Vec<f64>, Vec<u64>, Option<f64>, usize)> {
        let policies = Vec::from_iter(policies.iter().map(|own| own.policy.clone()));
        let mut evaluation = Evaluation::new(episodes);
        (evaluation.deterministic, evaluation.max_steps, evaluation.seed) =
            (deterministic, max_steps, seed);
        let mut games = self.games(py)?;
        let play =
            || self.roles.evaluate(&mut games, (&policies, 0), &[Player::random()], &evaluation);
        let scores = guarded(|| py.detach(play).or_raise())?.scores;
        let (returns, lengths) =
            scores.episodes().iter().map(|own| (own.total_reward, own.length)).unzip();
        Ok((returns, lengths, scores.success_rate(), scores.cut_episodes()))
    }
}
