//! The CPU's fused operations. Each computes on slices and enters burn's graph as a single node.

mod dense;
mod density;
mod graph;
mod images;
mod join;
mod lease;
mod losses;
mod recurrent;
mod regression;
mod squashed;
mod steps;

pub(crate) use dense::{mlp, mlp_pair};
pub(crate) use density::{entropy, log_prob};
pub(crate) use images::{convolutions, unpack};
pub(crate) use join::side_by_side;
pub(crate) use losses::{mean, soft_minimum, weighted_sum};
pub(crate) use recurrent::recur;
pub(crate) use regression::{huber, quantile_huber};
pub(crate) use squashed::squashed_gaussian;
pub(crate) use steps::{adam, blend, rms_prop, sum_of_squares};
