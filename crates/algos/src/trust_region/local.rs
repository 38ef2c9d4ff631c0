use tolman_distributions::tensor::{SdeRows, fisher_product, kl};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Input, Linearized, Parameter, Rows, Rowwise, gradient, ops, scalar, set_flat};
use tolman_train::{Error, Model, Result};

use super::conjugate::dot;
use crate::parts::{ActorCritic, Minibatch};

/// The actor around its present weights, on one batch. Directions are laid out as its flat weights.
pub(crate) struct LocalModel<'a> {
    batch: &'a Minibatch,
    weights: Vec<f32>,
    /// How many of them are the graph's. The log standard deviations follow.
    of_graph: usize,
    old: Rows,
    graph: Linearized<'a>,
    sde: Option<SdeRows>,
}

impl<'a> LocalModel<'a> {
    pub fn new(model: &ActorCritic, batch: &'a Minibatch) -> Result<Self> {
        let actor = &model.networks.actor;
        let mut weights = Vec::new();
        model.actor_weights(&mut weights);
        let steps = model.up_to(actor.shown_graph());
        let mut input = Input::from(&batch.obs);
        if let Some(runs) = &batch.runs {
            input = input.in_sequences(&runs.packing, runs.first.clone());
        }
        let graph = Linearized::new(&steps, &weights, input, &model.loader.device)?;
        let parts = model.network_spec().head.sde().zip(actor.split(graph.output()).1);
        let sde = parts.zip(model.networks.log_std.as_ref()).map(|((sde, latent), log_std)| {
            SdeRows::new(&sde, latent, log_std.frozen(), model.distribution().gaussians())
        });
        Ok(Self {
            of_graph: steps.parameters(),
            old: model.infer_actor(batch),
            graph,
            sde,
            weights,
            batch,
        })
    }

    /// The mean of each advantage times the ratio of its action's new probability to the old.
    fn objective(&self, model: &ActorCritic, rows: &Rows) -> Tensor<1> {
        let Minibatch { samples, old_log_probs, advantages, .. } = self.batch;
        let log_probs = Rowwise::new(ops::log_prob(model.distribution(), rows, samples));
        ((log_probs - old_log_probs).exp() * advantages).mean().into()
    }

    pub fn objective_and_gradient(&self, model: &mut ActorCritic) -> Result<(f32, Vec<f64>)> {
        let rows = model.forward_actor(self.batch);
        let objective = self.objective(model, &rows);
        let value = scalar(&objective);
        let gradient = actor_gradient(model, objective);
        if !dot(&gradient, &gradient).is_finite() {
            return Err(Error::NotFinite("gradient"));
        }
        Ok((value, gradient))
    }

    /// The objective where the actor is now, and its mean KL divergence from where it was.
    pub fn objective_and_kl(&self, model: &ActorCritic) -> (f32, f32) {
        let rows = model.infer_actor(self.batch);
        let kl = kl(model.distribution(), &rows, &self.old).mean();
        (scalar(&self.objective(model, &rows)), scalar(&kl))
    }

    /// F v = Jᵀ M J v, which needs no second derivative: J says how the weights move each row's
    /// distribution, and M is that distribution's own Fisher matrix, which has a closed form.
    pub fn fisher_product(&self, model: &mut ActorCritic, direction: &[f64]) -> Vec<f64> {
        let pull = fisher_product(model.distribution(), &self.old, &self.change(model, direction));
        let rows = model.forward_actor(self.batch);
        let count = rows.head.dims()[0] as f32;
        let spreads = rows.log_std.zip(pull.log_std).map(|(own, pull)| (own * pull).sum());
        let overlap = spreads.into_iter().fold((rows.head * pull.head).sum(), Tensor::add);
        actor_gradient(model, overlap / count)
    }

    /// J v.
    fn change(&self, model: &ActorCritic, direction: &[f64]) -> Rows {
        let direction: Vec<_> = direction.iter().map(|&x| x as f32).collect();
        let (of_graph, of_head) = direction.split_at(self.of_graph);
        let (head, latent) = model.networks.actor.split(self.graph.change(of_graph));
        let of_head = (!of_head.is_empty())
            .then(|| Parameter::new(of_head.into(), &model.loader.device).frozen());
        let log_std = of_head.map(|of_head| match &self.sde {
            Some(sde) => sde.log_std_change(of_head, latent),
            None => of_head.unsqueeze(),
        });
        Rows { head, log_std }
    }

    /// Puts the actor this far along a direction from where it was.
    pub fn move_actor(&self, model: &mut ActorCritic, direction: &[f64], length: f64) {
        let moved =
            self.weights.iter().zip(direction).map(|(x, along)| x + (length * along) as f32);
        set_flat(model.actor_parameters(), &moved.collect::<Vec<_>>());
    }

    pub fn restore_actor(&self, model: &mut ActorCritic) {
        set_flat(model.actor_parameters(), &self.weights);
    }
}

fn actor_gradient(model: &mut ActorCritic, value: Tensor<1>) -> Vec<f64> {
    gradient(value, &model.actor_parameters()).into_iter().map(f64::from).collect()
}
