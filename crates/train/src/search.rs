//! What a [`Population`](crate::Population) searches with, and through.

use tolman_log::Metrics;
use tolman_policy::{NetworkSpec, Visitor};
use tolman_spaces::Rng;
use tolman_store::{Reader, Writer};

use crate::Result;

/// A search for the point of the highest fitness: [`ask`](Self::ask), score each
/// [`candidate`](Self::candidate), and [`tell`](Self::tell).
pub trait Search: Send {
    /// How many candidates a generation has.
    fn population_size(&self) -> usize;

    /// Its present estimate of the best point.
    fn mean(&self) -> &[f64];

    /// The same, to move it.
    fn mean_mut(&mut self) -> &mut [f64];

    /// Draws a generation. `progress` is the share of the run that is done. Asking again with the
    /// same arguments draws the same one.
    fn ask(&mut self, progress: f64, rng: &mut Rng);

    /// One point of that generation. Panics if there is no such candidate.
    fn candidate(&self, index: usize) -> Vec<f64>;

    /// Learns from the fitness of each candidate. One that is not finite is an error, which
    /// changes nothing.
    fn tell(&mut self, fitness: &[f64], metrics: &mut Metrics) -> Result<()>;

    /// Adds what it has learned to a checkpoint.
    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()>;

    /// Takes what a search of the same kind and dimension wrote.
    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()>;
}

/// The weights of a network that a search may move. The others are 0.
#[derive(Clone, Debug)]
pub struct SearchSpace {
    spec: NetworkSpec,
    arrays: Vec<Array>,
}

#[derive(Clone, Debug)]
struct Array {
    name: String,
    shape: Vec<usize>,
    is_free: bool,
}

impl Array {
    fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

impl SearchSpace {
    /// A space for this network, which has none of its arrays yet.
    pub fn new(spec: NetworkSpec) -> Self {
        Self { spec, arrays: Vec::new() }
    }

    /// Adds the next array of the network's flat weights, and says if the search moves it.
    pub fn push(&mut self, name: &str, shape: &[usize], is_free: bool) {
        self.arrays.push(Array { name: name.into(), shape: shape.into(), is_free });
    }

    pub(crate) fn spec(&self) -> &NetworkSpec {
        &self.spec
    }

    /// The network's flat weights at a point.
    pub(crate) fn weights(&self, point: &[f64]) -> Vec<f32> {
        let mut weights = Vec::new();
        let mut point = point.iter().map(|&x| x as f32);
        for array in &self.arrays {
            match array.is_free {
                true => weights.extend(point.by_ref().take(array.len())),
                false => weights.resize(weights.len() + array.len(), 0.0),
            }
        }
        weights
    }

    /// Shows the free arrays of a point to a visitor. What it leaves alone keeps its precision.
    pub(crate) fn visit(&self, mut point: &mut [f64], visit: &mut Visitor<'_>) {
        for array in self.arrays.iter().filter(|array| array.is_free) {
            let exact = point.split_off_mut(..array.len()).expect("the network took its weights");
            let mut shown: Vec<f32> = exact.iter().map(|&x| x as f32).collect();
            visit(&array.name, &array.shape, &mut shown);
            let changed = exact.iter_mut().zip(shown).filter(|(x, shown)| **x as f32 != *shown);
            changed.for_each(|(x, shown)| *x = shown.into());
        }
    }
}
