//! The operations that networks and losses are made of: fused on the CPU, and plain burn elsewhere.
//!
//! A tensor passed by reference is a constant, which gets no gradient. Quantities with one number
//! per row are columns. Like burn's own operations, these panic on shapes that do not fit.

use burn::tensor::Tensor;
use tolman_distributions::Distribution;
use tolman_kernels::{AdamStep, Cell, RmsPropStep};
use tolman_policy::{CnnSpec, MlpSpec};

use crate::host::is_cpu;
use crate::{Pixels, Rows, fused, plain};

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
    /// A stack of dense layers, with their parameters in one flat tensor.
    #[doc(hidden)]
    fn mlp(spec: &MlpSpec, parameters: Tensor<1>, input: Tensor<2>) -> Tensor<2>, by input;

    /// Two such stacks of one shape on the same input, with their outputs side by side.
    #[doc(hidden)]
    fn mlp_pair(spec: &MlpSpec, parameters: [Tensor<1>; 2], input: Tensor<2>) -> Tensor<2>, by input;

    /// Images as rows of numbers.
    #[doc(hidden)]
    fn unpack(pixels: &Pixels) -> Tensor<2>, by pixels.packed;

    /// The [steps](CnnSpec::steps) of a convolutional network, with their parameters in one flat
    /// tensor. Each image's last map becomes a row, with the channels last.
    #[doc(hidden)]
    fn convolutions(spec: &CnnSpec, parameters: Tensor<1>, pixels: &Pixels) -> Tensor<2>, by parameters;

    /// A recurrent layer on [packed](Cell) sequences: each row's output, and as constants the `first`
    /// states followed by those after each row.
    #[doc(hidden)]
    fn recur(cell: Cell, parameters: Tensor<1>, input: Tensor<2>, first: &Tensor<2>, counts: &[usize])
        -> (Tensor<2>, Tensor<2>), by input;

    /// The columns of one matrix, then those of another.
    fn side_by_side(left: Tensor<2>, right: Tensor<2>) -> Tensor<2>, by left;

    /// The log-probability of each row's sample.
    fn log_prob(distribution: &Distribution, rows: &Rows, samples: &Tensor<2>) -> Tensor<2>, by rows.head;

    /// Each row's entropy, unless the distribution is squashed.
    fn entropy(distribution: &Distribution, rows: &Rows) -> Option<Tensor<2>>, by rows.head;

    /// Works out a mean.
    #[doc(hidden)]
    fn mean(mean: Mean<'_>) -> Tensor<1>, by mean.input();

    /// The sum of three means, each times its weight; and as constants, the means themselves.
    #[doc(hidden)]
    fn weighted_sum(terms: [(f32, Mean<'_>); 3]) -> (Tensor<1>, Tensor<1>), by terms[0].1.input();

    /// Each row's least value, less `temperature` times its log-probability: SAC's soft value.
    #[doc(hidden)]
    fn soft_minimum(values: Tensor<2>, log_probs: Tensor<2>, temperature: f32) -> Tensor<2>, by values;

    /// For each row, the sum over its predictions of the Huber loss against its one target: half
    /// the squared error up to `delta`, and linear beyond. `delta` may be infinite.
    fn huber(predictions: Tensor<2>, targets: &Tensor<2>, delta: f32) -> Tensor<2>, by predictions;

    /// For each row, the quantile Huber loss (Dabney and others, 2018), summed over its
    /// predictions and averaged over its targets. `fractions` says which quantile each column is.
    fn quantile_huber(predictions: Tensor<2>, fractions: &[f32], targets: &Tensor<2>) -> Tensor<2>, by predictions;

    /// Actions tanh(μ + σ · draw) and each row's log-probability, from rows of means and then log
    /// standard deviations. Gradients pass through the actions.
    fn squashed_gaussian(head: Tensor<2>, draws: &Tensor<2>) -> (Tensor<2>, Tensor<2>), by head;

    /// Moves `target` the share `tau` of the way to `source`.
    #[doc(hidden)]
    fn blend(target: &mut Tensor<1>, source: &Tensor<1>, tau: f32), by source;

    /// The sum of the squares of the values in one or more arrays.
    #[doc(hidden)]
    fn sum_of_squares(arrays: &[&Tensor<1>]) -> f32, by arrays[0];

    /// One step of Adam on the parameters and the running mean and mean square of their gradient.
    #[doc(hidden)]
    fn adam(step: AdamStep, state: [&mut Tensor<1>; 3], gradient: &Tensor<1>), by gradient;

    /// One step of RMSprop on the parameters and the running mean square of their gradient.
    #[doc(hidden)]
    fn rms_prop(step: RmsPropStep, state: [&mut Tensor<1>; 2], gradient: &Tensor<1>), by gradient;
}

/// mean((prediction − target)²).
pub fn mean_squared_error(predictions: Tensor<2>, targets: &Tensor<2>) -> Tensor<1> {
    mean(Mean::SquaredError(predictions, targets))
}

/// mean(value · weight).
pub fn weighted_mean(values: Tensor<2>, weights: &Tensor<2>) -> Tensor<1> {
    mean(Mean::Weighted(values, weights))
}

/// PPO's policy loss (Schulman and others, 2017): −mean(min(r · A, clip(r, 1 − ε, 1 + ε) · A)),
/// where r is the ratio of the new probability to the old.
pub fn clipped_surrogate(
    log_probs: Tensor<2>,
    old_log_probs: &Tensor<2>,
    advantages: &Tensor<2>,
    clip_range: f32,
) -> Tensor<1> {
    mean(Mean::ClippedSurrogate { log_probs, old_log_probs, advantages, clip_range })
}

/// A loss that is yet to be worked out, so that several can enter burn's graph as one node.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub enum Mean<'a> {
    /// −mean(value).
    Negated(Tensor<2>),
    /// See [`weighted_mean`].
    Weighted(Tensor<2>, &'a Tensor<2>),
    /// See [`mean_squared_error`].
    SquaredError(Tensor<2>, &'a Tensor<2>),
    /// See [`clipped_surrogate`].
    ClippedSurrogate {
        log_probs: Tensor<2>,
        old_log_probs: &'a Tensor<2>,
        advantages: &'a Tensor<2>,
        clip_range: f32,
    },
}

impl Mean<'_> {
    fn input(&self) -> &Tensor<2> {
        let (Self::Negated(input)
        | Self::Weighted(input, _)
        | Self::SquaredError(input, _)
        | Self::ClippedSurrogate { log_probs: input, .. }) = self;
        input
    }
}
