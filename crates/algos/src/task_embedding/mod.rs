//! Learning an embedding of tasks together with a policy (Hausman and others, 2018), on PPO.
//!
//! An encoder gives each task a Gaussian over latents. Each episode draws one latent, which is all
//! that the actor knows of its task. An inference network guesses the latent from the states, and
//! the actor is rewarded for making that easy.

mod episodes;
mod model;
mod shape;

use episodes::LatentEpisodes;
use model::Embedded;
use shape::Shape;
use tolman_buffers::Rollout;
use tolman_nn::{Input, Loss};
use tolman_train::{
    Learner, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate, Setup, check,
};

use crate::Ppo;
use crate::parts::log_loss;
use crate::settings::settings;

settings! {
    /// The settings of task-embedding PPO: a run file's `params.task_embedding`. Observations must
    /// be a Dict whose key `task` is Discrete, as those of [`MultiTask`](tolman_env::MultiTask) are.
    TaskEmbedding {
        /// How many numbers a latent has.
        latent_length: usize = 4,
        /// The first standard deviation of each.
        latent_std_init: f64 = 0.3,
        /// The weight of the bonus for the entropy of the latents.
        encoder_ent_coef: f64 = 1e-3,
        /// The weight of the bonus for the log-likelihood that the inference network gives them.
        inference_ce_coef: f64 = 1e-2,
        /// How many of the latest states the inference network reads.
        inference_window: usize = 4,
        /// The widths of its hidden layers.
        inference_net_arch: Vec<usize> = vec![64, 64],
    }
}

impl TaskEmbedding {
    pub(crate) fn learner(
        &self,
        ppo: &Ppo,
        settings: OnPolicySettings,
        setup: &Setup<'_>,
    ) -> Result<Box<dyn Learner>> {
        check::finite("task_embedding.latent_std_init", self.latent_std_init)?;
        check::positive("task_embedding.latent_std_init", self.latent_std_init)?;
        check::non_negative("task_embedding.encoder_ent_coef", self.encoder_ent_coef)?;
        check::non_negative("task_embedding.inference_ce_coef", self.inference_ce_coef)?;
        let shape = Shape::new(self, ppo, setup)?;
        let model = Embedded::new(self, ppo, shape.clone(), setup)?;
        let rule = Rule { embedding: self.clone(), ppo: ppo.clone() };
        let on_loop = |setup: &Setup<'_>| OnPolicy::new(model, rule, settings, setup);
        Ok(Box::new(LatentEpisodes::new(on_loop, shape, setup)?))
    }
}

struct Rule {
    embedding: TaskEmbedding,
    ppo: Ppo,
}

impl OnPolicyUpdate<Embedded> for Rule {
    fn add_bonuses(&self, model: &Embedded, rollout: &mut Rollout) {
        let guesses = model.guess(rollout);
        let weight = self.embedding.inference_ce_coef as f32;
        for (row, log_likelihood) in guesses.log_likelihoods() {
            rollout.add_to_reward(row, weight * log_likelihood);
        }
    }

    fn update(&self, model: &mut Embedded, update: RolloutUpdate<'_>) -> Result<u64> {
        let RolloutUpdate { rollout, progress, rng, metrics, means, interrupt, .. } = update;
        let TaskEmbedding { encoder_ent_coef, inference_ce_coef, .. } = self.embedding;
        let guesses = model.guess(rollout);
        // Measured before the inference network has learned from these steps.
        metrics.record("train/task_accuracy", model.task_accuracy(&guesses, rollout));

        let shape = model.shape.clone();
        let update = RolloutUpdate::new(rollout, progress, rng, (metrics, means), interrupt);
        let updates = self.ppo.improve(&mut model.networks, update, |networks, batch, rows| {
            let table =
                networks.networks.embedding.as_ref().expect("it holds the encoder").tracked();
            let encoded = shape.encode(table, batch.obs.flat());
            let bonus = guesses.log_likelihood(rows, encoded.latents) * inference_ce_coef
                + encoded.log_std.sum_dim(1) * encoder_ent_coef;
            let outputs = networks.forward_from(
                encoded.features.map(Input::from),
                batch,
                self.ppo.ent_coef != 0.0,
            );
            (outputs, Some(-Loss::from(bonus.mean())))
        })?;

        let mut rows = guesses.rows.clone();
        let learning_rate = self.ppo.learning_rate.at(progress);
        for _ in (0..self.ppo.n_epochs).take_while(|_| !interrupt.is_raised()) {
            rng.shuffle(&mut rows);
            for rows in rows.chunks(self.ppo.batch_size) {
                let loss = model.inference_loss(&guesses, rows);
                log_loss(means, "train/inference_loss", &loss);
                model.inference.descend(loss, learning_rate, self.ppo.max_grad_norm)?;
            }
        }
        metrics.record("train/latent_std", model.latent_std());
        Ok(updates)
    }
}
