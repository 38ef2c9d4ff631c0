use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_distributions::{LOG_STD_LIMITS, Row, Sde};
use tolman_spaces::transform::features;
use tolman_spaces::{Batch, Rng, Stream};

use crate::{Error, Head, Network, Pass, Result};

/// The random state of an [`Actor`], with a separate part for each environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Noise(Vec<RowNoise>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RowNoise {
    rng: Rng,
    /// gSDE's matrix. Empty when the next action must draw one.
    matrix: Vec<f32>,
    /// How many actions have used the matrix.
    age: u64,
}

impl Noise {
    /// How many environments it is for.
    pub fn rows(&self) -> usize {
        self.0.len()
    }
}

/// Runs a [`Network`] on prepared observations, a row per environment.
///
/// A row's action depends only on its own observation and its own random stream.
#[derive(Clone, Debug)]
pub struct Actor {
    network: Arc<Network>,
    noise: Noise,
    samples: Vec<f32>,
    /// Each row's logits, means or action values.
    heads: Vec<f32>,
    /// The Gaussians' log standard deviations in each row.
    log_std: Vec<f32>,
    features: Vec<f32>,
    pass: Pass,
}

impl Actor {
    /// An actor for `rows` environments, each with its own stream of `seed`.
    pub fn new(network: Arc<Network>, rows: usize, seed: u64) -> Self {
        let row = |index| RowNoise {
            rng: Rng::stream(seed, Stream::Actions, index),
            matrix: Vec::with_capacity(network.spreads().len()),
            age: 0,
        };
        Self {
            noise: Noise((0..rows as u64).map(row).collect()),
            samples: vec![0.0; rows * network.distribution().sample_width()],
            log_std: vec![0.0; rows * network.distribution().gaussians()],
            features: Vec::new(),
            heads: vec![0.0; rows * network.distribution().head_width()],
            pass: Pass::default(),
            network,
        }
    }

    /// Takes now the memory that acting on such observations will need.
    pub(crate) fn prepare_for(&mut self, prepared: &Batch) {
        let (spec, rows) = (self.network.spec(), 0..prepared.rows());
        let input = features(prepared, rows, spec.scale_images, &mut self.features);
        spec.mlp.forward(self.network.weights(), input, &mut self.pass);
    }

    /// The network that acts.
    pub fn network(&self) -> &Arc<Network> {
        &self.network
    }

    /// Replaces the network's weights. Policies that were taken earlier keep theirs.
    pub fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        Arc::make_mut(&mut self.network).set_weights(weights)
    }

    /// Writes an action for each row: the most likely one, or a random one.
    pub fn act(
        &mut self,
        prepared: &Batch,
        deterministic: bool,
        actions: &mut Batch,
    ) -> Result<()> {
        let (network, rows) = (&*self.network, self.noise.rows());
        let (spec, distribution) = (network.spec(), network.distribution());
        distribution.layout().expect(actions.layout(), "actions")?;
        let input = features(prepared, 0..prepared.rows(), spec.scale_images, &mut self.features);
        if prepared.rows() != rows
            || actions.rows() != rows
            || input.len() != rows * spec.mlp.inputs()
        {
            return Err(Error::Setting(format!(
                "the actor takes {rows} rows of {} features",
                spec.mlp.inputs()
            )));
        }
        let mask_width = prepared.layout().widths().ints;
        if mask_width > 0 && mask_width != distribution.mask_width() {
            return Err(Error::Setting(format!(
                "the actor takes masks of {} entries",
                distribution.mask_width()
            )));
        }
        spec.mlp.forward(network.weights(), input, &mut self.pass);

        let (last, hidden) = self.pass.layers.split_last().expect("a network has a layer");
        let latents = hidden.last().map_or(input, |layer| &layer.output);
        for (row, noise) in self.noise.0.iter_mut().enumerate() {
            let (output, latent) =
                (nth(&last.output, spec.mlp.outputs(), row), nth(latents, spec.mlp.latent(), row));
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

    /// Sets how often a head of action values explores. Other heads have no such rate.
    pub fn set_epsilon(&mut self, epsilon: f32) {
        Arc::make_mut(&mut self.network).set_epsilon(epsilon);
    }

    /// Makes a row's next random action draw a new gSDE matrix, if there is such a row.
    pub fn expire_noise(&mut self, row: usize) {
        if let Some(noise) = self.noise.0.get_mut(row) {
            noise.matrix.clear();
        }
    }

    /// The random state, to save.
    pub fn noise(&self) -> &Noise {
        &self.noise
    }

    /// Returns to a saved random state.
    pub fn set_noise(&mut self, noise: Noise) -> Result<()> {
        let fits = |row: &RowNoise| [0, self.network.spreads().len()].contains(&row.matrix.len());
        if noise.rows() != self.noise.rows() || !noise.0.iter().all(fits) {
            return Err(Error::Setting("the saved noise is for another actor".into()));
        }
        self.noise = noise;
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
        Head::Values { support: None, .. } | Head::Deterministic => {}
    }
}

impl RowNoise {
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
            Head::Values { .. } | Head::Deterministic => distribution.mode(row.head, sample),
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
