use burn::tensor::{Device, Tensor};
use tolman_policy::{Op, Step};
use tolman_spaces::Rng;

use crate::Parameter;
use crate::host::vector;

/// Learned noise on the weights of dense layers, in the factorised form of Fortunato and others
/// (2018): each weight is its mean plus its own deviation times the product of two draws, one for
/// its input and one for its output.
#[derive(Clone, Debug)]
pub(crate) struct WeightNoise {
    /// The last steps of a graph. Only their dense layers get noise.
    steps: Vec<Step>,
    /// Laid out as the parameters of those steps.
    pub deviations: Parameter,
    /// The latest draw for every parameter. It is renewed before each use, and so is not saved.
    draws: Tensor<1>,
}

impl WeightNoise {
    /// Each deviation starts at `std_init` over the root of its layer's inputs.
    pub fn new(steps: &[Step], std_init: f32, device: &Device) -> Self {
        let of_step = |step: &Step| {
            vec![std_init / (step.reads.width() as f32).sqrt(); step.parameters.len()]
        };
        let deviations = Parameter::new(steps.iter().flat_map(of_step).collect(), device);
        Self { steps: steps.into(), draws: deviations.frozen().zeros_like(), deviations }
    }

    pub fn redraw(&mut self, rng: &mut Rng) {
        let mut factors = |count: usize| -> Vec<f32> {
            (0..count).map(|_| rng.normal() as f32).map(|x| x.abs().sqrt().copysign(x)).collect()
        };
        let mut draws = Vec::with_capacity(self.draws.dims()[0]);
        for step in &self.steps {
            let end = draws.len() + step.parameters.len();
            if let Op::Dense { outputs } = step.op {
                let outputs = factors(outputs);
                // The bias is the weight of one more input, whose draw is 1.
                for input in factors(step.reads.width()).into_iter().chain([1.0]) {
                    draws.extend(outputs.iter().map(|output| input * output));
                }
            }
            draws.resize(end, 0.0);
        }
        self.draws = vector(draws, &self.draws.device());
    }

    pub fn clear(&mut self) {
        self.draws = self.draws.zeros_like();
    }

    /// The whole graph's weights with the noise on them.
    pub fn onto(&self, means: Tensor<1>, values: fn(&Parameter) -> Tensor<1>) -> Tensor<1> {
        let noise = values(&self.deviations) * self.draws.clone();
        match self.steps[0].parameters.start {
            0 => means + noise,
            quiet => {
                means + Tensor::cat(vec![Tensor::zeros([quiet], &self.draws.device()), noise], 0)
            }
        }
    }
}
