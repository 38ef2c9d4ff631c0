//! Whole games between players that do not learn: evaluations and matches.

use std::cmp::Ordering;

use tolman_env::Episode;
use tolman_policy::Policy;
use tolman_spaces::{Rng, Stream};

use super::results::{Scoreboard, mean_return, verdict};
use super::{GameScores, Games, Group, Player, Roles, Seat};
use crate::{Error, Evaluation, Result, Scores, check};

/// How to play some games.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contest {
    /// How many.
    pub games: usize,
    /// The source of their randomness. They never repeat those of training with the same seed.
    pub seed: u64,
    /// How many steps at the start of each are random, so that players who always answer alike do
    /// not repeat one game.
    pub opening: u64,
    /// The steps after which a game is cut, and judged as it stands.
    pub max_steps: u64,
}

impl Contest {
    /// This many games from seed 0, with no random steps, and cut after 10,000.
    pub fn new(games: usize) -> Self {
        Self::from(&Evaluation::new(games))
    }
}

impl From<&Evaluation> for Contest {
    fn from(evaluation: &Evaluation) -> Self {
        let max_steps = evaluation.step_limit(false);
        Self { games: evaluation.episodes, seed: evaluation.seed, opening: 0, max_steps }
    }
}

/// Plays the games of a contest, which take turns with the `lineups`, and shows `finish` the table
/// and the lineup of each as it ends. Returns false if `gives_up` held first.
fn play(
    games: &mut Games,
    (players, lineups): (&[Player], &[Vec<Seat>]),
    contest: &Contest,
    gives_up: &dyn Fn() -> bool,
    mut finish: impl FnMut(&Games, usize, usize),
) -> Result<bool> {
    check::count("the number of games", contest.games as u64)?;
    check::count("max_steps", contest.max_steps)?;
    games.seed(Rng::stream(contest.seed, Stream::Evaluation, 0).next_u64());
    // Every game that begins is played out, so short ones are not favoured.
    let mut to_play = (0..contest.games).map(|number| number % lineups.len());
    let mut playing = vec![None; games.count()];
    while !gives_up() {
        for (table, lineup) in playing.iter_mut().enumerate().filter(|(_, own)| own.is_none()) {
            *lineup = to_play.next();
            lineup
                .iter()
                .try_for_each(|&own| games.begin(table, &lineups[own], contest.opening))?;
        }
        let tables = Vec::from_iter((0..playing.len()).filter(|&table| playing[table].is_some()));
        if tables.is_empty() {
            return Ok(true);
        }
        games.step(&tables, players)?;
        for table in tables {
            let has_ended = games.is_over(table) || games.steps(table) >= contest.max_steps;
            if let Some(lineup) = playing[table].take_if(|_| has_ended) {
                finish(games, table, lineup);
            }
        }
    }
    Ok(false)
}

/// The games of a match, as its first player fared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MatchResult {
    /// Those in which its side's return was the highest.
    pub wins: usize,
    /// Those in which it equalled the best other side's.
    pub draws: usize,
    /// The rest.
    pub losses: usize,
    /// Those among them all that were [cut](Contest::max_steps).
    pub cut: usize,
    /// Its mean return.
    pub mean_return: f64,
    /// How many sides it took turns with.
    pub sides: usize,
}

impl MatchResult {
    /// How many games there were.
    pub fn games(&self) -> usize {
        self.wins + self.draws + self.losses
    }

    /// The share of them that it won.
    pub fn win_rate(&self) -> f64 {
        self.wins as f64 / self.games() as f64
    }

    /// Wilson's 95% interval for that.
    pub fn interval(&self) -> [f64; 2] {
        const Z: f64 = 1.959_963_984_540_054;
        let (games, rate) = (self.games() as f64, self.win_rate());
        let centre = rate + Z * Z / (2.0 * games);
        let reach = Z * (rate * (1.0 - rate) / games + (Z / (2.0 * games)).powi(2)).sqrt();
        [-reach, reach].map(|side| ((centre + side) / (1.0 + Z * Z / games)).clamp(0.0, 1.0))
    }
}

/// Plays two players against each other. The first plays for one of the `groups` and the second for
/// the rest, and they change sides from game to game as far as their spaces allow.
pub fn play_match(
    games: &mut Games,
    players: &[Player; 2],
    groups: &[Group],
    contest: &Contest,
) -> Result<MatchResult> {
    if groups.len() < 2 {
        return Err(Error::Setting("a match needs a game with at least two sides".into()));
    }
    let lineup = |side: usize| {
        let mut seats = vec![Seat::Player(1); games.agents().len()];
        for (index, group) in groups.iter().enumerate() {
            let player = usize::from(index != side);
            games.check_player(&players[player], group.agents[0])?;
            group.agents.iter().for_each(|&agent| seats[agent] = Seat::Player(player));
        }
        Ok::<_, Error>((side, seats))
    };
    let (sides, lineups): (Vec<_>, Vec<_>) = (0..groups.len()).flat_map(lineup).unzip();
    if sides.is_empty() {
        lineup(0)?;
    }
    let mut result = MatchResult { sides: sides.len(), ..MatchResult::default() };
    let mut total = 0.0;
    play(games, (players, &lineups), contest, &|| false, |games, table, lineup| {
        let (side, returns) = (sides[lineup], games.returns(table));
        match verdict(groups, side, returns) {
            Some(Ordering::Greater) => result.wins += 1,
            Some(Ordering::Less) => result.losses += 1,
            _ => result.draws += 1,
        }
        result.cut += usize::from(!games.is_over(table));
        total += mean_return(&groups[side].agents, returns).unwrap_or(0.0);
    })?;
    Ok(MatchResult { mean_return: total / contest.games as f64, ..result })
}

impl Roles {
    /// Plays with one of the `policies` for each learner, and scores the one with the index `judged`.
    /// In self-play that takes each side in turn against each of the `opponents`.
    pub fn evaluate(
        &self,
        games: &mut Games,
        (policies, judged): (&[Policy], usize),
        opponents: &[Player],
        evaluation: &Evaluation,
    ) -> Result<GameScores> {
        let scores =
            self.evaluate_unless(games, (policies, judged), opponents, evaluation, &|| false)?;
        Ok(scores.expect("it never gives up"))
    }

    pub(super) fn evaluate_unless(
        &self,
        games: &mut Games,
        (policies, judged): (&[Policy], usize),
        opponents: &[Player],
        evaluation: &Evaluation,
        gives_up: &dyn Fn() -> bool,
    ) -> Result<Option<GameScores>> {
        let learners = self.as_players(games, policies, evaluation.deterministic)?;
        check::that(
            judged < learners.len(),
            "the learner to judge",
            judged,
            "one of the policies",
        )?;
        let own = &self.teams[judged].groups;
        let (sides, lineups): (Vec<_>, Vec<_>) = match self.self_play {
            None => (vec![None], vec![self.seats(|group| self.learner_of(group))]),
            Some(_) => {
                check::count("the number of opponents", opponents.len() as u64)?;
                let pairs = (1..=opponents.len())
                    .flat_map(|other| own.iter().map(move |&side| (other, side)));
                let seats =
                    |other, side| self.seats(|group| Some(if group == side { 0 } else { other }));
                pairs.map(|(other, side)| (Some(side), seats(other, side))).unzip()
            }
        };
        let players = self.players(learners.into_iter().chain(opponents.iter().cloned()));

        let mut scores = Scores::empty();
        let mut board = Scoreboard::new(self.groups.len(), evaluation.episodes);
        let finish = |games: &Games, table, lineup: usize| {
            let returns = games.returns(table);
            let own = sides[lineup].as_ref().map_or(&own[..], std::slice::from_ref);
            let agents = own.iter().flat_map(|&group| &self.groups[group].agents);
            let mut episode = Episode::default();
            (episode.env, episode.length) = (table, games.steps(table));
            episode.total_reward = mean_return(agents, returns).unwrap_or(0.0);
            scores.episodes.push(episode);
            if let &[side] = own {
                scores
                    .successes
                    .extend(verdict(&self.groups, side, returns).map(|own| f64::from(own.is_gt())));
            }
            scores.cut += usize::from(!games.is_over(table));
            board.add(&self.groups, sides[lineup], returns);
        };
        let is_whole = play(games, (&players, &lineups), &evaluation.into(), gives_up, finish)?;
        Ok(is_whole.then(|| GameScores { scores, groups: board.scores(&self.groups) }))
    }

    /// A policy for each learner as a player, if they fit.
    pub fn as_players(
        &self,
        games: &Games,
        policies: &[Policy],
        deterministic: bool,
    ) -> Result<Vec<Player>> {
        let needed = self.teams.len();
        check::that(
            policies.len() == needed,
            "the number of policies",
            policies.len(),
            &needed.to_string(),
        )?;
        let player = |(team, policy): (&super::roles::Team, &Policy)| {
            let player = Player::policy(policy.clone(), deterministic);
            games.check_player(&player, self.groups[team.groups[0]].agents[0]).map(|()| player)
        };
        self.teams.iter().zip(policies).map(player).collect()
    }
}
