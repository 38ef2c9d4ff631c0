//! Cutting a tensor into many pieces. For each piece that `narrow` takes, burn's backward pass fills
//! and adds a whole tensor, which is quadratic. Here the pieces' gradients are joined once.

use std::sync::{Arc, Mutex, PoisonError};

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::tensor::FloatTensor;
use burn::backend::{
    Autodiff, Backend, DispatchKindConversion, DispatchTensor, Flex, TensorMetadata,
};
use burn::tensor::Tensor;

/// The consecutive pieces of these lengths along the first axis, which they must fill.
pub(super) fn split<const D: usize>(whole: Tensor<D>, lengths: &[usize]) -> Vec<Tensor<D>> {
    let constant = whole.clone().without_autodiff();
    let starts = lengths.iter().scan(0, |end, len| Some(std::mem::replace(end, *end + len)));
    let pieces = starts.zip(lengths).map(|(start, &len)| constant.clone().narrow(0, start, len));
    match whole.is_tracked() {
        false => pieces.collect(),
        #[cfg(any(feature = "wgpu-untuned", feature = "cuda"))]
        true if !crate::is_cpu(&whole.device()) => track::<burn::backend::Cube, D>(whole, pieces),
        true => track::<Flex, D>(whole, pieces),
    }
}

fn track<B: Backend, const D: usize>(
    whole: Tensor<D>,
    pieces: impl Iterator<Item = Tensor<D>>,
) -> Vec<Tensor<D>>
where
    DispatchTensor: DispatchKindConversion<B> + DispatchKindConversion<Autodiff<B>>,
{
    let whole = whole.try_into_primitive::<Autodiff<B>>().expect("it is tracked on that backend");
    let pieces: Vec<_> = pieces
        .map(|piece| piece.try_into_primitive::<B>().expect("it is on that backend"))
        .collect();
    let slots = pieces.iter().map(|piece| Slot { piece: piece.clone(), gradient: None });
    let slots: Slots<B> = Arc::new(Mutex::new(slots.collect()));
    let joint = Join::<B>(slots.clone())
        .prepare::<NoCheckpointing>([whole.node()])
        .compute_bound()
        .stateless(whole.primitive().clone());
    let of_piece = |(index, piece)| {
        let node = Keep::<B>(slots.clone(), index).prepare::<NoCheckpointing>([joint.node()]);
        Tensor::from_primitive::<Autodiff<B>>(node.compute_bound().stateless(piece))
    };
    pieces.into_iter().enumerate().map(of_piece).collect()
}

type Slots<B> = Arc<Mutex<Vec<Slot<B>>>>;

#[derive(Debug)]
struct Slot<B: Backend> {
    piece: FloatTensor<B>,
    gradient: Option<FloatTensor<B>>,
}

/// A piece's node, which keeps its gradient in a slot.
#[derive(Debug)]
struct Keep<B: Backend>(Slots<B>, usize);

impl<B: Backend> Backward<B, 1> for Keep<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        slots[self.1].gradient = Some(gradients.consume::<B>(&ops.node));
    }
}

/// The parent of all pieces, which therefore comes after them in the backward pass.
#[derive(Debug)]
struct Join<B: Backend>(Slots<B>);

impl<B: Backend> Backward<B, 1> for Join<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let slots = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let or_zeros = |Slot::<B> { piece, gradient }| {
            gradient.unwrap_or_else(|| {
                B::float_zeros(piece.shape(), &piece.device(), piece.dtype().into())
            })
        };
        if let [Some(parent)] = ops.parents {
            let joined = B::float_cat(slots.into_iter().map(or_zeros).collect(), 0);
            gradients.register::<B>(parent.id, joined);
        }
    }
}
