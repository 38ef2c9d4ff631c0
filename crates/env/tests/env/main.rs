//! Tests of the checker, the wrappers, the vectors and the pipeline.

mod allocations;
mod checker;
mod multi_task;
mod pictures;
mod pipeline;
mod rl2;
mod support;
mod trials;
mod vec_normalize;
mod vectors;
mod wrappers;
