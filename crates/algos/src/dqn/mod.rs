//! Deep Q-learning (Mnih and others, 2015), with each part of Rainbow (Hessel and others, 2018)
//! and of fixed and implicit quantiles as a switch.

mod head;
mod networks;
mod q_network;

pub(crate) use head::Estimates;
pub use head::ValueHead;
pub(crate) use networks::Networks;
pub(crate) use q_network::QNetwork;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Rowwise, read};
use tolman_spaces::Rng;
use tolman_train::{
    Algorithm, Clock, Learner, Means, OffPolicy, OffPolicyUpdate, ReplayKind, ReplayUpdate, Result,
    Setup, check,
};

use crate::curiosity::Distillation;
use crate::epsilon_greedy::EpsilonGreedy;
use crate::fine_tuning::{best_choices, preference_loss};
use crate::off_policy::{off_policy_networks, off_policy_settings, support};
use crate::optimizer::TORCH_EPSILON;
use crate::parts::{Layers, Replayed, discrete_choices, log_loss};
use crate::{Curiosity, OptimizerKwargs};

off_policy_settings! {
    /// DQN's settings, for a Discrete action. Names and defaults are SB3's: plain DQN.
    Dqn(learning_rate = 1e-4, batch_size = 32, tau = 1.0, train_freq = 4) {
        /// The steps, of all environments together, between updates of the target network.
        target_update_interval: u64 = 10_000,
        /// The share of the run over which the rate of random actions falls.
        exploration_fraction: f64 = 0.1,
        /// That rate at first.
        exploration_initial_eps: f64 = 1.0,
        /// That rate in the end.
        exploration_final_eps: f64 = 0.05,
        /// The limit on the norm of all gradients together.
        max_grad_norm: f64 = 10.0,
        /// Let the online network choose the next action that the target network values.
        double_q: bool = false,
        /// Add a bonus for observations that are new.
        #[serde(skip_serializing_if = "Option::is_none")]
        curiosity: Option<Curiosity> = None,
        /// The network.
        policy: DqnPolicy = DqnPolicy::default(),
    }
}

off_policy_networks! {
    /// DQN's network: SB3's `policy_kwargs`, and a run file's `[policy]`.
    DqnPolicy {
        /// The widths of the hidden layers.
        net_arch: Vec<usize> = vec![64, 64],
        /// Let the last layer put out a state's value and each action's advantage apart.
        dueling: bool = false,
        /// Explore through learned noise on the weights.
        noisy: bool = false,
        /// With `noisy`, the scale of that noise at first.
        noisy_std_init: f64 = 0.5,
        /// What the network predicts of each action's return.
        head: ValueHead = ValueHead::Scalar,
        /// With a quantile head, how many quantiles it predicts; with an implicit one, how many it is asked for.
        n_quantiles: usize = 200,
        /// With a categorical head, how many returns it weighs.
        n_atoms: usize = 51,
        /// The lowest of those returns. The range should cover the task's discounted returns.
        v_min: f64 = -10.0,
        /// The highest of those returns.
        v_max: f64 = 10.0,
    }
}

impl Dqn {
    /// QR-DQN, with sb3-contrib's defaults.
    pub fn qrdqn() -> Self {
        let mut dqn =
            Self { learning_rate: 5e-5.into(), max_grad_norm: f64::INFINITY, ..Self::default() };
        (dqn.exploration_fraction, dqn.exploration_final_eps) = (0.005, 0.01);
        dqn.policy.head = ValueHead::Quantile;
        dqn
    }

    /// IQN, with QR-DQN's defaults and 32 quantiles.
    pub fn iqn() -> Self {
        let mut dqn = Self::qrdqn();
        (dqn.policy.head, dqn.policy.n_quantiles) = (ValueHead::Implicit, 32);
        dqn
    }

    /// Rainbow, with its paper's settings: double Q-learning, priorities, 3-step returns, and a
    /// dueling, noisy, categorical network.
    pub fn rainbow() -> Self {
        let mut dqn =
            Self { learning_rate: 6.25e-5.into(), n_steps: 3, double_q: true, ..Self::default() };
        (dqn.exploration_initial_eps, dqn.exploration_final_eps) = (0.0, 0.0);
        (dqn.replay.kind, dqn.replay.alpha) = (ReplayKind::Prioritized, 0.5);
        (dqn.policy.dueling, dqn.policy.noisy, dqn.policy.head) =
            (true, true, ValueHead::Categorical);
        dqn.policy.optimizer_kwargs =
            Some(OptimizerKwargs { eps: Some(1.5e-4), ..OptimizerKwargs::default() });
        dqn
    }

    /// A last layer that acts as that of a policy does, in which dueling and quantiles are folded.
    /// Both have a row for each input, and then one for the bias.
    pub fn unfold(&self, last_layer: &[f32], actions: usize) -> Vec<f32> {
        let DqnPolicy { dueling, head, n_atoms, n_quantiles, .. } = self.policy;
        let atoms = if head == ValueHead::Categorical { n_atoms } else { 1 };
        let copies = if head == ValueHead::Quantile { n_quantiles } else { 1 };
        let mut unfolded = Vec::new();
        for row in last_layer.chunks_exact(actions * atoms) {
            let mean = |atom| row.iter().skip(atom).step_by(atoms).sum::<f32>() / actions as f32;
            let values = (0..atoms).filter(|_| dueling).map(mean).chain(row.iter().copied());
            unfolded.extend(values.flat_map(|value| std::iter::repeat_n(value, copies)));
        }
        unfolded
    }

    fn exploration(&self) -> EpsilonGreedy {
        let (start, end) = (self.exploration_initial_eps, self.exploration_final_eps);
        EpsilonGreedy { start, end, fraction: self.exploration_fraction }
    }

    fn check(&self) -> Result<()> {
        check::count("target_update_interval", self.target_update_interval)?;
        self.exploration().check()?;
        check::positive("max_grad_norm", self.max_grad_norm)?;

        let DqnPolicy { noisy_std_init, n_quantiles, n_atoms, v_min, v_max, .. } = self.policy;
        check::non_negative("noisy_std_init", noisy_std_init)?;
        check::count("n_quantiles", n_quantiles as u64)?;
        support(n_atoms, v_min, v_max).map(drop)
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let actions = discrete_choices(self.name(), setup)?;
        let DqnPolicy { dueling, head, n_quantiles, n_atoms, v_min, v_max, .. } = self.policy;
        let (support, atoms, epsilon) = match head {
            ValueHead::Scalar => (None, 1, TORCH_EPSILON),
            ValueHead::Quantile | ValueHead::Implicit => {
                (None, n_quantiles, 0.01 / self.batch_size.max(1) as f64)
            }
            ValueHead::Categorical => {
                (Some(support(n_atoms, v_min, v_max)?), n_atoms, TORCH_EPSILON)
            }
        };
        let estimates = Estimates { head, support, actions, atoms, dueling };

        let layers = Layers::from(&self.policy);
        let noise = self.policy.noisy.then_some(self.policy.noisy_std_init as f32);
        let (network, loader) =
            QNetwork::new(&estimates, &layers, &self.policy.net_arch, noise, self.rows(), setup)?;
        let optimizer = self.policy.optimizer(epsilon)?;
        let curiosity = Distillation::new(&self.curiosity, &loader, setup)?;
        let plain = Networks::new(network, estimates, optimizer, loader, &self.fine_tuning, setup)?;
        Ok(Networks { curiosity, ..plain })
    }

    /// One update. `masks` is what any action masks add to the present and the next values. Returns
    /// the loss on each row.
    pub(crate) fn learn(
        &self,
        networks: &mut Networks,
        batch: &Replayed<'_>,
        [masks, next_masks]: [Option<Tensor<2>>; 2],
        progress: f64,
        means: &mut Means,
    ) -> Result<Tensor<2>> {
        let learning_rate = self.learning_rate.at(progress);
        means.add("train/learning_rate", learning_rate);

        let (losses, outputs) = networks.losses(batch, next_masks, self.double_q);
        let mut loss = (Rowwise::new(losses.clone()) * &batch.weights).mean();
        log_loss(means, "train/loss", &loss);
        let Networks { online, anchor, estimates, choices, .. } = networks;
        if let Some(anchor) = anchor {
            let cloned = estimates.values(estimates.arrange(anchor.clone.infer(batch)));
            let cloned = best_choices(cloned, masks.clone());
            let held = preference_loss(choices, estimates.values(outputs), masks, &cloned);
            loss = loss + held * anchor.hold(means);
        }
        online.descend(loss, learning_rate, self.max_grad_norm)?;
        Ok(losses)
    }
}

impl Algorithm for Dqn {
    const NAMES: &'static [&'static str] = &["dqn"];

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.check()?;
        Ok(Box::new(OffPolicy::new(
            self.networks(setup)?,
            self.clone(),
            self.loop_settings()?,
            setup,
        )?))
    }
}

impl OffPolicyUpdate<Networks> for Dqn {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>) -> Result<()> {
        let mut batch = Replayed::new(update.batch, update.traces, &networks.loader);
        if let Some(curiosity) = &mut networks.curiosity {
            let reached = networks.loader.observations(&update.batch.next_obs);
            batch.rewards = batch.rewards + curiosity.learn(&reached, update.means)?;
        }
        let masks = networks.masks(update.batch);
        networks.anchor.iter_mut().for_each(|anchor| anchor.begin_update(&mut networks.online));
        networks.online.redraw(update.rng);
        networks.target.redraw(update.rng);
        let losses = self.learn(networks, &batch, masks, update.progress, update.means)?;
        networks.online.settle();
        if let Some(errors) = update.errors {
            errors.extend(read(&losses).iter().map(|&loss| self.policy.head.error_size(loss)));
        }
        Ok(())
    }

    fn after_step(&self, networks: &mut Networks, clock: &Clock) {
        if clock.passed_multiple_of(self.target_update_interval) {
            networks.target.follow(&mut networks.online, self.tau);
        }
    }

    fn epsilon(&self, progress: f64) -> Option<f64> {
        Some(self.exploration().at(progress))
    }

    fn exploring_weights(&self, networks: &mut Networks, rng: &mut Rng, weights: &mut Vec<f32>) {
        if self.policy.noisy {
            networks.online.redraw_noise(rng);
            tolman_train::Model::actor_weights(networks, weights);
            networks.online.settle();
        }
    }
}
