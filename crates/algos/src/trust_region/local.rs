use tolman_distributions::tensor::{fisher_product, kl};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Linearized, Parameter, Rows, gradient, ops, scalar, set_flat};
use tolman_train::{Error, Result};

use super::conjugate::dot;
use crate::on_policy::{Minibatch, Networks, infer_features};

/// How far an encoder's and a memory's weights are moved to see how their features change. It is
/// well above the rounding of an `f32`, and well below the size of the weights.
const NUDGE: f64 = 1e-2;

/// The actor around its present weights, on one batch. Directions are laid out as its flat weights.
pub(crate) struct LocalModel<'a> {
    batch: &'a Minibatch,
    weights: Vec<f32>,
    /// How many of them come before the dense layers.
    of_trunk: usize,
    old: Rows,
    layers: Linearized,
}

impl<'a> LocalModel<'a> {
    pub fn new(networks: &Networks, batch: &'a Minibatch) -> Self {
        let (trunk, mut weights) = (&networks.trunks.actor, Vec::new());
        networks.actor_parameters().for_each(|block| weights.extend_from_slice(&block.values()));
        Self {
            of_trunk: trunk.parameters().map(|block| block.values().len()).sum(),
            old: networks.infer_actor(batch),
            layers: networks.actor_critic.linearize(infer_features(trunk, batch)),
            weights,
            batch,
        }
    }

    /// The mean of each advantage times the ratio of its action's new probability to the old.
    fn objective(&self, networks: &Networks, rows: &Rows) -> Tensor<1> {
        let Minibatch { samples, old_log_probs, advantages, .. } = self.batch;
        let log_probs = ops::log_prob(networks.actor_critic.distribution(), rows, samples);
        ops::weighted_mean((log_probs - old_log_probs.clone()).exp(), advantages)
    }

    pub fn objective_and_gradient(&self, networks: &Networks) -> Result<(f32, Vec<f64>)> {
        let objective = self.objective(networks, &networks.forward_actor(self.batch));
        let (value, gradient) = (scalar(&objective), actor_gradient(networks, objective));
        if !dot(&gradient, &gradient).is_finite() {
            return Err(Error::NotFinite("gradient"));
        }
        Ok((value, gradient))
    }

    /// The objective where the actor is now, and its mean KL divergence from where it was.
    pub fn objective_and_kl(&self, networks: &Networks) -> (f32, f32) {
        let rows = networks.infer_actor(self.batch);
        let kl = kl(networks.actor_critic.distribution(), &rows, &self.old).mean();
        (scalar(&self.objective(networks, &rows)), scalar(&kl))
    }

    /// F v = Jᵀ M J v, which needs no second derivative: J says how the weights move each row's
    /// distribution, and M is that distribution's own Fisher matrix, which has a closed form.
    pub fn fisher_product(&self, networks: &Networks, direction: &[f64]) -> Vec<f64> {
        let (of_trunk, of_layers) = direction.split_at(self.of_trunk);
        let of_layers: Vec<_> = of_layers.iter().map(|&x| x as f32).collect();
        let change = self.layers.change(&of_layers, self.feature_change(networks, of_trunk));
        let pull = fisher_product(networks.actor_critic.distribution(), &self.old, &change);

        let rows = networks.forward_actor(self.batch);
        let count = rows.head.dims()[0] as f32;
        let spreads = rows.log_std.zip(pull.log_std).map(|(own, pull)| (own * pull).sum());
        let overlap = spreads.into_iter().fold((rows.head * pull.head).sum(), Tensor::add);
        actor_gradient(networks, overlap / count)
    }

    /// By central differences, since an encoder may be anyone's code.
    fn feature_change(&self, networks: &Networks, direction: &[f64]) -> Option<Tensor<2>> {
        let length = NUDGE / dot(direction, direction).sqrt();
        length.is_finite().then(|| {
            let [ahead, behind] = [length, -length].map(|length| {
                let mut trunk = networks.trunks.actor.clone();
                self.put(trunk.parameters_mut(), direction, length);
                infer_features(&trunk, self.batch)
            });
            (ahead - behind) / (2.0 * length)
        })
    }

    /// Puts the actor this far along a direction from where it was.
    pub fn move_actor(&self, networks: &mut Networks, direction: &[f64], length: f64) {
        self.put(networks.actor_parameters_mut(), direction, length);
    }

    pub fn restore_actor(&self, networks: &mut Networks) {
        set_flat(networks.actor_parameters_mut(), &self.weights);
    }

    fn put<'p>(&self, to: impl Iterator<Item = &'p mut Parameter>, direction: &[f64], length: f64) {
        let moved =
            self.weights.iter().zip(direction).map(|(x, along)| x + (length * along) as f32);
        set_flat(to, &moved.collect::<Vec<_>>());
    }
}

fn actor_gradient(networks: &Networks, value: Tensor<1>) -> Vec<f64> {
    gradient(value, networks.actor_parameters()).into_iter().map(f64::from).collect()
}
