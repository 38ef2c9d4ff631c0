use tolman_buffers::{Samples, View};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::ops::{self, side_by_side};
use tolman_nn::{Network, Optimized, Rowwise, Target, column, read, state};
use tolman_policy::{Graph, Head, NetworkSpec, Op};
use tolman_spaces::Rng;
use tolman_train::{
    Adapt, DeviceKind, Error, MetaUpdate, Model, Result, Setup, Trial, TrialUpdate, check,
};

use super::Pearl;
use super::posterior::Posterior;
use crate::optimizer::TORCH_EPSILON;
use crate::parts::critics::repeat_rows;
use crate::parts::replayed::actions;
use crate::parts::{Builder, Layers, Loader, continuous_elements, log_loss, normal_draws};
use crate::sac::Temperature;

/// An adaptation is a latent. The actor and the critics read it after the observation.
pub(super) struct Networks {
    actor: Optimized<Network>,
    judges: Optimized<Judges>,
    target: Target<Vec<Network>>,
    temperature: Temperature,
    /// The actor's graph without the latent.
    acting: Graph,
    loader: Loader,
    settings: Pearl,
}
state!(Networks { actor: "actor", judges: "", target: "critic_target.qf", temperature: "" });

/// What the critics' loss trains.
struct Judges {
    encoder: Network,
    critics: Vec<Network>,
}
state!(Judges { encoder: "context_encoder", critics: "critic.qf" });

impl Networks {
    pub fn new(settings: &Pearl, setup: &Setup<'_>) -> Result<Self> {
        let Pearl { ref policy, latent_length: latent, .. } = *settings;
        let actions = continuous_elements("pearl", setup)?;
        let layers = Layers::from(policy);
        layers.check_deterministic("the latent is folded into the actor's first layer", setup)?;
        let trunk = layers.trunk(&[], setup)?;
        if trunk.parameters() > 0 || trunk.has(|op| matches!(op, Op::Custom(_))) {
            return Err(Error::Setting(
                "pearl takes no images, encoders or memory, as its networks read plain numbers; \
                 maml and ppo-lstm do"
                    .into(),
            ));
        }
        let (obs, (pi, qf)) = (setup.observations.features(), policy.net_arch.unshared()?);
        let seen = obs.saturating_add(latent);
        let critic = layers.dense(seen.saturating_add(actions), qf, 1)?;
        let rows = settings.batch_size.max(settings.context_size);
        let rows = rows.saturating_mul(settings.meta_batch_size);
        let mut builder = Builder::new(&layers, &critic, rows, setup)?;
        let mut build = |graph| builder.build(graph, builder.init);
        let actor = build(layers.dense(seen, pi, 2 * actions)?)?;
        let critics = vec![build(critic.clone())?, build(critic)?];
        let encoder = layers.dense(2 * obs + actions + 1, &policy.context_net_arch, 2 * latent)?;
        let encoder = build(encoder)?;
        let (optimizer, loader) = (policy.optimizer(TORCH_EPSILON)?, builder.loader);
        let Pearl { ent_coef, target_entropy, .. } = *settings;
        Ok(Self {
            actor: Optimized::new(actor, optimizer),
            target: Target::of(&critics),
            judges: Optimized::new(Judges { encoder, critics }, optimizer),
            temperature: Temperature::new(ent_coef, target_entropy, actions, &loader.device)?,
            acting: layers.dense(obs, pi, 2 * actions)?,
            settings: settings.clone(),
            loader,
        })
    }

    /// The observations, actions, rewards and next observations of some steps.
    fn tensors(&self, steps: &Samples) -> [Tensor<2>; 4] {
        let [obs, next] =
            [&steps.obs, &steps.next_obs].map(|own| self.loader.observations(own).flat());
        let rewards = column(steps.rewards.clone(), &self.loader.device);
        [obs, actions(&steps.actions, &self.loader.device), rewards, next]
    }

    /// Steps to learn from, and for each of their trials some steps to infer its task from. As when
    /// adapting, the latter come from the episodes before some episode.
    fn draw(&self, trials: &[Trial], view: View<'_>, rng: &mut Rng) -> Result<[Samples; 2]> {
        let Pearl { meta_batch_size, batch_size, context_size, gamma, .. } = self.settings;
        let mut steps = Samples::empty(view.layout(), trials[0].episodes.action_layout());
        let mut context = steps.clone();
        for _ in 0..meta_batch_size {
            let trial = &trials[rng.below(trials.len())];
            let episodes = trial.episodes.episode_count();
            trial.sampler(0..episodes, gamma)?.append(batch_size, rng, view, &mut steps, None)?;
            let mut earlier = trial.sampler(0..1 + rng.below(episodes - 1), gamma)?;
            earlier.append(context_size, rng, view, &mut context, None)?;
        }
        Ok([steps, context])
    }
}

impl MetaUpdate for Networks {
    fn update(&mut self, update: TrialUpdate<'_>) -> Result<()> {
        let TrialUpdate { trials, view, progress, rng, means, .. } = update;
        let Pearl { meta_batch_size: tasks, batch_size, latent_length, kl_coef, .. } =
            self.settings;
        let [steps, context] = self.draw(trials, view, rng)?;
        let [obs, taken, rewards, next_obs] = self.tensors(&steps);
        let context = Tensor::cat(self.tensors(&context).into(), 1);
        let Self { actor, judges, target, temperature, loader, .. } = self;
        let mut draws = |shape| normal_draws(shape, rng, &loader.device);
        let learning_rate = self.settings.learning_rate.at(progress);
        means.add("train/learning_rate", learning_rate);
        let alpha = temperature.value(means);
        let soft_values = |critics: &[Network], seen, (actions, log_probs)| {
            let (log_probs, factor) = alpha.times(log_probs);
            ops::soft_minimum(
                Network::infer_all(critics, &side_by_side(seen, actions)),
                log_probs,
                factor,
            )
        };

        let posterior = Posterior::of(judges.encoder.forward(context), tasks);
        let latents = repeat_rows(posterior.latents(draws([tasks, latent_length])), batch_size);
        let seen = side_by_side(obs, latents.clone());
        let next_seen = side_by_side(next_obs, latents.without_autodiff());
        let next = ops::squashed_gaussian(actor.infer(next_seen.clone()), &draws(taken.dims()));
        let discounts = column(steps.discounts.clone(), &loader.device);
        let targets = soft_values(target, next_seen, next) * discounts + rewards;
        let outputs =
            Network::forward_all(&mut judges.critics, &side_by_side(seen.clone(), taken.clone()));
        let critic_loss = Rowwise::new(ops::huber(outputs, &targets, f32::INFINITY)).mean();
        let divergence = Rowwise::new(posterior.divergences()).mean();
        log_loss(means, "train/critic_loss", &critic_loss);
        log_loss(means, "train/latent_kl", &divergence);
        judges.descend(critic_loss + divergence * kl_coef, learning_rate, f64::INFINITY)?;

        let seen = seen.without_autodiff();
        let chosen = ops::squashed_gaussian(actor.forward(seen.clone()), &draws(taken.dims()));
        temperature.adapt(&chosen.1, learning_rate, means)?;
        let actor_loss = -Rowwise::new(soft_values(&judges.critics, seen, chosen)).mean();
        log_loss(means, "train/actor_loss", &actor_loss);
        actor.descend(actor_loss, learning_rate, f64::INFINITY)?;
        target.follow(&mut judges.critics, self.settings.tau);
        Ok(())
    }
}

impl Adapt for Networks {
    fn check_trial(&self, episodes: usize) -> Result<()> {
        check::that(episodes >= 2, "the number of episodes in a trial", episodes, "at least 2")
    }

    fn prior(&self, mut rng: Option<&mut Rng>) -> Vec<f32> {
        let draw = |_| rng.as_mut().map_or(0.0, |rng| rng.normal() as f32);
        (0..self.settings.latent_length).map(draw).collect()
    }

    fn adapt(&self, trial: &Trial, view: View<'_>, rng: Option<&mut Rng>) -> Result<Vec<f32>> {
        let mut context = Samples::empty(view.layout(), trial.episodes.action_layout());
        trial.sampler(0..trial.length, self.settings.gamma)?.append_all(view, &mut context)?;
        let factors = self.judges.encoder.infer(Tensor::cat(self.tensors(&context).into(), 1));
        let draws = column(self.prior(rng), &self.loader.device).transpose();
        Ok(read(&Posterior::of(factors, 1).latents(draws)).to_vec())
    }

    /// A latent is a constant input, so it only moves the first layer's bias.
    fn adapted_weights(&self, latent: &[f32]) -> Result<Vec<f32>> {
        let length = self.settings.latent_length;
        check::that(
            latent.len() == length,
            "a latent's length",
            latent.len(),
            &length.to_string(),
        )?;
        let [inputs, outputs] = [0, 1].map(|step| self.acting.steps()[step].shape.width());
        let mut weights = read(&self.actor.weights()).to_vec();
        let own = inputs * outputs;
        let rows = Vec::from_iter(weights.drain(own..own + length * outputs));
        for (value, row) in latent.iter().zip(rows.chunks_exact(outputs)) {
            weights[own..].iter_mut().zip(row).for_each(|(bias, weight)| *bias += value * weight);
        }
        Ok(weights)
    }
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(self.acting.clone(), Head::MeanAndStd, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        weights.extend(self.adapted_weights(&self.prior(None)).expect("the prior has its length"));
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
