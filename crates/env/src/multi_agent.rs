use std::sync::Arc;

use tolman_spaces::{Batch, Ending, EnvResult, Layout, Rng, Space, Value, ValueMut};

use crate::Picture;
use crate::env::DEFAULT_FRAMES_PER_SECOND;

/// A task for several agents, which act at once, in turns, or in any mixture of the two.
///
/// An agent is known by its index in [`agents`](Self::agents). It joins when it first
/// [acts](Self::acts), leaves when [`Outcomes::end`] says so, and may join again. The game is over
/// when nobody acts, which terminates the episodes that are still open.
///
/// As in an [`Env`](crate::Env), draw all randomness from the `rng` that is passed in.
pub trait MultiAgentEnv: Send {
    /// Every agent that can ever take part.
    fn agents(&self) -> Vec<AgentSpec>;

    /// Starts a game.
    fn reset(&mut self, rng: &mut Rng) -> EnvResult;

    /// Whether the next step needs an action from this agent.
    fn acts(&self, agent: usize) -> bool;

    /// Writes what an agent sees now. It is asked of those who act, and of those whose episodes
    /// the latest step ended.
    fn observe(&self, agent: usize, obs: ValueMut<'_>) -> EnvResult;

    /// Takes the actions of those who act, and reports what came of them for any agent.
    fn step(&mut self, actions: &Actions, rng: &mut Rng, outcomes: &mut Outcomes) -> EnvResult;

    /// The space of a state that no single agent sees, if there is one for critics to read.
    fn global_state_space(&self) -> Option<Space> {
        None
    }

    /// Writes that state.
    fn global_state(&self, _state: ValueMut<'_>) -> EnvResult {
        Err("this environment does not implement `global_state`".into())
    }

    /// A player of its own by name, such as a search, for run files and matches to ask for.
    fn script(&self, _name: &str) -> Option<Arc<dyn Script>> {
        None
    }

    /// A picture of the present state, of the same size each time. The default is `None`.
    fn render(&self) -> EnvResult<Option<Picture>> {
        Ok(None)
    }

    /// What a person in an agent's place may see, as lines of text. The default is `None`.
    fn text(&self, _agent: usize) -> EnvResult<Option<String>> {
        Ok(None)
    }

    /// What such a person types for one of a Discrete's choices. The default is its number.
    fn action_name(&self, choice: i64) -> String {
        choice.to_string()
    }

    /// How many steps a recording shows each second. The default is 30.
    fn frames_per_second(&self) -> f64 {
        DEFAULT_FRAMES_PER_SECOND
    }

    /// The state for a checkpoint, as from [`encode_state`](crate::encode_state). With `None`, the
    /// default, a resumed run starts new games.
    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Returns to a state from [`save_state`](Self::save_state).
    fn load_state(&mut self, _state: &[u8]) -> EnvResult {
        Err("this environment does not implement `load_state`".into())
    }
}

/// One of the agents of a [`MultiAgentEnv`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AgentSpec {
    /// A name that no other agent has.
    pub name: String,
    /// The name of those who are alike: they have one policy, and win or lose together.
    pub group: String,
    /// What it sees.
    pub observation_space: Space,
    /// What it can do.
    pub action_space: Space,
}

impl AgentSpec {
    /// An agent whose group is its name without any last `_N`: `archer_1` is an `archer`.
    pub fn new(name: impl Into<String>, observation_space: Space, action_space: Space) -> Self {
        let name = name.into();
        let is_numbered =
            |(stem, end): &(&str, &str)| !stem.is_empty() && end.parse::<u64>().is_ok();
        let group =
            name.rsplit_once('_').filter(is_numbered).map_or(&*name, |(stem, _)| stem).into();
        Self { name, group, observation_space, action_space }
    }
}

/// A player that follows rules, and remembers nothing. A closure like [`act`](Self::act) is one.
pub trait Script: Send + Sync {
    /// Writes the action for an observation, with any randomness from `rng`.
    fn act(&self, obs: Value<'_>, rng: &mut Rng, action: ValueMut<'_>) -> EnvResult;
}

impl<F: Fn(Value<'_>, &mut Rng, ValueMut<'_>) -> EnvResult + Send + Sync> Script for F {
    fn act(&self, obs: Value<'_>, rng: &mut Rng, action: ValueMut<'_>) -> EnvResult {
        self(obs, rng, action)
    }
}

/// An action for each agent. Only those of the agents that [act](MultiAgentEnv::acts) mean anything.
#[derive(Clone, Debug)]
pub struct Actions(Vec<Batch>);

impl Actions {
    /// Room for an action in each of these layouts.
    pub fn new<'a>(layouts: impl IntoIterator<Item = &'a Layout>) -> Self {
        Self(layouts.into_iter().map(|layout| Batch::new(layout, 1)).collect())
    }

    /// An agent's action.
    #[inline]
    pub fn of(&self, agent: usize) -> EnvResult<Value<'_>> {
        Ok(self.batch(agent)?.row(0))
    }

    /// The same as a batch of one row.
    #[inline]
    pub fn batch(&self, agent: usize) -> EnvResult<&Batch> {
        self.0.get(agent).ok_or_else(|| no_such(agent))
    }

    /// The place to write it.
    #[inline]
    pub fn of_mut(&mut self, agent: usize) -> EnvResult<ValueMut<'_>> {
        Ok(self.0.get_mut(agent).ok_or_else(|| no_such(agent))?.row_mut(0))
    }
}

/// What came of one step, for each agent. It starts with no rewards and no endings.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcomes {
    rewards: Vec<f64>,
    endings: Vec<Option<Ending>>,
}

impl Outcomes {
    /// Room for this many agents.
    pub fn new(agents: usize) -> Self {
        Self { rewards: vec![0.0; agents], endings: vec![None; agents] }
    }

    /// Adds to an agent's reward. It counts for that agent's latest action, whoever's turn it is.
    #[inline]
    pub fn reward(&mut self, agent: usize, reward: f64) -> EnvResult {
        *self.rewards.get_mut(agent).ok_or_else(|| no_such(agent))? += reward;
        Ok(())
    }

    /// Ends one agent's episode. The others go on.
    #[inline]
    pub fn end(&mut self, agent: usize, ending: Ending) -> EnvResult {
        *self.endings.get_mut(agent).ok_or_else(|| no_such(agent))? = Some(ending);
        Ok(())
    }

    /// Ends the episode of each agent for which this step has not already done so.
    pub fn end_all(&mut self, ending: Ending) {
        self.endings.iter_mut().for_each(|own| *own = own.or(Some(ending)));
    }

    /// Each agent's reward.
    pub fn rewards(&self) -> &[f64] {
        &self.rewards
    }

    /// How each agent's episode ended, if it did.
    pub fn endings(&self) -> &[Option<Ending>] {
        &self.endings
    }

    /// Makes it ready for another step.
    pub fn clear(&mut self) {
        self.rewards.fill(0.0);
        self.endings.fill(None);
    }
}

#[cold]
fn no_such(agent: usize) -> tolman_spaces::EnvError {
    format!("there is no agent {agent}").into()
}
