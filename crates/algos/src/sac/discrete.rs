//! SAC for a Discrete action (Christodoulou, 2019). The critics value every choice, so expectations
//! over the policy are sums and need no samples.

use std::sync::Arc;

use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Network, Optimized, Rowwise, column, ops, read, state};
use tolman_policy::{Accelerator, Head, NetworkSpec};
use tolman_spaces::Batch;
use tolman_train::{DeviceKind, Model, OffPolicyUpdate, ReplayUpdate, Result, Setup, check};

use super::temperature::Alpha;
use super::{Sac, TargetEntropy, Temperature};
use crate::action_values::{ActionValues, value_scale};
use crate::fine_tuning::{Anchor, choice_divergences};
use crate::parts::{Builder, Loader, Replayed, both_penalties, choice_log_probs, log_loss};

const HEAD: Head = Head::Independent { squash: false };

/// The share of the greatest entropy that an automatic temperature aims for, as in CleanRL.
const ENTROPY_SHARE: f32 = 0.89;

pub(crate) struct Networks {
    actor: Optimized<Network>,
    critics: ActionValues,
    temperature: Temperature,
    anchor: Option<Anchor<Network>>,
    choices: Distribution,
    loader: Loader,
}
state!(Networks { actor: "actor", critics: "", temperature: "", anchor: "clone" });

impl Sac {
    pub(crate) fn choice_networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        for (name, is_on) in [
            ("n_atoms", self.policy.n_atoms.is_some()),
            ("use_sde", self.use_sde),
            ("action_noise", self.action_noise.is_some()),
        ] {
            check::that(!is_on, name, "on", "off for a Discrete action")?;
        }
        let choices = HEAD.distribution(setup.actions)?;
        if let TargetEntropy::Fixed(entropy) = self.target_entropy {
            let greatest = (choices.head_width() as f64).ln();
            let allowed = format!("from 0 to {greatest:.3} for this Discrete action");
            check::that((0.0..=greatest).contains(&entropy), "target_entropy", entropy, &allowed)?;
        }
        let design = self.policy.design()?;
        let (actor, critics, Builder { loader, .. }) =
            design.build(choices.head_width(), self.rows(), setup)?;
        // Each row has a target of its own, so the temperature hears only of the difference.
        let temperature =
            Temperature::new(self.ent_coef, TargetEntropy::Fixed(0.0), 0, &loader.device)?;
        Ok(Networks {
            anchor: Anchor::new(&self.fine_tuning, &actor)?,
            actor: Optimized::new(actor, design.optimizer),
            critics,
            temperature,
            choices,
            loader,
        })
    }

    /// The entropy to aim for at each observation. One that a mask puts out of reach would make the
    /// temperature rise for ever.
    fn target_entropies(&self, prepared: &Batch, choices: usize) -> Vec<f32> {
        let of_row = |row| {
            let forbidden = prepared.row(row).planes().ints.iter().filter(|&&bit| bit == 0).count();
            let greatest = ((choices - forbidden).max(1) as f32).ln();
            match self.target_entropy {
                TargetEntropy::Fixed(entropy) => greatest.min(entropy as f32),
                TargetEntropy::Auto => ENTROPY_SHARE * greatest,
            }
        };
        (0..prepared.rows()).map(of_row).collect()
    }
}

/// Σ π(a) · (min Q(a) − α log π(a)), from every critic's value of every choice.
fn soft_values(outputs: Tensor<2>, log_probs: Tensor<2>, alpha: &Alpha) -> Tensor<2> {
    let [rows, choices] = log_probs.dims();
    let critics = outputs.dims()[1] / choices;
    let least = outputs.reshape([rows, critics, choices]).min_dim(1).reshape([rows, choices]);
    let (penalties, factor) = alpha.times(log_probs.clone());
    (log_probs.exp() * (least - penalties * factor)).sum_dim(1)
}

impl OffPolicyUpdate<Networks> for Sac {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>) -> Result<()> {
        let ReplayUpdate { batch: samples, traces, progress, means, errors, .. } = update;
        let Networks { actor, critics, temperature, anchor, choices, loader } = networks;
        let batch = Replayed::new(samples, traces, loader);
        let [masks, next_masks] = both_penalties(choices, samples, &loader.device);
        let (rows, count, n_critics) =
            (samples.obs.rows(), choices.head_width(), self.policy.n_critics);
        anchor.iter_mut().for_each(|anchor| anchor.begin_update(actor));
        let alpha = temperature.value(means);

        let next_log_probs = choice_log_probs(batch.infer_next(actor), &next_masks);
        let [outputs, next] = critics.outputs(&batch, batch.actions.clone());
        let targets = batch.bootstrap(soft_values(next, next_log_probs, &alpha));
        let taken = batch.actions.clone().int().reshape([rows, 1, 1]).expand([rows, n_critics, 1]);
        let taken = outputs.reshape([rows, n_critics, count]).gather(2, taken);
        let losses = ops::huber(taken.reshape([rows, n_critics]), &targets, f32::INFINITY);
        self.improve_critics(critics, &losses, &batch, progress, means)?;

        if self.is_actors_turn(critics, anchor) {
            let learning_rate = self.learning_rate.at(progress);
            let log_probs = choice_log_probs(batch.forward(actor), &masks);
            let fixed = log_probs.clone().without_autodiff();
            let entropies = -(fixed.clone().exp() * fixed).sum_dim(1);
            log_loss(means, "train/entropy", &Rowwise::new(entropies.clone()).mean());
            let aims = column(self.target_entropies(&samples.obs, count), &loader.device);
            temperature.adapt(&(aims - entropies), learning_rate, means)?;

            let outputs = critics.online.judge(n_critics, &batch, batch.actions.clone());
            let values = soft_values(outputs, log_probs.clone(), &alpha);
            let mut loss = -Rowwise::new(values.clone()).mean();
            if let Some(anchor) = anchor {
                let cloned = choice_log_probs(batch.infer(&anchor.clone), &masks);
                let held = choice_divergences(cloned, log_probs) * value_scale(&values);
                loss = loss + Rowwise::new(held).mean() * anchor.hold(means);
            }
            log_loss(means, "train/actor_loss", &loss);
            actor.descend(loss, learning_rate, f64::INFINITY)?;
        }
        self.move_targets(critics);
        critics.prioritize(&losses, errors);
        Ok(())
    }
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(self.actor.graph().clone(), HEAD, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.actor.append_weights(weights);
    }

    /// One for each action, as DQN gives them.
    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let obs = self.loader.observations(prepared);
        values.extend_from_slice(&read(&self.critics.online.choice_values(&obs)));
    }

    fn accelerator(&self, rows: usize) -> Option<Arc<dyn Accelerator>> {
        self.loader.accelerator(self.network_spec(), rows)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}

#[cfg(test)]
mod tests {
    use tolman_nn::burn::tensor::Device;
    use tolman_nn::matrix;

    use super::*;

    #[test]
    fn a_soft_value_sums_over_the_choices_that_are_allowed() {
        let device = Device::flex();
        let logits = matrix(vec![0.0, 3f32.ln(), 9.0], 3, &device);
        let mask = matrix(vec![0.0, 0.0, -tolman_distributions::MASK_PENALTY], 3, &device);
        let outputs = matrix(vec![1.0, 5.0, 100.0, 2.0, 4.0, 100.0], 6, &device);
        let value = soft_values(outputs, choice_log_probs(logits, &Some(mask)), &Alpha::Known(0.2));
        let expected = 0.25 * (1.0 - 0.2 * 0.25f32.ln()) + 0.75 * (4.0 - 0.2 * 0.75f32.ln());
        assert!((read(&value)[0] - expected).abs() < 1e-5);
    }
}
