use burn::tensor::{Device, Tensor};

use crate::Parameter;

// PyTorch's.
const EPSILON: f32 = 1e-5;
const MOMENTUM: f32 = 0.1;

/// Batch normalisation (Ioffe and Szegedy, 2015) of each column.
#[derive(Clone, Debug)]
pub(crate) struct BatchNorm {
    pub scale: Parameter,
    pub shift: Parameter,
    /// The running mean and variance, which get no gradient.
    pub statistics: [Parameter; 2],
}

impl BatchNorm {
    pub fn new(width: usize, device: &Device) -> Self {
        let filled = |value| Parameter::new(vec![value; width], device);
        Self { scale: filled(1.0), shift: filled(0.0), statistics: [0.0, 1.0].map(filled) }
    }

    /// Normalises by the batch's own statistics, and moves the running ones toward them.
    pub fn forward(&mut self, x: Tensor<2>) -> Tensor<2> {
        let rows = x.dims()[0] as f32;
        let mean = x.clone().mean_dim(0);
        let centred = x - mean.clone();
        let variance = centred.clone().square().mean_dim(0);

        let unbiased = variance.clone().without_autodiff() * (rows / (rows - 1.0).max(1.0));
        for (running, seen) in self.statistics.iter_mut().zip([mean.without_autodiff(), unbiased]) {
            running.follow(&seen.flatten(0, 1), MOMENTUM);
        }
        let factor = self.scale.tracked().unsqueeze() / (variance + EPSILON).sqrt();
        centred * factor + self.shift.tracked().unsqueeze()
    }

    /// Normalises by the running statistics, with the weights held constant.
    pub fn infer(&self, x: Tensor<2>) -> Tensor<2> {
        let (factor, offset) = self.affine();
        x * factor.unsqueeze() + offset.unsqueeze()
    }

    /// What [`infer`](Self::infer) multiplies each column by, and then adds.
    pub fn affine(&self) -> (Tensor<1>, Tensor<1>) {
        let [mean, variance] = self.statistics.each_ref().map(Parameter::frozen);
        let factor = self.scale.frozen() / (variance + EPSILON).sqrt();
        (factor.clone(), self.shift.frozen() - mean * factor)
    }
}
