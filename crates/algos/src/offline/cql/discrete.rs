//! CQL on double Q-learning.

use tolman_buffers::Sampler;
use tolman_nn::Rowwise;
use tolman_nn::burn::tensor::Tensor;
use tolman_train::{Means, OfflineUpdate, ReplayUpdate, Result, Setup, check};

use super::Cql;
use crate::dqn::{Estimates, Networks, QNetwork};
use crate::fine_tuning::preference_loss;
use crate::optimizer::TORCH_EPSILON;
use crate::parts::{Layers, Replayed, discrete_choices, log_loss};

impl Cql {
    pub(crate) fn q_network(&self, setup: &Setup<'_>) -> Result<Networks> {
        let keys = &self.policy.critic_only_keys;
        check::that(keys.is_empty(), "critic_only_keys", keys, "empty for a Discrete action")?;
        let estimates = Estimates::scalar(discrete_choices("cql", setup)?);
        let layers = Layers::from(&self.policy);
        let (_, widths) = self.policy.net_arch.unshared()?;
        let (network, loader) =
            QNetwork::new(&estimates, &layers, widths, None, self.rows(), setup)?;
        let optimizer = self.policy.optimizer(TORCH_EPSILON)?;
        Networks::new(network, estimates, optimizer, loader, &None, setup)
    }

    /// One update. `masks` is what any action masks add to the present and the next values.
    pub(crate) fn learn_choices(
        &self,
        networks: &mut Networks,
        batch: &Replayed<'_>,
        [masks, next_masks]: [Option<Tensor<2>>; 2],
        progress: f64,
        means: &mut Means,
    ) -> Result<()> {
        let rate = self.critic_learning_rate.at(progress);
        means.add("train/learning_rate", rate);
        let (losses, outputs) = networks.losses(batch, next_masks, true);
        let values = networks.estimates.values(outputs);
        let conservative = preference_loss(&networks.choices, values, masks, &batch.actions);
        log_loss(means, "train/conservative_loss", &conservative);
        let loss =
            Rowwise::new(losses).mean() + conservative * self.conservative_weight.unwrap_or(1.0);
        log_loss(means, "train/loss", &loss);
        networks.online.descend(loss, rate, f64::INFINITY)?;
        if self.moves_targets(networks.online.steps()) {
            networks.target.follow(&mut networks.online, self.tau);
        }
        Ok(())
    }
}

impl OfflineUpdate<Networks> for Cql {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>, _: &Sampler) -> Result<()> {
        let batch = Replayed::new(update.batch, update.traces, &networks.loader);
        let masks = networks.masks(update.batch);
        self.learn_choices(networks, &batch, masks, update.progress, update.means)
    }
}
