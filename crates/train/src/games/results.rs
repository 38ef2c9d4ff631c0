//! Returns and wins, by group.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use tolman_log::Metrics;

use super::Group;
use crate::Scores;
use crate::agent::Window;

/// The mean return of those of some agents that took part.
pub(super) fn mean_return<'a>(
    agents: impl IntoIterator<Item = &'a usize>,
    returns: &[Option<f64>],
) -> Option<f64> {
    let own = agents.into_iter().filter_map(|&agent| returns[agent]);
    let (count, sum) = own.fold((0.0, 0.0), |(count, sum), one| (count + 1.0, sum + one));
    (count > 0.0).then_some(sum / count)
}

/// How a group's return compares with the best of the others', if there are any. One that never got
/// to move has 0.
pub(super) fn verdict(groups: &[Group], group: usize, returns: &[Option<f64>]) -> Option<Ordering> {
    let of = |index: usize| mean_return(&groups[index].agents, returns).unwrap_or(0.0);
    let best = (0..groups.len()).filter(|&other| other != group).map(of).reduce(f64::max)?;
    of(group).partial_cmp(&best)
}

/// How a group did in some games.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GroupScore {
    /// The group's name.
    pub name: String,
    /// The mean return of one of its agents in a game.
    pub mean_return: f64,
    /// The share of games in which that was higher than any other group's, if there is another.
    pub win_rate: Option<f64>,
    /// The share in which it equalled the highest of theirs.
    pub draw_rate: Option<f64>,
}

impl GroupScore {
    pub(super) fn record(&self, return_key: &str, row: &mut Metrics) {
        let all = [
            (return_key, Some(self.mean_return)),
            ("win_rate", self.win_rate),
            ("draw_rate", self.draw_rate),
        ];
        for (key, value) in all {
            value
                .into_iter()
                .for_each(|value| row.record(format!("groups/{}/{key}", self.name), value));
        }
    }
}

/// An evaluation in games of several agents.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GameScores {
    /// For each game, the mean return of the agents of the policy that was judged. Where it had
    /// one side, a win is a success.
    pub scores: Scores,
    /// Each group's results. In self-play, they cover the games in which that policy played for it.
    pub groups: Vec<GroupScore>,
}

/// The latest results of each group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Scoreboard(Vec<[Window; 3]>);

impl Scoreboard {
    pub fn new(groups: usize, games: usize) -> Self {
        Self(vec![[(); 3].map(|()| Window::new(games)); groups])
    }

    pub fn groups(&self) -> usize {
        self.0.len()
    }

    /// Adds a game, for `only` one group or for all.
    pub fn add(&mut self, groups: &[Group], only: Option<usize>, returns: &[Option<f64>]) {
        for group in only.map_or(0..groups.len(), |group| group..group + 1) {
            let [totals, wins, draws] = &mut self.0[group];
            mean_return(&groups[group].agents, returns)
                .into_iter()
                .for_each(|own| totals.push(own));
            if let Some(verdict) = verdict(groups, group, returns) {
                wins.push(verdict.is_gt().into());
                draws.push(verdict.is_eq().into());
            }
        }
    }

    pub fn scores(&self, groups: &[Group]) -> Vec<GroupScore> {
        let score = |(group, [totals, wins, draws]): (&Group, &[Window; 3])| {
            let (name, mean_return) = (group.name.clone(), totals.mean()?);
            Some(GroupScore { name, mean_return, win_rate: wins.mean(), draw_rate: draws.mean() })
        };
        groups.iter().zip(&self.0).filter_map(score).collect()
    }
}
