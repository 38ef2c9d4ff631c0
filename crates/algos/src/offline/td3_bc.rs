//! TD3+BC (Fujimoto and Gu, 2021): TD3 whose actor stays near the recorded actions. With its
//! penalties set it is ReBRAC (Tarasov and others, 2023).

use tolman_buffers::Sampler;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Rowwise, column};
use tolman_train::{
    Algorithm, Learner, Means, Offline, OfflineSettings, OfflineUpdate, ReplayUpdate, Result,
    Setup, check,
};

use super::{continuous_elements, offline_settings};
use crate::action_values::value_scale;
use crate::parts::replayed::actions;
use crate::parts::{Replayed, log_loss, normal_draws};
use crate::td3::{Networks, Smoothing};

offline_settings! {
    /// TD3+BC's settings, for continuous actions with finite bounds. The defaults are d3rlpy's.
    Td3Bc("td3-bc", learning_rate = 3e-4) {
        /// The weight of the values, over their mean size, beside the mean squared distance from the
        /// recorded actions.
        alpha: f64 = 2.5,
        /// Takes the place of `alpha`, as in ReBRAC: the least value has the weight 1, and the
        /// summed squared distance this one. Its paper has 0.001.
        actor_beta: Option<f64> = None,
        /// ReBRAC's penalty on a target for the squared distance from the next recorded action. Its
        /// paper has 0.01.
        critic_beta: f64 = 0.0,
        /// The critics' updates for each of the actor's and the targets'.
        policy_delay: u64 = 2,
        /// The deviation of the noise that smooths the target's action.
        target_policy_noise: f64 = 0.2,
        /// The limit on that noise.
        target_noise_clip: f64 = 0.5,
    }
}

impl Td3Bc {
    fn build(&self, settings: OfflineSettings, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        check::non_negative("alpha", self.alpha)?;
        self.actor_beta.iter().try_for_each(|&beta| check::non_negative("actor_beta", beta))?;
        check::non_negative("critic_beta", self.critic_beta)?;
        check::count("policy_delay", self.policy_delay)?;
        self.smoothing().check()?;
        Ok(Box::new(Offline::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }

    fn smoothing(&self) -> Smoothing {
        Smoothing { noise: self.target_policy_noise, clip: self.target_noise_clip }
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let actions = continuous_elements(self.name(), setup)?;
        Networks::new(&self.policy.design()?, actions, self.rows(), &None, setup)
    }

    /// One update, with standard normal `draws` for the target's actions. `recorded` has the next
    /// recorded actions, and a column that is 0 where there is none.
    pub(crate) fn learn(
        &self,
        networks: &mut Networks,
        batch: &Replayed<'_>,
        draws: Tensor<2>,
        recorded: Option<[Tensor<2>; 2]>,
        progress: f64,
        means: &mut Means,
    ) -> Result<()> {
        let [actor_rate, critic_rate] = self.rates(progress, means);
        let no_penalty = (batch.rewards.clone(), 0.0);
        let next_actions = networks.next_actions(batch, draws, self.smoothing());
        let penalty = recorded.map_or(no_penalty.clone(), |[recorded, is_known]| {
            let distances = (next_actions.clone() - recorded).square().sum_dim(1);
            (distances * is_known, self.critic_beta as f32)
        });
        networks.improve_critics(batch, next_actions, penalty, critic_rate, means)?;

        if (networks.critics.online.steps() - 1).is_multiple_of(self.policy_delay) {
            let actions = batch.forward(&mut networks.actor).tanh();
            let (judges, of_values, of_distance) = match self.actor_beta {
                None => (1, self.alpha, 1.0),
                Some(beta) => (self.policy.n_critics, 1.0, beta * actions.dims()[1] as f64),
            };
            let values = networks.critics.soft_values(judges, batch, actions.clone(), no_penalty);
            let scaled = values.clone() / value_scale(&values).clamp_min(f32::MIN_POSITIVE);
            let distance = (Rowwise::new(actions) - &batch.actions).square().mean();
            log_loss(means, "train/bc_loss", &distance);
            let loss = distance * of_distance + Rowwise::new(scaled).mean() * -of_values;
            networks.improve_actor(loss, actor_rate, means)?;
            networks.follow(self.tau);
        }
        Ok(())
    }
}

impl OfflineUpdate<Networks> for Td3Bc {
    fn update(
        &self,
        networks: &mut Networks,
        update: ReplayUpdate<'_>,
        source: &Sampler,
    ) -> Result<()> {
        let batch = Replayed::new(update.batch, update.traces, &networks.loader);
        let device = &networks.loader.device;
        let draws = normal_draws(batch.actions.dims(), update.rng, device);
        let recorded = (self.critic_beta > 0.0).then(|| {
            let (next, is_known) = source.next_actions(update.batch);
            [actions(&next, device), column(is_known, device)]
        });
        self.learn(networks, &batch, draws, recorded, update.progress, update.means)
    }
}
