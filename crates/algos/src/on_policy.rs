//! The settings that on-policy algorithms have in common.

use tolman_nn::OptimizerSpec;
use tolman_policy::{Activation, Graph, Head, MlpSpec, Sde};
use tolman_train::{Result, check};

use crate::optimizer::TORCH_EPSILON;
use crate::parts::Layers;
use crate::parts::layers::network_settings;
use crate::sde::noise_period;
use crate::{CriticMemory, Memory, NetArch, OptimizerClass, OptimizerKwargs};

network_settings! {
    /// The networks of an on-policy algorithm: SB3's `policy_kwargs`, and a run file's `[policy]`.
    ActorCriticPolicy(activation = Activation::Tanh) {
        /// The widths of the hidden layers.
        net_arch: NetArch = NetArch::separate(&[64, 64]),
        /// Start from orthogonal weights, not uniform ones.
        ortho_init: bool = true,
        /// The first value of each log standard deviation.
        log_std_init: f64 = 0.0,
        /// With gSDE, learn a spread for each feature and action, not for each feature alone.
        full_std: bool = true,
        /// With gSDE, let spreads above 1 grow only like a logarithm.
        use_expln: bool = false,
        /// With gSDE, let the variance pass gradient to the features.
        learn_features: bool = false,
        /// Bring continuous actions within their bounds by `tanh`, not by clipping.
        squash_output: bool = false,
        /// The keys of a Dict observation that the actor does not read.
        critic_only_keys: Vec<String> = Vec::new(),
        /// If false, actor and critic each have their own encoder and copy of `net_arch.shared`. They
        /// also do with `critic_only_keys`, and have their own copies with `memory`.
        share_features_extractor: bool = true,
        /// Replaces the algorithm's own choice of optimizer.
        optimizer_class: Option<OptimizerClass> = None,
        /// The optimizer's constants. As in SB3, giving any makes Adam's default `eps` 1e-8, not 1e-5.
        optimizer_kwargs: Option<OptimizerKwargs> = None,
    }
}

impl ActorCriticPolicy {
    /// What the actor's output means, given the algorithm's settings of these names.
    pub fn head(&self, use_sde: bool, sde_sample_freq: i64) -> Result<Head> {
        let mut sde = Sde::default();
        (sde.full_std, sde.use_expln, sde.learn_features) =
            (self.full_std, self.use_expln, self.learn_features);
        let squash = self.squash_output;
        let period = noise_period(sde_sample_freq)?;
        Ok(if use_sde {
            Head::Sde { squash, sde, period, clip_mean: None }
        } else {
            Head::Independent { squash }
        })
    }

    /// The shared graph, the actor's and the critic's. With no steps in the first but its input, the others read
    /// the observation.
    pub(crate) fn graphs(&self, [seen, all]: [Graph; 2], outputs: usize) -> Result<[Graph; 3]> {
        let layers = Layers::from(self);
        let NetArch { shared: common, pi, vf } = &self.net_arch;
        let is_apart = seen != all || (seen.parameters() > 0 && !self.share_features_extractor);
        let of_critic = self.memory.map(|memory| memory.critic);
        let shares_memory = of_critic == Some(CriticMemory::Shared);
        let allowed = "\"own\" or \"none\" for a critic with its own encoder or keys";
        check::that(!(shares_memory && is_apart), "memory.critic", "shared", allowed)?;
        let shares_layers = self.share_features_extractor && !is_apart && self.memory.is_none();
        let (common, copied) = common.split_at(if shares_layers { common.len() } else { 0 });

        let mut shared = Graph::default();
        let mut actor = seen;
        let mut critic = all;
        if !is_apart {
            shared = if shares_memory { layers.with_memory(actor)? } else { actor }.within("actor");
            shared = shared.then(&layers.hidden(shared.outputs(), common)?.within("shared"))?;
            (actor, critic) = (Graph::input(shared.outputs())?, Graph::input(shared.outputs())?);
        }
        if !shares_memory {
            actor = layers.with_memory(actor)?;
        }
        if of_critic == Some(CriticMemory::Own) {
            critic = layers.with_memory(critic)?;
        }
        if let Some(Memory { critic: CriticMemory::Linear, size, .. }) = self.memory {
            critic = critic.then(
                &MlpSpec::new(critic.outputs(), &[], size, self.activation)
                    .try_into()
                    .map(|graph: Graph| graph.within("linear"))?,
            )?;
        }
        let actor = layers.onto(actor, &[copied, pi].concat(), outputs)?;
        if !is_apart {
            // They act as one, which has the limits of one network.
            shared.then(&actor)?;
        }
        Ok([shared, actor, layers.onto(critic, &[copied, vf].concat(), 1)?])
    }

    /// The optimizer. `rms_prop_eps` is set if the algorithm's own choice is RMSprop, and not Adam.
    pub fn optimizer(&self, rms_prop_eps: Option<f64>) -> Result<OptimizerSpec> {
        let (class, epsilon) = match (self.optimizer_class, rms_prop_eps) {
            (None, Some(epsilon)) => (OptimizerClass::RmsProp, epsilon),
            (None | Some(OptimizerClass::Adam), _) if self.optimizer_kwargs.is_none() => {
                (OptimizerClass::Adam, 1e-5)
            }
            (class, _) => (class.unwrap_or(OptimizerClass::Adam), TORCH_EPSILON),
        };
        self.optimizer_kwargs.unwrap_or_default().resolve(class, epsilon)
    }
}

/// Checks how the three losses of an actor-critic are weighed, and their gradient is limited.
pub(crate) fn check_objective(ent_coef: f64, vf_coef: f64, max_grad_norm: f64) -> Result<()> {
    check::finite("ent_coef", ent_coef)?;
    check::non_negative("vf_coef", vf_coef)?;
    check::positive("max_grad_norm", max_grad_norm)
}
