use burn::tensor::module::{conv2d, max_pool2d};
use burn::tensor::ops::{ConvOptions, MaxPoolOptions};
use burn::tensor::{Tensor, activation};
use tolman_kernels::{Activation, Cell, CellKind, Dense, LayerNorm, MaxPool};
use tolman_policy::{CnnSpec, CnnStep, MlpSpec};

use crate::Pixels;

/// Hands out flat parameters, array by array.
struct Arrays {
    flat: Tensor<1>,
    next: usize,
}

impl Arrays {
    fn of(flat: Tensor<1>) -> Self {
        Self { flat, next: 0 }
    }

    fn take<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        let (first, len) = (self.next, shape.iter().product());
        self.next += len;
        self.flat.clone().narrow(0, first, len).reshape(shape)
    }

    fn dense(
        &mut self,
        Dense { inputs, outputs }: Dense,
    ) -> impl Fn(Tensor<2>) -> Tensor<2> + use<> {
        let (weights, bias) = (self.take([inputs, outputs]), self.take([1, outputs]));
        move |x| x.matmul(weights.clone()) + bias.clone()
    }
}

/// See [`ops::mlp`](crate::ops::mlp).
pub fn mlp(spec: &MlpSpec, parameters: Tensor<1>, input: Tensor<2>) -> Tensor<2> {
    let mut arrays = Arrays::of(parameters);
    spec.layers().fold(input, |x, layer| {
        let (mut y, row) = (arrays.dense(layer.dense)(x), [1, layer.dense.outputs]);
        if layer.norm.is_some() {
            let centred = y.clone() - y.mean_dim(1);
            let std = (centred.clone().square().mean_dim(1) + LayerNorm::EPSILON).sqrt();
            y = centred / std * arrays.take(row) + arrays.take(row);
        }
        layer.activation.into_iter().fold(y, |y, function| activate(function, y))
    })
}

/// See [`ops::mlp_pair`](crate::ops::mlp_pair).
pub fn mlp_pair(spec: &MlpSpec, parameters: [Tensor<1>; 2], input: Tensor<2>) -> Tensor<2> {
    Tensor::cat(parameters.map(|parameters| mlp(spec, parameters, input.clone())).into(), 1)
}

pub(crate) fn activate(function: Activation, x: Tensor<2>) -> Tensor<2> {
    match function {
        Activation::Tanh => x.tanh(),
        Activation::Relu => activation::relu(x),
        Activation::LeakyRelu => activation::leaky_relu(x, Activation::LEAK.into()),
        Activation::Elu => activation::elu(x, 1.0),
        other => unreachable!("{other:?} is new here"),
    }
}

/// See [`ops::unpack`](crate::ops::unpack).
pub fn unpack(pixels: &Pixels) -> Tensor<2> {
    let byte = |place: i32| {
        let shift = 8 * if cfg!(target_endian = "little") { place } else { 3 - place };
        pixels.packed.clone().bitwise_right_shift_scalar(shift).bitwise_and_scalar(255).float()
    };
    let bytes = Tensor::stack::<3>((0..4).map(byte).collect(), 2);
    bytes.flatten::<2>(1, 2).narrow(1, 0, pixels.len()) / pixels.divisor()
}

/// See [`ops::convolutions`](crate::ops::convolutions).
pub fn convolutions(spec: &CnnSpec, parameters: Tensor<1>, pixels: &Pixels) -> Tensor<2> {
    let (mut arrays, [channels, height, width]) = (Arrays::of(parameters), spec.image);
    let mut maps = vec![unpack(pixels).reshape([pixels.rows(), channels, height, width])];
    for (index, step) in spec.steps().into_iter().enumerate() {
        let x = maps[index].clone();
        maps.push(match step {
            CnnStep::Conv { conv, relu } => {
                let weights =
                    arrays.take([conv.kernel, conv.kernel, conv.input.channels, conv.filters]);
                let options = ConvOptions::new([conv.stride; 2], [conv.padding; 2], [1; 2], 1);
                let y = conv2d(
                    x,
                    weights.permute([3, 2, 0, 1]),
                    Some(arrays.take([conv.filters])),
                    options,
                );
                if relu { activation::relu(y) } else { y }
            }
            CnnStep::Pool(_) => {
                let window = MaxPoolOptions::new([MaxPool::KERNEL; 2]);
                max_pool2d(
                    x,
                    window.with_stride([MaxPool::STRIDE; 2]).with_padding([MaxPool::PADDING; 2]),
                )
            }
            CnnStep::Relu => activation::relu(x),
            CnnStep::Add(skipped) => x + maps[skipped].clone(),
        });
    }
    maps.pop().expect("the image is a map").permute([0, 2, 3, 1]).flatten(1, 3)
}

/// See [`ops::recur`](crate::ops::recur).
pub fn recur(
    cell: Cell,
    parameters: Tensor<1>,
    input: Tensor<2>,
    first: &Tensor<2>,
    counts: &[usize],
) -> (Tensor<2>, Tensor<2>) {
    let mut arrays = Arrays::of(parameters);
    let (from_input, hidden) =
        (arrays.dense(cell.input_layer())(input), arrays.dense(cell.hidden_layer()));
    let part = |all: &Tensor<2>, index: usize| all.clone().narrow(1, index * cell.size, cell.size);
    let (mut states, mut row) = (vec![first.clone()], 0);
    for (step, &count) in counts.iter().enumerate() {
        let before = states[step].clone().narrow(0, 0, count);
        let (seen, recalled) = (from_input.clone().narrow(0, row, count), hidden(part(&before, 0)));
        let sums = seen.clone() + recalled.clone();
        let gate = |index| activation::sigmoid(part(&sums, index));
        row += count;
        states.push(match cell.kind {
            CellKind::Lstm => {
                let kept = gate(1) * part(&before, 1) + gate(0) * part(&sums, 2).tanh();
                Tensor::cat(vec![gate(3) * kept.clone().tanh(), kept], 1)
            }
            CellKind::Gru => {
                let new = (part(&seen, 2) + gate(0) * part(&recalled, 2)).tanh();
                gate(1) * (before - new.clone()) + new
            }
            other => unreachable!("{other:?} is new here"),
        });
    }
    let states = Tensor::cat(states, 0);
    (part(&states, 0).narrow(0, first.dims()[0], row), states.without_autodiff())
}
