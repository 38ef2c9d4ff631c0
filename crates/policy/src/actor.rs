use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_distributions::{LOG_STD_LIMITS, Row, Sde};
use tolman_spaces::{Batch, Rng, Stream};

use crate::accelerator::Race;
use crate::runner::Runner;
use crate::{Accelerator, Error, Head, Network, Result};

/// What an [`Actor`] carries from step to step, with a separate part for each environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActorState(Vec<RowState>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RowState {
    rng: Rng,
    /// gSDE's matrix. Empty when the next action must draw one.
    matrix: Vec<f32>,
    /// How many actions have used the matrix.
    age: u64,
    /// The state of any recurrent layers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    memory: Vec<f32>,
}

impl ActorState {
    /// How many environments it is for.
    pub fn rows(&self) -> usize {
        self.0.len()
    }

    fn memories(&self) -> impl Iterator<Item = &[f32]> + Clone {
        self.0.iter().map(|row| &row.memory[..])
    }
}

/// Runs a [`Network`] on prepared observations, a row per environment.
///
/// A row's action depends only on its own observations and its own random stream.
#[derive(Clone, Debug)]
pub struct Actor {
    network: Arc<Network>,
    state: ActorState,
    samples: Vec<f32>,
    /// Each row's logits, means or action values.
    heads: Vec<f32>,
    /// The Gaussians' log standard deviations in each row.
    log_std: Vec<f32>,
    runner: Runner,
    race: Option<Race>,
}

impl Actor {
    /// An actor for `rows` environments, each with its own stream of `seed`.
    pub fn new(network: Arc<Network>, rows: usize, seed: u64) -> Self {
        let row = |index| RowState {
            rng: Rng::stream(seed, Stream::Actions, index),
            matrix: Vec::with_capacity(network.spreads().len()),
            age: 0,
            memory: vec![0.0; network.spec().memory_width()],
        };
        Self {
            state: ActorState((0..rows as u64).map(row).collect()),
            samples: vec![0.0; rows * network.distribution().sample_width()],
            log_std: vec![0.0; rows * network.distribution().gaussians()],
            heads: vec![0.0; rows * network.distribution().head_width()],
            runner: Runner::default(),
            race: None,
            network,
        }
    }

    /// The same, but it also tries any accelerator of its network, and keeps to that if it is faster.
    #[must_use]
    pub fn with_accelerator(self, accelerator: Option<Arc<dyn Accelerator>>) -> Self {
        Self { race: accelerator.map(Race::new), ..self }
    }

    /// Takes now the memory that acting on such observations will need.
    pub(crate) fn prepare_for(&mut self, prepared: &Batch) {
        // Acting reports whatever is wrong.
        let _ = self.runner.forward(self.network.job(), prepared, self.state.memories());
    }

    /// The network that acts.
    pub fn network(&self) -> &Arc<Network> {
        &self.network
    }

    /// Replaces the network's weights. Policies that were taken earlier keep theirs.
    pub fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.race.iter_mut().for_each(|race| race.has_old_weights = true);
        Arc::make_mut(&mut self.network).set_weights(weights)
    }

    /// Goes on with another network, which may differ only in its weights and its head's settings.
    pub fn set_network(&mut self, network: Arc<Network>) -> Result<()> {
        let mut actor = Self::new(network, self.state.rows(), 0);
        actor.set_state(self.state.clone())?;
        *self = actor;
        Ok(())
    }

    /// Writes an action for each row: the most likely one, or a random one.
    pub fn act(
        &mut self,
        prepared: &Batch,
        deterministic: bool,
        actions: &mut Batch,
    ) -> Result<()> {
        let network = &*self.network;
        let rows = self.state.rows();
        let spec = network.spec();
        let distribution = network.distribution();
        distribution.layout().check_same(actions.layout(), "actions")?;
        if prepared.rows() != rows || actions.rows() != rows {
            return Err(Error::Setting(format!("the actor takes {rows} rows")));
        }
        let mask_width = prepared.layout().widths().ints;
        if mask_width > 0 && mask_width != distribution.mask_width() {
            return Err(Error::Setting(format!(
                "the actor takes masks of {} entries",
                distribution.mask_width()
            )));
        }
        let [latents, outputs] = match &mut self.race {
            None => self.runner.forward(network.job(), prepared, self.state.memories())?,
            Some(race) => {
                race.forward(&mut self.runner, network, prepared, self.state.memories())?
            }
        };
        let widths = [spec.graph.outputs(), spec.graph.latent()];
        for (row, noise) in self.state.0.iter_mut().enumerate() {
            let output = nth(outputs, widths[0], row);
            let latent = nth(latents, widths[1], row);
            let head = nth_mut(&mut self.heads, distribution.head_width(), row);
            let log_std = nth_mut(&mut self.log_std, distribution.gaussians(), row);
            let sample = nth_mut(&mut self.samples, distribution.sample_width(), row);
            interpret(network, output, latent, head, log_std);
            let mask = prepared.row(row).planes().ints;
            if !mask.is_empty() {
                if !distribution.mask_allows_any(mask) {
                    return Err(Error::Mask { row });
                }
                distribution.apply_mask(mask, head);
            }
            if deterministic {
                distribution.mode(head, sample);
            } else {
                noise.sample(network, Row { head, log_std }, latent, mask, sample);
            }
            if !output.iter().chain(&*sample).all(|x| x.is_finite()) {
                return Err(Error::Action { row });
            }
            distribution.to_action(sample, actions.row_mut(row));
        }
        Ok(())
    }

    /// The samples behind the latest actions, a row each.
    pub fn samples(&self) -> &[f32] {
        &self.samples
    }

    /// The logits, means or action values behind them, and the log standard deviations.
    pub(crate) fn parameters(&self) -> [&[f32]; 2] {
        [&self.heads, &self.log_std]
    }

    /// The log-probability of each of those samples, for a head that is a distribution.
    pub fn log_probs(&self) -> impl Iterator<Item = f32> {
        let distribution = self.network.distribution();
        self.heads.chunks_exact(distribution.head_width()).enumerate().map(move |(row, head)| {
            let log_std = nth(&self.log_std, distribution.gaussians(), row);
            distribution.log_prob(
                Row { head, log_std },
                nth(&self.samples, distribution.sample_width(), row),
            )
        })
    }

    /// The probability that each choice had behind those samples, for a head that is a distribution.
    pub fn probabilities(&self) -> impl Iterator<Item = f32> {
        let distribution = self.network.distribution();
        let heads = self.heads.chunks_exact(distribution.head_width());
        heads.flat_map(|head| distribution.probabilities(head))
    }

    /// Sets how often a head of action values explores. Other heads have no such rate.
    pub fn set_epsilon(&mut self, epsilon: f32) {
        Arc::make_mut(&mut self.network).set_epsilon(epsilon);
    }

    /// Makes a row's next random action draw a new gSDE matrix, if there is such a row.
    pub fn expire_noise(&mut self, row: usize) {
        if let Some(noise) = self.state.0.get_mut(row) {
            noise.matrix.clear();
        }
    }

    /// Lets any recurrent layers keep the observations that it last acted on. Until then, acting
    /// again replaces them.
    pub fn remember(&mut self) {
        self.remember_where(|_| true);
    }

    /// The same in only some rows.
    pub fn remember_where(&mut self, keeps: impl Fn(usize) -> bool) {
        let width = self.network.spec().memory_width().max(1);
        let rows = self.state.0.iter_mut().zip(self.runner.states().chunks_exact(width));
        for (_, (row, latest)) in rows.enumerate().filter(|(index, _)| keeps(*index)) {
            row.memory.copy_from_slice(latest);
        }
    }

    /// Clears a row's memory for a new episode, if there is such a row.
    pub fn forget(&mut self, row: usize) {
        self.state.0.get_mut(row).into_iter().for_each(|row| row.memory.fill(0.0));
    }

    /// The state of each row's recurrent layers.
    pub fn memories(&self) -> impl Iterator<Item = &[f32]> {
        self.state.memories()
    }

    /// Replaces those states, which `memories` holds one after another.
    pub fn set_memories(&mut self, memories: &[f32]) -> Result<()> {
        let rows = self.state.rows();
        let width = self.network.spec().memory_width();
        if memories.len() != rows * width || !memories.iter().all(|x| x.is_finite()) {
            return Err(Error::Setting(format!(
                "the state must be {rows} rows of {width} finite numbers"
            )));
        }
        for (row, given) in self.state.0.iter_mut().zip(memories.chunks_exact(width.max(1))) {
            row.memory.copy_from_slice(given);
        }
        Ok(())
    }

    /// Starts its random streams anew, and keeps its memory.
    pub fn reseed(&mut self, seed: u64) {
        self.reseed_from(seed, 0);
    }

    /// The same for the part of a larger actor that begins at its row `first`.
    pub fn reseed_from(&mut self, seed: u64, first: usize) {
        for (index, row) in (first as u64..).zip(&mut self.state.0) {
            (row.rng, row.age) = (Rng::stream(seed, Stream::Actions, index), 0);
            row.matrix.clear();
        }
    }

    /// Its state, to save.
    pub fn state(&self) -> &ActorState {
        &self.state
    }

    /// Returns to a saved state.
    pub fn set_state(&mut self, state: ActorState) -> Result<()> {
        let fits = |row: &RowState| {
            [0, self.network.spreads().len()].contains(&row.matrix.len())
                && row.memory.len() == self.network.spec().memory_width()
        };
        if state.rows() != self.state.rows() || !state.0.iter().all(fits) {
            return Err(Error::Setting("the saved state is for another actor".into()));
        }
        self.state = state;
        Ok(())
    }
}

/// Works out one row's logits, means or action values, and its log standard deviations.
fn interpret(
    network: &Network,
    output: &[f32],
    latent: &[f32],
    head: &mut [f32],
    log_std: &mut [f32],
) {
    head.copy_from_slice(&output[..head.len()]);
    match network.spec().head {
        Head::Independent { .. } => log_std.copy_from_slice(network.log_std()),
        Head::Sde { clip_mean, .. } => {
            if let Some(limit) = clip_mean {
                head.iter_mut().for_each(|mean| *mean = mean.max(-limit).min(limit));
            }
            for (gaussian, log_std) in log_std.iter_mut().enumerate() {
                *log_std = Sde::log_std(latent, network.spreads(), gaussian);
            }
        }
        Head::MeanAndStd => {
            for (log_std, free) in log_std.iter_mut().zip(&output[head.len()..]) {
                *log_std = free.clamp(LOG_STD_LIMITS.0, LOG_STD_LIMITS.1);
            }
        }
        Head::Values { support: Some(support), .. } => {
            for (value, logits) in head.iter_mut().zip(output.chunks_exact(support.atoms)) {
                *value = support.expectation(logits);
            }
        }
        Head::Values { support: None, .. } | Head::Deterministic | Head::Mode { .. } => {}
    }
}

impl RowState {
    fn sample(
        &mut self,
        network: &Network,
        row: Row<'_>,
        latent: &[f32],
        mask: &[i64],
        sample: &mut [f32],
    ) {
        let distribution = network.distribution();
        match network.spec().head {
            Head::Independent { .. } | Head::MeanAndStd => {
                distribution.sample(row, &mut self.rng, sample)
            }
            Head::Sde { period, .. } => {
                self.renew_if_due(network.spreads(), period);
                let Self { rng, matrix, .. } = self;
                distribution
                    .sample_with(row.head, rng, sample, |i, _| Sde::noise(latent, matrix, i));
            }
            Head::Values { epsilon, .. } if self.rng.unit() < epsilon.into() => {
                let mut allowed =
                    (0..row.head.len()).filter(|&choice| mask.get(choice) != Some(&0));
                let pick = self.rng.below(allowed.clone().count());
                let choice = allowed.nth(pick);
                sample[0] = choice.expect("the mask allows one") as f32;
            }
            Head::Values { .. } | Head::Deterministic | Head::Mode { .. } => {
                distribution.mode(row.head, sample)
            }
        }
    }

    fn renew_if_due(&mut self, spreads: &[f32], period: Option<u64>) {
        if self.matrix.is_empty() || period.is_some_and(|period| self.age >= period) {
            self.matrix.resize(spreads.len(), 0.0);
            Sde::draw(spreads, &mut self.rng, &mut self.matrix);
            self.age = 0;
        }
        self.age = self.age.saturating_add(1);
    }
}

fn nth(rows: &[f32], width: usize, row: usize) -> &[f32] {
    &rows[row * width..][..width]
}

fn nth_mut(rows: &mut [f32], width: usize, row: usize) -> &mut [f32] {
    &mut rows[row * width..][..width]
}
