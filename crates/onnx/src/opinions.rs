//! The optional outputs, which say what the policy thinks.

use std::f32::consts::TAU;
use std::str::FromStr;

use tolman_distributions::{LOG_STD_LIMITS, Sde};
use tolman_policy::{Head, Network, Policy};
use tolman_spaces::Space;

use crate::Error;
use crate::graph::{Attribute, Columns, Graph, Port, Tensor};
use crate::network::{self, Results};

/// What a model can put out beside the action. Each is float32, with a row for each observation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// `probabilities`: of each choice, and of each bit being 1.
    Probabilities,
    /// `mean`: of each continuous element, before it is clipped or squashed.
    Mean,
    /// `std`: the standard deviation around each mean.
    Std,
    /// `log_prob`: of the most likely choices and bits, and of the means.
    LogProb,
    /// `entropy`.
    Entropy,
    /// `value`: what the observation is worth.
    Value,
    /// `q_values`: of each choice, or what each critic makes of the action.
    QValues,
}

impl Output {
    const ALL: [Self; 7] = [
        Self::Probabilities,
        Self::Mean,
        Self::Std,
        Self::LogProb,
        Self::Entropy,
        Self::Value,
        Self::QValues,
    ];

    /// The name that it has in a model.
    pub fn name(self) -> &'static str {
        ["probabilities", "mean", "std", "log_prob", "entropy", "value", "q_values"][self as usize]
    }

    /// Whether it comes of a critic, unless the policy is one of action values.
    pub fn needs_critic(self) -> bool {
        matches!(self, Self::Value | Self::QValues)
    }
}

impl FromStr for Output {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|own| own.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| Error::UnknownOutput(name.into(), Self::ALL.map(Self::name).join(", ")))
    }
}

/// What the outputs are made of.
pub struct Sources<'a> {
    pub policy: &'a Policy,
    pub actor: &'a Results,
    /// The logits, means or action values, with any mask applied.
    pub head: Tensor,
    /// The output of any critic.
    pub judged: Option<Tensor>,
}

/// A run of the head's columns that belong to one kind of distribution.
#[derive(Clone, Copy)]
enum Part {
    /// So many elements with so many choices each.
    Choices(usize, usize),
    Bits(usize),
    Gaussians(usize),
}

impl Sources<'_> {
    pub fn put_out(&self, graph: &mut Graph, output: Output) -> Result<(), Error> {
        let network = self.policy.network();
        let distribution = network.distribution();
        let gaussians = distribution.gaussians();
        let choices = distribution.head_width() - gaussians;
        let has_values = matches!(network.spec().head, Head::Values { .. });
        let is_random =
            !has_values && !matches!(network.spec().head, Head::Deterministic | Head::Mode { .. });
        let critic = self.policy.critic().zip(self.judged);
        let along_rows = [("axes", Attribute::Ints(&[1]))];
        let (x, width) = match (output, critic) {
            (Output::Probabilities, _) if choices > 0 && is_random => {
                (self.probabilities(graph), choices)
            }
            (Output::Mean, _) if gaussians > 0 => (self.means(graph), gaussians),
            (Output::Std, _) if gaussians > 0 && is_random => {
                let log_std = self.log_std(graph, network);
                (graph.op("Exp", &[log_std]), gaussians)
            }
            (Output::LogProb, _) if is_random => (self.total(graph, true), 1),
            (Output::Entropy, _) if is_random && !distribution.is_squashed() => {
                (self.total(graph, false), 1)
            }
            (Output::Value, _) if has_values => {
                (graph.op_with("ReduceMax", &[self.head], &along_rows), 1)
            }
            (Output::QValues, _) if has_values => (self.head, choices),
            (Output::Value, Some((_, judged))) => {
                (graph.op_with("ReduceMean", &[judged], &along_rows), 1)
            }
            (Output::QValues, Some((critic, judged)))
                if critic.reads_actions(self.policy.preparer().layout()) =>
            {
                (judged, critic.graph().outputs())
            }
            (_, None) if output.needs_critic() => {
                return Err(Error::Unsupported(format!(
                    "`{}` of a policy without its critic",
                    output.name()
                )));
            }
            _ => {
                return Err(Error::Unsupported(format!(
                    "`{}`, which this kind of policy does not have,",
                    output.name()
                )));
            }
        };
        let mut port = Port::floats(output.name(), width);
        if matches!(output, Output::LogProb | Output::Entropy | Output::Value) {
            port.shape.clear();
        }
        graph.output(&port, x);
        Ok(())
    }

    fn parts(&self, graph: &mut Graph) -> Vec<(Part, Tensor)> {
        let mut parts = Vec::new();
        for leaf in self.policy.action_layout().leaves() {
            let len = leaf.range.len();
            let counts = Vec::from_iter((0..len).filter_map(|index| Some(leaf.choices(index)?.1)));
            match leaf.space {
                Space::Box(_) => parts.push(Part::Gaussians(len)),
                Space::MultiBinary { .. } => parts.push(Part::Bits(len)),
                _ => parts.extend(
                    counts.chunk_by(|a, b| a == b).map(|run| Part::Choices(run.len(), run[0])),
                ),
            }
        }
        let mut head = Columns::of(self.head);
        let take = |part| match part {
            Part::Choices(elements, count) => {
                let own = head.take(graph, elements * count);
                (part, graph.reshape(own, &[elements, count]))
            }
            Part::Bits(len) | Part::Gaussians(len) => (part, head.take(graph, len)),
        };
        parts.into_iter().map(take).collect()
    }

    fn probabilities(&self, graph: &mut Graph) -> Tensor {
        let mut all = Vec::new();
        for (part, logits) in self.parts(graph) {
            match part {
                Part::Choices(elements, count) => {
                    let chances = graph.op("Softmax", &[logits]);
                    all.push(graph.reshape(chances, &[elements * count]));
                }
                Part::Bits(_) => all.push(graph.op("Sigmoid", &[logits])),
                Part::Gaussians(_) => {}
            }
        }
        graph.concat(&all, 1)
    }

    fn means(&self, graph: &mut Graph) -> Tensor {
        let parts = self.parts(graph).into_iter();
        let means = parts.filter_map(|(part, x)| matches!(part, Part::Gaussians(_)).then_some(x));
        graph.concat(&Vec::from_iter(means), 1)
    }

    fn log_std(&self, graph: &mut Graph, network: &Network) -> Tensor {
        let gaussians = network.distribution().gaussians();
        let own = &network.weights()[network.spec().graph.parameters()..];
        match (network.spec().head, self.actor.latent) {
            (Head::MeanAndStd, _) => {
                let free = graph.slice(self.actor.output, 1, gaussians..2 * gaussians);
                graph.clamp(free, &[LOG_STD_LIMITS.0], &[LOG_STD_LIMITS.1])
            }
            (Head::Sde { sde, .. }, Some((latent, shape))) => {
                let mut spreads = Vec::new();
                sde.spreads(own, gaussians, &mut spreads);
                let variances = Vec::from_iter(spreads.iter().map(|spread| spread * spread));
                let variances = graph.constant(&[shape.width(), gaussians], &variances);
                let latent = network::as_row(graph, latent, shape);
                let squares = graph.op("Mul", &[latent, latent]);
                let variance = graph.op("MatMul", &[squares, variances]);
                let variance = graph.by_column("Add", variance, &[Sde::EPSILON]);
                let log = graph.op("Log", &[variance]);
                graph.by_column("Mul", log, &[0.5f32])
            }
            _ => network::for_each_row(graph, own, self.head),
        }
    }

    /// The log-probability of the mode, or else the entropy.
    fn total(&self, graph: &mut Graph, is_of_mode: bool) -> Tensor {
        let network = self.policy.network();
        let mut terms = Vec::new();
        for (part, x) in self.parts(graph) {
            // A bit is a choice between the logits 0 and its own.
            let (logits, elements) = match part {
                Part::Choices(elements, _) => (x, elements),
                Part::Bits(len) => {
                    let ones = graph.reshape(x, &[len, 1]);
                    let zeros = graph.by_column("Mul", ones, &[0f32]);
                    (graph.concat(&[zeros, ones], 2), len)
                }
                Part::Gaussians(_) => continue,
            };
            let logs = graph.op("LogSoftmax", &[logits]);
            let term = if is_of_mode {
                graph.op_with("ReduceMax", &[logs], &[("axes", Attribute::Ints(&[2]))])
            } else {
                let chances = graph.op("Softmax", &[logits]);
                let weighted = graph.op("Mul", &[chances, logs]);
                let sum = sum(graph, weighted, 2);
                graph.op("Neg", &[sum])
            };
            terms.push(graph.reshape(term, &[elements]));
        }
        if network.distribution().gaussians() > 0 {
            let log_std = self.log_std(graph, network);
            let width = graph.by_column("Add", log_std, &[TAU.ln() / 2.0]);
            terms.push(match is_of_mode {
                true => graph.op("Neg", &[width]),
                false => graph.by_column("Add", width, &[0.5f32]),
            });
        }
        if is_of_mode && network.distribution().is_squashed() {
            // −ln(1 − tanh² x) = 2 (x + softplus(−2x) − ln 2).
            let means = self.means(graph);
            let doubled = graph.by_column("Mul", means, &[-2f32]);
            let soft = graph.op("Softplus", &[doubled]);
            let half = graph.op("Add", &[means, soft]);
            let half = graph.by_column("Sub", half, &[std::f32::consts::LN_2]);
            terms.extend([half, half]);
        }
        let terms = graph.concat(&terms, 1);
        sum(graph, terms, 1)
    }
}

fn sum(graph: &mut Graph, x: Tensor, axis: i64) -> Tensor {
    let axes = graph.vector(&[axis]);
    graph.op("ReduceSum", &[x, axes])
}
