//! Acting on another device, where that proves faster than the CPU.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tolman_spaces::Batch;

use crate::runner::Runner;
use crate::{Network, Result};

/// The passes of each phase of a [`Race`].
const LAP: u32 = 16;

/// An acting network on another device, such as a GPU.
pub trait Accelerator: Debug + Send + Sync {
    /// The same network with these weights of its graph.
    fn with_weights(&self, weights: &[f32]) -> Arc<dyn Accelerator>;

    /// From each row's recurrent state, appends all rows' latents, their outputs, and their next states.
    fn forward(&self, prepared: &Batch, states: Vec<f32>, results: &mut Vec<f32>);
}

/// Runs an accelerator for one lap to warm it up, then it and the CPU for a timed lap each, and
/// from then on the faster. The times include sending new weights.
#[derive(Clone, Debug)]
pub(crate) struct Race {
    accelerator: Arc<dyn Accelerator>,
    pub has_old_weights: bool,
    passes: u32,
    /// What each lap took.
    laps: [Duration; 3],
    results: Vec<f32>,
}

impl Race {
    pub fn new(accelerator: Arc<dyn Accelerator>) -> Self {
        let laps = Default::default();
        Self { accelerator, has_old_weights: true, passes: 0, laps, results: Vec::new() }
    }

    /// What [`Runner::forward`] gives.
    pub fn forward<'a, 'b>(
        &'a mut self,
        runner: &'a mut Runner,
        network: &Network,
        prepared: &'a Batch,
        states: impl Iterator<Item = &'b [f32]> + Clone,
    ) -> Result<[&'a [f32]; 2]> {
        let graph = &network.spec().graph;
        let lap = (self.passes / LAP) as usize;
        self.passes = self.passes.saturating_add(1);
        let is_there = if lap < self.laps.len() { lap < 2 } else { self.laps[1] < self.laps[2] };
        let started = Instant::now();
        if is_there {
            graph.expect(prepared.layout(), 0)?;
            if std::mem::take(&mut self.has_old_weights) {
                self.accelerator =
                    self.accelerator.with_weights(&network.weights()[..graph.parameters()]);
            }
            self.results.clear();
            let before = states.clone().flatten().copied().collect();
            self.accelerator.forward(prepared, before, &mut self.results);
        }
        // Only the CPU can say why a result is not finite.
        let both = if is_there && self.results.iter().all(|x| x.is_finite()) {
            let (latents, rest) = self.results.split_at(prepared.rows() * graph.latent());
            let (outputs, after) = rest.split_at(prepared.rows() * graph.outputs());
            runner.set_states(after);
            [latents, outputs]
        } else {
            runner.forward(network.job(), prepared, states)?
        };
        if let Some(spent) = self.laps.get_mut(lap) {
            *spent += started.elapsed();
        }
        Ok(both)
    }
}
