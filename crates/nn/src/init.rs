use tolman_kernels::Dense;
use tolman_policy::{Activation, Layer, MlpSpec};
use tolman_spaces::Rng;

/// How a network's first weights are drawn. They come from our own generator: burn's is
/// process-wide and cannot be saved.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// PyTorch's default: weights and biases uniform within ±1/√inputs.
    Uniform,
    /// Orthogonal weights (Saxe and others, 2014) and zero biases, with a gain of √2 before each
    /// activation.
    Orthogonal {
        /// The gain of a last layer that has no activation.
        output_gain: f64,
    },
}

impl Init {
    /// The parameters of one layer that an activation follows.
    pub(crate) fn draw_hidden(self, layer: Dense, rng: &mut Rng) -> Vec<f32> {
        self.draw(&MlpSpec::hidden(layer.inputs, &[layer.outputs], Activation::Relu), rng)
    }

    pub(crate) fn draw(self, spec: &MlpSpec, rng: &mut Rng) -> Vec<f32> {
        let mut parameters = Vec::with_capacity(spec.parameters());
        for Layer { dense: layer, norm, activation, .. } in spec.layers() {
            match self {
                Self::Uniform => {
                    let bound = (layer.inputs as f64).sqrt().recip();
                    parameters
                        .extend((0..layer.parameters()).map(|_| rng.uniform(-bound, bound) as f32));
                }
                Self::Orthogonal { output_gain } => {
                    let gain =
                        if activation.is_some() { std::f64::consts::SQRT_2 } else { output_gain };
                    parameters.extend(orthogonal(layer, rng).map(|x| (gain * x) as f32));
                    parameters.extend(std::iter::repeat_n(0.0, layer.outputs));
                }
            }
            if let Some(norm) = norm {
                parameters.extend(
                    [1.0, 0.0].into_iter().flat_map(|x| std::iter::repeat_n(x, norm.width)),
                );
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
        let (row, column) = (index / outputs, index % outputs);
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
