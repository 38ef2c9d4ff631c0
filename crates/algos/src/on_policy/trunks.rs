use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{
    Encoder, EncoderPlan, Init, Observations, Packing, Parameter, Recurrent, Trunk, matrix, ops,
    read,
};
use tolman_policy::Visitor;
use tolman_spaces::Rng;
use tolman_train::{Result, Setup, check};

use super::Minibatch;
use crate::{ActorCriticPolicy, CriticMemory};

/// What comes before the dense layers of an actor and its critic.
pub(crate) struct Trunks {
    pub actor: Trunk,
    /// Without one, the critic reads what the actor's puts out.
    critic_encoder: Option<Encoder>,
    critic_memory: Option<Recurrent>,
    /// Whether the critic reads what the actor remembers.
    shares_memory: bool,
    /// The widths of the actor's and the critic's features.
    pub outputs: [usize; 2],
}

/// How a minibatch's rows divide into runs of steps, and the memory before each run.
pub(crate) struct Runs {
    pub packing: Packing,
    /// The actor's state, then any of the critic's.
    pub first: Tensor<2>,
}

/// What an actor's trunk puts out, outside the graph.
pub(crate) fn infer_features(trunk: &Trunk, batch: &Minibatch) -> Tensor<2> {
    let features = trunk.encoder.infer(&batch.obs);
    let Some((memory, runs)) = trunk.memory.as_ref().zip(batch.runs.as_ref()) else {
        return features;
    };
    memory.infer(features, &runs.packing, &runs.first_of(memory, 0)).0
}

impl Runs {
    /// The states of a memory whose columns begin here.
    fn first_of(&self, memory: &Recurrent, column: usize) -> Tensor<2> {
        self.first.clone().narrow(1, column, memory.spec().memory_width())
    }

    fn forward(&self, memory: &Recurrent, column: usize, features: Tensor<2>) -> Tensor<2> {
        memory.forward(features, &self.packing, &self.first_of(memory, column))
    }
}

impl Trunks {
    /// `rows` is how many pass through them in one update.
    pub fn new(
        policy: &ActorCriticPolicy,
        [actor, critic]: [&EncoderPlan; 2],
        rows: usize,
        setup: &Setup<'_>,
        rng: &mut Rng,
        device: &Device,
    ) -> Result<Self> {
        let init =
            if policy.ortho_init { Init::Orthogonal { output_gain: 1.0 } } else { Init::Uniform };
        let encoder = actor.build(init, rows, setup, rng, device)?;
        let has_weights = encoder.parameters().next().is_some();
        let is_apart = !actor.is_like(critic) || (has_weights && !policy.share_features_extractor);
        let critic_encoder =
            is_apart.then(|| critic.build(init, rows, setup, rng, device)).transpose()?;

        let of_critic = |kind| policy.memory.filter(|memory| memory.critic == kind);
        let (own, shares_memory) =
            (of_critic(CriticMemory::Own), of_critic(CriticMemory::Shared).is_some());
        check::that(
            !(shares_memory && is_apart),
            "memory.critic",
            "shared",
            "\"own\" or \"none\" for a critic with its own encoder or keys",
        )?;
        let mut build = |memory: Option<crate::Memory>, plan: &EncoderPlan| {
            memory.map(|memory| memory.build(plan.outputs(), rows, setup, rng, device)).transpose()
        };
        let size = |memory: Option<crate::Memory>, plan: &EncoderPlan| {
            memory.map_or(plan.outputs(), |memory| memory.size)
        };
        Ok(Self {
            actor: Trunk::new(encoder, build(policy.memory, actor)?),
            critic_memory: build(own, critic)?,
            outputs: [
                size(policy.memory, actor),
                size(own.or(of_critic(CriticMemory::Shared)), critic),
            ],
            critic_encoder,
            shares_memory,
        })
    }

    /// Whether actor and critic get the very same features, so that they can share layers.
    pub fn are_one(&self) -> bool {
        self.critic_encoder.is_none() && self.actor.memory.is_none()
    }

    /// The widths of the actor's and the critic's states.
    fn state_widths(&self) -> [usize; 2] {
        [&self.actor.memory, &self.critic_memory]
            .map(|memory| memory.as_ref().map_or(0, |memory| memory.spec().memory_width()))
    }

    pub fn memory_width(&self) -> usize {
        self.state_widths().iter().sum()
    }

    /// The actor's and the critic's features, through which the weights get a gradient.
    pub fn forward(&self, obs: &Observations, runs: Option<&Runs>) -> [Tensor<2>; 2] {
        let of_actor = self.actor.encoder.forward(obs);
        let of_critic =
            self.critic_encoder.as_ref().map_or_else(|| of_actor.clone(), |own| own.forward(obs));
        let Some(runs) = runs else { return [of_actor, of_critic] };
        self.recall([of_actor, of_critic], &runs.first, |memory, input, first| {
            memory.forward(input, &runs.packing, &first)
        })
    }

    /// The actor's alone.
    pub fn forward_actor(&self, batch: &Minibatch) -> Tensor<2> {
        let recurrent = self.actor.memory.iter().zip(&batch.runs);
        recurrent
            .fold(self.actor.encoder.forward(&batch.obs), |x, (own, runs)| runs.forward(own, 0, x))
    }

    /// The critic's alone, through which the actor's weights get no gradient.
    pub fn forward_critic(&self, batch: &Minibatch) -> Tensor<2> {
        let features = match &self.critic_encoder {
            _ if self.shares_memory => infer_features(&self.actor, batch),
            Some(own) => own.forward(&batch.obs),
            None => self.actor.encoder.infer(&batch.obs),
        };
        let recurrent = self.critic_memory.iter().zip(&batch.runs);
        recurrent.fold(features, |x, (own, runs)| runs.forward(own, self.state_widths()[0], x))
    }

    /// The critic's features, outside the graph. Each row's `memory` moves one step on.
    pub fn critic_features(
        &self,
        obs: &Observations,
        memory: &mut [f32],
        device: &Device,
    ) -> Tensor<2> {
        let of_critic = self.critic_encoder.as_ref().unwrap_or(&self.actor.encoder).infer(obs);
        if self.actor.memory.is_none() {
            return of_critic;
        }
        let of_actor = match self.critic_encoder {
            Some(_) => self.actor.encoder.infer(obs),
            None => of_critic.clone(),
        };
        let (packing, mut states) = (Packing::new(&vec![1; of_actor.dims()[0]]), Vec::new());
        let before = matrix(memory.to_vec(), self.memory_width(), device);
        let [_, features] = self.recall([of_actor, of_critic], &before, |memory, input, first| {
            let (outputs, last) = memory.infer(input, &packing, &first);
            states.push(last);
            outputs
        });
        let after = states.into_iter().reduce(ops::side_by_side).expect("the actor has memory");
        memory.copy_from_slice(&read(&after));
        features
    }

    /// Passes each side's features through its memory, from its part of the `first` states.
    fn recall(
        &self,
        [of_actor, of_critic]: [Tensor<2>; 2],
        first: &Tensor<2>,
        mut run: impl FnMut(&Recurrent, Tensor<2>, Tensor<2>) -> Tensor<2>,
    ) -> [Tensor<2>; 2] {
        let [actor_width, critic_width] = self.state_widths();
        let of_actor = (self.actor.memory.iter())
            .fold(of_actor, |x, memory| run(memory, x, first.clone().narrow(1, 0, actor_width)));
        let of_critic = match &self.critic_memory {
            Some(memory) => {
                run(memory, of_critic, first.clone().narrow(1, actor_width, critic_width))
            }
            None if self.shares_memory => of_actor.clone().without_autodiff(),
            None => of_critic,
        };
        [of_actor, of_critic]
    }

    /// The actor's parameters, then the critic's.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        let encoder = self.critic_encoder.iter().flat_map(Encoder::parameters);
        let memory = self.critic_memory.iter().flat_map(Recurrent::parameters);
        self.actor.parameters().chain(encoder).chain(memory)
    }

    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let encoder = self.critic_encoder.iter_mut().flat_map(Encoder::parameters_mut);
        let memory = self.critic_memory.iter_mut().flat_map(Recurrent::parameters_mut);
        self.actor.parameters_mut().chain(encoder).chain(memory)
    }

    pub fn visit(&mut self, visit: &mut Visitor<'_>) {
        self.actor.visit("actor", visit);
        self.critic_encoder.iter_mut().for_each(|own| own.visit("critic.encoder", visit));
        self.critic_memory.iter_mut().for_each(|own| own.visit("critic.memory", visit));
    }
}
