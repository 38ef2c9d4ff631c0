use tolman_buffers::Rollout;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{ActorCritic, column, matrix};
use tolman_spaces::transform::features;

use crate::masks::penalties;

/// Some rows of a rollout, as tensors.
pub(crate) struct Minibatch {
    pub features: Tensor<2>,
    /// With action masks, what they add to each logit.
    pub penalties: Option<Tensor<2>>,
    pub samples: Tensor<2>,
    pub old_log_probs: Tensor<2>,
    pub old_values: Tensor<2>,
    pub advantages: Tensor<2>,
    pub returns: Tensor<2>,
}

impl Minibatch {
    pub fn gather(
        rollout: &Rollout,
        rows: &[usize],
        normalize_advantage: bool,
        networks: &ActorCritic,
        device: &Device,
    ) -> Self {
        let (spec, sample_width) =
            (networks.network_spec(), networks.distribution().sample_width());
        let mut inputs = Vec::with_capacity(rows.len() * spec.mlp.inputs());
        let mut samples = Vec::with_capacity(rows.len() * sample_width);
        let mut buffer = Vec::new();
        for &row in rows {
            inputs.extend_from_slice(features(
                rollout.obs(),
                row..row + 1,
                spec.scale_images,
                &mut buffer,
            ));
            samples.extend_from_slice(&rollout.samples()[row * sample_width..][..sample_width]);
        }
        let pick = |all: &[f32]| rows.iter().map(|&row| all[row]).collect::<Vec<_>>();
        let mut advantages = pick(rollout.advantages());
        if normalize_advantage {
            standardize(&mut advantages);
        }
        Self {
            features: matrix(inputs, spec.mlp.inputs(), device),
            penalties: penalties(
                networks.distribution(),
                rollout.obs(),
                rows.iter().copied(),
                device,
            ),
            samples: matrix(samples, sample_width, device),
            old_log_probs: column(pick(rollout.log_probs()), device),
            old_values: column(pick(rollout.values()), device),
            advantages: column(advantages, device),
            returns: column(pick(rollout.returns()), device),
        }
    }
}

/// To mean 0 and sample deviation 1. A single value has no deviation, and stays.
fn standardize(values: &mut [f32]) {
    let count = values.len() as f64;
    if count > 1.0 {
        let mean = values.iter().map(|&x| f64::from(x)).sum::<f64>() / count;
        let squares: f64 = values.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum();
        let scale = ((squares / (count - 1.0)).sqrt() + 1e-8).recip();
        values.iter_mut().for_each(|x| *x = ((f64::from(*x) - mean) * scale) as f32);
    }
}
