use std::sync::Arc;

use burn::tensor::{Device, Tensor};
use tolman_policy::{Graph, Op, Plan, Step};
use tolman_spaces::Rng;

use crate::custom::module_of;
use crate::host::vector;
use crate::noisy::WeightNoise;
use crate::observations::join;
use crate::ops::{self, Ran, Weights};
use crate::state::{Arrays, Block, Item, Name, State};
use crate::{Error, Init, Input, Parameter, Result, read};

/// How far a batch norm's running statistics move toward a minibatch's, as in PyTorch.
const MOMENTUM: f32 = 0.1;

/// A [`Network`] whose graph is written as an [`MlpSpec`](tolman_policy::MlpSpec).
pub type Mlp = Network;

/// A [`Graph`] with weights that can learn. A clone changes independently.
///
/// Like burn's own operations, its passes panic on an input of another shape than it reads.
#[derive(Clone, Debug)]
pub struct Network {
    /// The parameters of every step, in the graph's order.
    pub parameter: Parameter,
    graph: Graph,
    plan: Arc<Plan>,
    noise: Option<WeightNoise>,
    /// The running means and then variances of each batch norm.
    statistics: Option<Parameter>,
    /// How many batches those have seen. Only a renormalisation needs it, and saves it.
    batches: u64,
    /// What dropout draws from. burn's own generator is process-wide, and cannot be saved.
    rng: Option<Rng>,
    device: Device,
}

impl Network {
    /// A network with fresh weights, from a graph or a short way to write one.
    pub fn new(
        graph: impl TryInto<Graph, Error: Into<Error>>,
        init: Init,
        rng: &mut Rng,
        device: &Device,
    ) -> Result<Self> {
        let graph: Graph = graph.try_into().map_err(Into::into)?;
        graph.check_training_memory(1)?;
        let mut network = Self::without_weights(graph, device);
        network.check()?;
        network.fill(init.draw(&network.graph, rng));
        let drops = network.graph.has(|op| matches!(op, Op::Dropout { .. }));
        network.rng = drops.then(|| Rng::new(rng.next_u64()));
        Ok(network)
    }

    pub(crate) fn without_weights(graph: Graph, device: &Device) -> Self {
        Self {
            // Not every device can hold an empty tensor.
            parameter: Parameter::new(Vec::new(), &Device::flex()),
            plan: Arc::new(Plan::new(graph.clone())),
            graph,
            noise: None,
            statistics: None,
            batches: 0,
            rng: None,
            device: device.clone(),
        }
    }

    fn check(&self) -> Result<()> {
        let Some((_, inner)) = self.plan.stages().split_last() else {
            return Err(Error::Setting("the network has no steps".into()));
        };
        if let Some(unread) = inner.iter().find(|stage| stage.readers.is_empty()) {
            let number = unread.number;
            return Err(Error::Setting(format!("nothing reads step {number} of the network")));
        }
        match self.graph.custom() {
            Some(custom) if module_of(custom).is_none() => {
                Err(Error::CustomEncoder(custom.name.clone()))
            }
            _ => Ok(()),
        }
    }

    /// One network that runs this one and then `next`, with their present weights. Any noise is
    /// dropped, and running statistics start anew.
    pub fn then(&self, next: &Self) -> Result<Self> {
        let mut both = Self::without_weights(self.graph.then(&next.graph)?, &self.device);
        both.fill([self, next].map(|part| part.parameter.values().to_vec()).concat());
        both.rng = next.rng.as_ref().or(self.rng.as_ref()).cloned();
        Ok(both)
    }

    fn fill(&mut self, weights: Vec<f32>) {
        if !weights.is_empty() {
            let layers = self.graph.steps().iter().filter(|step| step.unit_weights);
            let layers = layers.map(|step| (step.parameters.start, step.dense())).collect();
            self.parameter =
                Parameter::new(weights, &self.device).constrained(self.plan.frozen(), layers);
        }
        let first = self.of_statistics(|_| [0.0, 1.0]);
        self.statistics = (!first.is_empty()).then(|| Parameter::new(first, &self.device));
    }

    /// Its description.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Where it learns.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// From now on, its passes put out the latent beside the output, for [`split`](Self::split).
    pub fn show_latent(&mut self) -> Result<()> {
        let mut graph = self.graph.clone();
        let layer = self.graph.last_layer();
        let layer = layer.ok_or_else(|| Error::Setting("the network has no dense layer".into()))?;
        graph.add("", Op::Concat, &[graph.last(), layer.inputs[0]])?;
        self.plan = Arc::new(Plan::new(graph));
        Ok(())
    }

    /// What its passes run: the graph, and any step that [shows the latent](Self::show_latent).
    pub fn shown_graph(&self) -> &Graph {
        self.plan.graph()
    }

    /// Parts the result of a pass into the output and, if it is shown, the latent.
    pub fn split(&self, result: Tensor<2>) -> (Tensor<2>, Option<Tensor<2>>) {
        let outputs = self.graph.outputs();
        match self.shown_graph().outputs() - outputs {
            0 => (result, None),
            latent => {
                (result.clone().narrow(1, 0, outputs), Some(result.narrow(1, outputs, latent)))
            }
        }
    }

    /// Gives the dense layers from the step `first` on learned noise on their weights. Its
    /// deviations start at `std_init` over the root of a layer's inputs.
    pub fn add_noise(&mut self, std_init: f32, first: usize) {
        let steps = self.graph.steps().get(first..).unwrap_or_default();
        let has_weights = steps.iter().any(|step| !step.parameters.is_empty());
        self.noise = has_weights.then(|| WeightNoise::new(steps, std_init, &self.device));
    }

    /// Draws new noise for the weights, if they have any.
    pub fn redraw_noise(&mut self, rng: &mut Rng) {
        self.noise.iter_mut().for_each(|noise| noise.redraw(rng));
    }

    /// Sets the weights' noise to zero until it is next drawn.
    pub fn clear_noise(&mut self) {
        self.noise.iter_mut().for_each(WeightNoise::clear);
    }

    /// Whether [`forward`](Self::forward) gives the numbers that [`infer`](Self::infer) does.
    pub fn is_deterministic(&self) -> bool {
        self.statistics.is_none() && self.rng.is_none()
    }

    /// Its output in training: the weights get a gradient, dropout is on, and batch norms use and
    /// record the minibatch's statistics.
    pub fn forward<'a>(&mut self, input: impl Into<Input<'a>>) -> Tensor<2> {
        Self::forward_together(std::slice::from_mut(self), input.into())
    }

    /// Its output as in acting, with the weights held constant. A tracked input still gets a gradient.
    pub fn infer<'a>(&self, input: impl Into<Input<'a>>) -> Tensor<2> {
        self.run(vec![self.acting_weights()], input.into(), false).output
    }

    /// The same, and each sequence's memory after its last row. Panics if it has no memory.
    pub fn remember<'a>(&self, input: impl Into<Input<'a>>) -> (Tensor<2>, Tensor<2>) {
        let ran = self.run(vec![self.acting_weights()], input.into(), true);
        (ran.output, ran.memory.expect("the network has memory"))
    }

    /// The outputs of several networks of one graph in training, side by side. Panics on none.
    pub fn forward_all(networks: &mut [Self], rows: &Tensor<2>) -> Tensor<2> {
        join(networks.chunks_mut(2).map(|two| Self::forward_together(two, rows.clone().into())))
    }

    /// The same with the weights held constant.
    pub fn infer_all(networks: &[Self], rows: &Tensor<2>) -> Tensor<2> {
        join(networks.chunks(2).map(|two| {
            two[0]
                .run(two.iter().map(Self::acting_weights).collect(), rows.clone().into(), false)
                .output
        }))
    }

    /// The same as in training, but with no gradient for the weights and no record of the batch:
    /// dropout is on, and if it `standardizes`, batch norms take the minibatch's statistics.
    pub fn rehearse_all(networks: &mut [Self], rows: &Tensor<2>, standardizes: bool) -> Tensor<2> {
        join(networks.chunks_mut(2).map(|two| {
            let weights = two.iter_mut().map(|network| {
                let masks = network.draw_masks(rows.dims()[0]);
                if !standardizes {
                    return Weights { masks, ..network.acting_weights() };
                }
                Weights {
                    values: network.noisy(Parameter::frozen),
                    masks,
                    running: network.running(),
                }
            });
            let weights = weights.collect();
            two[0].run(weights, rows.clone().into(), false).output
        }))
    }

    /// One or two networks run as one operation, in which each can have a thread.
    fn forward_together(networks: &mut [Self], input: Input<'_>) -> Tensor<2> {
        let rows = input.len();
        let weights = networks.iter_mut().map(|network| network.training_weights(rows)).collect();
        let ran = networks[0].run(weights, input, false);
        for (network, moments) in networks.iter_mut().zip(ran.moments) {
            network.record(moments, rows);
        }
        ran.output
    }

    /// Moves the running statistics toward a batch's means and biased variances.
    fn record(&mut self, moments: Tensor<1>, rows: usize) {
        let momentum = |step: &Step| step.renorm.map_or(MOMENTUM, |renorm| renorm.momentum as f32);
        let kept = vector(self.of_statistics(|step| [1.0 - momentum(step); 2]), &self.device);
        let taken = self.of_statistics(|step| {
            let count = (rows * step.shape.width() / step.channels()) as f32;
            [1.0, count / (count - 1.0).max(1.0)].map(|unbias| unbias * momentum(step))
        });
        let seen = moments * vector(taken, &self.device);
        if let Some(running) = &mut self.statistics {
            running.update(|running| running.inplace(|running| running * kept + seen));
        }
        self.batches = self.batches.saturating_add(1);
    }

    pub(crate) fn run(&self, weights: Vec<Weights>, input: Input<'_>, remembers: bool) -> Ran {
        let run = |mut input: Input<'_>| {
            let first = &self.graph.steps()[0];
            match &first.op {
                Op::Input(_) if input.rows.is_none() => {
                    input.rows = Some(input.observations().flat())
                }
                Op::Custom(custom) => {
                    let own = weights[0].values.clone().narrow(0, 0, first.parameters.end);
                    let module = module_of(custom).expect("it was checked");
                    input.rows = Some(module.forward(own, input.observations()));
                }
                _ => {}
            }
            match input.rows {
                Some(output) if self.plan.stages().len() == 1 => Ran::of(output),
                _ => ops::network(&self.plan, weights, input, remembers, &self.device),
            }
        };
        if self.graph.memory_width() == 0 {
            return run(input);
        }
        let (output, ran) = input.packed(self.graph.memory_width(), &self.device, |packed| {
            let ran = run(packed);
            (ran.output.clone(), ran)
        });
        Ran { output, ..ran }
    }

    fn noisy(&self, values: fn(&Parameter) -> Tensor<1>) -> Tensor<1> {
        self.noise.iter().fold(values(&self.parameter), |means, noise| noise.onto(means, values))
    }

    fn training_weights(&mut self, rows: usize) -> Weights {
        let values =
            if self.graph.parameters() == 0 { Parameter::frozen } else { Parameter::tracked };
        Weights {
            values: self.noisy(values),
            masks: self.draw_masks(rows),
            running: self.running(),
        }
    }

    fn draw_masks(&mut self, rows: usize) -> Option<Vec<Vec<f32>>> {
        let rng = self.rng.as_mut()?;
        let masks = self.graph.steps().iter().map(|step| {
            let Op::Dropout { rate } = step.op else { return Vec::new() };
            let draw = |_| f32::from(rng.unit() >= rate.into()) / (1.0 - rate);
            (0..rows * step.shape.width()).map(draw).collect()
        });
        Some(masks.collect())
    }

    fn running(&self) -> Option<(Tensor<1>, u64)> {
        self.statistics.as_ref().map(|statistics| (statistics.frozen(), self.batches))
    }

    /// With the running statistics folded into each batch norm's scales and shifts.
    fn acting_weights(&self) -> Weights {
        let mut values = self.noisy(Parameter::frozen);
        if let Some(statistics) = &self.statistics {
            ops::fold_statistics(&mut values, &statistics.frozen(), &self.graph);
        }
        Weights::new(values)
    }

    /// One number for each running mean, and another for each running variance.
    fn of_statistics(&self, numbers: impl Fn(&Step) -> [f32; 2]) -> Vec<f32> {
        let of_norm = |step: &Step| numbers(step).map(|x| vec![x; step.channels()]).concat();
        batch_norms(&self.graph).flat_map(of_norm).collect()
    }

    /// The weights with which its graph acts as [`infer`](Self::infer) computes.
    pub fn weights(&self) -> Tensor<1> {
        self.acting_weights().values
    }

    /// Appends those.
    pub fn append_weights(&self, weights: &mut Vec<f32>) {
        weights.extend_from_slice(&read(&self.weights()));
    }
}

pub(crate) fn batch_norms(graph: &Graph) -> impl Iterator<Item = &Step> {
    graph.steps().iter().filter(|step| step.op == Op::BatchNorm)
}

impl State for Network {
    fn visit<'a>(&'a mut self, name: Name<'_>, visit: &mut dyn FnMut(Name<'_>, Item<'a>)) {
        let Self { parameter, graph, noise, statistics, batches, rng, .. } = self;
        let mut block = |name, parameter, arrays| {
            visit(name, Item::Weights(Block { parameter, arrays, is_target: false }));
        };
        if graph.parameters() > 0 {
            block(name, parameter, Arrays::Steps(graph));
        }
        if let Some(noise) = noise {
            block(name.join("noise"), &mut noise.deviations, Arrays::Noise(graph));
        }
        if let Some(statistics) = statistics {
            block(name, statistics, Arrays::Statistics(graph));
        }
        if batch_norms(graph).any(|step| step.renorm.is_some()) {
            visit(name, Item::Count(batches));
        }
        rng.iter_mut().for_each(|rng| visit(name, Item::Random(rng)));
    }
}
