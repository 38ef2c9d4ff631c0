//! Fine-tuning an [`ActorCritic`]: warming its critic up, and holding its actor near its start.

use tolman_distributions::tensor::kl;
use tolman_nn::{Loss, Rows, Rowwise, ops};
use tolman_train::{Means, Result, RolloutUpdate};

use super::{ActorCritic, Minibatch, Minibatches, log_loss};
use crate::FineTuning;
use crate::fine_tuning::Anchor;

/// The rows of a minibatch, the most passes over a rollout, and the step size of the warm-up. An
/// algorithm's own suit the small steps of an actor.
const WARM_UP: (usize, usize, f64) = (64, 10, 1e-3);

impl ActorCritic {
    /// The same, to be fine-tuned if there are such settings.
    pub(crate) fn fine_tuned(mut self, settings: &Option<FineTuning>) -> Result<Self> {
        self.anchor = Anchor::new(settings, &*self.networks)?;
        Ok(self)
    }

    /// If this rollout is for the critic alone, fits that to it, and returns in how many minibatches.
    pub(crate) fn warm_up(&mut self, update: &mut RolloutUpdate<'_>) -> Result<Option<u64>> {
        if !self.anchor.as_ref().is_some_and(Anchor::will_warm_up) {
            return Ok(None);
        }
        let (batch_size, most_passes, learning_rate) = WARM_UP;
        let batches = self.minibatches(update.rollout);
        let rows = batches.rows();
        let passes = rows.len().div_ceil(batch_size).min(most_passes) as u64;
        self.fit_critic(&batches, rows, (passes, batch_size, learning_rate), update).map(Some)
    }

    /// Fits the critic alone to the returns of some rows, and returns in how many minibatches.
    pub(crate) fn fit_critic(
        &mut self,
        batches: &Minibatches<'_>,
        mut rows: Vec<usize>,
        (passes, batch_size, learning_rate): (u64, usize, f64),
        update: &mut RolloutUpdate<'_>,
    ) -> Result<u64> {
        let mut updates = 0;
        for _ in 0..passes {
            batches.shuffle(&mut rows, update.rng);
            for rows in rows.chunks(batch_size) {
                if update.interrupt.is_raised() {
                    return Ok(updates);
                }
                let batch = batches.gather(rows, false);
                let loss =
                    (Rowwise::new(self.forward_critic(&batch)) - &batch.returns).square().mean();
                log_loss(update.means, "train/value_loss", &loss);
                self.descend(loss, learning_rate, f64::INFINITY)?;
                updates += 1;
            }
        }
        Ok(updates)
    }

    /// A loss plus any term that holds the actor, whose distributions are `rows`: their KL
    /// divergence from the clone's.
    pub(crate) fn held(
        &self,
        loss: Loss,
        rows: &Rows,
        batch: &Minibatch,
        means: &mut Means,
    ) -> Loss {
        let Some((cloned, hold)) = self.cloned(batch, means) else { return loss };
        loss + Rowwise::new(kl(self.distribution(), &cloned, rows)).mean() * hold
    }

    /// The same hold for an algorithm that has no loss to add to. Taking each sample's log-ratio to
    /// the clone from its advantage gives the gradient of a KL divergence.
    pub(crate) fn hold_advantages(&self, batch: &mut Minibatch, means: &mut Means) {
        if let Some((cloned, hold)) = self.cloned(batch, means) {
            let log_probs = ops::log_prob(self.distribution(), &cloned, &batch.samples);
            let log_ratios = batch.old_log_probs.clone() - log_probs;
            batch.advantages = batch.advantages.clone() - log_ratios * hold;
        }
    }

    fn cloned(&self, batch: &Minibatch, means: &mut Means) -> Option<(Rows, f64)> {
        let anchor = self.anchor.as_ref().filter(|anchor| anchor.has_begun())?;
        let hold = anchor.hold(means);
        (hold > 0.0).then(|| (self.infer_actor_of(&anchor.clone, batch), hold))
    }
}
