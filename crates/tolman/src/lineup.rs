use std::path::{Path, PathBuf};

use tolman_policy::Policy;
use tolman_train::Evaluation;
use tolman_train::games::{GameScores, Games, LEARNER_LABEL, Player, Roles, Seat, policy_beside};

use crate::config::RunFile;
use crate::run::{CHECKPOINT, POLICY};
use crate::{Error, Result, policy_path};

/// A policy from a run of several agents, with all the others that it trained with.
#[derive(Clone, Debug)]
pub struct Lineup {
    roles: Roles,
    /// That of each learner.
    policies: Vec<Policy>,
    /// Which of them was asked for.
    judged: usize,
}

impl Lineup {
    /// Loads a policy file, a checkpoint or a run folder's policy for these games. Any other
    /// learners and frozen players must lie beside it, as in their run's folder.
    pub fn load(path: impl AsRef<Path>, games: &Games) -> Result<Self> {
        let path = policy_path(path);
        let policy = Policy::load(&path)?;
        let own_name = policy.origin().labels.get(LEARNER_LABEL);
        let first = first_learners_file(&path, own_name.is_some());

        let (agents, self_play) =
            RunFile::of_policy(&policy)?.map(RunFile::games).transpose()?.unwrap_or_default();
        let mut casting =
            agents.unwrap_or_default().casting(games, Some(&path.with_file_name(POLICY)))?;
        casting.self_play = self_play;
        let roles = Roles::new(games, &casting)?;

        let judged =
            roles.learners().position(|name| own_name.is_some_and(|own| own == name)).unwrap_or(0);
        let load = |(index, name): (usize, &str)| {
            let file = if index == 0 { first.clone() } else { policy_beside(&first, name) };
            match index == judged {
                true => Ok(policy.clone()),
                false => Policy::load(file).map_err(|error| {
                    Error::Setting(format!("this policy trained beside one for {name:?}: {error}"))
                }),
            }
        };
        let policies: Vec<_> = roles.learners().enumerate().map(load).collect::<Result<_>>()?;
        roles.as_players(games, &policies, true)?;
        Ok(Self { roles, policies, judged })
    }

    /// Scores the policy among the others. One from self-play meets random play, which is the same
    /// for every run.
    pub fn evaluate(&self, games: &mut Games, evaluation: &Evaluation) -> Result<GameScores> {
        Ok(self.roles.evaluate(
            games,
            (&self.policies, self.judged),
            &[Player::random()],
            evaluation,
        )?)
    }

    /// The players, and a seat for each agent. A policy from self-play plays itself.
    pub fn seated(&self, games: &Games, deterministic: bool) -> Result<(Vec<Player>, Vec<Seat>)> {
        let learners = self.roles.as_players(games, &self.policies, deterministic)?;
        Ok((self.roles.players(learners), self.roles.seats(|group| self.roles.learner_of(group))))
    }

    /// Who plays for whom.
    pub fn roles(&self) -> &Roles {
        &self.roles
    }
}

/// The file that the other learners' files are named after.
fn first_learners_file(path: &Path, is_of_another: bool) -> PathBuf {
    match is_of_another {
        true => path.with_extension("").with_extension("tolman"),
        // The policies of a checkpoint are saved with it.
        false if path.ends_with(CHECKPOINT) => path.with_file_name(POLICY),
        false => path.into(),
    }
}
