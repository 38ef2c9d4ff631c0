//! Tests of the checker, the wrappers, the vectors and the pipeline.

mod allocations;
mod checker;
mod pictures;
mod pipeline;
mod support;
mod vec_normalize;
mod vectors;
mod wrappers;
