//! The one place where a fused operation joins burn's autodiff graph.

use std::fmt;

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Flex, TensorMetadata};
use burn::tensor::{Shape, Tensor, TensorData};

use crate::host::Host;

/// An input that may need a gradient.
pub(crate) struct Input {
    pub values: Host,
    /// Present if it does.
    tracked: Option<FloatTensor<Autodiff<Flex>>>,
}

impl Input {
    pub fn new<const D: usize>(tensor: Tensor<D>) -> Self {
        if !tensor.is_tracked() {
            return Self { values: Host::take(tensor), tracked: None };
        }
        let tracked = tensor.try_into_primitive::<Autodiff<Flex>>().expect("a tracked CPU tensor");
        Self { values: tracked.primitive().clone().into(), tracked: Some(tracked) }
    }

    pub fn is_tracked(&self) -> bool {
        self.tracked.is_some()
    }
}

/// Makes `output` the result of an operation on `inputs`.
///
/// `backward` is given the output's gradient, and returns one for each input, in order; those of
/// untracked inputs are ignored and may be empty.
pub(crate) fn record<'a, const D: usize>(
    inputs: impl IntoIterator<Item = &'a Input>,
    output: Vec<f32>,
    shape: [usize; D],
    backward: impl FnOnce(&[f32]) -> Vec<Vec<f32>> + Send + 'static,
) -> Tensor<D> {
    let output = FlexTensor::from_data(TensorData::new(output, shape));
    let parents: Vec<_> = inputs
        .into_iter()
        .enumerate()
        .filter_map(|(i, input)| Some((i, input.tracked.as_ref()?)))
        .collect();
    let node = Node {
        parents: parents.iter().map(|(index, parent)| (*index, parent.shape())).collect(),
        backward: Box::new(backward),
    };
    let guard = |index: usize| parents[index].1.node();
    Tensor::from_primitive::<Autodiff<Flex>>(match parents.len() {
        0 => return Tensor::from_primitive::<Flex>(output),
        1 => node.register([0].map(guard), output),
        2 => node.register([0, 1].map(guard), output),
        3 => node.register([0, 1, 2].map(guard), output),
        more => unreachable!("no fused operation has {more} inputs"),
    })
}

/// The same for one number from each row of `width` inputs, with its `slopes` by those.
pub(super) fn record_rows(
    input: Input,
    output: Vec<f32>,
    mut slopes: Vec<f32>,
    width: usize,
) -> Tensor<2> {
    let shape = [output.len(), 1];
    record([&input], output, shape, move |gradient| {
        for (slopes, weight) in slopes.chunks_exact_mut(width).zip(gradient) {
            slopes.iter_mut().for_each(|slope| *slope *= weight);
        }
        vec![slopes]
    })
}

type Gradient = dyn FnOnce(&[f32]) -> Vec<Vec<f32>> + Send;

struct Node {
    /// The position among the inputs, and the shape, of each that is tracked.
    parents: Vec<(usize, Shape)>,
    backward: Box<Gradient>,
}

impl Node {
    fn register<const N: usize>(
        self,
        guards: [burn::backend::autodiff::ops::NodeGuard; N],
        output: FlexTensor,
    ) -> FloatTensor<Autodiff<Flex>> {
        Backward::<Flex, N>::prepare::<NoCheckpointing>(self, guards)
            .compute_bound()
            .stateless(output)
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fused operation")
    }
}

impl<const N: usize> Backward<Flex, N> for Node {
    type State = ();

    fn backward(self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let mut results = (self.backward)(&Host::from(gradients.consume::<Flex>(&ops.node)));
        for (parent, (index, shape)) in ops.parents.into_iter().zip(self.parents) {
            if let Some(parent) = parent {
                let data = TensorData::new(std::mem::take(&mut results[index]), shape);
                gradients.register::<Flex>(parent.id, FlexTensor::from_data(data));
            }
        }
    }
}
