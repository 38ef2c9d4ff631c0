//! The CPU's fused operations. Each computes on slices and enters burn's graph as a single node.

pub(crate) mod autodiff;
mod backward;
mod categorical;
mod density;
mod fields;
mod join;
mod lease;
mod network;
mod regression;
mod soft_minimum;
mod squashed;
mod steps;

pub(crate) use categorical::{categorical_targets, cross_entropy, expectations};
pub(crate) use density::{entropy, log_prob};
pub(crate) use fields::unpack;
pub(crate) use join::side_by_side;
pub(crate) use network::network;
pub(crate) use regression::{huber, quantile_huber};
pub(crate) use soft_minimum::soft_minimum;
pub(crate) use squashed::squashed_gaussian;
pub(crate) use steps::{adam, blend, fold_statistics, rms_prop, sum_of_squares, unit_weights};
