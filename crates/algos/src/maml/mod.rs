//! First-order model-agnostic meta-learning (Finn, Abbeel and Levine, 2017): weights from which a few
//! steps of the policy gradient solve any task of a family.

mod baseline;

use std::ops::Range;

use tolman_buffers::{Samples, View};
use tolman_distributions::Distribution;
use tolman_env::TrialPlace;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{
    Init, Input, Network, Optimized, Packing, Parameter, Rows, Rowwise, State, column, gradient,
    matrix, ops, read_into, set_flat, state,
};
use tolman_policy::{Head, NetworkSpec};
use tolman_spaces::Rng;
use tolman_train::{
    Adapt, Algorithm, DeviceKind, Learner, Means, Meta, MetaSettings, MetaUpdate, Model, Result,
    Schedule, Setup, Trial, TrialUpdate, check,
};

use crate::off_policy::off_policy_networks;
use crate::optimizer::TORCH_EPSILON;
use crate::parts::{Builder, Layers, Loader, log_exp, log_loss, penalties, standardize};
use crate::settings::settings;

const HEAD: Head = Head::Independent { squash: false };

settings! {
    /// MAML's settings, for any observation and action space in a family of tasks.
    Maml {
        /// The optimizer's step size, for the weights that every trial starts from.
        learning_rate: Schedule = 1e-3.into(),
        /// The size of each plain gradient step within a trial.
        inner_learning_rate: f64 = 0.1,
        /// How many such steps there are. They divide a trial's episodes into equal parts.
        adaptation_steps: usize = 1,
        /// The trials, of any environments, between updates.
        n_trials: u64 = 8,
        /// The discount.
        gamma: f64 = 0.99,
        /// How many of the latest episodes the logged means cover.
        stats_window_size: usize = 100,
        /// The updates between rows of the log.
        log_interval: u64 = 1,
        /// The network.
        policy: MamlPolicy = MamlPolicy::default(),
    }
}

off_policy_networks! {
    /// MAML's network: a run file's `[policy]`.
    MamlPolicy {
        /// The widths of the hidden layers.
        net_arch: Vec<usize> = vec![100, 100],
        /// The first value of each log standard deviation.
        log_std_init: f64 = 0.0,
    }
}

impl Algorithm for Maml {
    const NAMES: &'static [&'static str] = &["maml"];

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check::non_negative("inner_learning_rate", self.inner_learning_rate)?;
        check::count("adaptation_steps", self.adaptation_steps as u64)?;
        check::finite("log_std_init", self.policy.log_std_init)?;
        let layers = Layers::from(&self.policy);
        layers
            .check_deterministic("each task's weights must be all there is to its policy", setup)?;

        let distribution = HEAD.distribution(setup.actions)?;
        let graph = layers.graph(&self.policy.net_arch, distribution.head_width(), setup)?;
        let mut builder = Builder::new(&layers, &graph, 1, setup)?;
        let network = builder.build(graph, Init::Orthogonal { output_gain: 0.01 })?;
        let log_std = vec![self.policy.log_std_init as f32; distribution.gaussians()];
        let log_std = (!log_std.is_empty()).then(|| Parameter::new(log_std, network.device()));
        let actor =
            Optimized::new(Actor { network, log_std }, self.policy.optimizer(TORCH_EPSILON)?);
        let model = Start { actor, distribution, loader: builder.loader, settings: self.clone() };
        Ok(Box::new(Meta::new(model, MetaSettings::new(self.n_trials, self.log_interval), setup)?))
    }
}

#[derive(Clone)]
struct Actor {
    network: Network,
    log_std: Option<Parameter>,
}
state!(Actor { network: "actor", log_std: "log_std" });

/// The weights that every trial starts from. An adaptation is a whole set of weights.
struct Start {
    actor: Optimized<Actor>,
    distribution: Distribution,
    loader: Loader,
    settings: Maml,
}
state!(Start { actor: "" });

impl Start {
    /// Which part of a trial an episode lies in, which is how many steps have been taken before it.
    fn part(&self, episode: usize, length: usize) -> usize {
        (episode as u128 * (self.settings.adaptation_steps as u128 + 1) / length as u128) as usize
    }

    /// The episodes that were played with a trial's latest weights.
    fn latest_part(&self, trial: &Trial) -> Range<usize> {
        let end = trial.episodes.episode_count();
        let part = |episode| self.part(episode, trial.length);
        (0..end).take_while(|&episode| part(episode) < part(end - 1)).count()..end
    }

    /// The policy gradient at those weights, from those episodes, as that of a loss, which it logs.
    fn gradient(&self, trial: &Trial, view: View<'_>, means: &mut Means) -> Result<Vec<f32>> {
        let (episodes, device) = (self.latest_part(trial), &self.loader.device);
        let lengths = trial.episodes.episodes().skip(episodes.start).map(|own| own.length);
        let lengths = Vec::from_iter(lengths);
        let mut steps = Samples::empty(view.layout(), trial.episodes.action_layout());
        trial.sampler(episodes, self.settings.gamma)?.append_all(view, &mut steps)?;
        let (rows, width) = (steps.obs.rows(), self.distribution.sample_width());
        let samples = &trial.samples[trial.samples.len() - rows * width..];
        let is_sound = samples.chunks(width).all(|sample| self.distribution.allows(sample));
        check::that(is_sound, "an action of a trial", "impossible", "within its space")?;
        let mut advantages = baseline::advantages(&steps, &lengths);
        standardize(&mut advantages);

        let mut actor = Actor::clone(&self.actor);
        set_flat(actor.parameters(), &self.adapted_weights(&trial.adaptation)?);
        let (obs, packing) = (self.loader.observations(&steps.obs), Packing::new(&lengths));
        let mut input = Input::from(&obs);
        let memory = actor.network.graph().memory_width();
        if memory > 0 {
            input = input.in_sequences(&packing, Tensor::zeros([lengths.len(), memory], device));
        }
        let masks = penalties(&self.distribution, &steps.obs, 0..rows, device);
        let outputs = Rows {
            head: masks.into_iter().fold(actor.network.forward(input), Tensor::add),
            log_std: actor.log_std.as_ref().map(|log_std| log_std.tracked().unsqueeze()),
        };
        let samples = matrix(samples.into(), width, device);
        let log_probs = Rowwise::new(ops::log_prob(&self.distribution, &outputs, &samples));
        let loss = -(log_probs * &column(advantages, device)).mean();
        log_loss(means, "train/policy_loss", &loss);
        Ok(gradient(loss.into(), &actor.parameters()))
    }
}

impl Adapt for Start {
    fn check_trial(&self, episodes: usize) -> Result<()> {
        let steps = self.settings.adaptation_steps;
        let least = steps.saturating_add(1).saturating_mul(2);
        let allowed = format!(
            "at least {least} with adaptation_steps {steps}; a built-in family takes it from env_kwargs.episodes"
        );
        // A lone episode would be its own baseline.
        check::that(episodes >= least, "the number of episodes in a trial", episodes, &allowed)
    }

    fn adapts_after(&self, TrialPlace { episode, episodes }: TrialPlace) -> bool {
        self.part(episode + 1, episodes) > self.part(episode, episodes)
    }

    fn prior(&self, _: Option<&mut Rng>) -> Vec<f32> {
        let mut weights = Vec::new();
        self.actor_weights(&mut weights);
        weights
    }

    fn adapt(&self, trial: &Trial, view: View<'_>, _: Option<&mut Rng>) -> Result<Vec<f32>> {
        let rate = self.settings.inner_learning_rate as f32;
        let slopes = self.gradient(trial, view, &mut Means::default())?;
        Ok(trial
            .adaptation
            .iter()
            .zip(slopes)
            .map(|(weight, slope)| weight - rate * slope)
            .collect())
    }

    fn adapted_weights(&self, adaptation: &[f32]) -> Result<Vec<f32>> {
        let count = self.actor.network.graph().parameters() + self.distribution.gaussians();
        let given = adaptation.len();
        check::that(given == count, "the number of adapted weights", given, &count.to_string())?;
        Ok(adaptation.into())
    }
}

impl MetaUpdate for Start {
    /// To first order, the gradient for the start is that for the adapted weights.
    fn update(&mut self, update: TrialUpdate<'_>) -> Result<()> {
        let TrialUpdate { trials, view, progress, means, .. } = update;
        let mut mean = vec![0.0; trials[0].adaptation.len()];
        for trial in trials {
            let slopes = mean.iter_mut().zip(self.gradient(trial, view, means)?);
            slopes.for_each(|(mean, slope)| *mean += slope / trials.len() as f32);
        }
        let mut slopes = Actor::clone(&self.actor);
        set_flat(slopes.parameters(), &mean);
        let slopes = slopes.parameters().iter().map(|own| Some(own.frozen())).collect();
        let learning_rate = self.settings.learning_rate.at(progress);
        means.add("train/learning_rate", learning_rate);
        self.actor.log_std.iter().for_each(|own| log_exp(means, "train/std", own.frozen()));
        Ok(self.actor.descend_along(slopes, learning_rate)?)
    }
}

impl Model for Start {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(self.actor.network.graph().clone(), HEAD, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        let log_std = self.actor.log_std.as_ref().map(Parameter::frozen);
        read_into(weights, [self.actor.network.weights()].into_iter().chain(log_std));
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
