//! Self-play: a pool of earlier policies, and their ratings.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use tolman_log::Metrics;
use tolman_policy::Policy;
use tolman_spaces::Rng;
use tolman_store::{Reader, Writer};

use super::Player;
use crate::agent::Window;
use crate::{Agent, Result, check};

const FIRST_RATING: f64 = 1200.0;
/// Elo's K. Games are many and cheap, so each may move the rating little.
const RATING_STEP: f64 = 2.0;
/// How many games against the pool the logged rates cover.
const RECENT_GAMES: usize = 500;
const MAX_POOL: usize = 1_000;

/// The settings of self-play: a run file's `[self_play]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SelfPlay {
    /// The learner's steps between the copies of its policy that join the pool.
    pub every: u64,
    /// How many the pool holds. It keeps recent ones close together, and old ones far apart.
    pub pool: usize,
    /// The share of games against the policy as it is now. The others are against one from the pool.
    pub latest_share: f64,
    /// The share of the latest policy's moves as an opponent that are random, so that the learner
    /// also meets poor play. The pool makes none, which would inflate the ratings.
    pub random_moves: f64,
    /// Each game begins with up to this many random steps, from which nothing is learned.
    pub opening: u64,
}

impl Default for SelfPlay {
    fn default() -> Self {
        Self { every: 10_000, pool: 10, latest_share: 0.5, random_moves: 0.0, opening: 0 }
    }
}

impl SelfPlay {
    pub(super) fn check(&self) -> Result<()> {
        check::count("self_play.every", self.every)?;
        check::that(
            (1..=MAX_POOL).contains(&self.pool),
            "self_play.pool",
            self.pool,
            &format!("from 1 to {MAX_POOL}"),
        )?;
        check::fraction("self_play.latest_share", self.latest_share)?;
        check::fraction("self_play.random_moves", self.random_moves)
    }
}

/// Who meets whom in one game.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Fixture {
    /// The learner's side, as an index among the groups that it can play for.
    pub side: usize,
    /// The opponent's place in the pool, or `None` for the latest policy.
    pub opponent: Option<usize>,
}

pub(super) struct League {
    settings: SelfPlay,
    /// In no order: a new member takes the place of the one that it pushes out, in open games too.
    pub pool: Vec<Policy>,
    /// The policy that has done best against the pool.
    pub champion: Option<Policy>,
    standings: Standings,
}

#[derive(Serialize, Deserialize)]
struct Standings {
    rating: f64,
    /// The learner's rating when each member joined.
    ratings: Vec<f64>,
    /// When each did, by a count of the copies taken.
    joined: Vec<u64>,
    /// The learner's steps at the latest copy.
    latest_copy: Option<u64>,
    wins: Window,
    draws: Window,
    has_champion: bool,
}

impl League {
    pub fn new(settings: SelfPlay) -> Self {
        let standings = Standings {
            rating: FIRST_RATING,
            ratings: Vec::new(),
            joined: Vec::new(),
            latest_copy: None,
            wins: Window::new(RECENT_GAMES),
            draws: Window::new(RECENT_GAMES),
            has_champion: false,
        };
        Self { settings, pool: Vec::new(), champion: None, standings }
    }

    /// Adds the learner's policy to the pool, if it is time to.
    pub fn admit(&mut self, learner: &Agent) {
        let Standings { rating, ratings, joined, latest_copy, .. } = &mut self.standings;
        let is_due = learner.passed_multiple_of(self.settings.every)
            && *latest_copy != Some(learner.steps());
        if !(is_due || self.pool.is_empty()) {
            return;
        }
        *latest_copy = Some(learner.steps());
        let now = joined.iter().max().map_or(0, |latest| latest.saturating_add(1));
        if self.pool.len() < self.settings.pool {
            self.pool.push(learner.policy());
            ratings.push(*rating);
            joined.push(now);
        } else {
            let place = most_redundant(joined, now);
            (self.pool[place], ratings[place], joined[place]) = (learner.policy(), *rating, now);
        }
    }

    /// The latest policy, and then the pool's.
    pub fn opponents(&self, learner: &Agent) -> impl Iterator<Item = Player> {
        let random_moves = self.settings.random_moves;
        let latest = Player { random_moves, ..Player::policy(learner.bare_policy(), false) };
        [latest].into_iter().chain(self.members())
    }

    pub fn members(&self) -> impl Iterator<Item = Player> {
        self.pool.iter().map(|policy| Player::policy(policy.clone(), false))
    }

    /// The fixture that follows another at its table, and the length of its opening.
    pub fn draw(&self, previous: Fixture, sides: usize, rng: &mut Rng) -> (Fixture, u64) {
        let meets_pool = rng.unit() >= self.settings.latest_share;
        let opponent = meets_pool.then(|| rng.below(self.pool.len()));
        let opening = rng.below(self.settings.opening.saturating_add(1) as usize) as u64;
        (Fixture { side: previous.side.wrapping_add(1) % sides, opponent }, opening)
    }

    /// Rates the learner by a game against a member, whose own rating stays.
    pub fn record(&mut self, fixture: Fixture, verdict: Ordering) {
        let Standings { rating, ratings, wins, draws, .. } = &mut self.standings;
        let Some(theirs) = fixture.opponent.and_then(|place| ratings.get(place)) else { return };
        let expected = 1.0 / (1.0 + 10.0_f64.powf((theirs - *rating) / 400.0));
        *rating += RATING_STEP * (f64::from(verdict as i8 + 1) / 2.0 - expected);
        wins.push(verdict.is_gt().into());
        draws.push(verdict.is_eq().into());
    }

    pub fn report(&self, row: &mut Metrics) {
        let Standings { rating, wins, draws, .. } = &self.standings;
        row.record("self_play/elo", *rating);
        row.record("self_play/pool_size", self.pool.len() as u64);
        for (key, window) in [("self_play/win_rate", wins), ("self_play/draw_rate", draws)] {
            window.mean().into_iter().for_each(|rate| row.record(key, rate));
        }
    }

    pub fn write(&mut self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        self.standings.has_champion = self.champion.is_some();
        file.value("league", &self.standings)?;
        self.pool.iter().chain(&self.champion).try_for_each(|policy| policy.write(file))
    }

    pub fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        let standings: Standings = file.value("league")?;
        if standings.ratings.len() != standings.joined.len() || !standings.rating.is_finite() {
            return Err(file.damaged("its ratings make no sense").into());
        }
        self.pool =
            standings.joined.iter().map(|_| Policy::read(file)).collect::<Result<_, _>>()?;
        self.champion = standings.has_champion.then(|| Policy::read(file)).transpose()?;
        self.standings = standings;
        Ok(())
    }
}

/// The member whose leaving opens the smallest gap for its age. The untrained policy goes first.
fn most_redundant(joined: &[u64], now: u64) -> usize {
    let gap = |&own: &u64| {
        let before = joined.iter().filter(|&&other| other < own).max().unwrap_or(&0);
        let after = joined.iter().filter(|&&other| other > own).min().unwrap_or(&now);
        if own == 0 { 0.0 } else { (after - before) as f64 / (now - own) as f64 }
    };
    let gaps = joined.iter().map(gap).enumerate();
    gaps.min_by(|(_, a), (_, b)| a.total_cmp(b)).map_or(0, |(place, _)| place)
}
