//! The driver that stands between games and their learners.

use serde::{Deserialize, Serialize};
use tolman_env::VecStep;
use tolman_log::Metrics;
use tolman_policy::{CHECKPOINT_FORMAT, Policy};
use tolman_spaces::{Rng, Stream};
use tolman_store::Reader;

use super::league::{Fixture, League};
use super::results::{Scoreboard, verdict};
use super::{Games, LEARNER_LABEL, Player, Roles, Seat, Streams, table, view};
use crate::agent::Surroundings;
use crate::trainer::expect_spaces;
use crate::{Agent, Algorithm, Error, Evaluation, Result, Scores, check};

/// How many of the latest games the logged results cover.
const RECENT_GAMES: usize = 100;
/// The steps in a row after which it is taken that no learner will ever have a turn.
const PATIENCE: usize = 100_000;

/// The games of a [`Trainer`](crate::Trainer) with several agents, and all who play in them but
/// the trainer's own agent, which is the first learner.
///
/// A step gives the learners' actions to every game, and plays each on until a learner must act again.
pub struct Arena {
    games: Games,
    roles: Roles,
    /// The learners after the first, each with room for its steps.
    others: Vec<(Agent, VecStep)>,
    /// Those of each learner.
    streams: Vec<Streams>,
    league: Option<League>,
    /// In self-play, that of each game.
    fixtures: Vec<Fixture>,
    board: Scoreboard,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    learners: Vec<String>,
    has_league: bool,
    board: Scoreboard,
    /// What it takes to go on in mid-game.
    open: Option<(table::Saved, Vec<Streams>, Vec<Fixture>)>,
}

impl std::fmt::Debug for Arena {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Arena").field("roles", &self.roles).finish_non_exhaustive()
    }
}

impl Arena {
    pub(crate) fn new(
        first: &mut Agent,
        algorithm: &impl Algorithm,
        games: Games,
        roles: Roles,
    ) -> Result<Self> {
        first.expect_to_play_games()?;
        let count = games.count();
        expect_spaces(
            first.observation_layout(),
            first.action_layout(),
            &roles.placeholder(&games),
        )?;
        let rows = roles.teams[0].width * count;
        check::that(
            first.n_envs() == rows,
            "the learner's number of rows",
            first.n_envs(),
            &rows.to_string(),
        )?;
        if roles.global_state {
            view::expect_unread(&first.policy())?;
        }
        let mut others = Vec::new();
        for (index, (team, name)) in (0..).zip(roles.teams.iter().zip(roles.learners())).skip(1) {
            let mut settings = first.settings().clone();
            settings.seed = Some(Rng::stream(first.seed(), Stream::Learners, index).next_u64());
            settings.labels.insert(LEARNER_LABEL.into(), name.into());
            let agent = Agent::new(
                algorithm,
                &team.observations,
                &team.actions,
                team.width * count,
                &settings,
            );
            let agent = agent.map_err(|error| Error::Setting(format!("for {name:?}: {error}")))?;
            let step = agent.new_step();
            others.push((agent, step));
        }
        Ok(Self {
            others,
            streams: empty_streams(&roles, count),
            league: roles.self_play.map(League::new),
            fixtures: vec![Fixture::default(); count],
            board: Scoreboard::new(roles.groups.len(), RECENT_GAMES),
            games,
            roles,
        })
    }

    /// Starts every game anew, and writes the first learner's observations.
    pub(crate) fn start(&mut self, first: &Agent, step: &mut VecStep) -> Result<()> {
        self.streams = empty_streams(&self.roles, self.games.count());
        self.games.seed(first.restart_seed());
        let players = self.players(first);
        let all = Vec::from_iter(0..self.games.count());
        for &game in &all {
            self.fixtures[game].side = game;
            self.begin(game)?;
        }
        self.play_on(all, &players, step)?;
        self.others.iter_mut().try_for_each(|(agent, step)| agent.start(&step.obs))
    }

    /// Takes the first learner's latest actions, and writes what came of them.
    pub(crate) fn step(&mut self, first: &mut Agent, step: &mut VecStep) -> Result<()> {
        for (agent, _) in &mut self.others {
            agent.keep_pace_with(first.clock());
            agent.act()?;
        }
        let all = Vec::from_iter(0..self.games.count());
        for &game in &all {
            for agent in 0..self.roles.places.len() {
                if let Some((team, row)) =
                    self.row(game, agent).filter(|_| self.games.awaits(game, agent))
                {
                    let learner =
                        team.checked_sub(1).map_or(&*first, |other| &self.others[other].0);
                    self.games
                        .action_mut(game, agent)
                        .copy_from(learner.latest_actions().row(row))?;
                }
            }
        }
        let players = self.players(first);
        self.advance(&all, &players)?;
        self.play_on(all, &players, step)?;
        for ((agent, step), name) in self.others.iter_mut().zip(self.roles.learners().skip(1)) {
            agent.observe_unlogged(step)?;
            if let Some(row) = agent.take_due_row() {
                first.record_under(&format!("learners/{name}"), &row);
            }
        }
        Ok(())
    }

    /// Those who do not learn, as the games' seats number them.
    fn players(&mut self, first: &Agent) -> Vec<Player> {
        self.league.iter_mut().for_each(|league| league.admit(first));
        self.roles.players(self.league.iter().flat_map(|league| league.opponents(first)))
    }

    /// The learner that plays for an agent in a game, if one does, and its row for that.
    fn row(&self, game: usize, agent: usize) -> Option<(usize, usize)> {
        let (team, row) = self.roles.places[agent]?;
        let is_learners = self.games.seat(game, agent) == Seat::Caller;
        is_learners.then_some((team, game * self.roles.teams[team].width + row))
    }

    fn begin(&mut self, game: usize) -> Result<()> {
        let Some(league) = &self.league else {
            return self.games.begin(game, &self.roles.seats(|_| None), 0);
        };
        let sides = &self.roles.teams[0].groups;
        let (fixture, opening) =
            league.draw(self.fixtures[game], sides.len(), self.games.rng(game));
        self.fixtures[game] = fixture;
        let opponent = fixture.opponent.map_or(0, |place| place + 1);
        let seats = self.roles.seats(|group| (group != sides[fixture.side]).then_some(opponent));
        // An opening may be longer than the game.
        self.games.begin_with(game, &seats, |failed| opening >> (failed / 20))
    }

    /// Takes one step in these games, and starts anew those that it ends.
    fn advance(&mut self, games: &[usize], players: &[Player]) -> Result<()> {
        self.games.step(games, players)?;
        for &game in games {
            for agent in 0..self.roles.places.len() {
                let Some((team, row)) = self.row(game, agent) else { continue };
                let outcomes = self.games.outcomes(game);
                self.streams[team].reward(row, outcomes.rewards()[agent]);
                let ending = outcomes.endings()[agent];
                if let Some(last) = ending.and_then(|ending| self.streams[team].end(row, ending)) {
                    self.games.observe(game, agent, last)?;
                }
            }
            if self.games.is_over(game) {
                self.score(game);
                self.begin(game)?;
            }
        }
        Ok(())
    }

    fn score(&mut self, game: usize) {
        let (groups, returns, fixture) =
            (&self.roles.groups, self.games.returns(game), self.fixtures[game]);
        let side = self.league.is_some().then(|| self.roles.teams[0].groups[fixture.side]);
        self.board.add(groups, side, returns);
        if let Some((league, verdict)) =
            self.league.as_mut().zip(side.and_then(|side| verdict(groups, side, returns)))
        {
            league.record(fixture, verdict);
        }
    }

    /// Plays each game until it awaits a learner, and closes the learners' steps.
    fn play_on(
        &mut self,
        mut games: Vec<usize>,
        players: &[Player],
        first: &mut VecStep,
    ) -> Result<()> {
        let agents = 0..self.roles.places.len();
        for steps in 0.. {
            games.retain(|&game| !agents.clone().any(|agent| self.games.awaits(game, agent)));
            if games.is_empty() {
                break;
            }
            if steps == PATIENCE {
                return Err(Error::Setting(format!(
                    "no learner has had a turn in {PATIENCE} steps of a game"
                )));
            }
            self.advance(&games, players)?;
        }
        for game in 0..self.games.count() {
            for agent in agents.clone() {
                if let Some((team, row)) =
                    self.row(game, agent).filter(|_| self.games.awaits(game, agent))
                {
                    self.games.observe(game, agent, self.streams[team].observation(row))?;
                }
            }
        }
        let steps = [first].into_iter().chain(self.others.iter_mut().map(|(_, step)| step));
        self.streams.iter_mut().zip(steps).for_each(|(streams, step)| streams.close_step(step));
        Ok(())
    }

    pub(crate) fn report(&self, row: &mut Metrics) {
        self.board
            .scores(&self.roles.groups)
            .iter()
            .for_each(|group| group.record("ep_rew_mean", row));
        self.league.iter().for_each(|league| league.report(row));
    }

    /// Scores the first learner's policy in other games, and adds each group's results to `row`. In
    /// self-play it also says whether the policy did as well against the pool as the best so far.
    pub(crate) fn evaluate(
        &mut self,
        first: &Policy,
        games: &mut Games,
        evaluation: &Evaluation,
        row: &mut Metrics,
        gives_up: &dyn Fn() -> bool,
    ) -> Result<Option<(Scores, Option<bool>)>> {
        if games.agents() != self.games.agents() {
            return Err(Error::Setting("the games of the evaluation have other agents".into()));
        }
        let pool = Vec::from_iter(self.league.iter().flat_map(League::members));
        let mut policies = self.policies(first);
        let mut score = |policies: &[Policy]| {
            self.roles.evaluate_unless(games, (policies, 0), &pool, evaluation, gives_up)
        };
        let Some(own) = score(&policies)? else { return Ok(None) };
        own.groups.iter().for_each(|group| group.record("mean_reward", row));
        let Some(league) = &mut self.league else { return Ok(Some((own.scores, None))) };
        // The pool has changed since the best policy met it, so its old score says nothing.
        let mut is_best = true;
        if let Some(champion) = &league.champion {
            policies[0] = champion.clone();
            let Some(theirs) = score(&policies)? else { return Ok(None) };
            is_best = own.scores.mean_return() >= theirs.scores.mean_return();
        }
        if is_best {
            league.champion = Some(first.clone());
        }
        Ok(Some((own.scores, Some(is_best))))
    }

    /// Who plays for whom.
    pub fn roles(&self) -> &Roles {
        &self.roles
    }

    /// The games.
    pub fn games(&self) -> &Games {
        &self.games
    }

    /// The learners after the first, by name.
    pub fn others(&self) -> impl Iterator<Item = (&str, &Agent)> {
        self.roles.learners().skip(1).zip(self.others.iter().map(|(agent, _)| agent))
    }

    pub(crate) fn others_mut(&mut self) -> impl Iterator<Item = &mut Agent> {
        self.others.iter_mut().map(|(agent, _)| agent)
    }

    /// The first learner's policy, and then those of the others as they are now.
    pub fn policies(&self, first: &Policy) -> Vec<Policy> {
        [first.clone()].into_iter().chain(self.others().map(|(_, agent)| agent.policy())).collect()
    }

    /// The earlier policies that self-play meets, in no order.
    pub fn pool(&self) -> &[Policy] {
        self.league.as_ref().map_or(&[], |league| &league.pool)
    }

    /// The games are saved only if they are `in_sync` with the first learner.
    pub(crate) fn save_state(
        &mut self,
        in_sync: bool,
        with_replay_buffers: bool,
    ) -> Result<Vec<u8>> {
        let games = if in_sync { self.games.save_state()? } else { None };
        let saved = Saved {
            learners: self.roles.learners().map(String::from).collect(),
            has_league: self.league.is_some(),
            board: self.board.clone(),
            open: games.map(|games| (games, self.streams.clone(), self.fixtures.clone())),
        };
        tolman_store::save_to_bytes(CHECKPOINT_FORMAT, |file| {
            file.value("arena", &saved)?;
            self.league.iter_mut().try_for_each(|league| league.write(file))?;
            let alone = || Surroundings { envs: None, arena: None };
            self.others_mut().try_for_each(|agent| agent.write(file, alone(), with_replay_buffers))
        })
    }

    /// The inner error says that the games must start anew, with the reason if they tried to go on.
    pub(crate) fn load_state(&mut self, bytes: &[u8]) -> Result<Result<(), Option<String>>> {
        let mut file = Reader::from_bytes(bytes)?;
        let Saved { learners, has_league, board, open } = file.value("arena")?;
        let own = Vec::from_iter(self.roles.learners());
        if learners != own
            || has_league != self.league.is_some()
            || board.groups() != self.board.groups()
        {
            let how = |has_league| if has_league { "with" } else { "without" };
            return Err(Error::Setting(format!(
                "the run was saved with the learners {learners:?} and {} self-play, and cannot go on \
                 with {own:?} and {} it, or with other groups",
                how(has_league),
                how(self.league.is_some()),
            )));
        }
        self.board = board;
        self.league.iter_mut().try_for_each(|league| league.read(&mut file))?;
        self.others_mut().try_for_each(|agent| agent.read(&mut file))?;

        let Some((games, streams, fixtures)) = open else { return Ok(Err(None)) };
        let sides = self.roles.teams[0].groups.len();
        let fits = fixtures.len() == self.games.count()
            && (!has_league || fixtures.iter().all(|fixture| fixture.side < sides))
            && streams.len() == self.streams.len()
            && streams.iter().zip(&self.streams).all(|(saved, own)| saved.is_like(own));
        if !fits {
            return Ok(Err(None));
        }
        (self.streams, self.fixtures) = (streams, fixtures);
        Ok(self.games.load_state(games).map_err(Some))
    }
}

fn empty_streams(roles: &Roles, games: usize) -> Vec<Streams> {
    roles.teams.iter().map(|team| Streams::new(&team.observations, team.width * games)).collect()
}
