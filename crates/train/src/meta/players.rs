//! Playing trials, in training as in evaluation: each environment has a policy of its own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_buffers::View;
use tolman_env::{TrialPlace, VecStep};
use tolman_policy::{Actor, ActorState, Network};
use tolman_spaces::{Batch, Layout, Rng, Stream};
use tolman_store::{Reader, Writer};

use super::Adapt;
use super::trial::Record;
use crate::episodes::EpisodeLog;
use crate::{Error, Result};

pub(super) struct Players {
    players: Vec<Player>,
    /// The open episodes.
    log: EpisodeLog,
    /// Of raw observations and of actions.
    layouts: [Layout; 2],
    /// Whether a trial's last episode takes the most likely actions.
    pub ends_greedily: bool,
    /// The episodes of a trial, in environments that do not say.
    pub trial_length: Option<usize>,
}

struct Player {
    actor: Actor,
    record: Record,
    /// Whether it adapts before it next acts. Waiting until then lets it start from newer weights.
    is_due: bool,
    rng: Rng,
    /// Room for its one row.
    obs: Batch,
    action: Batch,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    actor: ActorState,
    is_due: bool,
    rng: Rng,
}

impl Players {
    /// `layouts` are those of raw observations, prepared ones and actions.
    pub fn new(
        network: &Arc<Network>,
        [raw, prepared, actions]: [&Layout; 3],
        n_envs: usize,
        seed: u64,
    ) -> Self {
        let player = |_| Player {
            actor: Actor::new(network.clone(), 1, seed),
            record: Record::default(),
            is_due: true,
            rng: Rng::new(seed),
            obs: Batch::new(prepared, 1),
            action: Batch::new(actions, 1),
        };
        let mut players = Self {
            players: (0..n_envs).map(player).collect(),
            log: EpisodeLog::new(usize::MAX, raw, actions, n_envs),
            layouts: [raw.clone(), actions.clone()],
            ends_greedily: false,
            trial_length: None,
        };
        players.reseed(seed);
        players
    }

    pub fn reseed(&mut self, seed: u64) {
        for (env, player) in self.players.iter_mut().enumerate() {
            player.actor.reseed_from(seed, env);
            player.rng = Rng::stream(seed, Stream::Exploration, env as u64);
        }
    }

    pub fn layouts(&self) -> [&Layout; 2] {
        self.layouts.each_ref()
    }

    /// What an environment acts with.
    pub fn network(&self, env: usize) -> &Arc<Network> {
        self.players[env].actor.network()
    }

    /// Drops the trials that are under way.
    pub fn start(&mut self, raw_obs: &Batch) -> Result<()> {
        for player in &mut self.players {
            (player.record, player.is_due) = (Record::default(), true);
            player.actor.forget(0);
        }
        self.log.start(raw_obs)
    }

    pub fn act(
        &mut self,
        model: &dyn Adapt,
        view: View<'_>,
        prepared: &Batch,
        actions: &mut Batch,
    ) -> Result<()> {
        for (env, player) in self.players.iter_mut().enumerate() {
            let Record { episodes, length, .. } = &player.record;
            let is_greedy = self.ends_greedily && episodes.len() + 1 == *length;
            if std::mem::take(&mut player.is_due) {
                player.adapt(model, view, is_greedy)?;
            }
            player.obs.copy_row(0, prepared, env);
            player.actor.act(&player.obs, is_greedy, &mut player.action)?;
            actions.copy_row(env, &player.action, 0);
        }
        Ok(())
    }

    /// Takes the outcome of the latest actions. Returns the trials that it ends, each with its
    /// environment.
    pub fn observe(
        &mut self,
        model: &dyn Adapt,
        actions: &Batch,
        step: &VecStep,
    ) -> Result<Vec<(usize, Record)>> {
        if step.paused.contains(&true) {
            return Err(Error::Setting(
                "this algorithm cannot play games of several agents".into(),
            ));
        }
        self.log.record(actions, step, |_| true)?;
        let mut ended = Vec::new();
        for (env, player) in self.players.iter_mut().enumerate() {
            if !step.filler[env] {
                player.record.samples.extend(player.actor.samples());
                player.actor.remember();
            }
            if step.restarts(env) {
                player.actor.forget(0);
            }
            let Some(episode) = step.ending(env).and_then(|_| self.log.pop()) else { continue };
            let place = place_of(step.infos[env].trial, &player.record, self.trial_length)?;
            model.check_trial(place.episodes)?;
            player.record.episodes.push(episode);
            player.record.length = place.episodes;
            player.is_due = place.is_last() || model.adapts_after(place);
            if place.is_last() {
                ended.push((env, std::mem::take(&mut player.record)));
            }
        }
        Ok(ended)
    }

    /// Gives everyone the model's present weights, as they have adapted them.
    pub fn follow(&mut self, model: &dyn Adapt) -> Result<()> {
        let mut adapted = self.players.iter_mut().filter(|player| !player.is_due);
        adapted.try_for_each(|player| player.follow(model))
    }

    pub fn write(&self, file: &mut Writer<'_>) -> Result<()> {
        let saved = self.players.iter().map(|Player { actor, is_due, rng, .. }| Saved {
            actor: actor.state().clone(),
            is_due: *is_due,
            rng: rng.clone(),
        });
        file.value("players", &Vec::from_iter(saved))?;
        self.players.iter().try_for_each(|player| player.record.write(file))?;
        Ok(self.log.write(file)?)
    }

    /// Returns whether as many were saved, so that their trials go on.
    pub fn read(&mut self, file: &mut Reader<'_>) -> Result<bool> {
        let saved: Vec<Saved> = file.value("players")?;
        let records = saved.iter().map(|_| Record::read(file, self.layouts()));
        let records = records.collect::<Result<Vec<_>>>()?;
        self.log.read(file)?;
        if saved.len() != self.players.len() || self.log.pop().is_some() {
            return Ok(false);
        }
        for (player, (saved, record)) in self.players.iter_mut().zip(saved.into_iter().zip(records))
        {
            player.actor.set_state(saved.actor)?;
            (player.record, player.is_due, player.rng) = (record, saved.is_due, saved.rng);
        }
        Ok(true)
    }
}

impl Player {
    fn adapt(&mut self, model: &dyn Adapt, view: View<'_>, is_greedy: bool) -> Result<()> {
        self.record.adaptation = if self.record.episodes.is_empty() {
            model.prior(Some(&mut self.rng))
        } else {
            let trial = self.record.to_trial(self.actor.samples().len())?;
            model.adapt(&trial, view, (!is_greedy).then_some(&mut self.rng))?
        };
        self.follow(model)
    }

    fn follow(&mut self, model: &dyn Adapt) -> Result<()> {
        Ok(self.actor.set_weights(&model.adapted_weights(&self.record.adaptation)?)?)
    }
}

/// The place of the episode that has just ended, after those of a record.
fn place_of(
    given: Option<TrialPlace>,
    record: &Record,
    length: Option<usize>,
) -> Result<TrialPlace> {
    let episode = record.episodes.len();
    match given.or(length.map(|episodes| TrialPlace { episode, episodes })) {
        Some(place) if place.episode == episode && episode < place.episodes => Ok(place),
        Some(TrialPlace { episode: theirs, episodes }) => Err(Error::Setting(format!(
            "the environment ended episode {theirs} of a trial of {episodes}, where episode {episode} was due"
        ))),
        None => Err(Error::Setting(
            "this algorithm learns in a family of tasks, and the environment's episodes form no trials: \
             wrap a family in `Trials`, as env_kwargs.trial_episodes does for one of Gymnasium's, and \
             not in RL², which joins a trial's episodes. Bandits-v0 and PointNavigation-v0 are built in"
                .into(),
        )),
    }
}
