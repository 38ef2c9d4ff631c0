use burn::tensor::{Device, Tensor};
use tolman_policy::{MlpSpec, Result, Visitor};
use tolman_spaces::Rng;
use tolman_store::{Reader, Writer};

use crate::batch_norm::BatchNorm;
use crate::noisy::WeightNoise;
use crate::{Init, Mlp, Parameter, ops, plain, read};

/// What a [`Stack`] has beyond its layers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Extras {
    /// Batch normalisation before each hidden layer's activation.
    pub batch_norm: bool,
    /// Learned noise on the weights, whose deviations start at this over the root of their
    /// layer's inputs.
    pub noisy_std: Option<f32>,
    /// Whether [`Outputs::latent`] is needed. Without that, the layers run as one operation.
    pub latent: bool,
}

/// What a [`Stack`] computes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outputs {
    /// The last layer's input, if [`Extras::latent`] is set.
    pub latent: Option<Tensor<2>>,
    /// The last layer's output.
    pub head: Tensor<2>,
}

/// Dense layers for off-policy learning. A clone serves as a target network: it starts equal, and
/// changes only when told to [`follow`](Self::follow).
#[derive(Clone, Debug)]
pub struct Stack {
    spec: MlpSpec,
    blocks: Vec<Block>,
    has_latent: bool,
}

/// Layers that run as one operation. With a norm, that is a single layer, activated after the norm.
#[derive(Clone, Debug)]
struct Block {
    layers: Mlp,
    noise: Option<WeightNoise>,
    norm: Option<BatchNorm>,
}

impl Block {
    fn weights(&self, values: fn(&Parameter) -> Tensor<1>) -> Tensor<1> {
        let means = values(&self.layers.parameter);
        match &self.noise {
            Some(noise) => means + values(&noise.deviations) * noise.draws.clone(),
            None => means,
        }
    }
}

impl Stack {
    /// A network with PyTorch's default first weights. `spec` ends in a linear layer.
    pub fn new(spec: MlpSpec, extras: Extras, rng: &mut Rng, device: &Device) -> Result<Self> {
        spec.check()?;
        let last = spec.sizes.len() - 1;
        let cuts: Vec<usize> = match extras {
            Extras { batch_norm: true, .. } => (0..=last).collect(),
            Extras { latent: true, .. } if last > 1 => vec![0, last - 1, last],
            _ => vec![0, last],
        };
        let block = |cut: &[usize]| {
            let (is_hidden, mut part) = (cut[1] < last, spec.clone());
            (part.sizes, part.activate_output) =
                (spec.sizes[cut[0]..=cut[1]].to_vec(), is_hidden && !extras.batch_norm);
            Ok(Block {
                noise: extras.noisy_std.map(|std| WeightNoise::new(&part, std, device)),
                norm: (is_hidden && extras.batch_norm)
                    .then(|| BatchNorm::new(part.outputs(), device)),
                layers: Mlp::new(part, Init::Uniform, rng, device)?,
            })
        };
        Ok(Self {
            blocks: cuts.windows(2).map(block).collect::<Result<_>>()?,
            spec,
            has_latent: extras.latent,
        })
    }

    /// Its shape.
    pub fn spec(&self) -> &MlpSpec {
        &self.spec
    }

    /// Its output in training: the weights get a gradient, and norms use the batch's statistics.
    pub fn forward(&mut self, input: Tensor<2>) -> Outputs {
        let start = Outputs { latent: None, head: input };
        self.blocks.iter_mut().fold(start, |Outputs { head: x, .. }, block| {
            let y = ops::mlp(block.layers.spec(), block.weights(Parameter::tracked), x.clone());
            let head = block
                .norm
                .iter_mut()
                .fold(y, |y, norm| plain::activate(self.spec.activation, norm.forward(y)));
            Outputs { latent: self.has_latent.then_some(x), head }
        })
    }

    /// Its output with the weights held constant, and norms using their running statistics. A
    /// tracked input still gets a gradient.
    pub fn infer(&self, input: Tensor<2>) -> Outputs {
        let start = Outputs { latent: None, head: input };
        self.blocks.iter().fold(start, |Outputs { head: x, .. }, block| {
            let y = ops::mlp(block.layers.spec(), block.weights(Parameter::frozen), x.clone());
            let head = block
                .norm
                .iter()
                .fold(y, |y, norm| plain::activate(self.spec.activation, norm.infer(y)));
            Outputs { latent: self.has_latent.then_some(x), head }
        })
    }

    /// The last outputs of several stacks of one shape in training, side by side. Panics on none.
    #[doc(hidden)]
    pub fn forward_all(stacks: &mut [Self], input: &Tensor<2>) -> Tensor<2> {
        side_by_side(stacks.chunks_mut(2).map(|two| {
            Self::run_pair(two, Parameter::tracked, input).unwrap_or_else(|| {
                side_by_side(two.iter_mut().map(|stack| stack.forward(input.clone()).head))
            })
        }))
    }

    /// The same with the weights held constant.
    #[doc(hidden)]
    pub fn infer_all(stacks: &[Self], input: &Tensor<2>) -> Tensor<2> {
        side_by_side(stacks.chunks(2).map(|two| {
            Self::run_pair(two, Parameter::frozen, input).unwrap_or_else(|| {
                side_by_side(two.iter().map(|stack| stack.infer(input.clone()).head))
            })
        }))
    }

    /// Two stacks of one block each run as one operation, in which each can have a thread.
    fn run_pair(
        stacks: &[Self],
        values: fn(&Parameter) -> Tensor<1>,
        input: &Tensor<2>,
    ) -> Option<Tensor<2>> {
        let [first, second] = stacks else { return None };
        let ([a], [b]) = (&first.blocks[..], &second.blocks[..]) else { return None };
        let weights = [a, b].map(|block| block.weights(values));
        Some(ops::mlp_pair(a.layers.spec(), weights, input.clone()))
    }

    /// Draws new noise for the weights, if they have any.
    pub fn redraw_noise(&mut self, rng: &mut Rng) {
        for Block { layers, noise, .. } in &mut self.blocks {
            noise.iter_mut().for_each(|noise| noise.redraw(layers.spec(), rng));
        }
    }

    /// Sets the weights' noise to zero until it is next drawn.
    pub fn clear_noise(&mut self) {
        for noise in self.blocks.iter_mut().filter_map(|block| block.noise.as_mut()) {
            noise.draws = noise.draws.zeros_like();
        }
    }

    /// Appends weights with which plain layers of [`spec`](Self::spec) compute what
    /// [`infer`](Self::infer) does: the noise and the norms are folded in.
    pub fn plain_weights(&self, weights: &mut Vec<f32>) {
        for block in &self.blocks {
            let start = weights.len();
            weights.extend_from_slice(&read(&block.weights(Parameter::frozen)));
            if let Some((factor, offset)) = block.norm.as_ref().map(BatchNorm::affine) {
                let (factor, offset) = (read(&factor), read(&offset));
                weights[start..]
                    .iter_mut()
                    .zip(factor.iter().cycle())
                    .for_each(|(weight, x)| *weight *= x);
                weights.iter_mut().rev().zip(offset.iter().rev()).for_each(|(bias, x)| *bias += x);
            }
        }
    }

    /// Moves each weight the share `tau` of the way to `leader`'s, and copies its running statistics.
    pub fn follow(&mut self, leader: &Self, tau: f64) {
        for ((own, is_learned), (other, _)) in self.state_mut().zip(leader.state()) {
            own.follow(&other.frozen(), if is_learned { tau as f32 } else { 1.0 });
        }
    }

    /// What an optimizer changes, block by block: the layers, any noise's deviations, and any
    /// norm's scale and shift.
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        self.state_mut().filter_map(|(parameter, is_learned)| is_learned.then_some(parameter))
    }

    /// Every parameter, and whether it is learned or a running statistic.
    fn state(&self) -> impl Iterator<Item = (&Parameter, bool)> {
        self.blocks.iter().flat_map(|Block { layers, noise, norm }| {
            let noise = noise.iter().map(|noise| (&noise.deviations, true));
            let norm =
                norm.iter().flat_map(|BatchNorm { scale, shift, statistics: [mean, variance] }| {
                    [(scale, true), (shift, true), (mean, false), (variance, false)]
                });
            [(&layers.parameter, true)].into_iter().chain(noise).chain(norm)
        })
    }

    fn state_mut(&mut self) -> impl Iterator<Item = (&mut Parameter, bool)> {
        self.blocks.iter_mut().flat_map(|Block { layers, noise, norm }| {
            let noise = noise.iter_mut().map(|noise| (&mut noise.deviations, true));
            let norm = norm.iter_mut().flat_map(
                |BatchNorm { scale, shift, statistics: [mean, variance] }| {
                    [(scale, true), (shift, true), (mean, false), (variance, false)]
                },
            );
            [(&mut layers.parameter, true)].into_iter().chain(noise).chain(norm)
        })
    }

    /// Shows every array of weights and running statistics to a visitor.
    pub fn visit(&mut self, name: &str, visit: &mut Visitor<'_>) {
        self.blocks.iter_mut().fold(0, |first, Block { layers, noise, norm }| {
            if let Some(WeightNoise { deviations, .. }) = noise {
                let name = format!("{name}.noise");
                deviations.edit(|values| layers.spec().visit(values, &name, first, visit));
            }
            if let Some(BatchNorm { scale, shift, statistics: [mean, variance] }) = norm {
                let arrays =
                    [("weight", scale), ("bias", shift), ("mean", mean), ("var", variance)];
                for (array, parameter) in arrays {
                    parameter.visit(&format!("{name}.{first}.norm.{array}"), visit);
                }
            }
            layers.visit(name, first, visit)
        });
    }

    /// Adds its state to a file.
    pub fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        self.state().try_for_each(|(parameter, _)| parameter.write(file))
    }

    /// Takes the state of a network of the same shape.
    pub fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.state_mut().try_for_each(|(parameter, _)| parameter.read(file))
    }
}

fn side_by_side(outputs: impl Iterator<Item = Tensor<2>>) -> Tensor<2> {
    outputs.reduce(ops::side_by_side).expect("there is at least one stack")
}
