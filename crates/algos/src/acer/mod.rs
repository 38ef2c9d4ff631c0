//! Actor-critic with experience replay, for a Discrete action (Wang and others, 2017).

mod formulas;

use std::sync::Arc;

use formulas::{Choices, Step, dot, retrace};
use tolman_distributions::Distribution;
use tolman_nn::{Network, Optimized, Rowwise, Target, column, matrix, read, read_into, state};
use tolman_policy::{Accelerator, Head, NetworkSpec};
use tolman_spaces::Batch;
use tolman_train::{
    Algorithm, DeviceKind, Learner, Model, OffPolicy, OffPolicySettings, OffPolicyUpdate,
    ReplayUpdate, Result, Schedule, SequenceSettings, Setup, TrainFreq, check,
};

use crate::fine_tuning::{Anchor, choice_divergences};
use crate::off_policy::off_policy_networks;
use crate::on_policy::check_objective;
use crate::parts::{
    Builder, Layers, Loader, Replayed, both_penalties, choice_log_probs, discrete_choices, log_loss,
};
use crate::settings::settings;
use crate::{FineTuning, NetArch};

const HEAD: Head = Head::Independent { squash: false };

settings! {
    /// ACER's settings, for a Discrete action.
    Acer {
        /// The optimizer's step size.
        learning_rate: Schedule = 7e-4.into(),
        /// The steps of each environment between rounds of updates, and the most in a sequence.
        n_steps: usize = 20,
        /// The replayed minibatches that follow each round's update on its own steps.
        replay_ratio: u32 = 4,
        /// The sequences of a replayed minibatch.
        batch_size: usize = 16,
        /// How many transitions the replay buffer holds.
        buffer_size: usize = 50_000,
        /// The steps before learning begins.
        learning_starts: u64 = 100,
        /// The discount.
        gamma: f64 = 0.99,
        /// The weight of the entropy bonus.
        ent_coef: f64 = 0.001,
        /// The weight of the critic's loss.
        q_coef: f64 = 0.5,
        /// The limit on the norm of all gradients together.
        max_grad_norm: f64 = 10.0,
        /// The greatest importance weight in the policy's gradient: the paper's c.
        correction_term: f64 = 10.0,
        /// How fast each row's step may raise the divergence from the average policy; no limit without it.
        delta: Option<f64> = Some(1.0),
        /// The share of the average policy's weights that stays at each update.
        alpha: f64 = 0.99,
        /// With memory, how many earlier steps warm it up before each sequence.
        burn_in: usize = SequenceSettings::default().burn_in,
        /// How it treats the policy that it starts from. It is on when that is a clone.
        #[serde(skip_serializing_if = "Option::is_none")]
        fine_tuning: Option<FineTuning> = None,
        /// How many of the latest episodes the logged means cover.
        stats_window_size: usize = 100,
        /// The episodes between rows of the log.
        log_interval: u64 = 4,
        /// The networks.
        policy: AcerPolicy = AcerPolicy::default(),
    }
}

off_policy_networks! {
    /// ACER's networks: a run file's `[policy]`.
    AcerPolicy {
        /// The widths of the hidden layers.
        net_arch: NetArch = NetArch::separate(&[64, 64]),
    }
}

impl Acer {
    fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let layers = Layers::from(&self.policy);
        let (pi, qf) = self.policy.net_arch.unshared()?;
        let count = discrete_choices(self.name(), setup)?;
        let graph = layers.graph(pi, count, setup)?;
        let rows = self.batch_size.max(setup.n_envs).saturating_mul(self.n_steps.saturating_add(1));
        let mut builder = Builder::new(&layers, &graph, rows, setup)?;
        let actor = builder.build(graph, builder.init)?;
        let critic = builder.build(layers.graph(qf, count, setup)?, builder.init)?;
        Ok(Networks {
            anchor: Anchor::new(&self.fine_tuning, &actor)?,
            average: Target::of(&actor),
            online: Optimized::new(Online { actor, critic }, self.policy.optimizer(1e-5)?),
            choices: HEAD.distribution(setup.actions)?,
            loader: builder.loader,
        })
    }
}

impl Algorithm for Acer {
    const NAMES: &'static [&'static str] = &["acer"];

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check::count("n_steps", self.n_steps as u64)?;
        check::non_negative("q_coef", self.q_coef)?;
        check_objective(self.ent_coef, self.q_coef, self.max_grad_norm)?;
        check::positive("correction_term", self.correction_term)?;
        self.delta.iter().try_for_each(|&delta| check::non_negative("delta", delta))?;
        check::fraction("alpha", self.alpha)?;

        let mut settings = OffPolicySettings::default();
        (settings.buffer_size, settings.batch_size) = (self.buffer_size, self.batch_size);
        (settings.replay.sequence_length, settings.replay.burn_in) = (self.n_steps, self.burn_in);
        (settings.gamma, settings.log_interval) = (self.gamma, self.log_interval);
        settings.learning_starts = self.learning_starts;
        settings.train_freq = TrainFreq::Steps(self.n_steps as u64);
        settings.gradient_steps = 1 + i64::from(self.replay_ratio);
        settings.importance_sampling = true;
        Ok(Box::new(OffPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OffPolicyUpdate<Networks> for Acer {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>) -> Result<()> {
        let ReplayUpdate { batch: samples, traces, progress, means, .. } = update;
        let Networks { online, average, anchor, choices, loader } = networks;
        let batch = Replayed::new(samples, traces, loader);
        let traces = traces.expect("importance sampling draws sequences");
        let [masks, next_masks] = both_penalties(choices, samples, &loader.device);
        let (rows, count) = (samples.obs.rows(), choices.head_width());
        anchor.iter_mut().for_each(|anchor| anchor.begin_update(&mut online.actor));

        let log_probs = choice_log_probs(batch.forward(&mut online.actor), &masks);
        let (policy, q) = (log_probs.clone().exp(), batch.forward(&mut online.critic));
        // The probabilities that acted lie after the action.
        let taken = batch.actions.clone().narrow(1, 0, 1);
        let mut numbers = Vec::new();
        let constants = [
            policy.clone(),
            q.clone(),
            choice_log_probs(batch.infer(average), &masks).exp(),
            choice_log_probs(batch.infer_next(&online.actor), &next_masks).exp(),
            batch.infer_next(&online.critic),
            taken.clone(),
        ];
        read_into(&mut numbers, constants);
        let of = |table: usize, row: usize| &numbers[(table * rows + row) * count..][..count];
        let at = |row: usize| Choices {
            policy: of(0, row),
            q: of(1, row),
            behaviour: samples.actions.row(row).planes().floats,
            taken: numbers[5 * rows * count + row] as usize,
        };

        let step = |row: usize| Step {
            reward: samples.rewards[row],
            discount: samples.discounts[row],
            q: at(row).q[at(row).taken],
            next_value: dot(of(3, row), of(4, row)),
            ratio: at(row).ratio(),
            continues: traces.rows.get(row + 1) == Some(&traces.next_rows[row]),
        };
        let targets = retrace(&Vec::from_iter((0..rows).map(step)));
        let direction = |row: usize| {
            let mut gradient =
                at(row).gradient(targets[row], self.correction_term as f32, self.ent_coef as f32);
            self.delta.iter().for_each(|&delta| {
                at(row).keep_near(of(2, row), delta as f32, &mut gradient);
            });
            gradient
        };
        let directions = matrix((0..rows).flat_map(direction).collect(), count, &loader.device);

        let errors = Rowwise::new(q.gather(1, taken.int())) - &column(targets, &loader.device);
        let q_loss = errors.square().mean() * 0.5;
        log_loss(means, "train/q_loss", &q_loss);
        let entropies = (policy.clone() * log_probs.clone()).without_autodiff().sum_dim(1);
        log_loss(means, "train/entropy_loss", &Rowwise::new(entropies).mean());
        let mut loss = q_loss * self.q_coef;
        if !anchor.as_ref().is_some_and(Anchor::is_warming_up) {
            loss = loss + -(Rowwise::new(policy) * &directions).mean() * count as f64;
            if let Some(anchor) = anchor {
                let cloned = choice_log_probs(batch.infer(&anchor.clone), &masks);
                let held = Rowwise::new(choice_divergences(cloned, log_probs)).mean();
                loss = loss + held * anchor.hold(means);
            }
        }
        let learning_rate = self.learning_rate.at(progress);
        means.add("train/learning_rate", learning_rate);
        online.descend(loss, learning_rate, self.max_grad_norm)?;
        average.follow(&mut online.actor, 1.0 - self.alpha);
        Ok(())
    }
}

struct Online {
    actor: Network,
    critic: Network,
}
state!(Online { actor: "actor", critic: "critic" });

struct Networks {
    online: Optimized<Online>,
    /// The policy that the trust region is around.
    average: Target<Network>,
    anchor: Option<Anchor<Network>>,
    choices: Distribution,
    loader: Loader,
}
state!(Networks { online: "", average: "actor_target", anchor: "clone" });

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(self.online.actor.graph().clone(), HEAD, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.online.actor.append_weights(weights);
    }

    /// One for each action, as DQN gives them.
    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let obs = self.loader.observations(prepared);
        values.extend_from_slice(&read(&self.online.critic.infer(&obs)));
    }

    fn accelerator(&self, rows: usize) -> Option<Arc<dyn Accelerator>> {
        self.loader.accelerator(self.network_spec(), rows)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
