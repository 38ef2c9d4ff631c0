use burn::tensor::Tensor;
use tolman_kernels::{AdamStep, RmsPropStep};
use tolman_store::{Reader, Writer};

use crate::gpu::Guard;
use crate::parameter::read_like;
use crate::{Error, Parameter, Result, is_cpu, ops, read, scalar};

/// An optimizer's rule and constants. The formulas are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum OptimizerSpec {
    /// Adam (Kingma and Ba, 2015).
    Adam {
        /// The decay of the gradient's running mean and of its running mean square.
        betas: [f64; 2],
        /// Added to the root of the mean square.
        epsilon: f64,
        /// Adds this much of each weight to its gradient.
        weight_decay: f64,
    },
    /// Adam with decoupled weight decay (Loshchilov and Hutter, 2019).
    AdamW {
        /// As in Adam.
        betas: [f64; 2],
        /// As in Adam.
        epsilon: f64,
        /// Each step takes this share of each weight away, times the learning rate.
        weight_decay: f64,
    },
    /// Rectified Adam (Liu and others, 2020), which needs no warm-up.
    RAdam {
        /// As in Adam.
        betas: [f64; 2],
        /// As in Adam.
        epsilon: f64,
        /// As in Adam.
        weight_decay: f64,
    },
    /// RMSprop without momentum.
    RmsProp {
        /// The decay of the gradient's running mean square.
        alpha: f64,
        /// Added to the root of the mean square.
        epsilon: f64,
        /// Adds this much of each weight to its gradient.
        weight_decay: f64,
        /// As in TensorFlow: the mean square starts at 1, and `epsilon` goes under the root.
        tf_like: bool,
    },
}

impl OptimizerSpec {
    /// Adam with the usual decays.
    pub fn adam(epsilon: f64) -> Self {
        Self::Adam { betas: [0.9, 0.999], epsilon, weight_decay: 0.0 }
    }

    fn decays(self) -> bool {
        let (Self::Adam { weight_decay, .. }
        | Self::AdamW { weight_decay, .. }
        | Self::RAdam { weight_decay, .. }
        | Self::RmsProp { weight_decay, .. }) = self;
        weight_decay != 0.0
    }
}

/// Descends on a fixed list of parameters, clipping their gradients by the norm of all together.
#[derive(Debug)]
pub struct Optimizer {
    spec: OptimizerSpec,
    pub(crate) steps: u64,
    /// For each parameter, its gradient's running mean (unused by RMSprop) and mean square.
    pub(crate) moments: Vec<[Tensor<1>; 2]>,
    guard: Guard,
}

impl Optimizer {
    /// An optimizer for these parameters, which every [`step`](Self::step) must list in this order.
    pub fn new(spec: OptimizerSpec, parameters: &[&mut Parameter]) -> Self {
        let first_square = f32::from(matches!(spec, OptimizerSpec::RmsProp { tf_like: true, .. }));
        let moments = |parameter: &&mut Parameter| {
            [0.0, first_square].map(|x| parameter.frozen().full_like(x))
        };
        let moments = parameters.iter().map(moments).collect();
        Self { spec, steps: 0, moments, guard: Guard::default() }
    }

    /// Takes one step down the gradient of `loss`. If that or its gradient is not finite, nothing
    /// changes, and it is an error. A GPU is not waited on, so there only [`check`](Self::check) says so.
    pub fn step(
        &mut self,
        loss: Tensor<1>,
        parameters: &mut [&mut Parameter],
        learning_rate: f64,
        max_grad_norm: f64,
    ) -> Result<()> {
        // Even for a bad loss: this is what frees the graph.
        let mut all = loss.backward();
        let gradients: Vec<_> =
            parameters.iter().map(|parameter| parameter.tracked().grad_remove(&mut all)).collect();
        self.advance(Some(loss), gradients, parameters, learning_rate, max_grad_norm as f32)
    }

    /// The same for gradients that are known. A parameter without one stays as it is.
    pub fn step_along(
        &mut self,
        gradients: Vec<Option<Tensor<1>>>,
        parameters: &mut [&mut Parameter],
        learning_rate: f64,
        max_grad_norm: f64,
    ) -> Result<()> {
        self.advance(None, gradients, parameters, learning_rate, max_grad_norm as f32)
    }

    fn advance(
        &mut self,
        loss: Option<Tensor<1>>,
        gradients: Vec<Option<Tensor<1>>>,
        parameters: &mut [&mut Parameter],
        learning_rate: f64,
        max_norm: f32,
    ) -> Result<()> {
        let counts = [parameters.len(), gradients.len()];
        assert_eq!(counts, [self.moments.len(); 2], "the optimizer is for other parameters");
        let present: Vec<_> = gradients.iter().flatten().collect();
        let (gradient_scale, verdict) = match present.first() {
            Some(first) if !is_cpu(&first.device()) => {
                (1.0, Some(self.guard.judge(loss, &present, max_norm)))
            }
            _ => (scale_unless_bad(loss, &present, max_norm)?, None),
        };

        self.steps = self.steps.saturating_add(1);
        let step = Step { spec: self.spec, number: self.steps, learning_rate, gradient_scale };
        for ((parameter, [mean, square]), gradient) in
            parameters.iter_mut().zip(&mut self.moments).zip(gradients)
        {
            let Some(gradient) = gradient else { continue };
            let unit_layers = parameter.unit_layers.clone();
            let advance = |[values, mean, square]: [&mut Tensor<1>; 3], gradient: &Tensor<1>| {
                step.apply([&mut *values, mean, square], gradient);
                if !unit_layers.is_empty() {
                    ops::unit_weights(values, &unit_layers);
                }
            };
            let apply = |values: &mut _| match &verdict {
                None => advance([values, mean, square], &gradient),
                Some(verdict) => verdict.carry_out([values, mean, square], gradient, advance),
            };
            // Frozen weights get no gradient, so only a decay would move them.
            if self.spec.decays() {
                parameter.update_unheld(apply)
            } else {
                parameter.update(apply)
            }
        }
        Ok(())
    }

    /// An error if a step on a GPU was refused since this was last called. It waits only if nothing
    /// was read from there since the last step.
    pub fn check(&mut self) -> Result<()> {
        let Some((count, cause)) = self.guard.take_refusals() else { return Ok(()) };
        self.steps = self.steps.saturating_sub(count);
        Err(Error::NotFinite(cause))
    }

    /// How many steps it has taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    pub(crate) fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        file.value("optimizer_steps", &self.steps)?;
        self.moments.iter().flatten().try_for_each(|moment| file.array("moment", &read(moment)))
    }

    pub(crate) fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.steps = file.value("optimizer_steps")?;
        for moment in self.moments.iter_mut().flatten() {
            *moment = read_like(moment, "moment", file)?;
        }
        Ok(())
    }
}

/// What gradients are multiplied by to clip them.
fn scale_unless_bad(
    loss: Option<Tensor<1>>,
    gradients: &[&Tensor<1>],
    max_norm: f32,
) -> Result<f32> {
    if loss.is_some_and(|loss| !scalar(&loss).is_finite()) {
        return Err(Error::NotFinite("loss"));
    }
    let norm = if gradients.is_empty() { 0.0 } else { ops::sum_of_squares(gradients).sqrt() };
    match norm.is_finite() {
        true => Ok((max_norm / (norm + 1e-6)).min(1.0)),
        false => Err(Error::NotFinite("gradient")),
    }
}

struct Step {
    spec: OptimizerSpec,
    number: u64,
    learning_rate: f64,
    gradient_scale: f32,
}

impl Step {
    fn apply(&self, [values, mean, square]: [&mut Tensor<1>; 3], gradient: &Tensor<1>) {
        let spec = self.spec;
        match spec {
            OptimizerSpec::Adam { betas, epsilon, weight_decay }
            | OptimizerSpec::AdamW { betas, epsilon, weight_decay }
            | OptimizerSpec::RAdam { betas, epsilon, weight_decay } => {
                let (weight_decay, shrink) = match spec {
                    OptimizerSpec::AdamW { .. } => (0.0, 1.0 - self.learning_rate * weight_decay),
                    _ => (weight_decay, 1.0),
                };
                let [mean_bias, square_bias] =
                    betas.map(|beta| 1.0 - beta.powf(self.number as f64));
                let mut step = AdamStep {
                    gradient_scale: self.gradient_scale,
                    weight_decay: weight_decay as f32,
                    shrink: shrink as f32,
                    mean_rate: (1.0 - betas[0]) as f32,
                    square_rate: (1.0 - betas[1]) as f32,
                    step_size: (self.learning_rate / mean_bias) as f32,
                    root_correction: square_bias.sqrt().recip() as f32,
                    epsilon: epsilon as f32,
                };
                if let OptimizerSpec::RAdam { .. } = spec {
                    self.rectify(&mut step, betas[1], square_bias);
                }
                ops::adam(step, [values, mean, square], gradient);
            }
            OptimizerSpec::RmsProp { alpha, epsilon, weight_decay, tf_like } => {
                let step = RmsPropStep {
                    gradient_scale: self.gradient_scale,
                    weight_decay: weight_decay as f32,
                    square_rate: (1.0 - alpha) as f32,
                    step_size: self.learning_rate as f32,
                    inner_epsilon: if tf_like { epsilon as f32 } else { 0.0 },
                    outer_epsilon: if tf_like { 0.0 } else { epsilon as f32 },
                };
                ops::rms_prop(step, [values, square], gradient);
            }
        }
    }

    /// Shortens Adam's step while the mean square rests on few gradients, or at first leaves that out.
    fn rectify(&self, step: &mut AdamStep, beta: f64, square_bias: f64) {
        let most = 2.0 / (1.0 - beta) - 1.0;
        let length = most - 2.0 * self.number as f64 * (1.0 - square_bias) / square_bias;
        if length > 5.0 {
            let term = |length: f64| (length - 4.0) * (length - 2.0) / length;
            step.step_size *= (term(length) / term(most) * square_bias).sqrt() as f32;
            step.root_correction = 1.0;
        } else {
            (step.root_correction, step.epsilon) = (0.0, 1.0);
        }
    }
}
