//! A network of action values, which may be IQN's (Dabney, Ostrovski, Silver and Munos, 2018).

use std::f32::consts::PI;

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Network, Observations, matrix, read_into, state};
use tolman_policy::{Activation, Graph, MlpSpec, Op, Places, PoolKind, Shape, Window};
use tolman_spaces::Rng;
use tolman_train::{Result, Setup};

use super::Estimates;
use crate::off_policy::quantile_fractions;
use crate::parts::{Builder, Layers, Loader, Replayed};

/// How many cosines of a fraction its embedding reads.
const COSINES: usize = 64;

/// Its outputs are those that [`Estimates`] describes.
#[derive(Clone)]
pub(crate) struct QNetwork {
    /// All of it, or with implicit quantiles the layers before the embedding.
    body: Network,
    implicit: Option<Implicit>,
    /// Which quantile each atom is, for the heads that have quantiles.
    pub fractions: Vec<f32>,
}
state!(QNetwork { body: "", implicit: "" });

#[derive(Clone)]
struct Implicit {
    /// From a fraction's cosines to a factor for each of the body's features.
    embedding: Network,
    head: Network,
}
state!(Implicit { embedding: "embedding", head: "head" });

impl QNetwork {
    /// For minibatches of `rows`. Its dense layers may have learned `noise` of this first scale.
    pub fn new(
        estimates: &Estimates,
        layers: &Layers,
        widths: &[usize],
        noise: Option<f32>,
        rows: usize,
        setup: &Setup<'_>,
    ) -> Result<(Self, Loader)> {
        let trunk = layers.trunk(&[], setup)?;
        let first_layer = trunk.steps().len();
        let (graph, head) = if estimates.is_implicit() {
            // The product comes before the last hidden layer, as in the paper, but after one if it can:
            // a factor that dies at 0 would hide a number of the observation for good.
            let least = usize::from(trunk.parameters() == 0).min(widths.len());
            let (before, after) = widths.split_at(widths.len().saturating_sub(1).max(least));
            let body = trunk.then(&layers.hidden(trunk.outputs(), before)?)?;
            let head =
                layers.dense(body.outputs(), after, estimates.outputs() / estimates.atoms)?;
            (body, Some(head))
        } else {
            (layers.onto(trunk, widths, estimates.outputs())?, None)
        };
        let mut builder = Builder::new(layers, &graph, rows, setup)?;
        let mut body = builder.build(graph, builder.init)?;
        noise.into_iter().for_each(|scale| body.add_noise(scale, first_layer));

        let mut implicit = None;
        if let Some(head) = head {
            head.check_training_memory(rows.saturating_mul(estimates.atoms))?;
            let features = body.graph().outputs();
            let mut embedding: Graph =
                MlpSpec::new(COSINES, &[], features, Activation::Relu).try_into()?;
            embedding.push("", Op::Activation(Activation::Relu))?;
            let embedding = builder.build(embedding, tolman_nn::Init::Uniform)?;
            let mut head = builder.build(head, builder.init)?;
            noise.into_iter().for_each(|scale| head.add_noise(scale, 0));
            implicit = Some(Implicit { embedding, head });
        }
        let network = Self { body, implicit, fractions: quantile_fractions(estimates.atoms) };
        network.acting_graph()?;
        Ok((network, builder.loader))
    }

    /// Draws any noise on its weights, and any implicit quantiles. Each of those lies in its own slice
    /// of probability, which keeps the loss unbiased although all rows share them.
    pub fn redraw(&mut self, rng: &mut Rng) {
        self.redraw_noise(rng);
        if self.implicit.is_some() {
            let count = self.fractions.len() as f64;
            for (slice, fraction) in self.fractions.iter_mut().enumerate() {
                *fraction = ((slice as f64 + rng.unit()) / count) as f32;
            }
        }
    }

    pub fn redraw_noise(&mut self, rng: &mut Rng) {
        self.body.redraw_noise(rng);
        self.implicit.iter_mut().for_each(|own| own.head.redraw_noise(rng));
    }

    /// Goes back to no noise, and to the middle of each slice.
    pub fn settle(&mut self) {
        self.body.clear_noise();
        if let Some(implicit) = &mut self.implicit {
            implicit.head.clear_noise();
            self.fractions = quantile_fractions(self.fractions.len());
        }
    }

    /// Its outputs in training.
    pub fn forward(&mut self, batch: &Replayed<'_>) -> Tensor<2> {
        let features = batch.forward(&mut self.body);
        let Some(Implicit { embedding, head }) = &mut self.implicit else { return features };
        let factors = embedding.forward(cosines(&self.fractions, embedding));
        for_each_fraction(features, factors, |products| head.forward(products))
    }

    /// The same with its weights held constant.
    pub fn infer(&self, batch: &Replayed<'_>) -> Tensor<2> {
        self.finish(batch.infer(&self.body))
    }

    /// That at the next observations.
    pub fn infer_next(&self, batch: &Replayed<'_>) -> Tensor<2> {
        self.finish(batch.infer_next(&self.body))
    }

    /// That at the first observation of some episodes.
    pub fn infer_first(&self, obs: &Observations) -> Tensor<2> {
        self.finish(self.body.infer(obs))
    }

    fn finish(&self, features: Tensor<2>) -> Tensor<2> {
        let Some(implicit) = &self.implicit else { return features };
        let factors = implicit.factors(&self.fractions);
        for_each_fraction(features, factors, |products| implicit.head.infer(products))
    }

    /// The steps that act. Implicit quantiles become a set with an item for each fraction, whose
    /// mean is taken before the last layer, so that this has one atom.
    pub fn acting_graph(&self) -> Result<Graph> {
        let mut graph = self.body.graph().clone();
        let Some(Implicit { head, .. }) = &self.implicit else { return Ok(graph) };
        let (count, width) = (self.fractions.len(), graph.outputs());
        let places = Places::strided(0, &[(count, 0), (width, 1)]);
        let copies = graph.push("", Op::Gather { shape: Shape::Set { count, width }, places })?;
        let factors = graph.add("embedding", Op::Weights(count * width), &[])?;
        let offset = graph.add("", Op::Mul, &[copies, factors])?;

        let head = head.graph().clone().within("head");
        let (last, hidden) = head.steps()[1..].split_last().expect("it has a linear layer");
        for mut step in hidden.iter().cloned() {
            step.inputs.iter_mut().for_each(|input| *input += offset);
            graph.add_step(step)?;
        }
        let window = Window::covering(graph.steps()[graph.last()].shape.grid());
        graph.push("", Op::Pool { kind: PoolKind::Mean, window })?;
        graph.push(&last.name, last.op.clone())?;
        Ok(graph)
    }

    /// Appends that graph's weights.
    pub fn append_weights(&self, weights: &mut Vec<f32>) {
        let after = self.implicit.iter().flat_map(|implicit| {
            [implicit.factors(&self.fractions).flatten(0, 1), implicit.head.weights()]
        });
        let body = (self.body.graph().parameters() > 0).then(|| self.body.weights());
        read_into(weights, body.into_iter().chain(after));
    }

    /// How many inputs and outputs its last layer has.
    pub fn last_layer(&self) -> [usize; 2] {
        let graph = self.implicit.as_ref().map_or(&self.body, |own| &own.head).graph();
        [graph.latent(), graph.outputs()]
    }
}

impl Implicit {
    fn factors(&self, fractions: &[f32]) -> Tensor<2> {
        self.embedding.infer(cosines(fractions, &self.embedding))
    }
}

/// cos(π i τ) for each fraction τ.
fn cosines(fractions: &[f32], embedding: &Network) -> Tensor<2> {
    let row = |&fraction: &f32| (0..COSINES).map(move |i| (PI * i as f32 * fraction).cos());
    matrix(fractions.iter().flat_map(row).collect(), COSINES, embedding.device())
}

/// Runs `head` on each row's features times each fraction's factors. In a row of the result, the
/// fractions of one output lie together.
fn for_each_fraction(
    features: Tensor<2>,
    factors: Tensor<2>,
    head: impl FnOnce(Tensor<2>) -> Tensor<2>,
) -> Tensor<2> {
    let ([rows, width], count) = (features.dims(), factors.dims()[0]);
    let products = features.reshape([rows, 1, width]) * factors.reshape([1, count, width]);
    let outputs = head(products.reshape([rows * count, width]));
    let each = outputs.dims()[1];
    outputs.reshape([rows, count, each]).swap_dims(1, 2).reshape([rows, each * count])
}
