use tolman_buffers::Rollout;
use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{Observations, Packing, column, gather, matrix};
use tolman_spaces::Rng;

use super::{Loader, penalties};

/// Some rows of a rollout, as tensors.
#[derive(Debug)]
#[non_exhaustive]
pub struct Minibatch {
    /// What was seen.
    pub obs: Observations,
    /// For networks with memory.
    pub(crate) runs: Option<Runs>,
    /// With action masks, what they add to each logit.
    pub penalties: Option<Tensor<2>>,
    /// What the distribution drew.
    pub samples: Tensor<2>,
    /// The log-probability that each sample had before the update.
    pub old_log_probs: Tensor<2>,
    /// The values before the update.
    pub old_values: Tensor<2>,
    /// How much better than those values each action did.
    pub advantages: Tensor<2>,
    /// The targets of the values.
    pub returns: Tensor<2>,
}

/// How a minibatch's rows divide into runs of steps, and the memory before each run.
#[derive(Debug)]
pub(crate) struct Runs {
    pub packing: Packing,
    pub first: Tensor<2>,
}

impl Runs {
    /// One step from each row's `memory`, if there is any.
    pub fn of_single_steps(rows: usize, memory: &[f32], device: &Device) -> Option<Self> {
        (!memory.is_empty()).then(|| Self {
            packing: Packing::new(&vec![1; rows]),
            first: matrix(memory.to_vec(), memory.len() / rows, device),
        })
    }
}

/// Makes the minibatches of one rollout.
#[derive(Debug)]
pub struct Minibatches<'a> {
    rollout: &'a Rollout,
    distribution: Distribution,
    loader: Loader,
    has_memory: bool,
    /// Every observation, if they must cross to a GPU and fit there. They then cross only once.
    sent: Option<Observations>,
}

impl<'a> Minibatches<'a> {
    /// For a policy with this distribution.
    pub fn new(rollout: &'a Rollout, distribution: &Distribution, loader: &Loader) -> Self {
        Self {
            rollout,
            distribution: distribution.clone(),
            loader: loader.clone(),
            has_memory: !rollout.memory(0).is_empty(),
            sent: loader.on_gpu(rollout.obs()),
        }
    }

    /// The rows to learn from. With memory, the steps of an episode lie together.
    pub fn rows(&self) -> Vec<usize> {
        match self.has_memory {
            true => self.rollout.real_rows_by_env().collect(),
            false => self.rollout.real_rows().collect(),
        }
    }

    /// Puts those in a new order. With memory only the start moves, so that runs stay whole.
    pub fn shuffle(&self, rows: &mut [usize], rng: &mut Rng) {
        if self.has_memory { rows.rotate_left(rng.below(rows.len())) } else { rng.shuffle(rows) }
    }

    /// Some of the rows, with their advantages standardised if that is asked for.
    pub fn gather(&self, rows: &[usize], normalize_advantage: bool) -> Minibatch {
        let rollout = self.rollout;
        let Loader { device, scale_images, .. } = &self.loader;
        let sample_width = self.distribution.sample_width();
        let samples = gather(rollout.samples(), sample_width, rows.iter().copied());
        let pick = |all: &[f32]| gather(all, 1, rows.iter().copied());
        let mut advantages = pick(rollout.advantages());
        if normalize_advantage {
            standardize(&mut advantages);
        }
        Minibatch {
            obs: match &self.sent {
                Some(all) => all.select(rows),
                None => Observations::of_rows(
                    rollout.obs(),
                    rows.iter().copied(),
                    *scale_images,
                    device,
                ),
            },
            runs: self.has_memory.then(|| self.runs(rows)),
            penalties: penalties(&self.distribution, rollout.obs(), rows.iter().copied(), device),
            samples: matrix(samples, sample_width, device),
            old_log_probs: column(pick(rollout.estimated_log_probs()), device),
            old_values: column(pick(rollout.values()), device),
            advantages: column(advantages, device),
            returns: column(pick(rollout.returns()), device),
        }
    }

    /// Each run starts from the memory that it had when the rollout was collected.
    fn runs(&self, rows: &[usize]) -> Runs {
        let mut lengths = Vec::new();
        let mut first = Vec::new();
        for run in rows.chunk_by(|&row, &next| self.rollout.continues(row, next)) {
            lengths.push(run.len());
            first.extend_from_slice(self.rollout.memory(run[0]));
        }
        let first = matrix(first, self.rollout.memory(0).len(), &self.loader.device);
        Runs { packing: Packing::new(&lengths), first }
    }
}

/// To mean 0 and sample deviation 1. A single value has no deviation, and stays.
pub(crate) fn standardize(values: &mut [f32]) {
    let count = values.len() as f64;
    if count > 1.0 {
        let mean = values.iter().map(|&x| f64::from(x)).sum::<f64>() / count;
        let squares: f64 = values.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum();
        let scale = ((squares / (count - 1.0)).sqrt() + 1e-8).recip();
        values.iter_mut().for_each(|x| *x = ((f64::from(*x) - mean) * scale) as f32);
    }
}
