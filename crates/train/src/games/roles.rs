//! Which agents form groups, and who plays for each.

use std::collections::BTreeMap;

use tolman_env::AgentSpec;
use tolman_spaces::Layout;

use super::{Games, Player, Seat, SelfPlay};
use crate::remote::PlaceholderEnv;
use crate::{Error, Result};

/// Who is to learn what. By default, all agents whose spaces agree share one policy.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Casting {
    /// Groups of your own, by the names of their agents. Other agents stay in the environment's.
    pub groups: BTreeMap<String, Vec<String>>,
    /// Those who do not learn, by the name of the group or the agent that they play for.
    pub players: BTreeMap<String, Player>,
    /// Give each group a policy of its own.
    pub is_separate: bool,
    /// Add the [global state](super::GLOBAL_STATE) to the learners' observations, for their critics.
    pub global_state: bool,
    /// Let one policy play for one group in each game, against itself as it is or was.
    pub self_play: Option<SelfPlay>,
}

/// Agents that have one policy, and win or lose together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// Its name in logs and files.
    pub name: String,
    /// The indices of its agents.
    pub agents: Vec<usize>,
}

/// A policy that learns.
#[derive(Clone, Debug)]
pub(super) struct Team {
    /// The groups that it plays for. It has the name of the first.
    pub groups: Vec<usize>,
    /// Its rows for each game.
    pub width: usize,
    pub observations: Layout,
    pub actions: Layout,
}

/// A [`Casting`] that has been fitted to some games.
#[derive(Clone, Debug)]
pub struct Roles {
    pub(super) groups: Vec<Group>,
    pub(super) teams: Vec<Team>,
    /// Those who do not learn, each with its group.
    pub(super) fixed: Vec<(usize, Player)>,
    /// For each agent that a team can play for, that team and the agent's row among those of a game.
    pub(super) places: Vec<Option<(usize, usize)>>,
    pub(super) self_play: Option<SelfPlay>,
    pub(super) global_state: bool,
}

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Setting(reason.into()))
}

fn is_alike(a: &AgentSpec, b: &AgentSpec) -> bool {
    a.observation_space == b.observation_space && a.action_space == b.action_space
}

impl Casting {
    /// The groups of these agents, in the order of their first members.
    ///
    /// An agent is a group by itself if a player is named for it, or if the spaces in its group
    /// differ. If all are in one group, so is each of two, and each that must have its own policy or side.
    pub fn groups_of(&self, agents: &[AgentSpec]) -> Result<Vec<Group>> {
        let mut given = vec![None; agents.len()];
        for (group, members) in &self.groups {
            for member in members {
                let Some(index) = agents.iter().position(|agent| agent.name == *member) else {
                    let known = Vec::from_iter(agents.iter().map(|agent| &agent.name));
                    return refuse(format!(
                        "the group {group:?} names {member:?}, but the agents are {known:?}"
                    ));
                };
                if given[index].replace(group).is_some() {
                    return refuse(format!("{member:?} is in the groups twice"));
                }
            }
        }
        let needs_several = agents.len() == 2 || self.is_separate || self.self_play.is_some();
        let is_one_group =
            self.groups.is_empty() && agents.iter().all(|own| own.group == agents[0].group);
        let is_alone = |agent: &AgentSpec| {
            (needs_several && is_one_group)
                || agents.iter().any(|other| other.group == agent.group && !is_alike(agent, other))
        };
        let mut groups: Vec<Group> = Vec::new();
        for (index, agent) in agents.iter().enumerate() {
            let name = match given[index] {
                _ if self.players.contains_key(&agent.name) => &agent.name,
                Some(name) => name,
                None if is_alone(agent) => &agent.name,
                None => &agent.group,
            };
            match groups.iter_mut().find(|group| group.name == *name) {
                Some(group) if is_alike(agent, &agents[group.agents[0]]) => {
                    group.agents.push(index)
                }
                Some(_) => {
                    return refuse(format!(
                        "the agents of the group {name:?} differ in their spaces"
                    ));
                }
                None => groups.push(Group { name: name.clone(), agents: vec![index] }),
            }
        }
        Ok(groups)
    }
}

impl Roles {
    /// Checks a casting against the games.
    pub fn new(games: &Games, casting: &Casting) -> Result<Self> {
        let agents = games.agents();
        let groups = casting.groups_of(agents)?;
        let mut fixed = Vec::new();
        for (name, player) in &casting.players {
            // The name of a group that was split stands for each of its parts.
            let is_meant = |group: &Group| {
                let is_part = |&agent: &usize| {
                    agents[agent].group == *name && agents[agent].name == group.name
                };
                group.name == *name
                    || (group.agents.iter().all(is_part)
                        && !casting.players.contains_key(&group.name))
            };
            let before = fixed.len();
            for (index, group) in groups.iter().enumerate().filter(|(_, group)| is_meant(group)) {
                let checked = games.check_player(player, group.agents[0]);
                checked.or_else(|error| refuse(format!("the player for {name:?}: {error}")))?;
                fixed.push((index, player.clone()));
            }
            if fixed.len() == before {
                let known = Vec::from_iter(groups.iter().map(|group| &group.name));
                return refuse(format!(
                    "a player is given for {name:?}, which is no agent, and none of the groups {known:?}"
                ));
            }
        }
        let mut roles = Self {
            groups,
            teams: Vec::new(),
            fixed,
            places: vec![None; agents.len()],
            self_play: casting.self_play,
            global_state: casting.global_state,
        };
        roles.form_teams(games, casting.is_separate)?;
        roles.check().map(|()| roles)
    }

    fn form_teams(&mut self, games: &Games, is_separate: bool) -> Result<()> {
        for (index, group) in self.groups.iter().enumerate() {
            if self.fixed.iter().any(|(own, _)| *own == index) {
                continue;
            }
            let observations = games.observation_layout(group.agents[0], self.global_state)?;
            let actions = games.action_layout(group.agents[0]).clone();
            let fits = |team: &Team| {
                !is_separate && team.observations == observations && team.actions == actions
            };
            let number = self.teams.iter().position(fits).unwrap_or(self.teams.len());
            if number == self.teams.len() {
                self.teams.push(Team { groups: Vec::new(), width: 0, observations, actions });
            }
            let team = &mut self.teams[number];
            // In self-play its groups take turns with the same rows.
            let first = if self.self_play.is_some() { 0 } else { team.width };
            for (row, &agent) in (first..).zip(&group.agents) {
                self.places[agent] = Some((number, row));
            }
            team.width = team.width.max(first + group.agents.len());
            team.groups.push(index);
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        match (&self.teams[..], self.self_play) {
            ([], _) => refuse("every agent has a player, so nobody is left to learn"),
            (_, None) => Ok(()),
            ([team], Some(self_play)) if team.groups.len() > 1 => self_play.check(),
            ([_], Some(_)) => refuse(
                "self-play needs at least two groups that learn; turn it off with self_play = false",
            ),
            (_, Some(_)) => refuse(format!(
                "self-play needs one policy for all sides, but {:?} would each have their own; turn it off with self_play = false",
                Vec::from_iter(self.learners())
            )),
        }
    }

    /// The groups.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// Whether the one learner plays against itself.
    pub fn is_self_play(&self) -> bool {
        self.self_play.is_some()
    }

    /// The name of each policy that learns, which is that of its first group.
    pub fn learners(&self) -> impl Iterator<Item = &str> {
        self.teams.iter().map(|team| &*self.groups[team.groups[0]].name)
    }

    /// The index of the learner that plays for a group, if one does.
    pub fn learner_of(&self, group: usize) -> Option<usize> {
        self.teams.iter().position(|team| team.groups.contains(&group))
    }

    /// What stands for the games in a [`Trainer`](crate::Trainer): it has the first learner's
    /// spaces, and a row for each of its agents in each game.
    pub fn placeholder(&self, games: &Games) -> PlaceholderEnv {
        let Team { observations, actions, width, .. } = &self.teams[0];
        let error = "this run needs its games of several agents";
        PlaceholderEnv::new([observations, actions], width * games.count(), None, error)
    }

    /// A seat for each agent. For the index of each group that learns, `choose` picks one of the
    /// `others` of [`players`](Self::players), or leaves the group to the caller.
    pub fn seats(&self, choose: impl Fn(usize) -> Option<usize>) -> Vec<Seat> {
        let mut seats = vec![Seat::Caller; self.places.len()];
        for (index, group) in self.groups.iter().enumerate() {
            let fixed = self.fixed.iter().position(|(own, _)| *own == index);
            let player = fixed.or_else(|| Some(self.fixed.len() + choose(index)?));
            group
                .agents
                .iter()
                .for_each(|&agent| seats[agent] = player.map_or(Seat::Caller, Seat::Player));
        }
        seats
    }

    /// The players that such seats refer to.
    pub fn players(&self, others: impl IntoIterator<Item = Player>) -> Vec<Player> {
        self.fixed.iter().map(|(_, player)| player.clone()).chain(others).collect()
    }
}
