use burn::tensor::{Device, Tensor};
use tolman_distributions::Distribution;
use tolman_distributions::tensor::SdeRows;
use tolman_policy::{Activation, Head, MlpSpec, Result, Visitor};
use tolman_spaces::{Layout, Rng};

use crate::{Init, Linearized, Mlp, Parameter, Rows};

/// The description of an [`ActorCritic`].
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct ActorCriticSpec {
    /// The widths of the first hidden layers, which both use.
    pub shared: Vec<usize>,
    /// The widths of the actor's own hidden layers.
    pub actor: Vec<usize>,
    /// The widths of the critic's own hidden layers.
    pub critic: Vec<usize>,
    /// What follows each hidden layer.
    pub activation: Activation,
    /// What the actor's output means.
    pub head: Head,
    /// Whether the first weights are orthogonal, not uniform.
    pub orthogonal: bool,
    /// The first value of each log standard deviation.
    pub log_std_init: f32,
}

/// The dense layers of a stochastic policy and of a state-value function.
#[derive(Debug)]
#[doc(hidden)]
pub struct ActorCritic {
    shared: Option<Mlp>,
    /// With gSDE, the actor's hidden layers stand apart, because the noise needs their output.
    latent: Option<Mlp>,
    actor: Mlp,
    log_std: Option<Parameter>,
    critic: Mlp,
    distribution: Distribution,
    /// The actor's layers as one stack.
    whole: MlpSpec,
    head: Head,
}

impl ActorCritic {
    /// Networks with fresh weights, for these actions. Actor and critic read `inputs` and
    /// `critic_inputs` features, which must be the same ones if they share layers.
    pub fn new(
        spec: &ActorCriticSpec,
        [inputs, critic_inputs]: [usize; 2],
        actions: &Layout,
        rng: &mut Rng,
        device: &Device,
    ) -> Result<Self> {
        let ActorCriticSpec { activation, head, .. } = *spec;
        let distribution = head.distribution(actions)?;
        let whole = MlpSpec::new(
            inputs,
            &[&spec.shared[..], &spec.actor].concat(),
            distribution.head_width(),
            activation,
        );
        whole.check()?;

        let mut build = |mlp, output_gain| {
            let init =
                if spec.orthogonal { Init::Orthogonal { output_gain } } else { Init::Uniform };
            Mlp::new(mlp, init, rng, device)
        };
        let (apart, joined) = if head.sde().is_some() {
            (&spec.actor[..], &[][..])
        } else {
            (&[][..], &spec.actor[..])
        };
        let trunk = spec.shared.last().map_or(inputs, |&width| width);
        let mut hidden = |inputs, sizes: &[usize]| {
            (!sizes.is_empty())
                .then(|| build(MlpSpec::hidden(inputs, sizes, activation), 1.0))
                .transpose()
        };
        let (shared, latent) = (hidden(inputs, &spec.shared)?, hidden(trunk, apart)?);
        let before_actor = apart.last().map_or(trunk, |&width| width);
        let before_critic = spec.shared.last().map_or(critic_inputs, |&width| width);
        let log_stds = head.parameters(whole.latent(), distribution.gaussians());
        Ok(Self {
            shared,
            latent,
            actor: build(
                MlpSpec::new(before_actor, joined, distribution.head_width(), activation),
                0.01,
            )?,
            log_std: (log_stds > 0)
                .then(|| Parameter::new(vec![spec.log_std_init; log_stds], device)),
            critic: build(MlpSpec::new(before_critic, &spec.critic, 1, activation), 1.0)?,
            distribution,
            whole,
            head,
        })
    }

    /// The parameters of each row's distribution over actions, and each row's value, from the
    /// actor's and the critic's features.
    pub fn forward(&self, features: [Tensor<2>; 2]) -> (Rows, Tensor<2>) {
        let [features, of_critic] = match (&self.shared, features) {
            (Some(layers), [features, _]) => {
                let both = layers.forward(features);
                [both.clone(), both]
            }
            (None, features) => features,
        };
        (self.rows(features, Parameter::tracked), self.critic.forward(of_critic))
    }

    /// The actor's side of [`forward`](Self::forward).
    pub fn forward_actor(&self, features: Tensor<2>) -> Rows {
        let features = self.shared.iter().fold(features, |x, layers| layers.forward(x));
        self.rows(features, Parameter::tracked)
    }

    /// The same with the weights held constant.
    pub fn infer_actor(&self, features: Tensor<2>) -> Rows {
        self.rows(self.infer_shared(features), Parameter::frozen)
    }

    fn infer_shared(&self, features: Tensor<2>) -> Tensor<2> {
        self.shared.iter().fold(features, |x, layers| layers.infer(x))
    }

    fn rows(&self, features: Tensor<2>, values: fn(&Parameter) -> Tensor<1>) -> Rows {
        let latent = self.latent.iter().fold(features, |x, layers| layers.run(x, values));
        let gaussians = self.distribution.gaussians();
        let log_std = self.log_std.as_ref().map(|log_std| match self.head.sde() {
            Some(sde) => SdeRows::new(&sde, latent.clone(), values(log_std), gaussians).log_std(),
            None => values(log_std).reshape([1, gaussians]),
        });
        Rows { head: self.actor.run(latent, values), log_std }
    }

    /// The actor around its present weights, on these features.
    pub fn linearize(&self, features: Tensor<2>) -> Linearized {
        let mut weights = Vec::new();
        self.actor_parameters().for_each(|block| weights.extend_from_slice(&block.values()));
        Linearized::new(self.actor_spec(), &weights, features, self.distribution.gaussians())
    }

    /// Each row's value, through which only the critic's own layers get a gradient.
    pub fn forward_critic(&self, features: Tensor<2>) -> Tensor<2> {
        self.critic.forward(self.infer_shared(features))
    }

    /// Each row's value, outside the graph.
    pub fn values(&self, features: Tensor<2>) -> Tensor<2> {
        self.critic.infer(self.infer_shared(features))
    }

    /// What each row's value is linear in: the input of the critic's last layer.
    pub fn value_features(&self, features: Tensor<2>) -> Tensor<2> {
        self.critic.latent(self.infer_shared(features))
    }

    /// How many of those there are.
    pub fn value_width(&self) -> usize {
        self.critic.spec().latent()
    }

    /// The distribution over actions.
    pub fn distribution(&self) -> &Distribution {
        &self.distribution
    }

    /// The acting part's layers, and what their output means.
    pub fn actor_spec(&self) -> (&MlpSpec, Head) {
        (&self.whole, self.head)
    }

    /// The log standard deviations, if any action is continuous.
    pub fn log_std(&self) -> Option<&Parameter> {
        self.log_std.as_ref()
    }

    /// The parameters of the acting part, in the order of its flat weights.
    pub fn actor_parameters(&self) -> impl Iterator<Item = &Parameter> {
        let layers = self.shared.iter().chain(&self.latent).chain([&self.actor]);
        layers.map(|layers| &layers.parameter).chain(&self.log_std)
    }

    /// Every parameter: the acting part's, then the critic's.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.actor_parameters().chain([&self.critic.parameter])
    }

    /// Shows every array of weights to a visitor.
    pub fn visit(&mut self, visit: &mut Visitor<'_>) {
        self.shared.iter_mut().for_each(|layers| _ = layers.visit("shared", 0, visit));
        let actor = self.latent.iter_mut().chain([&mut self.actor]);
        actor.fold(0, |first, layers| layers.visit("actor", first, visit));
        self.log_std.iter_mut().for_each(|log_std| log_std.visit("log_std", visit));
        self.critic.visit("critic", 0, visit);
    }

    /// Every parameter, to change them.
    pub fn parameters_mut(&mut self) -> Vec<&mut Parameter> {
        let layers = self.shared.iter_mut().chain(&mut self.latent).chain([&mut self.actor]);
        let actor = layers.map(|layers| &mut layers.parameter).chain(&mut self.log_std);
        actor.chain([&mut self.critic.parameter]).collect()
    }

    /// The acting part's, to change them.
    pub fn actor_parameters_mut(&mut self) -> Vec<&mut Parameter> {
        let mut all = self.parameters_mut();
        all.pop();
        all
    }
}
