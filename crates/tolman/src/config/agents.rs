//! A run file's `[agents]` and `[self_play]`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize};
use tolman_policy::Policy;
use tolman_train::games::{Casting, GLOBAL_STATE, Games, Player, Roles, policy_beside};
use tolman_train::{DeviceKind, Trainer};
use toml::{Table, Value};

use super::data::absolute;
use super::tidy::tidy_key;
use super::{EvalConfig, RunConfig, RunFile};
use crate::{Error, Result, policy_path};

pub(super) const AGENTS: &str = "agents";
pub(super) const SELF_PLAY: &str = "self_play";
/// The tables of `[agents]` whose keys are the environment's own names.
pub(super) const BY_NAME: [&str; 2] = [PLAYERS, "groups"];
const PLAYERS: &str = "players";
const RANDOM: &str = "random";

/// A run file's `[agents]`: who learns what in a game of several agents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentsConfig {
    /// Whether all groups whose spaces agree share a policy, or each has its own. If neither this nor
    /// any player is given, they share one, and two agents that are alike learn by self-play.
    #[serde(deserialize_with = "given")]
    pub shared: Option<bool>,
    /// Let the critics read the environment's global state.
    pub global_state: bool,
    /// Groups of your own, by the names of their agents.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub groups: BTreeMap<String, Vec<String>>,
    /// For a group or an agent that does not learn, what [`player_named`] takes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub players: BTreeMap<String, String>,
}

/// Other optional settings take `false` to mean that they are left out.
fn given<'de, D: Deserializer<'de>>(from: D) -> Result<Option<bool>, D::Error> {
    bool::deserialize(from).map(Some)
}

fn script_named(name: &str, games: &Games) -> Option<Player> {
    let name = name.to_lowercase();
    games.env(0).script(&name).map(Player::script).or((name == RANDOM).then(Player::random))
}

/// `random`, a script of the environment's, or else the policy in a file or a run folder.
pub fn player_named(name: &str, games: &Games, deterministic: bool) -> Result<Player> {
    match script_named(name, games) {
        Some(script) => Ok(script),
        None if Path::new(name).exists() => {
            Ok(Player::policy(Policy::load(policy_path(name))?, deterministic))
        }
        None => Err(Error::Setting(format!(
            "the player {name:?} is not `{RANDOM}`, a script of this game, or a file that exists"
        ))),
    }
}

impl AgentsConfig {
    /// Who plays in these games. A player that is a file is looked for first among the copies
    /// [beside](policy_beside) a run's `policy`, if that is given.
    pub fn casting(&self, games: &Games, policy: Option<&Path>) -> Result<Casting> {
        let mut casting = Casting::default();
        casting.groups = self.groups.clone();
        (casting.is_separate, casting.global_state) =
            (self.shared == Some(false), self.global_state);
        for (group, name) in &self.players {
            // A run folder has a file for each group that its first learner did not play for.
            let in_folder = Some(policy_path(name)).filter(|_| Path::new(name).is_dir());
            let firsts = policy.into_iter().chain(in_folder.as_deref());
            let own = firsts.map(|first| policy_beside(first, group)).find(|path| path.exists());
            let player = match own.filter(|_| script_named(name, games).is_none()) {
                Some(path) => Player::policy(Policy::load(path)?, false),
                None => player_named(name, games, false)?,
            };
            casting.players.insert(group.clone(), player);
        }
        Ok(casting)
    }

    /// Policies and checkpoints are handed on, so they keep only the last part of a player's path.
    pub(super) fn drop_folders(&mut self) {
        for name in self.players.values_mut().filter(|name| Path::new(name).is_absolute()) {
            *name = Path::new(name).file_name().unwrap_or_default().to_string_lossy().into();
        }
    }
}

impl RunFile {
    /// Turns `self_play = true` into a table, and `false` into a choice of shared policies.
    pub(super) fn read_self_play_switch(table: &mut Table) {
        match table.get(SELF_PLAY) {
            Some(Value::Boolean(true)) => table[SELF_PLAY] = Table::new().into(),
            Some(Value::Boolean(false)) => {
                table.remove(SELF_PLAY);
                if let Value::Table(agents) = table.entry(AGENTS).or_insert(Table::new().into()) {
                    agents.entry("shared").or_insert(true.into());
                }
            }
            _ => {}
        }
    }

    /// Drops a preset's `[self_play]` if the `keys` that are about to be set say who learns, and do
    /// not ask for self-play themselves.
    pub fn yield_self_play_to<'a>(&mut self, keys: impl Iterator<Item = &'a str> + Clone) {
        let sets = |start: &str| keys.clone().any(|key| tidy_key(key).starts_with(start));
        if (sets("agents.shared") || sets("agents.players")) && !sets(SELF_PLAY) {
            self.0.remove(SELF_PLAY);
        }
    }

    /// Makes the relative paths of its players start beside the file that it was read from.
    pub(super) fn find_players_beside(&mut self, file: &Path) -> Result<()> {
        let players =
            self.0.get_mut(AGENTS).and_then(|agents| agents.get_mut(PLAYERS)?.as_table_mut());
        for (_, player) in players.into_iter().flatten() {
            let path = player.as_str().map(|name| file.with_file_name(name));
            if let Some(path) = path.filter(|path| policy_path(path).is_file()) {
                *player = absolute(&path)?;
            }
        }
        Ok(())
    }
}

impl RunConfig {
    /// Whether its environment has several agents.
    pub fn is_game(&self) -> bool {
        self.env.is_game() || self.agents.is_some() || self.self_play.is_some()
    }

    /// The same with all that follows from the games spelt out: whether it is self-play, how that
    /// is evaluated, and what only the critic reads.
    pub fn for_games(mut self, games: &Games) -> Result<Self> {
        if self.workers.is_some() {
            return Err(Error::Setting("games of several agents cannot run on workers".into()));
        }
        let agents = self.agents.get_or_insert_default();
        let is_duel = matches!(games.agents(), [a, b]
            if (&a.observation_space, &a.action_space) == (&b.observation_space, &b.action_space));
        if is_duel && agents.shared.is_none() && agents.players.is_empty() {
            self.self_play.get_or_insert_default();
        }
        agents.shared.get_or_insert(true);
        for name in agents.players.values_mut() {
            if script_named(name, games).is_none() && Path::new(name).exists() {
                *name = absolute(Path::new(name))?.as_str().unwrap_or_default().into();
            }
        }
        if agents.global_state {
            self.hide_global_state()?;
        }
        if self.self_play.is_some() && !self.never_evaluates {
            // Only play against the pool can say which policy is the best.
            let every = (self.steps / 20).max(EvalConfig::default().every);
            self.eval.get_or_insert(EvalConfig {
                every,
                episodes: 100,
                deterministic: false,
                max_steps: None,
            });
        }
        Ok(self)
    }

    fn hide_global_state(&mut self) -> Result<()> {
        let mut table = self.algo.settings().table()?;
        let keys =
            table.get_mut("policy").and_then(|own| own.get_mut("critic_only_keys")?.as_array_mut());
        let Some(keys) = keys else {
            let algo = self.algo.name();
            return Err(Error::Setting(format!(
                "{algo} has no critic apart from its policy, to read agents.global_state"
            )));
        };
        if !keys.contains(&GLOBAL_STATE.into()) {
            keys.push(GLOBAL_STATE.into());
            self.algo.settings_mut().read_table(table)?;
        }
        Ok(())
    }

    /// Who plays in these games, as in [`AgentsConfig::casting`].
    pub fn casting(&self, games: &Games, policy: Option<&Path>) -> Result<Casting> {
        let mut casting = self.agents.clone().unwrap_or_default().casting(games, policy)?;
        casting.self_play = self.self_play;
        Ok(casting)
    }

    /// A trainer in games of your own making, for which these settings have been
    /// [spelt out](Self::for_games).
    pub fn trainer_in_games(
        &self,
        games: Games,
        roles: Roles,
        device: DeviceKind,
    ) -> Result<Trainer> {
        let config = Self { n_envs: games.count(), ..self.clone() };
        let mut trainer = config.trainer_on(roles.placeholder(&games), device)?;
        self.seat(&mut trainer, games, roles).map(|()| trainer)
    }

    /// Lets a trainer of these settings [play in](Trainer::play_in) some games.
    pub fn seat(&self, trainer: &mut Trainer, games: Games, roles: Roles) -> Result<()> {
        self.algo.settings().play_in(trainer, games, roles)
    }
}
