//! The buffers against worked cases and naive models.

mod allocations;
mod common;
mod datasets;
mod files;
mod frequencies;
mod model;
mod refusals;
mod rollout;
mod rules;
mod traces;
