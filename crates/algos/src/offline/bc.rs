//! Behaviour cloning: supervised learning of the recorded actions.

use tolman_buffers::{Sampler, Samples, Traces};
use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Loss, Network, Optimized, Parameter, Rows, Rowwise, Target, matrix, ops, state};
use tolman_policy::{Head, NetworkSpec};
use tolman_spaces::transform::to_unit;
use tolman_spaces::{Batch, Leaf, Space};
use tolman_train::{
    Algorithm, DeviceKind, EarlyStopping, Learner, Model, Offline, OfflineSettings, OfflineUpdate,
    ReplayUpdate, Result, Schedule, SequenceSettings, Setup, check,
};

use crate::off_policy::off_policy_networks;
use crate::optimizer::TORCH_EPSILON;
use crate::parts::{Builder, Layers, Loader, Replayed, log_loss, penalties};
use crate::settings::settings;

/// How far each minibatch moves the estimate of the errors' variance.
const VARIANCE_RATE: f32 = 0.05;
/// Keeps the logarithm of a perfect fit finite.
const LEAST_VARIANCE: f32 = 1e-8;

settings! {
    /// The settings of behaviour cloning, for any observation and action space.
    Bc {
        /// The optimizer's step size.
        learning_rate: Schedule = 1e-3.into(),
        /// The rows of a minibatch, or with memory its sequences.
        batch_size: usize = 100,
        /// The share of the episodes, rounded down, that it is checked on and never learns from. The
        /// policy is the one that did best on those.
        held_out: f64 = 0.1,
        /// The updates between those checks.
        check_interval: u64 = 200,
        /// The run ends when more than this many checks in a row bring no new least loss.
        patience: u64 = 20,
        /// The updates between rows of the log.
        log_interval: u64 = 200,
        /// How sequences are drawn for a network with memory.
        replay: SequenceSettings = SequenceSettings::default(),
        /// The network.
        policy: BcPolicy = BcPolicy::default(),
    }
}

off_policy_networks! {
    /// A clone's network: a run file's `[policy]`.
    BcPolicy {
        /// The widths of the hidden layers.
        net_arch: Vec<usize> = vec![256, 256],
    }
}

impl Bc {
    fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let leaves = setup.actions.leaves();
        // `tanh` lets every online algorithm start from the clone.
        let squash = leaves.iter().any(is_box) && leaves.iter().all(Leaf::is_bounded);
        let distribution =
            Distribution::new(setup.actions, false).expect("only squashing can fail");
        let layers = Layers::from(&self.policy);
        let graph = layers.graph(&self.policy.net_arch, distribution.head_width(), setup)?;
        let steps = self.policy.memory.map_or(1, |_| self.replay.sequence_length);
        let rows = self.batch_size.saturating_mul(steps);
        let mut builder = Builder::new(&layers, &graph, rows, setup)?;
        let network = builder.build(graph, builder.init)?;
        let gaussians = distribution.gaussians();
        let log_std =
            (gaussians > 0).then(|| Parameter::new(vec![0.0; gaussians], network.device()));
        let actor = Actor { network, log_std };
        Ok(Networks {
            kept: Target::of(&actor),
            latest: Optimized::new(actor, self.policy.optimizer(TORCH_EPSILON)?),
            loader: builder.loader,
            squash,
            distribution,
        })
    }
}

fn is_box(leaf: &Leaf) -> bool {
    matches!(leaf.space, Space::Box(_))
}

impl Algorithm for Bc {
    const NAMES: &'static [&'static str] = &["bc"];

    fn is_offline(&self) -> bool {
        true
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        let Self { held_out: share, check_interval: interval, patience, .. } = *self;
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check::that((0.0..1.0).contains(&share), "held_out", share, "at least 0 and below 1")?;
        check::count("check_interval", interval)?;
        Layers::from(&self.policy).check_batch("batch_size", self.batch_size)?;
        let mut settings = OfflineSettings::new(self.batch_size, self.log_interval, self.replay);
        settings.early_stopping = Some(EarlyStopping { share, interval, patience });
        Ok(Box::new(Offline::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OfflineUpdate<Networks> for Bc {
    fn update(&self, model: &mut Networks, update: ReplayUpdate<'_>, _: &Sampler) -> Result<()> {
        let batch = Replayed::new(update.batch, update.traces, &model.loader);
        let head = batch.forward(&mut model.latest.network);
        let (loss, errors) = model.loss(head, update.batch);
        let learning_rate = self.learning_rate.at(update.progress);
        update.means.add("train/learning_rate", learning_rate);
        log_loss(update.means, "train/loss", &loss);
        model.latest.descend(loss, learning_rate, f64::INFINITY)?;

        // Random actions stray from the mean as far as the recorded ones do.
        if let (Some(log_std), Some(errors)) = (&mut model.latest.log_std, errors) {
            let variance = errors.square().mean_dim(0).flatten::<1>(0, 1) + LEAST_VARIANCE;
            let old = (log_std.frozen() * 2.0).exp();
            let new = old * (1.0 - VARIANCE_RATE) + variance * VARIANCE_RATE;
            log_std.follow(&(new.log() * 0.5), 1.0);
        }
        Ok(())
    }

    fn held_out_loss(&self, model: &Networks, samples: &Samples, traces: Option<&Traces>) -> f32 {
        let batch = Replayed::new(samples, traces, &model.loader);
        model.loss(batch.infer(&model.latest.network), samples).0.value()
    }

    fn keep(&self, model: &mut Networks) {
        model.kept.follow(&mut model.latest, 1.0);
    }
}

#[derive(Clone)]
struct Actor {
    network: Network,
    log_std: Option<Parameter>,
}
state!(Actor { network: "actor", log_std: "log_std" });

struct Networks {
    /// What acts.
    kept: Target<Actor>,
    latest: Optimized<Actor>,
    squash: bool,
    /// Over the means after any `tanh`.
    distribution: Distribution,
    loader: Loader,
}
state!(Networks { kept: "", latest: "latest" });

impl Networks {
    /// The cross-entropy of choices and bits plus half the squared errors of the rest, and those
    /// errors. A controller often sits at a bound, which no mean before `tanh` could be fitted to.
    fn loss(&self, head: Tensor<2>, samples: &Samples) -> (Loss, Option<Tensor<2>>) {
        let device = &self.loader.device;
        let targets =
            matrix(self.targets(&samples.actions), self.distribution.sample_width(), device);
        let [mut columns, mut elements] = [0; 2];
        let (mut parts, mut errors) = (Vec::new(), Vec::new());
        for leaf in self.distribution.layout().leaves() {
            let mut part = head.clone().narrow(1, columns, leaf.features);
            if is_box(leaf) {
                part = if self.squash { part.tanh() } else { part };
                let recorded = targets.clone().narrow(1, elements, leaf.features);
                errors.push(part.clone().without_autodiff() - recorded);
            }
            parts.push(part);
            (columns, elements) = (columns + leaf.features, elements + leaf.range.len());
        }
        let masks = penalties(&self.distribution, &samples.obs, 0..samples.obs.rows(), device);
        let gaussians = self.distribution.gaussians();
        let rows = Rows {
            head: masks.into_iter().fold(Tensor::cat(parts, 1), Tensor::add),
            log_std: (gaussians > 0).then(|| matrix(vec![0.0; gaussians], gaussians, device)),
        };
        // A Gaussian of deviation 1 loses half the squared error, and this constant.
        let constant = 0.5 * std::f32::consts::TAU.ln() * gaussians as f32;
        let log_probs = ops::log_prob(&self.distribution, &rows, &targets) + constant;
        (-Rowwise::new(log_probs).mean(), (gaussians > 0).then(|| Tensor::cat(errors, 1)))
    }

    /// The actions as samples, on the scale where bounds are ±1 if the means are squashed.
    fn targets(&self, actions: &Batch) -> Vec<f32> {
        let width = self.distribution.sample_width();
        let mut targets = vec![0.0; actions.rows() * width];
        for (row, sample) in targets.chunks_exact_mut(width).enumerate() {
            self.distribution.to_sample(actions.row(row), sample);
            for (x, (leaf, index)) in sample.iter_mut().zip(actions.layout().elements()) {
                if self.squash && is_box(leaf) {
                    *x = to_unit((*x).into(), leaf.bounds(index)) as f32;
                }
            }
        }
        targets
    }
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        let head = Head::Independent { squash: self.squash };
        NetworkSpec::new(self.kept.network.graph().clone(), head, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        let Actor { network, log_std } = &*self.kept;
        let log_std = log_std.as_ref().map(Parameter::frozen);
        tolman_nn::read_into(weights, [network.weights()].into_iter().chain(log_std));
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
