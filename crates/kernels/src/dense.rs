use crate::product::{Left, Onto, Then, multiply, multiply_by_transpose, multiply_large};
use crate::vector::{LANES, sized};
use crate::{Activation, transpose};

/// The shape of a fully connected layer, `y = x · W + b`.
///
/// Its parameters are one slice: `W` as `inputs` rows of `outputs`, then `b`. Batches are
/// row-major. `scratch` is working memory that is worth keeping between calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dense {
    /// The width of `x`; at least 1.
    pub inputs: usize,
    /// The width of `y`; at least 1.
    pub outputs: usize,
}

impl Dense {
    /// What [`normalize`](Self::normalize) adds to each squared length.
    pub const LEAST_SQUARE: f32 = 1e-24;

    /// The length of `W`.
    #[inline]
    pub fn weights(self) -> usize {
        self.inputs * self.outputs
    }

    /// The length of `W` and `b` together.
    #[inline]
    pub fn parameters(self) -> usize {
        self.weights() + self.outputs
    }

    /// Computes `y`, with any activation applied. Each row comes out the same, to the bit, in any batch.
    pub fn forward(
        self,
        activation: Option<Activation>,
        parameters: &[f32],
        x: &[f32],
        y: &mut [f32],
        scratch: &mut Vec<f32>,
    ) {
        let (weights, bias) = parameters.split_at(self.weights());
        let (then, other) = match activation {
            Some(Activation::Relu) => (Then::Relu, None),
            other => (Then::Store, other),
        };
        if self.is_narrowing() {
            let by_output =
                if self.outputs == 1 { weights } else { self.transposed(weights, scratch) };
            multiply_by_transpose(x, by_output, self.inputs, Some(bias), y);
            then.apply(y);
        } else {
            let x = Left::of(x, self.inputs);
            multiply_large(x, weights, self.outputs, (Onto::Bias(bias), then), y);
        }
        other.into_iter().for_each(|activation| activation.apply(y));
    }

    /// Computes the gradient of the parameters from `x` and the gradient of `y`.
    pub fn parameter_gradient(
        self,
        x: &[f32],
        dy: &[f32],
        gradient: &mut [f32],
        scratch: &mut Vec<f32>,
    ) {
        let (weights, bias) = gradient.split_at_mut(self.weights());
        if self.is_narrowing() {
            let by_output = sized(scratch, self.weights());
            multiply(
                Left::of(dy, self.outputs).transposed(),
                x,
                self.inputs,
                Onto::Zero,
                by_output,
            );
            transpose(by_output, self.inputs, weights);
        } else {
            multiply_large(
                Left::of(x, self.inputs).transposed(),
                dy,
                self.outputs,
                (Onto::Zero, Then::Store),
                weights,
            );
        }
        multiply(Left::ones(dy.len() / self.outputs), dy, self.outputs, Onto::Zero, bias);
    }

    /// Computes the gradient of `x` from that of `y`, and passes it on back through any activation,
    /// which is given with what its [`backward`](Activation::backward) takes.
    pub fn input_gradient(
        self,
        activation: Option<(Activation, &[f32])>,
        parameters: &[f32],
        dy: &[f32],
        dx: &mut [f32],
        scratch: &mut Vec<f32>,
    ) {
        let weights = &parameters[..self.weights()];
        let rows = dy.len() / self.outputs;
        let (then, other) = match activation {
            Some((Activation::Relu, x)) => (Then::UndoRelu(x), None),
            other => (Then::Store, other),
        };
        if self.inputs < LANES {
            multiply_by_transpose(dy, weights, self.outputs, None, dx);
            then.apply(dx);
        } else if rows > 0
            && rows.is_multiple_of(LANES)
            && 2 * (dy.len() + dx.len()) <= weights.len()
        {
            // dxᵀ = W · dyᵀ has the same sums, and transposes less.
            let (of_y, of_x) = sized(scratch, dy.len() + dx.len()).split_at_mut(dy.len());
            transpose(dy, self.outputs, of_y);
            multiply(Left::of(weights, self.outputs), of_y, rows, Onto::Zero, of_x);
            transpose(of_x, rows, dx);
            then.apply(dx);
        } else {
            let dy = Left::of(dy, self.outputs);
            let by_output = self.transposed(weights, scratch);
            multiply_large(dy, by_output, self.inputs, (Onto::Zero, then), dx);
        }
        other.into_iter().for_each(|(activation, x)| activation.backward(x, dx));
    }

    /// Scales each output's incoming weights to length 1, unless they are all 0.
    pub fn normalize(self, parameters: &mut [f32]) {
        let weights = &mut parameters[..self.weights()];
        let mut factors = vec![Self::LEAST_SQUARE; self.outputs];
        for row in weights.chunks_exact(self.outputs) {
            factors.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * weight);
        }
        factors.iter_mut().for_each(|sum| *sum = sum.sqrt().recip());
        weights.chunks_exact_mut(self.outputs).for_each(|row| crate::scale(row, &factors));
    }

    /// Whether the inputs fill a vector and the outputs do not, as in most heads.
    fn is_narrowing(self) -> bool {
        self.outputs < LANES && self.inputs >= LANES
    }

    pub(crate) fn transposed<'a>(self, weights: &[f32], scratch: &'a mut Vec<f32>) -> &'a [f32] {
        let out = sized(scratch, weights.len());
        transpose(weights, self.outputs, out);
        out
    }
}
