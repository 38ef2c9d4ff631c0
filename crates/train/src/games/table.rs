//! Games in progress, and the moves of those who do not learn.

use serde::{Deserialize, Serialize};
use tolman_env::{Actions, AgentSpec, MAX_ENVS, MultiAgentEnv, Outcomes};
use tolman_spaces::{Batch, Ending, EnvResult, Layout, Rng, Stream, ValueMut};

use super::player::{Kind, Recall, act_at_random, predict};
use super::{Player, view};
use crate::{Error, Result, check};

/// Who chooses an agent's actions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seat {
    /// The caller, through [`Games::action_mut`].
    Caller,
    /// The player with this index among those that [`Games::step`] is given.
    Player(usize),
}

/// Several games of one kind, which each go at their own pace.
///
/// The methods panic if there is no such game or agent.
pub struct Games {
    agents: Vec<AgentSpec>,
    actions: Vec<Layout>,
    /// Room for each agent's own observation.
    observations: Vec<Batch>,
    games: Vec<Game>,
    /// For the draws of policies.
    rng: Rng,
}

struct Game {
    env: Box<dyn MultiAgentEnv>,
    progress: Progress,
    acting: Vec<bool>,
    actions: Actions,
    outcomes: Outcomes,
    /// Room for any global state, and whether that is the present one.
    global: Option<(Batch, bool)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Progress {
    rng: Rng,
    seats: Vec<Seat>,
    recalls: Vec<Recall>,
    /// The sum of each agent's rewards, once it has taken part.
    returns: Vec<Option<f64>>,
    steps: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    games: Vec<(Progress, serde_bytes::ByteBuf)>,
    rng: Rng,
}

impl std::fmt::Debug for Games {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Games").field("count", &self.count()).finish_non_exhaustive()
    }
}

fn blame<T>(game: usize, result: EnvResult<T>) -> Result<T> {
    result.map_err(|cause| tolman_env::Error::Failed { env: game, cause }.into())
}

impl Games {
    /// Calls `make` once for each index below `count`.
    pub fn new<E: MultiAgentEnv + 'static>(
        count: usize,
        mut make: impl FnMut(usize) -> E,
    ) -> Result<Self> {
        Self::try_new(count, |index| Ok::<_, Error>(Box::new(make(index))))
    }

    /// Like [`new`](Self::new), for environments whose making can fail.
    pub fn try_new<F: From<Error>>(
        count: usize,
        make: impl FnMut(usize) -> Result<Box<dyn MultiAgentEnv>, F>,
    ) -> Result<Self, F> {
        check::that(
            (1..=MAX_ENVS).contains(&count),
            "n_envs",
            count,
            &format!("from 1 to {MAX_ENVS}"),
        )?;
        Ok(Self::of_envs((0..count).map(make).collect::<Result<_, F>>()?)?)
    }

    fn of_envs(envs: Vec<Box<dyn MultiAgentEnv>>) -> Result<Self> {
        let agents = envs[0].agents();
        check::count("the number of agents", agents.len() as u64)?;
        for (index, agent) in agents.iter().enumerate() {
            let is_new = agents[..index].iter().all(|other| other.name != agent.name);
            check::that(is_new, "an agent's name", &agent.name, "that of no other")?;
        }
        if let Some(index) = envs.iter().position(|env| env.agents() != agents) {
            return Err(Error::Setting(format!(
                "environment {index} has other agents than environment 0"
            )));
        }
        let room = |space| Ok::<_, Error>(Batch::try_new(&Layout::new(space)?, 1)?);
        let observations = agents.iter().map(|agent| room(&agent.observation_space));
        let observations = observations.collect::<Result<_>>()?;
        let actions = agents.iter().map(|agent| Layout::new(&agent.action_space));
        let actions: Vec<_> = actions.collect::<Result<_, _>>()?;
        let global_space = envs[0].global_state_space();
        let global = global_space.as_ref().map(room).transpose()?;
        let count = agents.len();
        let game = |env| Game {
            env,
            progress: Progress {
                rng: Rng::new(0),
                seats: vec![Seat::Caller; count],
                recalls: vec![Recall::default(); count],
                returns: vec![None; count],
                steps: 0,
            },
            acting: vec![false; count],
            actions: Actions::new(&actions),
            outcomes: Outcomes::new(count),
            global: global.clone().map(|room| (room, false)),
        };
        let games = envs.into_iter().map(game).collect();
        Ok(Self { agents, actions, observations, games, rng: Rng::new(0) })
    }

    /// How many games there are.
    pub fn count(&self) -> usize {
        self.games.len()
    }

    /// The agents of each.
    pub fn agents(&self) -> &[AgentSpec] {
        &self.agents
    }

    /// One game's environment.
    pub fn env(&self, game: usize) -> &dyn MultiAgentEnv {
        &*self.games[game].env
    }

    /// The layout of an agent's observations, with or without the [global state](super::GLOBAL_STATE).
    pub fn observation_layout(&self, agent: usize, with_global_state: bool) -> Result<Layout> {
        let own = self.observations[agent].layout();
        match &self.games[0].global {
            _ if !with_global_state => Ok(own.clone()),
            Some((state, _)) => view::widened(own, state.layout()),
            None => Err(Error::Setting("this environment has no global state".into())),
        }
    }

    /// The layout of an agent's actions.
    pub fn action_layout(&self, agent: usize) -> &Layout {
        &self.actions[agent]
    }

    /// Refuses a player that cannot take an agent's place.
    pub fn check_player(&self, player: &Player, agent: usize) -> Result<()> {
        let Some(policy) = player.as_policy() else { return Ok(()) };
        let (observations, actions) = (policy.observation_layout(), policy.action_layout());
        let mut offered =
            [false, true].into_iter().flat_map(|wide| self.observation_layout(agent, wide));
        if *actions == self.actions[agent] && offered.any(|own| own.has_arrays_of(observations)) {
            return Ok(());
        }
        let AgentSpec { name, observation_space, action_space, .. } = &self.agents[agent];
        Err(Error::Setting(format!(
            "the policy sees {} and acts in {}, but {name:?} sees {observation_space} and acts in {action_space}",
            observations.space(),
            actions.space(),
        )))
    }

    /// Gives each game its own random stream of `seed`.
    pub fn seed(&mut self, seed: u64) {
        self.rng = Rng::stream(seed, Stream::Opponents, 0);
        for (index, game) in (0..).zip(&mut self.games) {
            game.progress.rng = Rng::stream(seed, Stream::Dynamics, index);
        }
    }

    /// A game's random stream.
    pub(super) fn rng(&mut self, game: usize) -> &mut Rng {
        &mut self.games[game].progress.rng
    }

    /// Starts a game anew, with a seat for each agent. In its first `opening` steps everyone moves at
    /// random. Those count for nothing, and are played again if they end the game.
    pub fn begin(&mut self, game: usize, seats: &[Seat], opening: u64) -> Result<()> {
        self.begin_with(game, seats, |_| opening)
    }

    /// The same with an opening whose length depends on how many attempts have failed.
    pub(super) fn begin_with(
        &mut self,
        game: usize,
        seats: &[Seat],
        opening: impl Fn(usize) -> u64,
    ) -> Result<()> {
        const ATTEMPTS: usize = 1_000;
        let count = self.agents.len();
        check::that(seats.len() == count, "the number of seats", seats.len(), &count.to_string())?;
        for failed in 0..ATTEMPTS {
            let Game { env, progress, .. } = &mut self.games[game];
            blame(game, env.reset(&mut progress.rng))?;
            self.games[game].take_stock();
            if self.is_over(game) {
                return blame(game, Err("nobody acts after a reset".into()));
            }
            for _ in 0..opening(failed) {
                for agent in 0..count {
                    if self.games[game].acting[agent] {
                        self.follow(game, agent, &act_at_random)?;
                    }
                }
                self.advance(game)?;
                if self.is_over(game) {
                    break;
                }
            }
            if !self.is_over(game) {
                let progress = &mut self.games[game].progress;
                progress.seats.copy_from_slice(seats);
                progress.recalls.fill(Recall::default());
                progress.returns.fill(None);
                progress.steps = 0;
                return Ok(());
            }
        }
        Err(Error::Setting(format!("no game outlasts an opening of {} random steps", opening(0))))
    }

    /// Who chooses an agent's actions in a game.
    pub fn seat(&self, game: usize, agent: usize) -> Seat {
        self.games[game].progress.seats[agent]
    }

    /// Whether a game's next step needs the caller's action for this agent.
    pub fn awaits(&self, game: usize, agent: usize) -> bool {
        self.games[game].acting[agent] && self.seat(game, agent) == Seat::Caller
    }

    /// The place for that action.
    pub fn action_mut(&mut self, game: usize, agent: usize) -> ValueMut<'_> {
        self.games[game].actions.of_mut(agent).expect("there is such an agent")
    }

    /// Writes an agent's observation, in either of its [layouts](Self::observation_layout).
    pub fn observe(&mut self, game: usize, agent: usize, obs: ValueMut<'_>) -> Result<()> {
        let Game { env, global, .. } = &mut self.games[game];
        let own = &mut self.observations[agent];
        let is_wide = obs.layout().leaves().len() > own.layout().leaves().len();
        let Some((state, is_present)) = global.as_mut().filter(|_| is_wide) else {
            return blame(game, env.observe(agent, obs));
        };
        if !*is_present {
            blame(game, env.global_state(state.row_mut(0)))?;
            *is_present = true;
        }
        blame(game, env.observe(agent, own.row_mut(0)))?;
        view::widen(own.row(0), state.row(0), obs)
    }

    /// Takes one step in each of these games, for which the `players` choose their agents' actions.
    pub fn step(&mut self, games: &[usize], players: &[Player]) -> Result<()> {
        let mut due = vec![Vec::new(); players.len()];
        for &game in games {
            let Game { acting, progress, .. } = &self.games[game];
            for (agent, &seat) in progress.seats.iter().enumerate() {
                if let (true, Seat::Player(index)) = (acting[agent], seat) {
                    let missing = || Error::Setting(format!("there is no player {index}"));
                    due.get_mut(index).ok_or_else(missing)?.push((game, agent));
                }
            }
        }
        for (player, places) in players.iter().zip(due).filter(|(_, places)| !places.is_empty()) {
            self.choose(player, &places)?;
        }
        games.iter().try_for_each(|&game| self.advance(game))
    }

    /// Writes a player's action for each pair of a game and an agent.
    fn choose(&mut self, player: &Player, places: &[(usize, usize)]) -> Result<()> {
        match &player.kind {
            Kind::Script(script) => {
                places.iter().try_for_each(|&(game, agent)| self.follow(game, agent, &**script))?;
            }
            Kind::Policy { policy, deterministic } => {
                let mut obs = Batch::new(policy.observation_layout(), places.len());
                let mut recalls = Vec::with_capacity(places.len());
                for (row, &(game, agent)) in places.iter().enumerate() {
                    self.observe(game, agent, obs.row_mut(row))?;
                    recalls.push(std::mem::take(&mut self.games[game].progress.recalls[agent]));
                }
                let actions =
                    predict(policy, *deterministic, &obs, &mut recalls, self.rng.next_u64())?;
                for (row, (&(game, agent), recall)) in places.iter().zip(recalls).enumerate() {
                    self.games[game].progress.recalls[agent] = recall;
                    self.action_mut(game, agent).copy_from(actions.row(row))?;
                }
            }
        }
        for &(game, agent) in places.iter().filter(|_| player.random_moves > 0.0) {
            if self.rng(game).unit() < player.random_moves {
                self.follow(game, agent, &act_at_random)?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, game: usize, agent: usize, script: &dyn tolman_env::Script) -> Result<()> {
        let Game { env, progress, actions, .. } = &mut self.games[game];
        let own = &mut self.observations[agent];
        let acted = env
            .observe(agent, own.row_mut(0))
            .and_then(|()| script.act(own.row(0), &mut progress.rng, actions.of_mut(agent)?));
        blame(game, acted)
    }

    fn advance(&mut self, game: usize) -> Result<()> {
        let own = &mut self.games[game];
        let Game { env, progress, acting, actions, outcomes, .. } = own;
        outcomes.clear();
        blame(game, env.step(actions, &mut progress.rng, outcomes))?;
        if let Some(&reward) = outcomes.rewards().iter().find(|&&own| !(own as f32).is_finite()) {
            return Err(tolman_env::Error::Reward { env: game, reward }.into());
        }
        progress.steps = progress.steps.saturating_add(1);
        for (agent, &reward) in outcomes.rewards().iter().enumerate() {
            if acting[agent] || reward != 0.0 {
                *progress.returns[agent].get_or_insert(0.0) += reward;
            }
            if outcomes.endings()[agent].is_some() {
                progress.recalls[agent] = Recall::default();
            }
        }
        own.take_stock();
        if !own.acting.contains(&true) {
            own.outcomes.end_all(Ending::Terminated);
        }
        Ok(())
    }

    /// What came of a game's latest step.
    pub fn outcomes(&self, game: usize) -> &Outcomes {
        &self.games[game].outcomes
    }

    /// Whether nobody acts in a game any more.
    pub fn is_over(&self, game: usize) -> bool {
        !self.games[game].acting.contains(&true)
    }

    /// The sum of each agent's rewards in a game, if it has taken part.
    pub fn returns(&self, game: usize) -> &[Option<f64>] {
        &self.games[game].progress.returns
    }

    /// The steps of a game since its opening.
    pub fn steps(&self, game: usize) -> u64 {
        self.games[game].progress.steps
    }

    /// `None` if an environment cannot save its state.
    pub(super) fn save_state(&self) -> Result<Option<Saved>> {
        let mut games = Vec::new();
        for (index, Game { env, progress, .. }) in self.games.iter().enumerate() {
            let Some(state) = blame(index, env.save_state())? else { return Ok(None) };
            games.push((progress.clone(), state.into()));
        }
        Ok(Some(Saved { games, rng: self.rng.clone() }))
    }

    /// Returns the reason if the games cannot go on where they were.
    pub(super) fn load_state(&mut self, saved: Saved) -> Result<(), String> {
        for (game, (progress, state)) in self.games.iter_mut().zip(saved.games) {
            let lengths = [progress.seats.len(), progress.recalls.len(), progress.returns.len()];
            if lengths != [self.agents.len(); 3] {
                return Err("They were saved with other agents.".into());
            }
            let loaded = game.env.load_state(&state);
            loaded
                .map_err(|cause| format!("A game did not return to its saved state: {cause}."))?;
            game.progress = progress;
            game.take_stock();
        }
        self.rng = saved.rng;
        Ok(())
    }
}

impl Game {
    /// Notes where the environment stands, after anything that has moved it.
    fn take_stock(&mut self) {
        self.acting.iter_mut().enumerate().for_each(|(agent, acts)| *acts = self.env.acts(agent));
        self.global.iter_mut().for_each(|(_, is_present)| *is_present = false);
    }
}
