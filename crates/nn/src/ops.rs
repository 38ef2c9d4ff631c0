//! The operations that networks and losses are made of: fused on the CPU, and plain burn elsewhere.
//!
//! A tensor passed by reference is a constant, which gets no gradient. Quantities with one number
//! per row are columns. Like burn's own operations, these panic on shapes that do not fit.

use std::sync::Arc;

use burn::tensor::{Device, Tensor};
use tolman_distributions::Distribution;
use tolman_kernels::{AdamStep, Dense, RmsPropStep};
use tolman_policy::{Graph, Plan, Support};

use crate::{Input, Pixels, Rows, Rowwise, fused, is_cpu, plain};

/// Defines a function that calls its fused or its plain namesake, by where a tensor lives.
macro_rules! twins {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)?, by $tensor:expr;
    )*) => {$(
        $(#[$doc])*
        pub fn $name($($argument: $type),*) $(-> $output)? {
            if is_cpu(&$tensor.device()) { fused::$name($($argument),*) } else { plain::$name($($argument),*) }
        }
    )*};
}

twins! {
    /// Images as rows of numbers.
    fn unpack(pixels: &Pixels) -> Tensor<2>, by pixels.packed;

    /// The columns of one matrix, then those of another.
    fn side_by_side(left: Tensor<2>, right: Tensor<2>) -> Tensor<2>, by left;

    /// The log-probability of each row's sample.
    fn log_prob(distribution: &Distribution, rows: &Rows, samples: &Tensor<2>) -> Tensor<2>, by rows.head;

    /// Each row's entropy, unless the distribution is squashed.
    fn entropy(distribution: &Distribution, rows: &Rows) -> Option<Tensor<2>>, by rows.head;

    /// Each row's least value, less `temperature` times its log-probability: SAC's soft value.
    fn soft_minimum(values: Tensor<2>, log_probs: Tensor<2>, temperature: f32) -> Tensor<2>, by values;

    /// For each row, the sum over its predictions of the Huber loss against its one target: half
    /// the squared error up to `delta`, and linear beyond. `delta` may be infinite.
    fn huber(predictions: Tensor<2>, targets: &Tensor<2>, delta: f32) -> Tensor<2>, by predictions;

    /// For each row, the quantile Huber loss (Dabney and others, 2018), summed over its
    /// predictions and averaged over its targets. `fractions` says which quantile each column is.
    fn quantile_huber(predictions: Tensor<2>, fractions: &[f32], targets: &Tensor<2>) -> Tensor<2>, by predictions;

    /// The expected return of each set of logits over the support, which lie side by side in a row.
    fn expectations(logits: Tensor<2>, support: Support) -> Tensor<2>, by logits;

    /// For each row, the sum over such sets of their cross-entropy with its one row of `targets`.
    fn cross_entropy(logits: Tensor<2>, targets: &Tensor<2>) -> Tensor<2>, by logits;

    /// For each row, the distribution of `reward + discount · return`, shared out among the
    /// support's atoms. The return follows the set of logits whose expectation is least.
    fn categorical_targets(logits: &Tensor<2>, rewards: &Tensor<2>, discounts: &Tensor<2>, support: Support) -> Tensor<2>, by logits;

    /// Makes the weights of a graph's batch norms standardise by the running `statistics` too.
    fn fold_statistics(weights: &mut Tensor<1>, statistics: &Tensor<1>, graph: &Graph), by statistics;

    /// Scales each output's incoming weights to length 1, in the layers that begin at these places.
    fn unit_weights(weights: &mut Tensor<1>, layers: &[(usize, Dense)]), by weights;

    /// Actions tanh(μ + σ · draw) and each row's log-probability, from rows of means and then log
    /// standard deviations. Gradients pass through the actions.
    fn squashed_gaussian(head: Tensor<2>, draws: &Tensor<2>) -> (Tensor<2>, Tensor<2>), by head;

    /// Moves `target` the share `tau` of the way to `source`.
    fn blend(target: &mut Tensor<1>, source: &Tensor<1>, tau: f32), by source;

    /// The sum of the squares of the values in one or more arrays.
    fn sum_of_squares(arrays: &[&Tensor<1>]) -> f32, by arrays[0];

    /// One step of Adam on the parameters and the running mean and mean square of their gradient.
    fn adam(step: AdamStep, state: [&mut Tensor<1>; 3], gradient: &Tensor<1>), by gradient;

    /// One step of RMSprop on the parameters and the running mean square of their gradient.
    fn rms_prop(step: RmsPropStep, state: [&mut Tensor<1>; 2], gradient: &Tensor<1>), by gradient;
}

/// Runs a graph with one set of weights, or with two whose outputs then lie side by side. With
/// memory, the input must be in sequences and its rows packed; `remembers` asks for their last states.
pub fn network(
    plan: &Arc<Plan>,
    weights: Vec<Weights>,
    input: Input<'_>,
    remembers: bool,
    device: &Device,
) -> Ran {
    match is_cpu(device) {
        true => fused::network(plan, weights, input, remembers),
        false => plain::network(plan.graph(), weights, input, remembers),
    }
}

/// The weights of one pass through a [`network`].
#[derive(Clone, Debug)]
pub struct Weights {
    /// The flat parameters.
    pub values: Tensor<1>,
    /// In training, what each dropout multiplies by, under its step's number.
    pub masks: Option<Vec<Vec<f32>>>,
    /// If batch norms take the batch's statistics, the running ones and how many batches those have
    /// seen. Otherwise they are folded into the values.
    pub running: Option<(Tensor<1>, u64)>,
}

impl Weights {
    /// For a pass as in acting.
    pub fn new(values: Tensor<1>) -> Self {
        Self { values, masks: None, running: None }
    }
}

/// What a pass through a [`network`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ran {
    /// The last step's result.
    pub output: Tensor<2>,
    /// In training with batch norms, for each set of weights, each norm's means and variances.
    pub moments: Vec<Tensor<1>>,
    /// If it was asked for, each sequence's memory after its last row.
    pub memory: Option<Tensor<2>>,
}

impl Ran {
    pub(crate) fn of(output: Tensor<2>) -> Self {
        Self { output, moments: Vec::new(), memory: None }
    }
}

/// Each row's values in rising order, as constants.
pub fn sorted(values: Tensor<2>) -> Tensor<2> {
    let values = values.without_autodiff();
    if is_cpu(&values.device()) { values.sort(1) } else { plain::sorted(values) }
}

/// mean((prediction − target)²).
pub fn mean_squared_error(predictions: Tensor<2>, targets: &Tensor<2>) -> Tensor<1> {
    (Rowwise::new(predictions) - targets).square().mean().into()
}

/// mean(value · weight).
pub fn weighted_mean(values: Tensor<2>, weights: &Tensor<2>) -> Tensor<1> {
    (Rowwise::new(values) * weights).mean().into()
}
