//! The settings of TD3's and SAC's networks, and the networks that they stand for.

use tolman_nn::{Init, Network, Optimized, OptimizerSpec, Target};
use tolman_spaces::Space;
use tolman_train::{Result, Setup, check};

use super::{ActionValues, Estimator};
use crate::NetArch;
use crate::off_policy::support;
use crate::parts::layers::check_dropout;
use crate::parts::{Builder, Critics, Layers, MAX_CRITICS};

/// Defines the settings of an actor and its critics: their own, then the common ones.
macro_rules! actor_and_critics {
    ($(#[$doc:meta])* $name:ident(net_arch = $widths:expr) { $($own:tt)* }) => {
        $crate::off_policy::off_policy_networks! {
            $(#[$doc])*
            $name {
                /// The widths of the hidden layers.
                net_arch: $crate::NetArch = $crate::NetArch::separate(&$widths),
                /// How many critics there are. Targets take the least of their values.
                n_critics: usize = 2,
                /// The keys of a Dict observation that the actor does not read.
                critic_only_keys: Vec<String> = Vec::new(),
                /// Give the critics `layer_norm`, whatever the actor has.
                critic_layer_norm: bool = false,
                /// Give them this `dropout`, as DroQ does.
                #[serde(alias = "dropout_rate")]
                critic_dropout: f64 = 0.0,
                /// Let the actor have `batch_renorm` too. One that starts from a policy without it cannot.
                actor_renorm: bool = true,
                /// Take the next values from copies that trail the critics, not from the critics themselves.
                target_critics: bool = true,
                /// Pass the present and the next pairs through the critics as one batch, so that their
                /// batch norms see both.
                joint_batch: bool = false,
                /// Each critic weighs this many evenly spaced returns, and does not predict their mean.
                n_atoms: Option<usize> = None,
                /// The lowest of those returns. The default range suits normalised rewards.
                v_min: f64 = -5.0,
                /// The highest of them.
                v_max: f64 = 5.0,
                $($own)*
            }
        }

        impl $name {
            fn design(&self) -> tolman_train::Result<$crate::action_values::Design<'_>> {
                Ok($crate::action_values::Design {
                    layers: self.into(),
                    optimizer: self.optimizer($crate::optimizer::TORCH_EPSILON)?,
                    net_arch: &self.net_arch,
                    n_critics: self.n_critics,
                    critic_only_keys: &self.critic_only_keys,
                    critic_layer_norm: self.critic_layer_norm,
                    critic_dropout: self.critic_dropout,
                    actor_renorm: self.actor_renorm,
                    target_critics: self.target_critics,
                    joint_batch: self.joint_batch,
                    atoms: self.n_atoms.map(|count| (count, self.v_min, self.v_max)),
                    estimator: $crate::action_values::Estimator::Least,
                })
            }
        }
    };
}
pub(crate) use actor_and_critics;

/// Those settings, whichever algorithm they are of.
pub(crate) struct Design<'a> {
    pub layers: Layers,
    pub optimizer: OptimizerSpec,
    pub net_arch: &'a NetArch,
    pub n_critics: usize,
    pub critic_only_keys: &'a [String],
    pub critic_layer_norm: bool,
    pub critic_dropout: f64,
    pub actor_renorm: bool,
    pub target_critics: bool,
    pub joint_batch: bool,
    /// The number, the lowest and the highest of a categorical critic's returns.
    pub atoms: Option<(usize, f64, f64)>,
    /// For critics without those.
    pub estimator: Estimator,
}

impl Design<'_> {
    /// An actor with so many outputs, and its critics, for minibatches of `rows`. Those of a Discrete
    /// action do not read it, and put out a value for each choice.
    pub fn build<'a>(
        &self,
        actor_outputs: usize,
        rows: usize,
        setup: &Setup<'a>,
    ) -> Result<(Network, ActionValues, Builder<'a>)> {
        let Self { ref layers, n_critics, joint_batch, .. } = *self;
        let (pi, qf) = self.net_arch.unshared()?;
        let allowed = format!("from 1 to {MAX_CRITICS}");
        check::that((1..=MAX_CRITICS).contains(&n_critics), "n_critics", n_critics, &allowed)?;
        let support = self.atoms.map(|(count, low, high)| support(count, low, high)).transpose()?;
        let estimator = support.map_or(self.estimator, Estimator::Categorical);

        let trunks = [layers.trunk(self.critic_only_keys, setup)?, layers.trunk(&[], setup)?];
        let mut of_actor = layers.clone();
        of_actor.batch_renorm.take_if(|_| !self.actor_renorm);
        let actor = of_actor.dense(trunks[0].outputs(), pi, actor_outputs)?;
        let of_critics = self.critic_layers()?;
        let (action_inputs, outputs) = match *setup.actions.space() {
            Space::Discrete { n, .. } => (0, n),
            _ => (setup.actions.features(), estimator.outputs()),
        };
        let critic = of_critics.dense(trunks[1].outputs() + action_inputs, qf, outputs)?;

        let alike = of_critics.onto(trunks[1].clone(), qf, outputs)?;
        let rows = rows.saturating_mul(n_critics << u8::from(joint_batch));
        let mut builder = Builder::new(layers, &alike, rows, setup)?;
        let [of_actor, trunk] = trunks.map(|trunk| builder.build(trunk, Init::Uniform));
        let actor = of_actor?.then(&builder.build(actor, builder.init)?)?;
        let critics = Critics::new(trunk?, &critic, n_critics, setup.actions, &mut builder)?
            .with_support(support);
        let values = ActionValues {
            target: self.target_critics.then(|| Target::of(&critics)),
            online: Optimized::new(critics, self.optimizer),
            estimator,
            n_critics,
            joint_batch,
        };
        Ok((actor, values, builder))
    }

    pub fn critic_layers(&self) -> Result<Layers> {
        check_dropout("critic_dropout", self.critic_dropout)?;
        let mut layers = self.layers.clone();
        if self.critic_dropout > 0.0 {
            layers.dropout = self.critic_dropout;
        }
        if self.critic_layer_norm {
            (layers.layer_norm, layers.rms_norm, layers.batch_norm) = (true, false, false);
        }
        Ok(layers)
    }
}
