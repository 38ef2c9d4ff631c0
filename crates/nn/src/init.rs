use tolman_kernels::Dense;
use tolman_policy::{Graph, Op, Start};
use tolman_spaces::Rng;

use crate::custom::module_of;

/// How a network's first weights are drawn. They come from our own generator: burn's is
/// process-wide and cannot be saved.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// PyTorch's default: weights and biases uniform within ±1/√inputs.
    Uniform,
    /// Orthogonal weights (Saxe and others, 2014) and zero biases, with a gain of √2 before each
    /// activation. The layers of residual blocks stay uniform, since those gains would compound.
    Orthogonal {
        /// The gain of a last layer that has no activation.
        output_gain: f64,
    },
    /// SimBa's: He's normal weights within residual blocks, orthogonal ones elsewhere, and zero biases.
    Residual,
}

impl Init {
    pub(crate) fn draw(self, graph: &Graph, rng: &mut Rng) -> Vec<f32> {
        let mut parameters = Vec::with_capacity(graph.parameters());
        let steps = graph.steps();
        let mut is_residual = vec![false; steps.len()];
        for (number, sum) in steps.iter().enumerate().filter(|(_, step)| step.op == Op::Add) {
            // Among maps that goes for the convolutions between the blocks too.
            let first = sum.inputs[0].min(sum.inputs[1]) + 1;
            match sum.shape.is_grid() {
                false => is_residual[first..number].fill(true),
                true => (0..number)
                    .for_each(|step| is_residual[step] |= matches!(steps[step].op, Op::Conv(_))),
            }
        }
        for (number, step) in steps.iter().enumerate() {
            let gain = match self {
                Self::Uniform => None,
                Self::Residual => Some(1.0),
                Self::Orthogonal { .. } if is_residual[number] => None,
                Self::Orthogonal { output_gain } if number == graph.last() => Some(output_gain),
                Self::Orthogonal { .. } => Some(std::f64::consts::SQRT_2),
            };
            for array in step.arrays() {
                let end = parameters.len() + array.elements();
                match (array.start, gain) {
                    (Start::Weights(layer), Some(_)) if is_residual[number] => {
                        let spread = (2.0 / layer.inputs as f64).sqrt();
                        parameters.resize_with(end, || (spread * rng.normal()) as f32);
                    }
                    (Start::Weights(layer), Some(gain)) => {
                        parameters.extend(orthogonal(layer, rng).map(|x| (gain * x) as f32));
                    }
                    (Start::Bias(_), Some(_)) | (Start::Zeros, _) => parameters.resize(end, 0.0),
                    (Start::Normal, _) => parameters.resize_with(end, || rng.normal() as f32),
                    (Start::Ones, _) => parameters.resize(end, 1.0),
                    (
                        Start::Weights(Dense { inputs, .. }) | Start::Bias(Dense { inputs, .. }),
                        None,
                    )
                    | (Start::Uniform(inputs), _) => {
                        let bound = (inputs as f64).sqrt().recip();
                        parameters.resize_with(end, || rng.uniform(-bound, bound) as f32);
                    }
                    (Start::Custom, _) => {
                        let module = graph.custom().and_then(module_of).expect("it was checked");
                        parameters.extend(module.first_weights(rng.next_u64()));
                    }
                }
            }
        }
        parameters
    }
}

/// A uniformly drawn matrix whose rows or columns, whichever are fewer, are orthonormal.
fn orthogonal(
    Dense { inputs, outputs }: Dense,
    rng: &mut Rng,
) -> impl Iterator<Item = f64> + use<> {
    let mut basis: Vec<Vec<f64>> = Vec::new();
    // Modified Gram-Schmidt on normal vectors.
    for _ in 0..inputs.min(outputs) {
        let mut vector: Vec<f64> = (0..inputs.max(outputs)).map(|_| rng.normal()).collect();
        for earlier in &basis {
            let overlap = dot(&vector, earlier);
            vector.iter_mut().zip(earlier).for_each(|(x, along)| *x -= overlap * along);
        }
        let length = dot(&vector, &vector).sqrt();
        basis.push(vector.into_iter().map(|x| x / length).collect());
    }
    (0..inputs * outputs).map(move |index| {
        let row = index / outputs;
        let column = index % outputs;
        if inputs <= outputs { basis[row][column] } else { basis[column][row] }
    })
}

/// Sums in separate lanes, which the compiler can then vectorise.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = [0.0; 8];
    for (a, b) in a.chunks(sums.len()).zip(b.chunks(sums.len())) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b);
    }
    sums.iter().sum()
}
