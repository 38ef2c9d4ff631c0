//! Burn code from outside as the first step of a graph.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use burn::tensor::{Device, Tensor};
use tolman_policy::{CustomSpec, Encode};
use tolman_spaces::Batch;

use crate::host::vector;
use crate::{Observations, read};

/// An encoder that is written in burn, and is lent its weights for each pass.
pub trait CustomModule: Debug + Send + Sync + 'static {
    /// Fresh flat weights.
    fn first_weights(&self, seed: u64) -> Vec<f32>;

    /// A row of features for each observation.
    fn forward(&self, weights: Tensor<1>, observations: &Observations) -> Tensor<2>;
}

/// Describes a module for an [`Op::Custom`](tolman_policy::Op::Custom). `reads` says which fields
/// it may read, and it sees pixels divided by 255 if `scale_images` is set.
pub fn custom_step(
    name: &str,
    module: impl CustomModule,
    reads: Vec<bool>,
    outputs: usize,
    scale_images: bool,
) -> CustomSpec {
    let parameters = module.first_weights(0).len();
    let code = Code { module: Box::new(module), scale_images };
    CustomSpec::new(name, reads, parameters, outputs, Arc::new(code))
}

/// The module behind a step, if [`custom_step`] made it.
pub(crate) fn module_of(custom: &CustomSpec) -> Option<&dyn CustomModule> {
    // A graph knows nothing of burn, and so holds only the part that acts.
    let code: &dyn Any = custom.code.as_deref()?;
    Some(&*code.downcast_ref::<Code>()?.module)
}

#[derive(Debug)]
struct Code {
    module: Box<dyn CustomModule>,
    scale_images: bool,
}

impl Encode for Code {
    fn encode(&self, weights: &[f32], prepared: &Batch, features: &mut Vec<f32>) {
        let device = Device::flex();
        let observations = Observations::new(prepared, self.scale_images, &device);
        let found = self.module.forward(vector(weights.to_vec(), &device), &observations);
        features.extend_from_slice(&read(&found));
    }
}
